"""python -m sweeps.report DIR"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from features.command import run

UNFINISHED = "report-unfinished.html"


def main(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's --out folder.")],
    finished: Annotated[
        bool,
        typer.Option("--finished", help="Take the folder's finished sweep, not a later launch."),
    ] = False,
) -> None:
    """Write report.html, predictions.csv, tables (CSV, LaTeX) and figures (PNG, PDF) from a
    sweep's stored results. A running or stopped sweep gets report-unfinished.html instead."""
    from sweeps.results import load_results, outputs

    sweep = load_results(folder := folder.expanduser(), unfinished=not finished)

    import pandas as pd

    from features.files import check_replaceable
    from sweeps.report.build import unfinished_page, write_report
    from sweeps.results.predictions import predictions_of
    from sweeps.results.store import write_text

    if not sweep.is_finished:
        # The launch may be publishing at this moment, so this page keeps clear of its files.
        check_replaceable(folder / UNFINISHED, _is_our_page, "a report")
        write_text(folder / UNFINISHED, unfinished_page(sweep))
        print(f"The sweep is not finished, and has no winner yet. Wrote {folder / UNFINISHED}.")
        return
    with outputs.staging(folder) as staged:
        sweep = replace(sweep, out=staged)
        write_report(sweep)
        predictions = [predictions_of(answer.estimate) for answer in sweep.answers]
        outputs.write_csv(pd.concat(predictions, ignore_index=True), staged / outputs.PREDICTIONS)
        notes = outputs.publish(folder, staged)
    for answer in sweep.answers:
        print(*answer.sentences, sep="\n", end="\n\n")
    print(f"The report is {folder / 'report.html'}, with tables/ and figures/.", *notes, sep="\n")


def _is_our_page(path: Path) -> bool:
    with path.open("rb") as file:
        return b'<meta name="generator" content="elm-sweeps">' in file.read(500)


if __name__ == "__main__":
    run(main)
