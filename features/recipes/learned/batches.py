"""Fresh random batches for each epoch, in which every class is equally likely."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from features.recipes.learned import Schedule
from features.recipes.learned.segments import Floats

Batches = Iterator[tuple[Tensor, Tensor]]
Labels = NDArray[np.int64]


def n_batches(schedule: Schedule) -> int:
    return -(-schedule.draws // schedule.batch)


def segment_batches(
    utterances: Sequence[Floats], labels: Labels, schedule: Schedule, rng: np.random.Generator
) -> Batches:
    """Single segments, each with its utterance's label. An utterance has a row per segment."""
    chosen = _draw(labels, schedule, rng)
    positions = rng.integers(np.array([len(segments) for segments in utterances])[chosen])
    for rows, columns in zip(chosen, positions, strict=True):
        batch = np.array([utterances[i][j] for i, j in zip(rows, columns, strict=True)])
        yield torch.from_numpy(batch), torch.from_numpy(labels[rows])


def sequence_batches(
    utterances: Sequence[Floats],
    labels: Labels,
    schedule: Schedule,
    rng: np.random.Generator,
    stride: int,
) -> Batches:
    """Utterances of similar length, cut at random to the shortest, so that none is padded."""
    lengths = np.array([len(segments) for segments in utterances])
    chosen = _draw(labels, schedule, rng).ravel()
    order = np.argsort(lengths[chosen] * rng.uniform(0.8, 1.25, len(chosen)))
    for rows in rng.permutation(chosen[order].reshape(-1, schedule.batch)):
        span = max(1, lengths[rows].min() - stride + 1)
        starts = rng.integers(lengths[rows] - span + 1)
        batch = np.array(
            [utterances[i][j : j + span : stride] for i, j in zip(rows, starts, strict=True)]
        )
        yield torch.from_numpy(batch), torch.from_numpy(labels[rows])


def _draw(labels: Labels, schedule: Schedule, rng: np.random.Generator) -> NDArray[np.int64]:
    weights = 1 / np.bincount(labels)[labels]
    shape = (n_batches(schedule), schedule.batch)
    return rng.choice(len(labels), shape, p=weights / weights.sum())
