"""Nested cross-validation. `holdout.py` has the mathematics, and `readout.py` chooses within it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elm_core.arrays import Floats, Ints, Mask
from elm_core.design import Design
from elm_core.folds import Folds
from elm_core.targets import Classes
from elm_core.validation.readout import can_join, validate_readout


@dataclass(frozen=True)
class Validation:
    """Held-out results per C.

    `scores` is (n_Cs, n_tested, n_classes), in row order. `inner` (n_Cs, n_folds, 3) holds each
    fold's WA, UA and F1, pooled over its inner loop, or NaN without one. Where a C `failed` as
    singular, both are meaningless.
    """

    scores: Floats
    inner: Floats
    failed: Mask

    @property
    def predictions(self) -> Ints:
        return np.asarray(self.scores.argmax(axis=-1))


def cross_validate(
    design: Design, labels: Ints, folds: Folds, Cs: Sequence[float], balanced: bool = False
) -> Validation:
    """Every fold of a hidden layer that does not depend on the fold. `labels` are class indices."""
    target = Classes([str(label) for label in range(labels.max() + 1)], labels)
    scores = np.empty((len(Cs), len(labels), len(target.names)))
    tallies, failed = np.zeros((len(Cs), folds.count, target.n_tallies)), np.zeros(len(Cs), bool)
    for members in folds.joinable(range(len(folds.blocks))):
        together = can_join(folds.blocks[members[0]], balanced)
        for block in [folds.joined(members)] if together else [folds.blocks[i] for i in members]:
            (held_out,) = validate_readout(design, block, target, Cs, balanced)
            one_part = np.zeros(len(block.held), int)
            tallies += held_out.inner_tallies(block, target, folds.count, one_part)[:, 0]
            failed |= held_out.find_invalid(target)
            if block.informs is None:
                scores[:, block.rows] = held_out.alone
    return Validation(scores[:, folds.tested], target.measures(tallies), failed)
