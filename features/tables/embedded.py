"""Recordings that are inside a Parquet file, as Hugging Face's datasets store them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from features.files import atomic_write, cache_folder, content_key
from features.tables.paths import with_slashes

FORMAT = 1
ROWS_AT_A_TIME = 64


def holds_audio(kind: Any) -> bool:
    """Whether a pyarrow type is a recording: encoded bytes, or samples with their rate."""
    import pyarrow as pa

    names = {field.name for field in kind} if pa.types.is_struct(kind) else set()
    return {"bytes", "path"} <= names or {"array", "sampling_rate"} <= names


def unpack(path: Path, column: str) -> tuple[Path | None, list[str]]:
    """Copy the recordings into the cache, once. Returns their folder, if any, and their names."""
    status = path.stat()
    key = content_key(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    folder = cache_folder() / f"unpacked-{FORMAT}" / key
    files, taken = [], set()
    for number, cell in enumerate(_cells(path, column), start=1):
        file = with_slashes(cell.get("path") or "")
        if cell.get("bytes") is None and not (cell.get("array") and cell.get("sampling_rate")):
            files.append(str(path.parent.absolute() / file) if file else "")
            continue
        # A name from the table must not lead out of the folder, nor replace another.
        parts = [part for part in file.replace(":", "/").split("/") if part.strip(".")]
        file = "/".join(parts) or f"row{number}"
        if file.casefold() in taken:
            file = f"row{number}/{file}"
        taken.add(file.casefold())
        if not (folder / file).is_file():
            with atomic_write(folder / file) as partial:
                _write_recording(partial, cell)
        files.append(file)
    return folder if taken else None, files


def _write_recording(path: Path, cell: dict[str, Any]) -> None:
    if cell.get("bytes") is not None:
        path.write_bytes(cell["bytes"])
        return
    import soundfile

    samples = np.asarray(cell["array"])
    if samples.dtype.kind == "i":  # 16-bit PCM
        samples = samples / 2**15
    # Hugging Face puts channels first. The decoder goes by content, so the suffix may be any.
    frames = samples.T if len(samples) < samples.shape[-1] else samples
    soundfile.write(path, frames, int(cell["sampling_rate"]), "FLOAT", format="WAV")


def _cells(path: Path, column: str) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(ROWS_AT_A_TIME, columns=[column]):
            yield from (cell or {} for cell in batch[column].to_pylist())
