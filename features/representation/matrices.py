"""What gives a fold its matrix in a worker. Each kind returns all rows, (n_samples, n_features)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from features.normalise import Scaler

Matrix = NDArray[np.float32]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Shared:
    """The same for all folds, as under speaker normalisation."""

    values: Matrix
    is_shared = True

    def matrix(self, fold: int, fit: Mask) -> Matrix:
        return self.values


@dataclass(frozen=True)
class TrainScaled:
    """Raw features, standardised by the `fit` rows, and then multiplied by any column weights."""

    raw: Matrix
    column_weights: Matrix | None = None
    is_shared = False

    def matrix(self, fold: int, fit: Mask) -> Matrix:
        scaled = Scaler.fit(self.raw[fit]).apply(self.raw)
        if self.column_weights is not None:
            scaled *= self.column_weights
        return scaled


@dataclass(frozen=True)
class PerFold:
    """The outputs of networks that were each trained on one fold's training rows."""

    values: list[Matrix]
    is_shared = False

    def matrix(self, fold: int, fit: Mask) -> Matrix:
        return self.values[fold]


Matrices = Shared | TrainScaled | PerFold
