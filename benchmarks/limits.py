"""Memory on large jobs, the speed of the small commands, and the cost of float32."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks import extraction as cold
from benchmarks.grids import ACTIVATIONS, CS, SMARTKOM_CLASSES, first_fold, trial_of
from benchmarks.harness import Bench, Figure, Ratio, command, synthetic
from features.representation.matrices import Shared
from sweeps.engine.tasks import Unit, run_task

HUGE_SHAPE = 100_000, 1400, 1536
HUGE_MODELS = [{"model": "ridge"}, {"model": "elm", "n_h": 2000}, {"model": "kelm"}]


def extraction(bench: Bench) -> Iterator[Ratio | Figure]:
    times = cold.measure(bench.paths["emodb"])
    yield Ratio("Cold extraction of EMO-DB", "`Smile.process_files`", *times, 1)


def _measured(bench: Bench, name: str, spec: dict[str, object]) -> str:
    spec = {"repeats": 1, "save_models": False, **spec}
    forecast = bench.launch(name, spec, "--dry-run").output
    estimate = re.findall(r"(?:Time|Memory): about ([\d.,]+ \w+)", forecast)
    run = bench.launch(name, spec, watch=True)
    return f"{run.seconds:.0f} s, {run.memory} (`--dry-run`: {', '.join(estimate)})"


def wide(bench: Bench) -> Iterator[Ratio | Figure]:
    for width in (70_000, 1_000_000):
        spec = {"models": [{"model": "elm", "n_h": width}]}
        yield Figure(f"Plain ELM of {width:,} units", _measured(bench, f"wide-{width}", spec))


def tall(bench: Bench) -> Iterator[Ratio | Figure]:
    for n_rows in (9500, 38_000):
        path = bench.table("tall", *synthetic(SMARTKOM_CLASSES, n_rows, n_rows // 127))
        shape = f"{n_rows:,} x 6552, {n_rows // 127} speakers, n_h = 3000"
        for model in ("elm", "elm-ae"):
            entry = {"model": model, "n_h": 3000, "C": [1e-3, 1]}
            measured = _measured(
                bench, f"{model}-{n_rows}", {"corpora": {"tall": path}, "models": [entry]}
            )
            yield Figure(f"{shape}, {model}, nested LOSO", measured)


def huge(bench: Bench) -> Iterator[Ratio | Figure]:
    """One launch of all three families, each with its default values of C, and the saved model."""
    path = bench.table("huge", *synthetic([35, 25, 15, 10, 5, 4, 3, 3], *HUGE_SHAPE))
    spec = {"corpora": {"huge": path}, "repeats": 1, "models": HUGE_MODELS}
    run = bench.launch("huge", spec, watch=True)
    yield Figure(
        "{:,} utterances of {} speakers, {} features: ".format(*HUGE_SHAPE)
        + "ridge, elm of 2000 units and kelm, nested LOSO, whole command (target: 1200 s, 8 GB)",
        f"{run.seconds:.0f} s, {run.memory}; nested pooled UA {bench.nested('huge'):.1f}",
    )


def small(bench: Bench) -> Iterator[Ratio | Figure]:
    seconds = min(command("sweeps.launch", "--help").seconds for _ in range(3))
    yield Figure("`--help`", f"{seconds:.2f} s")

    single = bench.problem
    view = single.views[0]._replace(matrices=Shared(first_fold(single)[0].astype(float)))
    double = replace(single, key="float64", views=[view])
    widths, same = [(100,), (250,), (800,), (1500,), (3000,)], []
    blocks = tuple(range(len(single.folds.blocks)))
    for model, units in [("elm", [Unit(0, blocks)]), ("elm-ae", [Unit(0, (b,)) for b in blocks])]:
        for activation in ACTIVATIONS:
            trial = trial_of(model, activation, widths, [1e-5, 1e-3, 0.1, *CS[::2]])
            pairs = zip(run_task(single, trial, units), run_task(double, trial, units), strict=True)
            same += [(a.scores.argmax(-1) == b.scores.argmax(-1)).ravel() for a, b in pairs]
    agreed = np.concatenate(same)
    yield Figure(
        "Predictions equal to an all-float64 run's, away from the peak",
        f"{agreed.sum():,} of {len(agreed):,}",
    )
