"""A saved variant, from raw features to scores.

A model lists its `inputs`, which are kinds of raw features. A variant is the mean of its members,
each of which scales one input, applies one fitted family to it and rescales the result.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elm_core.arrays import Floats
from elm_core.families import Fitted, NotSavable, family_for
from elm_core.targets import PredictionError, Rescaling, Target
from features.errors import InputError
from features.normalise import Scaler, by_speaker
from sweeps.model.files import SPEAKER, Arrays, Header, under

Raw = Mapping[int, Floats]
"""The raw features of some rows, for each input by its number."""

ROWS_PER_BLOCK = 512


def probe_input(n_features: int) -> Floats:
    """A fixed row whose scores are saved with a member, and checked whenever it scores."""
    return np.sin(np.arange(n_features, dtype=np.float64))[None]


def scaler_of(number: int, arrays: Arrays) -> Scaler:
    return Scaler(arrays[f"input{number}/mean"], arrays[f"input{number}/scale"])


def member_input(
    X: Floats, member: Header, variant: str, arrays: Arrays, speakers: NDArray[Any] | None
) -> Floats:
    """Raw features as the member's family sees them, in fitting and in prediction."""
    if variant == SPEAKER:
        assert speakers is not None
        X = by_speaker(X, speakers)
    elif not member["is_scaled"]:
        X = scaler_of(member["input"], arrays).apply(X)
    weights = arrays.get(f"{member['name']}/column_weights")
    return X if weights is None else (X * weights).astype(np.float32)


class Scorer:
    """One variant of a loaded model."""

    def __init__(self, name: str, header: Header, arrays: Arrays, target: Target) -> None:
        self._name, self._arrays, self._target = name, arrays, target
        # Format 2 has one rescaling, without limits, for all members.
        self._members = [{"rescaling": header.get("rescaling"), **m} for m in header["members"]]
        self.inputs: list[int] = sorted({member["input"] for member in self._members})

    def scores(self, raw: Raw, speakers: NDArray[Any] | None = None) -> Floats:
        total: Any = 0
        for member, fitted in zip(self._members, self._fitted, strict=True):
            X = member_input(raw[member["input"]], member, self._name, self._arrays, speakers)
            scores = _checked_scores(fitted, X, self._arrays[f"{member['name']}/probe"])
            if member["rescaling"]:
                scores = Rescaling(*np.array(member["rescaling"])).apply(scores)
            total += scores
        return np.asarray(total / len(self._members))

    @cached_property
    def _fitted(self) -> list[Fitted]:
        return [self._load(member) for member in self._members]

    def _load(self, member: Header) -> Fitted:
        own = dict(under(f"{member['name']}/fitted/", self._arrays))
        if member["training_rows"]:
            raw, speakers = self._arrays[f"input{member['input']}/raw"], self._arrays["speakers"]
            rows = member_input(raw, member, self._name, self._arrays, speakers)
            own |= dict.fromkeys(member["training_rows"], rows)
        # Converted once, as each product with the float64 input would do it again.
        own |= {name: a.astype(np.float64) for name, a in own.items() if a.dtype == np.float32}
        try:
            return family_for(member["family"]).load(own, self._target)
        except NotSavable as error:
            raise InputError(f"This model is not opened, because {error}.") from None


def _checked_scores(fitted: Fitted, X: Floats, probe: Floats) -> Floats:
    scores = np.empty((len(X), probe.shape[1]))
    for first in range(0, len(X), ROWS_PER_BLOCK):
        rows = slice(first, first + ROWS_PER_BLOCK)
        # In float64, as float32 products round differently for one row and for many.
        try:
            computed = fitted.scores(np.vstack([X[rows], probe_input(X.shape[1])]))
        except PredictionError as error:
            raise InputError(f"This model's estimator cannot label the input: {error}.") from None
        # A plain ELM's weights are drawn again from its seed, which a NumPy may read otherwise.
        if not np.allclose(computed[-1], probe[0], rtol=1e-3, atol=1e-3):
            raise InputError(
                "This model does not compute here what it did when it was saved. Install the "
                "versions in its requirements.txt, or run its sweep again."
            )
        scores[rows] = computed[:-1]
    return scores
