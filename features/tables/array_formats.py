"""Tables that are read column by column: Parquet and numpy's npz."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.corpus.columns import ALIASES, find_roles, is_among, may_be_features, plain
from features.corpus.listing import is_one_hot, text
from features.corpus.source import CorpusSource
from features.errors import InputError, some
from features.tables import cells, embedded
from features.tables.array_columns import IrregularArrayError, get_element_type, stack_vectors
from features.tables.sheet import Sheet, check_size, text_positions

NPZ_COLUMNS = {
    "files": "file",
    "paths": "file",
    "speakers": "speaker",
    "groups": "speaker",
    "labels": "label",
    "y": "label",
}
NPZ_MATRICES = ("x", "features")
NPZ_FEATURE_NAMES = ("feature_names", "columns")


def read_parquet(path: Path, source: CorpusSource) -> Sheet:
    """A column of equally long lists of floats, such as an embedding, gives that many features."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        check_size(path, file.metadata.num_rows, file.metadata.num_columns)
        schema = file.schema_arrow
        sounds = [field.name for field in schema if embedded.holds_audio(field.type)]
        table = file.read([name for name in schema.names if name not in sounds] if sounds else None)
        length = file.metadata.num_rows
    top_level_names = set(table.column_names)
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    header = table.column_names
    columns = [_strip_extension_type(column) for column in table.columns]
    class_names = _class_names(schema.metadata or {})
    for position, name in enumerate(header):
        if name in class_names:  # a row without a label has -1
            codes = dict(enumerate(class_names[name]))
            columns[position] = pa.chunked_array(
                [list(map(codes.get, columns[position].to_pylist()))], pa.string()
            )
    numeric, names, blocks, irregular = [], [], [np.empty((length, 0), np.float32)], {}
    for position in may_be_features(header, source):
        name, column = header[position], columns[position]
        is_list, kind = pa.types.is_nested(column.type), get_element_type(column.type)
        # Integers in a list or a struct are usually token ids, votes or metadata.
        is_scalar = not is_list and name in top_level_names
        allows_integers = is_scalar or is_among(name, source.keep_columns)
        if not (pa.types.is_floating(kind) or (pa.types.is_integer(kind) and allows_integers)):
            continue
        try:
            blocks.append(stack_vectors(column) if is_list else column.to_numpy()[:, None])
        except IrregularArrayError as error:
            irregular[name] = str(error)
            continue
        names += [f"{name}[{index}]" for index in range(blocks[-1].shape[1])] if is_list else [name]
        numeric.append(position)
    texts, unused, label_position = {}, [], find_roles(header, source).get("label")
    for position in text_positions(len(header), numeric):
        column = columns[position]
        if not pa.types.is_nested(column.type) or position == label_position:
            texts[position] = _column_texts(column)
        elif position not in numeric:
            unused.append(header[position])
    matrix = np.concatenate(blocks, axis=1, dtype=np.float32)
    sheet = Sheet(header, list(range(1, length + 1)), texts, matrix, names)
    sheet.unused_arrays, sheet.irregular_arrays = unused, irregular
    if sounds:
        chosen = source.columns.get("file") or ""
        chosen = chosen if chosen in sounds else sounds[0]
        sheet.audio_folder, files = embedded.unpack(path, chosen)
        # Any other column of paths says where the recordings once were.
        stale = [i for i, name in enumerate(header) if plain(name) in ALIASES["file"]]
        sheet.header = [f"original {name}" if i in stale else name for i, name in enumerate(header)]
        texts[len(header)] = files
        sheet.header.append(chosen if source.columns.get("file") == chosen else "file")
    return sheet


def _strip_extension_type(column: Any) -> Any:
    """Return a tensor column as the lists in which it is stored."""
    storage_type = getattr(column.type, "storage_type", None)
    return column.cast(storage_type) if storage_type and storage_type.num_fields else column


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Hugging Face stores classes as numbers, and their names in the file's metadata."""
    described = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    return {name: kind["names"] for name, kind in described.items() if "names" in kind}


def _column_texts(column: Any) -> list[str]:
    import pyarrow as pa

    if pa.types.is_nested(column.type):
        return _texts("; ".join(map(text, cell or ())) for cell in column.to_pylist())
    missing = "NaT" if pa.types.is_duration(column.type) else None
    return _texts(column.to_pandas().astype(object).where(column.is_valid().to_numpy(), missing))


def read_npz(path: Path, source: CorpusSource) -> Sheet:
    with np.load(path) as file:
        check_size(path, size=sum(member.file_size for member in file.zip.infolist()))
        try:
            arrays = dict(file)
        except ValueError as error:
            raise InputError(
                f"{path} cannot be read ({error}). Save text with `.astype(str)`, not as objects."
            ) from None
    shapes = {name: array.shape for name, array in arrays.items()}
    matrix_name = _find_matrix(path, arrays, source)
    matrix = arrays.pop(matrix_name)
    if sum(length > 1 for length in matrix.shape[1:]) > 1:
        raise InputError(
            f"{path}: `{matrix_name}` has the shape {matrix.shape}, and needs the shape "
            "(n_utterances, n_features). Take the mean over time, or reshape it."
        )
    matrix = matrix.reshape(len(matrix), max(matrix.shape[1:]))
    # A column of labels may have the shape (n, 1).
    arrays = {name: a[:, 0] if a.shape[1:] == (1,) else a for name, a in arrays.items()}
    check_size(path, *matrix.shape)
    names = [f"{matrix_name}[{index}]" for index in range(matrix.shape[1])]
    for key in NPZ_FEATURE_NAMES:
        names = _texts(arrays.pop(key).ravel().tolist()) if key in arrays else names
    if len(names) != matrix.shape[1]:
        raise InputError(f"{path} has {len(names)} names for {matrix.shape[1]} features.")

    columns = {name: array for name, array in arrays.items() if array.shape == (len(matrix),)}
    mapped = {*source.columns.values(), *source.targets}
    header = [name if name in mapped else NPZ_COLUMNS.get(name.lower(), name) for name in columns]
    kept = may_be_features(names, source)
    others = sorted(set(range(len(names))) - set(kept))
    values = [*columns.values(), *(matrix[:, position] for position in others)]
    sheet = Sheet(
        header + [names[position] for position in others],
        list(range(1, len(matrix) + 1)),
        dict(enumerate(_texts(array.tolist()) for array in values)),
        (matrix[:, kept] if others else matrix).astype(np.float32, copy=False),
        [names[position] for position in kept],
        is_for_features=True,
        unused_arrays=[
            _describe_array(name, a) for name, a in arrays.items() if name not in columns
        ],
    )
    if shapes[matrix_name] != matrix.shape:
        sheet.notes.append(
            f"`{matrix_name}` has the shape {shapes[matrix_name]}, and is read as {matrix.shape}."
        )
    return sheet


def _find_matrix(path: Path, arrays: dict[str, NDArray[Any]], source: CorpusSource) -> str:
    """Return the name of the feature matrix: `X`, or else the only numeric array with columns."""
    names = [
        name
        for name, array in arrays.items()
        if array.ndim > 1
        and array.dtype.kind in "fiu"
        and (array.shape[1:] != (1,) or name.lower() in NPZ_MATRICES)
        and NPZ_COLUMNS.get(name.lower(), name.lower()) not in ALIASES["label"]
        and not is_among(name, source.ignore_columns)
    ]
    names = [name for name in names if name.lower() in NPZ_MATRICES] or names
    if len(names) != 1:
        contents = some((f"{name} {array.shape}" for name, array in arrays.items()), 10)
        hint = " List the other matrices under `ignore_columns`." if names else ""
        raise InputError(
            f"{path} needs one matrix `X` with a row per utterance. It has {contents}.{hint}"
        )
    return names[0]


def _describe_array(name: str, array: NDArray[Any]) -> str:
    if array.ndim == 2 and is_one_hot(array):
        return f"{name} (a one-hot code: give one label a row, as from argmax(axis=1))"
    return f"{name} (shape {array.shape})"


def _texts(values: Any) -> list[str]:
    return [cells.tidy(text(value)) for value in values]
