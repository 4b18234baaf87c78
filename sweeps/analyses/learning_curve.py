"""`learning_curve`: the score against the number of speakers that train."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from elm_core.folds import Block
from sweeps.analyses.base import Analysis, Probe
from sweeps.analyses.choices import Choices, training_speakers
from sweeps.engine.dataset import Dataset

POINTS = 6


class LearningCurve(Analysis):
    key = "learning_curve"

    def check(self, dataset: Dataset) -> None:
        if not dataset.has_speakers:
            raise ValueError("its speakers are unknown. Give them, or remove the key")
        if learned := [own.name for own in dataset.representations.values() if own.learns_labels]:
            raise ValueError(
                f"{learned[0]} is learned from all of a fold's speakers, who would then have a say "
                "in every point. Sweep it without this key"
            )
        fewest = min(_counts(dataset, [b for b in dataset.folds.blocks if b.informs is None]))
        if fewest < 2:
            raise ValueError("a fold trains on one speaker only. Add speakers, or remove the key")
        if max(_sizes(dataset, fewest)) >= fewest:
            raise ValueError(
                f"some fits have only {fewest} training speakers. Give numbers below that, or "
                "`true`; the point for all speakers is always added"
            )

    def probes(self, choices: Choices) -> Mapping[Probe, Mapping[str, Any]]:
        counts = _counts(choices.dataset, choices.blocks)
        some = {Probe(speakers=n): {"speakers": n} for n in _sizes(choices.dataset, min(counts))}
        return {**some, Probe(): {"speakers": round(float(np.mean(counts)), 1)}}

    def notes(self, choices: Choices) -> list[str]:
        notes = [
            "Each fold's choice is fitted on a random set of its training speakers, with all their "
            "utterances, and tested on the fold's usual rows. The last point has all of them.",
            "The settings were chosen with all training speakers, and are not tuned again for "
            "fewer. Fewer speakers also means fewer utterances, and can mean a missing class.",
        ]
        if choices.dataset.speaker_dependent:
            notes.append(
                "The folds split speakers, so the curve also rises because more of the test "
                "speakers are among those that train."
            )
        return notes


def _counts(dataset: Dataset, blocks: Sequence[Block]) -> list[int]:
    return [len(training_speakers(dataset, block)) for block in blocks]


def _sizes(dataset: Dataset, fewest: int) -> list[int]:
    if isinstance(asked := dataset.spec.learning_curve, list):
        return sorted(set(asked))
    return sorted({round(size) for size in np.geomspace(1, fewest, POINTS)} - {fewest})
