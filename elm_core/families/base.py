"""What the engine asks of a family of models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import NDArray

from elm_core.arrays import Floats
from elm_core.autoencoder import LayerInput
from elm_core.folds import Block
from elm_core.targets import Target
from elm_core.validation.cost import Cost
from elm_core.validation.held_out import HeldOut

Params = Mapping[str, Any]
Arrays = Mapping[str, NDArray[Any]]


class NotSavable(Exception):
    """A fitted model cannot be stored without code. The message says why."""


@dataclass(frozen=True)
class Axis:
    """A setting that a spec can sweep: one of `choices`, or a number within `limits`.

    The value `implied` is left out of a configuration's name and key. Give a new axis the value
    that the family behaved as before, and stored results stay valid. An axis with `only_with`
    exists only where that other axis has one of those values.
    """

    default: Sequence[Any]
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] = (1e-100, 1e100)
    implied: Any = None
    only_with: tuple[str, tuple[str, ...]] | None = None


WEIGHTING = Axis(["none"], ("none", "balanced"), implied="none")


@dataclass(frozen=True)
class Fitted:
    """`scores(X)` is (n_samples, n_outputs). `arrays()` gives all that `Family.load` needs, as
    plain arrays, or raises NotSavable."""

    scores: Callable[[Floats], Floats]
    arrays: Callable[[], Arrays]


@dataclass(frozen=True)
class Job:
    """The size of one block's work. `is_shared` means that all blocks see the same matrix."""

    block: Block
    n_features: int
    n_outputs: int
    is_shared: bool


class Family(ABC):
    """A design is a configuration's parameters without C: the part that is expensive to compute.

    Raise `version` whenever a result changes, or stores would go on serving the old one.
    """

    name: str
    version: int | str
    axes: ClassVar[Mapping[str, Axis]] = {}
    max_layers: ClassVar[int] = 0
    """A family with hidden layers also has the axes `n_h` and `layers`, which give `widths`."""
    is_random: ClassVar[bool] = False
    is_baseline: ClassVar[bool] = False
    is_floor: ClassVar[bool] = False
    """Whether it ignores the features. It is then a reference line: the same under every feature
    set, never selected and never tested against."""
    corrects_priors: ClassVar[bool] = False
    """Whether it applies a target's `prior_exponents`. Other families get a target without any."""
    needs_only_gram: ClassVar[bool] = False
    """Whether it validates wide features from their Gram matrix, which fusions then sum."""
    targets: ClassVar[tuple[str, ...] | None] = None
    """The kinds of target that it can learn, if not all."""
    needs: ClassVar[tuple[str, ...]] = ()
    """What it needs beyond plain features: "torch", or "class scores" as its features."""

    @abstractmethod
    def validate(
        self,
        inputs: LayerInput,
        job: Job,
        target: Target,
        designs: Sequence[Params],
        Cs: Sequence[Any],
        seed: int,
    ) -> Iterator[tuple[int, Iterable[HeldOut]]]:
        """Each design's position, and its scores for all values of C. The scores come once for
        each of `target.split_by_exponent()`. The designs have the same `shared_work`. It may raise
        LinAlgError or PredictionError."""

    @abstractmethod
    def cost(self, job: Job, design: Params, n_Cs: int) -> Cost: ...

    @abstractmethod
    def fit(self, X: Floats, target: Target, params: Params, seed: int) -> Fitted: ...

    @abstractmethod
    def load(self, arrays: Arrays, target: Target) -> Fitted:
        """The inverse of `Fitted.arrays`. It never runs code that came with the model."""

    def joins_blocks(self, job: Job, design: Params) -> bool:
        """Whether it is cheaper to validate all blocks as one."""
        return False

    def shared_work(self, job: Job, design: Params) -> Hashable:
        """Designs with equal values here may be validated together."""
        return repr({name: value for name, value in design.items() if name != "widths"})

    def notes(self, n_rows: int) -> list[str]:
        """What a reader must know about its results on so many rows."""
        return []

    def explain_failure(self, error: Exception | None) -> str:
        """Return why a configuration has no score: `validate` raised `error`, or else gave invalid
        scores."""
        if error is None:
            return "it predicted NaN or infinite values"
        return " ".join(str(error).split()).rstrip(".") or type(error).__name__

    def check(self, target: Target, params: Params) -> None:
        """Raise ValueError if this configuration cannot run."""
        if self.targets is not None and target.kind not in self.targets:
            raise ValueError(f"it predicts {' or '.join(self.targets)}, not {target.kind}")

    def completed(self, params: Params) -> dict[str, Any]:
        """The parameters with their implied values."""
        implied = {n: axis.implied for n, axis in self.axes.items() if axis.implied is not None}
        return implied | dict(params)
