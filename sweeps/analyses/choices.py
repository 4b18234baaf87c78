"""What each fold of a finished sweep chose."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elm_core.folds import Block
from features.representation import Representation
from sweeps.engine.dataset import Dataset
from sweeps.engine.study import Study
from sweeps.results.answer import Answer
from sweeps.spec.config import Config


@dataclass(frozen=True, eq=False)
class Choices:
    study: Study
    answer: Answer

    @property
    def dataset(self) -> Dataset:
        return self.study.dataset

    @cached_property
    def by_fold(self) -> list[list[Config]]:
        """Each fold's members. Without a nested selection, all folds have the best of the grid."""
        selection = self.answer.selection
        return selection.chosen or [[selection.best]] * self.dataset.folds.count

    @cached_property
    def configs(self) -> list[Config]:
        """Those of the same features come together."""
        return sorted({c for own in self.by_fold for c in own}, key=lambda c: c.sort_key)

    @cached_property
    def representations(self) -> dict[str, Representation]:
        return {c.features: self.dataset.representations[c.features] for c in self.configs}

    @cached_property
    def repeats(self) -> int:
        return max(map(self.study.main.ledger.repeats, self.configs))

    def blocks_of(self, config: Config) -> Iterator[tuple[Block, list[int]]]:
        """The blocks in which any folds chose it, with those folds."""
        for block in self.dataset.folds_of(config.features).blocks:
            tested = block.held if block.informs is None else ()
            if folds := [fold for fold in tested if config in self.by_fold[fold]]:
                yield block, folds

    @cached_property
    def blocks(self) -> list[Block]:
        """The sets of folds that share their fits. Each trains on the rows outside it."""
        return list(dict.fromkeys(b for c in self.configs for b, _ in self.blocks_of(c)))


def training_speakers(dataset: Dataset, block: Block) -> np.ndarray:
    return np.unique(dataset.speakers[block.is_outside & dataset.is_speaker_known])
