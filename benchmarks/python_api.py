"""The Python API, against the libraries that do the same job."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import peers
from benchmarks.grids import first_fold
from benchmarks.harness import Bench, Figure, Ratio, best_of, synthetic
from elm_core.design import Kernel
from elm_core.folds import Folds
from elm_core.linalg import gram
from elm_core.random_layer import hidden_units
from elm_core.validation import cross_validate


def loso(bench: Bench) -> Iterator[Ratio | Figure]:
    from himalaya.kernel_ridge import KernelRidgeCV

    X, labels, _ = first_fold(bench.problem)
    speakers = bench.problem.folds.outer
    kernel = gram(hidden_units(X, 0, 3000, "tanh", 0))
    splits = [(np.flatnonzero(speakers != s), np.flatnonzero(speakers == s)) for s in set(speakers)]
    for Cs in (np.logspace(1, 6, 6), np.logspace(-5, 6, 12)):
        model = KernelRidgeCV(1 / Cs, kernel="precomputed", cv=splits, warn=False)
        T = bench.problem.target.encoded()
        peer = min(best_of(3, partial(model.fit, kernel.astype(t), T.astype(t))) for t in "fd")
        for nested, target in ((False, 5), (True, 2)):
            folds = Folds.by_group(speakers, nested)
            ours = best_of(5, partial(cross_validate, Kernel(kernel), labels, folds, list(Cs)))
            work = f"LOSO over {len(Cs)} values of C" + ", with the inner loop" * nested
            yield Ratio(work, "himalaya", ours, peer, target)


def estimator(bench: Bench) -> Iterator[Ratio | Figure]:
    def made_up(n_rows: int, n_features: int) -> tuple[object, ...]:
        X, labels, speakers = synthetic([1] * 7, n_rows, 10, n_features)
        return X, labels, speakers > 0

    for name, data, width, count in [
        ("300 x 88", made_up(300, 88), 100, 20),
        ("EMO-DB", first_fold(bench.problem), 3000, 2),
        ("20,000 x 1582", made_up(20_000, 1582), 2000, 1),
    ]:
        ours, hpelm, pyrcn = (
            best_of(count, partial(fit, *data, (width,)))
            for fit in (peers.elm_sweeps, peers.hpelm, peers.pyrcn)
        )
        for peer, seconds in (("hpelm", hpelm), ("PyRCN", pyrcn)):
            yield Ratio(f"`fit` and `predict`, {name}, {width} units", peer, ours, seconds, 1)
