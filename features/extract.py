"""python -m features.extract: a corpus's raw feature vectors as a table."""

import json
from pathlib import Path
from typing import Annotated

import typer

from features.command import run
from features.errors import InputError, bulleted, counted, some
from features.options import CorpusPath, Settings, progress_bar, read_request


def main(
    path: CorpusPath,
    out: Annotated[Path, typer.Option(metavar="TABLE", help="A .csv, .tsv, .parquet or .npz.")],
    features: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="openear, a set of the opensmile package such as egemapsv02, a configuration "
            "file, an encoder's block, or several joined by +.",
        ),
    ] = "openear",
    settings: Settings = None,
) -> None:
    """Write one row per utterance: file, speaker, label, then the features by name."""
    from features.cache import extract_missing, feature_names, raw_features
    from features.loading import inspect_corpus
    from features.recipes import get_precisions, precision_notes, recipe_for
    from features.tables.writing import check_destination, write_table

    recipe_for(features)  # a mistyped name fails before any audio is read
    corpora, _ = read_request(path, settings)
    if len(corpora) > 1:
        raise InputError(f"{path} has several corpora ({some(corpora)}). Give the path of one.")
    [(name, source)] = corpora.items()
    if out.resolve() in (
        Path(given).resolve() for given in (source.path, source.manifest) if given
    ):
        raise InputError(f"{out} is the input itself. Choose another name for --out.")
    check_destination(out)

    with progress_bar("Checking") as progress:
        corpus = inspect_corpus(name, source, progress, for_sweep=False).checked()
    if corpus.notes:
        print(bulleted(corpus.notes + corpus.skipped))
    names = feature_names(corpus, features)
    check_destination(out, names)
    with progress_bar("Extracting") as progress:
        extract_missing(corpus, [features], progress=progress)
        matrix = raw_features(corpus, features, progress=progress)
    write_table(out, corpus, matrix, names)
    _write_precisions(out, get_precisions(features))
    for note in precision_notes(features):
        print(note)
    print(f"Wrote {counted(len(matrix), 'row')} of {counted(matrix.shape[1], 'feature')} to {out}")


def _write_precisions(table_path: Path, precisions: dict[str, str]) -> None:
    """Write TABLE.precision.json, as CSV has no metadata. Remove that of a replaced table."""
    from features.files import atomic_write

    path = table_path.with_name(f"{table_path.name}.precision.json")
    if not precisions:
        path.unlink(missing_ok=True)
        return
    with atomic_write(path) as partial:
        partial.write_text(json.dumps(precisions, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    run(main)
