"""From scores to probabilities: a softmax whose one factor is fitted on held-out scores.

One factor for all classes keeps their order, so the likeliest class is always the label.
"""

import numpy as np
from numpy.typing import NDArray

from elm_core.arrays import Floats, Ints

BINS = 10
SPEAKER_GROUPS = 10


def probabilities(scores: Floats, sharpness: float | Floats) -> Floats:
    odds = np.exp(sharpness * (scores - scores.max(axis=1, keepdims=True)))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def fit_sharpness(scores: Floats, truth: Ints) -> float:
    """The factor with the least cross-entropy."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    # As in Platt scaling, the truth is doubted a little. Otherwise scores without a single error
    # would give an infinite factor.
    doubt = 1 / (len(truth) + 2)
    wanted = (1 - doubt) * np.eye(scores.shape[1])[truth] + doubt / scores.shape[1]
    spread = float(scores.std(axis=1).mean()) or 1.0

    def loss(log_factor: float) -> float:
        return float(-(wanted * log_softmax(np.exp(log_factor) / spread * scores, axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-7, 7), method="bounded").x) / spread)


def calibration_error(chances: Floats, truth: Ints) -> float:
    """The mean gap between the label's probability and its accuracy, in bins of the former."""
    confidence = chances.max(axis=1)
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    gaps = np.bincount(bins, confidence - (chances.argmax(axis=1) == truth))
    return float(np.abs(gaps).sum() / len(truth))


def held_out_error(scores: Floats, truth: Ints, speakers: NDArray[np.str_]) -> float:
    """The calibration error when each speaker's factor is fitted on other speakers."""
    groups = speaker_groups(speakers)
    chances = np.empty(scores.shape)
    for group in np.unique(groups):
        own = groups == group
        chances[own] = probabilities(scores[own], fit_sharpness(scores[~own], truth[~own]))
    return calibration_error(chances, truth)


def speaker_groups(speakers: NDArray[np.str_]) -> Ints:
    """A group for each row, to be left out in turn. A lone speaker's rows are dealt out."""
    names, codes = np.unique(speakers, return_inverse=True)
    return (codes if len(names) > 1 else np.arange(len(speakers))) % SPEAKER_GROUPS
