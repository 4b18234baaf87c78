"""A saved model's folder: model.json says what the model is, and arrays.npz holds its numbers."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from features.errors import InputError

FORMAT = 3
HEADER, ARRAYS = "model.json", "arrays.npz"
DEFAULT, SPEAKER = "train", "speaker"

Header = dict[str, Any]
Arrays = Mapping[str, NDArray[Any]]


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `folder` only if the block succeeds."""
    partial, earlier = (folder.with_name(f".{word}-{folder.name}") for word in ("partial", "old"))
    try:
        if earlier.exists() and not folder.exists():  # A save was killed between its two renames.
            earlier.rename(folder)
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        yield partial
        if folder.exists():
            shutil.rmtree(earlier, ignore_errors=True)
            folder.rename(earlier)
        partial.rename(folder)
        # A user may keep files here, such as the model's predictions.
        ours = {f"{DEFAULT}.npz", f"{SPEAKER}.npz", *(file.name for file in folder.iterdir())}
        for file in list(earlier.glob("*")):
            if file.name not in ours:
                file.rename(folder / file.name)
        shutil.rmtree(earlier, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"Cannot save the model in {folder}: {error.strerror or error}. The sweep's results "
            "and any earlier model are kept. Make room there, and run the same command again."
        ) from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def read_header(folder: Path) -> Header:
    """model.json, of any format that we read, once its array files are seen to be whole."""
    if not (folder / HEADER).is_file():
        near = [*folder.glob(f"[!.]*/{HEADER}"), *folder.glob(f"models/[!.]*/{HEADER}")]
        hint = " or ".join(sorted(str(file.parent) for file in near)) or "a sweep's models/CORPUS"
        raise InputError(f"{folder} is not a saved model. Give {hint}.")
    try:
        header: Header = json.loads((folder / HEADER).read_bytes())
        if header["format"] > FORMAT:
            raise InputError(
                f"{folder} is a model of format {header['format']}, and this version reads formats "
                f"up to {FORMAT}. Install the version that saved it."
            )
        sizes = header["sizes"]
    except (ValueError, KeyError, TypeError):
        raise _damaged(folder / HEADER) from None
    for name, size in sizes.items():
        if not (folder / name).is_file() or (folder / name).stat().st_size != size:
            raise _damaged(folder / name)
    return header


def saved_key(folder: Path) -> str | None:
    """The key that the model in `folder` was saved with, or None if it has to be saved anew."""
    try:
        header = read_header(folder)
    except InputError:
        return None
    return str(header["key"]) if header["format"] == FORMAT else None


def read_arrays(file: Path) -> Arrays:
    try:
        with np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    except (BadZipFile, ValueError, EOFError):
        raise _damaged(file) from None


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays whose names begin with `prefix`, without it."""
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def _damaged(file: Path) -> InputError:
    return InputError(f"{file} is missing or damaged. Copy it again, or run its sweep again.")
