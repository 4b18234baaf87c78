"""The CSV of predictions, and how an earlier one is told from other files."""

import csv
import re
from pathlib import Path

import pandas as pd

from features.files import check_replaceable
from features.spreadsheet import inert, original

_OUR_COLUMN = re.compile(
    r"(score_|p_|truth_).*|variant|unusual|in_training|start|end|pause|channel|truth", re.DOTALL
)


def as_csv(table: pd.DataFrame) -> str:
    text = {name: table[name].map(inert) for name in table.select_dtypes(exclude=["number", bool])}
    safe = table.assign(**{str(name): cells for name, cells in text.items()})
    return safe.rename(columns=inert).to_csv(index=False, lineterminator="\n")


def check_csv(file: Path) -> None:
    check_replaceable(file, _holds_predictions, "a table of predictions")


def _holds_predictions(file: Path) -> bool:
    """A manifest also begins with `file,label`, and a column that a user added is their work."""
    with file.open(encoding="utf-8", newline="") as opened:
        names = next(csv.reader([opened.readline(csv.field_size_limit())]))
        first = next(csv.reader([opened.readline(csv.field_size_limit())]), [])
    if names[:2] == ["file", "label"]:
        label = original(first[1]) if len(first) > 1 else ""
        is_marked = f"score_{label}" in names or (not label and "pause" in names)
        further = names[2:]
    else:  # Ratings have the columns before this one, under any names.
        is_marked = names[:1] == ["file"] and "unusual" in names
        further = names[names.index("unusual") :] if is_marked else []
    return is_marked and all(map(_OUR_COLUMN.fullmatch, further))
