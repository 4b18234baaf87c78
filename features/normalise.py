"""Standardising features per speaker, or on a training part."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

# A held-out value can lie any number of deviations from a column that hardly varies in training.
# Cut off here, it cannot overflow float32 or make the other rows' equations singular.
MAX_DEVIATIONS = 1e4
BLOCK_VALUES = 1 << 18


@dataclass(frozen=True, eq=False)
class Scaler:
    """Maps x to (x - mean) / scale. A constant column has an infinite scale, and so gives 0."""

    mean: NDArray[np.float64]
    scale: NDArray[np.float64]

    @classmethod
    def fit(cls, X: NDArray[Any]) -> Self:
        """The mean and the population deviation of each column of X, (n_samples, n_features)."""
        mean = X.mean(axis=0, dtype=np.float64)
        squares = np.zeros_like(mean)
        for block in _row_blocks(X):
            centred = X[block] - mean
            squares += np.einsum("ij,ij->j", centred, centred)
        varies = (X.max(axis=0) > X.min(axis=0)) & (squares > 0)
        return cls(mean, np.where(varies, np.sqrt(squares / len(X)), np.inf))

    def apply(self, X: NDArray[Any]) -> NDArray[np.float32]:
        scaled = np.empty(X.shape, np.float32)
        for block in _row_blocks(X):
            values = X[block] - self.mean
            values /= self.scale
            np.clip(values, -MAX_DEVIATIONS, MAX_DEVIATIONS, out=scaled[block])
        return scaled


def _row_blocks(X: NDArray[Any]) -> Iterator[slice]:
    """Slices of rows whose float64 temporaries fit the processor's cache."""
    step = max(1, BLOCK_VALUES // max(1, X.shape[1]))
    return (slice(first, first + step) for first in range(0, len(X), step))


def by_speaker(X: NDArray[Any], speakers: ArrayLike) -> NDArray[np.float32]:
    """Standardise each speaker's rows by that speaker's own statistics. No label is used.

    That would erase a speaker's only row, which gets the average speaker's statistics instead.
    """
    _, codes, sizes = np.unique(np.asarray(speakers, str), return_inverse=True, return_counts=True)
    normalised = np.zeros(X.shape, np.float32)
    means, scales = np.zeros((2, X.shape[1]))
    for code in np.flatnonzero(sizes > 1):
        rows = np.flatnonzero(codes == code)
        scaler = Scaler.fit(own := X[rows])
        normalised[rows] = scaler.apply(own)
        means += scaler.mean
        scales += np.where(np.isfinite(scaler.scale), scaler.scale, 0)
    if count := np.count_nonzero(sizes > 1):
        average = Scaler(means / count, np.where(scales > 0, scales / count, np.inf))
        normalised[sizes[codes] == 1] = average.apply(X[sizes[codes] == 1])
    return normalised
