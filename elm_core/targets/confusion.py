"""Confusion counts, and the scores of each class."""

import numpy as np

from elm_core.arrays import Floats, Ints


def confusion(labels: Ints, predictions: Ints, n_classes: int, groups: Ints | None = None) -> Ints:
    """Count true classes (rows) against predicted ones (columns).

    `labels` is (n_samples,) and `predictions` is (..., n_samples). The result is
    (..., n_classes, n_classes), or (..., n_groups, n_classes, n_classes) with a group index per
    sample.
    """
    leading = predictions.shape[:-1]
    cells = labels.astype(np.intp) * n_classes
    shape: tuple[int, ...] = (n_classes, n_classes)
    if groups is not None:
        cells = cells + groups.astype(np.intp) * n_classes**2
        shape = (int(groups.max()) + 1, *shape)
    size, n_tables = int(np.prod(shape)), int(np.prod(leading))
    offsets = np.arange(n_tables).reshape(*leading, 1) * size
    counts = np.bincount((offsets + cells + predictions).ravel(), minlength=n_tables * size)
    return counts.reshape(*leading, *shape)


def class_scores(counts: Ints) -> tuple[Floats, Floats, Floats]:
    """Precision, recall and F1 per class, each (..., n_classes); 0 where undefined."""
    hits = np.diagonal(counts, axis1=-2, axis2=-1)
    true, predicted = counts.sum(axis=-1), counts.sum(axis=-2)
    return (
        hits / np.maximum(predicted, 1),
        hits / np.maximum(true, 1),
        2 * hits / np.maximum(true + predicted, 1),
    )
