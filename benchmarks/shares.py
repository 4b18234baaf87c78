"""Where the time of the auto-encoder's grid goes."""

import cProfile
import pstats
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.grids import ACTIVATIONS, CS, FOLDS, REPEATS, WIDTHS, paper_grid, trial_of
from benchmarks.harness import CORES, Bench, Figure, Ratio, seconds_of, side_by_side
from sweeps.engine.tasks import Unit, run_task


def shares(bench: Bench) -> Iterator[Ratio | Figure]:
    problem = bench.problem
    trials = [trial_of("elm-ae", activation, WIDTHS, CS) for activation in ACTIVATIONS]
    calls = [(problem, trial, [Unit(0, (fold,))]) for trial in trials for fold in range(FOLDS)]
    warm_up = (problem, trial_of("elm-ae", "tanh", WIDTHS[:1], CS), [Unit(0, (0,))])
    bare = REPEATS * sum(side_by_side(run_task, calls, warm_up)) / CORES
    whole = bench.runs.get("elm-ae") or bench.launch("elm-ae", paper_grid("elm-ae"))
    yield Figure(
        "Wall time that is not the grid's algebra (Ray, Tune, MLflow, store, report, saved model)",
        f"{1 - bare / whole.seconds:.1%}",
    )
    with threadpool_limits(1):
        double, single = _rate(np.float64), _rate(np.float32)
        run_task(*warm_up)
        with cProfile.Profile() as profile:
            run_task(*calls[1])
    yield Figure(
        "Matrix-multiply rate of a core, float64 and float32",
        f"{double / 1e9:.0f} and {single / 1e9:.0f} GFLOP/s",
    )
    stats = pstats.Stats(profile).get_stats_profile()
    spent = sorted(((own.tottime, name) for name, own in stats.func_profiles.items()), reverse=True)
    parts = (f"`{name}` {seconds / stats.total_tt:.0%}" for seconds, name in spent[:8])
    yield Figure("Time within a task", ", ".join(parts))


def _rate(dtype: type) -> float:
    matrix = np.ones((2000, 2000), dtype)
    return 2 * 2000**3 / min(seconds_of(np.matmul, matrix, matrix) for _ in range(3))
