"""A corpus from arrays or DataFrames that are already in memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from features.corpus import Corpus
from features.corpus.columns import further_name, may_be_features
from features.corpus.inspection import Needs, inspect_listing
from features.corpus.listing import DEFAULTS, MISSING, RATING, WHERE, Listing, text
from features.corpus.source import CorpusSource
from features.errors import InputError, counted, some


def corpus_from_arrays(
    name: str,
    X: Any,
    labels: Any,
    speakers: Any = None,
    columns: Any = None,
    unlabelled: tuple[str, str] | None = None,
    needs_speakers: bool = True,
) -> Corpus:
    """A feature table with a table's checks, in the order of the rows of X.

    `labels` are ratings if they are a DataFrame of numbers, have several columns, or are not whole.
    `columns` are further columns, as a DataFrame or a mapping, or else the names of X's columns.
    Messages count rows from 0.
    """
    further = pd.DataFrame(columns) if isinstance(columns, dict | pd.DataFrame) else None
    _check_alignment(X=X, labels=labels, speakers=speakers, columns=further)
    ratings = _ratings(labels)
    source = CorpusSource(path=name, targets=[] if ratings is None else list(ratings.columns))
    matrix, names, others = _features(X, columns if further is None else None, source)

    rows = pd.DataFrame({WHERE: [f"row {number}" for number in range(len(matrix))]})
    for column, values in [*others.items(), *(() if further is None else further.items())]:
        if further_name(str(column)) not in DEFAULTS.keys() - {"file"}:
            rows[further_name(str(column))] = _texts("columns", values, len(rows))
    if speakers is not None:
        rows["speaker"] = _texts("speakers", speakers, len(rows))
    if ratings is None:
        given = _texts("labels", labels, len(rows))
        rows["label"] = ["" if label.casefold() in MISSING else label for label in given]
    else:
        _check_length("labels", len(ratings), len(rows))
        rows[[RATING + target for target in source.targets]] = ratings.to_numpy()

    listing = Listing("table", Path(), rows, table=matrix, table_columns=names, has_settings=False)
    if len(others.columns):
        listing.notes.append(f"Not used as features: {some(others.columns, 12)}.")
    listing.mark_non_finite()
    needs = Needs(speakers=needs_speakers and speakers is not None, unlabelled=unlabelled)
    return inspect_listing(name, listing, source, needs, None).checked()


def _features(
    X: Any, names: Sequence[str] | None, source: CorpusSource
) -> tuple[Any, list[str], pd.DataFrame]:
    """The matrix, its columns' names, and the columns of a DataFrame that are not features."""
    try:
        shape = np.shape(X)
        if len(shape) != 2 or 0 in shape:
            raise InputError(f"X needs the shape (n_utterances, n_features), not {shape}.")
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.asarray(X, float), copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a dense matrix of numbers: {error}") from None
    if names is None:
        names = [name if isinstance(name, str) else f"X[{name}]" for name in frame.columns]
    if len(names) != shape[1]:
        raise InputError(f"X has {counted(shape[1], 'column')}, but {len(names)} are named.")
    names, frame = list(map(str, names)), frame.infer_objects()
    is_numeric = frame.dtypes.map(pd.api.types.is_numeric_dtype).tolist()
    kept = [position for position in may_be_features(names, source) if is_numeric[position]]
    rest = sorted(set(range(shape[1])) - set(kept))
    for position in rest:
        _refuse_array_column(names[position], frame.iloc[:, position])
    with np.errstate(over="ignore"):
        matrix = (frame.iloc[:, kept] if rest else frame).to_numpy(np.float32, na_value=np.nan)
    others = frame.iloc[:, rest].set_axis([names[position] for position in rest], axis=1)
    return np.ascontiguousarray(matrix), [names[position] for position in kept], others


def _refuse_array_column(name: str, column: "pd.Series[Any]") -> None:
    """Raise InputError for an embedding column, which would otherwise be left out as text."""
    first = next(iter(column.dropna()), None)
    if np.iterable(first) and any(isinstance(x, float) for x in np.asarray(first, object).flat):
        raise InputError(
            f"X's column '{name}' holds an array in each row. Give X one column per value, as "
            f"from np.vstack(X['{name}']), or take the column out of X."
        )


def _ratings(labels: Any) -> pd.DataFrame | None:
    dimension_count = np.asarray(labels, object).ndim
    if dimension_count not in (1, 2):
        raise InputError("`labels` needs a label, or a row of ratings, for each row of X.")
    frame = pd.DataFrame(labels if dimension_count == 2 else pd.Series(labels)).infer_objects()
    if not frame.dtypes.map(pd.api.types.is_numeric_dtype).all():
        if frame.shape[1] > 1:
            raise InputError("`labels` has several columns, so they are ratings: give numbers.")
        return None
    values = frame.to_numpy(float, na_value=np.nan)
    values = np.where(np.isfinite(values), values, np.nan)
    if dimension_count == 1 and not (values % 1 > 0).any():
        return None
    names = [name if isinstance(name, str) else f"rating_{name}" for name in frame.columns]
    if len(set(map(str.casefold, names))) < len(names):
        raise InputError(f"`labels` has two columns of one name: {some(names)}. Rename one.")
    return pd.DataFrame(values, columns=["rating"] if names == ["rating_0"] else names)


def _texts(argument: str, values: Any, length: int) -> list[str]:
    cells = np.asarray(values, object)
    if cells.ndim == 0 or cells.size != len(cells):
        raise InputError(f"`{argument}` needs one value for each row of X.")
    _check_length(argument, len(cells), length)
    cells = cells.ravel()
    return [text(cell).strip() for cell in np.where(pd.isna(cells), "", cells).tolist()]


def _check_length(argument: str, given: int, length: int) -> None:
    if given != length:
        raise InputError(f"X has {counted(length, 'row')}, but `{argument}` has {given:,}.")


def _check_alignment(**arguments: Any) -> None:
    """Rows are paired by position, which is a mistake if pandas would pair them otherwise."""
    indexed = {k: v.index for k, v in arguments.items() if isinstance(v, pd.Series | pd.DataFrame)}
    named = [(k, index) for k, index in indexed.items() if not isinstance(index, pd.RangeIndex)]
    named += [(k, index) for k, index in indexed.items() if isinstance(index, pd.RangeIndex)]
    for other, index in named[1:]:
        first, reference = named[0]
        if not index.equals(reference) and set(index) == set(reference):
            raise InputError(
                f"`{first}` and `{other}` have the same index in different orders. Put them in one "
                "order with `.loc`, or pair them by position with `.to_numpy()`."
            )
