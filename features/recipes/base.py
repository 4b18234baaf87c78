"""What every recipe offers, and recipes side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from features.audio import Waveform
from features.errors import InputError
from features.files import content_key


class Recipe(Protocol):
    """What turns a waveform into one vector."""

    @property
    def name(self) -> str: ...

    @property
    def key(self) -> str:
        """A hash of all that the vectors depend on."""

    @property
    def names(self) -> Sequence[str]:
        """The name of each column."""

    @property
    def groups(self) -> Sequence[str]:
        """For each column, the group of descriptors that it belongs to, such as "MFCC"."""

    @property
    def gpu(self) -> bool:
        """Whether extraction runs torch, and so can use a GPU."""

    @property
    def portable(self) -> bool:
        """Whether the recipe pickles small and works in a process that lacks the user's code."""

    @property
    def memory(self) -> int:
        """The bytes that a process needs to extract a batch."""

    @property
    def seconds(self) -> float:
        """Roughly, the core seconds that an utterance of three seconds takes."""

    @property
    def sources(self) -> Sequence["Recipe"]:
        """The recipes whose cached vectors hold this one's columns, the cheapest first."""

    @property
    def source(self) -> "Recipe":
        """The last of the sources, which all parts of one whole have in common."""

    @property
    def columns(self) -> slice:
        """This recipe's columns among those of any of its sources."""

    def extract(self, waveforms: Sequence[Waveform]) -> NDArray[np.float32]:
        """Vectors of 16 kHz waveforms, (n_waveforms, n_features)."""


class WaveformError(InputError):
    """A recipe failed on one waveform of a batch. Its caller knows which recording that is."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.index, str(self))


class WholeRecipe:
    """A recipe that is its own source."""

    columns = slice(None)

    @property
    def source(self: Any) -> Any:
        return self

    @property
    def sources(self: Any) -> Sequence[Any]:
        return [self]


@dataclass(frozen=True)
class Concatenation(WholeRecipe):
    parts: tuple[Recipe, ...]

    @property
    def name(self) -> str:
        return "+".join(part.name for part in self.parts)

    @property
    def key(self) -> str:
        return content_key([part.key for part in self.parts])

    @property
    def names(self) -> Sequence[str]:
        return [f"{part.name}:{column}" for part in self.parts for column in part.names]

    @property
    def groups(self) -> Sequence[str]:
        return [part.name for part in self.parts for _ in part.names]

    @property
    def gpu(self) -> bool:
        return any(part.gpu for part in self.parts)

    @property
    def portable(self) -> bool:
        return all(part.portable for part in self.parts)

    @property
    def memory(self) -> int:
        return sum(part.memory for part in self.parts)

    @property
    def seconds(self) -> float:
        return sum(part.seconds for part in self.parts)

    def extract(self, waveforms: Sequence[Waveform]) -> NDArray[np.float32]:
        return np.hstack(extract_together(self.parts, waveforms))


def extract_together(
    recipes: Sequence[Recipe], waveforms: Sequence[Waveform]
) -> list[NDArray[np.float32]]:
    """Each recipe's vectors. The blocks of one encoder share a pass, as deep as the last."""
    parts = sorted((p for own in recipes for p in parts_of(own)), key=lambda p: -len(p.sources))
    deepest = {part.source.key: part.sources[0] for part in parts}
    passes = {key: source.extract(waveforms) for key, source in deepest.items()}
    return [
        np.hstack([passes[part.source.key][:, part.columns] for part in parts_of(recipe)])
        for recipe in recipes
    ]


def parts_of(recipe: Recipe) -> tuple[Recipe, ...]:
    """The recipes that were joined by `+`, or the one recipe."""
    if not isinstance(recipe, Concatenation):
        return (recipe,)
    return tuple(inner for part in recipe.parts for inner in parts_of(part))
