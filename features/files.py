"""Where cached files live, what names them, and how they are written whole or not at all."""

import errno
import hashlib
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import platformdirs
from numpy.typing import NDArray

from features.errors import InputError

Value = TypeVar("Value")


def cache_folder() -> Path:
    chosen = os.environ.get("ELM_SWEEPS_CACHE") or platformdirs.user_cache_dir("elm-sweeps")
    return Path(chosen).expanduser().absolute()


def content_key(*parts: object) -> str:
    """A hash of JSON values that is the same on every machine."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def move_file(source: Path, destination: Path) -> None:
    """Replace `destination` atomically with `source`, which may be on another file system."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy_file(source, destination)
        source.unlink()


def _copy_file(source: Path, destination: Path) -> None:
    try:
        with atomic_write(destination) as partial:
            shutil.copyfile(source, partial, follow_symlinks=False)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            error.filename = str(destination.parent)  # shutil names `source`, on the other disk.
        raise


def read_json(path: Path, schema: type[Value]) -> Value | None:
    """Return the JSON value in `path`, or None if it is missing, damaged or not of type `schema`.

    Other read errors propagate, because the file may be intact.
    """
    from pydantic import TypeAdapter

    try:
        return TypeAdapter(schema).validate_python(json.loads(path.read_bytes()), strict=True)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def check_replaceable(path: Path, is_earlier_output: Callable[[Path], bool], what: str) -> None:
    """Raise InputError unless `path` is free, an empty file, or an earlier output of its kind.

    `what` names that kind, as in "a table of predictions". `is_earlier_output` is asked only
    about a plain file, and may raise ValueError for one that it cannot parse.
    """
    if path.is_symlink():
        found = "a link"
    elif not path.exists():
        return
    elif not path.is_file():
        found = "a folder" if path.is_dir() else "a pipe or a device"
    else:
        with suppress(ValueError):
            if path.stat().st_size == 0 or is_earlier_output(path):
                return
        found = f"not {what} from an earlier run"
    raise InputError(f"{path} is {found}, so it is not replaced. Give the output another name.")


def save_arrays(path: Path, **arrays: Any) -> None:
    with atomic_write(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def load_array(path: Path, name: str) -> NDArray[Any] | None:
    """One array of a file from `save_arrays`, or None if it is absent, cut short or damaged.

    A read that fails, as on a network drive that is away, says nothing about the file: it raises.
    """
    try:
        with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as member:
            array: NDArray[Any] = np.lib.format.read_array(member)
    except (OSError, zipfile.BadZipFile, KeyError, ValueError, EOFError, RuntimeError) as error:
        # zipfile reports some failed reads as a bad file. A damaged offset gives EINVAL.
        cause = error.__context__ if isinstance(error, zipfile.BadZipFile) else error
        if isinstance(cause, OSError) and cause.errno not in (errno.ENOENT, errno.EINVAL):
            raise cause from None
        return None
    return array
