"""Each fold's normalisation. Under `auto`, a fold decides from its training labels alone."""

from dataclasses import dataclass

import numpy as np

from elm_core.arrays import Mask
from features.errors import InputError, counted
from sweeps.engine.dataset import Dataset
from sweeps.engine.unknown_speakers import find_known_speakers

# Acted corpora are below 0.04; a talk show whose guests each show one emotion is above 0.9.
MAX_SHARE_EXPLAINED = 0.2
# A single fold has few rows, which inflates the estimate, so its limit is higher.
MAX_TEST_FRACTION_EXPLAINED = 0.7
# Fewer utterances give a speaker poor statistics. That costs only their own rows, so it is
# accepted for a small share of the corpus.
MIN_UTTERANCES, MAX_SHARE_OF_FEW = 5, 0.1


@dataclass(frozen=True)
class Normalisation:
    """`name` is what the folds use, except any that are marked in `by_training_rows`."""

    name: str
    reason: str
    by_training_rows: Mask | None = None

    def of_fold(self, fold: int) -> str:
        is_marked = self.by_training_rows is not None and self.by_training_rows[fold]
        return "train" if is_marked else self.name


def choose_normalisation(dataset: Dataset) -> Normalisation:
    asked = dataset.spec.normalisation
    if asked in ("train", "corpus"):
        return Normalisation(asked, "the spec says so")
    if obstacle := _obstacle(dataset):
        if asked == "speaker":
            raise InputError(
                f"{dataset.name}: `normalisation: speaker` would leak, as {obstacle}. "
                "Use `auto` or `train`, or folds by speaker."
            )
        return Normalisation("train", obstacle)
    if all(each.learns_labels for each in dataset.representations.values()):
        return Normalisation("train", "learned features are scaled inside each fold")
    if asked == "auto" and dataset.spec.folds.is_official:
        return Normalisation("train", "scores on given splits are compared without test statistics")
    if asked == "auto" and (dataset.spec.folds.test or dataset.spec.folds.kind == "cross-corpus"):
        return Normalisation(
            "train", "a test speaker may have one label, which scaling by speaker would remove"
        )

    folds, target, speakers = dataset.folds, dataset.target, dataset.speakers
    trains = map(folds.train, range(folds.count))
    shares = np.array([target.take(rows).share_explained(speakers[rows]) for rows in trains])
    is_unsound, sizes = shares > MAX_SHARE_EXPLAINED, np.bincount(speakers)
    few = sizes[sizes < MIN_UTTERANCES]
    reason = f"the speaker explains {np.median(shares):.0%} of the variety in the training labels"
    objection = ""
    if is_unsound.all():
        objection = f"{reason}, so subtracting a speaker's mean would remove the label"
    elif few.sum() > MAX_SHARE_OF_FEW * len(speakers):
        objection = f"{few.sum() / len(speakers):.0%} of the utterances are by speakers who have "
        objection += f"too few for statistics of their own (under {MIN_UTTERANCES})"
    if asked == "speaker":
        return Normalisation(
            asked, "the spec says so" + f", although {objection}" * bool(objection)
        )
    if objection:
        return Normalisation("train", objection)
    if dataset.spec.folds.kind == "column":
        _check_test_speakers(dataset, ~is_unsound)
    if len(few):
        reason += f", and only {counted(len(few), 'speaker')} with under {MIN_UTTERANCES} "
        reason += "utterances will be scaled poorly"
    if not is_unsound.any():
        return Normalisation("speaker", reason)
    reason += f"; in {counted(int(is_unsound.sum()), 'fold')} that is over "
    reason += f"{MAX_SHARE_EXPLAINED:.0%}, and those are scaled by their training rows"
    return Normalisation("speaker", reason, is_unsound)


def _check_test_speakers(dataset: Dataset, is_speaker_scaled: Mask) -> None:
    """Raise if scaling by speaker would remove the labels of a fold that is unlike the others.

    Switching that fold to `train` would let its test labels choose its normalisation.
    """
    for fold in np.flatnonzero(is_speaker_scaled):
        test = dataset.folds.outer == fold
        fraction = dataset.target.take(test).share_explained(dataset.speakers[test])
        if fraction > MAX_TEST_FRACTION_EXPLAINED:
            raise InputError(
                f"{dataset.name}: in fold {dataset.splitting.names[fold]}, the speaker explains "
                f"{fraction:.0%} of the variety in the labels, unlike in the other folds. Scaling "
                "by speaker would remove those labels. Set `normalisation: train`."
            )


def _obstacle(dataset: Dataset) -> str:
    if not dataset.has_speakers:
        return "the speakers are unknown"
    scaled_rows = dataset.rows
    if (submission := dataset.splitting.submission) is not None:
        scaled_rows = dataset.corpora[0].rows[dataset.splitting.used | submission]
    if unknown_count := int((~find_known_speakers(scaled_rows)).sum()):
        return f"the speaker of {counted(unknown_count, 'utterance')} is unknown"
    if dataset.speaker_dependent:
        return "the folds split speakers, whose means would tie held-out rows to training rows"
    return ""
