"""One fit of an analysis and its tests, as a worker runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from elm_core.arrays import Floats, Ints, Mask
from elm_core.families import Family
from elm_core.families.base import Params
from elm_core.targets import PredictionError, Rescaling, Target
from features.normalise import Scaler
from features.representation.matrices import Matrix

# Tests are scored together, as a call can cost more than its rows, up to about so many values.
VALUES_AT_ONCE = 1 << 25


class Shuffle(NamedTuple):
    """Test row i takes these `columns` from `donors[order[i]]`."""

    columns: Mask
    donors: Matrix
    order: Ints


class Test(NamedTuple):
    rows: Matrix
    shuffle: Shuffle | None = None

    def matrix(self) -> Matrix:
        if self.shuffle is None:
            return self.rows
        columns, donors, order = self.shuffle
        return np.where(columns, donors[order], self.rows)


@dataclass(frozen=True)
class Refit:
    """If the vectors are `raw`, the training rows' statistics and any `column_weights` scale them.

    A fit on some of the speakers has `parts`, which it holds out in turn to learn its own
    rescaling: the sweep's was learned from more speakers, and suits a larger fit.
    """

    family: Family
    params: Params
    seed: int
    train: Matrix
    target: Target
    tests: Sequence[Test]
    raw: bool
    column_weights: Matrix | None
    parts: Ints | None

    def run(self) -> Floats:
        """(n_tests, n_rows, n_outputs). It is NaN where so few speakers cannot be fitted."""
        try:
            return self._scores()
        except (np.linalg.LinAlgError, PredictionError, ValueError):
            if self.parts is None:
                raise
            shape = len(self.tests), len(self.tests[0].rows), len(self.target.names)
            return np.full(shape, np.nan)

    def _scores(self) -> Floats:
        scaler = Scaler.fit(self.train) if self.raw else None

        def scaled(X: Matrix) -> Matrix:
            X = scaler.apply(X) if scaler else X
            return X if self.column_weights is None else X * self.column_weights

        X, size = scaled(self.train), self.tests[0].rows.size
        fitted = self.family.fit(X, self.target, self.params, self.seed)
        batches = groupby(enumerate(self.tests), lambda item: item[0] * size // VALUES_AT_ONCE)
        stacks = (np.vstack([test.matrix() for _, test in batch]) for _, batch in batches)
        scores = np.vstack([fitted.scores(scaled(stack)) for stack in stacks])
        if rescaling := self._own_rescaling(X):
            scores = rescaling.apply(scores)
        return scores.reshape(len(self.tests), -1, scores.shape[1])

    def _own_rescaling(self, X: Matrix) -> Rescaling | None:
        target, limits = self.target, self.target.get_limits()
        if self.parts is None or target.rescaling(np.ones(target.n_tallies), limits) is None:
            return None
        scores = np.empty((len(X), len(target.names)))
        for held in (self.parts == part for part in np.unique(self.parts)):
            fitted = self.family.fit(X[~held], target.take(~held), self.params, self.seed)
            scores[held] = fitted.scores(X[held])
        return target.rescaling(target.tally(scores, np.zeros(len(X), int))[0], limits)
