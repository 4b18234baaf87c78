"""Selecting the rows of a corpus that a fold list names, by file or by speaker."""

import json
import re
from collections import Counter
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.corpus import Corpus
from features.corpus.checks import describe
from features.corpus.columns import plain
from features.corpus.inspection import UNKNOWN_SPEAKERS
from features.corpus.listing import FAULT, WHERE, Listing, folded, text
from features.corpus.source import CorpusSource
from features.errors import InputError, counted, some
from features.tables import cells
from features.tables.join import matching_rows, raise_problems
from features.tables.reading import READERS, read_sheet
from features.tables.rows import list_rows
from features.tables.text_formats import NoHeaderError, read_delimited, read_names

Mask = NDArray[np.bool_]
NumberedNames = list[tuple[int, str]]


def select_listed_rows(corpus: Corpus, path: str | Path) -> Mask:
    """Return a mask of the rows of `corpus` that the list at `path` names."""
    path = Path(path).expanduser()
    entries = _read_entries(corpus, path)
    if (entries["file"] != "").any():
        selected = _select_files(corpus, path, entries)
    else:
        selected = _select_speakers(corpus, path, entries)
    if not selected.any():
        raise InputError(
            f"The settings of {corpus.name} leave out every entry of {path}. Remove this list "
            "from `folds.files`, or keep its utterances."
        )
    return selected


def _read_entries(corpus: Corpus, path: Path) -> pd.DataFrame:
    """Return the entries as the rows of a `Listing`. Those of a speaker list have no file."""
    reader = READERS.get(path.suffix.lower())
    names = _read_json_names(path) if path.suffix.lower() == ".json" and path.is_file() else None
    if names is None and (reader or not path.is_file()):
        try:
            return _read_table(corpus, path)
        except NoHeaderError:
            if reader is not read_delimited:
                raise
    if names is None:
        names = read_names(path)
    if not names:
        raise InputError(f"{path} is empty.")
    return _parse_names(corpus, path, names)


def _read_json_names(path: Path) -> NumberedNames | None:
    """Return the names in a JSON array of names, or None for any other content."""
    try:
        values = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return None  # It may be JSON Lines. Otherwise, the table reader reports the error.
    if not isinstance(values, list) or not all(isinstance(value, str | int) for value in values):
        return None
    return [(number, cells.tidy(text(value))) for number, value in enumerate(values, start=1)]


def _read_table(corpus: Corpus, path: Path) -> pd.DataFrame:
    """Read a list with a header. The corpus's `columns` apply where the header has them."""
    columns = corpus.source.columns if corpus.source else {}
    sheet = read_sheet(path, CorpusSource(path=str(path), columns=columns))
    header = set(map(plain, sheet.header))
    columns = {role: name for role, name in columns.items() if not name or plain(name) in header}
    source = CorpusSource(path=str(path), columns=columns)
    entries = list_rows("manifest", path, sheet, source, needs_files=False).rows
    # A repeated speaker means that the rows are utterances, whose file column is not recognised.
    is_speaker_list = (entries["speaker"] != "").all() and (
        entries["speaker"].is_unique or len(header - {""}) == 1
    )
    if (entries["file"] == "").all() and not is_speaker_list:
        raise InputError(
            f"{path} has no column of files, only {some(sheet.header, 12)}. Rename that column to "
            "`file`. To list speakers instead, give each once in a column `speaker`."
        )
    return entries


def _parse_names(corpus: Corpus, path: Path, names: NumberedNames) -> pd.DataFrame:
    """Return the reading of a list without a header that matches the most entries.

    A line is a file or a speaker, alone or followed by other fields. A name may contain spaces.
    """
    numbers, lines = zip(*names, strict=True)
    locations = [f"{path.name} row {number}" for number in numbers]
    readings = [
        lines,
        [cells.tidy(re.sub(r"\s+\S+$", "", line)) for line in lines],
        [cells.tidy(re.split(r"[\s|]", line)[0]) for line in lines],
    ]

    def find_best_reading(column: str) -> tuple[pd.DataFrame, list[list[int]]]:
        candidates = []
        for values in dict.fromkeys(map(tuple, readings)):
            table = pd.DataFrame({column: values, WHERE: locations})
            entries = Listing("manifest", path.parent, table).rows
            match = _match_files if column == "file" else _match_speakers
            candidates.append((entries, match(entries, corpus.rows)))
        return max(candidates, key=lambda candidate: _count_matches(candidate[1]))

    files, file_matches = find_best_reading("file")
    speakers, speaker_matches = find_best_reading("speaker")
    if all(file_matches) and all(speaker_matches) and file_matches != speaker_matches:
        raise InputError(
            f"The entries of {path}, such as {lines[0]}, are both files and speakers of "
            f"{corpus.name}. Save it as a CSV file with the header `file` or `speaker`."
        )
    return speakers if _count_matches(speaker_matches) > _count_matches(file_matches) else files


def _count_matches(matches: list[list[int]]) -> int:
    return sum(map(bool, matches))


def _match_files(entries: pd.DataFrame, rows: pd.DataFrame) -> list[list[int]]:
    return matching_rows(entries, rows, timed=bool(entries["start"].notna().any()))


def _match_speakers(entries: pd.DataFrame, rows: pd.DataFrame) -> list[list[int]]:
    """Return the row indices of each entry's speaker. Leading zeros may differ, as a spreadsheet
    drops them, unless they distinguish two speakers."""
    speakers = rows["speaker"].map(folded)
    indices = {
        str(name): list(map(int, group)) for name, group in rows.groupby(speakers).indices.items()
    }
    unpadded_counts = Counter(name.lstrip("0") for name in indices)
    unpadded = {name.lstrip("0"): group for name, group in indices.items() if name}
    matches = []
    for name in entries["speaker"].map(folded):
        group = indices.get("" if name in UNKNOWN_SPEAKERS else name, [])
        if not group and unpadded_counts[name.lstrip("0")] == 1:
            group = unpadded.get(name.lstrip("0"), [])
        matches.append(group)
    return matches


def _select_speakers(corpus: Corpus, path: Path, entries: pd.DataFrame) -> Mask:
    entries = entries.drop_duplicates("speaker")
    matches = _match_speakers(entries, corpus.rows)
    missing = entries[[not indices for indices in matches]]
    is_excluded = np.array([_is_excluded(corpus.source, name) for name in missing["speaker"]], bool)
    _add_exclusion_note(corpus, path, missing["speaker"][is_excluded], "speaker")
    missing = missing[~is_excluded]
    raise_problems(
        list(missing[WHERE] + ", " + missing["speaker"] + ": it is not there"),
        f"Each entry of {path} must name a speaker of {corpus.name}",
        f"Correct or remove these entries. The speakers: {some(corpus.rows['speaker'].unique())}.",
    )
    return _build_mask(corpus, matches)


def _is_excluded(source: CorpusSource | None, speaker: str) -> bool:
    if source is None:
        return False
    if source.speakers is not None and folded(speaker) not in map(folded, source.speakers):
        return True
    return folded(speaker) in map(folded, source.exclude_speakers)


def _select_files(corpus: Corpus, path: Path, entries: pd.DataFrame) -> Mask:
    matches = _match_files(entries, corpus.rows)
    is_missing = np.array([not indices for indices in matches])
    if corpus.left_out and is_missing.any():
        excluded = Listing.of("", corpus.root, ({"file": file} for file in corpus.left_out)).rows
        excluded_matches = matching_rows(entries, excluded, timed=False)
        is_excluded = is_missing & [bool(indices) for indices in excluded_matches]
        _add_exclusion_note(corpus, path, entries["file"][is_excluded], "utterance")
        entries, matches = entries[~is_excluded], list(compress(matches, ~is_excluded))
    errors = zip(describe(entries), entries[FAULT], _check_matches(corpus, matches), strict=True)
    raise_problems(
        [
            f"{name}: {row_error or match_error}"
            for name, row_error, match_error in errors
            if row_error or match_error
        ],
        f"Each entry of {path} must name one file of {corpus.name}",
        "Entries are matched by the ends of their paths, and by the columns `start` and `speaker` "
        "if the list has them. A header must call the column of files `file`, or what the corpus's "
        "`columns` calls it. Check that the corpus is whole, or take these entries off the list.",
    )
    raise_problems(
        _find_label_conflicts(entries, corpus.rows["label"].to_numpy(), matches),
        f"{path} and {corpus.name} disagree on labels",
        "Check that the list is for this version of the corpus, or remove its labels.",
    )
    return _build_mask(corpus, matches)


def _check_matches(corpus: Corpus, matches: list[list[int]]) -> list[str]:
    """Return an error, or an empty string, for each entry's matching rows."""
    entry_counts = Counter(map(tuple, matches))
    errors = {}
    for indices, entry_count in entry_counts.items():
        if not indices:
            errors[indices] = "it is not there"
        elif len(indices) > 1 and not _is_one_file(corpus, list(indices)):
            errors[indices] = f"it fits {len(indices)} utterances of different files"
        elif 1 < entry_count < len(indices):
            errors[indices] = f"it is listed {entry_count} times, and fits {len(indices)} rows"
    return [errors.get(tuple(indices), "") for indices in matches]


def _is_one_file(corpus: Corpus, indices: list[int]) -> bool:
    """Return whether the rows are segments or copies of one file. Rows with the same name and
    times but another speaker or target are different files."""
    rows = corpus.rows.iloc[indices]
    annotations = rows[["start", "end", "speaker", "label"]]
    if corpus.ratings is not None:
        annotations = annotations.join(corpus.ratings.iloc[indices].add_prefix("rating_"))
    has_conflict = annotations.drop_duplicates().duplicated(["start", "end"]).any()
    return rows["file"].nunique() == 1 and not has_conflict


def _find_label_conflicts(
    entries: pd.DataFrame, labels: NDArray[np.str_], matches: list[list[int]]
) -> list[str]:
    """Return the entries whose label maps to another corpus label than it usually does.

    Either side may merge classes. An entry whose rows have several labels is not checked.
    """
    label_sets = [set(labels[indices]) for indices in matches]
    corpus_labels = [names.pop() if len(names) == 1 else "" for names in label_sets]
    pairs = entries.assign(list_label=entries["label"].map(folded), corpus_label=corpus_labels)
    pairs = pairs[(pairs["list_label"] != "") & (pairs["corpus_label"] != "")]
    candidates = []
    for column, key in (("corpus_label", "list_label"), ("list_label", "corpus_label")):
        usual_labels = pairs.groupby(key)[column].transform(lambda group: group.mode().iat[0])
        candidates.append(pairs[pairs[column] != usual_labels])
    conflicts = min(candidates, key=len)
    details = zip(describe(conflicts), conflicts["label"], conflicts["corpus_label"], strict=True)
    return [
        f"{name}: '{list_label}' in the list, '{corpus_label}' in the corpus"
        for name, list_label, corpus_label in details
    ]


def _add_exclusion_note(corpus: Corpus, path: Path, names: "pd.Series[str]", noun: str) -> None:
    """Record entries that the corpus's own settings leave out, which is no error of the list."""
    if len(names):
        corpus.notes.append(
            f"{path.name} names {counted(len(names), noun)} that the corpus leaves out, so this "
            f"fold is not the whole list: {some(names, 3)}."
        )


def _build_mask(corpus: Corpus, matches: list[list[int]]) -> Mask:
    mask = np.zeros(len(corpus.rows), bool)
    for indices in matches:
        mask[indices] = True
    return mask
