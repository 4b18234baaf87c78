"""The text, numbers and times in a table's cells."""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from features.corpus.listing import MISSING
from features.spreadsheet import original

CLOCK = re.compile(r"(?:(\d+) days?,? )?(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)")
# Also numbers that are not read, such as 1,234.5 or (3): they are reported, not taken for text.
NUMBER_LIKE = re.compile(r"[(+\-]?\d[\d.,'\s]*[)%\-]?")
MAYBE_THOUSANDS = re.compile(r"\s*[+\-]?[1-9]\d{0,2}[.,]\d{3}\s*")


def tidy(cell: str) -> str:
    """Without stray spaces, the quotes that openSMILE adds, and the mark of `inert`."""
    cell = cell.strip().strip("\ufeff\u200b").strip()
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return cell[1:-1].strip()
    return original(cell)


def number(cell: str) -> float:
    """A number with a decimal point or a decimal comma, or NaN."""
    try:
        return float(tidy(cell).replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return math.nan


def numbers(cells: Sequence[str]) -> NDArray[np.float32]:
    """A row's numbers. Where it uses both points and commas, 1,234 is ambiguous and gives NaN."""
    whole = "".join(cells)
    if "," in whole and "." in whole:
        cells = ["" if MAYBE_THOUSANDS.fullmatch(cell) else cell for cell in cells]
    if "," in whole:
        cells = [cell.replace(",", ".") for cell in cells]
    with np.errstate(over="ignore"):
        try:
            return np.fromiter(map(float, cells), np.float32, len(cells))
        except ValueError:
            return np.fromiter(map(number, cells), np.float32, len(cells))


def seconds(cell: str, per_second: int = 1) -> float | None:
    """Seconds from `1.5`, `1,5`, `0:01.5` or `0 days 00:00:01.5`; NaN if empty; else None."""
    if cell.casefold() in MISSING:
        return math.nan
    # pandas writes no clock if every time in a column is a whole day, as 0 is.
    if clock := CLOCK.fullmatch(f"{cell} 0:00" if cell.endswith(" days") else cell):
        days, hours, minutes = (int(part or 0) for part in clock.groups()[:3])
        return ((days * 24 + hours) * 60 + minutes) * 60 + number(clock[4])
    value = number(cell.removesuffix("s")) / per_second
    return value if math.isfinite(value) else None
