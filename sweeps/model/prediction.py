"""A saved model, ready to label recordings.

>>> model = load_model("out/models/emodb")  # doctest: +SKIP
>>> model.predict(["a.wav", "b.flac"])  # doctest: +SKIP
"""

import os
import re
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from elm_core.arrays import Floats
from elm_core.targets import target_from_state
from features.errors import InputError, bulleted, counted, some
from sweeps.model.audio_inputs import list_recordings
from sweeps.model.averaging import check_windows, per_recording, per_window
from sweeps.model.calibration import probabilities
from sweeps.model.files import ARRAYS, DEFAULT, SPEAKER, read_arrays, read_header
from sweeps.model.format1 import read_format1
from sweeps.model.inputs import Inputs, list_feature_names, table_columns
from sweeps.model.pieces import USUAL_LENGTHS, ClipLengths
from sweeps.model.recordings import Cutter
from sweeps.model.scoring import Raw, Scorer
from sweeps.model.speakers import can_normalise, speaker_names
from sweeps.model.training_rows import TrainingRows, warn_about_training_rows

SKIP_ADVICE = "To label only the others, give --skip-bad (in Python, skip_bad=True)."


class SkippedWarning(UserWarning):
    """Some recordings or rows could not be used, and have no row in the result."""


def load_model(source: str | Path, function: Any = None) -> "Model":
    """From a folder such as `out/models/emodb`, or a URI such as `models:/emodb@champion`.

    No code that came with the model, or that it names, is run. So a model that was swept on your
    own `function` of a waveform needs that function again to label audio.
    """
    return open_model(source, os.environ.get("MLFLOW_TRACKING_URI"), function)


def open_model(source: str | Path, tracking_uri: str | None, function: Any = None) -> "Model":
    if not re.match(r"[a-z][\w+-]+:/", str(source)):
        return Model(Path(source).expanduser(), function)
    from sweeps.registry.download import download_model

    with tempfile.TemporaryDirectory() as scratch:
        return Model(download_model(str(source), tracking_uri, Path(scratch)), function)


class Model:
    """`labels` are the classes or ratings. `description` and `expected` tell how accurate each
    variant is. `columns` are the features that a model swept on a table takes in place of audio."""

    def __init__(self, folder: Path, function: Any = None) -> None:
        header = read_header(folder)
        if header["format"] == 1:
            header, arrays = read_format1(folder, header)
        else:
            arrays = read_arrays(folder / ARRAYS)
        self.target = target_from_state(header["target"])
        self.labels = list(self.target.names)
        self.description: str = header["description"]
        self._variants = variants = header["variants"]
        self.expected: dict[str, dict[str, float]] = {n: v["expected"] for n, v in variants.items()}
        self._scorers = {n: Scorer(n, v, arrays, self.target) for n, v in variants.items()}
        self._inputs = Inputs(header["inputs"], arrays, len(self.labels), function)
        self._knows_unusual = header["inputs"][0]["limits"] is not None
        self._lengths = ClipLengths(*header["clip_seconds"] or USUAL_LENGTHS)
        self._training_rows = TrainingRows(arrays)
        self.columns = table_columns(self._inputs.front_ends)

    @property
    def feature_names(self) -> list[str]:
        """The columns that `predict_features` reads. Learned features have none."""
        return list_feature_names(self._inputs.front_ends)

    def predict(
        self,
        audio: Any,
        speakers: ArrayLike | None = None,
        *,
        sample_rate: int | None = None,
        window: float | None = None,
        hop: float | None = None,
        skip_bad: bool = False,
    ) -> pd.DataFrame:
        """A row per recording or, with `window` and `hop` in seconds, per window of each.

        `audio` is one or several of: a path, a `Clip`, a file's bytes, an open file, an array or
        tensor at `sample_rate`, a pair of an array and its rate, or a Hugging Face audio
        dictionary. The index says which one a row is of.
        Without `speakers`, a recording's result does not depend on the others. With them (one for
        each recording, or one for all) the speaker variant serves where it can.
        """
        if self.columns is not None:
            raise InputError(
                "This model was swept on a feature table, so it cannot know how to compute its "
                f"features from audio. Give a table with the columns {some(self.columns)} (in "
                "Python, to predict_features)."
            )
        check_windows(window, hop)
        cutter = Cutter(self._lengths, partial(self._inputs.distance, 0), bool(window), skip_bad)
        with ExitStack() as scratch:
            recordings = list_recordings(audio, sample_rate, scratch)
            named = speaker_names(speakers, len(recordings))
            blocks = self._inputs.extract(self._needed(named), cutter.waveforms(recordings))
            values, kept = self._score(blocks, keep=named is not None)
        places = np.reshape(cutter.places, (-1, 3))
        owners, usable = places[:, 0].astype(int), ~np.isnan(values[:, -1])
        for row in set(owners.tolist()) - set(owners[usable].tolist()):
            cutter.faults[row] = f"{recordings[row].name}: too short for the model's features"
        faults = [fault for _, fault in sorted(cutter.faults.items())]
        _report(faults, len(recordings), "recording", skip_bad)
        usable &= ~np.isin(owners, list(cutter.faults))
        if named is not None:
            self._serve_speakers(values, kept, np.flatnonzero(usable), named[owners])

        pieces = values[usable], owners[usable], places[usable, 1:]
        if window is None:
            means, rows = per_recording(*pieces)
        else:
            means, rows = per_window(*pieces, cutter.seconds, window, hop or window)
            rows[["start", "end"]] += np.c_[[recordings[row].offset for row in rows.index]]
        table = self._table(means, rows.index, named is not None)
        names = pd.Index([recording.name for recording in recordings])
        digests = (cutter.digests.get(row, "") for row in range(len(recordings)))
        in_training = self._training_rows.match_digests(digests)
        warn_about_training_rows(names, in_training, "recording")
        table = self._training_rows.add_column(table, in_training[rows.index.to_numpy(int)])
        table.insert(0, "file", [names[row] for row in rows.index])
        return table.assign(
            **{str(name): cells.to_numpy() for name, cells in rows.round(3).items()}
        )

    def predict_features(
        self, table: pd.DataFrame, speakers: ArrayLike | None = None, *, skip_bad: bool = False
    ) -> pd.DataFrame:
        """The same for raw features, in columns named as in the sweep's table or by its recipe."""
        if not isinstance(table, pd.DataFrame):
            raise InputError(
                f"`table` is of type {type(table).__name__}. Features are matched by name, so give "
                "a DataFrame, as in pd.DataFrame(X, columns=model.feature_names)."
            )
        named = speaker_names(speakers, len(table))
        raw = self._inputs.select(self._needed(named), table)
        values, kept = self._score([raw], keep=named is not None)
        usable = ~np.isnan(values[:, -1])
        faults = [f"{row}: it has missing or infinite features" for row in table.index[~usable]]
        _report(faults, len(table), "row", skip_bad)
        if named is not None:
            self._serve_speakers(values, kept, np.flatnonzero(usable), named)
        in_training = self._training_rows.match_vectors(raw)
        warn_about_training_rows(table.index, in_training, "row")
        predictions = self._table(values[usable], table.index[usable], named is not None)
        return self._training_rows.add_column(predictions, in_training[usable])

    def _needed(self, speakers: NDArray[np.str_] | None) -> list[int]:
        scorers = [self._scorers[DEFAULT]] if speakers is None else self._scorers.values()
        return sorted({number for scorer in scorers for number in scorer.inputs})

    def _score(self, blocks: Iterable[Raw], keep: bool) -> tuple[Floats, list[Raw]]:
        """For each row: the default variant's scores, a 1 if it is unusual, and a 0 that the
        speaker variant can turn into 1. A row whose features are not finite is all NaN.

        The blocks themselves are returned only on request, as they are far larger.
        """
        scorer, width = self._scorers[DEFAULT], len(self.labels) + 2
        parts, kept = [np.empty((0, width))], []
        for block in blocks:
            finite = np.all([np.isfinite(X).all(axis=1) for X in block.values()], axis=0)
            raw = {number: block[number][finite] for number in scorer.inputs}
            unusual = self._inputs.is_unusual(raw)
            parts.append(np.full((len(finite), width), np.nan))
            parts[-1][finite] = np.column_stack([scorer.scores(raw), unusual, 0 * unusual])
            kept += [block] * keep
        return np.vstack(parts), kept

    def _serve_speakers(
        self, values: Floats, blocks: Sequence[Raw], rows: NDArray[Any], speakers: NDArray[np.str_]
    ) -> None:
        """Overwrite `values` with the speaker variant's, in those of the `rows` where it can."""
        scorer, spread = self._scorers.get(SPEAKER), self._variants[DEFAULT]["spread"]
        rows = rows[can_normalise(values[rows, :-2], speakers[rows], bool(scorer), spread)]
        if scorer and len(rows):
            raw = {n: np.vstack([block[n] for block in blocks])[rows] for n in scorer.inputs}
            values[rows, :-2], values[rows, -1] = scorer.scores(raw, speakers[rows]), 1

    def _table(self, values: Floats, index: "pd.Index[Any]", has_speakers: bool) -> pd.DataFrame:
        """The columns for the rows of `_score`, or for means of them. A pause's row is NaN."""
        heard = ~np.isnan(values[:, -1])
        scores, by_speaker = values[heard, :-2], values[heard, -1] > 0.5
        columns = self.target.columns(scores)
        calibrations = [variant["calibration"] for variant in self._variants.values()]
        if calibrations[0]:
            factors = np.array([each["sharpness"] if each else np.nan for each in calibrations])
            chances = probabilities(scores, factors[by_speaker.astype(int), None]).round(4)
            columns |= {f"p_{name}": chances[:, at] for at, name in enumerate(self.labels)}
        if has_speakers:
            columns["variant"] = np.where(by_speaker, SPEAKER, DEFAULT)
        table = pd.DataFrame(columns, np.flatnonzero(heard)).reindex(range(len(values)))
        if self._knows_unusual:
            table["unusual"] = values[:, -2] > 0.5
        return table.set_axis(index)


def _report(faults: Sequence[str], count: int, noun: str, skip_bad: bool) -> None:
    listed = f"{counted(len(faults), noun)}:\n{bulleted(faults)}"
    if faults and len(faults) == count:
        raise InputError(f"Cannot use {listed}")
    if faults and not skip_bad:
        raise InputError(f"Cannot use {listed}\n{SKIP_ADVICE}")
    if faults:
        warnings.warn(f"Skipped {listed}", SkippedWarning, stacklevel=3)
