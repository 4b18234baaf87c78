"""The result store: every held-out score and inner result, in one file per trial.

store/FORMAT            the format's version
store/sweep.json        what the last finished sweep covered
store/running.json      what an unfinished launch covers
store/KEY/NAME.npz      one trial's results. The key hashes the data, the folds, the family and its
                        version
"""

import io
import json
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from elm_core.arrays import Floats, Ints
from features.errors import InputError
from features.files import atomic_write, content_key
from sweeps.spec.config import Config

FORMAT = 3
FINISHED, RUNNING, EARLIER = "sweep.json", "running.json", "earlier"
UNRECORDED_ERROR = "its linear system was singular, or it predicted NaN"
# What reading raises when a file is cut short or has wrong bytes. An OSError is not among them: it
# may pass, and the file be whole.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError)

Read = TypeVar("Read")


@dataclass(frozen=True)
class Contents:
    """A shard holds each of its parameter sets, for each of its repeats and blocks."""

    params: list[dict[str, Any]]
    repeats: list[int]
    blocks: list[int]

    @property
    def keys(self) -> list[str]:
        return [Config("", "", params).params_key for params in self.params]


@dataclass(frozen=True)
class Shard:
    """One trial's results.

    `scores` (n_params, n_repeats, n_rows, n_outputs) are those of the tested utterances at `rows`,
    which belong to `row_blocks`. `inner` (n_params, n_repeats, n_blocks, n_folds, n_tallies) is
    what each block adds to each fold's inner result. With several prior exponents, the last axis
    of both is repeated for each. `errors` says why each parameter set failed, or is empty for it.
    """

    contents: Contents
    rows: Ints
    row_blocks: Ints
    scores: Floats
    inner: NDArray[Any]
    errors: list[str]


class Store:
    """`damaged` collects the files that turned out not to be whole. They count as not computed."""

    def __init__(self, out: Path) -> None:
        self.folder = out / "store"
        self.damaged: set[Path] = set()
        self._indices: dict[str, dict[Path, set[str]]] = {}
        self._marker = self.folder / "FORMAT"
        if (version := self._version()) and version > FORMAT:
            raise InputError(
                f"{self.folder} has format {version}, and this elm-sweeps reads up to {FORMAT}. "
                "Upgrade elm-sweeps, or choose another --out."
            )

    @property
    def exists(self) -> bool:
        return self._version() is not None

    def _version(self) -> int | None:
        """None without a marker, or for another file of its name. A crash can leave it empty."""
        text = self._marker.read_bytes().strip() or b"0" if self._marker.is_file() else b""
        return int(text) if text.isdigit() else None

    def create(self) -> None:
        """Call this with the folder locked. It also clears what a killed launch half wrote."""
        write_text(self._marker, f"{FORMAT}\n")
        for partial in list(self.folder.rglob(".partial-*")):
            shutil.rmtree(partial) if partial.is_dir() else partial.unlink(missing_ok=True)

    def check_in_place(self) -> None:
        """Writing on would make a second, nearly empty folder where the first one was."""
        if not self.exists:
            raise InputError(
                f"{self.folder.parent} was moved or deleted during the launch. Run the same "
                "command with --out at its new place, and it goes on from what is stored there."
            )

    def write(self, key: str, shard: Shard) -> Path:
        self.check_in_place()
        contents = shard.contents
        # Shards of the same configurations sort together, so few are half read at any time.
        name = f"{content_key(contents.params)[:16]}-{content_key(vars(contents))[:16]}.npz"
        scores = np.ascontiguousarray(shard.scores)
        arrays = {
            "contents": np.frombuffer(json.dumps(vars(contents)).encode(), np.uint8),
            # Each byte of a float compresses better among its own kind.
            "score_bytes": np.moveaxis(scores[..., None].view(np.uint8), -1, 0).copy(),
            **{part: getattr(shard, part) for part in ("rows", "row_blocks", "inner")},
            "failed": np.array(shard.errors, str),
        }
        with (
            atomic_write(self.folder / key / name) as partial,
            zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            for part, array in arrays.items():
                with archive.open(f"{part}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
        self._index(key)[self.folder / key / name] = set(contents.keys)
        return self.folder / key / name

    def shards(self, key: str, params_keys: set[str]) -> Iterator[tuple[Path, Shard]]:
        """The whole shards that hold any of these parameter sets."""
        for path, held in list(self._index(key).items()):
            if not held.isdisjoint(params_keys) and (shard := self.read(path, read_shard)):
                yield path, shard

    def paths(self, key: str) -> list[Path]:
        return sorted((self.folder / key).glob("[!.]*.npz"))

    def read(self, path: Path, reader: Callable[[Path], Read]) -> Read | None:
        if path in self.damaged:
            return None
        try:
            return reader(path)
        except _DAMAGE:
            self.damaged.add(path)
            return None

    def remove_damaged(self) -> int:
        count = len(self.damaged)
        while self.damaged:
            (path := self.damaged.pop()).unlink(missing_ok=True)
            self._indices.get(path.parent.name, {}).pop(path, None)
        return count

    def _index(self, key: str) -> dict[Path, set[str]]:
        if key not in self._indices:
            found = ((path, self.read(path, _read_contents)) for path in self.paths(key))
            self._indices[key] = {path: set(held.keys) for path, held in found if held}
        return self._indices[key]


def open_arrays(path: Path) -> Callable[[str], Any]:
    """A file's arrays by name. It is read whole first, so that the disk's errors stay apart from
    those of wrong bytes, which zipfile can also report as an OSError."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Nothing was deleted. Run the command again "
            "once the file can be read, or delete it to have its results computed again."
        ) from None
    archive = zipfile.ZipFile(io.BytesIO(content))
    # Each part is read to its end, and so passes its checksum, before NumPy interprets it.
    return lambda part: np.load(io.BytesIO(archive.read(f"{part}.npy")))


def _read_contents(path: Path) -> Contents:
    return Contents(**json.loads(open_arrays(path)("contents").tobytes()))


def read_shard(path: Path) -> Shard:
    arrays = open_arrays(path)
    planes = arrays("score_bytes")
    scores = np.stack(list(planes), axis=-1).view(f"<f{len(planes)}")[..., 0]
    contents = Contents(**json.loads(arrays("contents").tobytes()))
    rows = arrays("rows"), arrays("row_blocks")
    errors = arrays("failed")
    if errors.dtype == bool:  # Format 2 stored no reasons.
        errors = np.where(errors, UNRECORDED_ERROR, "")
    return Shard(contents, *rows, scores, arrays("inner"), errors.tolist())


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8")
