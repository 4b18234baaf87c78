"""Estimators that overwrite their input, need `groups` or fail."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut
from sklearn.neighbors import RadiusNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from features.errors import InputError
from sweeps import sweep

RNG = np.random.default_rng(0)
SPEAKERS, LABELS = np.arange(120) % 5, np.arange(120) // 5 % 3
X = RNG.normal(size=(3, 8))[LABELS] + RNG.normal(size=(120, 8))
RATINGS = pd.DataFrame(X[:, :2] + X[:, 2:4] + X[:, 4:6], columns=["arousal", "valence"])
CLASS_DATA = {"X": X, "speakers": SPEAKERS, "labels": LABELS}
RATING_DATA = {"X": X, "speakers": SPEAKERS, "targets": RATINGS}


class FaultyRegressor(RegressorMixin, BaseEstimator):
    def __init__(self, output="inf"):
        self.output = output

    def fit(self, X, y):
        if self.output == "raise":
            raise np.linalg.LinAlgError("The covariance is not of full rank.")
        self.is_fitted_ = True
        return self

    def predict(self, X):
        return np.r_[X[:-1, 0].astype(float), float(self.output)]


class GroupCountingRegressor(RegressorMixin, BaseEstimator):
    """Predicts its first feature only if each group is one of the speakers, who have 24 rows."""

    def fit(self, X, y, groups):
        self.has_speakers_ = set(np.unique(groups, return_counts=True)[1]) == {24}
        return self

    def predict(self, X):
        return X[:, 0] if self.has_speakers_ else np.full(len(X), np.nan)


@pytest.mark.parametrize(("data", "last"), [(CLASS_DATA, LogisticRegression), (RATING_DATA, Ridge)])
def test_step_that_overwrites_its_input_changes_no_prediction(data, last):
    copying, in_place = (
        sweep(**data, models=[make_pipeline(MinMaxScaler(copy=copy), last())]).predictions
        for copy in (True, False)
    )
    pd.testing.assert_frame_equal(in_place, copying)


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        *((value, "NaN or infinite") for value in ("inf", "-inf", "nan", "1e200")),
        ("raise", "The covariance is not of full rank"),
    ],
)
def test_failed_estimator_gives_its_reason_and_keeps_the_nested_estimate(output, reason):
    expected = sweep(**RATING_DATA, models="ridge").winners["data"]
    winner = sweep(**RATING_DATA, models=["ridge", FaultyRegressor(output)]).winners["data"]
    assert winner["nested"] == expected["nested"]
    (failure,) = winner["failed"]
    assert reason in failure["error"]
    with pytest.raises(InputError, match=f"FaultyRegressor.*{reason}") as error:
        sweep(**RATING_DATA, models=[FaultyRegressor(output)])
    assert "`C`" not in str(error.value)


@pytest.mark.filterwarnings("ignore:Outlier label")
def test_prediction_of_minus_one_is_no_class():
    estimator = RadiusNeighborsClassifier(2.5, outlier_label=-1)
    with pytest.raises(InputError, match="it predicted -1"):
        sweep(**CLASS_DATA, models=[estimator])


@pytest.mark.parametrize("is_in_pipeline", [False, True])
def test_estimators_get_the_speakers_as_groups(is_in_pipeline):
    cases = [
        (CLASS_DATA, GridSearchCV(RidgeClassifier(), {"alpha": [1]}, cv=GroupKFold(2))),
        (RATING_DATA, GridSearchCV(Ridge(), {"alpha": [1]}, cv=LeaveOneGroupOut())),
        (RATING_DATA, GroupCountingRegressor()),
    ]
    for data, estimator in cases:
        model = make_pipeline(MinMaxScaler(), estimator) if is_in_pipeline else estimator
        winner = sweep(**data, models=[model], normalisation="train").winners["data"]
        assert winner["nested"][winner["metric"]] > 0.2
