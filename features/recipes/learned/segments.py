"""Utterances as 265 ms segments every 25 ms, and the IS09 features of each segment."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.recipes import smile
from features.recipes.smile_config import SmileConfig, package_folder, read_config
from features.recipes.smile_sets import PACKAGE_SETS

LENGTH = 4240
HOP = 400

# 25 frames of 25 ms, 10 ms apart, span 265 ms.
SLIDING_WINDOW = """
frameMode = fixed
frameSize = 0.25
frameStep = 0.05
frameCenterSpecial = left
"""

Floats = NDArray[np.float32]


class Utterance(NamedTuple):
    waveform: Floats
    is09: Floats | None = None
    """(n_segments, 384), where a network needs it."""


def windows(waveform: Floats) -> Floats:
    """A view of shape (n_segments, 4240). A shorter utterance is repeated to fill one segment."""
    return np.lib.stride_tricks.sliding_window_view(_filled(waveform), LENGTH)[::HOP]


def is09_segments(waveform: Floats) -> Floats:
    """The 384 features of the Interspeech 2009 challenge for each segment.

    openSMILE slides its window by whole 10 ms frames, and would round a step of 25 ms. So two
    passes step by 50 ms, the second starting 25 ms later, and their rows are interleaved.
    """
    waveform = _filled(waveform)
    features = np.empty((len(windows(waveform)), 384), np.float32)
    passes = [waveform, waveform[HOP:]][: len(features)]
    for phase, frames in enumerate(smile.output_frames(_sliding_is09(), passes)):
        rows = features[phase::2]
        rows[:] = frames[: len(rows)]
    return features


def _filled(waveform: Floats) -> Floats:
    return waveform if len(waveform) >= LENGTH else np.resize(waveform, LENGTH)


@functools.cache
def _sliding_is09() -> SmileConfig:
    path = package_folder() / f"{PACKAGE_SETS['is09']}.conf"
    return read_config(path, {"frameModeFunctionalsConf": SLIDING_WINDOW})
