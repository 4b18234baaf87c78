"""The forms in which `Model.predict` takes audio, each converted to a `Recording`."""

import math
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.audio import Clip, SampleHasher, Waveform, stream_audio, waveform_from
from features.errors import InputError, some

# The keys of samples and sample rate in Hugging Face's datasets and pipelines, and in pyannote.
_SAMPLE_KEYS = (("array", "sampling_rate"), ("raw", "sampling_rate"), ("waveform", "sample_rate"))
# Below this correlation, two rows are as likely to be two clips as the channels of one.
_MIN_STEREO_CORRELATION = 0.2
_BATCH_HINT = "For a batch of clips, give a list of them without padding, as in list(batch)."


class Recording(NamedTuple):
    """`blocks` reads it anew at each call, and passes its samples to the keyword `hasher` if that
    is given. `offset` is where it starts in its file, in seconds."""

    name: str
    blocks: Callable[..., Iterable[Waveform]]
    offset: float = 0.0


def list_recordings(audio: Any, sample_rate: int | None, scratch: ExitStack) -> list[Recording]:
    """`audio` is one recording or several. Temporary files last until `scratch` is closed."""
    if isinstance(audio, pd.DataFrame):
        raise InputError(
            "`audio` is a DataFrame. Give its column of recordings, as in predict(table['file']), "
            "or a Clip(file, start, end) for each row. For features, call predict_features(table)."
        )
    items = [audio] if _is_one_recording(audio := _convert_tensor(audio)) else audio
    return [
        _create_recording(item, f"row {row}", sample_rate, scratch)
        for row, item in enumerate(items)
    ]


def _is_one_recording(audio: Any) -> bool:
    if _is_samples(audio):
        return bool(np.ndim(audio) != 3)  # A batch has the shape (n_clips, n_channels, n_samples).
    return (
        isinstance(audio, str | bytes | bytearray | Clip | Mapping)
        or not isinstance(audio, Iterable)
        or _is_open(audio)
        or _is_samples_and_rate(audio)
    )


def _is_open(item: Any) -> TypeGuard[BinaryIO]:
    return hasattr(item, "read")


def _is_samples(item: Any) -> bool:
    return hasattr(item, "__array__") and np.asarray(_convert_tensor(item)).dtype.kind in "fiu"


def _is_samples_and_rate(item: Any) -> bool:
    """As soundfile.read and librosa.load return them."""
    is_pair = isinstance(item, tuple) and len(item) == 2
    return is_pair and _is_samples(item[0]) and isinstance(item[1], int | float | np.integer)


def _convert_tensor(item: Any) -> Any:
    """NumPy cannot read a torch tensor that has a gradient, is on a GPU or is in bfloat16."""
    if not hasattr(item, "requires_grad"):
        return item
    return (item.float() if item.is_floating_point() else item).numpy(force=True)


def _create_recording(
    item: Any, name: str, sample_rate: int | None, scratch: ExitStack
) -> Recording:
    if isinstance(item, Mapping):
        item, sample_rate = _unpack_mapping(item, name, sample_rate)
    if _is_samples_and_rate(item):
        item, sample_rate = item
    if _is_samples(item):
        return _create_array_recording(np.asarray(_convert_tensor(item)), sample_rate, name)
    source, start, end, channel = item if isinstance(item, Clip) else Clip(item)
    if isinstance(source, str | os.PathLike):
        name = str(source)
    elif _is_open(source):  # It is copied, as a long recording is read twice and a pipe cannot be.
        if isinstance(filename := getattr(source, "name", None), str):
            name = filename
        copy = Path(scratch.enter_context(tempfile.TemporaryDirectory()), "recording")
        with copy.open("wb") as file:
            shutil.copyfileobj(source, file)
        source = copy
    elif isinstance(source, bytes | bytearray):
        source = bytes(source)
    else:
        raise InputError(
            f"{name} is of type {type(source).__name__}. Give a path, a file's bytes, a file that "
            "is open in binary mode, or a NumPy array of samples."
        )
    offset = 0.0 if start is None or math.isnan(start) else start
    return Recording(name, partial(stream_audio, source, start, end, channel), offset)


def _unpack_mapping(
    item: Mapping[Any, Any], name: str, sample_rate: int | None
) -> tuple[Any, int | None]:
    """Return the samples, bytes or path in an audio dictionary, and the sample rate."""
    for samples_key, rate_key in _SAMPLE_KEYS:
        if (samples := item.get(samples_key)) is not None:
            # JSON and Arrow give the samples as a list.
            samples = np.asarray(samples) if isinstance(samples, list) else samples
            return samples, item.get(rate_key, sample_rate)
    if item and item.keys() <= {"bytes", "path"}:
        return item.get("bytes") or item.get("path"), sample_rate
    raise InputError(
        f"{name} is a dictionary with the keys {some(map(str, item)) or 'none'}. Give the entry "
        "that holds the audio, as in predict(row['audio']), or a dictionary with the keys `array` "
        "and `sampling_rate`."
    )


def _create_array_recording(samples: NDArray[Any], sample_rate: int | None, name: str) -> Recording:
    if sample_rate is None:
        raise InputError("An array needs its rate, as in predict(samples, sample_rate=16000).")
    if samples.ndim == 2 and 1 < len(samples) < samples.shape[1]:
        _check_rows_are_channels(samples, name)

    def read_blocks(hasher: SampleHasher | None = None) -> list[Waveform]:
        return [waveform_from(samples, sample_rate, name, hasher)]

    return Recording(name, read_blocks)


def _check_rows_are_channels(samples: NDArray[Any], name: str) -> None:
    """(n_channels, n_samples) is also the shape of a batch. Only stereo is taken as channels."""
    if len(samples) > 2:
        raise InputError(
            f"{name} has the shape {samples.shape}, which may be {len(samples)} clips or "
            f"{len(samples)} channels. {_BATCH_HINT} To mix the channels of one recording, give "
            "the shape (n_samples, n_channels), as in samples.T."
        )
    with np.errstate(all="ignore"):  # A silent channel has no correlation.
        correlation = np.asarray(np.corrcoef(samples, dtype=np.float32))[0, 1]
    if abs(correlation) < _MIN_STEREO_CORRELATION:
        warnings.warn(
            f"{name} has the shape {samples.shape}, and is mixed as the two channels of one "
            f"recording, although their correlation is {correlation:.2f}. {_BATCH_HINT}",
            stacklevel=1,
        )
