"""Recordings, from files, bytes or arrays, as checked 16 kHz mono waveforms."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from features.decoding import Block, Unusable, as_floats, read_blocks
from features.decoding import Source as Source
from features.errors import InputError

Waveform = NDArray[np.float32]

SAMPLE_RATE = 16_000
MIN_SECONDS = 0.1
MAX_SECONDS = 3600
MAX_CHANNELS = 64
# Unrelated channels add their powers, and equal ones more than that. Far less means that one is
# the other's negative, as with a miswired microphone, and that their sum is only noise.
MIN_POWER_OF_SUM = 0.25

# In order of preference, where a corpus holds a take in several formats.
AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".aiff", ".aif", ".au", ".caf", ".w64", ".sph", ".nist"),
    *(".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".wma", ".amr", ".gsm", ".3gp", ".weba"),
    *(".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".flv", ".mpg", ".wmv"),
)


class AudioError(InputError):
    """A recording that cannot be used, and why."""

    def __init__(self, path: str | Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


class Clip(NamedTuple):
    """A recording, or a part of one, as the arguments of `read_audio` and `stream_audio`."""

    source: Source
    start: float | None = None
    end: float | None = None
    """In seconds. None and NaN stand for the recording's own limits."""
    channel: float | None = None
    """Counted from 0. None and NaN mix all channels, and a mono file gives the one that it has."""


class Recording(NamedTuple):
    """Mono samples at the file's own rate."""

    samples: Waveform
    rate: int

    def digest(self) -> str:
        """A hash of the sound alone: the same under another name, tags or lossless format."""
        hasher = SampleHasher()
        hasher.update(self)
        return hasher.get_digest()

    def waveform(self) -> Waveform:
        samples = self.samples
        if self.rate != SAMPLE_RATE:
            samples = soxr.resample(samples, self.rate, SAMPLE_RATE)
        return _clipped(samples)


class SampleHasher:
    """Computes `Recording.digest` from the consecutive parts of a recording."""

    def __init__(self) -> None:
        self._hash, self._is_empty = hashlib.sha256(), True

    def update(self, part: Recording) -> None:
        if self._is_empty:
            self._hash.update(f"{part.rate}:".encode())
            self._is_empty = False
        self._hash.update(np.ascontiguousarray(part.samples).data)

    def get_digest(self) -> str:
        return self._hash.hexdigest()[:32]


def read_audio(
    source: Source,
    start: float | None = None,
    end: float | None = None,
    channel: float | None = None,
) -> Waveform:
    """A `Clip` as checked 16 kHz mono, or AudioError."""
    return decode(source, start, end, channel).waveform()


def decode(
    source: Source,
    start: float | None = None,
    end: float | None = None,
    channel: float | None = None,
) -> Recording:
    """A `Clip` at its own rate, or AudioError."""
    parts = list(_parts(Clip(source, start, end, channel), MAX_SECONDS))
    return Recording(np.concatenate([part.samples for part in parts]), parts[0].rate)


def stream_audio(
    source: Source,
    start: float | None = None,
    end: float | None = None,
    channel: float | None = None,
    hasher: SampleHasher | None = None,
) -> Iterator[Waveform]:
    """The samples of `read_audio` in blocks of a few seconds, for a recording of any length.

    A fault of the whole, such as being cut short or silent throughout, is raised at the end.
    `hasher` is updated with the samples before they are resampled.
    """
    resampler = None
    for samples, rate in _parts(Clip(source, start, end, channel), math.inf):
        if hasher:
            hasher.update(Recording(samples, rate))
        if rate != SAMPLE_RATE:
            resampler = resampler or soxr.ResampleStream(rate, SAMPLE_RATE, 1)
            samples = resampler.resample_chunk(np.ascontiguousarray(samples))
        if len(samples):
            yield _clipped(samples)
    if resampler:
        yield _clipped(resampler.resample_chunk(np.empty(0, np.float32), last=True))


def waveform_from(
    array: ArrayLike, rate: float, name: str = "the array", hasher: SampleHasher | None = None
) -> Waveform:
    """Floats, or 8-, 16- or 32-bit samples, as checked 16 kHz mono. Either axis may be channels."""
    samples = np.atleast_2d(array)
    if samples.dtype.kind not in "fiu" or samples.ndim > 2 or min(samples.shape) > MAX_CHANNELS:
        shape = f"{samples.dtype} of shape {np.shape(array)}"
        raise AudioError(name, f"it is {shape}, not the samples of one recording")
    if samples.dtype.kind != "f" and samples.dtype.itemsize > 4:
        raise AudioError(name, "64-bit integers have no known scale: give floats from -1 to 1")
    if not 1000 <= rate <= 1_000_000:
        raise AudioError(name, f"its sample rate, {rate}, must be in Hz, such as 16000")
    channels = as_floats(samples if len(samples) <= samples.shape[1] else samples.T)
    try:
        [recording] = _mono([(channels, round(rate))] if channels.size else [], None)
    except Unusable as error:
        raise AudioError(name, str(error)) from None
    if hasher:
        hasher.update(recording)
    return recording.waveform()


def _parts(clip: Clip, max_seconds: float) -> Iterator[Recording]:
    start, end, channel = (None if x is None or math.isnan(x) else x for x in clip[1:])
    try:
        yield from _mono(read_blocks(clip.source, start or 0, end, max_seconds), channel)
    except Unusable as error:
        is_path = isinstance(clip.source, str | Path)
        name = clip.source if is_path else getattr(clip.source, "name", "the recording")
        raise AudioError(str(name), str(error)) from None


def _mono(blocks: Iterable[Block], channel: float | None) -> Iterator[Recording]:
    """Each block's chosen channel or the mean of all, with the checks of the sound itself."""
    low, high, length, rate = math.inf, -math.inf, 0, SAMPLE_RATE
    power_of_channels = power_of_sum = 0.0
    for channels, rate in blocks:
        if channel is not None and len(channels) > 1:
            if channel not in range(len(channels)):
                raise Unusable(f"it has channels 0 to {len(channels) - 1}, and no {channel:g}")
            channels = channels[int(channel)][None]
        # Row by row: numpy's mean is slow along a short, interleaved axis.
        samples = sum(channels[1:], channels[0])
        if len(channels) > 1:
            with np.errstate(all="ignore"):
                power_of_channels += len(samples) * sum(float(row.var()) for row in channels)
                power_of_sum += len(samples) * float(samples.var())
            samples = samples / np.float32(len(channels))
        least, most = float(samples.min()), float(samples.max())
        if not math.isfinite(most - least):
            raise Unusable("non-finite: it holds NaN or infinite samples")
        if (peak := max(most, -least)) > 10:
            raise Unusable(f"its samples reach {peak:g}: scale them to between -1 and 1")
        low, high, length = min(low, least), max(high, most), length + len(samples)
        yield Recording(samples, rate)
    if length < MIN_SECONDS * rate:
        raise Unusable(f"too short: {1000 * length / rate:.0f} ms, under {MIN_SECONDS:g} s")
    if power_of_sum < MIN_POWER_OF_SUM * power_of_channels:
        raise Unusable(
            "its channels cancel each other when mixed. Use one: set `channel: 0` for a corpus, "
            "or list the file in a manifest with 0 in a column `channel`"
        )
    if high - low <= 2 / 32768:  # no more than the dither of a 16-bit file
        raise Unusable("silent")


def _clipped(samples: Waveform) -> Waveform:
    # Resampling overshoots, and +1.0 would wrap round to -32768 as a 16-bit sample.
    return np.clip(samples, -1, 32767 / 32768)
