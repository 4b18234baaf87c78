"""From a listing to a checked corpus."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from features.corpus import Corpus, checks, missing_values, screening
from features.corpus.columns import find_targets, further_name
from features.corpus.digests import compute_vector_digest
from features.corpus.leakage import check_leakage
from features.corpus.listing import CHANNEL, FAULT, RATING, WHERE, Listing, folded, stem
from features.corpus.multi_labels import mark_multi_labels
from features.corpus.probing import Probe, probe_all
from features.corpus.selection import select
from features.corpus.source import CorpusSource
from features.decoding import BEYOND_THE_END
from features.errors import InputError, bulleted, counted, some
from features.parallel import Progress

SECONDS, RATE = "Seconds", "Rate"
MAX_PROBLEMS_SHOWN = 200
# What corpora write where nobody knows who spoke.
UNKNOWN_SPEAKERS = frozenset(
    {"unknown", "unk", "unknownspeaker", "unidentified", "undefined", "none", "-1"}
)


@dataclass(frozen=True)
class Needs:
    """What a corpus is loaded for."""

    sweep: bool = True
    """Without it, speakers and labels may be anything, and a manifest keeps its order."""
    speakers: bool = True
    unlabelled: tuple[str, str] | None = None
    """A column and a value that mark the rows which may lack their label or ratings."""
    audio: bool = True
    """Without it, no recording is opened, and their digests are empty."""


@dataclass(frozen=True)
class Inspection:
    """The usable part of a corpus, and everything that is wrong with the rest."""

    corpus: Corpus
    problems: list[str]
    advice: list[str]
    seconds: "pd.Series[float]"
    rates: "pd.Series[int]"

    def checked(self) -> Corpus:
        if self.problems:
            shown = self.problems[:MAX_PROBLEMS_SHOWN]
            if more := len(self.problems) - len(shown):
                shown.append(f"and {more:,} more")
            heading = f"{self.corpus.name} has {counted(len(self.problems), 'problem')}:"
            raise InputError("\n".join([heading, bulleted(shown), *self.advice]))
        return self.corpus


def inspect_listing(
    name: str, listing: Listing, source: CorpusSource, needs: Needs, progress: Progress | None
) -> Inspection:
    if listing.table is not None and needs.sweep:
        screening.drop_counters(listing, source)
    is_test = _find_test_rows(listing, needs)
    if not source.targets:
        missing_values.clear_missing_labels(listing, source, is_test, needs.sweep)
    select(listing, source)
    is_test = is_test.loc[listing.rows.index]
    _use_ratings(name, listing, source, needs)
    missing_values.clear_missing_ratings(listing, source, is_test, needs.sweep)
    if listing.table is not None and needs.sweep:
        missing_values.mark_missing_features(listing, source)
    if source.channel is not None:
        listing.rows[CHANNEL] = listing.rows[CHANNEL].fillna(source.channel)
    if needs.sweep:
        _require_speakers_and_labels(name, listing, source, needs, ~is_test)
        mark_multi_labels(listing, source)
    _probe(listing, needs, progress)
    faulty = listing.rows[listing.rows[FAULT] != ""]
    listing.rows = listing.rows.drop(index=faulty.index)
    if listing.has_settings and (needs.sweep or listing.kind not in ("manifest", "table")):
        listing.rows = _in_canonical_order(listing.rows)
    elif listing.table is not None:
        # Its rows may have no names, so their places are what identifies them.
        files = listing.rows["file"]
        listing.rows["file"] = files.where(files != "", listing.rows[WHERE])
    if needs.sweep:
        checks.check_repeats(listing)
        checks.check_design(listing, source, needs.speakers)
        if listing.table is not None:
            check_leakage(listing, source)

    faults = list(map("{}: {}".format, checks.describe(faulty), faulty[FAULT]))
    skipped, advice = [], []
    if faults and source.skip_bad and len(listing.rows):
        skipped, faults = faults, []
        listing.notes.append(f"Skipped {counted(len(skipped), 'bad utterance')}: {some(skipped)}.")
        if lost := _lost_classes(listing, faulty):
            listing.notes.append(f"That leaves no utterance of {some(lost)}.")
    elif faults:
        advice = _advice(listing, faulty, offer_skipping=needs.audio and listing.has_settings)
    if listing.rows.empty:
        listing.problems.append("No utterance is left to use.")
        advice = [*listing.notes, *advice]

    rows = listing.rows
    internal = [WHERE, FAULT, CHANNEL, SECONDS, RATE, *rows.filter(like=RATING).columns]
    is_whole = rows.index.equals(pd.RangeIndex(0 if listing.table is None else len(listing.table)))
    ratings = listing.ratings().reset_index(drop=True)
    corpus = Corpus(
        name,
        rows.drop(columns=internal).reset_index(drop=True),
        listing.kind,
        listing.root.absolute(),
        listing.notes,
        skipped,
        listing.table if listing.table is None or is_whole else listing.table[rows.index],
        listing.table_columns,
        ratings if len(ratings.columns) else None,
        rows[CHANNEL].to_numpy(float) if rows[CHANNEL].notna().any() else None,
        [*listing.dropped, *faulty["file"]],
        source,
    )
    return Inspection(corpus, listing.problems + faults, advice, rows[SECONDS], rows[RATE])


def _use_ratings(name: str, listing: Listing, source: CorpusSource, needs: Needs) -> None:
    """Keep the ratings that `targets` names, under those names, in place of the labels."""
    offered = listing.ratings()
    found = find_targets(list(offered.columns), source)
    if needs.sweep and (absent := [target for target in source.targets if target not in found]):
        there = f"It has {some(offered.columns, 12)}." if len(offered.columns) else ""
        raise InputError(
            f"{name} has no ratings of {some(absent)}, which `targets` names. "
            f"{listing.contents or there}".strip()
        )
    rows = listing.rows.drop(columns=[RATING + column for column in offered.columns])
    for target in source.targets if found else ():
        rows[RATING + target] = offered.iloc[:, found[target]] if target in found else np.nan
    listing.rows = rows.assign(label="") if source.targets else rows


def _find_test_rows(listing: Listing, needs: Needs) -> "pd.Series[bool]":
    """Return a mask of the rows that `needs.unlabelled` allows to lack their label or ratings."""
    rows = listing.rows
    if needs.unlabelled and (column := further_name(needs.unlabelled[0])) in rows:
        return rows[column].astype(str).map(folded) == folded(needs.unlabelled[1])
    return pd.Series(False, rows.index)


def _require_speakers_and_labels(
    name: str, listing: Listing, source: CorpusSource, needs: Needs, required: "pd.Series[bool]"
) -> None:
    """Stop if there are none at all, and mark the rows that lack theirs."""
    rows = listing.rows
    if rows.empty:
        return
    nameless = rows["speaker"] == ""
    absent = {
        "speaker": needs.speakers and nameless.all(),
        "label": not source.targets and (rows["label"] == "").all(),
    }
    if any(absent.values()) and (rows[FAULT] == "").any():
        raise InputError(_lacking(name, listing, [role for role in absent if absent[role]]))

    unknown = rows["speaker"].map(folded).isin(UNKNOWN_SPEAKERS)
    if needs.speakers:
        listing.mark(nameless, "it has no speaker")
        listing.mark(unknown, "its speaker, '" + rows["speaker"] + "', may be anyone")
    elif lacking := int(((nameless | unknown) & (rows[FAULT] == "")).sum()):
        listing.notes.append(f"The speakers of {counted(lacking, 'utterance')} are not known.")
        rows["speaker"] = rows["speaker"].mask(unknown, "")

    for target, ratings in listing.ratings().items():
        listing.mark(required & ratings.isna(), f"it has no rating of {target}")
    if not source.targets:
        listing.mark(required & (rows["label"] == ""), "it has no label")


def _lacking(name: str, listing: Listing, roles: list[str]) -> str:
    lines = [f"{listing.contents} {name} has no {' and no '.join(roles)}.".strip()]
    if not listing.has_settings:
        return f"{lines[0]} Give `{roles[0]}s`."
    if listing.kind != "pattern":
        lines.append(f"Name the column: `columns: {{{roles[0]}: YOUR_COLUMN}}`.")
    example = "{speaker}_*.wav" if roles == ["speaker"] else "{label}/{speaker}_*.wav"
    lines.append(f"If the files' names tell, give a pattern such as `pattern: '{example}'`.")
    if listing.table is not None:
        lines.append("Or give a `manifest` with the columns file, speaker and label.")
    if "label" in roles:
        lines.append("To predict ratings, name their columns: `targets: [arousal, valence]`.")
    if "speaker" in roles:
        lines.append(
            "Or choose folds that need no speakers, such as `folds: {column: split, test: test}` "
            "or `folds: stratified`. Their scores are not known to be speaker-independent."
        )
    return "\n".join(lines)


def _probe(listing: Listing, needs: Needs, progress: Progress | None) -> None:
    """Add each row's digest, duration and sample rate, and any fault of its audio."""
    rows = listing.rows
    sound = rows[rows[FAULT] == ""]
    if listing.table is not None:
        vectors = (listing.table[position] for position in sound.index)
        probes = [Probe(compute_vector_digest(vector)) for vector in vectors]
    elif needs.audio:
        columns = (sound[key].tolist() for key in ("file", "start", "end", CHANNEL))
        probes = probe_all(listing.root, list(zip(*columns, strict=True)), progress)
    else:
        probes = [Probe()] * len(sound)
    found = pd.DataFrame(probes, sound.index, ["digest", SECONDS, RATE, FAULT])
    rows.loc[sound.index, FAULT] = found.pop(FAULT).astype(str)
    listing.rows = rows.assign(**{column: found[column] for column in found.columns})


def _lost_classes(listing: Listing, faulty: pd.DataFrame) -> list[str]:
    return sorted(set(faulty["label"]) - set(listing.rows["label"]) - {""})


def _advice(listing: Listing, faulty: pd.DataFrame, offer_skipping: bool) -> list[str]:
    """Ways out for the faulty rows. Skipping is one only if the corpus stays what it is."""
    advice = list(listing.advice)
    if not offer_skipping:
        return advice
    if listing.kind == "manifest" and faulty[FAULT].str.endswith(BEYOND_THE_END).any():
        advice.append(
            "If the files are already cut, and the times are places in a longer recording, "
            "ignore them: `columns: {start: null, end: null}`."
        )
    if unknown := sorted({s for s in faulty["speaker"] if folded(s) in UNKNOWN_SPEAKERS}):
        advice.append(
            "An unknown speaker could also be in training, so cannot be held out. "
            f"To leave those utterances out, set `exclude_speakers: {unknown}`."
        )
    elif len(listing.rows) and (lost := _lost_classes(listing, faulty)):
        advice.append(f"No usable utterance is left of {some(lost)}.")
    elif len(faulty) < len(listing.rows):
        advice.append("To go on without the bad utterances, set `skip_bad: true` for this corpus.")
    return advice


def _in_canonical_order(rows: pd.DataFrame) -> pd.DataFrame:
    """By speaker and name, which a folder, its manifest and its feature table have in common."""
    keys = pd.DataFrame(
        {
            # A spreadsheet turns 03 into 3, which must still come before 10.
            "padded": [speaker.casefold().zfill(20) for speaker in rows["speaker"].tolist()],
            "speaker": rows["speaker"],
            "name": [stem(file).casefold() for file in rows["file"].tolist()],
            "start": np.nan_to_num(rows["start"]),
            **{column: rows[column] for column in ("end", "file", "digest")},
        },
        index=rows.index,
    )
    return rows.loc[keys.sort_values(list(keys.columns)).index]
