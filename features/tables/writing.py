"""Saving a corpus's vectors as a feature table that can be swept without the audio."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.corpus import Corpus
from features.corpus.columns import NOT_FEATURES, plain
from features.errors import InputError
from features.files import atomic_write, check_replaceable, save_arrays
from features.spreadsheet import inert
from features.tables.sheet import SURELY_FEATURES

SUFFIXES = (".csv", ".tsv", ".parquet", ".npz")
MAX_HEADER_LENGTH = 1 << 24


def check_destination(path: Path, names: list[str] | None = None) -> None:
    """Refuse to replace anything but an extracted table. `names` are the features to be written."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} must be a file whose name ends with {', '.join(SUFFIXES)}.")

    def was_extracted(path: Path) -> bool:
        found = _features_as_written(path)
        return bool(found) and (names in (None, found) or len(found) >= SURELY_FEATURES)

    check_replaceable(path, was_extracted, "a table of features")


def _features_as_written(path: Path) -> list[str]:
    """The features of a file that is laid out just as `write_table` does it, or else none.

    A table that was since saved from a spreadsheet or from pandas may hold the user's work.
    """
    import pyarrow.parquet

    suffix = path.suffix.lower()
    if suffix == ".npz":
        if not zipfile.is_zipfile(path):
            return []
        with np.load(path) as arrays:
            is_ours = arrays.files[:1] + arrays.files[-2:] == ["files", "X", "feature_names"]
            return arrays["feature_names"].tolist() if is_ours else []
    if suffix == ".parquet":
        schema = pyarrow.parquet.read_schema(path)
        header = [] if schema.metadata else schema.names
    else:
        with path.open(encoding="utf-8", newline="") as file:
            line, separator = file.readline(MAX_HEADER_LENGTH), "\t" if suffix == ".tsv" else ","
        header = line[1:-2].split(f'"{separator}"') if line.endswith('"\n') else []
    is_ours = header[:1] == ["file"]
    return [name for name in header if not NOT_FEATURES.fullmatch(plain(name))] if is_ours else []


def write_table(path: Path, corpus: Corpus, matrix: NDArray[np.float32], names: list[str]) -> None:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    # A further column goes along only if it cannot be taken for a feature when read again.
    order = dict.fromkeys(["file", "speaker", "label", "start", "end", *corpus.rows.columns])
    columns: dict[str, Any] = {
        name: corpus.rows[name].tolist()
        for name in order
        if NOT_FEATURES.fullmatch(plain(name)) and (corpus.rows[name].dropna() != "").any()
    }
    ratings = {} if corpus.ratings is None else corpus.ratings.to_dict("list")
    columns |= {str(target): values for target, values in ratings.items()}
    suffix = path.suffix.lower()
    if suffix == ".npz":
        files = columns.pop("file", [""] * len(matrix))  # numpy keeps the name `file` for itself
        save_arrays(path, files=files, **columns, X=matrix, feature_names=names)
        return
    if suffix != ".parquet":
        for name in columns.keys() - {"start", "end"}:
            columns[name] = list(map(inert, columns[name]))
    arrays = [pa.array(column, from_pandas=True) for column in columns.values()]
    table = pa.table([*arrays, *np.ascontiguousarray(matrix.T)], names=[*columns, *names])
    with atomic_write(path) as partial:
        if suffix == ".parquet":
            pyarrow.parquet.write_table(
                table, partial, use_dictionary=False, write_statistics=False
            )
        else:
            options = pyarrow.csv.WriteOptions(delimiter="\t" if suffix == ".tsv" else ",")
            pyarrow.csv.write_csv(table, partial, options)
