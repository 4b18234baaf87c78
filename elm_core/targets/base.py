"""What a sweep predicts. A target turns truth into numbers, and scores into answers and metrics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from elm_core.arrays import Floats, Ints, Mask

Array = NDArray[Any]


class PredictionError(Exception):
    """An estimator's output is not a prediction of the target. The message names the value."""


class Rescaling(NamedTuple):
    """An affine map of each output, clipped to [low, high]. Each field is (..., n_outputs)."""

    gain: Floats
    offset: Floats
    low: Floats | float = -np.inf
    high: Floats | float = np.inf

    def apply(self, scores: Floats) -> Floats:
        return np.asarray(np.clip(scores * self.gain + self.offset, self.low, self.high))

    def take(self, *index: Any) -> "Rescaling":
        """Index the leading axes of every field."""
        return Rescaling(*(field[index] for field in np.broadcast_arrays(*self)))


class Metric(NamedTuple):
    """One of a target's measures, over all rows at once (`pooled`) or as a mean over folds."""

    title: str
    meaning: str
    measure: int
    pooled: bool = True
    bounds: tuple[float, float] = (0, 1)
    selects: bool = True


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """`values` is the truth of each row, and `names` has a name for each column of the scores.

    A tally is a vector of sums over rows, from which every measure follows. Its first entry counts
    the rows. Tallies add up, so blocks of speakers can be scored and stored apart.
    """

    names: Sequence[str]
    values: Array
    groups: Ints | None = None
    """Each row's speaker index, for estimators that take `groups`."""
    prior_exponents: tuple[float, ...] = ()
    """The prior corrections that a read-out is validated with: see `Classes`."""
    is_weighted: bool = False
    """Whether the read-out weights its rows by `balanced_weights`."""

    kind: ClassVar[str]
    noun: ClassVar[str]
    curve_metrics: ClassVar[tuple[str, ...]]
    """The metrics to draw. The first is the one that selects, unless the spec names another."""
    spread_metrics: ClassVar[tuple[str, ...]]
    """Those that get a column for their deviation over repeats."""
    in_percent: ClassVar[bool]
    has_probabilities: ClassVar[bool]
    can_be_balanced: ClassVar[bool] = True
    floor: ClassVar[str]
    """What the `majority` baseline predicts, in words."""

    def take(self, rows: Ints | Mask) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, values=self.values[rows], groups=groups)

    def split_by_exponent(self) -> list[Self]:
        """Return a target for each of `prior_exponents`, or this target if there is none."""
        return [replace(self, prior_exponents=(a,)) for a in self.prior_exponents] or [self]

    def state(self) -> dict[str, Any]:
        return {"kind": self.kind, "names": list(self.names)}

    @property
    @abstractmethod
    def metrics(self) -> Mapping[str, Metric]: ...

    @property
    @abstractmethod
    def n_tallies(self) -> int: ...

    @property
    def score_dtype(self) -> type:
        """The floating-point type that resolves the scores."""
        return np.float32

    @abstractmethod
    def encoded(self) -> Floats:
        """T for the hold-out identities, which cannot depend on the rows that train."""

    @abstractmethod
    def totals(self) -> Floats:
        """A vector for each row. `decode` needs their sum over the rows that trained."""

    @abstractmethod
    def decode(self, raw: Floats, totals: Floats) -> Floats:
        """Return the scores for the outputs `raw` of a read-out of `encoded`."""

    @abstractmethod
    def for_fit(self) -> tuple[Floats, Floats]:
        """T for one fit on all rows, and the offset that turns its outputs into scores."""

    @abstractmethod
    def balanced_weights(self, counted: Ints) -> Floats:
        """A weight for each row, which gives every class of the `counted` rows the same total."""

    @abstractmethod
    def constant(self) -> Floats:
        """The scores of the best guess that ignores the features."""

    @abstractmethod
    def support_vector_machine(self, C: float, balanced: bool) -> Any:
        """The scikit-learn SVM for this kind of target, on a precomputed kernel."""

    @abstractmethod
    def fit_estimator(self, fit: Callable[[Array], Any]) -> Any:
        """Return the argument of `estimator_scores`. `fit(y)` fits a new scikit-learn estimator
        to one column of truth."""

    @abstractmethod
    def estimator_scores(self, estimator: Any, X: Floats) -> Floats:
        """Every call into the estimator gets a copy of X, which a step may overwrite."""

    @abstractmethod
    def is_valid(self, scores: Floats) -> Mask:
        """(n_configs, ..., n_outputs) to (n_configs,): whether all rows have a prediction."""

    @abstractmethod
    def check_estimator(self, estimator: Any) -> None:
        """Raise ValueError if it predicts another kind of target."""

    @abstractmethod
    def tally(self, scores: Floats, groups: Ints) -> Floats:
        """(..., n_rows, n_outputs) to (..., n_groups, n_tallies), for group indices from 0."""

    @abstractmethod
    def measures(self, tallies: Floats) -> Floats:
        """(..., n_tallies) to (..., n_measures). They are NaN for a tally of no rows."""

    def inner_score(self, tallies: Floats, metric: str) -> Floats:
        """What an inner loop chooses by. It always pools its rows."""
        return self.measures(tallies)[..., self.metrics[metric].measure]

    def rescaling(self, inner_tallies: Floats, limits: Floats) -> Rescaling | None:
        """Return the rescaling that inner scores imply, if this target has any. `limits` is
        `get_limits()` of the training rows, (..., 2, n_outputs)."""
        return None

    def get_limits(self) -> Floats:
        """Return the lowest and the highest prediction of a fit on these rows, (2, n_outputs)."""
        return np.outer([-np.inf, np.inf], np.ones(len(self.names)))

    def shift_on_refit(self, trained: Ints, added: Ints) -> Floats:
        """How far each output moves when further rows train, as far as `rescaling` must know."""
        return np.zeros(len(self.names))

    @abstractmethod
    def compact(self, scores: Floats) -> Floats:
        """The scores in as few bytes as keep their predictions."""

    @abstractmethod
    def columns(self, scores: Floats) -> dict[str, Any]:
        """The columns that show these scores to a user."""

    @abstractmethod
    def prediction_columns(self, scores: Floats) -> dict[str, Any]:
        """`columns` as they are called beside `truth_columns`."""

    @property
    def rated(self) -> list[str]:
        """The columns of a manifest that hold the truth, where that is not its label."""
        return []

    @abstractmethod
    def paired(self, truth: "Target", shown: Any) -> tuple[Array, Floats]:
        """The arguments of `evaluate` for a table of `columns`, in the rows whose `truth` this
        target could have predicted. That truth may have other names, in another order."""

    @abstractmethod
    def truth_columns(self) -> dict[str, Any]: ...

    @abstractmethod
    def chance(self, metric: str, folds: Ints) -> float | None:
        """Return the best expected score of predictions that ignore the features, where there is
        one such number. `folds` has each row's fold index."""

    @abstractmethod
    def share_explained(self, groups: Ints) -> float:
        """How much of the truth's variety lies between the groups, from 0 to 1."""

    def create_extreme_tallies(self, tallies: Floats) -> Floats | None:
        """Return tallies of hypothetical speakers with the worst and the best predictions,
        (2, n_hypothetical, n_tallies), if intervals over the speakers of `tallies` need them.
        `tallies` is (n_speakers, n_tallies)."""
        return None

    def summary(self, by_fold: Floats) -> Floats:
        """Tallies (..., n_folds, n_tallies) to the values of `metrics`, (..., n_metrics)."""
        pooled, mean = self.measures(by_fold.sum(axis=-2)), self.measures(by_fold).mean(axis=-2)
        values = [(pooled if m.pooled else mean)[..., m.measure] for m in self.metrics.values()]
        return np.stack(values, axis=-1)

    def evaluate(self, truth: Array, scores: Floats) -> dict[str, float]:
        """The pooled metrics of some rows, whose `truth` is given as `values` would be."""
        tally = replace(self, values=truth).tally(scores, np.zeros(len(truth), int))
        measures = self.measures(tally)[0]
        return {name: float(measures[m.measure]) for name, m in self.metrics.items() if m.pooled}

    def measure(self, metric: str) -> Callable[[Floats], Floats]:
        index = self.metrics[metric].measure
        return lambda tallies: self.measures(tallies)[..., index]

    def show(self, value: float, unit: bool = True) -> str:
        return f"{100 * value:.1f}{'%' * unit}" if self.in_percent else f"{value:.3f}"
