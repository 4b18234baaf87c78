"""Cutting a long recording into pieces like the training clips.

Many features grow with the length of their audio, and a pause distorts the others. So a model
only ever scores utterances, which are the stretches between pauses, and an utterance that is too
long is cut at its quietest places. All positions count samples.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from features.audio import SAMPLE_RATE, Waveform

Spans = NDArray[np.int64]
"""A start and an end for each stretch, (n_stretches, 2), in order."""

FRAME = SAMPLE_RATE // 100
# In frames. Shorter gaps lie between the words of an utterance, and shorter sounds are clicks.
SHORTEST_PAUSE, SHORTEST_UTTERANCE = 40, 20
# The frames kept around an utterance, as its first and last sounds are faint.
MARGIN = 5
# In dB. A pause is near the recording's noise floor, and well below its loudest speech.
ABOVE_FLOOR, BELOW_SPEECH = 6, (50, 15)
DIGITAL_SILENCE = -95
# The level of steady noise flutters from frame to frame.
SMOOTHED_FRAMES = 9


class ClipLengths(NamedTuple):
    """In seconds: a typical training clip, and the most that the model is given at once."""

    typical: float
    longest: float

    @classmethod
    def of(cls, seconds: ArrayLike) -> Self:
        typical, nearly_all = np.percentile(np.asarray(seconds, float), [50, 99]).tolist()
        return cls(typical, max(nearly_all, 2 * typical))


# For a model that does not know its clips' lengths. Emotion corpora's clips last a few seconds.
USUAL_LENGTHS = ClipLengths(3.0, 12.0)


def frame_levels(blocks: Iterable[Waveform]) -> tuple[NDArray[np.float32], int]:
    """The level of each whole frame in dB, and the number of samples."""
    powers, rest, n_samples = [], np.empty(0, np.float32), 0
    for block in blocks:
        n_samples += len(block)
        samples = np.concatenate([rest, block])
        whole = len(samples) - len(samples) % FRAME
        powers.append(samples[:whole].reshape(-1, FRAME).var(axis=1))
        rest = samples[whole:]
    return 10 * np.log10(np.concatenate(powers) + 1e-12), n_samples


def find_utterances(levels: NDArray[np.float32], n_samples: int) -> Spans:
    """The stretches between pauses, or the whole recording if it has no such stretch."""
    from scipy.ndimage import median_filter

    whole = np.array([[0, n_samples]])
    levels = median_filter(levels, SMOOTHED_FRAMES)
    if not (audible := levels[levels > DIGITAL_SILENCE]).size:
        return whole
    floor, speech = np.percentile(audible, [10, 99])
    threshold = np.clip(floor + ABOVE_FLOOR, speech - BELOW_SPEECH[0], speech - BELOW_SPEECH[1])
    is_sound = levels > max(threshold, DIGITAL_SILENCE)
    starts, ends = np.flatnonzero(np.diff(is_sound, prepend=False, append=False)).reshape(-1, 2).T
    is_pause = starts[1:] - ends[:-1] >= SHORTEST_PAUSE
    frames = np.column_stack([starts[np.r_[True, is_pause]], ends[np.r_[is_pause, True]]])
    frames = frames[frames[:, 1] - frames[:, 0] >= SHORTEST_UTTERANCE]
    spans: Spans = np.clip((frames + np.array([-MARGIN, MARGIN])) * FRAME, 0, n_samples)
    return spans if len(spans) else whole


def split_long(utterances: Spans, levels: NDArray[np.float32], lengths: ClipLengths) -> Spans:
    """Cut what is too long into pieces of a half to one and a half times the typical length.

    Each cut is at the quietest place in reach, as no training clip begins in the middle of a vowel.
    """
    from scipy.ndimage import uniform_filter1d

    smooth, pieces = uniform_filter1d(levels, SMOOTHED_FRAMES), []
    half = max(round(lengths.typical * SAMPLE_RATE / FRAME / 2), 1)
    for start, end in utterances.tolist():
        is_long = end - start > lengths.longest * SAMPLE_RATE
        while is_long and end - start > 3 * half * FRAME:
            first = start // FRAME + half
            last = min(first + 2 * half, end // FRAME - half)
            edge = (first + int(smooth[first:last].argmin())) * FRAME
            pieces.append((start, edge))
            start = edge
        pieces.append((start, end))
    return np.array(pieces, np.int64)


def with_silence(pieces: Spans, lengths: ClipLengths, n_samples: int) -> Spans:
    """Each piece widened to the typical length, as far as the pauses around it allow."""
    starts, ends = pieces.T
    lacking = np.maximum(0, round(lengths.typical * SAMPLE_RATE) - (ends - starts)) // 2
    earliest, latest = np.r_[0, ends[:-1]], np.r_[starts[1:], n_samples]
    return np.column_stack(
        [np.maximum(starts - lacking, earliest), np.minimum(ends + lacking, latest)]
    )


def cut(blocks: Iterable[Waveform], spans: Spans) -> Iterator[Waveform]:
    """The samples of each span, holding no more of the stream than that span needs."""
    blocks, held, position = iter(blocks), np.empty(0, np.float32), 0
    for start, end in spans:
        while position + len(held) < end and (block := next(blocks, None)) is not None:
            passed = min(max(start - position, 0), len(held))
            held, position = np.concatenate([held[passed:], block]), position + passed
        # The zeros that an editor puts between clips have a level that no microphone gives.
        yield np.trim_zeros(held[start - position : end - position])
