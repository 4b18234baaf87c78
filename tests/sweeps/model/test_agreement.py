"""The saved model is the one that the sweep scored."""

import numpy as np
import pandas as pd
import pytest
from in_process import feature_table, swept

from sweeps import sweep
from sweeps.model import load_model

RNG = np.random.default_rng(0)
SPEAKERS, LABELS = np.repeat(np.arange(8), 20), np.arange(160) % 4
X = (RNG.normal(size=(160, 200)) + 1.5 * np.eye(4, 200)[LABELS]).astype(np.float32)
IS_TEST = SPEAKERS >= 6
PARTS = np.where(IS_TEST, "test", "train")
TEST_TABLE = pd.DataFrame(X[IS_TEST]).add_prefix("x")


def create_spec(directory, kind, labels):
    directory.mkdir()
    if kind == "column":
        path = feature_table(directory / "c.parquet", X, SPEAKERS, labels, part=PARTS)
        return {"corpora": {"c": path}, "folds": {"column": "part", "test": "test"}}
    corpora = {
        name: feature_table(directory / f"{name}.parquet", X[rows], SPEAKERS[rows], labels[rows])
        for name, rows in (("a", ~IS_TEST), ("b", IS_TEST))
    }
    return {"corpora": corpora, "folds": {"kind": "cross-corpus", "test": "b"}}


@pytest.mark.parametrize("kind", ["column", pytest.param("cross-corpus", marks=pytest.mark.slow)])
def test_test_labels_affect_neither_the_model_nor_its_probabilities(tmp_path, kind):
    tables = []
    for name, labels in (("true", LABELS), ("changed", (LABELS + IS_TEST) % 4)):
        output_directory = tmp_path / name / "out"
        swept(output_directory, **create_spec(tmp_path / name, kind, labels), models="ridge")
        (model_directory,) = (output_directory / "models").iterdir()
        tables.append(load_model(model_directory).predict_features(TEST_TABLE))
    pd.testing.assert_frame_equal(*tables)
    scored = pd.read_csv(tmp_path / "true/out/predictions.csv").sort_values("file")
    columns = [f"score_{label}" for label in range(4)]
    np.testing.assert_allclose(tables[0][columns], scored[columns], atol=2e-3)
    assert tables[0].filter(regex="^p_").sum(axis=1).tolist() == pytest.approx([1] * 40, abs=1e-3)


@pytest.mark.parametrize("offset", [0, pytest.param(1e7, marks=pytest.mark.slow)])
def test_ensemble_of_ratings_predicts_as_scored_and_stays_on_the_scale(tmp_path, offset):
    features = X[:, 4:14]
    ratings = offset + np.clip(3 + features[:, :6].sum(axis=1, dtype=float), 1, 5).round(2)
    path = feature_table(
        tmp_path / "c.parquet", features, SPEAKERS, "", part=PARTS, arousal=ratings
    )
    # The members' gains differ severalfold.
    models = [{"model": "ridge", "C": 1e-3}, {"model": "kelm", "C": 10}]
    spec = {"corpora": {"c": {"path": path, "layout": "table", "targets": ["arousal"]}}}
    spec |= {"models": models, "ensemble": 2, "folds": {"column": "part", "test": "test"}}
    winner = swept(tmp_path / "out", **spec).winners["c"]
    assert len(winner["members"]) == 2
    scored = pd.read_csv(tmp_path / "out/predictions.csv").sort_values("file")["prediction_arousal"]
    model = load_model(tmp_path / "out/models/c")
    predicted = model.predict_features(pd.DataFrame(features[IS_TEST]).add_prefix("x"))["arousal"]
    np.testing.assert_allclose(predicted - offset, scored - offset, atol=2e-3)
    correlation = np.corrcoef(predicted, ratings[IS_TEST])[0, 1]
    assert winner["nested"]["r"] == pytest.approx(correlation, abs=1e-3)
    assert (predicted.min() - offset, predicted.max() - offset) == (1, 5)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("offset", [1e4, -1e6, 1e9])
def test_offset_of_the_ratings_changes_no_score(offset):
    ratings = X[:, 4:8].sum(axis=1, dtype=float) + RNG.normal(size=160)
    keys = {"X": X[:, 4:12], "speakers": SPEAKERS, "models": ["ridge", "svm", "majority"]}
    expected, shifted = (sweep(targets=ratings + shift, **keys).table for shift in (0, offset))
    columns = ["ccc", "r", "rmse", "mae"]
    np.testing.assert_allclose(shifted[columns], expected[columns], atol=2e-4)
