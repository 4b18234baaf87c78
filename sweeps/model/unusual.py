"""Telling input that is unlike the training data, by how far its features lie from their means."""

import numpy as np
from numpy.typing import NDArray

from elm_core.arrays import Floats
from features.normalise import Scaler
from sweeps.model.calibration import speaker_groups

# A feature counts as at most three deviations away, or a few with heavy tails would decide alone.
CAP = 3.0
# The limits lie this far beyond what 99% of unheard speakers' rows reach.
MARGINS = (1.25, 4.0)
ENOUGH_ROWS = 1000


def distances(scaled: Floats) -> Floats:
    """For each row of standardised features: their capped mean square, and the largest of them."""
    sizes = np.abs(scaled)
    return np.column_stack([np.square(np.minimum(sizes, CAP)).mean(axis=1), sizes.max(axis=1)])


def fit_limits(X: Floats, speakers: NDArray[np.str_]) -> list[float]:
    """The `distances` beyond which a row is unusual."""
    step = -(-len(X) // ENOUGH_ROWS)
    X, groups = X[::step], speaker_groups(speakers[::step])
    unheard = [
        distances(Scaler.fit(X[groups != group]).apply(X[groups == group]))
        for group in np.unique(groups)
    ]
    limits: list[float] = (np.percentile(np.vstack(unheard), 99, axis=0) * MARGINS).tolist()
    return limits
