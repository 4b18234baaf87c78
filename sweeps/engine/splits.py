"""The kinds of folds that a spec can ask for, within one corpus."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from elm_core.arrays import Ints, Mask
from elm_core.folds import Folds, Split, merge_groups
from features.corpus import Corpus
from features.corpus.columns import further_name
from features.errors import InputError, counted, some
from sweeps.engine.recordings import group_copies, identify_recordings
from sweeps.engine.split_checks import (
    check_classes_present,
    check_copies_together,
    describe_untrained_classes,
)
from sweeps.engine.unknown_speakers import find_known_speakers, find_testable_rows, is_mostly_known
from sweeps.spec.schema import FoldFiles, FoldSpec, Spec

# An inner loop that does not hold out speakers holds out so many sets of utterances.
INNER_SETS = 20
_SOUNDS_HELD_OUT = re.compile(r"(^|[^a-z])(test|tst|eval|held.?out|hold.?out)")


@dataclass(frozen=True)
class Splitting:
    """Folds over the corpus's `used` rows, with a name for each fold and the whole in words.

    The rows of a `submission` have no labels, and get a prediction from a fit on all used rows.
    """

    folds: Folds
    names: list[str]
    text: str
    used: Mask
    notes: list[str] = field(default_factory=list)
    submission: Mask | None = None


def split_corpus(corpus: Corpus, spec: Spec) -> Splitting:
    name, rows, asked = corpus.name, corpus.rows, spec.folds
    recordings = identify_recordings([corpus])
    if asked.kind == "column":
        return _from_column(corpus, recordings, spec)
    if asked.kind == "files":
        return _from_lists(corpus, recordings, spec)
    speaker_names, speakers = np.unique(rows["speaker"].to_numpy(str), return_inverse=True)
    names = [str(fold + 1) for fold in range(asked.k)]
    if asked.kind == "stratified":
        outer = _stratified(name, rows, recordings, asked.k, spec.seed)
    elif len(speaker_names) < 2:
        raise InputError(
            f"{name}: there is one speaker only ({speaker_names[0]}), so none can be held out. "
            "Add speakers, or set `folds: stratified` for speaker-dependent scores."
        )
    elif asked.kind == "loso":
        outer, names = speakers, speaker_names.tolist()
    elif len(speaker_names) < asked.k:
        raise InputError(
            f"{name}: {asked.k} folds by speaker need {asked.k} speakers, and there are "
            f"{len(speaker_names)}. Lower `folds.k`, or set `folds: loso`."
        )
    else:
        outer = merge_groups(speakers, asked.k)
    count = f" ({len(names)} folds)" * (asked.kind == "loso")
    text = f"{asked.describe()} cross-validation{count}"
    return each_in_turn(rows, recordings, outer, names, text, spec)


def each_in_turn(
    rows: pd.DataFrame,
    recordings: NDArray[np.str_],
    outer: Ints,
    names: list[str],
    text: str,
    spec: Spec,
) -> Splitting:
    """Every fold is tested by all the others. Two folds, or folds with rows that only train, each
    need an inner loop of their own."""
    is_testable = find_testable_rows(rows, outer)
    if len(names) > 2 and is_testable.all():
        folds = Folds.by_group(outer, speaker_blocks=spec.speaker_blocks)
    else:
        splits = [Split(outer != fold, (outer == fold) & is_testable) for fold in range(len(names))]
        folds = Folds.of_splits(
            splits, _inner_groups(rows, recordings, splits), spec.speaker_blocks
        )
    return Splitting(folds, names, text, np.ones(len(rows), bool))


def of_splits(
    rows: pd.DataFrame,
    recordings: NDArray[np.str_],
    splits: list[Split],
    names: list[str],
    text: str,
    spec: Spec,
) -> Splitting:
    used = np.any([split.train | split.test for split in splits], axis=0)
    kept = [Split(*(None if part is None else part[used] for part in split)) for split in splits]  # type: ignore[arg-type]
    folds = Folds.of_splits(
        kept, _inner_groups(rows[used], recordings[used], kept), spec.speaker_blocks
    )
    return Splitting(folds, names, text, used, _unused(int((~used).sum())))


def _unused(count: int) -> list[str]:
    return [f"In no part, and so not used: {counted(count, 'utterance')}."] if count else []


def splits_speakers(folds: Folds, speakers: Ints, is_known: Mask) -> bool:
    """Whether a known speaker is on both sides of a fold: scores are then speaker-dependent."""
    if folds.blocks[0].crossed:
        pairs = set(zip(speakers[is_known], folds.outer[is_known], strict=True))
        return len(pairs) > len(set(speakers[is_known]))
    sides = ((is_known & (folds.outer == fold), folds.train(fold)) for fold in range(folds.count))
    return any(np.isin(speakers[test], speakers[train]).any() for test, train in sides)


def _inner_groups(rows: pd.DataFrame, recordings: NDArray[np.str_], splits: list[Split]) -> Ints:
    """The inner loop should pose the outer one's task. So it holds out whole speakers, unless most
    are unknown or most test utterances are by speakers who also train."""
    speakers = np.unique(rows["speaker"].to_numpy(str), return_inverse=True)[1]
    is_known = find_known_speakers(rows)
    is_heard = np.concatenate(
        [np.isin(speakers[split.test], speakers[split.train & is_known]) for split in splits]
    )
    if all(is_mostly_known(is_known[split.train]) for split in splits) and is_heard.mean() <= 0.5:
        return np.where(is_known, speakers, -1)
    return np.unique(recordings, return_inverse=True)[1] % INNER_SETS


def _stratified(
    name: str, rows: pd.DataFrame, recordings: NDArray[np.str_], k: int, seed: int
) -> Ints:
    """Deal each class's recordings round the folds. Rows with the same id stay together."""
    labels = rows["label"].groupby(recordings).first()
    if len(labels) < k:
        raise InputError(
            f"{name}: {k} folds need {k} different recordings, and there are {len(labels)}, as "
            "copies and windows of one file stay in one fold. Lower `folds.k`."
        )
    shuffled = labels.iloc[np.random.default_rng(seed).permutation(len(labels))]
    dealt = shuffled.sort_values(kind="stable").index
    fold_of = pd.Series(np.arange(len(dealt)) % k, index=dealt)
    return np.asarray(fold_of.reindex(recordings), dtype=np.intp)


def _from_column(corpus: Corpus, recordings: NDArray[np.str_], spec: Spec) -> Splitting:
    name, rows, asked = corpus.name, corpus.rows, spec.folds
    values = _column_values(corpus, asked)
    names, outer = np.unique(values, return_inverse=True)
    if len(names) < 2:
        raise InputError(f"{name}: the fold column {asked.column!r} needs at least two values.")
    if asked.test is None:
        text = f"cross-validation over the column {asked.column} ({len(names)} folds)"
        parts = {f"fold {value}": values == value for value in names}
        check_copies_together(corpus, group_copies(corpus), parts)
        splitting = each_in_turn(rows, recordings, outer, names.tolist(), text, spec)
        splitting.notes.extend(describe_untrained_classes(rows, values))
        return splitting

    def part(key: str, wanted: list[str]) -> Mask:
        if absent := [value for value in wanted if value.casefold() not in names]:
            raise InputError(
                f"{name}: `folds.{key}` is {absent[0]!r}, but column {asked.column!r} has only: "
                f"{', '.join(names)}."
            )
        return np.isin(values, [value.casefold() for value in wanted])

    test, dev = part("test", [asked.test]), part("dev", [asked.dev] if asked.dev else [])
    train = part("train", asked.train) if asked.train else ~test & ~dev
    trained = np.unique(values[train]).tolist()
    if (test & dev).any() or (train & (test | dev)).any() or not trained:
        raise InputError(f"{name}: `folds.train`, `dev` and `test` must be different values.")
    if not asked.train and (doubtful := list(filter(_SOUNDS_HELD_OUT.search, trained))):
        raise InputError(
            f"{name}: the rows named {some(doubtful)} would be trained on. Name those that "
            f"train in `folds.train`, from: {', '.join(trained)}."
        )
    sizes = ("+".join(trained), train), (asked.dev, dev), (asked.test, test)
    train_text, dev_text, test_text = (
        f"{value} ({counted(int(part.sum()), 'utterance')})" for value, part in sizes
    )
    is_blank = (
        (rows["label"] == "") if corpus.ratings is None else corpus.ratings.isna().any(axis=1)
    )
    train_part = {f"`train` ({'+'.join(trained)})": train}
    parts = train_part | ({f"`dev` ({asked.dev})": dev} if asked.dev else {})
    if not is_blank.any():
        test_part = {f"`test` ({asked.test})": test}
        check_copies_together(corpus, group_copies(corpus), parts | test_part)
        check_classes_present(corpus, test, parts)
        fitted = f"choosing on {dev_text}, refitting on it and" if asked.dev else "training on"
        text = f"a fixed split, {fitted} {train_text}, and testing on {test_text}"
        split = Split(train | dev, test, dev if asked.dev else None)
        return of_splits(rows, recordings, [split], [asked.test], text, spec)
    if not (asked.dev and is_blank[test].all()):
        raise InputError(
            f"{name}: {is_blank.sum()} of the {test.sum()} rows named {asked.test} have no label. "
            "To score them, label all. For a submission file, label none and name `folds.dev`."
        )
    check_copies_together(corpus, group_copies(corpus), parts)
    check_classes_present(corpus, dev, train_part)
    text = f"a fixed split, training on {train_text} and scoring {dev_text}"
    scored = of_splits(rows, recordings, [Split(train, dev)], [asked.dev], text, spec)
    note = (
        f"{test_text} has no labels, so the scores are those of {asked.dev}. submission.csv "
        f"has its predictions, by the configuration that is best on {asked.dev}, refitted "
        "on both parts."
    )
    others = int((~(train | dev | test)).sum())
    notes = [note, *_unused(others)]
    return Splitting(scored.folds, scored.names, text, scored.used, notes, test)


def _column_values(corpus: Corpus, asked: FoldSpec) -> np.ndarray:
    name, rows, column = corpus.name, corpus.rows, further_name(str(asked.column))
    column = column if column in rows else str(asked.column).strip().lower()
    if column not in rows:
        raise InputError(
            f"{name}: `folds.column` is {asked.column!r}, but the corpus has no such column. "
            f"It has: {', '.join(rows.columns.drop('digest'))}."
        )
    values = rows[column].fillna("").astype(str).str.strip().str.casefold()
    if (values == "").any():
        raise InputError(
            f"{name}: {rows['file'][values == ''].iloc[0]} has no value in the fold column "
            f"{column!r} ({(values == '').sum()} rows have none). Give every row a fold."
        )
    leaking = values.groupby(rows["digest"]).transform("nunique") > 1
    if leaking.any():
        raise InputError(
            f"{name}: the same recording is in two folds of column {column!r}, which would leak: "
            f"{', '.join(rows['file'][leaking][:6])}. Put copies in one fold, or remove them."
        )
    return values.to_numpy(str)


def _from_lists(corpus: Corpus, recordings: NDArray[np.str_], spec: Spec) -> Splitting:
    from features.tables.fold_lists import select_listed_rows

    asked, rows, copy_groups = spec.folds.files, corpus.rows, group_copies(corpus)
    splits, notes, tested = [], [], np.zeros(len(rows), bool)
    for number, lists in enumerate(
        _lists_in(Path(asked)) if isinstance(asked, str) else asked or (), 1
    ):
        train = select_listed_rows(corpus, lists.train)
        test = select_listed_rows(corpus, lists.test)
        dev = select_listed_rows(corpus, lists.dev) if lists.dev else None
        inner = np.zeros(len(rows), bool) if dev is None else dev
        for clash, fault in (
            (test & (train | inner), "also train"),
            (train & inner, "are in both `train` and `dev`"),
            (test & tested, "are tested in an earlier fold too"),
        ):
            if clash.any():
                raise InputError(
                    f"{lists.test}: {counted(int(clash.sum()), 'utterance')} of this fold {fault}, "
                    f"such as {rows['file'][clash].iloc[0]}. Give each one place."
                )
        training_parts = {f"`train` ({lists.train})": train}
        if dev is not None:
            training_parts[f"`dev` ({lists.dev})"] = dev
        check_copies_together(
            corpus, copy_groups, {**training_parts, f"`test` ({lists.test})": test}
        )
        check_classes_present(corpus, test, training_parts)
        tested |= test
        splits.append(Split(train | inner, test, dev))
        parts = {"train": train, "dev": inner, "test": test}
        sizes = ", ".join(f"{part.sum():,} {name}" for name, part in parts.items() if part.any())
        notes.append(f"Fold {number}: {sizes} ({Path(lists.test).name}).")
        # The lists are someone's benchmark, which must not be altered, so this is no error.
        if (copies := test & rows["digest"].isin(rows["digest"][train | inner]).to_numpy()).any():
            notes.append(f"In fold {number}, {some(rows['file'][copies])} also train, as copies.")
    names = [str(fold + 1) for fold in range(len(splits))]
    text = f"{counted(len(splits), 'fold')} from given lists"
    found = of_splits(rows, recordings, splits, names, text, spec)
    found.notes.extend(notes)
    return found


def _lists_in(folder: Path) -> list[FoldFiles]:
    """The lists in a folder of EmoBox, whose EMO-DB has a second set under nearly the same
    names."""
    trains = sorted(
        folder.expanduser().glob("fold_*/*_train_fold_*.jsonl"), key=lambda p: (len(str(p)), p)
    )
    if not trains:
        raise InputError(
            f"`folds.files`: {folder} has no fold_N/NAME_train_fold_N.jsonl. Give such a "
            "folder, or the lists themselves, as in [{train: train1.jsonl, test: test1.jsonl}]."
        )
    found = []
    for train in trains:
        test, dev = (
            train.with_name(train.name.replace("_train_", f"_{p}_")) for p in ("test", "valid")
        )
        found.append(
            FoldFiles(train=str(train), test=str(test), dev=str(dev) if dev.exists() else None)
        )
    return found
