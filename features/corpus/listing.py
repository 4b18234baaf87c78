"""What a folder, manifest or table says that a corpus holds, before anything is checked."""

import math
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.errors import counted, some

MAX_UTTERANCES = 1_000_000

# Columns that exist only until a corpus is checked. No user's column has an upper-case name.
WHERE = "Where"
FAULT = "Fault"
CHANNEL = "Channel"
RATING = "Rating of "

# Rows that agree in these columns refer to the same audio.
CLIP_COLUMNS = ["file", "start", "end", CHANNEL]

DEFAULTS: dict[str, Any] = {"file": "", "speaker": "", "label": "", "start": np.nan, "end": np.nan}
MISSING = frozenset({"", "?", "-", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"})


@dataclass
class Listing:
    """Rows with the columns of `Corpus.rows` but `digest`, and a few more.

    WHERE is a row's place in its manifest, and FAULT is why it cannot be used; both may be empty.
    CHANNEL is as in `Clip`, and RATING followed by a name holds that rating.
    A row keeps its index when others are dropped, as that is its position in `table`.
    """

    kind: str
    root: Path
    rows: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What stops a run even with `skip_bad`."""
    table: NDArray[np.float32] | None = None
    table_columns: list[str] = field(default_factory=list)
    contents: str = ""
    """A sentence on the columns, for messages about one that is not there."""
    label_column: str = "label"
    advice: list[str] = field(default_factory=list)
    """Ways out to offer if rows are faulty."""
    dropped: list[str] = field(default_factory=list)
    """The files of the rows that `keep` took out."""
    has_settings: bool = True
    """False for arrays, whose messages cannot advise a setting and whose order is kept."""
    mapped_roles: set[str] = field(default_factory=set)
    """The keys of the source's `columns` that the reader applied."""

    def __post_init__(self) -> None:
        for column, default in {**DEFAULTS, WHERE: "", FAULT: "", CHANNEL: np.nan}.items():
            given = self.rows.get(column, pd.Series(default, self.rows.index))
            self.rows[column] = given.fillna(default).astype(type(default))

    @classmethod
    def of(cls, kind: str, root: Path, records: Iterable[Mapping[str, Any]]) -> "Listing":
        return cls(kind, root, pd.DataFrame(list(records)))

    def ratings(self) -> pd.DataFrame:
        return self.rows.filter(like=RATING).rename(columns=lambda name: name.removeprefix(RATING))

    def is_labelled(self) -> "pd.Series[bool]":
        ratings = self.ratings()
        return ratings.notna().all(axis=1) if len(ratings.columns) else self.rows["label"] != ""

    def mark(self, faulty: "pd.Series[bool]", fault: "str | pd.Series[str]") -> None:
        """Give rows a fault, unless they have one."""
        self.rows[FAULT] = self.rows[FAULT].mask(faulty & (self.rows[FAULT] == ""), fault)

    def mark_non_finite(self) -> None:
        assert self.table is not None
        faults = pd.Series("", self.rows.index)
        for position in np.flatnonzero(~np.isfinite(self.table).all(axis=1)).tolist():
            bad = np.flatnonzero(~np.isfinite(self.table[position]))
            names = some((self.table_columns[index] for index in bad), 3)
            faults[position] = f"not a plain, finite number (such as -1234.5) under {names}"
        self.mark(faults != "", faults)

    def left_out(self, files: Iterable[str], reason: str) -> None:
        """Record what is not part of the corpus, so that nothing is dropped silently."""
        if files := list(files):
            self.notes.append(f"Left out {counted(len(files), 'file')} {reason}: {some(files, 3)}.")

    def keep(self, wanted: "pd.Series[bool]", reason: str) -> None:
        if dropped := int((~wanted).sum()):
            self.notes.append(f"Left out {counted(dropped, 'utterance')} {reason}.")
            self.dropped += self.rows["file"][~wanted].tolist()
            self.rows = self.rows[wanted].copy()


def text(value: object) -> str:
    """A spreadsheet's or array's value as its user would type it."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.0f}" if value.is_integer() else repr(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def is_one_hot(values: NDArray[Any]) -> bool:
    """Whether a matrix of labels holds only 0 and 1."""
    return bool(((values == 0) | (values == 1)).all())


def stem(file: str) -> str:
    """Like Path.stem, which is too slow for tens of thousands of files."""
    name = file.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def folded(text: str) -> str:
    """What is left of a name when letter case, spaces and Unicode's spellings are ignored."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())
