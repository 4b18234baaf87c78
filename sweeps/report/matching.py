"""Predictions from sweeps and from users' tables, matched utterance by utterance to one corpus."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from elm_core.arrays import Floats, Ints
from elm_core.targets import Target
from features.corpus.columns import plain
from features.corpus.listing import FAULT, WHERE, Listing, folded
from features.corpus.source import CorpusSource
from features.errors import InputError, counted, some
from features.tables import cells
from features.tables.join import matching_rows
from features.tables.reading import read_sheet
from features.tables.rows import list_rows
from features.tables.text_formats import NoHeaderError
from sweeps.report.prediction_columns import TargetColumns, find_target_columns, has_class_names
from sweeps.results import CorpusResults
from sweeps.results.answer import Answer
from sweeps.results.predictions import predictions_of

# A table may have rounded the true ratings. This share of their standard deviation allows for it.
_ROUNDING = 0.02


@dataclass(frozen=True)
class Predictions:
    """One system's rows for one corpus, as a `Listing` has them. `answer` is a sweep's."""

    source: Path
    corpus: str
    rows: pd.DataFrame
    answer: Answer | None = None
    label_header: str = "label"
    """The table's own header for the column `label` of `rows`."""


def of_sweep(folder: Path, answer: Answer) -> Predictions:
    rows = predictions_of(answer.estimate)
    rows[WHERE] = rows["file"]
    return Predictions(folder, answer.corpus.name, Listing("", folder, rows).rows, answer)


def of_table(path: Path) -> list[Predictions]:
    """One for each value of the column `corpus`, if there is one."""
    source = CorpusSource(path=str(path), ignore_columns=["*"])
    try:
        sheet = read_sheet(path, source)
    except NoHeaderError:
        raise InputError(f"{path} needs a header with the columns file and prediction.") from None
    listing = list_rows("manifest", path, sheet, source, needs_files=False)
    rows = listing.rows
    if (rows["file"] == "").all():
        raise InputError(f"{path} needs a column `file`, and has only {some(sheet.header, 12)}.")
    if len(faulty := rows[rows[FAULT] != ""]):
        raise InputError(f"{faulty[WHERE].iloc[0]}: {faulty[FAULT].iloc[0]}.")
    # Of two columns with one name, only the last would be read.
    names = [plain(name) for name in sheet.header if plain(name)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path} has two columns called {twice[0]}. Rename one.")
    parts = rows.groupby("corpus", sort=False) if "corpus" in rows else [("", rows)]
    return [Predictions(path, str(name), own, None, listing.label_column) for name, own in parts]


def overlap(given: Predictions, corpus: CorpusResults) -> int:
    return sum(map(bool, _matches(given.rows, corpus)))


def scores_for(given: Predictions, corpus: CorpusResults) -> Floats:
    """(n_repeats, n_tested, n_outputs), in the corpus's order. Any mismatch is refused."""
    rows, target = given.rows, corpus.target
    if given.answer and _truth_names(given.answer.corpus.target) != _truth_names(target):
        raise InputError(
            f"{given.source} predicts {some(given.answer.corpus.target.names)}, and the other "
            f"sweep {some(target.names)}. Compare sweeps of the same target."
        )
    columns = _find_columns(given, corpus)
    scores = []
    # A corpus may have a column `repeat` of its own, which numbers the takes of a sentence.
    has_repeats = "repeat" in rows and len(rows) > len(corpus.files)
    for _, repeat in rows.groupby("repeat", sort=False) if has_repeats else [("", rows)]:
        own = repeat.iloc[_order(given.source, repeat, corpus)]
        predicted = np.empty((len(own), len(columns)), target.values.dtype)
        truths = target.values.reshape(len(own), -1)
        for at, (of_prediction, of_truth, _) in enumerate(columns):
            if of_truth:
                _check_truth(given.source, own, of_truth, corpus, truths[:, at])
            predicted[:, at] = _predicted(given.source, own, of_prediction, target)
        if (
            not any(column.truth or column.is_explicit for column in columns)
            and (predicted == truths).all()
        ):
            raise InputError(
                f"The column {columns[0].prediction} of {given.source} equals the truth in every "
                "row, so it holds no predictions. Give them in a column called "
                f"{next(iter(target.truth_columns())).replace('truth', 'prediction', 1)}."
            )
        encoded, offset = replace(target, values=predicted.reshape(target.values.shape)).for_fit()
        scores.append(encoded + offset)
    return np.array(scores)


def describe_columns(given: Predictions, corpus: CorpusResults) -> str:
    """Return a sentence that names the columns of a table that were read."""

    def get_header(name: str) -> str:
        return given.label_header if name == "label" else name

    columns = _find_columns(given, corpus)
    predictions = ", ".join(get_header(column.prediction) for column in columns)
    truths = ", ".join(get_header(column.truth) for column in columns if column.truth)
    check = f"its truth ({truths}) equals ours" if truths else "it has no truth to check"
    return f"The predictions of {given.source} were read from `{predictions}`, and {check}."


def _find_columns(given: Predictions, corpus: CorpusResults) -> list[TargetColumns]:
    return find_target_columns(given.source, given.rows, corpus.target, corpus.columns)


def _truth_names(target: Target) -> set[str]:
    return set(map(plain, target.truth_columns()))


def _matches(rows: pd.DataFrame, corpus: CorpusResults) -> list[list[int]]:
    times = {name: own for name, own in corpus.columns.items() if name in ("start", "end")}
    speakers = np.asarray(corpus.speaker_names)[corpus.speakers]
    known = Listing("", Path(), pd.DataFrame({"file": corpus.files, "speaker": speakers, **times}))
    return matching_rows(rows, known.rows, timed=bool(times and rows["start"].notna().any()))


def _order(source: Path, rows: pd.DataFrame, corpus: CorpusResults) -> Ints:
    """For each of the corpus's tested utterances, its position among the rows."""
    matches = _matches(rows, corpus)
    positions = np.array([found[0] for found in matches if len(found) == 1], int)
    counts, files = np.bincount(positions, minlength=len(corpus.files)), np.array(corpus.files)
    sizes, names = np.array(list(map(len, matches))), rows["file"].to_numpy()
    faults = {
        "fitting several utterances (give `start`, or more of the path)": names[sizes > 1],
        "that the sweep did not test": names[sizes == 0],
        "given more than once (number repeats in a column `repeat`)": files[counts > 1],
        "without a prediction": files[counts == 0],
    }
    found = [
        f"{counted(len(own), 'file')} {fault}: {some(own, 3)}"
        for fault, own in faults.items()
        if len(own)
    ]
    if found:
        raise InputError(
            f"{source} does not have the same utterances as {corpus.name}. It has "
            f"{'; '.join(found)}. A paired test needs one prediction for each tested utterance, "
            "and no others. A table of several corpora needs a column `corpus`."
        )
    return np.argsort(positions)


def _parsed(column: pd.Series, target: Target) -> Floats:
    """The cells as the target's `values` would have them, or NaN."""
    if not has_class_names(target):
        numbers = np.array([cells.number(str(cell)) for cell in column])
        return np.where(np.isfinite(numbers), numbers, np.nan)
    indices = {folded(name): at for at, name in enumerate(target.names)}
    indices |= {name: at for at, name in enumerate(target.names)}
    return np.array([indices.get(c, indices.get(folded(c), np.nan)) for c in column], float)


def _check_truth(
    source: Path, rows: pd.DataFrame, column: str, corpus: CorpusResults, truth: Floats
) -> None:
    target = corpus.target
    tolerance = 0 if has_class_names(target) else _ROUNDING * truth.std()
    differing = np.flatnonzero(~(np.abs(_parsed(rows[column], target) - truth) <= tolerance))
    if len(differing):
        first = differing[0]
        ours = target.names[int(truth[first])] if has_class_names(target) else f"{truth[first]:g}"
        raise InputError(
            f"{source} and {corpus.name} disagree on the truth of "
            f"{counted(len(differing), 'utterance')}: {corpus.files[first]} has "
            f"'{rows[column].iloc[first]}' under {column}, and '{ours}' in {corpus.name}. Scores "
            "on different truths cannot be compared. Give both the same labels or ratings, "
            "or remove that column from a table to score it against the sweep's truth."
        )


def _predicted(source: Path, rows: pd.DataFrame, column: str, target: Target) -> Floats:
    values = _parsed(rows[column], target)
    if len(bad := rows[np.isnan(values)]):
        wanted = f"one of {some(target.names, 20)}" if has_class_names(target) else "a number"
        raise InputError(
            f"{source}: {counted(len(bad), 'prediction')} cannot be used, such as "
            f"'{bad[column].iloc[0]}' ({bad[WHERE].iloc[0]}). Each must be {wanted}."
        )
    return values
