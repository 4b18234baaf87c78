"""Tables that are read row by row: CSV and its kin, ARFF, JSON and Excel workbooks."""

import csv
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from charset_normalizer import from_bytes

from features.corpus.columns import find_roles, find_targets
from features.corpus.listing import text
from features.corpus.source import CorpusSource
from features.errors import InputError, some
from features.tables import cells
from features.tables.sheet import Row, Sheet, check_size, from_rows

SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
LINES_TO_FIND_HEADER_IN = 50
BYTES_TO_FIND_ENCODING_IN = 16 << 20

ATTRIBUTE = re.compile(
    r"@attribute\s+(?P<name>'[^']*'|\"[^\"]*\"|[^\s{]+)\s*(?:\{(?P<values>.*)\})?", re.IGNORECASE
)
WEIGHT = re.compile(r",\s*\{\s*[\d.eE+-]+\s*\}$")
SPARSE_CELL = re.compile(r"(\d+)\s+('[^']*'|\"[^\"]*\"|[^,]+)")


class NoHeaderError(InputError):
    """No row near the top of a table names one of our columns."""


def read_delimited(path: Path, source: CorpusSource) -> Sheet:
    with _open_text(path) as file:
        top = list(islice(file, LINES_TO_FIND_HEADER_IN))
        if any(line.lower().startswith("@attribute") for line in top):
            return read_arff(path, source)  # openSMILE writes ARFF under any name
        readings = [
            (_header_score(next(_split([line], separator)), source), -number, separator)
            for number, line in enumerate(top)
            for separator in SEPARATORS + " " * ('" "' in line)  # spaces, as R writes them
            if separator in line or separator == ","  # A list of files has no separator.
        ]
        score, position, separator = max(readings, default=((0, 0), 0, ","))
        if not score[0]:
            raise _no_header(path, next((line for line in top if line.strip()), ""))
        lines = top[-position:]
        rows = _numbered(path, chain(lines, file), separator, first=1 - position)
        header = next(rows)[1]
        if _has_row_names(header, lines[1:], separator):
            if next(_split(lines[1:], separator), [""])[0].isdigit():
                header = ["", *header]
            elif "file" not in find_roles(header, source):
                header = ["file", *header]
        return from_rows(path, header, rows, source)


def read_names(path: Path) -> list[tuple[int, str]]:
    """The numbered entries of a list without a header: the first cell of each line."""
    with _open_text(path) as file:
        names = (cells.tidy(re.split("[,;\t]", line)[0]) for line in file)
        return [(number, name) for number, name in enumerate(names, start=1) if name]


def read_arff(path: Path, source: CorpusSource) -> Sheet:
    """Types are ignored, since openSMILE writes ones that ARFF lacks, such as `unknown`."""
    with _open_text(path) as file:
        lines = enumerate(map(str.strip, file), start=1)
        header, zeros, weighted = [], [], []
        for _, line in lines:
            if line.lower().startswith("@data"):
                break
            if attribute := ATTRIBUTE.match(line):
                header.append(attribute["name"])
                # A sparse row leaves out zeros, and a nominal attribute's first value.
                zeros.append(_arff_cells(attribute["values"] or "0")[0])
        else:
            raise InputError(f"{path} is not an ARFF file: it has no @data line.")

        def row(number: int, line: str) -> Row:
            if line.endswith("}") and (weight := WEIGHT.search(line)):
                weighted.append(number)
                line = line[: weight.start()]
            if not line.startswith("{"):
                return number, _arff_cells(line)
            given = {int(index): cell for index, cell in SPARSE_CELL.findall(line.strip("{}"))}
            if max(given, default=0) >= len(header):
                raise ValueError(f"row {number} has a value for attribute {max(given)}")
            return number, [given.get(index, zero) for index, zero in enumerate(zeros)]

        rows = (row(number, line) for number, line in lines if line and line[0] not in "%@")
        sheet = from_rows(path, header, rows, source)
    sheet.is_for_features = True
    if weighted:
        sheet.notes.append(f"The weights in {path.name} are not used: every row counts the same.")
    return sheet


def read_json(path: Path, source: CorpusSource) -> Sheet:
    """An object for each utterance: one to a line, or all in one list or under their ids."""
    header = list({name: None for _, record in _records(path) for name in record})
    rows = (
        (number, [record.get(name, "") for name in header]) for number, record in _records(path)
    )
    return from_rows(path, header, rows, source)


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    with path.open(encoding="utf-8-sig") as file:
        try:
            whole = json.load(file) if path.suffix.lower() == ".json" else None
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":  # NeMo's manifests are JSON Lines named .json
                raise
            whole = None
            file.seek(0)
        if isinstance(whole, dict) and all(isinstance(inner, dict) for inner in whole.values()):
            whole = list(whole.values())
        values = file if whole is None else whole if isinstance(whole, list) else [whole]
        for number, value in enumerate(values, start=1):
            try:
                record = json.loads(value.strip() or "{}") if whole is None else value
            except json.JSONDecodeError as error:
                raise ValueError(f"row {number}, character {error.colno}: {error.msg}") from None
            if not isinstance(record, dict):
                raise ValueError(f"row {number} is not an object with keys such as `file`")
            yield number, dict(pair for name in record for pair in _flat(name, record[name]))


def _flat(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """An embedding gives a column for each of its numbers, and an object one for each key."""
    while isinstance(value, list) and value and all(isinstance(inner, list) for inner in value):
        if len(value) > 1 and any(len(inner) != 1 for inner in value):
            break
        value = list(chain.from_iterable(value))  # remove an axis of length 1
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(f"{name}.{key}", inner) if key != "array" else ()
    elif isinstance(value, list) and any(isinstance(inner, float) for inner in value):
        yield from ((f"{name}[{index}]", text(inner)) for index, inner in enumerate(value))
    else:
        yield name, "; ".join(map(text, value)) if isinstance(value, list) else text(value)


def read_workbook(path: Path, source: CorpusSource) -> Sheet:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        check_size(path, size=sum(member.file_size for member in archive.infolist()))
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        found = {}
        for page in book.worksheets:
            if source.sheet in (None, page.title):
                page.reset_dimensions()  # some writers declare a wrong size
                rows = enumerate((list(map(text, row)) for row in page.values), start=1)
                top = list(islice(rows, LINES_TO_FIND_HEADER_IN))
                number, header = max(
                    top, key=lambda r: _header_score(r[1], source), default=(0, [])
                )
                found[page.title] = (
                    _header_score(header, source)[0],
                    header,
                    chain(top[number:], rows),
                )
        if not found:
            raise InputError(f"{path} has no sheet '{source.sheet}', only {some(book.sheetnames)}.")
        most = max(count for count, _, _ in found.values())
        best = [title for title, (count, _, _) in found.items() if count >= min(most, 3)]
        _, header, body = found[best[0]]
        if not most:
            raise _no_header(path, ", ".join(header))
        if len(best) > 1:
            raise InputError(f"{path} has several such tables. Choose a `sheet`: {some(best)}.")
        return from_rows(path, header, body, source)


def _open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        sample = b"".join(file.readlines(BYTES_TO_FIND_ENCODING_IN))
    # Excel saves each of these. A table is not prose, so any that decodes it will do, in order.
    possible = [
        match.encoding for match in from_bytes(sample, cp_isolation=ENCODINGS, threshold=10)
    ]
    return path.open(encoding=min(possible, key=ENCODINGS.index, default="utf_8"), newline="")


def _split(lines: Iterable[str], separator: str, quote: str = '"') -> Iterator[list[str]]:
    unmarked = (line.removeprefix("\ufeff") for line in lines)
    return csv.reader(unmarked, delimiter=separator, quotechar=quote, skipinitialspace=True)


def _arff_cells(line: str) -> list[str]:
    return next(_split([line], ",", quote='"' if line.startswith('"') else "'")) or [""]


def _has_row_names(header: Sequence[str], lines: list[str], separator: str) -> bool:
    """R's write.table starts each row with a name of its own, which has no cell in the header."""
    rows = [row for row in _split(lines, separator) if row]
    return (
        len({row[0] for row in rows}) == len(rows) > 1
        and all(len(row) == len(header) + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
        # A decimal comma would also make one cell more.
        and (separator != "," or lines[0].startswith('"'))
    )


def _numbered(path: Path, lines: Iterable[str], separator: str, first: int) -> Iterator[Row]:
    width = 0
    for number, row in enumerate(_split(lines, separator), start=first):
        width = width or len(row)
        # A quote that is never closed would swallow the following rows without a sound.
        if "\n" in "".join(row) and any(
            line.count(separator) >= width - 1 for cell in row for line in cell.splitlines()[1:]
        ):
            raise InputError(f'{path}, row {number}: a quote (") is opened and not closed.')
        yield number, row


def _header_score(row: Iterable[str], source: CorpusSource) -> tuple[int, int]:
    """The header is the row that names most of our columns, and of those the widest."""
    names = [name for name in row if name.strip()]
    if len(names) > 10 and sum(name.lstrip("-")[:1].isdigit() for name in names[:10]) > 5:
        names = names[:10] + names[-10:]  # a wide row of numbers is slow to search whole
    # A table of only features is recognised by the names in `keep_columns`.
    has_features = not set(map(str.strip, names)).isdisjoint(source.keep_columns)
    count = len(find_roles(names, source)) + len(find_targets(names, source)) + has_features
    return count, len(names)


def _no_header(path: Path, first_row: str) -> NoHeaderError:
    if not first_row:
        return NoHeaderError(f"{path} is empty.")
    return NoHeaderError(
        f"{path} has no header that names the columns file, speaker and label; it starts with "
        f"{first_row.strip()[:120]!r}. Add one, separated by commas, semicolons or tabs, or give "
        "your names in the spec: `columns: {file: ..., speaker: ..., label: ...}`."
    )
