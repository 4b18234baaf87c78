"""The papers' equations as they stand, in float64, refitted from nothing every time."""

import numpy as np

from elm_core.autoencoder import BIAS_RANGE
from elm_core.autoencoder.rotation import rotate
from elm_core.folds import merge_groups
from elm_core.random_layer import BLOCK, uniform

ACTIVATIONS = {
    "tanh": np.tanh,
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "relu": lambda z: np.maximum(z, 0),
}


def ridge(H, T, C, weights=None):
    weighted = H.T if weights is None else H.T * weights
    return np.linalg.solve(weighted @ H + np.eye(H.shape[1]) / C, weighted @ T)


def targets(labels, classes):
    return np.where(labels[:, None] == classes, 1.0, -1.0)


def class_weights(labels):
    return np.array([len(labels) / len(set(labels)) / np.sum(labels == label) for label in labels])


def predict(H, labels, train, test, C, weights=None):
    classes = np.unique(labels[train])
    B = ridge(
        H[train], targets(labels[train], classes), C, None if weights is None else weights[train]
    )
    return classes[(H[test] @ B).argmax(axis=1)]


def scores(labels, predicted):
    """WA, UA and F1 over the classes among the labels."""
    recalls, f1s = [], []
    for label in np.unique(labels):
        hits = np.sum((labels == label) & (predicted == label))
        recalls.append(hits / np.sum(labels == label))
        f1s.append(2 * hits / (np.sum(labels == label) + np.sum(predicted == label)))
    return np.mean(labels == predicted), np.mean(recalls), np.mean(f1s)


def nested(hidden_for, labels, folds, C, balanced=False, pairs=True):
    """Held-out predictions of the tested rows, and each fold's inner scores.

    `hidden_for(rows)` fits the label-free stages on some rows. Without `pairs`, or with class
    weights, an inner fit leaves out the whole block and one of nine sets of the other folds.
    """

    def weights_from(rows):
        sizes = np.bincount(labels[rows], minlength=labels.max() + 1)
        each = np.where(sizes, rows.sum() / np.count_nonzero(sizes) / np.maximum(sizes, 1), 1)
        return each[labels] if balanced else None

    predictions, guesses = np.full(len(labels), -1), np.full((folds.count, len(labels)), -1)
    for block in folds.blocks:
        groups = block.groups
        outside = (groups >= 0) & ~np.isin(groups, block.held)
        H, sets = hidden_for(outside), np.full(len(labels), -1)
        sets[outside] = merge_groups(groups[outside], 9)
        for held in block.held:
            own, rest = groups == held, (groups >= 0) & (groups != held)
            alone = predict(H, labels, rest, own, C, weights_from(outside))
            (predictions if block.informs is None else guesses[block.informs])[own] = alone
            for fold in set(range(folds.count) if block.crossed else ()) - {held}:
                train = rest & (groups != fold)
                if balanced or not pairs:
                    train = outside & (sets != sets[groups == fold][0])
                guesses[fold, own] = predict(H, labels, train, own, C, weights_from(train))
    inner = [
        scores(labels[own >= 0], own[own >= 0]) if own.max() >= 0 else [np.nan] * 3
        for own in guesses
    ]
    return predictions[folds.outer >= 0], np.array(inner)


def random_layer(X, n_hidden, activation, seed, gain=1):
    size = (X.shape[1] + 1) * BLOCK
    blocks = [uniform((seed, b), size).reshape(-1, BLOCK) for b in range(n_hidden // BLOCK + 1)]
    weights = np.hstack(blocks)[:, :n_hidden]
    W, b = weights[1:], weights[0]
    return ACTIVATIONS[activation](gain * X @ W + b)


def kernel_units(X, kernel, gamma=1, degree=1):
    """Units whose inner products are scikit-learn's kernel."""
    from sklearn.metrics.pairwise import pairwise_kernels

    settings = {"gamma": gamma / X.shape[1], "degree": degree, "coef0": 1}
    K = pairwise_kernels(X.astype(float), metric=kernel, filter_params=True, **settings)
    values, vectors = np.linalg.eigh(K / X.shape[1] if kernel == "linear" else K)
    return vectors * np.sqrt(np.maximum(values, 0))


def autoencoder(X, train, widths, activation, seed, decoder_C=None):
    f, X = ACTIVATIONS[activation], X.astype(float)
    for depth, width in enumerate(widths):
        A = rotate(np.eye(X.shape[1]), width, (seed, depth, 1))
        H = f(X[train] @ A + 2 * BIAS_RANGE * uniform((seed, depth, 2), width))
        if decoder_C is None:
            U, singular, Vt = np.linalg.svd(H.T @ X[train], full_matrices=False)
            keep = singular > 1e-7 * singular[0]
            B = U[:, keep] @ Vt[keep]
        else:
            B = ridge(H, X[train], decoder_C)
        X = f(X @ B.T)
    return X


def corpus(seed, n_speakers=5, per_speaker=14, n_features=30, n_classes=3, rank=None, signal=0.6):
    """Shuffled rows of unequal speakers: X, labels, speakers."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(per_speaker - 2, per_speaker + 3, n_speakers)
    speakers = np.repeat(np.arange(n_speakers), sizes)
    labels = np.concatenate([rng.permutation(np.arange(size) % n_classes) for size in sizes])
    latent = rank or n_features
    X = (
        rng.normal(size=(len(labels), latent))
        + signal * rng.normal(size=(n_classes, latent))[labels]
    )
    if rank:
        X = X @ rng.normal(size=(rank, n_features)) / np.sqrt(rank)
    order = rng.permutation(len(labels))
    return X[order], labels[order], speakers[order]
