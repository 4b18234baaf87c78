"""Tables with one row per rater, in which an utterance has several labels or ratings."""

import numpy as np
import pandas as pd

from features.corpus import utterance_name
from features.corpus.listing import CLIP_COLUMNS, RATING, WHERE, Listing
from features.errors import counted, some


def check_rater_rows(listing: Listing) -> "pd.Index[int]":
    """Add a problem if rows of one utterance disagree on the target, and return their index."""
    rows = listing.rows[listing.is_labelled()]
    has_files = bool((rows["file"] != "").all())
    ids = rows.groupby(CLIP_COLUMNS if has_files else "digest", dropna=False).ngroup()
    targets = rows[["label", *rows.filter(like=RATING).columns]]
    disagrees = targets.assign(Utterance=ids).drop_duplicates()["Utterance"].value_counts() > 1
    disputed = rows[ids.map(disagrees).astype(bool)]
    groups = [
        index
        for index in disputed.groupby(ids).groups.values()
        if _has_same_features(listing, index[0], index[1])
    ]
    # Without file names, a few equal vectors are more likely copies than a row per rater.
    if not groups or (not has_files and 2 * ids.nunique() > len(rows)):
        return rows.index[:0]
    listing.problems.append(describe_rater_rows(rows.loc[groups[0]], len(groups)))
    return disputed.index


def describe_rater_rows(example_rows: pd.DataFrame, utterance_count: int) -> str:
    """Return the problem's text. `example_rows` are the rows of one of the utterances."""
    ratings = example_rows.filter(like=RATING)
    if len(ratings.columns):
        values = [", ".join(f"{value:g}" for value in row) for row in ratings.to_numpy()]
        kind, hint = "ratings", "Average the raters"
    else:
        values = example_rows["label"].tolist()
        kind, hint = "labels", "Take the raters' majority vote"
    name = utterance_name(*example_rows[["file", "start", "end"]].iloc[0]) or "one utterance"
    examples = some(map("{} ({})".format, example_rows[WHERE], values), 3)
    return (
        f"The table seems to have one row per rater: there are several rows with different {kind} "
        f"for {counted(utterance_count, 'utterance')}. For example, {name} is in {examples}. "
        f"{hint}, so that each utterance has one row. If the rows are different segments of a "
        "file, give their `start` and `end`; if different files, give their directories."
    )


def _has_same_features(listing: Listing, first: int, second: int) -> bool:
    """Windows of one file differ in most features. Raters' rows differ at most in a rater's id."""
    table = listing.table
    return table is None or bool(np.mean(table[first] == table[second]) > 0.5)
