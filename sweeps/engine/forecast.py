"""What a sweep would do and cost, without doing it."""

from collections.abc import Sequence

from features import representation
from sweeps.engine.executor import Executor
from sweeps.engine.pace import fixed_seconds, slowness
from sweeps.engine.plan import (
    Missing,
    batches_of,
    bundles_of,
    check_memory,
    missing_of,
    plan_trials,
)
from sweeps.engine.search import search_batches
from sweeps.engine.study import Arm, Study

FIXED_BYTES = 1.2e9
# A launch that will take longer than this first shows where the time goes.
LONG_SECONDS = 1800
# Scoring the chosen configurations one file at a time adds about this share.
ONE_FILE_SHARE = 0.08


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def forecast(studies: Sequence[Study], executor: Executor) -> list[str]:
    """The lines of a dry run. It makes the studies want their whole grids."""
    for study in studies:
        study.main.ledger.want(study.grid())
        for entry in filter(study.dataset.spec.is_searched, study.dataset.models):
            # An adaptive search's draws are not known ahead, so random ones stand in for them.
            next(search_batches(study, entry, "random"))
    cores, mains = executor.cores(), [study.main for study in studies]
    trials = plan_trials([(arm, missing_of(arm, arm.ledger.units)) for arm in mains], cores)
    check_memory(trials, executor.task_memory())
    n_configs = sum(len(arm.ledger.units) for arm in mains)
    n_fits = sum(
        units // arm.ledger.source(config).n_blocks * arm.dataset.folds.count
        for arm in mains
        for config, units in arm.ledger.units.items()
    )
    n_tasks = sum(len(trial.tasks) for trial in trials)
    lines = [
        f"Configurations: {n_configs:,} ({sum(len(s.results.configs) for s in studies):,} "
        "already stored)",
        f"Fits: {n_fits:,}",
        f"Trials to run: {len(trials):,}, as {n_tasks:,} tasks on {cores} workers",
    ]
    if not trials:
        return lines
    features = [list(study.dataset.representations.values()) for study in studies]
    extraction = sum(map(representation.seconds_left, features)) / cores
    work = sum(t.seconds for t in trials) * (1 + ONE_FILE_SHARE * any(s.one_file for s in studies))
    longest = max(trial.seconds / len(trial.tasks) for trial in trials)
    seconds = fixed_seconds() + slowness() * max(work / cores, longest)
    limit = studies[0].dataset.spec.time
    raced = f" (a race; the whole grid takes {duration(seconds)})" * bool(limit and limit < seconds)
    largest = max(trial.memory for trial in trials)
    values = sum(
        len(s.dataset.rows) * width
        for s, own in zip(studies, features, strict=True)
        for width in {part.name: part.width for each in own for part, _ in each.parts}.values()
    )
    total = FIXED_BYTES + 16 * values + min(largest * min(cores, n_tasks), executor.task_memory())
    return [
        *lines,
        f"Time: about {duration(extraction + min(seconds, limit or seconds))}{raced}",
        *([f"  features: {duration(extraction)}"] if extraction else []),
        *costs_by_entry(studies, cores),
        f"Memory: about {total / 1e9:.1f} GB in all, and up to {largest / 1e9:.1f} GB a worker",
    ]


def costs_by_entry(studies: Sequence[Study], cores: int) -> list[str]:
    """What each entry of `models` still costs, and how to make it cheaper."""
    lines, pace = [], slowness() / cores

    def seconds(arm: Arm, missing: Missing) -> float:
        return pace * sum(batch.seconds for batch in bundles_of(batches_of(arm, missing), cores))

    for study in studies:
        arm, dataset, spec = study.main, study.dataset, study.dataset.spec
        wanted = arm.ledger.units
        for entry in dataset.models:
            if spec.is_searched(entry):
                configs = [config for config in wanted if config.model == entry.family_name]
            else:
                configs = [c for c in entry.configs(dataset.features_of(entry)) if c in wanted]
            if not (missing := missing_of(arm, configs)):
                continue
            whole, widest = seconds(arm, missing), max(max(c.widths, default=0) for c in missing)
            options: dict[str, Missing] = {
                "with `repeats: 1`": {c: {0: own[0]} for c, own in missing.items() if 0 in own},
                f"without n_h {widest}": {
                    c: own for c, own in missing.items() if widest not in c.widths
                },
                "with one layer": {c: own for c, own in missing.items() if c.layers < 2},
            }
            cheaper = {how: seconds(arm, less) for how, less in options.items() if less}
            hints = [
                f"{duration(cost)} {how}" for how, cost in cheaper.items() if cost < 0.85 * whole
            ]
            place = next(at for at, other in enumerate(spec.models) if other is entry)
            line = f"  {dataset.name} models.{place} ({entry.family_name}): {duration(whole)}"
            lines.append(line + (f"; {', '.join(hints)}" if hints and whole > 10 else ""))
    if not (spec.time or spec.search):
        lines.append("  To race the grid within a time, add for example --time 10m.")
    if spec.speaker_blocks == "each" and any(s.dataset.folds.count > 12 for s in studies):
        lines.append(
            "  `speaker_blocks: auto` would fit hidden layers five times, not for each speaker."
        )
    return lines
