"""Checking and loading a corpus of 40,000 files.

    python benchmarks/loading.py [N_FILES [SECONDS_EACH]]

The files are noise, 3 s each by default, and with the cache need 6 GB in the temporary folder.
The cache is filled with random vectors of openEAR's width, as only reading it is timed.
"""

import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import soundfile

from features.cache import raw_features, speaker_normalised
from features.corpus.source import CorpusSource
from features.loading import load_corpus


def write_corpus(folder: Path, n_files: int, seconds: float) -> None:
    random = np.random.default_rng(0)
    lines = ["file,speaker,label"]
    for index in range(n_files):
        speaker, label = f"s{index % 200}", f"class{index // 200 % 6}"
        file = f"{speaker}/{label}_{index}.wav"
        (folder / speaker).mkdir(exist_ok=True)
        samples = random.integers(-3000, 3000, round(16000 * seconds), np.int16)
        soundfile.write(folder / file, samples, 16000)
        lines.append(f"{file},{speaker},{label}")
    (folder / "manifest.csv").write_text("\n".join(lines))


def random_vectors(
    function: object, items: Iterable[Any], gpu: bool = False, memory: int = 0
) -> Iterator[Any]:
    random = np.random.default_rng(0)
    return (random.random((len(batch), 6552), np.float32) for batch in items)


def measure(n_files: int = 40_000, seconds: float = 3) -> dict[str, float]:
    """The wall seconds of each step."""
    timings = {}

    def timed(step: str, function: Callable[..., Any], *arguments: object) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        timings[step] = time.perf_counter() - start
        return result

    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, ELM_SWEEPS_CACHE=cache),
    ):
        write_corpus(Path(folder), n_files, seconds)
        manifest = CorpusSource(path=f"{folder}/manifest.csv")
        pattern = CorpusSource(path=folder, pattern="{speaker}/{label}_*.wav")
        timed("first check, decoding every file", load_corpus, "big", manifest)
        timed("later check, of the manifest", load_corpus, "big", manifest)
        corpus = timed("later check, of the folder", load_corpus, "big", pattern)
        raw_features(corpus, "openear", random_vectors)
        timed("loading the raw vectors", raw_features, corpus, "openear")
        timed("loading, normalising and saving them", speaker_normalised, corpus, "openear")
        timed("loading the normalised matrix", speaker_normalised, corpus, "openear")
    return timings


if __name__ == "__main__":
    given = [convert(text) for convert, text in zip((int, float), sys.argv[1:], strict=False)]
    for step, seconds in measure(*given).items():
        print(f"{seconds:6.1f} s  {step}")
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:6.1f} GB at the peak")
