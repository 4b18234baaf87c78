"""A table of any format, split into its text and its numbers."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from features.corpus.columns import may_be_features
from features.corpus.listing import MAX_UTTERANCES, MISSING
from features.corpus.source import CorpusSource
from features.errors import InputError, counted
from features.tables import cells

MAX_COLUMNS = 100_000
MAX_VALUES = 1_000_000_000
MAX_BYTES = 16 * 10**9

# The smallest standard set, GeMAPS, has 62 features; no manifest has as many numeric columns.
SURELY_FEATURES = 60
ROWS_TO_JUDGE_BY = 20

Row = tuple[int, Sequence[str]]
"""A row's number, as its user's editor shows it, and its cells."""


@dataclass
class Sheet:
    header: list[str]
    row_numbers: list[int]
    texts: dict[int, list[str]]
    """Columns by position. In a table that may be a manifest, the numeric ones are here too."""
    numbers: NDArray[np.float32]
    number_names: list[str]
    faults: dict[int, str] = field(default_factory=dict)
    """By the row's position."""
    notes: list[str] = field(default_factory=list)
    is_for_features: bool = False
    """Whether the format, ARFF or npz, is one that nobody writes a manifest in."""
    audio_folder: Path | None = None
    """Where the recordings are, if they came inside the table."""
    unused_arrays: list[str] = field(default_factory=list)
    """Descriptions of the arrays that are neither features nor text."""
    irregular_arrays: dict[str, str] = field(default_factory=dict)
    """Why each float array column that holds no feature vector per row does not, by its name."""


def check_size(path: Path, rows: int = 0, columns: int = 0, size: int = 0) -> None:
    for amount, limit, unit in (
        (rows, MAX_UTTERANCES, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_VALUES, "values"),
        (size, MAX_BYTES, "bytes"),
    ):
        if amount > limit:
            raise InputError(f"{path} has over {limit:,} {unit}, the limit for a table.")


def text_positions(width: int, numeric: list[int]) -> list[int]:
    return sorted(set(range(width)) - set(numeric if len(numeric) >= SURELY_FEATURES else ()))


def from_rows(
    path: Path, header: Sequence[str], rows: Iterable[Row], source: CorpusSource
) -> Sheet:
    """Gather the rows under a header, holding only one row of a wide table as text at a time."""
    names = [cells.tidy(name) for name in header]
    width = len(names)
    check_size(path, columns=width)
    # Files that were joined end to end repeat their header.
    rows = ((n, row) for n, row in rows if row != header and any(map(str.strip, row)))
    first = list(islice(rows, ROWS_TO_JUDGE_BY))
    numeric = [
        position
        for position in may_be_features(names, source)
        if _is_numeric(row[position] for _, row in first if position < len(row))
    ]
    texts: dict[int, list[str]] = {position: [] for position in text_positions(width, numeric)}
    row_numbers, values, faults = [], bytearray(), {}
    for index, (row_number, row) in enumerate(chain(first, rows)):
        check_size(path, index + 1, width)
        if any(map(str.strip, row[width:])):
            faults[index] = (
                f"it has {counted(len(row), 'cell')} under a header of {width}. "
                "Put quotes round values that hold the separator"
            )
        row = [*row, *[""] * (width - len(row))]
        row_numbers.append(row_number)
        for position, column in texts.items():
            column.append(cells.tidy(row[position]))
        if numeric:
            values += cells.numbers([row[position] for position in numeric]).tobytes()
    matrix = np.frombuffer(values, np.float32).reshape(len(row_numbers), len(numeric))
    return Sheet(names, row_numbers, texts, matrix, [names[i] for i in numeric], faults)


def _is_numeric(column: Iterable[str]) -> bool:
    """Most cells decide, so that a stray word or gap is reported and costs no feature."""
    votes = 0
    for cell in column:
        if not math.isnan(cells.number(cell)) or cells.NUMBER_LIKE.fullmatch(cell.strip()):
            votes += 1
        elif cell.strip().casefold() not in MISSING:
            votes -= 1
        if votes > 2:
            break
    return votes > 0
