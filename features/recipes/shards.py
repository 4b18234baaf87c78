"""The files in which the cache keeps one recipe's vectors.

Vectors are kept by the hash of their audio, in shards of many utterances that never change once
written and are never deleted. Launches can therefore share a cache without locks, and a large
corpus loads from a few files.
"""

import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from features.files import cache_folder, load_array, save_arrays

FORMAT = 1
SHARD_BYTES = 64 << 20
# The most work that a killed process loses.
SHARD_SECONDS = 10


class Shards:
    """As a context, it saves the vectors that were added when it is left, also by an error."""

    def __init__(self, key: str, cache: Path | None = None) -> None:
        self.folder = (cache or cache_folder()) / f"vectors-{FORMAT}" / key
        self.digests: list[str] = []
        self.blocks: list[NDArray[np.float32]] = []
        self.saved_at = time.monotonic()

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob("[!.]*.npz"))

    def contents(self) -> Iterator[tuple[Path, list[str]]]:
        """Each shard, with the hashes of the utterances whose vectors it holds."""
        for path in self.paths():
            if (digests := load_array(path, "digests")) is not None:
                yield path, digests.tolist()

    def __enter__(self) -> "Shards":
        return self

    def __exit__(self, *error: object) -> None:
        self.save()

    def add(self, digests: list[str], vectors: NDArray[np.float32]) -> None:
        self.digests += digests
        self.blocks.append(vectors)
        full = len(self.digests) * vectors[0].nbytes >= SHARD_BYTES
        if full or time.monotonic() - self.saved_at >= SHARD_SECONDS:
            self.save()

    def save(self) -> None:
        if self.blocks:
            vectors = np.vstack(self.blocks)
            # An interruption inside `add` can leave digests whose vectors never came.
            digests = np.array(self.digests[: len(vectors)])
            save_arrays(self.folder / f"{uuid.uuid4().hex}.npz", digests=digests, vectors=vectors)
        self.digests, self.blocks, self.saved_at = [], [], time.monotonic()
