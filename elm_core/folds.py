"""Which rows are held out together, in the outer loop and in the inner one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from elm_core.arrays import Ints, Mask

SpeakerBlocks = int | Literal["auto", "each"]

# With a dozen speakers, one speaker is too large a share of the data to hold several out at once.
MAX_SINGLE_SPEAKER_BLOCKS = 12
# Five blocks score as a refit for each speaker does; three can lose several points.
AUTO_BLOCKS = 5


@dataclass(frozen=True, eq=False)
class Block:
    """Groups of rows, usually speakers, that are scored with the same label-free stages.

    The scaler and any hidden layers are fitted on the rows outside the block. The read-out then
    scores each `held` group from all the other groups, those of the block included.

    `groups[i]` is the group of row i, or -1 if the row has no part here. The held groups are outer
    folds, unless the block only serves the inner loop of the fold that it `informs`. A `crossed`
    block also scores its rows once more for the inner loop of every other fold, without that fold.
    """

    groups: Ints
    held: tuple[int, ...]
    informs: int | None = None
    crossed: bool = False
    is_dev: bool = False
    """Whether its rows are a development set, the whole inner loop of the fold that it informs."""

    @cached_property
    def is_held(self) -> Mask:
        return np.isin(self.groups, self.held)

    @cached_property
    def rows(self) -> Ints:
        """The held rows, group by group. All scores of a block are in this order."""
        return self._by_group(self.is_held)

    @cached_property
    def is_outside(self) -> Mask:
        return np.asarray((self.groups >= 0) & ~self.is_held)

    @cached_property
    def outside(self) -> Ints:
        """The other rows that can train, group by group."""
        return self._by_group(self.is_outside)

    @cached_property
    def positions(self) -> Ints:
        """For each of `rows`, where its group stands in `held`."""
        return np.searchsorted(self.held, self.groups[self.rows])

    @cached_property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def n_rows(self) -> int:
        return len(self.rows) + len(self.outside)

    def _by_group(self, mask: Mask) -> Ints:
        rows = np.flatnonzero(mask)
        return rows[np.argsort(self.groups[rows], kind="stable")]


class Split(NamedTuple):
    """One fold's rows. Its inner loop scores `dev`, a part of `train`, or else holds out each
    training speaker in turn."""

    train: Mask
    test: Mask
    dev: Mask | None = None


@dataclass(frozen=True, eq=False)
class Folds:
    """`outer[i]` is the fold that tests row i, or -1. The `blocks` are the work of scoring them."""

    outer: Ints
    blocks: tuple[Block, ...]

    @classmethod
    def by_group(
        cls, groups: ArrayLike, nested: bool = True, speaker_blocks: SpeakerBlocks = "auto"
    ) -> "Folds":
        """Leave one group out. Two groups leave no room for an inner loop."""
        names, outer = np.unique(np.asarray(groups), return_inverse=True)
        if len(names) < 2:
            raise ValueError("Holding out a group needs at least two groups.")
        crossed = nested and len(names) > 2
        dealt = _deal_blocks(outer, speaker_blocks)
        return cls(outer, tuple(Block(outer, held, crossed=crossed) for held in dealt))

    @classmethod
    def of_splits(
        cls, splits: Sequence[Split], speakers: Ints, speaker_blocks: SpeakerBlocks = "auto"
    ) -> "Folds":
        """Folds whose test rows reach no stage of their own inner loop, not even without labels.

        The inner loop always trains on the rows where `speakers` is -1.
        """
        is_known = speakers >= 0
        inner_groups = np.where(is_known, speakers, speakers.max() + 1)
        outer, tests, inner = np.full(len(speakers), -1), [], []
        for fold, (train, test, dev) in enumerate(splits):
            outer[test] = fold
            tests.append(Block(np.select([test, train], [fold, len(splits)], -1), (fold,)))
            if dev is not None:
                groups = np.select([dev, train], [1, 0], -1)
                inner.append((0, Block(groups, (1,), fold, is_dev=True)))
            elif len(np.unique(speakers[train & is_known])) > 1:
                groups = np.where(train, inner_groups, -1)
                dealt = _deal_blocks(speakers[train & is_known], speaker_blocks)
                inner += [(turn, Block(groups, held, fold)) for turn, held in enumerate(dealt)]
        # The folds take turns, so that a race can judge by the first few blocks.
        inner.sort(key=lambda entry: entry[0])
        return cls(outer, (*(block for _, block in inner), *tests))

    @cached_property
    def count(self) -> int:
        return int(self.outer.max()) + 1

    @cached_property
    def tested(self) -> Mask:
        return self.outer >= 0

    def train(self, fold: int) -> Mask:
        return np.asarray((self._testing[fold].groups >= 0) & (self.outer != fold))

    def informed_by(self, n_blocks: int) -> Mask:
        """The folds that have some inner score once the first so many blocks are done."""
        informed = np.zeros(self.count, bool)
        for block in self.blocks[:n_blocks]:
            if block.crossed:
                informed |= (np.arange(self.count) != block.held[0]) | (len(block.held) > 1)
            elif block.informs is not None:
                informed[block.informs] = True
        return informed

    def outer_only(self) -> "Folds":
        """A block for each fold and no inner loop, for stages that learn from the labels."""
        blocks = (Block(self._testing[fold].groups, (fold,)) for fold in range(self.count))
        return Folds(self.outer, tuple(blocks))

    def joinable(self, indices: Sequence[int]) -> list[tuple[int, ...]]:
        """These blocks, in sets that differ only in which of the same groups they hold."""
        sets: dict[int, list[int]] = {}
        for index in indices:
            sets.setdefault(id(self.blocks[index].groups), []).append(index)
        return [tuple(members) for members in sets.values()]

    def joined(self, indices: Sequence[int]) -> Block:
        """One of the `joinable` sets as one block, for a model that has no stage to fit."""
        first = self.blocks[indices[0]]
        if len(indices) == 1:
            return first
        return replace(first, held=tuple(sorted(g for i in indices for g in self.blocks[i].held)))

    @cached_property
    def _testing(self) -> dict[int, Block]:
        return {fold: b for b in self.blocks if b.informs is None for fold in b.held}


def _deal_blocks(groups: Ints, speaker_blocks: SpeakerBlocks) -> list[tuple[int, ...]]:
    names, first_rows = np.unique(groups, return_index=True)
    if speaker_blocks == "auto":
        speaker_blocks = "each" if len(names) <= MAX_SINGLE_SPEAKER_BLOCKS else AUTO_BLOCKS
    if speaker_blocks == "each" or int(speaker_blocks) >= len(names):
        return [(name,) for name in names.tolist()]
    block_of = merge_groups(groups, int(speaker_blocks))[first_rows]
    return [tuple(names[block_of == block].tolist()) for block in range(int(speaker_blocks))]


def merge_groups(groups: Ints, count: int) -> Ints:
    """Deal whole groups into at most `count` parts of about equal size, blind to labels."""
    _, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    part_of, filled = np.empty(len(sizes), np.intp), np.zeros(count, np.intp)
    for group in np.argsort(-sizes, kind="stable"):
        part_of[group] = filled.argmin()
        filled[part_of[group]] += sizes[group]
    return part_of[index]


def runs(values: Ints) -> list[slice]:
    """The stretches of equal neighbours."""
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return [slice(start, stop) for start, stop in pairwise(edges)]
