"""Classes. `values` holds an index into `names` for each row, and the highest score wins."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from elm_core.arrays import Floats, Ints, Mask
from elm_core.targets.base import Array, Metric, PredictionError, Target

_WA, _UA = "weighted accuracy", "unweighted average recall"
_METRICS = {
    "wa": Metric("WA", f"{_WA} (WA, mean over folds)", 0, pooled=False),
    "ua": Metric("UA", f"{_UA} (UA, mean over folds)", 1, pooled=False),
    "wa_pooled": Metric("pooled WA", f"pooled {_WA} (WA)", 0),
    "ua_pooled": Metric("pooled UA", f"pooled {_UA} (UA)", 1),
    "f1_pooled": Metric("pooled F1", "pooled macro F1", 2),
}
_LARGEST_STORED = 6e4  # Float16 ends just above this.
# The exponents that `prior_correction: auto` chooses among. A tie goes to the first.
AUTO_EXPONENTS = (0.5, 1.0, 0.0)
# A class belongs to the speaker if the speaker explains more than this fraction of the variance of
# its indicator. Acted corpora are below 0.1.
SPEAKER_LEVEL_FRACTION = 0.2


class Classes(Target):
    """A class that training never saw has the score -inf, as a refit would not know of it.

    A tally is the number of rows, then per class the rows that have it, that are predicted as it,
    and both.

    Without `prior_exponents`, a read-out learns +1 and -1 and has no intercept. With an exponent a,
    0/1 indicators Y and the training rows' class frequencies q, it predicts the class with the
    highest p / q^a, where p = fit(Y - q) + q. The fit is linear in its targets, and the columns of
    Y sum to 1, so fit(Y - q) = fit(Y) - q sum(fit(Y)). One factorisation thus serves every q and a.

    Class weights already divide by q, and doing so twice would favour the rarest class. A weighted
    read-out thus predicts by fit(Y - u) + u, where u is q^(1 - a) scaled to sum to 1.
    """

    kind = "classes"
    noun = "class"
    curve_metrics = ("ua_pooled", "wa_pooled")
    spread_metrics = ("wa", "ua", "wa_pooled", "ua_pooled")
    in_percent = True
    has_probabilities = True
    floor = "the most frequent class of the training rows"

    @classmethod
    def of(cls, labels: ArrayLike) -> Self:
        names, values = np.unique(np.asarray(labels, dtype=str), return_inverse=True)
        return cls(names.tolist(), values)

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return _METRICS

    @property
    def n_tallies(self) -> int:
        return 1 + 3 * len(self.names)

    def encoded(self) -> Floats:
        return self.totals() if self.prior_exponents else 2 * self.totals() - 1

    def totals(self) -> Floats:
        return np.asarray(self.values[:, None] == np.arange(len(self.names)), np.float64)

    def decode(self, raw: Floats, totals: Floats) -> Floats:
        if not self.prior_exponents:
            # Adding keeps the NaN of a failed fit.
            return raw if totals.all() else raw + np.where(totals > 0, 0, -np.inf)
        priors, gain, offset = self._compute_prior_correction(totals)
        scores: Floats = (raw @ np.ones((len(self.names), 1))) * priors
        np.subtract(raw, scores, out=scores)
        scores *= gain
        scores += offset
        return scores

    def for_fit(self) -> tuple[Floats, Floats]:
        if not self.prior_exponents:
            return self.encoded(), np.where(self._sizes() > 0, 0, -np.inf)
        priors, gain, offset = self._compute_prior_correction(self._sizes())
        return (self.totals() - priors) * gain, offset

    def _compute_prior_correction(self, counts: Array) -> tuple[Floats, Floats, Floats]:
        """Return q, and the gain and offset that turn fit(Y - q) into scores, each of the shape of
        the class `counts`, (..., n_classes). For a weighted read-out, u replaces q.

        A score is 2 (w p - 1/K) for K training classes, where w is q^-a scaled so that w.q = 1.
        Scores of all exponents thus share one scale, that of targets +1 and -1, and an ensemble
        can average them.
        """
        (exponent,), is_present = self.prior_exponents, counts > 0
        priors = counts / counts.sum(axis=-1, keepdims=True)
        weights = np.where(is_present, priors, 1) ** -exponent
        weights /= (weights * priors).sum(axis=-1, keepdims=True)
        offset = weights * priors - 1 / is_present.sum(axis=-1, keepdims=True)
        if self.is_weighted:
            priors, weights = weights * priors, np.ones_like(weights)
        return priors, 2 * weights, np.where(is_present, 2 * offset, -np.inf)

    def balanced_weights(self, counted: Ints) -> Floats:
        sizes = self.take(counted)._sizes()
        weights = len(counted) / (np.count_nonzero(sizes) * np.maximum(sizes, 1))
        return np.asarray(np.where(sizes > 0, weights, 1)[self.values])

    def constant(self) -> Floats:
        return np.asarray(2 * self._sizes() / len(self.values) - 1)

    def support_vector_machine(self, C: float, balanced: bool) -> Any:
        from sklearn.svm import SVC

        return SVC(C=C, kernel="precomputed", class_weight="balanced" if balanced else None)

    def fit_estimator(self, fit: Callable[[Array], Any]) -> Any:
        if np.count_nonzero(self._sizes()) < 2:
            from sklearn.dummy import DummyClassifier

            return DummyClassifier().fit(self.values[:, None], self.values)
        return fit(self.values)

    def estimator_scores(self, estimator: Any, X: Floats) -> Floats:
        known, predicted = np.asarray(estimator.classes_), np.ravel(estimator.predict(X.copy()))
        if len(invalid := predicted[~np.isin(predicted, known)]):
            raise PredictionError(
                f"it predicted {invalid[0]}, which is not the index of a training class. Configure "
                "it to predict a class for every row"
            )
        predicted = predicted.astype(int)
        scores = np.full((len(X), len(self.names)), -np.inf)
        if hasattr(estimator, "decision_function"):
            margins = estimator.decision_function(X.copy())
        elif hasattr(estimator, "predict_proba"):
            margins = 2 * estimator.predict_proba(X.copy()) - 1
        else:
            margins = np.empty((len(X), 0))
        if margins.ndim == 1:
            margins = np.stack([-margins, margins], axis=1)
        if margins.shape[1] != len(known) or np.isnan(margins).any():
            margins = np.where(predicted[:, None] == known, 1.0, -1.0)
        scores[:, known] = margins
        return favouring(scores, predicted)

    def is_valid(self, scores: Floats) -> Mask:
        return np.asarray(~np.isnan(scores[..., 0]).reshape(len(scores), -1).any(axis=1))

    def check_estimator(self, estimator: Any) -> None:
        from sklearn.base import is_classifier

        if not is_classifier(estimator):
            raise ValueError("it is no classifier, and the corpus has classes")

    def tally(self, scores: Floats, groups: Ints) -> Floats:
        predicted, n_classes = scores.argmax(axis=-1), len(self.names)
        leading, size = predicted.shape[:-1], (int(groups.max()) + 1) * n_classes
        n_tables, shape = int(np.prod(leading)), (*leading, -1, n_classes)
        cells = np.arange(n_tables).reshape(*leading, 1) * size + groups * n_classes + predicted
        guessed = np.bincount(cells.ravel(), minlength=n_tables * size).reshape(shape)
        hits = np.bincount(cells[predicted == self.values], minlength=n_tables * size)
        true = np.bincount(groups * n_classes + self.values, minlength=size).reshape(-1, n_classes)
        parts = guessed.sum(axis=-1, keepdims=True), np.broadcast_to(true, guessed.shape), guessed
        return np.concatenate([*parts, hits.reshape(shape)], axis=-1, dtype=np.float64)

    def measures(self, tallies: Floats) -> Floats:
        """WA, UA and macro F1. The last two average over the classes that occur in the truth, so a
        speaker with no disgust is not marked down for it."""
        k = len(self.names)
        true, guessed, hits = (tallies[..., 1 + at * k : 1 + (at + 1) * k] for at in range(3))
        present = true > 0
        true = np.where(present, true, 1)
        sums = [hits, hits / true, 2 * hits / (true + guessed)]
        counts = [tallies[..., 0], *2 * [present.sum(axis=-1)]]
        with np.errstate(invalid="ignore"):
            return np.stack([s.sum(axis=-1) / n for s, n in zip(sums, counts, strict=True)], -1)

    def compact(self, scores: Floats) -> Floats:
        bounded = np.where(
            scores == -np.inf, scores, scores.clip(-_LARGEST_STORED, _LARGEST_STORED)
        )
        return favouring(bounded.astype(np.float16), scores.argmax(axis=-1))

    def columns(self, scores: Floats) -> dict[str, Any]:
        shown = np.where(np.isfinite(scores), scores, np.nan).astype(np.float64).round(4) + 0
        labels = np.asarray(self.names, object)[scores.argmax(axis=1)]
        return {"label": labels} | {f"score_{n}": shown[:, i] for i, n in enumerate(self.names)}

    def prediction_columns(self, scores: Floats) -> dict[str, Any]:
        columns = self.columns(scores)
        return {"prediction": columns.pop("label"), **columns}

    def paired(self, truth: Target, shown: Any) -> tuple[Ints, Floats]:
        own = np.array([self.names.index(n) if n in self.names else -1 for n in truth.names])
        values, labels = own[truth.values], np.asarray(shown["label"], object)
        chosen = labels[values >= 0, None] == np.asarray(self.names, object)
        return values[values >= 0], chosen.astype(np.float64)

    def truth_columns(self) -> dict[str, Any]:
        return {"truth": np.asarray(self.names, object)[self.values]}

    def chance(self, metric: str, folds: Ints) -> float | None:
        """For WA and UA, that is the best constant prediction. F1 is best with random predictions
        in the classes' proportions."""
        if metric == "f1_pooled":
            return 1 / np.count_nonzero(self._sizes())
        class_count = len(self.names)
        shape = class_count, len(self.values), class_count
        constants = np.broadcast_to(np.eye(class_count)[:, None], shape)
        metrics = self.summary(self.tally(constants, folds))
        return float(metrics[:, list(self.metrics).index(metric)].max())

    def share_explained(self, groups: Ints) -> float:
        """The mutual information of group and label, as a share of the label's entropy."""
        of_labels = _entropy(self.values)
        joint = _entropy(groups * len(self.names) + self.values)
        return max(0.0, of_labels + _entropy(groups) - joint) / of_labels if of_labels else 0.0

    def create_extreme_tallies(self, tallies: Floats) -> Floats | None:
        """Where a class belongs to a few speakers, its recall is a mean of few values, which can
        all be 1 by chance. There is a hypothetical speaker for each class, of the size of that
        class's typical speaker."""
        class_count = len(self.names)
        sizes, counts = tallies[:, :1], tallies[:, 1 : 1 + class_count]
        totals = counts.sum(axis=0)
        present = np.flatnonzero(totals)
        counts, totals = counts[:, present], totals[present]
        within_variance = (counts * (1 - counts / np.maximum(sizes, 1))).sum(axis=0)
        total_variance = totals * (1 - totals / totals.sum())
        is_speaker_level = within_variance < (1 - SPEAKER_LEVEL_FRACTION) * total_variance
        if not is_speaker_level.any():
            return None
        size = ((counts**2).sum(axis=0) / totals)[:, None]
        true = size * np.eye(class_count)[present]
        wrong = (size - true) / (class_count - 1)
        return np.stack([np.c_[size, true, wrong, 0 * true], np.c_[size, true, true, true]])

    def _sizes(self) -> Ints:
        return np.bincount(self.values, minlength=len(self.names))


def favouring(scores: Floats, winners: Ints) -> Floats:
    """Raise the winner's score just above the others, in the rows where it is not the top one."""
    behind = np.nonzero(scores.argmax(axis=-1) != winners)
    top = scores[behind].max(axis=-1)
    scores[(*behind, winners[behind])] = np.nextafter(top, np.full_like(top, np.inf))
    return scores


def _entropy(codes: Ints) -> float:
    counts = np.bincount(codes)
    shares = counts[counts > 0] / len(codes)
    return float(-shares @ np.log(shares))
