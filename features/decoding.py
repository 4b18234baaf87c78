"""Reading the samples of any sound or video file with PyAV, which goes by content, not by name."""

import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

Source = str | Path | bytes | BinaryIO
Block = tuple[NDArray[np.float32], int]
"""Samples of shape (n_channels, n_samples), and their rate."""

# Annotations often overrun a recording by a rounding error, and codecs pad its ends.
END_TOLERANCE_SECONDS = 0.1
# Some writers count the header itself into a file's declared size.
SIZE_TOLERANCE_BYTES = 64
OGG_PAGE_BYTES = 65_307
FRAMES_PER_BLOCK = 64
# An earlier stretch is found by counting samples, which is exact in every format.
SEEK_FROM_SECONDS = 10
# A lossy decoder needs to hear the frames before a stretch.
LEAD_IN_SECONDS = 0.5
BEYOND_THE_END = "give start and end in seconds"

OPTIONS = {
    # Playlists are not among these, as they would open other files and addresses.
    "format_whitelist": "wav,w64,flac,aiff,au,caf,nistsphere,ogg,mp3,aac,amr,gsm,"
    "mov,matroska,avi,flv,mpeg,mpegts,asf",
    # FFmpeg otherwise searches a WAV file for other codecs, for ten times as long as decoding.
    "max_probe_packets": "1",
}


class Unusable(Exception):
    """Why a recording cannot be used. `features.audio` adds the recording's name."""


def channel_count(source: Source) -> int:
    with _opened(source) as stream:
        return int(stream.codec_context.channels)


def read_blocks(
    source: Source, start: float, end: float | None, max_seconds: float
) -> Iterator[Block]:
    """The first audio track from `start` to `end` seconds, at its own rate."""
    if start < 0 or (end is not None and end <= start):
        raise Unusable("its start must be at least 0 and before its end")
    with _opened(source) as stream:
        declared = _declared_seconds(stream)
        if declared:
            _check_stretch(declared, start, end)
            _check_length((end or declared) - start, max_seconds)
        frames, position = _frames_from(stream, start)
        rate = 0
        for samples, block_rate in _blocks(frames):
            if rate not in (0, block_rate):
                raise Unusable("its sample rate changes on the way. Convert it to WAV")
            rate, length = block_rate, samples.shape[1]
            first = max(0, round(start * rate) - position)
            stop = length if end is None else round(end * rate) - position
            position += length
            if first < min(stop, length):
                _check_length((position - max(0, length - stop)) / rate - start, max_seconds)
                yield samples[:, first:stop], rate
            if end is not None and stop <= length:
                return
        seconds = position / rate if rate else 0
        is_exact = stream.container.format.name == "flac"
        if seconds < (declared - 1e-6 if is_exact else 0.98 * declared - END_TOLERANCE_SECONDS):
            raise Unusable(f"truncated: it has {seconds:.2f} of {declared:.2f} s")
    if not rate:
        raise Unusable("empty: it holds no samples")
    _check_stretch(seconds, start, end)


def as_floats(samples: NDArray[Any]) -> NDArray[np.float32]:
    """Integer samples scaled to between -1 and 1."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    half = np.float32(2 ** (8 * samples.dtype.itemsize - 1))
    scaled: NDArray[np.float32] = samples.astype(np.float32) / half
    return scaled - np.float32(1) if samples.dtype.kind == "u" else scaled


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    """The first audio track. Whatever goes wrong while it is open becomes Unusable."""
    import av

    try:
        with av.open(_checked(source), "r", container_options=OPTIONS) as container:
            if not container.streams.audio:
                raise Unusable("it has no audio track")
            stream = container.streams.audio[0]
            if stream.codec_context is None:
                raise Unusable("its codec is not known. Convert it to WAV")
            if stream.codec_context.name == "flac":
                stream.codec_context.options = {"err_detect": "crccheck+explode"}
            yield stream
    except FileNotFoundError:
        raise Unusable("missing: there is no such file") from None
    except av.FFmpegError as error:
        raise Unusable(f"truncated, damaged or not audio ({error.strerror})") from None
    except (OSError, ValueError) as error:
        raise Unusable(f"cannot be read: {getattr(error, 'strerror', error)}") from None


def _checked(source: Source) -> str | BinaryIO:
    """What PyAV is to open, once the faults that it passes over are ruled out."""
    if isinstance(source, str | Path):
        path = Path(source)
        if not stat.S_ISREG(path.stat().st_mode):
            raise Unusable("cannot be read: it is a folder, a pipe or a device")
        with path.open("rb", buffering=0) as opened:
            _check_bytes(opened)
        return f"file:{path}"  # a name such as `rtp:1.wav` is not an address
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    if not file.seekable():
        file = io.BytesIO(file.read())
    _check_bytes(file)
    file.seek(0)
    return file


def _check_bytes(file: BinaryIO) -> None:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(64)
    if size == 0:
        raise Unusable("empty: the file has 0 bytes")
    if head.startswith(b"version https://git-lfs"):
        raise Unusable("a Git LFS pointer, not audio: run `git lfs pull`")
    if head[:4] in (b"RIFF", b"FORM"):
        declared = 8 + int.from_bytes(head[4:8], "little" if head[:4] == b"RIFF" else "big")
        # A writer that streams cannot know the size, and declares one near 2 or 4 GB.
        if size + SIZE_TOLERANCE_BYTES < declared < 0x7FFF0000:
            raise Unusable(f"truncated: it has {size} of {declared} bytes")
    if head[:4] == b"OggS":
        # Ogg declares no length, and phones do not mark their last page. But each page has a
        # header of 27 bytes, whose last counts the sizes that follow it.
        file.seek(max(0, size - OGG_PAGE_BYTES))
        tail = file.read()
        page = tail[tail.rfind(b"OggS") :]
        if len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]]):
            raise Unusable("truncated: its last page is not whole")


def _declared_seconds(stream: Any) -> float:
    """The track's length by the file's header, or 0 where FFmpeg could only estimate it."""
    kind = stream.container.format.name
    if kind in ("aac", "amr") or _is_compressed_wav(stream):
        return 0
    if kind == "mp3" and not stream.start_time:  # the header that gives a length gives this too
        return 0
    if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
        end = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])  # Matroska's way
        return end - float((stream.start_time or 0) * stream.time_base)
    return float((stream.duration or 0) * (stream.time_base or 0))


def _is_compressed_wav(stream: Any) -> bool:
    """Its times follow from a bit rate in the header, which is often wrong."""
    is_pcm = stream.codec_context.name.startswith("pcm")
    return stream.container.format.name in ("wav", "w64", "aiff") and not is_pcm


def _frames_from(stream: Any, start: float) -> tuple[Iterator[Any], int]:
    """Frames that begin no later than `start`, and the number of samples before them."""
    is_vague = stream.container.format.name in ("asf", "mpeg", "mpegts")
    if start <= SEEK_FROM_SECONDS or is_vague or _is_compressed_wav(stream):
        return _frames(stream), 0
    origin = stream.start_time or 0
    # Some containers land on the next picture or page after the time that is asked for.
    for earlier in (LEAD_IN_SECONDS, SEEK_FROM_SECONDS, start):
        stream.container.seek(origin + int((start - earlier) / stream.time_base), stream=stream)
        frames = _frames(stream)
        # The first frame after a seek may have the time of its page, rather than its own.
        first = next(islice(frames, 1, None), None)
        if first is not None and first.pts is not None:
            seconds = (first.pts - origin) * stream.time_base
            if seconds <= start:
                return chain([first], frames), round(seconds * first.sample_rate)
    raise Unusable(f"it cannot be read from {start:g} s on. Convert it to WAV")


def _frames(stream: Any) -> Iterator[Any]:
    """Stray bytes may follow the last frame, and in an MP3 file lie between any two."""
    import av

    damage = None
    for packet in stream.container.demux(stream):
        if damage and packet.size and stream.container.format.name != "mp3":
            raise damage
        try:
            yield from packet.decode()
        except av.InvalidDataError as error:
            damage = error


def _blocks(frames: Iterator[Any]) -> Iterator[Block]:
    for (rate, channels, is_planar), alike in groupby(
        frames, lambda frame: (frame.sample_rate, frame.layout.nb_channels, frame.format.is_planar)
    ):
        while arrays := [frame.to_ndarray() for frame in islice(alike, FRAMES_PER_BLOCK)]:
            samples = as_floats(np.concatenate(arrays, axis=1))
            yield samples if is_planar else samples.reshape(-1, channels).T, rate


def _check_stretch(seconds: float, start: float, end: float | None) -> None:
    if start >= seconds or (end is not None and end > seconds + END_TOLERANCE_SECONDS):
        raise Unusable(f"the file ends at {seconds:g} s: {BEYOND_THE_END}")


def _check_length(seconds: float, max_seconds: float) -> None:
    if seconds > max_seconds:
        limit = f"the limit is {max_seconds / 60:.0f} minutes"
        raise Unusable(f"too long: {seconds / 60:.0f} minutes, and {limit}. Cut it up")
