"""`python -m benchmarks.accuracy_ideas CORPUS LISTS`: what else might raise the `whisper` preset.

Each idea changes one thing in a ridge read-out on a fixed window of blocks. It is scored by five
folds of speakers inside the first training list, so that list's test rows have no say.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from elm_core.arrays import Floats, Ints, Mask
from elm_core.folds import merge_groups
from elm_core.kernels import KernelFunction
from elm_core.linalg import gram
from elm_core.ridge import fit_dual
from features.command import run
from features.normalise import Scaler
from features.parallel import local_mapper
from features.representation import extract
from sweeps.engine.loading import load_datasets
from sweeps.spec.loading import load_spec

WINDOW, N_BLOCKS = "openai/whisper-small@3-9", 7
CS = (0.3, 1, 3, 10, 30, 100)
SPEAKER_DIRECTIONS = 5


def kernels(X: Floats, speakers: Ints, train: Mask) -> Iterator[tuple[str, Floats]]:
    """Each idea's kernel on all rows. Its diagonal is about 1."""
    X, d = Scaler.fit(X[train]).apply(X), X.shape[1]
    halves = X.reshape(len(X), N_BLOCKS, 2, -1)
    means, deviations = (gram(halves[:, :, half].reshape(len(X), -1)) for half in (0, 1))
    products = means + deviations
    yield "Linear, on means and deviations", products / d
    yield "Means over time alone", 2 * means / d
    yield "Deviations over time alone", 2 * deviations / d
    for name in ("cosine", "rbf"):
        yield f"Kernel: {name}", KernelFunction(name, gamma=0.25).of_gram(products, d)
    voices = [X[train & (speakers == s)].mean(axis=0) for s in np.unique(speakers[train])]
    directions = np.linalg.svd(voices, full_matrices=False)[2][:SPEAKER_DIRECTIONS]
    yield "Without the speakers' main directions", (products - gram(X @ directions.T)) / d


def main(
    corpus: Annotated[Path, typer.Argument(help="The corpus's folder.")],
    lists: Annotated[Path, typer.Argument(help="Its folder of fold lists in EmoBox.")],
) -> None:
    """Print each idea's pooled UA, at its best C."""
    spec = {"corpora": str(corpus), "features": WINDOW, "folds": {"files": str(lists)}}
    (dataset,) = load_datasets(load_spec(spec | {"models": "ridge"}))
    extract([dataset.representations[WINDOW]], local_mapper, None)
    rows = np.flatnonzero(dataset.folds.train(0))
    X, speakers = dataset.representations[WINDOW].raw()[rows], dataset.speakers[rows]
    target, folds = dataset.target.take(rows), merge_groups(speakers, 5)
    T, scores = target.encoded(), {}
    for train in (folds != fold for fold in range(5)):
        for idea, kernel in kernels(X, speakers, train):
            known, asked = kernel[train][:, train], kernel[~train][:, train]
            own = scores.setdefault(idea, np.zeros((len(CS), *T.shape)))
            own[:, ~train] = [asked @ fit_dual(known, T[train], C) for C in CS]
    for idea, own in scores.items():
        best = max(target.evaluate(target.values, each)["ua_pooled"] for each in own)
        print(f"| {idea} | {100 * best:.1f} |")


if __name__ == "__main__":
    run(main)
