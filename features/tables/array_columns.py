"""Columns that hold an array in each row, such as an embedding."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.corpus.columns import may_be_features
from features.corpus.source import CorpusSource
from features.errors import InputError
from features.tables.sheet import ROWS_TO_JUDGE_BY, Sheet

# How Python, NumPy and PyTorch print an array of floats.
PRINTED_ARRAY = re.compile(r"(?:\w+\()?\[[\[\s]*(?:np\.\w+\()?-?\d+\.\d*[\s,e)]")


class IrregularArrayError(Exception):
    """A list column does not hold one vector of a fixed length per row."""


def get_element_type(data_type: Any) -> Any:
    """Return the innermost type of a pyarrow list type, or any other type itself."""
    import pyarrow as pa

    while pa.types.is_nested(data_type) and hasattr(data_type, "value_type"):
        data_type = data_type.value_type
    return data_type


def stack_vectors(column: Any) -> NDArray[np.float32]:
    """Convert a pyarrow list column to shape (n_rows, n_features), without axes of length 1.

    A row that is null, empty or not of the usual length gives NaN.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    row_count = len(column)
    shape: list[int] = []
    row_indices = np.arange(row_count)
    while pa.types.is_nested(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        filled = lengths[lengths > 0]
        if len(filled) == 0:
            raise IrregularArrayError("it is empty")
        length = int(np.bincount(filled).argmax())
        if 2 * np.sum(filled == length) <= len(filled):
            raise IrregularArrayError(f"its lengths vary from {filled.min()} to {filled.max()}")
        is_complete = (lengths == length).reshape(len(row_indices), -1).all(axis=1)
        column = pc.list_flatten(column.filter(np.repeat(is_complete, math.prod(shape))))
        row_indices = row_indices[is_complete]
        shape.append(length)
    if sum(length > 1 for length in shape) > 1:
        raise IrregularArrayError(f"each row has the shape {tuple(shape)}")
    matrix = np.full((row_count, max(shape)), np.nan, np.float32)
    matrix[row_indices] = column.to_numpy().reshape(len(row_indices), max(shape))
    return matrix


def check_array_columns(path: Path, sheet: Sheet, source: CorpusSource) -> None:
    """Raise InputError if a feature table has a float array column that cannot be features."""
    reasons = dict(sheet.irregular_arrays)
    for index in sheet.texts.keys() & may_be_features(sheet.header, source):
        if any(map(PRINTED_ARRAY.match, sheet.texts[index][:ROWS_TO_JUDGE_BY])):
            reasons[sheet.header[index]] = "its cells are arrays as text, or nested arrays"
    for name, reason in reasons.items():
        raise InputError(
            f"{path}: the column '{name}' cannot be used as features, because {reason}. Save one "
            "vector per row, such as the mean over time, as a list column in Parquet or as one "
            f"column per value. To leave it out, set `ignore_columns: ['{name}']`."
        )
