"""Features of speech that was degraded first, to test how robust a model is."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from features.audio import SAMPLE_RATE, Waveform
from features.files import content_key
from features.recipes.base import Recipe

FORMAT = 1
TELEPHONE_BAND = (300, 3400)


class Condition(Protocol):
    """A change to a waveform that depends on nothing but that waveform."""

    @property
    def name(self) -> str:
        """Says all of the condition's settings, as it goes into the cache's keys."""

    def __call__(self, waveform: Waveform) -> Waveform: ...

    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class Noise:
    """White Gaussian noise, `snr` decibels below the mean power of the whole recording."""

    snr: float

    @property
    def name(self) -> str:
        return f"noise at {self.snr:.15g} dB SNR"

    def __call__(self, waveform: Waveform) -> Waveform:
        # Seeded by the samples, a recording gets the same noise in any batch and on any machine.
        seed = int.from_bytes(hashlib.sha256(waveform.tobytes()).digest())
        noise = np.random.default_rng(seed).standard_normal(len(waveform))
        gain = waveform.std(dtype=np.float64) / np.sqrt(np.mean(noise**2)) * 10 ** (-self.snr / 20)
        return _clipped(waveform + gain * noise)


@dataclass(frozen=True)
class Telephone:
    """An elliptic band-pass from 300 to 3400 Hz: flat within 0.5 dB, and 60 dB down outside."""

    name = "telephone band"

    def __call__(self, waveform: Waveform) -> Waveform:
        from scipy import signal

        sections = signal.ellip(8, 0.5, 60, TELEPHONE_BAND, "band", output="sos", fs=SAMPLE_RATE)
        return _clipped(signal.sosfilt(sections, waveform))


def _clipped(samples: NDArray[np.floating]) -> Waveform:
    return samples.clip(-1, 1).astype(np.float32)


@dataclass(frozen=True)
class Degraded:
    """A recipe that hears each waveform under a condition."""

    clean: Recipe
    condition: Condition

    name = property(lambda self: f"{self.clean.name} ({self.condition.name})")
    key = property(lambda self: content_key(FORMAT, self.clean.key, self.condition.name))
    names = property(lambda self: self.clean.names)
    groups = property(lambda self: self.clean.groups)
    gpu = property(lambda self: self.clean.gpu)
    portable = property(lambda self: self.clean.portable)
    memory = property(lambda self: self.clean.memory)
    seconds = property(lambda self: self.clean.seconds)
    columns = property(lambda self: self.clean.columns)

    @property
    def sources(self) -> Sequence["Degraded"]:
        return [Degraded(source, self.condition) for source in self.clean.sources]

    @property
    def source(self) -> "Degraded":
        return Degraded(self.clean.source, self.condition)

    def extract(self, waveforms: Sequence[Waveform]) -> NDArray[np.float32]:
        return self.clean.extract(list(map(self.condition, waveforms)))
