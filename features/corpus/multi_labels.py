"""Label cells that hold several classes, such as `anger;neutral`."""

import re
from collections import defaultdict

from features.corpus.listing import Listing, folded
from features.corpus.source import CorpusSource

# These never occur in a class's name. The others may, as in `Freude/Erfolg` or `low, positive`.
LIST_SEPARATOR = re.compile(r"[;|]")
SEPARATOR = re.compile(r"[;|,/+&]|\sand\s")
LIST_SYNTAX = "[](){}'\""


def mark_multi_labels(listing: Listing, source: CorpusSource) -> None:
    """Mark the rows with several labels as faulty, unless the source declares that a class."""
    labels = listing.rows["label"]
    declared = {folded(name or "") for name in (*(source.classes or ()), *source.labels.values())}
    multi_labels = [
        label for label in _find_multi_labels(set(labels)) if folded(label) not in declared
    ]
    if not multi_labels:
        return
    has_several = labels.isin(multi_labels)
    listing.mark(has_several, "its label, '" + labels + "', names several classes")
    listing.rows["label"] = labels.mask(has_several, "")
    if listing.has_settings:
        listing.advice.append(
            "An utterance needs one label. Choose one in the table, or with "
            f"`labels: {{{multi_labels[0]!r}: CLASS}}`, where null leaves it out. If such a label "
            "is a class of its own, list all classes under `classes`."
        )
    else:
        listing.advice.append(
            "An utterance needs one label. Choose one or remove the row. If such a label is a "
            "class of its own, name it without the separator."
        )


def _find_multi_labels(labels: set[str]) -> list[str]:
    """Return the labels with a list separator, or with a part that is itself a class."""
    parts = {label: _split_label(label) for label in sorted(labels)}
    classes = {names[0] for names in parts.values() if len(names) == 1}
    # Votes may come in any order. The parts of a compound class name keep their positions.
    positions = defaultdict(set)
    for names in parts.values():
        for position, name in enumerate(names):
            positions[name].add(position)
    return [
        label
        for label, names in parts.items()
        if len(names) > 1
        and (
            LIST_SEPARATOR.search(label)
            or any(name in classes or len(positions[name]) > 1 for name in names)
        )
    ]


def _split_label(label: str) -> list[str]:
    names = (folded(part).strip(LIST_SYNTAX) for part in SEPARATOR.split(label))
    return list(filter(None, names))
