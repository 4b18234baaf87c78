"""A sweep on ratings, against one on classes of the same shape."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Bench, Figure, Ratio, best_of, synthetic
from sweeps import sweep

MODELS = [{"model": "elm", "n_h": [100, 500]}, {"model": "kelm"}, {"model": "ridge"}]


def ratings(bench: Bench) -> Iterator[Ratio | Figure]:
    for n_outputs in (3, 7):
        X, labels, speakers = synthetic([1] * n_outputs, 1200, 10, 88)
        values = np.eye(n_outputs)[labels] + np.random.default_rng(0).normal(
            size=(len(X), n_outputs)
        )
        run = partial(
            sweep, X=X, speakers=speakers, models=MODELS, repeats=1, normalisation="train"
        )
        rated, classified = (
            best_of(1, partial(run, **truth)) for truth in ({"targets": values}, {"labels": labels})
        )
        protocol = "`sweep()` in one process: 1,200 x 88, 10 speakers, 29 configurations."
        yield Ratio(
            f"{n_outputs} ratings", f"{n_outputs} classes", rated, classified, None, protocol
        )
