"""Rejecting speaker-dependent folds where recognising the speaker gives the target."""

import numpy as np
import pandas as pd

from features.errors import InputError
from sweeps.engine.dataset import Dataset
from sweeps.engine.splits import splits_speakers

# One label per speaker gives 1, and about 0.8 if one row in twenty is mislabelled.
MAX_VARIANCE_EXPLAINED = 0.7
# Fewer test rows of speakers who also train are no evidence that the speaker gives the target.
MIN_SHARED_ROWS = 5


def check_speaker_leakage(dataset: Dataset) -> None:
    """Raise if a test row's target follows from the training rows of the same speaker."""
    if not splits_speakers(dataset.folds, dataset.speakers, dataset.is_speaker_known):
        return
    for name, values in _build_target_tables(dataset).items():
        if (fraction := _measure_variance_explained(dataset, values)) > MAX_VARIANCE_EXPLAINED:
            raise InputError(
                f"{dataset.name}: the speaker determines {name} (a speaker's training rows explain "
                f"{fraction:.0%} of its variance in the test rows), and these folds have speakers "
                "on both sides. A model would score by recognising the voice. "
                f"{_suggest_folds(dataset)}"
            )


def _build_target_tables(dataset: Dataset) -> dict[str, pd.DataFrame]:
    """Return the one-hot labels, or each rating, under the name that a message gives it."""
    if dataset.ratings is None:
        return {"the label": pd.get_dummies(dataset.rows["label"], dtype=float)}
    return {f"the rating {name}": dataset.ratings[[name]] for name in dataset.ratings}


def _measure_variance_explained(dataset: Dataset, values: pd.DataFrame) -> float:
    """Return the R² of predicting the test rows' `values` by their speaker's training mean."""
    folds, speakers = dataset.folds, dataset.speakers
    speaker_error, baseline_error, row_count = 0.0, 0.0, 0
    for fold in range(folds.count):
        train = folds.train(fold) & dataset.is_speaker_known
        test = (folds.outer == fold) & np.isin(speakers, speakers[train])
        speaker_means = values[train].groupby(speakers[train]).mean().loc[speakers[test]]
        speaker_error += np.square(values[test].to_numpy() - speaker_means.to_numpy()).sum()
        baseline_error += np.square((values[test] - values[train].mean()).to_numpy()).sum()
        row_count += int(test.sum())
    if row_count < MIN_SHARED_ROWS or baseline_error == 0:
        return 0.0
    return 1 - speaker_error / baseline_error


def _suggest_folds(dataset: Dataset) -> str:
    speakers_per_class = dataset.rows.groupby("label")["speaker"].nunique()
    if dataset.ratings is None and speakers_per_class.max() == 1:
        return (
            "Each class has one speaker. If identifying them is the task, omit `speakers`, or set "
            "the corpus's `columns: {speaker: null}`."
        )
    if dataset.spec.folds.kind == "cross-corpus":
        return (
            "Remove the shared speakers from one corpus with `exclude_speakers` or, if only their "
            "names coincide, set `folds.speakers: distinct`."
        )
    hint = "Hold out whole speakers, as with `folds: loso` or `folds: {kind: speaker, k: 5}`."
    if not dataset.is_speaker_known.all():
        hint += " Those folds need known speakers: `skip_bad: true` leaves out the other rows."
    return hint
