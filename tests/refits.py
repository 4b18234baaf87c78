"""Plain refits of a ridge read-out on fused features, to compare whole sweeps with."""

import numpy as np
import textbook


def standardised(X, fit):
    return (X - X[fit].mean(axis=0)) / X[fit].std(axis=0)


def fused_scores(parts, labels, train, test, C, is_scaled=False, shares=None):
    """Ridge on the mean of the parts' Gram matrices, each at the scale of the mean width."""
    shares = np.full(len(parts), 1 / len(parts)) if shares is None else np.array(shares)
    widths = np.array([part.shape[1] for part in parts])
    scaled = [part if is_scaled else standardised(part, train) for part in parts]
    K = shares @ widths * sum(s * Z @ Z.T / Z.shape[1] for s, Z in zip(shares, scaled, strict=True))
    T = textbook.targets(labels[train], np.unique(labels))
    dual = np.linalg.solve(K[np.ix_(train, train)] + np.eye(train.sum()) / C, T)
    return K[np.ix_(test, train)] @ dual


def ua(labels, scores):
    return textbook.scores(labels, scores.argmax(axis=1))[1]


def rows_of(files):
    """The rows that `feature_table` gave these names."""
    return np.array([int(file[1:6]) for file in files])
