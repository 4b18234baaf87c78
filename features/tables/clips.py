"""Which sound each row of a manifest means: its file, its stretch and its channel."""

import glob
import os
from contextlib import suppress
from pathlib import Path

import pandas as pd

from features.corpus.columns import find_roles, words
from features.corpus.listing import CHANNEL, FAULT, MISSING, Listing
from features.corpus.source import CorpusSource, Role
from features.decoding import Unusable, channel_count
from features.errors import InputError, counted, some
from features.layouts.tree import without_suffix
from features.tables import cells
from features.tables.paths import FileFinder, caseless
from features.tables.rows import times
from features.tables.sheet import Sheet

START_WORDS = {"start", "begin", "onset", "tstart", "tmin", "xmin", "from"}
CHANNEL_NAMES = {"left": 0, "l": 0, "right": 1, "r": 1, **{c: i for i, c in enumerate("abcdefgh")}}


def audio_folder(path: Path, source: CorpusSource) -> Path:
    """The folder that the manifest's paths start from."""
    if not source.audio:
        return path.parent
    given = Path(source.audio).expanduser()
    for folder in (given, path.parent / given):
        if folder.is_dir():
            return folder
    raise InputError(f"There is no folder at {given.absolute()}, which `audio` names.")


def find_clips(listing: Listing, path: Path, sheet: Sheet, source: CorpusSource) -> None:
    roles = find_roles(sheet.header, source, clips=True)
    _find_files(listing, path, source)
    _find_stretches(listing, path, sheet, roles, source)
    if "channel" in roles:
        _find_channels(listing, path, sheet, roles["channel"], source)


def _find_files(listing: Listing, path: Path, source: CorpusSource) -> None:
    rows, finder = listing.rows, FileFinder(listing.root)
    listing.mark(rows["file"] == "", "it has no file")
    written = rows["file"].tolist()
    found = [finder.find(file) for file in written]
    if source.audio and not any(found):  # the paths may start with folders of another copy
        found = [finder.find(f"/{file}") if file else None for file in written]
    rows["file"] = [new or old for old, new in zip(written, found, strict=True)]
    _check_distinct_files(listing, written, found)
    if moved := [f"{a} as {b}" for a, b in zip(written, found, strict=True) if b and a != b]:
        listing.notes.append(f"Found {counted(len(moved), 'file')} under another path: {moved[0]}.")
    if any(written) and not any(found):
        first = next(filter(None, written))
        nearby = (
            os.path.normpath(file)[: -len(first) - 1]
            for folders in ("*", "..", "../*")
            for file in glob.iglob(  # noqa: PTH207
                f"{glob.escape(str(path.parent.absolute()))}/{folders}/{glob.escape(first)}"
            )
        )
        listing.advice.append(
            f"The files are looked for in {listing.root.absolute()}. If they are elsewhere, name "
            f"their folder with the corpus's setting `audio: {next(nearby, 'FOLDER')}`, or give "
            "whole paths. If the numeric columns are the features, set `layout: table`."
        )


def _check_distinct_files(listing: Listing, written: list[str], found: list[str | None]) -> None:
    """Add a problem if paths in different directories were shortened to one file."""
    paths = pd.DataFrame({"written": written, "found": found}).dropna().drop_duplicates()
    for file, group in paths[paths["found"].duplicated(keep=False)].groupby("found")["written"]:
        spellings = [f"/{without_suffix(caseless(path)).lstrip('/')}" for path in group]
        if not all(map(max(spellings, key=len).endswith, spellings)):
            listing.problems.append(
                f"Different paths, such as {some(group, 3)}, all lead to the one file {file} in "
                f"{listing.root}. Set `audio` to the directory that holds all of their "
                "directories, or remove the rows whose audio is not there."
            )
            return


def _find_stretches(
    listing: Listing, path: Path, sheet: Sheet, roles: dict[Role, int], source: CorpusSource
) -> None:
    """Half a stretch is never completed by the file's own limit, unless the user says so."""
    rows = listing.rows
    if "start" not in roles:
        if "start" in source.columns:
            return
        for position, column in sheet.texts.items():
            name = sheet.header[position]
            if START_WORDS & set(words(name)) and all(cells.seconds(c) is not None for c in column):
                raise InputError(
                    f"{path}: is '{name}' where each utterance starts in its file, in seconds? "
                    f"Then set `columns: {{start: {name}, end: YOUR_COLUMN}}`. To use whole "
                    "files, set `columns: {start: null}`."
                )
        if rows["end"].notna().any():
            raise InputError(
                f"{path} has ends but no starts. Name that column, `columns: {{start: "
                "YOUR_COLUMN}`, or use whole files: `columns: {start: null, end: null}`."
            )
        return
    if "duration" in roles:
        name, column = sheet.header[roles["duration"]], sheet.texts[roles["duration"]]
        if "end" not in roles or rows["end"].isna().any():
            rows["end"] = rows["end"].fillna(
                rows["start"] + times(listing, "duration", name, column)
            )
    elif "end" not in roles:
        if "end" not in source.columns and (rows["start"] > 0).any():
            raise InputError(
                f"{path} has starts but no ends. Name that column, `columns: {{end: YOUR_COLUMN}}` "
                "or `columns: {duration: YOUR_COLUMN}`. If each utterance runs to the end of its "
                "file, set `columns: {end: null}`; to use whole files, `columns: {start: null}`."
            )
        return
    # pandas and audformat write NaT for a file's end.
    is_open = pd.Series(sheet.texts.get(roles.get("end", -1), ""), rows.index) == "NaT"
    listing.mark(
        (rows["start"] > 0) & rows["end"].isna() & ~is_open,
        "it has a start but no end. For the end of the file, write NaT",
    )
    listing.mark(
        rows["start"].isna() & rows["end"].notna(),
        "it has an end but no start. For the beginning of the file, write 0",
    )


def _find_channels(
    listing: Listing, path: Path, sheet: Sheet, position: int, source: CorpusSource
) -> None:
    written = pd.Series(sheet.texts[position]).str.casefold()
    numbers = written.map(cells.number).where(lambda number: (number >= 0) & (number % 1 == 0))
    channels = numbers.fillna(written.map(CHANNEL_NAMES))
    if channels.isna().all() and "channel" not in source.columns:
        return  # it is another kind of channel, such as `phone` or `radio`
    listing.mark(
        channels.isna() & ~written.isin(MISSING),
        "its channel, '" + written + "', is not a number, left, right, A or B",
    )
    if numbers.min() > 0:
        # Some tools count from 1. Only a file without a further channel shows that this one does.
        files = listing.rows["file"][numbers.notna() & (listing.rows[FAULT] == "")]
        counts = files.map({file: _channels_of(listing.root / file) for file in set(files)})
        if (counts > 1).any() and not ((counts > 1) & (numbers[counts.index] >= counts)).any():
            raise InputError(
                f"{path}: '{sheet.header[position]}' has no 0, so channel 1 could be the first or "
                "the second. Write left and right, or A, B, C and so on. To mix the channels, "
                "set `columns: {channel: null}`."
            )
        channels = (numbers - 1).fillna(channels)
    listing.rows[CHANNEL] = channels.astype(float)


def _channels_of(file: Path) -> int:
    with suppress(Unusable):  # the check of the audio reports that
        return channel_count(file)
    return 1
