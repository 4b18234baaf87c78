"""python -m sweeps.compare DIR DIR_OR_TABLE..."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from features.command import run


def main(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR_OR_TABLE...",
            help="Sweeps' folders, and tables with the columns file and prediction.",
        ),
    ],
    metric: Annotated[
        str | None, typer.Option(help="Such as wa_pooled or rmse. By default, the sweep's own.")
    ] = None,
) -> None:
    """Test the differences between sweeps of the same utterances, and against predictions made
    elsewhere. The tests are paired over speakers, and corrected by Holm's method."""
    from sweeps.report.systems import compare
    from sweeps.report.tables import as_text

    for block in compare([path.expanduser() for path in paths], metric):
        if isinstance(block, str):
            print(block, end="\n\n")
        else:
            print(textwrap.fill(block.caption, 100), as_text(block), sep="\n\n", end="\n\n")


if __name__ == "__main__":
    run(main)
