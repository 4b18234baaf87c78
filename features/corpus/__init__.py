"""A checked corpus: its utterances, who spoke them and what they show."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.audio import Clip, Waveform, decode
from features.corpus.source import CorpusSource
from features.errors import InputError


@dataclass(frozen=True, eq=False)
class Corpus:
    """Utterances in an order that depends neither on how they were listed nor on their labels.

    `rows` has the text columns `file` (relative to `root`), `speaker`, `label` and `digest` (a
    hash of the utterance's samples, or of its vector in a table), `start` and `end` in seconds
    (NaN for the file's own), and the user's further columns as text under lower-case names.
    The label is empty in a corpus of ratings, and in rows that were allowed to lack it.
    The speaker is empty where it is unknown; such rows are not one person's.
    """

    name: str
    rows: pd.DataFrame
    kind: str
    root: Path = Path()
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    table: NDArray[np.float32] | None = None
    """The vectors of a corpus that came as a feature table, and so has no audio."""
    table_columns: list[str] = field(default_factory=list)
    ratings: pd.DataFrame | None = None
    """A column of floats for each of the source's `targets`, and a row for each of `rows`."""
    channels: NDArray[np.float64] | None = None
    """Each row's channel as in `Clip`, if any row has one."""
    left_out: list[str] = field(default_factory=list)
    """The files of the utterances that a subset, a filter or `skip_bad` left out."""
    source: CorpusSource | None = None

    @property
    def has_speakers(self) -> bool:
        return bool((self.rows["speaker"] != "").any())

    @property
    def synthetic(self) -> bool:
        return self.kind == "synthetic"

    def clips(self, indices: Iterable[int] | None = None) -> Iterator[Clip]:
        """Where the audio of some rows, or of all, is."""
        if self.table is not None:
            raise InputError(f"{self.name} is a feature table, and these features need audio.")
        chosen = slice(None) if indices is None else list(indices)
        stretches = self.rows.iloc[chosen][["file", "start", "end"]].to_numpy()
        channels = [None] * len(stretches) if self.channels is None else self.channels[chosen]
        for (file, start, end), channel in zip(stretches, channels, strict=True):
            yield Clip(self.root / file, start, end, channel)

    def waveforms(self, indices: Iterable[int] | None = None) -> Iterator[Waveform]:
        """Read the audio of some rows, or of all, one at a time."""
        chosen = list(range(len(self.rows)) if indices is None else indices)
        for clip, digest in zip(self.clips(chosen), self.rows["digest"].iloc[chosen], strict=True):
            recording = decode(*clip)
            if recording.digest() != digest:
                raise InputError(f"{clip.source!s} changed after it was checked. Run again.")
            yield recording.waveform()


def utterance_name(file: str, start: float, end: float) -> str:
    """How messages refer to a file or to a stretch of one."""
    if math.isnan(start) and math.isnan(end):
        return file
    until = "the end" if math.isnan(end) else f"{end:g} s"
    return f"{file} ({0 if math.isnan(start) else start:g} s to {until})"
