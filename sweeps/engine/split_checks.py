"""Rejecting folds whose scores would be invalid."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from elm_core.arrays import Ints, Mask
from features.corpus import Corpus
from features.errors import InputError, some


def check_copies_together(corpus: Corpus, copy_groups: Ints, parts: Mapping[str, Mask]) -> None:
    """Raise if two of the named `parts` have rows of the same group of `copy_groups`."""
    first_part = np.full(copy_groups.max() + 1, -1)
    for index, (name, mask) in enumerate(parts.items()):
        is_separated = mask & (first_part[copy_groups] >= 0)
        if is_separated.any():
            other_name = list(parts)[first_part[copy_groups[is_separated][0]]]
            files = corpus.rows["file"][is_separated].unique()
            raise InputError(
                f"{corpus.name}: copies or windows of one file are in both {other_name} and "
                f"{name}, which would leak: {some(files)}. Put all rows of a file in one part. If "
                "they are different recordings, give them different file names."
            )
        first_part[copy_groups[mask]] = index


def check_classes_present(corpus: Corpus, test: Mask, parts: Mapping[str, Mask]) -> None:
    """Raise if one of the named `parts` lacks a class that the `test` rows have."""
    labels = corpus.rows["label"]
    for name, mask in parts.items():
        if missing := sorted(set(labels[test]) - set(labels[mask])):
            hint = f"Move utterances of {some(missing)} into it"
            common = set(labels[test]).intersection(*(labels[part] for part in parts.values()))
            if len(common) > 1:
                hint += f", or set the corpus's `classes: {sorted(common)}`"
            if set(missing) <= set(labels[np.any(list(parts.values()), axis=0)]):
                hint += ", or give no `dev` and train on its rows too"
            raise InputError(
                f"{corpus.name}: {name} has no utterance of {some(missing)}, which the test rows "
                f"have, so no model can be fitted and selected for every class. {hint}."
            )


def describe_untrained_classes(rows: pd.DataFrame, fold_names: np.ndarray) -> list[str]:
    """Return a note for each class that occurs in only one fold of a cross-validation."""
    folds_by_class = pd.Series(fold_names).groupby(rows["label"]).unique()
    return [
        f"Only fold {folds[0]} has the class '{label}'. It is never in training when it is tested, "
        "so its recall is 0 and UA is lower. `classes` or `labels` can leave it out."
        for label, folds in folds_by_class.items()
        if len(folds) == 1
    ]
