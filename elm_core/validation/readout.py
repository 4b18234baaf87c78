"""Validating a ridge read-out on one block, for all values of C: the choice of solver."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from elm_core.arrays import Floats, Ints
from elm_core.design import Design, Units
from elm_core.folds import Block, runs
from elm_core.ridge import System
from elm_core.targets import Target
from elm_core.validation import holdout
from elm_core.validation.held_out import HeldOut, refit_partners

# Pairs grow with the square of the folds and of the rows. Past either limit the inner loop refits.
MAX_PAIRED_FOLDS = 100
MAX_PAIRED_ROWS = 12_000


def holds_out_pairs(block: Block, balanced: bool) -> bool:
    """Class weights depend on labels, so each inner fit needs its own, and nothing is shared."""
    is_small = block.n_groups <= MAX_PAIRED_FOLDS and block.n_rows <= MAX_PAIRED_ROWS
    return block.crossed and is_small and not balanced


def can_join(block: Block, balanced: bool) -> bool:
    """Whether one factorisation serves several such blocks, if they share a hidden layer."""
    return holds_out_pairs(block, balanced) or not (balanced or block.crossed)


def validate_readout(
    design: Design, block: Block, target: Target, Cs: Sequence[float], balanced: bool = False
) -> Iterator[HeldOut]:
    """Return the block's scores for all `Cs`, once for each of `target.split_by_exponent()`.

    `design` is the hidden layer of all rows. The exponents share one solution.
    """
    target = replace(target, is_weighted=balanced)
    T, order = target.encoded(), np.concatenate([block.outside, block.rows])
    groups = runs(block.groups[order])
    n_held = len(block.held)
    # What training saw of the targets: the class counts, or the ratings' sums.
    row_totals = target.totals()
    totals = np.add.reduceat(row_totals[order], [group.start for group in groups])
    without_own = (totals.sum(axis=0) - totals[-n_held:])[block.positions]
    if holds_out_pairs(block, balanced):
        raw = holdout.each_pair(design.take(order), T[order], groups, n_held, Cs)
        own, rows = len(groups) - n_held + block.positions, np.arange(len(block.rows))
        without_both = without_own - totals[:, None]
        without_both[own, rows] = without_own
        partner_of = np.argsort(block.groups[order[[group.start for group in groups]]])
        decoded = (candidate.decode(raw, without_both) for candidate in target.split_by_exponent())
        return (HeldOut(scores[:, own, rows], scores, partner_of) for scores in decoded)
    partners, trains = refit_partners(block) if block.crossed else (None, [])
    if isinstance(design, Units) and not balanced:
        outer, inner = _by_subtraction(design.matrix, block, T, trains, Cs)
    else:
        outer = _alone(design, block, target, order, Cs, balanced)
        inner = _refits(design, block, target, trains, Cs, balanced)
    inner_totals = [row_totals[train].sum(axis=0) for train in trains]

    def decode_outputs(candidate: Target) -> HeldOut:
        without = list(map(candidate.decode, inner, inner_totals))
        alone = candidate.decode(outer, without_own)
        return HeldOut(alone, np.stack(without, axis=1) if without else None, partners)

    return map(decode_outputs, target.split_by_exponent())


def _by_subtraction(
    H: Floats, block: Block, T: Floats, trains: Sequence[Ints], Cs: Sequence[float]
) -> tuple[Floats, list[Floats]]:
    """Return the outputs for the block's rows: with each group held out, and for each of `trains`.

    Without weights, H'H is a sum over rows. So each row enters one product, and each inner fit
    subtracts the part that it leaves out.
    """
    own = H[block.rows]
    left_out = [np.setdiff1d(block.outside, train, assume_unique=True) for train in trains]
    parts = [System.of_rows(H, T, rows) for rows in left_out or [block.outside]]
    outside = reduce(add, parts)
    if len(block.held) == 1:
        outer = holdout.apply(own, outside.solutions(Cs))
    else:
        held = runs(block.groups[block.rows])
        outer = holdout.each_alone(Units(own), T[block.rows], held, Cs, outside)
    inner = [holdout.apply(own, (outside - part).solutions(Cs)) for part in parts[: len(trains)]]
    return outer, inner


def _alone(
    design: Design, block: Block, target: Target, order: Ints, Cs: Sequence[float], balanced: bool
) -> Floats:
    """Class weights come from the rows outside the block, so no held label has a part in them."""
    T = target.encoded()
    if len(block.held) == 1:
        weights = target.balanced_weights(block.outside)[block.outside] if balanced else None
        return holdout.refitted(design, T, block.outside, block.rows, Cs, weights)
    held = runs(block.groups[order])[-len(block.held) :]
    if not balanced:
        return holdout.each_alone(design.take(order), T[order], held, Cs)
    scale = np.sqrt(target.balanced_weights(block.outside)[order])
    scaled = design.take(order).scaled(scale), T[order] * scale[:, None]
    return holdout.each_alone(*scaled, held, Cs) / scale[len(block.outside) :, None]


def _refits(
    design: Design,
    block: Block,
    target: Target,
    trains: Sequence[Ints],
    Cs: Sequence[float],
    balanced: bool,
) -> list[Floats]:
    T, outputs = target.encoded(), []
    for train in trains:
        weights = target.balanced_weights(train)[train] if balanced else None
        outputs.append(holdout.refitted(design, T, train, block.rows, Cs, weights))
    return outputs
