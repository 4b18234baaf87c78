"""What release 0.1.0's default preset takes on a table, from a sample of its own tasks.

    PYTHONPATH=CHECKOUT python benchmarks/release_sampler.py TABLE CORES SECONDS

The imports are those of commit f7648d2, and not of this checkout. The result is a line of JSON.
"""

import json
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

from sweeps.cost import NOMINAL_RATE, measured_rate
from sweeps.dataset import TABLE, load_datasets
from sweeps.plan import plan_trials
from sweeps.representation import Shared
from sweeps.spec_file import load_spec
from sweeps.store import Store
from sweeps.study import studies_of
from sweeps.tasks import Problem, Trial, Unit, run_task

# The workers are forked, and so share these matrices.
PROBLEMS: dict[str, Problem] = {}


def count_units(trial: Trial) -> int:
    return sum(map(len, trial.tasks))


def sample_cost(trial: Trial) -> float:
    return trial.seconds / count_units(trial) * min(len(trial.tasks[0]), 2)


def measured_seconds(trial: Trial) -> float:
    """The whole trial's core seconds, from the first unit of a task and from a later one."""
    problem, units = PROBLEMS[trial.corpus], trial.tasks[0]
    # A worker keeps a shared matrix's Gram matrix and rotation, so no sample should pay for them.
    if isinstance(problem.representation, Shared) and trial.family.model == "elm-ae":
        run_task(problem, replace(trial, architectures=[(10,)]), [Unit(units[0].repeat, 0)])
    times = []
    for unit in units[:2]:
        started = time.perf_counter()
        run_task(problem, trial, [unit])
        times.append(time.perf_counter() - started)
    return len(trial.tasks) * (times[0] - times[-1]) + count_units(trial) * times[-1]


def main(table: str, cores: int, seconds: float) -> None:
    with tempfile.TemporaryDirectory() as out:
        studies = studies_of(load_datasets(load_spec(None, [table], [])), Store(Path(out)))
    for study in studies:
        data = study.dataset
        found = data.representations([TABLE], lambda f, items, gpu=False: map(f, items), None)
        PROBLEMS[study.name] = Problem(study.name, found[TABLE], data.labels, data.folds, 0)

    # Trials of one shape differ only in their activation and repeats.
    shapes = defaultdict(list)
    for trial in plan_trials([(study, study.results.wanted) for study in studies], cores):
        shapes[trial.corpus, trial.family.model, tuple(trial.architectures)].append(trial)
    planned = {shape: sum(trial.seconds for trial in own) for shape, own in shapes.items()}
    samples = {
        shape: min(own, key=lambda trial: trial.family.activation != "tanh")
        for shape, own in shapes.items()
    }
    # Take first the samples that stand for the most work, for as long as the time lasts.
    limit = seconds * measured_rate() / NOMINAL_RATE
    left, chosen = cores * limit, []
    for shape in sorted(shapes, key=lambda shape: sample_cost(samples[shape]) / planned[shape]):
        if (cost := sample_cost(samples[shape])) <= min(left, limit):
            left -= cost
            chosen.append(shape)
    chosen.sort(key=lambda shape: -sample_cost(samples[shape]))
    with get_context("fork").Pool(cores) as pool:
        times = pool.map(measured_seconds, [samples[shape] for shape in chosen], chunksize=1)
    pace = {shape: own / samples[shape].seconds for shape, own in zip(chosen, times, strict=True)}

    def pace_of(shape: tuple[object, ...]) -> float:
        """An untimed shape goes at the mean pace of its model's timed ones, or else of all."""
        alike = [shape] if shape in pace else [s for s in pace if s[1] == shape[1]] or list(pace)
        return sum(pace[s] * planned[s] for s in alike) / sum(planned[s] for s in alike)

    result = {
        "core_seconds": sum(planned[shape] * pace_of(shape) for shape in shapes),
        "share": sum(planned[shape] for shape in pace) / sum(planned.values()),
        "normalisation": studies[0].dataset.normalisation,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
