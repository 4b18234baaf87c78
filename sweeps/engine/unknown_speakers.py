"""The role of rows whose speaker is unknown, in a corpus that names its other speakers."""

import numpy as np
import pandas as pd

from elm_core.arrays import Ints, Mask
from elm_core.folds import Folds
from features.errors import counted


def find_known_speakers(rows: pd.DataFrame) -> Mask:
    """Return a mask of the rows that name their speaker."""
    return np.asarray(rows["speaker"] != "", dtype=bool)


def is_mostly_known(is_known: Mask) -> bool:
    """Return whether the rows with a known speaker are enough to represent all of these rows."""
    return bool(is_known.mean() >= 0.5)


def find_testable_rows(rows: pd.DataFrame, fold_indices: Ints) -> Mask:
    """Return the rows to test in cross-validation: those of known speakers, if every fold has
    mostly such rows, and otherwise all."""
    is_known = find_known_speakers(rows)
    if all(is_mostly_known(is_known[fold_indices == fold]) for fold in np.unique(fold_indices)):
        return is_known
    return np.ones(len(rows), bool)


def may_share_speakers(is_known: Mask, folds: Folds) -> bool:
    """Return whether too many speakers are unknown to call the folds speaker-independent."""
    if is_known.all():
        return False
    train_masks = map(folds.train, range(folds.count))
    is_train_known = all(is_mostly_known(is_known[train]) for train in train_masks)
    return not (is_known[folds.tested].all() and is_train_known)


def describe_unknown_speakers(is_known: Mask, folds: Folds) -> list[str]:
    """Return notes on how `folds` use the rows outside `is_known`."""
    notes = []
    if training_count := int((~is_known & ~folds.tested).sum()):
        notes.append(
            f"Used for training and never tested: {counted(training_count, 'utterance')} of "
            "unknown speakers. It cannot be checked that no test speaker is among them."
        )
    if tested_count := int((~is_known & folds.tested).sum()):
        notes.append(
            f"The test rows include {counted(tested_count, 'utterance')} of unknown speakers, "
            "which intervals and significance tests resample as one group."
        )
    if may_share_speakers(is_known, folds):
        notes.append(
            "Unknown speakers may be in both the training and the test rows, so the scores are "
            "not reported as speaker-independent."
        )
    return notes
