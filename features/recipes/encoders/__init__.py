"""Running a pretrained speech encoder, and pooling each block's frames over time."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from features.audio import SAMPLE_RATE, Waveform
from features.errors import InputError
from features.recipes.checkpoints import Checkpoint
from features.recipes.encoders.whisper import Whisper
from features.recipes.torch_runtime import gpu_usable, keep_freed_memory

# The cost of attention grows with the square of the length.
LONGEST_PIECE = 30 * SAMPLE_RATE
SHORTEST_PIECE = SAMPLE_RATE // 20
# Enough frames to repay reading each weight matrix, and few enough to stay in the CPU's cache.
PACK_SAMPLES = 20 * SAMPLE_RATE

Moments = tuple[int, NDArray[np.float64], NDArray[np.float64]]
"""A piece's number of frames, and their mean and variance, both (n_blocks, width)."""


class Encoder(Protocol):
    max_samples: float
    """The length of the longest input that it has position embeddings for."""

    def frames(self, pieces: Sequence[Waveform]) -> Iterator[tuple[int, Tensor]]:
        """A piece's index and a block's output for it, (n_frames, width), in order of blocks."""


@functools.lru_cache(maxsize=2)
def load_encoder(checkpoint: Checkpoint, key: str, last_block: int, precision: str) -> Encoder:
    if checkpoint.key() != key:
        raise InputError(f"{checkpoint.location} differs between machines, or has just changed.")
    keep_freed_memory()
    family: Callable[[Checkpoint, int, torch.dtype], Encoder] = Whisper
    if checkpoint.settings("config.json")["model_type"] != "whisper":
        from features.recipes.encoders.wav2vec2 import Wav2Vec2 as family
    try:
        return family(checkpoint, last_block, getattr(torch, precision))
    except InputError:
        raise
    except Exception as error:  # Each weight format has errors of its own.
        raise InputError(f"{checkpoint.location} cannot be loaded: {error}") from None


def pooled(encoder: Encoder, waveforms: Sequence[Waveform]) -> NDArray[np.float32]:
    """For each recording, block by block, the mean and then the deviation over all its frames."""
    max_samples = int(min(LONGEST_PIECE, encoder.max_samples))
    cut = [_pieces(waveform, max_samples) for waveform in waveforms]
    moments = iter(_in_threads(encoder, list(itertools.chain(*cut))))
    vectors = []
    for pieces in cut:
        counts, means, variances = map(
            np.array, zip(*itertools.islice(moments, len(pieces)), strict=True)
        )
        mean = np.average(means, axis=0, weights=counts)
        variance = np.average(variances + (means - mean) ** 2, axis=0, weights=counts)
        vectors.append(np.hstack([mean, np.sqrt(variance)], dtype=np.float32).ravel())
    return np.array(vectors)


def _pieces(waveform: Waveform, max_samples: int) -> list[Waveform]:
    if len(waveform) < SHORTEST_PIECE:
        return [np.pad(waveform, (0, SHORTEST_PIECE - len(waveform)))]
    return np.array_split(waveform, -(-len(waveform) // max_samples))


def _in_threads(encoder: Encoder, pieces: list[Waveform]) -> list[Moments]:
    """Give each of torch's threads whole packs of pieces to itself.

    Threads that share one product must all finish it before the next, thousands of times a pack,
    so one that loses its core to another program would hold up the rest.
    """
    n_threads = 1 if gpu_usable() else torch.get_num_threads()
    packs = _packs(pieces, n_threads)
    work = functools.partial(_moments, encoder, pieces)
    if n_threads == 1 or len(packs) == 1:
        results = list(map(work, packs))
    else:
        share = max(1, n_threads // len(packs))
        pool = ThreadPoolExecutor(n_threads, initializer=torch.set_num_threads, initargs=(share,))
        try:
            results = list(pool.map(work, packs))
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(n_threads)
    by_index = {index: moments for result in results for index, moments in result.items()}
    return [by_index[index] for index in range(len(pieces))]


def _packs(pieces: list[Waveform], n_threads: int) -> list[list[int]]:
    """The pieces' indices, dealt into packs of about equal length, equally many for each thread."""
    lengths = np.array(list(map(len, pieces)))
    rounds = -(-lengths.sum() // (n_threads * PACK_SAMPLES))
    packs: list[list[int]] = [[] for _ in range(min(len(pieces), rounds * n_threads))]
    totals = np.zeros(len(packs))
    for index in np.argsort(-lengths, kind="stable").tolist():
        packs[totals.argmin()].append(index)
        totals[totals.argmin()] += lengths[index]
    return packs


def _moments(encoder: Encoder, pieces: list[Waveform], pack: list[int]) -> dict[int, Moments]:
    counts: dict[int, int] = {}
    blocks: list[list[Tensor]] = [[] for _ in pack]
    with torch.inference_mode():
        for place, frames in encoder.frames([pieces[index] for index in pack]):
            mean = frames.mean(0)
            blocks[place].append(torch.stack([mean, (frames - mean).square_().mean(0)]))
            counts[place] = len(frames)
    stacked = (torch.stack(found, dim=1).cpu().double().numpy() for found in blocks)
    return {pack[i]: (counts[i], mean, variance) for i, (mean, variance) in enumerate(stacked)}
