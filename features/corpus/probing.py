"""Decoding each utterance once to check and hash it, and remembering what was found."""

import json
import os
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from features.audio import AudioError, decode
from features.files import atomic_write, cache_folder, content_key
from features.parallel import Progress, local_mapper

FORMAT = 2
UTTERANCES_PER_TASK = 400

Stretch = tuple[str, float, float, float]


class Probe(NamedTuple):
    digest: str = ""
    seconds: float = 0.0
    rate: int = 0
    fault: str = ""


def probe_all(
    root: Path, stretches: Sequence[Stretch], progress: Progress | None = None
) -> list[Probe]:
    """Probe each (file, start, end, channel) under `root`, decoding only what has changed."""
    folder = str(root.resolve())
    # Another version of the decoder may give other samples for a lossy file.
    memory_file = cache_folder() / "probes" / f"{content_key(FORMAT, version('av'), folder)}.json"
    memory = _recall(memory_file)
    # Strings, since pathlib would take most of a warm load's time.
    paths = [os.path.join(folder, file) for file, *_ in stretches]  # noqa: PTH118
    keys = [f"{file}|{start}|{end}|{channel}" for file, start, end, channel in stretches]
    stamps = [_stamp(path) for path in paths]

    probes = [Probe()] * len(stretches)
    unknown = []
    for index, (key, stamp) in enumerate(zip(keys, stamps, strict=True)):
        if (entry := memory.get(key)) and entry[0] == stamp:
            probes[index] = Probe(*entry[1:])
        else:
            unknown.append(index)
    if not unknown:
        return probes

    size = UTTERANCES_PER_TASK
    batches = [unknown[first : first + size] for first in range(0, len(unknown), size)]
    tasks = ([(paths[index], *stretches[index][1:]) for index in batch] for batch in batches)
    done = 0
    try:
        for batch, results in zip(batches, local_mapper(_probe_batch, tasks), strict=True):
            for index, probe in zip(batch, results, strict=True):
                probes[index] = probe
                if stamps[index] and not probe.fault:
                    memory[keys[index]] = [stamps[index], *probe[:3]]
            done += len(batch)
            if progress:
                progress(done, len(unknown))
    finally:
        with atomic_write(memory_file) as partial:
            partial.write_text(json.dumps(memory))
    return probes


def _recall(memory_file: Path) -> dict[str, list[Any]]:
    try:
        return dict(json.loads(memory_file.read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def _stamp(path: str) -> str | None:
    """What changes whenever the file does, even under `cp -p`; None if that is not certain."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    changed = status.st_ctime_ns
    # A second write within one tick of the file system's clock would leave the same times.
    tick = 2 * 10**9 if changed % 10**9 == 0 else 2 * 10**7
    if abs(time.time_ns() - changed) < tick:
        return None
    return f"{status.st_size}:{status.st_mtime_ns}:{changed}:{status.st_ino}"


def _probe_batch(stretches: list[Stretch]) -> list[Probe]:
    probes = []
    for stretch in stretches:
        try:
            recording = decode(*stretch)
        except AudioError as error:
            probes.append(Probe(fault=error.reason))
        else:
            seconds = len(recording.samples) / recording.rate
            probes.append(Probe(recording.digest(), seconds, recording.rate))
    return probes
