"""One fit and prediction by each peer. All take (X, labels, train mask, widths)."""

import contextlib
import io
import warnings
from typing import Any

import numpy as np

C = 100.0


def textbook(X: Any, labels: Any, train: Any, widths: tuple[int, ...]) -> Any:
    """The ELM auto-encoder as the paper writes it: QR, dense SVD, solve."""
    rng, X = np.random.default_rng(0), X.astype(np.float64)
    for width in widths:
        d = X.shape[1]
        A = np.linalg.qr(rng.normal(size=(max(d, width), min(d, width))))[0]
        H = np.tanh(X[train] @ (A if width <= d else A.T) + rng.uniform(-0.1, 0.1, width))
        # LAPACK is faster on the tall one of a matrix and its transpose.
        U, _, Vt = np.linalg.svd(
            X[train].T @ H if width <= d else H.T @ X[train], full_matrices=False
        )
        X = np.tanh(X @ (U @ Vt if width <= d else (U @ Vt).T))
    H, T = X[train], 2 * np.eye(labels.max() + 1)[labels[train]] - 1
    if len(H) > H.shape[1]:
        B = np.linalg.solve(H.T @ H + np.eye(H.shape[1]) / C, H.T @ T)
    else:
        B = H.T @ np.linalg.solve(H @ H.T + np.eye(len(H)) / C, T)
    return (X[~train] @ B).argmax(axis=1)


def hpelm(X: Any, labels: Any, train: Any, widths: tuple[int, ...]) -> Any:
    from hpelm import ELM

    T = np.eye(labels.max() + 1, dtype=np.float32)[labels[train]]
    with contextlib.redirect_stdout(io.StringIO()):
        model = ELM(X.shape[1], T.shape[1], precision="single", norm=1 / C, batch=5000)
        model.add_neurons(widths[0], "tanh")
        model.train(X[train], T, "c")
        return model.predict(X[~train]).argmax(axis=1)


def _pyrcn(width: int) -> Any:
    from pyrcn.extreme_learning_machine import ELMClassifier

    warnings.simplefilter("ignore")
    return ELMClassifier(hidden_layer_size=width, alpha=1 / C, input_scaling=0.5, bias_scaling=0.5)


def pyrcn(X: Any, labels: Any, train: Any, widths: tuple[int, ...]) -> Any:
    return _pyrcn(widths[0]).fit(X[train], labels[train]).predict(X[~train])


def pyrcn_grid_search(X: Any, labels: Any, train: Any, widths: tuple[int, ...]) -> None:
    from sklearn.model_selection import GridSearchCV

    split = [(np.flatnonzero(train), np.flatnonzero(~train))]
    search = GridSearchCV(
        _pyrcn(widths[0]), {"alpha": [1 / C]}, cv=split, refit=False, error_score="raise"
    )
    search.fit(X, labels)


def elm_sweeps(X: Any, labels: Any, train: Any, widths: tuple[int, ...]) -> Any:
    from elm_core.estimators import ELMClassifier

    return ELMClassifier(widths[0], C=C).fit(X[train], labels[train]).predict(X[~train])
