"""What a trial is, and the computing of its tasks. Nothing here needs Ray."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elm_core.arrays import Floats, Ints, Mask
from elm_core.autoencoder import LayerInput
from elm_core.families import Family, Job
from elm_core.folds import Block, Folds
from elm_core.targets import PredictionError, Target
from elm_core.validation.held_out import HeldOut
from features.representation.fusion import Pool
from features.representation.matrices import Matrices
from sweeps.engine.summing import summed_inputs
from sweeps.results.store import Contents, Shard
from sweeps.spec.config import Config, repeat_seed

# A worker keeps matrices that it has scaled, with their Gram matrices, up to about so many bytes.
KEPT_BYTES = 800e6
# The errors by which one design fails without stopping the sweep.
_DESIGN_ERRORS = (np.linalg.LinAlgError, PredictionError)

Validated = Iterator[tuple[int, Iterable[HeldOut] | Exception]]
"""Each design's index, with its scores for each prior exponent or the error that it raised."""


class View(NamedTuple):
    """The matrices that some of the folds use. Nearly always, one view serves all folds."""

    matrices: Matrices | Pool
    folds: Mask


@dataclass(frozen=True)
class Problem:
    """All that a worker needs of one corpus under one representation."""

    key: str
    views: Sequence[View]
    target: Target
    folds: Folds
    seed: int


class Unit(NamedTuple):
    """One repeat of one block, or of several that share a hidden layer."""

    repeat: int
    blocks: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Trial:
    """Designs that share their expensive work, for all C, on some repeats and blocks.

    The designs have one representation, or are fusions that share their parts' Gram matrices.
    `seconds` estimates the core time of the whole trial, and `memory` the bytes of one task.
    """

    arm: str
    data_key: str
    family: Family
    designs: list[Config]
    Cs: list[float | None]
    tasks: list[list[Unit]]
    seconds: float
    memory: int
    prior_exponents: tuple[float, ...] = ()

    @property
    def configs(self) -> list[Config]:
        return [d if C is None else d.replace(C=C) for d in self.designs for C in self.Cs]

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(design.features for design in self.designs))

    @property
    def repeats(self) -> list[int]:
        return sorted({unit.repeat for task in self.tasks for unit in task})

    @property
    def name(self) -> str:
        first = self.designs[0]
        ends = dict.fromkeys("x".join(map(str, self.designs[at].widths)) for at in (0, -1))
        widths = f" n_h={'-'.join(ends)}" if first.widths else ""
        features = "" if first.features == "openear" else f" {first.features}"
        features += f" and {len(self.features) - 1} more" * (len(self.features) > 1)
        return f"{self.arm}{features} {first.replace(widths=None).label}{widths}"


class BlockResult(NamedTuple):
    """One repeat of one block. The first axis of the last three counts `Trial.configs`."""

    repeat: int
    block: int
    rows: Ints
    scores: Floats
    inner: NDArray[Any]
    errors: list[str]


def run_task(problem: Problem, trial: Trial, units: Sequence[Unit]) -> list[BlockResult]:
    return [result for unit in units for result in _run_unit(problem, trial, unit)]


def assemble(trial: Trial, results: Sequence[list[BlockResult]]) -> Shard:
    """Join the results of all of a trial's tasks."""
    found = {(result.repeat, result.block): result for task in results for result in task}
    repeats, blocks = (sorted({place[axis] for place in found}) for axis in (0, 1))
    grid = [[found[repeat, block] for block in blocks] for repeat in repeats]
    return Shard(
        Contents([config.params for config in trial.configs], repeats, blocks),
        np.concatenate([result.rows for result in grid[0]]).astype(np.int32),
        np.repeat(blocks, [len(result.rows) for result in grid[0]]).astype(np.int32),
        np.stack([np.concatenate([result.scores for result in row], 1) for row in grid], 1),
        np.stack([np.stack([result.inner for result in row], 1) for row in grid], 1),
        [max(errors) for errors in zip(*(result.errors for result in found.values()), strict=True)],
    )


def by_features(trial: Trial, shard: Shard) -> Iterator[tuple[Config, Shard]]:
    """The store keeps each representation's results apart. Each comes with its first design."""
    configs = trial.configs
    for name in trial.features:
        own = [at for at, config in enumerate(configs) if config.features == name]
        contents = replace(shard.contents, params=[configs[at].params for at in own])
        arrays = shard.scores[own], shard.inner[own], [shard.errors[index] for index in own]
        yield configs[own[0]], Shard(contents, shard.rows, shard.row_blocks, *arrays)


def _run_unit(problem: Problem, trial: Trial, unit: Unit) -> Iterator[BlockResult]:
    folds, target, n_Cs = problem.folds, problem.target, len(trial.Cs)
    block = folds.joined(unit.blocks)
    part_of = {
        group: part for part, at in enumerate(unit.blocks) for group in folds.blocks[at].held
    }
    parts = np.array([part_of[group] for group in block.held])
    rows = block.rows if block.informs is None else block.rows[:0]
    # The results for the prior exponents lie side by side along the last axis.
    n_configs, n_exponents = len(trial.designs) * n_Cs, max(len(trial.prior_exponents), 1)
    scores = target.compact(np.zeros((n_configs, len(rows), n_exponents, len(target.names))))
    shape = n_configs, len(unit.blocks), folds.count, n_exponents, target.n_tallies
    inner: NDArray[np.float64] = np.zeros(shape)
    errors = np.full(n_configs, "", object)
    for number, (_, own) in enumerate(problem.views):
        is_own = own[folds.outer[rows]]
        for at, outcome in _held_out(problem, trial, number, unit, block):
            configs = slice(at * n_Cs, (at + 1) * n_Cs)
            if isinstance(outcome, Exception):
                errors[configs] = trial.family.explain_failure(outcome)
                continue
            for index, held_out in enumerate(outcome):
                errors[configs][held_out.find_invalid(target)] = trial.family.explain_failure(None)
                # Invalid scores may overflow here. Their results are discarded.
                with np.errstate(over="ignore", invalid="ignore"):
                    if len(rows):
                        scores[configs, is_own, index] = target.compact(held_out.alone)[:, is_own]
                    tallies = held_out.inner_tallies(block, target, folds.count, parts)
                inner[configs, :, :, index][:, :, own] = tallies[:, :, own]
    inner[errors != ""] = 0
    scores = scores.reshape(n_configs, len(rows), n_exponents * len(target.names))
    inner = inner.reshape(*inner.shape[:3], -1)
    # Counts take a quarter of the room as small integers.
    counts = inner.clip(0, len(block.rows)).astype(np.min_scalar_type(len(block.rows)))
    stored = counts if np.array_equal(counts, inner) else inner
    places = np.cumsum(folds.tested) - 1
    for part, index in enumerate(unit.blocks):
        mine = parts[block.positions[: len(rows)]] == part
        yield BlockResult(
            unit.repeat, index, places[rows[mine]], scores[:, mine], stored[:, part], list(errors)
        )


def _held_out(problem: Problem, trial: Trial, view: int, unit: Unit, block: Block) -> Validated:
    matrices = problem.views[view].matrices
    target = replace(problem.target, prior_exponents=trial.prior_exponents)

    def validated(trial: Trial, inputs: LayerInput) -> Validated:
        job = Job(block, inputs.shape[1], len(target.names), matrices.is_shared)
        return _validate(trial, inputs, job, target, repeat_seed(problem.seed, unit.repeat))

    if not (isinstance(matrices, Pool) and len(trial.features) > 1):
        yield from validated(trial, _inputs(problem, trial.features[0], view, unit.blocks[0]))
        return
    forget_inputs()
    first = problem.folds.blocks[unit.blocks[0]]
    for name, inputs in summed_inputs(matrices, trial.features, first):
        for at, design in enumerate(trial.designs):
            if design.features == name:
                yield at, next(validated(replace(trial, designs=[design]), inputs))[1]


def _validate(trial: Trial, inputs: LayerInput, job: Job, target: Target, seed: int) -> Validated:
    """A design that raises an error takes no other design with it."""
    family = trial.family
    left = dict(enumerate(family.completed(design.params) for design in trial.designs))
    with suppress(*_DESIGN_ERRORS):
        for at, held_out in family.validate(inputs, job, target, [*left.values()], trial.Cs, seed):
            del left[at]
            yield at, held_out
    for at, design in left.items():
        try:
            yield at, next(family.validate(inputs, job, target, [design], trial.Cs, seed))[1]
        except _DESIGN_ERRORS as error:
            yield at, error


_kept: dict[tuple[tuple[str, str], int, int | None], LayerInput] = {}


def _inputs(problem: Problem, features: str, view: int, index: int) -> LayerInput:
    matrices, block = problem.views[view].matrices, problem.folds.blocks[index]
    key = (problem.key, features), view, None if matrices.is_shared else index
    if key not in _kept:
        if any(other[0] != key[0] for other in _kept):
            _kept.clear()
        # Blocks come round in turn, so dropping the oldest would drop each just before its use.
        elif (
            _kept
            and (len(_kept) + 1) * kept_bytes(*next(iter(_kept.values())).X.shape) > KEPT_BYTES
        ):
            _kept.popitem()
        place = block.held[0], block.is_outside
        X = (
            matrices.matrix(features, *place)
            if isinstance(matrices, Pool)
            else matrices.matrix(*place)
        )
        _kept[key] = LayerInput(X)
    return _kept[key]


def kept_bytes(n_rows: int, n_features: int) -> float:
    """A matrix, its rotation and, if it is wide, its Gram matrix."""
    return 6 * n_rows * n_features + 8 * n_rows * min(n_rows, n_features)


def forget_inputs() -> None:
    _kept.clear()
