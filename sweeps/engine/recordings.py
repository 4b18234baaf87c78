"""Grouping the rows that are copies or windows of one recording, which a fold must not separate."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from elm_core.arrays import Ints
from features.corpus import Corpus

# Neighbouring utterances may overlap by this fraction of their duration, as padded ones do.
MAX_PADDING_FRACTION = 0.1
TIME_TOLERANCE_SECONDS = 1e-3
# Groups of rows are copies or windows if at least this fraction of them have a single target value.
MIN_SINGLE_TARGET_FRACTION = 0.9


def identify_recordings(corpora: Sequence[Corpus]) -> NDArray[np.str_]:
    """Return an id for each row of the concatenated corpora. Rows with one id belong in one fold.

    The id is the group's smallest digest, so a row without copies is identified by its own.
    """
    return np.concatenate([_identify_corpus_recordings(corpus) for corpus in corpora])


def _identify_corpus_recordings(corpus: Corpus) -> NDArray[np.str_]:
    digests, digest_codes = np.unique(corpus.rows["digest"].to_numpy(str), return_inverse=True)
    segments = _list_segments(corpus)
    # Without times, nothing shows that the rows of a file are different audio.
    overlaps = _chain_segments(segments, MAX_PADDING_FRACTION)
    groups = _merge_groupings([digest_codes, overlaps, group_copies(corpus)])
    return digests[pd.Series(digest_codes).groupby(groups).transform("min").to_numpy()]


def group_copies(corpus: Corpus) -> Ints:
    """Return a group index for each row, shared where times or targets show a copy or a window.

    Rows of one file and speaker are grouped if they overlap in time. Whole files, or else runs of
    adjacent segments, are grouped if nearly all of them have a single target value. Utterances that
    are cut from a long file have several, and stay separate.
    """
    segments, targets = _list_segments(corpus), encode_targets(corpus)
    overlaps = _chain_segments(segments, MAX_PADDING_FRACTION)
    groupings = [np.where(segments["is_timed"], overlaps, -1 - np.arange(len(segments)))]
    for groups in (segments["file"].to_numpy(), _chain_segments(segments, 0)):
        counts = pd.Series(targets).groupby(groups).agg(["size", "nunique"])
        is_single_target = counts["nunique"][counts["size"] > 1] == 1
        if is_single_target.mean() >= MIN_SINGLE_TARGET_FRACTION:
            groupings.append(groups)
    return _merge_groupings(groupings)


def encode_targets(corpus: Corpus) -> Ints:
    """Return a code for each row that is equal where the label or all ratings are equal."""
    targets = corpus.rows[["label"]] if corpus.ratings is None else corpus.ratings
    return np.asarray(targets.groupby(list(targets.columns), dropna=False).ngroup())


def _list_segments(corpus: Corpus) -> pd.DataFrame:
    """Return each row's file code and time span. Equal names of two speakers are two files."""
    rows = corpus.rows
    files = (
        rows.groupby(["file", "speaker"])
        .ngroup()
        .where(rows["file"] != "", -1 - rows.index.to_series())
    )
    start = rows["start"].fillna(0)
    has_end = rows["end"].notna().groupby(files).transform("any")
    end = rows["end"].fillna(np.inf).where(has_end, start)
    is_timed = has_end | (start > 0).groupby(files).transform("any")
    return pd.DataFrame({"file": files, "start": start, "end": end, "is_timed": is_timed})


def _chain_segments(segments: pd.DataFrame, min_overlap_fraction: float) -> Ints:
    """Return a group index for each segment. It joins the earlier segments of its file if they
    cover at least `min_overlap_fraction` of it; at 0, it is enough that they are adjacent."""
    ordered = segments.sort_values(["file", "start", "end"])
    earlier_end = ordered.groupby("file")["end"].cummax().groupby(ordered["file"]).shift()
    duration = (ordered["end"] - ordered["start"]).replace(np.inf, 0)
    overlap = earlier_end - ordered["start"] + TIME_TOLERANCE_SECONDS
    is_joined = overlap >= min_overlap_fraction * duration
    return np.asarray((~is_joined).cumsum().sort_index())


def _merge_groupings(groupings: Sequence[Ints]) -> Ints:
    """Return the finest grouping in which every group of every one of `groupings` is whole."""
    row_count = len(groupings[0])
    row_indices = pd.Series(np.arange(row_count))
    first_rows = np.concatenate([row_indices.groupby(g).transform("first") for g in groupings])
    edges = np.tile(row_indices, len(groupings)), first_rows
    graph = coo_array((np.ones(len(first_rows)), edges), shape=(row_count, row_count))
    return np.asarray(connected_components(graph, directed=False)[1])
