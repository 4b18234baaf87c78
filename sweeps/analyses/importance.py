"""`importance`: how far the score falls when a group of features is shuffled among test rows."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from elm_core.arrays import Ints
from elm_core.folds import Block
from features.representation import Representation
from sweeps.analyses.base import Analysis, Probe
from sweeps.analyses.choices import Choices
from sweeps.engine.dataset import Dataset
from sweeps.engine.normalisation import MAX_SHARE_EXPLAINED

# Each group costs several passes over the test rows, and a line in the table.
MAX_GROUPS = 100
NOTHING = "(nothing)"


class Importance(Analysis):
    key = "importance"

    def check(self, dataset: Dataset) -> None:
        for own in dataset.representations.values():
            count = len({group for source in own.sources for group in _groups(source)})
            if count > MAX_GROUPS or (count < 2 and len(dataset.representations) < 2):
                raise ValueError(
                    f"it compares 2 to {MAX_GROUPS} groups of features, and {own.name!r} has "
                    f"{count}. Name a table's columns GROUP_anything, as in pitch_mean, or fuse "
                    "several sets, as in `features: a.npz & b.npz`"
                )

    def probes(self, choices: Choices) -> Mapping[Probe, Mapping[str, Any]]:
        groups = groups_of(choices)
        probes: dict[Probe, Mapping[str, Any]] = {Probe(): {"shuffled": NOTHING}}
        for group in dict.fromkeys(np.concatenate(list(groups.values())).tolist()):
            sizes = {name: int((own == group).sum()) for name, own in groups.items()}
            folds = sum(any(sizes[c.features] for c in own) for own in choices.by_fold)
            described = {"shuffled": group, "features": max(sizes.values()), "folds": folds}
            probes[Probe(shuffled=group)] = described
        return probes

    def notes(self, choices: Choices) -> list[str]:
        donors = "another held-out row" if _shuffles_within(choices) else "any other row"
        notes = [
            f"Each held-out row takes one group's features from {donors}, and the fitted model "
            "scores it again.",
            "That shows what this model relies on, not what carries emotion. A group that costs "
            "nothing may only repeat what others say. A large group costs more than a small one, "
            "so each is set beside as many features drawn at random from all groups.",
        ]
        if len(choices.representations) > 1:
            notes.append("A group can cost something only in the folds whose choice uses it.")
        return notes


def groups_of(choices: Choices) -> dict[str, np.ndarray]:
    """For each chosen feature set, the group of each column.

    Among several sources, an encoder's block is one group, and not its mean and its deviation.
    """
    sources = {name: own.sources for name, own in choices.representations.items()}
    are_several = len({source.name for own in sources.values() for source in own}) > 1
    return {
        name: np.array(
            [
                source.name if are_several and group.startswith(f"{source.name} ") else group
                for source in own
                for group in _groups(source)
            ]
        )
        for name, own in sources.items()
    }


def donor_rows(choices: Choices, block: Block) -> Ints:
    return block.rows if _shuffles_within(choices) else np.flatnonzero(block.groups >= 0)


def _shuffles_within(choices: Choices) -> bool:
    """Where a block's rows mostly have one answer, as one speaker's have one age, a shuffle among
    them would change nothing."""
    block_of = np.zeros(choices.dataset.folds.count, int)
    for number, block in enumerate(choices.blocks):
        block_of[list(block.held)] = number
    results = choices.study.results
    return results.target.share_explained(block_of[results.folds]) <= MAX_SHARE_EXPLAINED


def _groups(source: Representation) -> list[str]:
    """A wide table's columns are grouped by the first word of their names. If that does not part
    them, the table is one group."""
    if len(set(groups := source.groups)) <= MAX_GROUPS:
        return groups
    words = [re.sub(r"(?<=.)[_.\s\[-].*|(?<=\D)\d+$|^\d+$", "", g) or "other" for g in groups]
    return words if len(set(words)) > 1 else [source.name] * len(words)
