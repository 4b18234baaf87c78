"""Recognising the recordings and table rows that a model was trained on."""

import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd

from elm_core.arrays import Mask
from features.corpus.digests import compute_vector_digest
from features.errors import counted, some
from sweeps.model.files import Arrays
from sweeps.model.scoring import Raw

IN_TRAINING = "in_training"


class TrainingDataWarning(UserWarning):
    """Some inputs trained the model, so their predictions are no estimate of its accuracy."""


class TrainingRows:
    """The digests of a model's training rows. Models of earlier formats have none."""

    def __init__(self, arrays: Arrays) -> None:
        self._digests = frozenset(np.asarray(arrays.get("training_digests", ()), str).tolist())

    def match_digests(self, digests: Iterable[str]) -> Mask:
        return np.array([digest in self._digests for digest in digests], bool)

    def match_vectors(self, raw: Raw) -> Mask:
        matches = [self.match_digests(map(compute_vector_digest, X)) for X in raw.values()]
        return np.asarray(np.any(matches, axis=0))

    def add_column(self, table: pd.DataFrame, in_training: Mask) -> pd.DataFrame:
        """Without digests nothing is known, and a column of False would claim otherwise."""
        return table.assign(**{IN_TRAINING: in_training}) if self._digests else table


def warn_about_training_rows(names: "pd.Index[str]", in_training: Mask, noun: str) -> None:
    if count := int(in_training.sum()):
        warnings.warn(
            f"The model was trained on {count:,} of {counted(len(names), noun)}: "
            f"{some(map(str, names[in_training]))}. Predictions for them, marked in the column "
            f"`{IN_TRAINING}`, are no estimate of its accuracy.",
            TrainingDataWarning,
            stacklevel=3,
        )
