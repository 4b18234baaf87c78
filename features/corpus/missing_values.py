"""Codes that stand for a missing value, such as a rating of -999 or a hidden test label of -1."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.corpus.listing import RATING, Listing, folded
from features.corpus.source import CorpusSource
from features.errors import counted, some

# Acoustic features take every small value, and -99 is a plausible level in dB.
FEATURE_CODES = (-999, -9999, -99999)
CLASS_CODES = (*FEATURE_CODES, -9, -77, -88, -98, -99, -100, 99, 999, 9999, 99999)
RATING_CODES = (*CLASS_CODES, -1, 9, 77, 88, 97, 98, -777, -888, -998, 777, 888, 998)
HIDDEN_LABELS = frozenset(
    {"unknown", "unk", "none", "hidden", "unlabeled", "unlabelled", "test", "tbd", "x", "xxx"}
)
# On a scale from -3 to 3, -1 may be the only negative value in a corpus.
MAX_BIPOLAR_RATING = 3


def clear_missing_labels(
    listing: Listing, source: CorpusSource, is_test: "pd.Series[bool]", is_sweep: bool
) -> None:
    """Empty the labels that are codes. `is_test` selects the rows that may lack a label."""
    labels = listing.rows["label"]
    names = pd.Series(labels[labels != ""].unique(), dtype=str)
    numbers = pd.to_numeric(names, errors="coerce")
    if source.missing_values is not None:
        is_code = numbers.isin(source.missing_values)
    else:
        is_code = numbers.isin(_find_codes(numbers.dropna().to_numpy(float), CLASS_CODES))
        is_usual_code = numbers.isin([-1, *CLASS_CODES])
        if numbers.count() == 1 < len(names) - 1:  # the one number among class names
            is_code |= is_usual_code
        is_placeholder = is_usual_code | names.map(folded).isin(HIDDEN_LABELS)
        is_code |= is_placeholder & ~names.isin(labels[~is_test])
        is_code &= ~names.map(folded).isin(map(folded, [*source.labels, *(source.classes or ())]))
    is_missing = labels.isin(names[is_code])
    _report_codes(listing, "label", labels[is_missing], ~is_test & is_sweep)
    listing.rows["label"] = labels.mask(is_missing, "")


def clear_missing_ratings(
    listing: Listing, source: CorpusSource, is_test: "pd.Series[bool]", is_sweep: bool
) -> None:
    """Replace the ratings that are codes by NaN. `is_test` selects the rows that may lack one."""
    for target, ratings in listing.ratings().items():
        if source.missing_values is not None:
            is_missing = ratings.isin(source.missing_values)
        else:
            is_missing = ratings.isin(_find_codes(ratings.dropna().to_numpy(), RATING_CODES))
            # A constant cannot be scored, so it is a placeholder whatever its value.
            if is_test.sum() > 1 and ratings[is_test].nunique() == 1:
                is_missing |= is_test & ratings.notna()
        codes = ratings[is_missing].map("{:g}".format).astype(str)
        _report_codes(listing, str(target), codes, ~is_test & is_sweep)
        listing.rows[f"{RATING}{target}"] = ratings.mask(is_missing)


def mark_missing_features(listing: Listing, source: CorpusSource) -> None:
    """Mark the rows with a code in place of a feature as faulty."""
    table = listing.table
    assert table is not None
    allowed = FEATURE_CODES if source.missing_values is None else source.missing_values
    minima = np.fmin.reduce(table, axis=0)
    for index in np.flatnonzero(np.isin(minima, FEATURE_CODES) & np.isin(minima, allowed)):
        values = pd.Series(table[listing.rows.index, index], listing.rows.index)
        is_missing = values.isin(_find_codes(values.dropna().to_numpy(), FEATURE_CODES))
        codes = values[is_missing].map("{:g}".format).astype(str)
        _report_codes(listing, listing.table_columns[index], codes, is_missing)


def _find_codes(values: NDArray[np.floating], codes: tuple[int, ...]) -> list[int]:
    """Return those of `codes` that occur in `values` and lie off the scale of the other values."""
    distinct = np.unique(values)
    present = [code for code in codes if code in distinct]
    scale = np.setdiff1d(distinct, present)
    if len(scale) < 2:
        return [code for code in present if abs(code) >= 999]
    low, high, typical = scale[0], scale[-1], np.median(np.abs(scale))
    is_short_integer_scale = low == 0 and high <= MAX_BIPOLAR_RATING and (scale % 1 == 0).all()
    off_scale = []
    for code in present:
        is_far = max(low - code, code - high) >= high - low
        # This also holds where an unknown code or a row of totals extends the range.
        is_far |= code in FEATURE_CODES and -code > 10 * typical
        is_lone_negative = code < 0 <= low
        is_bipolar_step = code == -1 and is_short_integer_scale
        if (is_far or is_lone_negative) and not is_bipolar_step:
            off_scale.append(code)
    return off_scale


def _report_codes(
    listing: Listing, column: str, codes: "pd.Series[str]", is_required: "pd.Series[bool]"
) -> None:
    """Mark the rows that require a value as faulty, and add a note for the others."""
    is_coded = pd.Series(listing.rows.index.isin(codes.index), listing.rows.index)
    if (is_coded & is_required).any():
        messages = f"its {column}, " + codes + ", looks like a code for a missing value"
        listing.mark(is_coded & is_required, messages)
        hint = (
            "If a value that looks like a code is real, set `missing_values: []`, or list the "
            "true codes there."
            if listing.has_settings
            else "Remove the rows with a code for a missing value. If it is a real value, add a "
            "constant to its whole column."
        )
        if hint not in listing.advice:
            listing.advice.append(hint)
    if len(optional := codes[~is_required[codes.index]]):
        listing.notes.append(
            f"Read {some(optional.unique())} as a missing {column} in "
            f"{counted(len(optional), 'row')}."
        )
