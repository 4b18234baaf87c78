"""`python -m benchmarks EMODB [PART]...`: us and each peer, on the same cores in one run."""

import platform
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_info

from benchmarks import cluster, grids, limits, presets, python_api, ratings, shares
from benchmarks.harness import CORES, Bench, Figure, Ratio
from features.command import run
from features.errors import InputError

PARTS = {
    part.__name__: part
    for part in (
        presets.emodb,
        presets.ased,
        presets.crema_d,
        presets.blocks,
        presets.race_ased,
        presets.race_ravdess,
        limits.huge,
        grids.autoencoder,
        grids.against_release,
        shares.shares,
        grids.workers,
        grids.plain,
        python_api.loso,
        python_api.estimator,
        ratings.ratings,
        grids.two_layers,
        grids.smartkom,
        limits.extraction,
        grids.train_scaling,
        limits.small,
        limits.wide,
        limits.tall,
        cluster.scaling,
        cluster.many_configurations,
    )
}


def main(
    emodb: Annotated[Path, typer.Argument(help="EMO-DB's folder.")],
    parts: Annotated[list[str] | None, typer.Argument(help=f"Of: {', '.join(PARTS)}.")] = None,
    ased: Annotated[Path | None, typer.Option(help="ASED's folder.")] = None,
    ravdess: Annotated[Path | None, typer.Option(help="RAVDESS's folder, all 24 actors.")] = None,
    release: Annotated[Path | None, typer.Option(help="A checkout of commit f7648d2.")] = None,
) -> None:
    """Print the benchmark tables as Markdown. The exit status is 1 if a row misses its target."""
    if unknown := set(parts or []) - set(PARTS):
        raise InputError(f"There is no part {unknown.pop()!r}. The parts: {', '.join(PARTS)}.")
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    print(f"{CORES} cores, {platform.machine()}, {blas['internal_api']} {blas.get('architecture')}")
    print("\n| Work | Against | Ours | Theirs | Ratio | Target |\n|---|---|--:|--:|--:|--:|")
    figures: list[Figure] = []
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        given = {"emodb": emodb, "ased": ased, "ravdess": ravdess, "release": release}
        bench = Bench(
            {name: path.absolute() for name, path in given.items() if path}, Path(scratch)
        )
        try:
            for row in (row for name in parts or PARTS for row in PARTS[name](bench)):
                if isinstance(row, Ratio):
                    missed |= _print_ratio(row)
                    figures += [Figure(row.work, row.protocol)] if row.protocol else []
                else:
                    figures.append(row)
                    print(f"{row.what}: {row.value}", file=sys.stderr)
        finally:
            print("\n| What | Measured |\n|---|---|")
            print("\n".join(f"| {figure.what} | {figure.value} |" for figure in figures))
    sys.exit(missed)


def _print_ratio(row: Ratio) -> bool:
    """Returns whether the row misses its target."""
    ratio = row.peer_seconds / row.our_seconds
    missed = ratio < (row.target or 0)
    target = f"{row.target:g}x" + ", missed" * missed if row.target else ""
    times = " | ".join(map(_time, (row.our_seconds, row.peer_seconds)))
    shown = f"{ratio:.{0 if ratio > 20 else 2 if ratio < 3 else 1}f}x"
    print(f"| {row.work} | {row.peer} | {times} | {shown} | {target} |", flush=True)
    return missed


def _time(seconds: float) -> str:
    if seconds < 1:
        return f"{1000 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 1000 else f"{seconds / 3600:.1f} h"


if __name__ == "__main__":
    run(main)
