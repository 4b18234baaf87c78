"""python -m features.check: what is in a corpus, and what is wrong with it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from features.command import run
from features.errors import InputError, bulleted, counted
from features.options import CorpusPath, Settings, progress_bar, read_request

if TYPE_CHECKING:
    from features.corpus.inspection import Inspection

MAX_SPEAKERS_SHOWN = 120
MAX_CLASSES_SHOWN = 30


def main(path: CorpusPath, settings: Settings = None) -> None:
    """Show a corpus's speakers, classes and audio, and every problem that would stop a sweep."""
    from features.loading import inspect_corpus

    errors = []
    sources, folds = read_request(path, settings)
    for name, source in sources.items():
        try:
            with progress_bar("Checking") as progress:
                inspection = inspect_corpus(name, source, progress, True, *_needs_of(folds))
            print(*summary(inspection), sep="\n", flush=True)
            inspection.checked()
            print("No problems.\n")
        except InputError as error:
            errors.append(str(error))
    if errors:
        raise InputError("\n\n".join(errors))


def _needs_of(folds: Any) -> tuple[bool, tuple[str, str] | None]:
    """Whether a spec's folds need speakers, and which rows they let lack a label."""
    folds = folds if isinstance(folds, dict) else {"kind": folds}
    column, test = folds.get("column"), folds.get("test")
    needs_none = column or folds.get("files") or str(folds.get("kind")).lower() == "stratified"
    return not needs_none, (str(column), test) if column and isinstance(test, str) else None


def summary(inspection: "Inspection") -> Iterator[str]:
    import pandas as pd

    corpus, seconds = inspection.corpus, inspection.seconds
    rows = corpus.rows
    if rows.empty:
        return
    speakers, classes = (len(set(rows[column]) - {""}) for column in ("speaker", "label"))
    answers = (
        counted(classes, "class")
        if corpus.ratings is None
        else counted(corpus.ratings.shape[1], "rating")
    )
    yield (
        f"{corpus.name} ({corpus.kind}): {counted(len(rows), 'utterance')}, "
        f"{counted(speakers, 'speaker') if speakers else 'speakers unknown'}, {answers}\n"
    )
    if corpus.ratings is not None:
        yield corpus.ratings.agg(["min", "mean", "max", "std"]).T.round(2).to_string() + "\n"
    elif classes <= MAX_CLASSES_SHOWN:
        shown = rows[["speaker", "label"]].replace("", "?")
        counts = pd.crosstab(shown["speaker"], shown["label"]).loc[shown["speaker"].unique()]
        counts.insert(counts.shape[1], "total", counts.sum(axis=1), allow_duplicates=True)
        counts = pd.concat([counts, counts.sum().to_frame("total").T])
        yield counts.rename_axis(columns="speaker").to_string(max_rows=MAX_SPEAKERS_SHOWN) + "\n"
    if corpus.table is None:
        yield (
            f"Durations: {seconds.min():.2f} s to {seconds.max():.2f} s, median "
            f"{seconds.median():.2f} s, {seconds.sum() / 60:,.1f} minutes in all"
        )
        rates = inspection.rates.astype(int).value_counts().items()
        yield "Sample rates: " + ", ".join(f"{rate} Hz ({count:,})" for rate, count in rates)
    for title, lines in (("Notes", corpus.notes), ("Skipped", corpus.skipped)):
        if lines:
            yield f"{title}:\n{bulleted(lines)}"


if __name__ == "__main__":
    run(main)
