"""The default preset against release 0.1.0, and a race against the whole of it."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import CORES, Bench, Figure, Ratio, Run, synthetic

CREMA_D_CLASSES, CREMA_D_SHAPE = [1271] * 5 + [1087], (7442, 91, 6552)
# About how long the release is sampled.
ASED_SECONDS, CREMA_D_SECONDS = 80, 160


def emodb(bench: Bench) -> Iterator[Ratio | Figure]:
    """Here the release is quick enough to run whole."""
    bench.path("release")  # A missing option is named before anything is timed.
    ours = _default(bench, "emodb")
    theirs = bench.launch_release("default-emodb", "release-emodb").seconds
    protocol = (
        "Both are whole commands, and each runs its own default preset: ours adds kelm. Nested "
        f"pooled UA {bench.nested('default-emodb'):.1f} against "
        f"{bench.nested('release-emodb'):.1f}."
    )
    yield Ratio("Default preset, EMO-DB", "release 0.1.0", ours.seconds, theirs, 1, protocol)


def ased(bench: Bench) -> Iterator[Ratio | Figure]:
    # The release does not know ASED's layout, so it gets the same vectors as a table.
    dataset = bench.study(_spec(bench, "ased")).dataset
    X, rows = dataset.representations["openear"].raw(), dataset.rows
    table = bench.table("ased", X, rows["label"], rows["speaker"])
    theirs, protocol = _sampled_release(bench, table, ASED_SECONDS)
    ours = _default(bench, "ased").seconds
    protocol += f" Our nested pooled UA is {bench.nested('default-ased'):.1f}."
    yield Ratio("Default preset, ASED", "release 0.1.0, sampled", ours, theirs, 12, protocol)


def crema_d(bench: Bench) -> Iterator[Ratio | Figure]:
    table = bench.table("crema-d", *synthetic(CREMA_D_CLASSES, *CREMA_D_SHAPE))
    theirs, protocol = _sampled_release(bench, table, CREMA_D_SECONDS)
    ours = bench.launch("crema-d", {"corpora": {"crema-d": table}}).seconds
    protocol += f" Our nested pooled UA is {bench.nested('crema-d'):.1f}."
    work = "Default preset, CREMA-D's shape"
    yield Ratio(work, "release 0.1.0, sampled", ours, theirs, 40, protocol)


def blocks(bench: Bench) -> Iterator[Ratio | Figure]:
    """One width, as a refit for each of 65 speakers is slow."""
    models = [{"model": "elm-ae", "n_h": 1500, "C": [1e-4, 1e-3, 1e-2]}]
    for corpus in ("ased", "ravdess"):
        spec, scores = _spec(bench, corpus) | {"models": models, "repeats": 1}, []
        for count in ("auto", "each"):
            name = f"blocks-{corpus}-{count}"
            bench.launch(name, spec | {"speaker_blocks": count, "save_models": False})
            scores.append(f"{bench.nested(name):.1f}")
        what = f"elm-ae of 1500 units on {corpus}: nested pooled UA in five blocks, and with `each`"
        yield Figure(what, " and ".join(scores))


def race_ased(bench: Bench) -> Iterator[Ratio | Figure]:
    return _races(bench, "ased")


def race_ravdess(bench: Bench) -> Iterator[Ratio | Figure]:
    return _races(bench, "ravdess")


def _races(bench: Bench, corpus: str) -> Iterator[Figure]:
    """Each race has a folder of its own, so it finds none of the full sweep's results."""
    whole = _default(bench, corpus).seconds
    score = bench.nested(f"default-{corpus}")
    yield Figure(f"Default preset, {corpus}", f"{whole:.0f} s, nested pooled UA {score:.1f}")
    for share in (5, 10):
        name, limit = f"race-{corpus}-{share}", round(whole / share)
        seconds = bench.launch(name, _spec(bench, corpus), "--time", f"{limit}s").seconds
        yield Figure(
            f"The same with `--time {limit}s`, 1/{share} of that (target: 1.3x, within 1 point)",
            f"{seconds:.0f} s ({seconds / limit:.2f}x), nested pooled UA {bench.nested(name):.1f} "
            f"({bench.nested(name) - score:+.1f})",
        )


def _spec(bench: Bench, corpus: str) -> dict[str, Any]:
    return {"corpora": {corpus: bench.path(corpus)}}


def _default(bench: Bench, corpus: str) -> Run:
    """It runs once, however many parts need it."""
    if (name := f"default-{corpus}") not in bench.runs:
        bench.study(_spec(bench, corpus))
        bench.launch(name, _spec(bench, corpus))
    return bench.runs[name]


def _sampled_release(bench: Bench, table: str, seconds: float) -> tuple[float, str]:
    """Its wall seconds for its default preset, and the protocol in words."""
    script = Path(__file__).with_name("release_sampler.py")
    environment = {"PYTHONPATH": bench.path("release"), "OPENBLAS_NUM_THREADS": "1"}
    line = [sys.executable, str(script), table, str(CORES), str(seconds)]
    found = json.loads(subprocess.check_output(line, env=os.environ | environment))
    protocol = (
        "Ours is one whole command, with blocks of speakers and with kelm added. The release "
        f"refits for each speaker (normalisation: {found['normalisation']}), and is sampled: its "
        "own task code ran one fold of one repeat and activation for each model and set of widths, "
        "on all cores, and its own plan extrapolates. Trials of the timed shapes make up "
        f"{found['share']:.0%} of that plan. Its Ray, MLflow, report and saved model are left out."
    )
    return found["core_seconds"] / CORES, protocol
