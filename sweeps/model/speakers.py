"""Which speakers' recordings can be normalised by their own statistics.

Subtracting the mean of a few recordings, or of one emotion's, removes the emotion.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from elm_core.arrays import Floats, Mask
from features.errors import InputError, counted, some

MIN_RECORDINGS = 10
MIN_SHARE_OF_CLASSES = 0.7
MAX_SKEW = 0.4
MIN_SHARE_OF_SPREAD = 0.6


class SpeakerWarning(UserWarning):
    """A speaker's recordings cannot be normalised by their own statistics."""


def speaker_names(speakers: ArrayLike | None, count: int) -> NDArray[np.str_] | None:
    if speakers is None:
        return None
    names = np.asarray(speakers, dtype=object)
    if names.shape not in ((), (count,)):
        raise InputError(f"Got {counted(names.size, 'speaker')} for {counted(count, 'recording')}.")
    return np.broadcast_to(np.where(pd.isna(names), "", names).astype(str), count)


def can_normalise(
    scores: Floats, speakers: NDArray[np.str_], has_variant: bool, spread: Sequence[float] | None
) -> Mask:
    """The rows that the speaker variant serves, going by the default variant's `scores`."""
    usable = np.zeros(len(speakers), bool)
    refused: dict[str, list[str]] = {}
    for speaker, rows in pd.Series(speakers).groupby(speakers).indices.items():
        if not has_variant:
            reason = "this model has no speaker variant"
        elif not speaker:
            reason = "no speaker is named"
        elif len(rows) < MIN_RECORDINGS:
            reason = f"fewer than {MIN_RECORDINGS} recordings"
        elif not _is_varied(scores[rows], spread):
            reason = "the recordings sound like too few of the emotions"
        else:
            usable[rows] = True
            continue
        refused.setdefault(reason, []).append(repr(str(speaker)))
    for reason, names in refused.items():
        message = f"The default variant serves speaker {some(names)}: {reason}."
        warnings.warn(message, SpeakerWarning, stacklevel=4)
    return usable


def _is_varied(scores: Floats, spread: Sequence[float] | None) -> bool:
    """Whether the scores vary about as much as a training speaker's, where the model knows that
    `spread`. Otherwise, whether most outputs win somewhere, and none far more than the others."""
    if spread is not None:
        return bool((scores.std(axis=0) >= MIN_SHARE_OF_SPREAD * np.asarray(spread)).all())
    even = 1 / scores.shape[1]
    shares = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1]) / len(scores)
    excess = shares.max() - even  # It is 0 for equal shares, and 1 - even for one class alone.
    return bool(np.mean(shares > 0) >= MIN_SHARE_OF_CLASSES and excess <= MAX_SKEW * (1 - even))
