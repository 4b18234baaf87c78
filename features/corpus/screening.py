"""Numeric columns that are not features, judged by their values: counters and annotations.

A counter follows the order of the rows, and so their labels. It is left out.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.corpus.columns import RATING_WORDS, is_among, words
from features.corpus.listing import FAULT, Listing
from features.corpus.source import CorpusSource
from features.errors import some

Column = NDArray[np.float32]

# Eight numbers are in order by chance once in 20,000 times.
MIN_COUNTED = 8
# Whole numbers that chance would have repeated this often, and that never repeat, are ids.
MIN_EXPECTED_REPEATS = 14
ROWS_TO_JUDGE_BY = 200
# Mean ratings take few distinct values, whereas measurements rarely repeat.
MAX_DISTINCT_FRACTION = 0.25
TIME_WORDS = {"duration", "dur", "length", "time", "seconds", "start", "end"}


def drop_counters(listing: Listing, source: CorpusSource) -> None:
    """The listing's rows must still be all the table's, in its order."""
    table, names = listing.table, listing.table_columns
    assert table is not None
    top = table[:ROWS_TO_JUDGE_BY]
    speakers = pd.factorize(listing.rows["speaker"])[0]
    counters = [
        position
        for position in np.flatnonzero(((top == top.round()) | np.isnan(top)).all(axis=0))
        if not is_among(names[position], source.keep_columns)
        and _counts_rows(table[:, position], speakers)
    ]
    if counters:
        listing.notes.append(
            "Not used as features, as they number the rows: "
            f"{some(names[position] for position in counters)}."
            + (" `keep_columns` keeps them." if listing.has_settings else "")
        )
        listing.table = np.delete(table, counters, axis=1)
        listing.table_columns = np.delete(np.array(names, object), counters).tolist()
    if not listing.table_columns:
        listing.problems.append("No column is left to use as a feature.")


def is_label_file(listing: Listing) -> bool:
    """Whether a table's numbers are mostly ids, times and ratings rather than measurements."""
    assert listing.table is not None
    top = listing.table[listing.rows.index[listing.rows[FAULT] == ""][:ROWS_TO_JUDGE_BY]]
    names = listing.table_columns
    notes = sum(
        bool((column == column.round()).all() or TIME_WORDS & set(words(name)))
        or bool(RATING_WORDS & set(words(name)))
        or len(np.unique(column)) <= MAX_DISTINCT_FRACTION * len(column)
        for name, column in zip(names, top.T, strict=True)
    )
    return len(top) > 0 and notes > len(names) / 2


def _counts_rows(column: Column, speakers: NDArray[np.intp]) -> bool:
    finite = np.isfinite(column)
    values, speakers = column[finite].astype(np.float64), speakers[finite]
    distinct = len(np.unique(values))
    if distinct < MIN_COUNTED or (values != values.round()).any():
        return False
    steps, span = np.diff(values), np.ptp(values) + 1
    in_order = (steps >= 0).all() or (steps <= 0).all()
    # As in tables that were joined end to end, each with its own count.
    starts_again = max(np.mean(steps == 1), np.mean(steps == -1)) >= 0.75
    if in_order or starts_again or distinct == len(values) == span:
        return True
    # The rows may have been shuffled since they were numbered, all together or by speaker.
    groups = speakers if distinct < len(values) else np.zeros_like(speakers)
    expected_repeats = (np.bincount(groups) * (np.bincount(groups) - 1.0)).sum() / (2 * span)
    repeats = pd.DataFrame({"group": groups, "value": values}).duplicated().any()
    return bool(expected_repeats > MIN_EXPECTED_REPEATS and not repeats)
