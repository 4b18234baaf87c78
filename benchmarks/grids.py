"""Whole grids, against peers that fit each configuration and fold from nothing."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any

from benchmarks import peers
from benchmarks.harness import CORES, Bench, Figure, Ratio, interpolated, synthetic
from elm_core.families import FAMILIES
from features.normalise import by_speaker
from sweeps.engine.tasks import Problem, Trial
from sweeps.spec.config import Config

ACTIVATIONS = ["tanh", "sigmoid"]
CS: list[float | None] = [10.0**power for power in range(1, 7)]
WIDTHS = [(width,) for width in range(50, 3001, 50)]
SAMPLED_WIDTHS = [[50, 150, 450, 1000, 1800, 3000]]
REPEATS, FOLDS = 10, 10
FITS_PER_WIDTH = len(ACTIVATIONS) * len(CS) * REPEATS * FOLDS

SMARTKOM_CLASSES, SMARTKOM_SHAPE = [220, 161, 284, 2179, 640, 70, 265], (3819, 80, 6552)
SMARTKOM_SAMPLES = [50, 500, 1500, 2500, 4000]
SMARTKOM_WIDTHS = [*range(50, 501, 50), *range(750, 3001, 250), *range(3500, 7001, 500)]


def paper_grid(model: str, repeats: int = REPEATS) -> dict[str, Any]:
    n_h = {"from": 50, "to": 3000, "step": 50}
    return {
        "repeats": repeats,
        "normalisation": "speaker",
        "models": [{"model": model, "activation": ACTIVATIONS, "C": CS, "n_h": n_h}],
    }


def trial_of(
    model: str, activation: str, widths: list[tuple[int, ...]], Cs: list[float | None]
) -> Trial:
    designs = [Config("openear", model, {"activation": activation, "widths": w}) for w in widths]
    return Trial("", "", FAMILIES[model], designs, Cs, [], 0, 0)


def first_fold(problem: Problem) -> tuple[Any, Any, Any]:
    train = problem.folds.train(0)
    return problem.views[0].matrices.matrix(0, train), problem.target.values, train


def autoencoder(bench: Bench) -> Iterator[Ratio | Figure]:
    data, spec = first_fold(bench.problem), paper_grid("elm-ae")
    estimate = bench.launch("elm-ae", spec, "--dry-run").output
    ours = bench.launch("elm-ae", spec).seconds
    peer = FITS_PER_WIDTH * interpolated(peers.textbook, data, SAMPLED_WIDTHS, WIDTHS)
    yield Ratio("elm-ae, the paper's grid, whole command", "textbook, sampled", ours, peer, 884)
    yield Figure("Its `--dry-run` estimate", re.findall(r"Time: (.*)", estimate)[0])
    yield Figure("The finished sweep again", f"{bench.launch('elm-ae', spec).seconds:.1f} s")


def against_release(bench: Bench) -> Iterator[Ratio | Figure]:
    bench.path("release")  # A missing option is named before anything is timed.
    for model, repeats in (("elm-ae", 2), ("elm", REPEATS)):
        name = f"{model}-{repeats}"
        ours = bench.launch(name, paper_grid(model, repeats)).seconds
        theirs = bench.launch_release(name, f"release-{name}").seconds
        work = f"{model}, the paper's grid with {repeats} repeats, whole command"
        yield Ratio(work, "release 0.1.0", ours, theirs, None)


def workers(bench: Bench) -> Iterator[Ratio | Figure]:
    """Fewer repeats only make this harder, as the serial start and end weigh more."""
    spec = paper_grid("elm-ae", repeats=3)
    together, alone = (
        bench.launch(f"workers-{n}", spec, "--workers", str(n)).seconds for n in (CORES, 1)
    )
    work = f"elm-ae, three repeats of that grid, {CORES} workers"
    yield Ratio(work, "one worker", together, alone, 0.9 * CORES)


def plain(bench: Bench) -> Iterator[Ratio | Figure]:
    data = first_fold(bench.problem)
    ours = bench.launch("elm", paper_grid("elm")).seconds
    for name, fit, target in [
        ("hpelm in float32", peers.hpelm, 355),
        ("PyRCN under GridSearchCV", peers.pyrcn_grid_search, None),
    ]:
        peer = FITS_PER_WIDTH * interpolated(fit, data, SAMPLED_WIDTHS, WIDTHS)
        yield Ratio(
            "Plain ELM, the same grid, whole command", f"{name}, sampled", ours, peer, target
        )


def train_scaling(bench: Bench) -> Iterator[Ratio | Figure]:
    data = first_fold(bench.problem)
    for model, name, fit in [("elm-ae", "textbook", peers.textbook), ("elm", "hpelm", peers.hpelm)]:
        spec = paper_grid(model, repeats=1) | {"normalisation": "train"}
        ours = bench.launch(f"train-{model}", spec).seconds
        peer = FITS_PER_WIDTH / REPEATS * interpolated(fit, data, [[50, 450, 1200, 3000]], WIDTHS)
        work = f"{model}, `normalisation: train`, one repeat, whole command"
        yield Ratio(work, f"{name}, sampled", ours, peer, None)


def two_layers(bench: Bench) -> Iterator[Ratio | Figure]:
    data, layer = first_fold(bench.problem), {"from": 1000, "to": 5000, "step": 500}
    model = {"model": "elm-ae", "C": 100, "n_h": [[layer, dict(layer)]]}
    ours = bench.launch("two-layers", {"repeats": 1, "models": [model]}).seconds
    grid = list(product(range(1000, 5001, 500), repeat=2))
    peer = FOLDS * interpolated(peers.textbook, data, [[1000, 3500]] * 2, grid)
    yield Ratio(
        "Two layers, 9 x 9 widths, whole command",
        "textbook, sampled",
        ours,
        peer,
        100,
        "The textbook is timed at 1000 and 3500 units a layer, and extrapolated by power laws.",
    )


def smartkom(bench: Bench) -> Iterator[Ratio | Figure]:
    X, labels, speakers = synthetic(SMARTKOM_CLASSES, *SMARTKOM_SHAPE)
    model = {"model": "elm-ae", "activation": "tanh", "C": 100, "n_h": SMARTKOM_WIDTHS}
    corpora = {"smartkom": bench.table("smartkom", X, labels, speakers)}
    spec = {"corpora": corpora, "normalisation": "speaker", "repeats": 1, "models": [model]}
    ours = bench.launch("smartkom", spec).seconds
    # The textbook's decompositions stop growing so fast once a layer is wider than the features.
    grid = [(min(width, X.shape[1]),) for width in SMARTKOM_WIDTHS]
    data = by_speaker(X, speakers), labels, speakers > 0
    peer = len(set(speakers)) * interpolated(peers.textbook, data, [SMARTKOM_SAMPLES], grid)
    protocol = (
        "We fit the auto-encoder once for each block of speakers, and run the inner loop too. The "
        f"textbook refits it for each speaker. It is timed on one fold at {SMARTKOM_SAMPLES} "
        "units, with power laws in between and beyond."
    )
    work = "SmartKom's shape, the paper's widths, whole command"
    yield Ratio(work, "textbook, sampled", ours, peer, 150, protocol)
