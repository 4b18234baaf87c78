"""Predictions for what a user names: recordings, folders, manifests and feature tables."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from elm_core.targets import Target, target_of
from features.audio import AUDIO_SUFFIXES, Clip
from features.errors import InputError, bulleted, counted, some
from features.settings import apply_setting, validated
from sweeps.model.prediction import Model
from sweeps.model.training_rows import IN_TRAINING

_COLUMNS = ["file", "start", "end", "channel", "speaker", "label"]


class Predictions(NamedTuple):
    """`scores` says how well the table agrees with the input's own labels, if it has any."""

    table: pd.DataFrame
    scores: str | None


class _Listed(NamedTuple):
    rows: pd.DataFrame
    ratings: pd.DataFrame | None = None
    features: pd.DataFrame | None = None


def predict_paths(
    model: Model,
    paths: Sequence[Path],
    one_speaker: bool = False,
    by_speaker: bool = False,
    window: float | None = None,
    hop: float | None = None,
    skip_bad: bool = False,
    settings: Sequence[str] = (),
) -> Predictions:
    """`settings` are KEY=VALUE for a spec's corpus, and say how to read each manifest or table."""
    rows, ratings, features = _list_all(model, paths, by_speaker, skip_bad, settings)
    if by_speaker and not rows["speaker"].any():
        raise InputError(
            "--by-speaker needs a manifest with the columns file and speaker, or a corpus folder. "
            "If all recordings are of one person, give --one-speaker."
        )
    speakers = "all" if one_speaker else rows["speaker"] if by_speaker else None
    if features is None:
        clips = map(Clip._make, rows[_COLUMNS[:4]].to_numpy())
        table = model.predict(clips, speakers, window=window, hop=hop, skip_bad=skip_bad)
    elif window is None and hop is None:
        table = model.predict_features(features.set_axis(rows["file"]), speakers).reset_index()
    else:
        raise InputError("--window and --hop are for recordings, and this is a feature table.")
    for names in (["start", "end"], ["channel"]):
        if names[0] not in table and rows[names].notna().any(axis=None):
            table = table.join(rows[names].astype("Int64" if names == ["channel"] else float))
    if ratings is None and (model.target.rated or not rows["label"].any()):
        return Predictions(table, None)
    truth = target_of(rows["label"], ratings)
    table = table.join(pd.DataFrame(truth.truth_columns()))
    return Predictions(table, _scores(model.target, truth.take(table.index.to_numpy()), table))


def _scores(target: Target, truth: Target, table: pd.DataFrame) -> str:
    noun, sentences = "row", []
    if "pause" in table:
        heard = ~table["pause"].to_numpy()
        noun, table, truth = "window", table[heard], truth.take(heard)
    if IN_TRAINING not in table:
        sentences.append(
            "This model does not record its training rows. A score that includes any of them is "
            "no estimate of its accuracy."
        )
    elif (in_training := table[IN_TRAINING].to_numpy()).any():
        sentences.append(
            f"Not scored, as the model was trained on them: {counted(in_training.sum(), noun)}."
        )
        table, truth = table[~in_training], truth.take(~in_training)
    values, scores = target.paired(truth, table)
    if len(values):
        metrics = target.evaluate(values, scores).items()
        shown = [f"{target.metrics[name].title} {target.show(value)}" for name, value in metrics]
        sentences.append(f"On {counted(len(values), noun)}: {', '.join(shown)}.")
    if n_left := len(table) - len(values):
        sentences.append(f"Not scored, for want of a known {target.noun}: {counted(n_left, noun)}.")
    if unknown := [name for name in truth.names if name and name not in target.names]:
        sentences.append(
            f"The model knows {some(target.names, 20)}, but not {some(unknown)}. Rename labels "
            "with --set 'labels={YOURS: ITS, ...}'."
        )
    return " ".join(sentences)


def _list_all(
    model: Model, paths: Sequence[Path], by_speaker: bool, skip_bad: bool, given: Sequence[str]
) -> _Listed:
    # Features are picked by the model's own names, so no column needs to be screened out.
    # Those names also identify the header of a table that has no other columns.
    keep_columns = ["*", *model.feature_names]
    settings = {"targets": model.target.rated, "keep_columns": keep_columns, "skip_bad": skip_bad}
    for setting in given:
        apply_setting(settings, setting)
    listed = []
    for are_corpora, run in groupby(
        paths, lambda path: _is_corpus(path, by_speaker or bool(given))
    ):
        if are_corpora:
            listed += [_list_corpus(model, path, settings) for path in run]
        else:
            listed.append(
                _Listed(pd.DataFrame({"file": [f for path in run for f in _files(path)]}))
            )
    tables = [each.features for each in listed if each.features is not None]
    if 0 < len(tables) < len(listed):
        raise InputError("Give either recordings or feature tables, not both.")
    rows = pd.concat([each.rows for each in listed], ignore_index=True).reindex(columns=_COLUMNS)
    rows[["speaker", "label"]] = rows[["speaker", "label"]].astype(object).fillna("")
    ratings = [each.rows[[]] if each.ratings is None else each.ratings for each in listed]
    return _Listed(
        rows,
        pd.concat(ratings, ignore_index=True) if any(each.size for each in ratings) else None,
        pd.concat(tables, ignore_index=True) if tables else None,
    )


def _is_corpus(path: Path, folders_too: bool) -> bool:
    if path.is_dir():
        return folders_too
    return path.is_file() and path.suffix.lower() not in (*AUDIO_SUFFIXES, "")


def _files(path: Path) -> list[str]:
    if not path.is_dir():
        return [str(path)]
    from features.layouts.tree import walk

    if files := [str(path / file) for file in walk(path).audio]:
        return files
    raise InputError(f"{path} holds no recordings ({', '.join(AUDIO_SUFFIXES)}).")


def _list_corpus(model: Model, path: Path, settings: Mapping[str, Any]) -> _Listed:
    from features.corpus.source import CorpusSource
    from features.loading import list_corpus
    from features.tables.text_formats import NoHeaderError

    if model.columns is not None and path.is_file():  # Even if it names existing audio files.
        settings = {"layout": "table", **settings}
    source = validated(CorpusSource, {**settings, "path": str(path.absolute())}, "--set")
    try:
        corpus = list_corpus(str(path), source)
    except NoHeaderError:
        expected = (
            f"the model's features, {some(model.columns)}"
            if model.columns
            else "a column `file`, or give your name for it: --set columns.file=NAME"
        )
        raise InputError(f"{path} has no known header. Add one that names {expected}.") from None
    for note in [*corpus.notes, *(corpus.skipped and [f"Skipped:\n{bulleted(corpus.skipped)}"])]:
        warnings.warn(note, stacklevel=1)
    rows = corpus.rows.assign(channel=np.nan if corpus.channels is None else corpus.channels)
    if corpus.table is not None:
        features = pd.DataFrame(corpus.table, columns=corpus.table_columns)
        return _Listed(rows[_COLUMNS], corpus.ratings, features)
    root, here = corpus.root, Path.cwd()
    root = root.relative_to(here) if root.is_relative_to(here) else root
    files = [str(root / file) for file in rows["file"]]
    return _Listed(rows[_COLUMNS].assign(file=files), corpus.ratings)
