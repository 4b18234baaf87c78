"""Any folder, through a pattern such as `{label}/{speaker}_*.wav`."""

import re
import unicodedata

from features.corpus.listing import DEFAULTS, Listing
from features.errors import InputError, bulleted
from features.layouts.tree import Tree

TOKEN = re.compile(r"\{(?P<field>\w+)(?::(?P<width>[1-9]\d?))?\}|\*\*/|\*+|.", re.DOTALL)
WILDCARDS = {"**/": "(?:[^/]+/)*?", "?": "[^/]"}
MAX_OPEN_ENDED = 12

HELP = (
    "A pattern such as '{label}/{speaker}_*.wav' describes the end of each path: {speaker} and "
    "{label} stand for their text, {speaker:2} for exactly two characters, * for any text within "
    "a name, ? for one character and **/ for any folders."
)


def compile_pattern(pattern: str, greedy: bool = False) -> re.Pattern[str]:
    """An expression to search paths with. Fields take the least text that fits, or the most."""
    pattern = unicodedata.normalize("NFC", pattern).replace("\\", "/").removeprefix("./")
    lazy = "" if greedy else "?"
    parts, fields = [], set()
    for token in TOKEN.finditer(pattern):
        if name := (token["field"] or "").lower():
            name = "label" if name == "emotion" else name
            length = f"{{{token['width']}}}" if token["width"] else f"+{lazy}"
            if not name.isidentifier() or name in DEFAULTS.keys() - {"speaker", "label"}:
                raise InputError(f"The pattern '{pattern}' cannot have a field {token[0]}. {HELP}")
            parts.append(f"(?P={name})" if name in fields else f"(?P<{name}>[^/]{length})")
            fields.add(name)
        elif set(token[0]) == {"*"}:
            parts.append(f"[^/]*{lazy}")
        else:
            parts.append(WILDCARDS.get(token[0]) or re.escape(token[0]))
    if not fields:
        raise InputError(f"The pattern '{pattern}' lacks {{speaker}} and {{label}}. {HELP}")
    if len(fields) + pattern.count("*") > MAX_OPEN_ENDED:
        raise InputError(f"The pattern '{pattern}' has over {MAX_OPEN_ENDED} fields and stars.")
    return re.compile(f"(?:^|(?<=/)){''.join(parts)}$", re.IGNORECASE)


def by_pattern(tree: Tree, pattern: str, files: list[str], strays_stay: bool = False) -> Listing:
    """With `strays_stay`, the caller reports the files that do not fit."""
    shortest, longest = compile_pattern(pattern), compile_pattern(pattern, greedy=True)
    records, strays, ambiguous = [], [], []
    for file in files:
        path = unicodedata.normalize("NFC", file)
        if match := shortest.search(path):
            records.append({"file": file, **match.groupdict()})
            if (other := longest.search(path)) and other.groups() != match.groups():
                ambiguous.append(match)
        else:
            strays.append(file)
    if not records:
        raise InputError(
            f"No file in {tree.root} fits the pattern '{pattern}'. Its paths look like:\n"
            f"{examples(files or tree.files)}\n{HELP}"
        )
    listing = Listing.of("pattern", tree.root, records)
    listing.contents = f"The pattern is '{pattern}'."
    listing.left_out([] if strays_stay else strays, "not fitting the pattern")
    if ambiguous:
        first = ambiguous[0]
        fields = " and ".join(f"{name} '{value}'" for name, value in first.groupdict().items())
        listing.notes.append(
            f"The pattern fits {len(ambiguous)} of the paths in more than one way, and each field "
            f"takes the least text: {first.string} is {fields}."
        )
    return listing


def examples(files: list[str]) -> str:
    """A few paths from all over a sorted list."""
    return bulleted(files[:: max(1, len(files) // 5)][:6])
