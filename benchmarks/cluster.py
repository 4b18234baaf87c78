"""Large clusters, simulated from times measured here, and large grids."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.grids import SMARTKOM_CLASSES, SMARTKOM_SHAPE, paper_grid, trial_of
from benchmarks.harness import Bench, Figure, Ratio, seconds_of, side_by_side, synthetic
from benchmarks.simulation import Overheads, wall_seconds
from elm_core.folds import Folds
from elm_core.linalg import gram
from elm_core.targets import Classes
from features.representation.matrices import Shared
from sweeps.cluster.session import RayCluster
from sweeps.engine.plan import missing_of, plan_trials
from sweeps.engine.study import Study
from sweeps.engine.tasks import Problem, Trial, Unit, View, assemble, run_task
from sweeps.results.store import Store

CLUSTERS = (16, 128, 1024)


def scaling(bench: Bench) -> Iterator[Ratio | Figure]:
    corpora = bench.corpora | {
        "enterface": bench.table("enterface", *synthetic([1] * 6, 1277, 43)),
        "smartkom": bench.table("smartkom", *synthetic(SMARTKOM_CLASSES, *SMARTKOM_SHAPE)),
    }
    specs = [{"corpora": {name: own}, **paper_grid("elm-ae")} for name, own in corpora.items()]
    studies = list(map(bench.study, specs))
    timers = {study.main.name: _Timer(study) for study in studies}
    overheads = _overheads(bench.study(specs[0]), Store(bench.scratch / "scaling"))
    shown = (f"{name.replace('_', ' ')} {1000 * s:.3g}" for name, s in vars(overheads).items())
    yield Figure("Overheads, in ms", ", ".join(shown))

    def unit_seconds(trial: Trial) -> float:
        return timers[trial.arm].unit_seconds(trial)

    for chosen in [*([study] for study in studies), studies]:
        # The yardstick is the plan for one core, so that cutting work finer counts as a loss.
        work = sum(unit_seconds(trial) * _n_units(trial) for trial in _plan(chosen, 1))
        cells = []
        for cores in CLUSTERS:
            trials = _plan(chosen, cores)
            wall = wall_seconds(
                trials, cores, unit_seconds, lambda t: timers[t.arm].cold_seconds, overheads
            )
            cells.append(f"{cores} cores {work / cores / wall:.0%} ({wall:,.0f} s)")
        names = ", ".join(study.main.name for study in chosen)
        yield Figure(f"Efficiency on {names}, {work / 3600:.2g} core hours", "; ".join(cells))


def many_configurations(bench: Bench) -> Iterator[Ratio | Figure]:
    corpora = {"small": bench.table("small", *synthetic([1] * 4, 200, 4, 50))}
    for widths in (100, 1000):
        model = {
            "model": "elm",
            "activation": ["tanh", "relu"],
            "C": np.logspace(-5, 4, 10).tolist(),
            "n_h": {"from": 1, "to": widths},
        }
        spec = {"corpora": corpora, "repeats": 3, "models": [model]}
        run = bench.launch(f"many-{widths}", spec, watch=True)
        yield Figure(
            f"{20 * widths:,} configurations",
            f"{run.seconds:.0f} s, {run.driver / 1e9:.2f} GB in the driver",
        )


class _Timer:
    """Times a block of three trials. The plan's estimates carry those times to the others."""

    def __init__(self, study: Study) -> None:
        (features,) = study.dataset.representations
        problem = study.main.problem(features)
        trials = sorted(_plan([study], 128), key=lambda trial: trial.designs[-1].widths)
        samples = [trials[0], trials[len(trials) // 2], trials[-1]]
        warm_up = problem, trial_of("elm-ae", "tanh", [(10,)], [1.0]), [Unit(0, (0,))]
        times = side_by_side(run_task, [(problem, t, [Unit(0, (0,))]) for t in samples], warm_up)
        self._widths = [trial.designs[-1].n_h for trial in samples]
        self._factors = [s * _n_units(t) / t.seconds for s, t in zip(times, samples, strict=True)]
        matrix = problem.views[0].matrices.matrix(0, problem.folds.train(0))
        (self.cold_seconds,) = side_by_side(gram, [(matrix,)], (matrix[:10],))

    def unit_seconds(self, trial: Trial) -> float:
        factor = np.interp(trial.designs[-1].n_h, self._widths, self._factors)
        return float(factor * trial.seconds / _n_units(trial))


def _plan(studies: Sequence[Study], cores: int) -> list[Trial]:
    for study in studies:
        study.main.ledger.want(study.grid())
    return plan_trials([(s.main, missing_of(s.main, s.grid())) for s in studies], cores)


def _n_units(trial: Trial) -> int:
    return sum(map(len, trial.tasks))


def _overheads(study: Study, store: Store) -> Overheads:
    def importing(module: str) -> float:
        return seconds_of(subprocess.check_call, [sys.executable, "-c", f"import {module}"])

    per_trial, per_task = _ray_seconds()
    processes = map(
        importing, ("sweeps.cluster.tuning", "sweeps.cluster.worker, sweeps.engine.tasks")
    )
    return Overheads(per_trial, _storing_seconds(study, store), per_task, *processes)


def _ray_seconds() -> tuple[float, float]:
    """Per trial and per task, from a real Tune run of next to no work."""
    X, rows = np.eye(8, dtype=np.float32), np.arange(8)
    views = [View(Shared(X), np.ones(2, bool))]
    problem = Problem("", views, Classes.of(rows % 2), Folds.by_group(rows // 4), 0)
    sizes = [1] * 110 + [300] * 2
    tiny = trial_of("elm", "tanh", [(2,)], [1.0])
    trials = (replace(tiny, tasks=[[Unit(r, (0,))] for r in range(n)], memory=1000) for n in sizes)
    ends: list[float] = []
    with RayCluster(None, 1, lambda line: None) as cluster:
        cluster.run(trials, {"": problem}, lambda *_: ends.append(time.perf_counter()))
    return (ends[109] - ends[9]) / 100, (ends[-1] - ends[109]) / 600


def _storing_seconds(study: Study, store: Store) -> float:
    """Per configuration and repeat, to store a trial's results and score them."""
    arm, trial = study.main, _plan([study], 128)[0]
    first, problem = trial.designs[0], arm.problem(trial.designs[0].features)
    shard = assemble(trial, [run_task(problem, trial, units) for units in trial.tasks])
    store.folder.mkdir(parents=True)
    store.create()

    def take() -> None:
        arm.ledger.absorb(first.features, first.model, store.write(trial.data_key, shard), shard)

    return seconds_of(take) / (len(trial.configs) * len(trial.repeats))
