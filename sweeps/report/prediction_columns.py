"""Deciding which columns of a table hold predictions, and which the truth."""

from collections.abc import Collection, Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from elm_core.targets import Target
from features.corpus.columns import further_name, plain, words
from features.corpus.listing import CHANNEL, DEFAULTS, FAULT, WHERE, folded
from features.errors import InputError, some
from features.tables import cells

PREDICTION_WORDS = ("prediction", "predictions", "predicted", "pred", "preds", "hyp", "hypothesis")
TRUTH_WORDS = ("truth", "true", "groundtruth", "gt", "gold", "actual", "reference", "ref", "target")
TARGET_NOUNS = ("label", "labels", "emotion", "class", "rating", "y")
# Columns that identify a row, and so are never predictions.
KEY_COLUMNS = {*DEFAULTS, WHERE, FAULT, CHANNEL, "corpus", "fold", "repeat", "variant", "unusual"}


class TargetColumns(NamedTuple):
    """The columns for the label, or for one rating. Without `is_explicit`, the prediction's header
    could also be that of the truth."""

    prediction: str
    truth: str | None
    is_explicit: bool


def find_target_columns(
    source: Path, rows: pd.DataFrame, target: Target, corpus_columns: Collection[str]
) -> list[TargetColumns]:
    """Return the columns of `rows` for each truth column of `target`.

    A bare `label` or `arousal` is the truth if another column is the prediction. It is the
    prediction, as `sweeps.predict` writes it, only if no other column could be.
    """
    headers = {plain(str(name)): str(name) for name in rows if name not in (WHERE, FAULT)}
    filled = {key: name for key, name in headers.items() if (rows[name] != "").any()}
    truth_names = list(target.truth_columns())
    # A corpus's own columns, such as a `reference` transcript, may be copied into the table.
    metadata = set(corpus_columns) - set(map(further_name, truth_names))
    table_only = {key: name for key, name in filled.items() if name not in metadata}

    columns = []
    for truth_name in truth_names:
        rating = plain(truth_name.removeprefix("truth"))
        # A header need not name the rating if there is only one.
        nouns = [rating, "", *TARGET_NOUNS] if len(truth_names) == 1 else [rating]
        expected_name = truth_name.replace("truth", "prediction", 1)
        predictions = _find_headers(headers, PREDICTION_WORDS, nouns, expected_name)
        truths = _find_headers(table_only, TRUTH_WORDS, nouns, truth_name)
        bare_names = [filled[noun] for noun in nouns if noun in filled]
        if rating:
            bare_names = [name for name in bare_names if _is_numeric(rows[name])]
        if len(predictions) > 1:
            raise InputError(
                f"{source} has several columns of predictions: {some(predictions)}. Rename the one "
                f"to compare to {expected_name}."
            )
        candidates = predictions or bare_names
        if not candidates or candidates[0] not in filled.values():
            raise InputError(
                f"{source} has no column {expected_name} with values. Give that name to the column "
                "of predictions."
            )
        truth = next(iter(truths + bare_names if predictions else truths), None)
        columns.append(TargetColumns(candidates[0], truth, bool(predictions)))
    used_names = {name for column in columns for name in (column.prediction, column.truth)}
    unread_names = set(table_only.values()) - used_names - KEY_COLUMNS
    for truth_name, column in zip(truth_names, columns, strict=True):
        if not column.is_explicit:
            _check_no_rivals(source, rows[sorted(unread_names)], target, truth_name, column)
    return columns


def _find_headers(
    headers: Mapping[str, str], role_words: Iterable[str], nouns: Iterable[str], standard_name: str
) -> list[str]:
    """Return `standard_name` if the table has it, or else the headers that combine a word of
    `role_words` with one of `nouns`."""
    if plain(standard_name) in headers:
        return [headers[plain(standard_name)]]
    keys = (key for noun, word in product(nouns, role_words) for key in (word + noun, noun + word))
    return [headers[key] for key in dict.fromkeys(keys) if key in headers]


def _check_no_rivals(
    source: Path, unread: pd.DataFrame, target: Target, truth_name: str, column: TargetColumns
) -> None:
    """Raise if one of the `unread` columns could be the prediction instead of a bare `column`."""
    # These are the decision values and probabilities that `sweeps.predict` writes beside a label.
    outputs = {plain(prefix + name) for prefix in ("score", "p") for name in target.names}
    rivals = [
        name
        for name in map(str, unread)
        if plain(name) not in outputs and _could_be_prediction(name, unread[name], target)
    ]
    if rivals:
        raise InputError(
            f"{source}: the predictions could be in {column.prediction} or in {some(rivals)}. "
            f"Rename their column to {truth_name.replace('truth', 'prediction', 1)}."
        )


def _could_be_prediction(name: str, values: "pd.Series[str]", target: Target) -> bool:
    if set(words(name)) & set(PREDICTION_WORDS):
        return True
    if not has_class_names(target):
        return _is_numeric(values)
    class_names = set(map(folded, target.names))
    is_class_score = _is_numeric(values) and bool(class_names & {folded(name), *words(name)})
    is_class_code = 1 < values.nunique() <= len(class_names)
    return (
        is_class_score or is_class_code or bool(values.map(folded).isin(class_names).mean() > 0.5)
    )


def has_class_names(target: Target) -> bool:
    """Return whether a table shows this target's values as class names, or else as numbers."""
    return all(column.dtype == object for column in target.truth_columns().values())


def _is_numeric(values: "pd.Series[str]") -> bool:
    return bool(np.isfinite([cells.number(str(value)) for value in values]).mean() > 0.5)
