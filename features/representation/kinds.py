"""Each kind of representation: where its vectors come from, and what a saved model needs."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features import cache
from features.corpus import Corpus
from features.errors import InputError
from features.files import content_key
from features.normalise import by_speaker
from features.parallel import Mapper, Progress, local_mapper
from features.recipes import recipe_for, recipe_state, window_blocks
from features.recipes.degraded import Condition
from features.recipes.learned import Training, fitting
from features.representation.matrices import Mask, Matrices, Matrix, PerFold, Shared, TrainScaled


@dataclass(frozen=True, eq=False)
class Material:
    """The utterances of a sweep: the rows at `positions` of the corpora, laid end to end.

    The rest is for representations that are trained in each fold.
    """

    corpora: Sequence[Corpus]
    positions: NDArray[np.intp]
    train_masks: Sequence[Mask]
    training: Training
    seed: int
    condition: Condition | None = None
    """How the audio is degraded before a recipe hears it."""

    def stack(self, parts: Sequence[Matrix]) -> Matrix:
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return whole if len(whole) == len(self.positions) else whole[self.positions]


@dataclass(frozen=True)
class Saved:
    """`front_end(state, arrays)` computes vectors like `raw`. Unless they already are scaled, they
    are standardised and then multiplied by any `column_weights`."""

    state: dict[str, Any]
    raw: Matrix
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    column_weights: Matrix | None = None
    is_scaled: bool = False


@dataclass(frozen=True, eq=False)
class Representation(ABC):
    name: str
    material: Material

    learns_labels = False
    """Then no inner loop can judge it, as the inner rows' labels have shaped it."""
    gives_class_scores = False

    @abstractmethod
    def keys(self) -> list[str] | None:
        """Hashes of all that the vectors depend on, or None while they are untrained."""

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def vectors(self, corpus: Corpus) -> Matrix:
        """Raw vectors for all rows of one of the corpora. Call `prepare` first."""

    @abstractmethod
    def state(self) -> dict[str, Any]: ...

    @property
    def recipes(self) -> list[str]:
        """The recipes that must be extracted for it."""
        return []

    @property
    def column_weights(self) -> Matrix | None:
        return None

    @property
    def sources(self) -> Sequence["Representation"]:
        """Itself, or the parts that it fuses."""
        return [self]

    @property
    def groups(self) -> list[str]:
        """For each column, its group of descriptors. A table's columns are each their own."""
        return list(self.state()["columns"])

    @property
    def blocks(self) -> Sequence["Representation"]:
        """Those of an encoder's window, or else itself."""
        return [self]

    @property
    def parts(self) -> Sequence[tuple["Representation", float]]:
        """Its Gram matrix is the sum of theirs, each times its weight."""
        return [(self, 1.0)]

    def raw(self) -> Matrix:
        return self.material.stack([self.vectors(corpus) for corpus in self.material.corpora])

    def is_shared(self, normalisation: str) -> bool:
        return normalisation != "train"

    def matrices(self, normalisation: str) -> Matrices:
        """`normalisation` is `train`, `speaker` or `corpus`."""
        if not self.is_shared(normalisation):
            return TrainScaled(self.raw(), self.column_weights)
        corpora = self.material.corpora
        values = self.material.stack([self.by_own_statistics(c, normalisation) for c in corpora])
        return Shared(values if self.column_weights is None else values * self.column_weights)

    def by_own_statistics(self, corpus: Corpus, normalisation: str) -> Matrix:
        speakers = corpus.rows["speaker"]
        owners = speakers if normalisation == "speaker" else np.zeros(len(speakers))
        return by_speaker(self.vectors(corpus), owners)

    def saved(self, train: Mask, mapper: Mapper) -> Saved:
        """Return what a model that is fitted on the `train` rows needs."""
        raw = self.raw() if train.all() else self.raw()[train]
        return Saved(self.state(), raw, column_weights=self.column_weights)


class Extracted(Representation):
    """A recipe's vectors from the cache, or those of a corpus that is a feature table."""

    def keys(self) -> list[str]:
        return [
            cache.feature_key(c, self.name, self.material.condition) for c in self.material.corpora
        ]

    @cached_property
    def width(self) -> int:
        return cache.feature_count(self.material.corpora[0], self.name)

    @property
    def recipes(self) -> list[str]:
        return [self.name] if self.material.corpora[0].table is None else []

    @cached_property
    def blocks(self) -> Sequence[Representation]:
        names = window_blocks(self.name) if self.recipes else []
        return [Extracted(name, self.material) for name in names] if names[1:] else [self]

    def vectors(self, corpus: Corpus) -> Matrix:
        return cache.raw_features(corpus, self.name, condition=self.material.condition)

    @property
    def groups(self) -> list[str]:
        return cache.feature_groups(self.material.corpora[0], self.name)

    def by_own_statistics(self, corpus: Corpus, normalisation: str) -> Matrix:
        if normalisation == "speaker" and self.recipes and not self.material.condition:
            return cache.speaker_normalised(corpus, self.name)
        return super().by_own_statistics(corpus, normalisation)

    def state(self) -> dict[str, Any]:
        if self.recipes:
            return {"recipe": recipe_state(recipe_for(self.name))}
        return {"columns": self.material.corpora[0].table_columns}


class Joined(Representation):
    """A user's table of vectors, joined to the corpus by file name."""

    @cached_property
    def _tables(self) -> dict[Corpus, tuple[Matrix, list[str]]]:
        from features.tables.join import vectors_for

        path = Path(self.name).expanduser()
        return {corpus: vectors_for(corpus, path) for corpus in self.material.corpora}

    def keys(self) -> list[str]:
        tables = self._tables.values()
        return [hashlib.sha256(np.ascontiguousarray(X).data).hexdigest() for X, _ in tables]

    @property
    def width(self) -> int:
        return len(self.state()["columns"])

    def vectors(self, corpus: Corpus) -> Matrix:
        return self._tables[corpus][0]

    def state(self) -> dict[str, Any]:
        return {"columns": self._tables[self.material.corpora[0]][1]}


@dataclass(frozen=True, eq=False)
class Fused(Representation):
    """Members with an equal say, however many columns each has. A window's blocks share its say.

    The Gram matrix is the mean of the parts' own, each brought to the scale of a part of the mean
    width. So C means what it means for one part.
    """

    members: Sequence[Representation]

    def __post_init__(self) -> None:
        if learned := [member.name for member in self.members if member.learns_labels]:
            raise InputError(
                f"{learned[0]} is learned inside each fold, and so cannot be fused. Give it as an "
                "entry of `features` by itself."
            )

    def keys(self) -> list[str]:
        return [content_key("fused", [member.keys() for member in self.members])]

    @property
    def width(self) -> int:
        return sum(member.width for member in self.members)

    @property
    def recipes(self) -> list[str]:
        return [name for member in self.members for name in member.recipes]

    @cached_property
    def parts(self) -> Sequence[tuple[Representation, float]]:
        count = len(self.members)
        shares = [(b, 1 / count / len(own.blocks)) for own in self.members for b in own.blocks]
        mean_width = sum(share * block.width for block, share in shares)
        return [(block, share * mean_width / block.width) for block, share in shares]

    @property
    def column_weights(self) -> Matrix:
        weights, widths = zip(*((weight, part.width) for part, weight in self.parts), strict=True)
        return np.repeat(np.sqrt(weights), widths).astype(np.float32)

    def vectors(self, corpus: Corpus) -> Matrix:
        return np.hstack([member.vectors(corpus) for member in self.members])

    @property
    def sources(self) -> Sequence[Representation]:
        return self.members

    @property
    def groups(self) -> list[str]:
        return [group for member in self.members for group in member.groups]

    def state(self) -> dict[str, Any]:
        states = [member.state() for member in self.members]
        return {"fused": states} if states[1:] else states[0]


class Learned(Representation):
    """The outputs of networks that are trained, and scaled, inside each fold."""

    learns_labels = True

    @property
    def gives_class_scores(self) -> bool:  # type: ignore[override]
        return self.name.endswith("-blstm")

    def keys(self) -> list[str] | None:
        key = fitting.trained_key(self.corpus, self.name, *self.settings)
        return [key] if key else None

    @property
    def width(self) -> int:
        return fitting.learned_width(self.name, self.corpus.rows["label"].nunique())

    @property
    def groups(self) -> list[str]:
        return fitting.learned_groups(self.name, self.corpus.rows["label"].nunique())

    def is_shared(self, normalisation: str) -> bool:
        return False

    def matrices(self, normalisation: str) -> Matrices:
        found = fitting.fold_matrices(self.corpus, [self.name], *self.settings, local_mapper)
        return PerFold(list(found[self.name]))

    def vectors(self, corpus: Corpus) -> Matrix:
        raise InputError(f"{self.name} is learned inside each fold, and has no fixed vectors.")

    def state(self) -> dict[str, Any]:
        return {"learned": self.name, "training": self.material.training.model_dump(mode="json")}

    def saved(self, train: Mask, mapper: Mapper) -> Saved:
        settings = *self.settings[1:], mapper
        arrays, rows = fitting.fit_front_end(self.corpus, self.name, train, *settings)
        return Saved(self.state(), rows[train], arrays, is_scaled=True)

    @property
    def settings(self) -> tuple[Sequence[Mask], Training, int]:
        return self.material.train_masks, self.material.training, self.material.seed

    @property
    def corpus(self) -> Corpus:
        corpus, *others = self.material.corpora
        if others or len(corpus.rows) != len(self.material.positions):
            raise InputError(
                f"{self.name} is learned on one whole corpus. Put the utterances in one manifest, "
                "all with labels, and set `folds: {column: NAME, test: VALUE}`."
            )
        if corpus.ratings is not None:
            raise InputError(f"{self.name} is learned from classes, and {corpus.name} has ratings.")
        return corpus


def train(learned: Sequence[Representation], mapper: Mapper, progress: Progress | None) -> None:
    """Train the networks that the cache lacks. Those of one fold share their parts."""
    if networks := [each for each in learned if isinstance(each, Learned) and not each.keys()]:
        names, first = [network.name for network in networks], networks[0]
        fitting.fold_matrices(first.corpus, names, *first.settings, mapper, progress)


def extract(wanted: Sequence[Representation], mapper: Mapper, progress: Progress | None) -> None:
    """Extract the vectors that the cache lacks. An encoder's blocks share one pass."""
    if names := _recipes(wanted):
        for corpus in wanted[0].material.corpora:
            cache.extract_missing(corpus, names, mapper, progress, wanted[0].material.condition)


def seconds_left(wanted: Sequence[Representation]) -> float:
    """About how long `train` and `extract` would take on one core."""
    seconds = 0.0
    if names := _recipes(wanted):
        seconds += sum(cache.extraction_seconds(c, names) for c in wanted[0].material.corpora)
    if networks := [each for each in wanted if isinstance(each, Learned)]:
        first = networks[0]
        folds = fitting.missing_folds(first.corpus, [n.name for n in networks], *first.settings)
        seconds += folds * len(first.corpus.rows) * fitting.TRAINING_SECONDS
    return seconds


def _recipes(wanted: Sequence[Representation]) -> list[str]:
    return list(dict.fromkeys(name for each in wanted for name in each.recipes))
