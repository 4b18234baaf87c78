"""What would make a corpus's scores wrong or impossible, and what its user should know."""

from collections import defaultdict

import numpy as np
import pandas as pd

from features.corpus import utterance_name
from features.corpus.listing import WHERE, Listing
from features.corpus.raters import check_rater_rows
from features.corpus.source import CorpusSource
from features.errors import counted, some

# The largest sets of emotion categories in speech corpora have about this many.
MAX_NUMBERED_CLASSES = 20


def describe(rows: pd.DataFrame) -> list[str]:
    """Each row as messages name it: its file, after its place in the manifest if it has one."""
    return [
        where
        if where == file
        else ", ".join(filter(None, [where, utterance_name(file, start, end)]))
        for where, file, start, end in rows[[WHERE, "file", "start", "end"]].to_numpy()
    ]


def check_repeats(listing: Listing) -> None:
    rows = listing.rows.drop(index=check_rater_rows(listing))
    rows = rows[rows["digest"].duplicated(keep=False)]
    what = "recording" if listing.table is None else "feature vector"
    groups = defaultdict(list)
    for name, (digest, speaker, label) in zip(
        describe(rows), rows[["digest", "speaker", "label"]].to_numpy(), strict=True
    ):
        groups[digest].append((name, speaker, label))
    repeats = []
    for group in groups.values():
        names, speakers, labels = zip(*group, strict=True)
        for column, values in (("speakers", speakers), ("labels", labels)):
            if (count := len(set(values) - {""})) > 1:
                copies = "; ".join(map("{} ({})".format, names, values))
                has_files = listing.has_settings and (rows["file"] != "").all()
                listing.problems.append(
                    f"The same {what} is under {count} {column}, which would leak: {copies}. "
                    f"Correct that, or {'use `exclude_files`' if has_files else 'remove the rows'}."
                )
                break
        else:
            repeats.append(" = ".join(names))
    if repeats:
        within = " within a speaker" if (rows["speaker"] != "").any() else ""
        listing.notes.append(
            f"{counted(len(repeats), what)} repeated{within}, and kept: {some(repeats)}."
        )


def check_design(listing: Listing, source: CorpusSource, needs_speakers: bool) -> None:
    """Whether leaving a speaker out leaves something to learn from."""
    rows = listing.rows[listing.is_labelled()]
    speakers = sorted(set(rows["speaker"]) - {""})
    if len(speakers) == 1 and needs_speakers:
        listing.problems.append(
            f"There is only one speaker ({speakers[0]}). Each speaker is scored by a model trained "
            "on the others, so a sweep needs at least two speakers, and three for nested selection."
        )
    if rows.empty and len(listing.rows):
        listing.problems.append("No utterance has a label to learn from.")
    for target, ratings in listing.ratings().items():
        if ratings.nunique() == 1:
            listing.problems.append(f"Every rating of {target} is the same; a sweep needs two.")
    if not source.targets and (problem := _not_classes(rows["label"], listing, source)):
        listing.problems.append(problem)
    elif len(speakers) > 1:
        _note_design(listing, rows, speakers)


def _not_classes(labels: "pd.Series[str]", listing: Listing, source: CorpusSource) -> str | None:
    names = sorted(set(labels))
    if len(names) == 1:
        return f"There is only one class ({names[0]}); a sweep needs two."
    numbers = pd.to_numeric(pd.Series(names, dtype=str).str.replace(",", "."), errors="coerce")
    has_fractions = len(names) > 2 and (numbers % 1 > 0).any()
    is_chosen = source.classes or source.labels or not listing.has_settings
    if (
        numbers.notna().all()
        and not is_chosen
        and (has_fractions or len(names) > MAX_NUMBERED_CLASSES)
    ):
        return (
            f"The labels are {len(names)} different numbers ({some(names)}), like ratings. To "
            f"predict them as such, set `targets: [{listing.label_column}]`. "
            "If each is a class, list them under `classes`."
        )
    if len(names) == len(labels) > 20 or len(names) > max(100, len(labels) / 2):
        way = (
            "check the label's column or the pattern"
            if listing.has_settings
            else "give ratings as a DataFrame"
        )
        return (
            f"{len(labels)} utterances have {len(names)} different labels ({some(names)}). "
            f"Labels must be classes: {way}."
        )
    return None


def _note_design(listing: Listing, rows: pd.DataFrame, speakers: list[str]) -> None:
    if len(speakers) == 2:
        listing.notes.append(
            "With two speakers, a fold trains on one: nested selection has no inner loop."
        )
    has_unknown_speaker = rows["speaker"] == ""
    attributed = rows[~rows["label"].isin(rows["label"][has_unknown_speaker])]
    voices = attributed.groupby("label")["speaker"].unique()
    for label, (speaker,) in voices[voices.map(len) == 1].items():
        listing.notes.append(
            f"Only speaker {speaker} has the class '{label}'. It is never in training when it is "
            "tested, so its recall is 0 and UA is lower. `classes` or `labels` can leave it out."
        )
    if alone := rows["speaker"][~has_unknown_speaker].drop_duplicates(keep=False).tolist():
        listing.notes.append(
            f"{counted(len(alone), 'speaker')} with one utterance ({some(alone)}): such a fold "
            "scores 0 or 1, so prefer the pooled scores."
        )
    numbers = pd.Series(speakers).str.lstrip("0")
    if alike := np.array(speakers)[numbers.duplicated(keep=False)].tolist():
        listing.notes.append(
            f"Speakers {some(alike)} differ only in leading zeros and count as different people. "
            "If they are not, spell them alike, or their folds will leak."
        )
