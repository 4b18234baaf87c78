"""Cold extraction of EMO-DB's openEAR features, against the opensmile package on the same cores.

python benchmarks/extraction.py [EMODB_FOLDER]
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import opensmile

from features.cache import cache_folder, raw_features
from features.corpus.source import CorpusSource
from features.loading import load_corpus
from features.recipes import built_in_file

SHARED = Path(os.environ.get("ELM_SWEEPS_SHARED", Path(__file__).parents[2] / "shared"))


@contextmanager
def _empty_cache() -> Iterator[None]:
    usual = cache_folder()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ELM_SWEEPS_CACHE"] = folder
        try:
            yield
        finally:
            os.environ["ELM_SWEEPS_CACHE"] = str(usual)


def measure(folder: Path = SHARED / "corpora" / "emodb") -> tuple[float, float]:
    """Our seconds and the package's, for the same configuration and the same values.

    Ours include checking the audio, starting workers and writing the cache. The package's are the
    better of its threads and its processes.
    """
    with _empty_cache():
        start = time.perf_counter()
        corpus = load_corpus("emodb", CorpusSource(path=str(folder)))
        ours = raw_features(corpus, "openear")
        our_seconds = time.perf_counter() - start

    files = [str(corpus.root / file) for file in corpus.rows["file"]]
    config, peer_seconds = str(built_in_file("openear")), []
    for processes in (False, True):
        smile = opensmile.Smile(
            config, "func", num_workers=os.cpu_count(), multiprocessing=processes
        )
        start = time.perf_counter()
        theirs = smile.process_files(files)
        peer_seconds.append(time.perf_counter() - start)
        np.testing.assert_array_equal(ours, theirs)
    return our_seconds, min(peer_seconds)


if __name__ == "__main__":
    ours, peer = measure(*map(Path, sys.argv[1:]))
    print(f"elm-sweeps {ours:.1f} s, opensmile {peer:.1f} s: {peer / ours:.2f} times as fast")
