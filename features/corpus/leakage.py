"""Feature columns that would leak the target: recoded labels, ratings, votes and subscales."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.corpus.association import find_outlying_predictors
from features.corpus.columns import RATING_WORDS, is_among, strip_list_index, words
from features.corpus.listing import Listing
from features.corpus.source import CorpusSource
from features.errors import some

# This many numbered columns of one name, such as mfcc_0 to mfcc_19, come from an extractor.
MIN_EXTRACTED_GROUP_SIZE = 20
OPENSMILE_NAME = re.compile(r"_sma|__Turn_")
ACOUSTIC_NAME = re.compile(
    r"pitch|formant|jitter|shimmer|hnr|mfcc|energy|loudness|spectral|centroid|zcr|pause|duration"
    r"|(?<![a-z])f[0-4](?!\d)",
    re.IGNORECASE,
)
# Abbreviations that are too ambiguous to count unless all three occur.
RATING_ABBREVIATIONS = ({"v", "a", "d"}, {"val", "act", "dom"})


def check_leakage(listing: Listing, source: CorpusSource) -> None:
    """Add a problem for each kind of leaking column in `listing.table`."""
    assert listing.table is not None
    names, labels = listing.table_columns, listing.rows["label"][listing.is_labelled()]
    if recoded := [names[index] for index in _find_recoded_labels(listing.table, labels)]:
        hint = "List it under `ignore_columns`" if listing.has_settings else "Take it out of X"
        listing.problems.append(
            f"The label alone determines {some(recoded)}, which would leak it. {hint}."
        )

    # A list column is reported under its own name, and not once per element.
    reasons = {
        strip_list_index(name): reason
        for name, reason in _find_suspects(listing, labels).items()
        if name not in recoded and not is_among(name, source.keep_columns)
    }
    if reasons:
        hint = (
            f"Leave them out with `ignore_columns: {list(reasons)}`, or list those that are "
            "measured from the audio under `keep_columns`."
            if listing.has_settings
            else "Take them out of X or, if they are measured from the audio, give X as a NumPy "
            "array without column names."
        )
        listing.problems.append(
            "These columns look like ratings or votes, or like scores from which the target "
            "derives, and would leak it as features: "
            f"{some((f'{name!r} ({reason})' for name, reason in reasons.items()), 12)}. {hint}"
        )


def _find_suspects(listing: Listing, labels: "pd.Series[str]") -> dict[str, str]:
    """Map the name of each column that may leak to the reason, in the table's order."""
    assert listing.table is not None
    names = pd.Series(listing.table_columns, dtype=object)
    groups = names.str.replace(r"\d+", "", regex=True)
    group_sizes = groups.map(groups.value_counts())
    is_extracted = (group_sizes >= MIN_EXTRACTED_GROUP_SIZE) | names.str.contains(OPENSMILE_NAME)

    is_scalar = names == names.map(strip_list_index)
    ratings = listing.ratings().loc[labels.index]
    # The targets count, so that `v` and `d` are found beside the target `a`.
    rating_names = _find_rating_names(
        [*names[is_scalar & ~is_extracted], *ratings.columns], set(labels)
    )
    reasons = dict.fromkeys(rating_names, "named like a rating or a vote")

    # A group with half of the columns, such as X[0] to X[9], is the feature set itself.
    is_feature = is_extracted | (2 * group_sizes >= len(names)) | names.str.contains(ACOUSTIC_NAME)
    outliers = find_outlying_predictors(
        listing.table,
        ratings if len(ratings.columns) else labels,
        listing.rows["speaker"],
        groups[~is_feature],
    )
    for index, association in outliers.items():
        reasons[names[index]] = f"association {association:.2f}, far above that of other columns"
    return {name: reasons[name] for name in names if name in reasons}


def _find_recoded_labels(table: NDArray[np.float32], labels: "pd.Series[str]") -> list[int]:
    """Return the indices of the columns that are constant within each class, but not overall."""
    if len(labels) < 4 * labels.nunique():
        return []
    suspects = np.arange(table.shape[1])
    first_of_class: dict[str, int] = {}
    for position, label in zip(labels.index.tolist(), labels.tolist(), strict=True):
        first = first_of_class.setdefault(label, position)
        suspects = suspects[table[position, suspects] == table[first, suspects]]
    by_class = table[list(first_of_class.values())][:, suspects]
    return list(suspects[(by_class != by_class[:1]).any(axis=0)])


def _find_rating_names(names: list[str], classes: set[str]) -> set[str]:
    parts = {name: set(words(name)) for name in names}
    suspects = {name for name in names if parts[name] & RATING_WORDS}
    for abbreviations in RATING_ABBREVIATIONS:
        short = {name for name in names if name.casefold() in abbreviations}
        suspects |= short if len(short) == len(abbreviations) else set()
    # Votes have a column for each class, such as `anger`, `p_anger` or `ang`.
    votes = [
        {name for name in names if any(len(w) > 2 and label.startswith(w) for w in parts[name])}
        for label in map(str.casefold, classes)
    ]
    return suspects.union(*votes) if sum(map(bool, votes)) >= max(2, len(classes) / 2) else suspects
