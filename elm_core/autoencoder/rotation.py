"""Random orthonormal projections, applied without forming them."""

import numpy as np
from scipy.fft import dct

from elm_core.arrays import Floats
from elm_core.linalg import chunks

ROUNDS = 2


def rotate(X: Floats, n_hidden: int, key: tuple[int, ...]) -> Floats:
    """XA for a random A (n_features, n_hidden) with orthonormal columns, or rows if it is wide.

    A is cut from a product of random sign flips, cosine transforms and permutations. That is
    orthogonal to rounding error and needs no QR factorisation. Up to n_features, a narrow A is a
    prefix of a wide one.
    """
    size = max(X.shape[1], n_hidden)
    words = np.random.PCG64(key).random_raw((ROUNDS, 2, size))
    signs = np.where(words[:, 0] & 1, 1, -1).astype(X.dtype)
    orders = list(np.argsort(words[:, 1], kind="stable"))
    orders[-1] = orders[-1][:n_hidden]
    rotated = np.empty((len(X), n_hidden), X.dtype)
    for rows in chunks(len(X), size):
        part = np.pad(X[rows], ((0, 0), (0, size - X.shape[1])))
        for flips, order in zip(signs, orders, strict=True):
            part *= flips
            part = dct(part, norm="ortho", overwrite_x=True).take(order, axis=1)
        rotated[rows] = part
    return rotated
