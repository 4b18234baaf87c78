"""Cutting the results that the store lacks into trials and tasks. The cut changes no result."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from elm_core.families import Job
from elm_core.validation.cost import ITEM, Cost
from features.errors import InputError
from features.representation.fusion import most_unfinished, part_order
from sweeps.engine.study import Arm
from sweeps.engine.tasks import KEPT_BYTES, Trial, Unit, kept_bytes
from sweeps.spec.config import Config

# Seconds are those of a core that does so many float64 operations a second.
NOMINAL_RATE = 60e9
WORKER_BYTES = 300e6
# Tasks are long enough to hide Ray's overhead, and short enough to keep all cores busy to the end.
TASK_SECONDS = (0.25, 2.5)
TASKS_PER_CORE = 20
# A trial is what an interruption can lose. It is longer only if one block of it is.
TRIAL_SECONDS = 12.0
MAX_UNIT_SECONDS = 60.0
MAX_TRIAL_CONFIGS = 1000
# Each run of widths pays for its set-up again, so it goes on until that is a small part of it.
WORK_PER_SETUP = 12
# Fusions sum Gram matrices up to so many rows. A read-out needs room for some more of that size.
MAX_SUMMED_ROWS, MAX_BUNDLE_BYTES, _READOUT_MATRICES = 8000, 4e9, 4

Missing = Mapping[Config, Mapping[int, tuple[int, ...]]]
"""For each configuration, the blocks that each of its repeats lacks."""
Item = TypeVar("Item")


@dataclass(frozen=True)
class Batch:
    """A full rectangle of missing work, whose designs may be computed together."""

    arm: Arm
    designs: list[Config]
    Cs: tuple[float | None, ...]
    repeats: tuple[int, ...]
    blocks: tuple[int, ...]

    @cached_property
    def block_sets(self) -> list[tuple[int, ...]]:
        """The blocks of each unit."""
        arm, first = self.arm, self.designs[0]
        sets: list[tuple[int, ...]] = []
        for members in arm.dataset.folds_of(first.features).joinable(self.blocks):
            is_one = arm.family(first).joins_blocks(
                arm.job(first.features, members[:1]), first.params
            )
            sets += [members] if is_one else [(index,) for index in members]
        return sets

    @cached_property
    def costs(self) -> list[Cost]:
        """For each design, in seconds for one repeat of all blocks, and the bytes of one task."""
        features, family = self.designs[0].features, self.arm.family(self.designs[0])
        blocks = self.arm.dataset.folds_of(features).blocks
        alike = defaultdict(list)
        for members in self.block_sets:
            alike[blocks[members[0]].informs is None, len(members)].append(members)
        jobs = [(self.arm.job(features, sets[0]), len(sets)) for sets in alike.values()]
        totals = []
        for design in self.designs:
            params = family.completed(design.params)
            parts = [(family.cost(job, params, len(self.Cs)), job, n) for job, n in jobs]
            work = sum(cost.work * n for cost, _, n in parts)
            setup = sum((cost.setup + _scaling_work(job)) * n for cost, job, n in parts)
            memory = max(cost.memory + _input_bytes(job, len(blocks)) for cost, job, _ in parts)
            warmup = max(cost.warmup for cost, *_ in parts)
            rate = NOMINAL_RATE
            totals.append(Cost(work / rate, WORKER_BYTES + memory, setup / rate, warmup / rate))
        return totals

    @property
    def seconds(self) -> float:
        return _seconds(self.costs) * len(self.repeats)


@dataclass(frozen=True)
class Bundle(Batch):
    """Batches of fusions with common parts. Each task computes those parts' Gram matrices once."""

    batches: Sequence[Batch]

    @cached_property
    def costs(self) -> list[Cost]:
        pooled, n_rows = self.arm.dataset.pooled, len(self.arm.dataset.rows)
        fusions = {design.features: pooled[design.features] for design in self.designs}
        own = [self.arm.dataset.representations[name].parts for name in fusions]
        widths = {part.name: part.width for parts in own for part, _ in parts}
        work: float = sum(widths.values()) * n_rows * (n_rows + 2 * ITEM)
        work += sum(map(len, own)) * ITEM * n_rows**2 / 2
        setup = work * len(self.block_sets) / NOMINAL_RATE
        sums = 8 * n_rows**2 * (most_unfinished(fusions) + _READOUT_MATRICES)
        memory = WORKER_BYTES + sums + 2 * kept_bytes(n_rows, max(widths.values()))
        return [Cost(cost.work, memory, setup) for batch in self.batches for cost in batch.costs]


def bundles_of(batches: Sequence[Batch], cores: int) -> list[Batch]:
    """The same work, with the batches that can share Gram matrices joined."""
    alike: dict[Hashable, list[Batch]] = defaultdict(list)
    for at, batch in enumerate(batches):
        arm, first = batch.arm, batch.designs[0]
        is_kernel = arm.family(first).needs_only_gram and len(arm.dataset.rows) <= MAX_SUMMED_ROWS
        shared = arm, first.model, batch.Cs, batch.repeats, tuple(batch.block_sets)
        alike[shared if is_kernel and first.features in arm.dataset.pooled else at].append(batch)
    return [bundle for own in alike.values() for bundle in _bundled(own, cores)]


def _bundled(batches: list[Batch], cores: int) -> list[Batch]:
    """One bundle, or several where its tasks would be too few, too long or too large."""
    if len(batches) == 1:
        return batches
    first, pooled = batches[0], batches[0].arm.dataset.pooled
    ordered = sorted(batches, key=lambda b: part_order(pooled[b.designs[0].features][-1][0]))
    designs = [design for batch in ordered for design in batch.designs]
    bundle = Bundle(first.arm, designs, first.Cs, first.repeats, first.blocks, ordered)
    n_units = len(bundle.block_sets)
    longest = MAX_UNIT_SECONDS if n_units >= cores else TASK_SECONDS[1]
    if bundle.seconds / n_units <= longest and bundle.costs[0].memory <= MAX_BUNDLE_BYTES:
        return [bundle]
    half = len(ordered) // 2
    return [*_bundled(ordered[:half], cores), *_bundled(ordered[half:], cores)]


def missing_of(arm: Arm, configs: Iterable[Config]) -> Missing:
    return {config: missing for config in configs if (missing := arm.ledger.missing(config))}


def batches_of(arm: Arm, missing: Missing) -> list[Batch]:
    Cs_of: dict[tuple[Config, tuple[int, ...], tuple[int, ...]], list[float | None]] = {}
    for config in sorted(missing, key=lambda config: config.sort_key):
        repeats_of = defaultdict(list)
        for repeat, blocks in missing[config].items():
            repeats_of[blocks].append(repeat)
        design = config.design
        for blocks, repeats in repeats_of.items():
            Cs_of.setdefault((design, tuple(repeats), blocks), []).append(config.C)
    batches: dict[Hashable, Batch] = {}
    jobs: dict[tuple[str, int], Job] = {}
    for (design, some_repeats, blocks), Cs in Cs_of.items():
        if (place := (design.features, blocks[0])) not in jobs:
            jobs[place] = arm.job(design.features, blocks[:1])
        shared = arm.family(design).shared_work(jobs[place], design.params)
        rectangle = tuple(Cs), some_repeats, blocks
        key = design.features, design.model, shared, repr(Cs), rectangle
        batches.setdefault(key, Batch(arm, [], *rectangle)).designs.append(design)
    for batch in batches.values():
        batch.designs.sort(key=lambda design: design.widths)
    return list(batches.values())


def plan_trials(work: Iterable[tuple[Arm, Missing]], cores: int) -> list[Trial]:
    batches = [batch for arm, missing in work for batch in batches_of(arm, missing)]
    bundles = bundles_of(batches, cores)
    harmless = sum(bundle.seconds for bundle in bundles) / (cores * TASKS_PER_CORE)
    task_seconds = min(max(harmless, TASK_SECONDS[0]), TASK_SECONDS[1])
    trials = [trial for batch in bundles for trial in _trials(batch, task_seconds, cores)]
    # Tasks long enough to hold up the end go first, and then the first repeats, so that curves
    # appear early. The others keep their order, in which neighbours share what workers keep.
    return sorted(
        trials,
        key=lambda trial: (-max(trial.seconds / len(trial.tasks), harmless), trial.repeats[0]),
    )


def check_memory(trials: Iterable[Trial], available: float) -> None:
    """Refuse a plan whose largest task could never be scheduled."""
    largest = max(trials, key=lambda trial: trial.memory, default=None)
    if largest and largest.memory > available:
        raise InputError(
            f"The plan does not fit: a task of `{largest.name}` needs about "
            f"{largest.memory / 1e9:,.1f} GB, and no machine has more than "
            f"{available / 1e9:,.1f} GB for one. Lower the largest n_h, or use a machine with "
            "more memory."
        )


def _seconds(costs: Sequence[Cost]) -> float:
    return max(cost.setup for cost in costs) + sum(cost.work for cost in costs)


def _scaling_work(job: Job) -> float:
    return 1e8 + (0 if job.is_shared else 2 * ITEM * len(job.block.groups) * job.n_features)


def _input_bytes(job: Job, n_blocks: int) -> float:
    """Beside the one copy of the features that a node's workers share."""
    one = kept_bytes(len(job.block.groups), job.n_features)
    return one if job.is_shared else max(1.5 * one, min(n_blocks * one, KEPT_BYTES))


def _trials(batch: Batch, task_seconds: float, cores: int) -> Iterator[Trial]:
    arm, sets = batch.arm, batch.block_sets
    for chunk in _design_chunks(batch, task_seconds):
        designs, costs = batch.designs[chunk], batch.costs[chunk]
        seconds = _seconds(costs) / len(sets)
        per_task = max(task_seconds / 2, min(3 * costs[0].warmup, MAX_UNIT_SECONDS)) / seconds
        # Only so many trials run at once, and their tasks must fill the cores.
        per_trial = max(
            max(TRIAL_SECONDS, cores * task_seconds / 4) / seconds, per_task, cores / 32
        )
        for repeats in _even_parts(batch.repeats, per_trial / len(sets)):
            for some_sets in _even_parts(sets, per_trial):
                # Neighbouring units share a matrix: the repeat's rotation, or the block's scaling.
                units = [Unit(repeat, members) for repeat in repeats for members in some_sets]
                if not arm.job(designs[0].features, sets[0]).is_shared:
                    units.sort(key=lambda unit: unit.blocks)
                yield Trial(
                    arm.name,
                    arm.data_key(designs[0].features),
                    arm.family(designs[0]),
                    designs,
                    list(batch.Cs),
                    _even_parts(units, per_task),
                    seconds * len(units),
                    int(max(cost.memory for cost in costs)),
                    arm.ledger.source(designs[0]).prior_exponents,
                )


def _design_chunks(batch: Batch, task_seconds: float) -> Iterator[slice]:
    """Runs of designs that fill a task, or that are long enough to be worth their set-up."""
    start, filled, designs = 0, 0.0, batch.designs
    if isinstance(batch, Bundle):
        yield slice(None)
        return
    works = [cost.work / len(batch.block_sets) for cost in batch.costs]
    for at, cost in enumerate(batch.costs):
        filled += works[at]
        is_full = filled >= max(task_seconds, WORK_PER_SETUP * cost.setup / len(batch.block_sets))
        # The next two designs may share a first layer, and so could not be parted.
        is_full |= filled + sum(works[at + 1 : at + 3]) > MAX_UNIT_SECONDS
        # Designs that begin alike share their first layer.
        is_boundary = at + 1 == len(designs) or designs[at + 1].widths[:1] != designs[at].widths[:1]
        is_too_long = (
            filled > MAX_UNIT_SECONDS or (at + 1 - start) * len(batch.Cs) >= MAX_TRIAL_CONFIGS
        )
        if (is_full and is_boundary) or is_too_long or at + 1 == len(designs):
            yield slice(start, at + 1)
            start, filled = at + 1, 0.0


def _even_parts(items: Sequence[Item], most: float) -> list[list[Item]]:
    count = -(-len(items) // max(int(most), 1))
    return [
        list(items[at * len(items) // count : (at + 1) * len(items) // count])
        for at in range(count)
    ]
