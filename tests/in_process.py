"""Whole sweeps without Ray's start-up, for tests of what Ray has no part in."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd

from sweeps import analyses, run
from sweeps.console import Display
from sweeps.engine import executor as executors
from sweeps.results import Sweep, outputs
from sweeps.results.manifest import versions
from sweeps.spec.loading import load_spec


class InProcess(executors.InProcess):
    """Plans as for so many cores, and keeps the trials that it ran."""

    def __init__(self, cores=2):
        self.n_cores = cores
        self.trials = []

    def cores(self):
        return self.n_cores

    def task_memory(self):
        return 16e9

    def map(self, function, items, gpu=False, memory=0):
        return map(function, items)

    def run(self, trials, problems, on_outcome):
        super().run((self.trials.append(t) or t for t in trials if t), problems, on_outcome)


class Interrupted(InProcess):
    """Stops as Ctrl-C does, once so many trials are stored."""

    def __init__(self, after):
        super().__init__()
        self._after = after

    def run(self, trials, problems, on_outcome):
        def stop_in_time(trial, outcome):
            on_outcome(trial, outcome)
            if len(self.trials) == self._after:
                raise KeyboardInterrupt

        super().run(trials, problems, stop_in_time)


def scored(out, executor=None, **spec):
    """Fill the store in `out` and return the `Sweep`. Cheap: no report, models or MLflow."""
    spec = load_spec({"save_models": False, **spec})
    datasets = run.check(spec, Display())
    with outputs.claim(out) as store:
        studies, schedule = run.score(datasets, store, executor or InProcess(), Display())
        schedule.run()
        analyses.analyse(studies, store, executor or InProcess(), Display())
    return Sweep(out, spec, [study.results for study in studies], versions())


def swept(out, executor=None, **spec):
    """A whole sweep, with its report, models and MLflow runs."""
    datasets = run.check(load_spec(spec), Display())
    sweep, _ = run.run_in_folder(datasets, out, executor or InProcess(), Display())
    return SimpleNamespace(
        status=3 if any(corpus.failed for corpus in sweep.corpora) else 0,
        table=pd.read_csv(out / "results.csv"),
        winners=json.loads((out / "winners.json").read_bytes()),
    )


def feature_table(path, X, speakers, labels, **columns):
    """Save vectors as a corpus, and return its path as text."""
    table = pd.DataFrame(np.asarray(X, np.float32)).add_prefix("x")
    files = [f"u{index:05}.wav" for index in range(len(table))]
    described = pd.DataFrame({"file": files, "speaker": speakers, "label": labels, **columns})
    pd.concat([described.astype(str), table], axis=1).to_parquet(path)
    return str(path)
