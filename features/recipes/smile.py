"""Running openSMILE on waveforms."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.audio import SAMPLE_RATE, Waveform
from features.errors import InputError
from features.recipes.smile_config import SmileConfig

SYSTEM_TEMP = "C:/Windows/Temp" if os.name == "nt" else "/tmp"

SOURCE = """
[componentInstances:cComponentManager]
instance[elmSource].type = cExternalAudioSource
[elmSource:cExternalAudioSource]
writer.dmLevel = {level}
writer.levelconf.growDyn = 1
writer.levelconf.isRb = 0
sampleRate = {rate}
nBits = 16
channels = 1
"""

SINK = """
[componentInstances:cComponentManager]
instance[elmSink].type = cExternalSink
[elmSink:cExternalSink]
reader.dmLevel = {level}
blocksize = 1
"""

# openSMILE must be set up anew for each utterance, and a sink then looks up each feature's name
# by a linear search of the fields: for thousands of features, more than half of all the time.
# Joining the fields into one array first leaves the values as they are and the search trivial.
JOIN_FIELDS = """
[componentInstances:cComponentManager]
instance[elmJoin].type = cVectorConcat
[elmJoin:cVectorConcat]
reader.dmLevel = {level}
writer.dmLevel = elmJoined
processArrayFields = 0
preserveFieldNames = 0
"""


def feature_names(config: SmileConfig) -> list[str]:
    with _config_file(config, SINK.format(level=config.output_level)) as file, _engine(file) as run:
        count = run.external_sink_get_num_elements("elmSink")
        return [run.external_sink_get_element_name("elmSink", index) for index in range(count)]


def output_frames(config: SmileConfig, waveforms: Iterable[Waveform]) -> list[NDArray[np.float32]]:
    """For each waveform, every vector that the configuration gives, (n_frames, n_features)."""
    output = JOIN_FIELDS.format(level=config.output_level) + SINK.format(level="elmJoined")
    with _config_file(config, output) as file:
        return [_process(file, waveform) for waveform in waveforms]


def _process(file: Path, waveform: Waveform) -> NDArray[np.float32]:
    frames: list[NDArray[np.float32]] = []
    samples = np.clip(waveform * 32768, -32768, 32767).astype(np.int16)
    with _engine(file) as run:
        run.external_sink_set_callback("elmSink", lambda frame: frames.append(frame.copy()))
        if not run.external_audio_source_write_data("elmSource", samples.tobytes()):
            raise InputError(f"openSMILE refused {len(samples) / SAMPLE_RATE:g} s of audio.")
        run.external_audio_source_set_eoi("elmSource")
        run.run()
        width = run.external_sink_get_num_elements("elmSink")
    return np.array(frames, np.float32).reshape(-1, width)


@contextmanager
def _config_file(config: SmileConfig, output: str) -> Iterator[Path]:
    source = SOURCE.format(level=config.audio_level, rate=SAMPLE_RATE)
    # The opensmile package takes only paths of ASCII letters.
    parent = tempfile.gettempdir() if tempfile.gettempdir().isascii() else SYSTEM_TEMP
    with tempfile.TemporaryDirectory(prefix="elm-sweeps-", dir=parent) as folder:
        file = Path(folder, "features.conf")
        file.write_text(f"{source}{config.text}\n{output}", encoding="utf-8")
        yield file


@contextmanager
def _engine(file: Path) -> Iterator[Any]:
    # `opensmile.Smile` wraps this class, but hands it paths inside the package, and so fails
    # when it is installed under a folder such as José.
    from opensmile.core.lib import OpenSMILE, OpenSmileException

    engine, log = OpenSMILE(), file.with_suffix(".log")
    try:
        engine.initialize(str(file), options={}, loglevel=1, log_file=str(log))
        yield engine
    except (OpenSmileException, UnicodeDecodeError):
        logged = log.read_text(errors="replace").splitlines() if log.exists() else []
        reasons = "\n".join(line for line in logged if "(ERR)" in line)
        raise InputError(f"openSMILE cannot run this configuration:\n{reasons}") from None
    finally:
        engine.free()
