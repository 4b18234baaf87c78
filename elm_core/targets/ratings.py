"""Continuous ratings. `values` is (n_rows, n_ratings), and a score is the predicted rating."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from elm_core.arrays import Floats, Ints, Mask
from elm_core.targets.base import Array, Metric, Rescaling, Target

_MEASURES = {
    "ccc": ("CCC", "concordance correlation coefficient (CCC)", (-1.0, 1.0)),
    "r": ("r", "Pearson's r", (-1.0, 1.0)),
    "rmse": ("RMSE", "root mean squared error (RMSE)", (0.0, np.inf)),
    "mae": ("MAE", "mean absolute error (MAE)", (0.0, np.inf)),
}
# A variance this far below the mean square is the rounding error of a constant.
_ZERO_VARIANCE = 1e-11
# Ratings within about so many standard deviations of 0 need no `origin`.
_ORIGIN_STEP = 64


def choose_origin(values: Floats) -> list[float]:
    """Return a round number near each column's mean, or no numbers if all of them are 0."""
    steps = 2 ** np.ceil(np.log2(2 * _ORIGIN_STEP * np.where(np.ptp(values, 0), values.std(0), 1)))
    origin = np.round(values.mean(axis=0) / steps) * steps
    return [float(value) for value in origin] if origin.any() else []


@dataclass(frozen=True, eq=False)
class Ratings(Target):
    """Each measure comes as its mean over the ratings, and then for each rating.

    A tally is the number of rows, then per rating the sums of the truth y, the prediction p, y^2,
    p^2, yp and |y - p|. Both y and p are measured from `origin`, as the variances would cancel in
    sums of squares far from 0.
    """

    origin: Sequence[float] = ()

    kind = "ratings"
    noun = "rating"
    curve_metrics = ("ccc", "rmse")
    spread_metrics = ("ccc", "rmse")
    in_percent = False
    has_probabilities = False
    can_be_balanced = False
    floor = "the mean of the training rows"

    def state(self) -> dict[str, Any]:
        return super().state() | {"origin": list(self.origin)}

    @property
    def score_dtype(self) -> type:
        return np.float64 if self.origin else np.float32

    @cached_property
    def metrics(self) -> Mapping[str, Metric]:
        metrics: dict[str, Metric] = {}
        for rating in [None, *self.names]:
            for name, (title, meaning, bounds) in _MEASURES.items():
                if rating is not None:
                    name, title = f"{name}_{rating}", f"{title} of {rating}"
                    meaning = f"{meaning} of {rating}"
                elif len(self.names) > 1:
                    meaning = f"mean {meaning}"
                metrics[name] = Metric(title, meaning, len(metrics), True, bounds, bounds[0] < 0)
        return metrics

    @property
    def n_tallies(self) -> int:
        return 1 + 6 * len(self.names)

    def encoded(self) -> Floats:
        """The ratings and a column of ones.

        A read-out has no intercept, so it should learn the ratings less their training mean m. That
        mean differs from fold to fold. But a read-out is linear in its targets, so its output for
        y - m is its output for y, less m times its output for the ones.

        For the same reason any constant can be taken from y first, and cancels in `decode`. Taking
        the mean of all rows keeps rounding errors small where ratings lie far from 0, as years do.
        """
        return np.column_stack([self.values - self.constant(), np.ones(len(self.values))])

    def totals(self) -> Floats:
        return self.encoded()

    def decode(self, raw: Floats, totals: Floats) -> Floats:
        scores = totals[..., :-1] / totals[..., -1:] * (1 - raw[..., -1:])
        scores += raw[..., :-1]
        scores += self.constant()
        return scores

    def shift_on_refit(self, trained: Ints, added: Ints) -> Floats:
        """A shrunken fit stays near its training mean, and `rescaling` would magnify a move of that
        mean as if it were signal."""
        moved: Floats = self.values[np.r_[trained, added]].mean(axis=0)
        return moved - self.take(trained).constant()

    def for_fit(self) -> tuple[Floats, Floats]:
        mean = self.constant()
        return self.values - mean, mean

    def balanced_weights(self, counted: Ints) -> Floats:
        raise ValueError("Ratings have no classes to balance.")

    def constant(self) -> Floats:
        return np.asarray(self.values.mean(axis=0))

    def support_vector_machine(self, C: float, balanced: bool) -> Any:
        """On standardised ratings, so that C and epsilon do not depend on the ratings' unit."""
        from sklearn.compose import TransformedTargetRegressor
        from sklearn.preprocessing import StandardScaler
        from sklearn.svm import SVR

        machine = SVR(C=C, kernel="precomputed")
        return TransformedTargetRegressor(machine, transformer=StandardScaler())

    def fit_estimator(self, fit: Callable[[Array], Any]) -> Any:
        return [fit(rating.copy()) for rating in self.values.T]

    def estimator_scores(self, estimator: Any, X: Floats) -> Floats:
        # A model of format 2 holds the regressors in a MultiOutputRegressor.
        regressors = getattr(estimator, "estimators_", estimator)
        predictions = [regressor.predict(X.copy()) for regressor in regressors]
        return np.column_stack(predictions).astype(np.float64)

    def is_valid(self, scores: Floats) -> Mask:
        """A prediction beyond the range of float32 would overflow in the tallies."""
        flat, limit = scores.reshape(len(scores), -1), np.finfo(np.float32).max
        return np.asarray((flat.min(axis=1) > -limit) & (flat.max(axis=1) < limit))

    def check_estimator(self, estimator: Any) -> None:
        from sklearn.base import is_regressor

        if not is_regressor(estimator):
            raise ValueError("it is no regressor, and the corpus has ratings")

    def tally(self, scores: Floats, groups: Ints) -> Floats:
        order = np.argsort(groups, kind="stable")
        is_sorted = (np.diff(groups) >= 0).all()
        y, p = self.values[order], scores if is_sorted else scores[..., order, :]
        p, sizes = p.astype(np.float64, copy=False), np.bincount(groups)
        if self.origin:
            y, p = y - self.origin, p - self.origin
        starts = (np.cumsum(sizes) - sizes)[sizes > 0]
        tallies = np.zeros((*p.shape[:-2], len(sizes), self.n_tallies))
        tallies[..., 0], k = sizes, len(self.names)
        for at, term in enumerate((y, p, y * y, p * p, y * p, np.abs(y - p))):
            tallies[..., sizes > 0, 1 + at * k : 1 + (at + 1) * k] = np.add.reduceat(
                term, starts, -2
            )
        return tallies

    def measures(self, tallies: Floats) -> Floats:
        y, p, y_variance, p_variance, covariance, absolute = self._moments(tallies)
        unlike = y_variance + p_variance + (y - p) ** 2
        spread = np.sqrt(y_variance * p_variance)
        ccc = 2 * covariance / np.where(unlike > 0, unlike, 1)
        r = covariance / np.where(spread > 0, spread, np.inf)
        rmse = np.sqrt(np.maximum(unlike - 2 * covariance, 0))
        each = np.stack([ccc, r, rmse, absolute], axis=-1)
        both = np.concatenate([each.mean(axis=-2, keepdims=True), each], axis=-2)
        return both.reshape(*tallies.shape[:-1], -1)

    def inner_score(self, tallies: Floats, metric: str) -> Floats:
        """Once `rescaling` has matched mean and deviation, the CCC is Pearson's r."""
        return super().inner_score(tallies, re.sub("^ccc", "r", metric))

    def rescaling(self, inner_tallies: Floats, limits: Floats) -> Rescaling:
        """A penalty shrinks predictions toward the mean, which the CCC punishes. So they get the
        mean and deviation that the truth has among the inner rows. Predictions that do not follow
        the truth there, such as a constant, are only clipped to the `limits`."""
        y, p, y_variance, p_variance, covariance, _ = self._moments(inner_tallies)
        follows = (covariance > 0) & (p_variance > 0)
        gain = np.sqrt(np.where(follows, y_variance, 1) / np.where(follows, p_variance, 1))
        offset = np.where(follows, y - gain * p, 0) + (1 - gain) * (self.origin or 0)
        return Rescaling(gain, offset, limits[..., 0, :], limits[..., 1, :])

    def get_limits(self) -> Floats:
        return np.stack([self.values.min(axis=0), self.values.max(axis=0)])

    def compact(self, scores: Floats) -> Floats:
        return scores.astype(self.score_dtype)

    def columns(self, scores: Floats) -> dict[str, Any]:
        return dict(zip(self.names, self.compact(scores).T, strict=True))

    def prediction_columns(self, scores: Floats) -> dict[str, Any]:
        return {f"prediction_{name}": values for name, values in self.columns(scores).items()}

    @property
    def rated(self) -> list[str]:
        return list(self.names)

    def paired(self, truth: Target, shown: Any) -> tuple[Floats, Floats]:
        given, absent = dict(zip(truth.names, truth.values.T, strict=True)), [np.nan] * len(shown)
        values = np.column_stack([given.get(name, absent) for name in self.names])
        known = np.isfinite(values).all(axis=1)
        return values[known], np.column_stack([shown[name] for name in self.names])[known]

    def truth_columns(self) -> dict[str, Any]:
        return {f"truth_{name}": self.values[:, at] for at, name in enumerate(self.names)}

    def chance(self, metric: str, folds: Ints) -> float | None:
        return 0.0 if self.metrics[metric].selects else None

    def share_explained(self, groups: Ints) -> float:
        """The largest share of any rating's variance that lies between the groups' means."""
        sizes, centred = np.maximum(np.bincount(groups), 1), (self.values - self.constant()).T
        shares = [(np.bincount(groups, y) ** 2 / sizes).sum() / (y @ y or 1) for y in centred]
        return float(max(shares))

    def _moments(self, tallies: Floats) -> tuple[Floats, ...]:
        """Both means, both variances, the covariance and the mean absolute error."""
        with np.errstate(invalid="ignore"):
            y, p, yy, pp, yp, absolute = np.split(tallies[..., 1:] / tallies[..., :1], 6, axis=-1)
        y_variance, p_variance = (
            np.where(square - mean**2 <= _ZERO_VARIANCE * square, 0, square - mean**2)
            for mean, square in ((y, yy), (p, pp))
        )
        covariance = np.where(y_variance * p_variance == 0, 0, yp - y * p)
        return y, p, y_variance, p_variance, covariance, absolute
