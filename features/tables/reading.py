"""Which reader a table's file needs. To add a format, write its reader and list it in READERS."""

import csv
import zipfile
from pathlib import Path

from features.corpus.source import CorpusSource
from features.errors import InputError, some
from features.tables.array_formats import read_npz, read_parquet
from features.tables.sheet import Sheet, check_size
from features.tables.text_formats import read_arff, read_delimited, read_json, read_workbook

READERS = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".json": read_json,
    ".parquet": read_parquet,
    ".arff": read_arff,
    ".npz": read_npz,
}
DAMAGE = (
    ValueError,
    KeyError,
    EOFError,
    SyntaxError,
    RecursionError,
    csv.Error,
    zipfile.BadZipFile,
)


def read_sheet(path: Path, source: CorpusSource) -> Sheet:
    if not path.is_file():
        raise InputError(f"There is no file at {path.absolute()}.")
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path} is not a table that can be read. Save it as {some(READERS, 20)}.")
    check_size(path, size=path.stat().st_size)
    try:
        sheet = READERS[path.suffix.lower()](path, source)
    except DAMAGE as error:
        raise InputError(f"{path} is damaged, or not a {path.suffix} file: {error}") from None
    if not sheet.row_numbers:
        raise InputError(f"{path} has no rows under its header.")
    return sheet
