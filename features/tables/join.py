"""Matching the rows of two tables by their files, though each may name other folders."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.corpus import Corpus, screening, utterance_name
from features.corpus.checks import describe
from features.corpus.leakage import check_leakage
from features.corpus.listing import CLIP_COLUMNS, FAULT, RATING, WHERE, Listing
from features.corpus.raters import describe_rater_rows
from features.corpus.selection import match_files
from features.corpus.source import CorpusSource
from features.decoding import END_TOLERANCE_SECONDS
from features.errors import InputError, bulleted, counted, some
from features.layouts.tree import without_suffix
from features.tables.array_columns import check_array_columns
from features.tables.paths import caseless, with_slashes
from features.tables.reading import read_sheet
from features.tables.rows import list_rows

Key = tuple[tuple[str, ...], int]
MAX_SHOWN = 20
SPLIT_COLUMNS = ["split", "set", "subset", "partition"]


def join(table: Listing, labelled: Listing, name: str, source: CorpusSource) -> None:
    """Give a feature table's rows the speakers, labels and further columns of a manifest."""
    rows, known = table.rows, labelled.rows.reset_index(drop=True)
    timed = bool(known["start"].notna().any() and rows["start"].notna().any())
    said = known[["speaker", "label", *known.filter(like=RATING).columns]]
    facts = said.groupby(list(said.columns), dropna=False).ngroup().tolist()
    clip_ids = known.groupby(CLIP_COLUMNS, dropna=False).ngroup().tolist()
    # Rows that `exclude_files` removes later must not compete for the manifest's rows.
    files = rows["file"]
    for pattern in source.exclude_files:
        files = files.mask(match_files(files, pattern), "")
    matches, faults, disputed = [], [], []
    for found in matching_rows(rows.assign(file=files), known, timed):
        match, fault = -1, f"it is not in {name}"
        is_ambiguous = len({facts[position] for position in found}) > 1
        if is_ambiguous and len({clip_ids[position] for position in found}) > 1:
            fault = f"it fits several rows of {name}. Give paths with their folders in both"
        elif found:
            match, fault = found[0], str(known[FAULT].iat[found[0]])
            if is_ambiguous:
                disputed.append(found)
        matches.append(match)
        faults.append(fault)
    if disputed:
        table.problems.append(describe_rater_rows(known.iloc[disputed[0]], len(disputed)))
    _check_one_file_per_row(table, known, matches, name)

    joined = known.reindex(matches).set_axis(rows.index)
    # A column that `columns` names in the table outranks one that the manifest has by default.
    protected = [*CLIP_COLUMNS, WHERE, FAULT, *(table.mapped_roles - labelled.mapped_roles)]
    for column in joined.columns.difference(protected):
        if column.startswith(RATING):
            rows[column] = joined[column]
        elif (known[column] != "").any():
            rows[column] = joined[column].fillna("")
    rows[FAULT] = rows[FAULT].where(rows[FAULT] != "", faults)
    table.notes += labelled.notes
    table.mapped_roles |= labelled.mapped_roles
    if (known["label"] != "").any() and "label" not in protected:
        table.label_column = labelled.label_column
    if unused := len(known) - len(set(matches) - {-1}):
        table.notes.append(f"The table has no features for {counted(unused, 'row')} of {name}.")


def _check_one_file_per_row(
    table: Listing, manifest: pd.DataFrame, matches: list[int], manifest_name: str
) -> None:
    """Add a problem if one manifest row matches different files.

    `skip_bad` must not bypass it: files without a namesake in the table may be mislabelled too.
    """
    # Without directories, files of one name differ in split or speaker, or are listed apart.
    files = table.rows["file"]
    run_ids = (files != files.shift()).cumsum().mask(files.str.contains("/"), 0)
    rows = table.rows.assign(Match=matches, Run=run_ids)
    rows["Run"] -= rows.groupby(CLIP_COLUMNS, dropna=False)["Run"].transform("min")
    identity = ["Match", "file", "Run", *rows.columns.intersection(SPLIT_COLUMNS)]
    if (manifest["speaker"] != "").any():
        identity.append("speaker")
    rows = rows.drop_duplicates(identity)
    shared = rows[(rows["Match"] >= 0) & rows["Match"].duplicated(keep=False)]
    if shared.empty:
        return
    first = shared["Match"].iat[0]
    table.problems.append(
        f"{counted(shared['Match'].nunique(), 'row')} of {manifest_name} would each label several "
        f"different files of one name. For example, {describe(manifest.iloc[[first]])[0]} matches "
        f"{some(describe(shared[shared['Match'] == first]), 3)}. Give paths with their "
        "directories in both files, or leave out the files that the manifest does not describe, "
        "as with `exclude_files: ['DIRECTORY/*']`. If rows of one name are windows or copies of "
        "one file, sort the table by file."
    )


def vectors_for(corpus: Corpus, path: str | Path) -> tuple[NDArray[np.float32], list[str]]:
    """A feature table's vector for each row of the corpus, and the features' names.

    The corpus's `ignore_columns`, `keep_columns` and `targets` apply to this table too.
    """
    path = Path(path).expanduser()
    shared = {"ignore_columns", "keep_columns", "targets"}
    settings = corpus.source.model_dump(include=shared) if corpus.source else {}
    source = CorpusSource(path=str(path), **settings)
    sheet = read_sheet(path, source)
    check_array_columns(path, sheet, source)
    table = list_rows("table", path, sheet, source, needs_files=False)
    if (table.rows["file"] == "").all():
        raise InputError(
            f"{path} does not name its files, so its rows cannot be matched to {corpus.name}. "
            "Add a column `file` or, in an npz, an array `files`."
        )
    table.table, table.table_columns = sheet.numbers, sheet.number_names
    table.mark_non_finite()
    screening.drop_counters(table, source)

    timed = bool((corpus.rows["start"] > 0).any() or (table.rows["start"] > 0).any())
    matches, faults = matching_rows(corpus.rows, table.rows, timed), table.rows[FAULT].tolist()
    problems = []
    first_user: dict[int, str] = {}
    clips = corpus.rows[["file", "start", "end", "digest"]].to_numpy()
    for (file, start, end, digest), found in zip(clips, matches, strict=True):
        if not found:
            fault = "it has no row"
        elif any(not np.array_equal(table.table[i], table.table[found[0]]) for i in found[1:]):
            fault = f"it fits {some(table.rows[WHERE].iloc[found], 3)}"
        elif first_user.setdefault(found[0], digest) != digest:
            fault = f"{table.rows[WHERE].iat[found[0]]} also fits another utterance"
        else:
            fault = faults[found[0]]
        if fault:
            problems.append(f"{utterance_name(file, start, end)}: {fault}")
    raise_problems(
        problems,
        f"{path} needs one row for each utterance of {corpus.name}",
        "Rows are matched by the ends of their paths, and by `start` and `end` in seconds.",
    )

    matrix = table.table[[found[0] for found in matches]]
    answers = corpus.rows[["speaker", "label"]].copy()
    if corpus.ratings is not None:
        answers = answers.join(corpus.ratings.add_prefix(RATING))
    joined = Listing("table", path.parent, answers, table=matrix, table_columns=table.table_columns)
    check_leakage(joined, source)
    raise_problems(table.problems + joined.problems, f"{path} cannot be used as features", "")
    corpus.notes.extend(f"{path.name}: {note}" for note in table.notes if note not in sheet.notes)
    return matrix, table.table_columns


def raise_problems(problems: list[str], heading: str, advice: str) -> None:
    if problems:
        more = [f"and {len(problems) - MAX_SHOWN:,} more"] * (len(problems) > MAX_SHOWN)
        raise InputError(f"{heading}:\n{bulleted(problems[:MAX_SHOWN] + more)}\n{advice}".strip())


def matching_rows(rows: pd.DataFrame, known: pd.DataFrame, timed: bool) -> list[list[int]]:
    """For each of `rows`, the positions in `known` whose paths share the longest end with its own.

    With `timed`, they must also start together, and end together if both say when.
    """
    row_keys, known_keys = _keys(rows, timed), _keys(known, timed)
    candidates: dict[Key, list[int]] = defaultdict(list)
    for position, keys in enumerate(known_keys):
        for key in keys:
            candidates[key].append(position)
    longest = [next((key for key in keys if key in candidates), None) for keys in row_keys]
    # a/1.wav must not take the row of b/1.wav when b/1.wav claims it as well. Nor may it when
    # b/2.wav matches b/2.wav, which shows that both tables call that directory b.
    directories = [keys[0][0][:-1] if keys else () for keys in known_keys]
    best_claim: dict[int, int] = defaultdict(int)
    directory_depth: dict[tuple[str, ...], int] = defaultdict(int)
    for key in filter(None, set(longest)):
        first = candidates[key][0]
        best_claim[first] = max(best_claim[first], len(key[0]))
        directory_depth[directories[first]] = max(directory_depth[directories[first]], len(key[0]))

    ends, speakers = known["end"].to_numpy(float), known["speaker"].tolist()
    known_files = known["file"].tolist()
    matches = []
    for found, keys, (file, end, speaker) in zip(
        longest, row_keys, rows[["file", "end", "speaker"]].to_numpy(), strict=True
    ):
        positions = []
        if found and len(found[0]) == best_claim[candidates[found][0]]:
            positions = candidates[found]
        if found and found != keys[0]:  # the row names a directory that its matches do not
            positions = [i for i in positions if len(found[0]) >= directory_depth[directories[i]]]
        if timed:
            positions = [i for i in positions if not abs(ends[i] - end) > END_TOLERANCE_SECONDS]
        if len(positions) > 1 and speaker:  # as when two talk at once, each on a channel
            positions = [i for i in positions if speakers[i] == speaker] or positions
        if len(positions) > 1:  # keys ignore the suffix and letter case: 1.wav is not 1.mp3
            name = file.rpartition("/")[2]
            exact = [i for i in positions if known_files[i].rpartition("/")[2] == name]
            positions = exact or positions
        matches.append(positions)
    return matches


def _keys(rows: pd.DataFrame, timed: bool) -> list[list[Key]]:
    """For each row, every end of its path, longest first and without an audio suffix."""
    keys = []
    for file, start in zip(rows["file"].tolist(), rows["start"].fillna(0).tolist(), strict=True):
        parts = tuple(without_suffix(caseless(with_slashes(file))).split("/"))
        milliseconds = round(1000 * start) if timed else 0
        keys.append([(parts[first:], milliseconds) for first in range(len(parts))] if file else [])
    return keys
