"""`python -m sweeps.predict MODEL AUDIO...`: labels and scores from a saved model."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from features.command import run
from features.errors import InputError


def main(
    model: Annotated[
        str, typer.Argument(help="DIR/models/CORPUS, or a URI such as models:/emodb@champion.")
    ],
    audio: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Files, folders, manifests or feature tables. With none, describes the model."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Write here, not to the terminal.")
    ] = None,
    window: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Label each recording over time: a row per window."),
    ] = None,
    hop: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="From one window to the next. Without it, a window."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the windows, as PNG, SVG or PDF.")
    ] = None,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="List unusable recordings, and label the others.")
    ] = False,
    one_speaker: Annotated[
        bool,
        typer.Option(
            "--one-speaker", help="All are varied recordings of one person: normalise by them."
        ),
    ] = False,
    by_speaker: Annotated[
        bool,
        typer.Option(
            "--by-speaker", help="The same for each speaker that a manifest or corpus folder names."
        ),
    ] = False,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="How to read a manifest, as for a spec's corpus: audio=clips, columns.label=mood.",
        ),
    ] = None,
    tracking_uri: Annotated[
        str | None,
        typer.Option(
            envvar="MLFLOW_TRACKING_URI",
            help="Where a URI is registered: a server, a database or a sweep's DIR.",
        ),
    ] = None,
) -> None:
    """Label recordings. Writes CSV: file, label, then each class's score and probability."""
    if one_speaker and by_speaker:
        raise InputError("Give --one-speaker or --by-speaker, not both.")
    if plot and window is None:
        raise InputError("--plot draws a timeline, so it needs windows, as in --window 3 --hop 1.")
    if out and audio and out.resolve() in {path.resolve() for path in audio}:
        raise InputError(f"--out would overwrite the input {out}. Give another file.")
    from features.files import atomic_write
    from sweeps.model import open_model
    from sweeps.model.csv_file import as_csv, check_csv
    from sweeps.model.paths import predict_paths
    from sweeps.model.plot import check_plot, plot_timeline

    if out:
        check_csv(out)
    if plot:
        check_plot(plot)
    if (out or plot) and not audio:
        raise InputError("There is nothing to label. Name recordings, folders or a manifest.")
    loaded = open_model(model, tracking_uri)
    if not audio:
        print(loaded.description)
        return
    # These warnings are the command's messages, which PYTHONWARNINGS must not suppress.
    with warnings.catch_warnings(record=True, action="default", category=UserWarning) as notes:
        table, scores = predict_paths(
            loaded, audio, one_speaker, by_speaker, window, hop, skip_bad, settings or ()
        )
    if out is None:
        print(as_csv(table), end="", flush=True)
    else:
        with atomic_write(out) as partial:
            partial.write_text(as_csv(table), encoding="utf-8")
    for message in filter(None, [*(note.message for note in notes), scores]):
        print(message, file=sys.stderr)
    if plot:
        plot_timeline(table, loaded.labels, plot)


if __name__ == "__main__":
    run(main)
