"""A saved model's raw features, from waveforms or from a table."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from elm_core.arrays import Floats, Mask
from features.audio import Waveform
from features.errors import InputError, counted, some
from features.parallel import local_cores, local_mapper
from features.representation import FrontEnd, front_end, vectors_of
from sweeps.model.files import Arrays, Header, under
from sweeps.model.scoring import ROWS_PER_BLOCK, Raw, scaler_of
from sweeps.model.unusual import distances

_PIECES_PER_TASK = 16


def table_columns(front_ends: Sequence[FrontEnd]) -> list[str] | None:
    """The features that must be given as a table, or None if all can be computed from audio."""
    if all(each.columns is None for each in front_ends):
        return None
    return list_feature_names(front_ends)


def list_feature_names(front_ends: Sequence[FrontEnd]) -> list[str]:
    return list(dict.fromkeys(name for each in front_ends for name in each.names or ()))


class Inputs:
    """A model's kinds of raw features. Its variants refer to them by their `numbers`."""

    def __init__(self, inputs: list[Header], arrays: Arrays, n_outputs: int, function: Any) -> None:
        self._limits, self._arrays = [each["limits"] for each in inputs], arrays
        self.front_ends = [
            front_end(each["state"], under(f"input{at}/front_end/", arrays), n_outputs, function)
            for at, each in enumerate(inputs)
        ]

    def extract(self, numbers: Sequence[int], waveforms: Iterable[Waveform]) -> Iterator[Raw]:
        """The features of one block of waveforms after another."""
        front_ends = [self.front_ends[number] for number in numbers]
        # Torch spreads one batch over the cores, and other work goes to a process for each.
        has_torch = any(each.gpu for each in front_ends)
        size = _PIECES_PER_TASK * (local_cores() if has_torch else 1)
        mapper: Any = map if has_torch or not all(f.portable for f in front_ends) else local_mapper
        done = mapper(partial(vectors_of, front_ends), _batches(waveforms, size))
        for block in _batches(done, max(1, ROWS_PER_BLOCK // size)):
            yield dict(zip(numbers, map(np.vstack, zip(*block, strict=True)), strict=True))

    def select(self, numbers: Sequence[int], table: pd.DataFrame) -> Raw:
        return {number: _select(self.front_ends[number].names, table) for number in numbers}

    def distance(self, number: int, waveforms: Sequence[Waveform]) -> float:
        """How far these lie from the training data, or NaN where the model cannot tell."""
        if self._limits[number] is None:
            return np.nan
        (X,) = vectors_of([self.front_ends[number]], waveforms)
        return float(self._distances(number, X)[:, 0].mean())

    def is_unusual(self, raw: Raw) -> Mask:
        beyond = [
            (self._distances(number, X) > limits).any(axis=1)
            if (limits := self._limits[number])
            else np.zeros(len(X), bool)
            for number, X in raw.items()
        ]
        return np.asarray(np.any(beyond, axis=0))

    def _distances(self, number: int, X: Floats) -> Floats:
        return distances(scaler_of(number, self._arrays).apply(X))


def _batches(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def _select(names: Sequence[str] | None, table: pd.DataFrame) -> Floats:
    if names is None:
        raise InputError("This model learns its features from audio, and cannot take a table.")
    if missing := [name for name in names if name not in table.columns]:
        raise InputError(f"The table lacks {counted(len(missing), 'feature')}: {some(missing)}.")
    try:
        with np.errstate(over="ignore"):
            X: Floats = table[list(names)].to_numpy(np.float32)
    except (ValueError, TypeError) as error:
        raise InputError(f"Features must be numbers: {error}.") from None
    if X.shape[1] != len(names):
        twice = table.columns[table.columns.duplicated()].intersection(list(names))
        raise InputError(f"The table has more than one column named {some(twice)}.")
    return X
