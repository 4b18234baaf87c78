"""A sheet's cells as files, speakers, labels, times and ratings."""

import math
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from features.corpus.columns import ALIASES, find_roles, find_targets, further_name, plain, words
from features.corpus.listing import FAULT, MISSING, RATING, WHERE, Listing
from features.corpus.source import CorpusSource, Role
from features.errors import InputError, some
from features.tables import cells
from features.tables.paths import with_slashes
from features.tables.sheet import Sheet


def list_rows(
    kind: str,
    path: Path,
    sheet: Sheet,
    source: CorpusSource,
    needs_files: bool = True,
    elsewhere: Iterable[str] = (),
    clips: bool = False,
) -> Listing:
    """`elsewhere` are column names that the other of a table and its manifest may have."""
    roles = find_roles(sheet.header, source, clips)
    if needs_files and "file" in roles and roles["file"] not in sheet.texts:
        raise InputError(
            f"{path}: the column '{sheet.header[roles['file']]}' holds arrays. It needs paths, or "
            "audio with the fields `bytes` and `path`, or `array` and `sampling_rate`."
        )
    roles = {role: position for role, position in roles.items() if position in sheet.texts}
    names = {plain(name) for name in (*sheet.header, *elsewhere)}
    wrong = {r: name for r, name in source.columns.items() if name and plain(name) not in names}
    if needs_files and "file" not in roles:
        wrong.setdefault("file", "file")
    if wrong:
        raise InputError(
            f"{path} has no column for {some(wrong.values())}, only {some(sheet.header, 12)}. "
            f"Name it in the spec: `columns: {{{next(iter(wrong))}: YOUR_COLUMN}}`."
        )

    own: dict[Role, int] = {role: roles[role] for role in ALIASES if role in roles}
    targets = find_targets(sheet.header, source)
    columns = {
        further_name(sheet.header[position]): column
        for position, column in sheet.texts.items()
        if position not in (*own.values(), *targets.values()) and sheet.header[position]
    }
    rows = pd.DataFrame({name: column for name, column in columns.items() if name not in ALIASES})
    rows[WHERE] = [f"{path.name} row {number}" for number in sheet.row_numbers]
    rows[FAULT] = [sheet.faults.get(position, "") for position in range(len(rows))]
    listing = Listing(kind, path.parent, rows, list(sheet.notes))
    listing.contents = f"{path.name} has the columns {some(filter(None, sheet.header), 12)}."
    listing.mapped_roles = {
        role
        for role, position in roles.items()
        if plain(sheet.header[position]) == plain(source.columns.get(role) or "")
    }
    listing.label_column = sheet.header[own["label"]] if "label" in own else "label"
    for role, position in own.items():
        _note_rivals(listing, path, sheet, role, position, source)
        column = sheet.texts[position]
        if role in ("start", "end"):
            rows[role] = times(listing, role, sheet.header[position], column)
        elif role == "file":
            rows[role] = [with_slashes(cell) for cell in column]
        else:
            initials = "NA" if role == "speaker" else None
            rows[role] = ["" if c.casefold() in MISSING and c != initials else c for c in column]
    if (rows["speaker"] == "NA").any():
        listing.notes.append(
            "'NA' is read as a speaker's name. If it means unknown, exclude that speaker."
        )
    for target, position in targets.items():
        written = pd.Series(sheet.texts[position])
        values = written.map(cells.number).replace([math.inf, -math.inf], math.nan)
        unreadable = values.isna() & ~written.str.casefold().isin(MISSING)
        listing.mark(unreadable, f"its {target}, '" + written + "', is not a number")
        rows[RATING + target] = values
    return listing


def times(listing: Listing, role: str, name: str, column: list[str]) -> "pd.Series[float]":
    """A column's seconds. A name that ends with `ms` means milliseconds."""
    in_milliseconds = words(name)[-1:] == ["ms"]
    values = [cells.seconds(cell, 1000 if in_milliseconds else 1) for cell in column]
    unreadable = pd.Series([value is None for value in values])
    listing.mark(unreadable, f"its {role}, '" + pd.Series(column) + "', is not a time in seconds")
    return pd.Series(values, dtype=float)


def _note_rivals(
    listing: Listing, path: Path, sheet: Sheet, role: Role, position: int, source: CorpusSource
) -> None:
    column, name = sheet.texts[position], sheet.header[position]
    rivals = [
        sheet.header[index]
        for index, other in sheet.texts.items()
        if plain(sheet.header[index]) in (plain(name), *ALIASES[role]) and other != column
    ]
    if plain(name) in map(plain, rivals):
        raise InputError(f"{path} has two different columns '{name}'. Rename one.")
    if rivals and role not in source.columns:
        listing.notes.append(
            f"The {role} is from the column '{name}', not '{rivals[0]}' (see `columns`)."
        )
