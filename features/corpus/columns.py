"""What a table's columns mean, judged by their names."""

import fnmatch
import re
from collections.abc import Iterable, Sequence

from features.corpus.source import CorpusSource, Role


def _with_units(*names: str) -> tuple[str, ...]:
    return tuple(name + unit for unit in ("", "s", "sec", "seconds", "ms") for name in names)


# In order of preference, and as `plain` spells them.
ALIASES: dict[Role, tuple[str, ...]] = {
    "file": (
        *("file", "path", "filepath", "filename", "audiopath", "audiofile", "wavpath", "wavfile"),
        *("audiofilepath", "audio", "wav", "name"),
    ),
    "speaker": ("speaker", "speakerid", "spk", "spkid", "spkrid", "actor", "subject"),
    "label": ("label", "emotion", "class", "emoclass", "emo"),
    "start": _with_units("start", "starttime", "begin", "begintime"),
    "end": _with_units("end", "endtime", "stop", "stoptime"),
}
# These count only in a manifest of audio. In a feature table, they may be features.
CLIP_ALIASES: dict[Role, tuple[str, ...]] = {
    "start": _with_units("onset", "offset"),
    "end": _with_units("offset"),
    "duration": _with_units("duration", "dur"),
    "channel": ("channel", "channelid"),
}
RATING_ALIASES = {
    "arousal": ("activation", "emoact", "act", "aro"),
    "activation": ("arousal", "emoact", "act"),
    "valence": ("emoval", "val"),
    "dominance": ("emodom", "dom"),
}
RATING_WORDS = {
    *("valence", "arousal", "dominance", "activation", "aro", "naturalness", "emotion", "label"),
    *("rating", "ratings", "rater", "raters", "annotator", "annotators", "judge", "listener"),
    *("vote", "votes", "agreement"),
}

# Bookkeeping, ratings, and other forms of the speaker or label: numbers that are not features.
NOT_FEATURES = re.compile(
    r"frametime|frameindex|index|indexlevel\d+|unnamed\d*|id|no|nr|row|fold|split|partition"
    r"|session|gender|sex|age|target|channel|participant"
    r"|valence|arousal|activation|dominance|emo(act|val|dom)"
    r"|(speaker|spk|actor|subject|participant|label|emotion|class|utterance|utt|dialog|dialogue)"
    r"(id|idx|index|code|num|number)"
    + "".join(f"|{alias}" for aliases in ALIASES.values() for alias in aliases)
)


def plain(name: str) -> str:
    """A column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def words(name: str) -> list[str]:
    """The words of a name such as `EmoAct_mean2`, in lower case."""
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def strip_list_index(name: str) -> str:
    """Return the list column's name for an element such as `embedding[3]`, or else `name`."""
    return re.sub(r"\[\d+\]$", "", name)


def is_among(name: str, patterns: Iterable[str]) -> bool:
    """Whether a name, or its list column, is one of the patterns, literally or by wildcards."""
    return any(
        spelling == pattern or fnmatch.fnmatchcase(spelling, pattern)
        for pattern in map(str.casefold, patterns)
        for spelling in (name.casefold(), strip_list_index(name.casefold()))
    )


def find_roles(header: Sequence[str], source: CorpusSource, clips: bool = False) -> dict[Role, int]:
    """The position of each of our columns that the header has. `clips` adds a manifest's."""
    positions = _positions(header)
    roles = {
        role: positions[plain(name)]
        for role, name in source.columns.items()
        if name and plain(name) in positions
    }
    settled = {*roles, *(role for role, name in source.columns.items() if not name)}
    if "start" in settled - roles.keys():
        settled |= {"end", "duration"}
    targets = find_targets(header, source).values()
    for role, aliases in [*ALIASES.items(), *(CLIP_ALIASES.items() if clips else ())]:
        taken = [*roles.values(), *targets]
        free = [positions[a] for a in aliases if a in positions and positions[a] not in taken]
        # An offset is where an utterance ends only if an onset is where it starts.
        if aliases is CLIP_ALIASES["end"] and not any(n.startswith("onset") for n in positions):
            continue
        if free and role not in settled:
            roles[role] = free[0]
            settled.add(role)
    return roles


def find_targets(header: Sequence[str], source: CorpusSource) -> dict[str, int]:
    """The position of each of the source's `targets` that the header has."""
    positions = _positions(header) if source.targets else {}
    return {
        target: positions[name]
        for target in source.targets
        for name in reversed((plain(target), *RATING_ALIASES.get(plain(target), ())))
        if name in positions
    }


def may_be_features(header: Sequence[str], source: CorpusSource) -> list[int]:
    """The positions of the columns that are features if they hold numbers."""
    taken = {*find_roles(header, source).values(), *find_targets(header, source).values()}
    return [
        position
        for position, name in enumerate(header)
        if name
        and position not in taken
        and (not NOT_FEATURES.fullmatch(plain(name)) or is_among(name, source.keep_columns))
        and not is_among(name, source.ignore_columns)
    ]


def further_name(name: str) -> str:
    """What a user's own column is called in `Corpus.rows`."""
    return " ".join(name.lower().split())


def _positions(header: Sequence[str]) -> dict[str, int]:
    return {plain(name): position for position, name in reversed(list(enumerate(header)))}
