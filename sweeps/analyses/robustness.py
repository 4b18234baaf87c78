"""`robustness`: train on the speech as it is, and test on degraded speech."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from elm_core.folds import Block
from features import representation
from features.parallel import Mapper, Progress
from features.recipes.degraded import Condition, Noise, Telephone
from features.recipes.learned.fitting import degraded_rows
from features.representation import Material, Representation
from features.representation.matrices import Matrix
from sweeps.analyses.base import Analysis, Probe
from sweeps.analyses.choices import Choices
from sweeps.engine.dataset import Dataset

CLEAN = "clean"
_SCALED_BY = {"speaker": "test speaker", "corpus": "test corpus", "train": "training rows"}


class Robustness(Analysis):
    key = "robustness"

    def check(self, dataset: Dataset) -> None:
        for own in dataset.representations.values():
            if not all(part.recipes or part.learns_labels for part in own.sources):
                raise ValueError(
                    f"it degrades audio, and the features {own.name!r} come from a table. Sweep "
                    "features that are computed from the audio, or remove the key"
                )

    def probes(self, choices: Choices) -> Mapping[Probe, Mapping[str, Any]]:
        asked = choices.dataset.spec.robustness
        snrs = sorted({snr for snr in asked if not isinstance(snr, str)}, reverse=True)
        conditions: list[Condition | None] = [None, *map(Noise, snrs)]
        conditions += [Telephone()] * ("telephone" in asked)
        scalings = {False: choices.study.results.normalisation}
        if choices.answer.one_file:
            scalings[True] = "train"
        return {
            Probe(condition=condition, one_file=one_file): {
                "condition": condition.name if condition else CLEAN,
                "scaled_by": _SCALED_BY[scaling],
            }
            for one_file, scaling in scalings.items()
            for condition in conditions
        }

    def notes(self, choices: Choices) -> list[str]:
        notes = [
            "Each fold's choice is trained on the recordings as they are, and only its test "
            "recordings are degraded. The noise is white, and its level is set against the whole "
            "recording, pauses included. The telephone band is a filter from 300 to 3400 Hz, "
            "without a codec."
        ]
        if (scaling := choices.study.results.normalisation) != "train":
            notes.append(
                f"Scaled by {_SCALED_BY[scaling]}, degraded recordings are standardised by their "
                "own statistics, which undoes much of a degradation that they all share. A model "
                "that meets one file at a time can only scale it by the clean training rows."
            )
        return notes


class DegradedSpeech:
    """The chosen features of the tested rows, under a condition."""

    def __init__(self, choices: Choices) -> None:
        self._choices = choices

    def representation(self, features: str, condition: Condition) -> Representation:
        material = replace(self._material, condition=condition)
        return representation.representation_for(features, material)

    def extract(self, condition: Condition | None, mapper: Mapper, progress: Progress) -> None:
        if condition:
            wanted = [self.representation(n, condition) for n in self._choices.representations]
            representation.extract(wanted, mapper, progress)

    def through_networks(self, own: Representation, block: Block, condition: Condition) -> Matrix:
        """A fold's test rows, from the networks that it trained."""
        material, train = own.material, block.is_outside
        settings = material.training, material.seed, condition
        rows = degraded_rows(material.corpora[0], own.name, train, *settings)
        return np.asarray(rows[block.is_held[~train]], np.float32)

    @cached_property
    def _material(self) -> Material:
        """Only the tested rows are degraded, and those whose statistics scale them."""
        dataset, scaling = self._choices.dataset, self._choices.study.results.normalisation
        sizes = [len(corpus.rows) for corpus in dataset.corpora]
        is_tested = np.zeros(sum(sizes), bool)
        is_tested[dataset.material.positions[dataset.folds.tested]] = True
        corpora, tested = [], []
        for corpus, own in zip(
            dataset.corpora, np.split(is_tested, np.cumsum(sizes)), strict=False
        ):
            speakers = corpus.rows["speaker"]
            kept = speakers.isin(speakers[own]).to_numpy() if scaling == "speaker" else own
            if own.any():
                kept = kept | (scaling == "corpus")
                channels = None if corpus.channels is None else corpus.channels[kept]
                corpora.append(replace(corpus, rows=corpus.rows[kept], channels=channels))
                tested.append(own[kept])
        positions = np.flatnonzero(np.concatenate(tested))
        return replace(dataset.material, corpora=corpora, positions=positions)
