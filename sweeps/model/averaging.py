"""From the values of pieces to those of whole recordings, or of windows over them.

Each piece has a row of `values`, the number of its recording in `owners`, and its start and end in
`places`, all in order. A piece counts by the seconds that it contributes.
"""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from elm_core.arrays import Floats, Ints
from features.errors import InputError

# A window is a pause if it has less speech than both of these, in seconds and as a share.
LEAST_SPEECH, LEAST_SHARE_OF_SPEECH = 0.5, 0.25
SHORTEST_STEP = 0.01


def check_windows(window: float | None, hop: float | None) -> None:
    if window is None and hop is not None:
        raise InputError("A hop needs a window, as in --window 3 --hop 1.")
    for name, seconds in (("window", window), ("hop", hop)):
        if seconds is not None and not SHORTEST_STEP <= seconds < math.inf:
            raise InputError(f"The {name} must be {SHORTEST_STEP} seconds or more, not {seconds}.")


def per_recording(values: Floats, owners: Ints, places: Floats) -> tuple[Floats, pd.DataFrame]:
    """The means, and a table without columns whose index names their recordings."""
    rows, firsts = np.unique(owners, return_index=True)
    lengths = np.diff(places)
    means = np.add.reduceat(values * lengths, firsts) / np.add.reduceat(lengths, firsts)
    return means, pd.DataFrame(index=rows)


def per_window(
    values: Floats,
    owners: Ints,
    places: Floats,
    seconds: Mapping[int, float],
    window: float,
    hop: float,
) -> tuple[Floats, pd.DataFrame]:
    """The means, which are NaN in a pause, and a table of `start`, `end` and `pause`."""
    means, rows, spans = [], [], []
    for row, first, count in zip(*np.unique(owners, True, return_counts=True), strict=True):
        own, own_places = values[first : first + count], places[first : first + count]
        starts, ends = own_places.T.copy()
        for start, end in _windows(seconds[row], window, hop):
            near = slice(ends.searchsorted(start, "right"), starts.searchsorted(end))
            overlaps = np.diff(own_places[near].clip(start, end))[:, 0]
            is_pause = overlaps.sum() < min(LEAST_SPEECH, LEAST_SHARE_OF_SPEECH * (end - start))
            means.append(overlaps @ own[near] / (np.nan if is_pause else overlaps.sum()))
            rows.append(row)
            spans.append((start, end))
    stacked = np.reshape(means, (-1, values.shape[1]))
    table = pd.DataFrame(spans, rows, ["start", "end"], float)
    return stacked, table.assign(pause=np.isnan(stacked[:, -1]))


def _windows(seconds: float, window: float, hop: float) -> list[tuple[float, float]]:
    """They go on until one reaches the end, which may cut it short."""
    count = max(0, math.ceil(round((seconds - window) / hop, 6))) + 1
    starts = (number * hop for number in range(count))
    return [(start, min(start + window, seconds)) for start in starts if start < seconds]
