"""SmartKom: turns cut from session recordings by their BAS Partitur files."""

import re
import unicodedata
from collections import Counter
from typing import Any, NamedTuple

from features.corpus.listing import FAULT, Listing, stem
from features.corpus.source import CorpusSource
from features.errors import counted
from features.layouts.tree import Tree

PARTITUR = re.compile(r"(?P<session>\w\d{3}_\w{2})_(?P<speaker>[a-z]{3})", re.IGNORECASE)
SYSTEM = "SMA"
TICKS_PER_SECOND = 16_000

LABELS = {
    "neutral": "neutral",
    "freude": "joy",
    "uberlegen": "pondering",
    "ratlosigkeit": "helplessness",
    "arger": "anger",
    "uberraschung": "surprise",
    "restklasse": "unidentifiable",
}


class Span(NamedTuple):
    begin: int
    end: int
    text: str


def smartkom(tree: Tree, source: CorpusSource) -> Listing | None:
    names = {file: PARTITUR.fullmatch(stem(file)) for file in tree.ending(".par")}
    users = {
        file: name for file, name in names.items() if name and name["speaker"].upper() != SYSTEM
    }
    if not users:
        return None
    # A recording's last letter names its microphone, and not every microphone hears the user.
    recordings = {stem(file).lower(): file for file in reversed(tree.audio)}
    recorded = {name[:-1] for name in recordings}
    records: list[dict[str, Any]] = []
    incomplete, unheard, problems, unlabelled = [], [], [], 0
    for file, name in users.items():
        try:
            turns, states = read_tiers((tree.root / file).read_text(encoding="latin-1"))
        except ValueError as error:
            problems.append(f"{file}, {error}")
            continue
        if not (turns and states):
            incomplete.append(file)
            continue
        recording = name["session"] + source.microphone
        if recording.lower() not in recordings and name["session"].lower() in recorded:
            unheard.append(file)
            continue
        expected = file.replace(f"{name[0]}.par", f"{recording}.wav")
        for turn in turns:
            if (state := longest_state(turn, states)) is None:
                unlabelled += 1
                continue
            label = LABELS.get(_first_word(state), "")
            records.append(
                {
                    "file": recordings.get(recording.lower(), expected),
                    "speaker": name["speaker"],
                    "label": label,
                    "start": turn.begin / TICKS_PER_SECOND,
                    "end": turn.end / TICKS_PER_SECOND,
                    "session": name["session"],
                    FAULT: "" if label else f"{state} in {file} is not a user state of SmartKom",
                }
            )
    listing = Listing.of("smartkom", tree.root, records)
    listing.problems += problems
    listing.left_out(incomplete, "without turns (TRN) or user states (USH)")
    listing.left_out(
        unheard, f"without microphone {source.microphone} (`microphone` chooses another)"
    )
    if unlabelled:
        listing.notes.append(f"Left out {counted(unlabelled, 'turn')} that no user state covers.")
    return listing


def read_tiers(text: str) -> tuple[list[Span], list[Span]]:
    """A Partitur's turns and user states."""
    tiers: dict[str, list[Span]] = {"TRN:": [], "USH:": []}
    for number, line in enumerate(text.split("\n"), start=1):
        if line[:4] in tiers:
            if not (fields := re.match(r"\s*(\d+)\s+(\d+)\s+(\S+)", line[4:])):
                raise ValueError(
                    f"line {number}: {line[:4]} needs a begin, a duration and a value."
                )
            begin = int(fields[1])
            tiers[line[:4]].append(Span(begin, begin + int(fields[2]), fields[3]))
    return tiers["TRN:"], tiers["USH:"]


def longest_state(turn: Span, states: list[Span]) -> str | None:
    """The state that covers most of a turn, in all its stretches; of equals, the first."""
    cover: Counter[str] = Counter()
    for state in states:
        if (overlap := min(turn.end, state.end) - max(turn.begin, state.begin)) > 0:
            cover[state.text.replace('"', "")] += overlap
    return cover.most_common(1)[0][0] if cover else None


def _first_word(state: str) -> str:
    letters = unicodedata.normalize("NFKD", state).encode("ascii", "ignore").decode()
    return letters.partition("/")[0].lower()
