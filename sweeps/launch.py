"""`python -m sweeps.launch`: run a sweep, or go on with one."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from features.command import run
from sweeps.stopping import stopping_on_signals

SOME_FAILED = 3
FAREWELL = "Stopped. Finished trials are stored, and the same command goes on."


def main(
    spec: Annotated[
        str | None,
        typer.Argument(
            help="A YAML file, or a preset: default, gluege2017, guo2018, ratings, whisper."
        ),
    ] = None,
    corpus: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]PATH",
            help="A corpus folder, a manifest or a feature table. Repeat it for several. "
            "Without any, a small synthesised corpus is used.",
        ),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where results go.")] = Path("out"),
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change the spec, as in repeats=10."),
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(
            help="A Ray cluster to join: HOST:PORT or auto. Without it, a private Ray starts."
        ),
    ] = None,
    tracking_uri: Annotated[
        str | None, typer.Option(help="An MLflow server. Without it, runs are kept in DIR.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(min=1, help="How many cores to use, also on a cluster. Without it, all."),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(metavar="10m", help="Race the grid, to end in about this time."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the plan and its cost, and stop.")
    ] = False,
) -> None:
    """Sweep Extreme Learning Machines over corpora. The same command goes on where it stopped."""
    # Imports make millions of objects that stay, and each full collection would walk them all.
    gc.set_threshold(100_000)
    try:
        from sweeps.spec.loading import load_spec

        changes = [*(settings or []), *([f"time={time}"] if time else [])]
        checked = load_spec(spec, corpus or [], changes)

        from sweeps.api import sweep

        result = sweep(
            checked,
            out=out,
            workers=workers,
            dry_run=dry_run,
            address=address,
            tracking_uri=tracking_uri,
        )
        sys.exit(SOME_FAILED if any(entry["failed"] for entry in result.winners.values()) else 0)
    finally:
        gc.freeze()  # or Python would walk them once more as it exits


if __name__ == "__main__":
    run(stopping_on_signals(FAREWELL)(main))
