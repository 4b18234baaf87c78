"""The plain ELM's hidden layer, f(XW + b), in blocks of units.

Each block has its own random stream. So a narrow layer is a prefix of a wide one, W is never in
memory whole, and a seed is all that a saved model needs.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from elm_core.activations import ACTIVATIONS
from elm_core.arrays import Floats, Ints
from elm_core.design import Design, Kernel, Units, prefers_kernel
from elm_core.linalg import add_gram, mirrored

BLOCK = 256
PIECE_VALUES = 1 << 26


def uniform(key: tuple[int, ...], count: int, dtype: DTypeLike = np.float64) -> Floats:
    """Values uniform on (-0.5, 0.5), at 16 bits each."""
    return _centred(_integers(key, count).astype(dtype))


def _integers(key: tuple[int, ...], count: int) -> Ints:
    """NumPy keeps PCG64's raw stream the same in every version, unlike its distributions."""
    words = np.random.PCG64(key).random_raw(-(-count // 4)).astype("<u8", copy=False)
    return np.asarray(words.view("<i2")[:count])


def _centred(values: Floats) -> Floats:
    values += 0.5
    values *= 2.0**-16
    return values


@lru_cache(maxsize=4)  # a small model's predictions need not draw its weights again
def _block(seed: int, block: int, n_features: int) -> Ints:
    """One block's b in the first row and its W below, (n_features + 1, BLOCK), not yet scaled."""
    return _integers((seed, block), (n_features + 1) * BLOCK).reshape(-1, BLOCK)


def hidden_units(X: Floats, start: int, stop: int, activation: str, seed: int) -> Floats:
    """The columns of H from `start`, which begins a block, to `stop`."""
    blocks = [
        _block(seed, first // BLOCK, X.shape[1])[:, : stop - first]
        for first in range(start, stop, BLOCK)
    ]
    weights = _centred(np.concatenate(blocks, axis=1, dtype=X.dtype))
    units = X @ weights[1:]
    units += weights[0]
    return ACTIVATIONS[activation](units)


def hidden_pieces(X: Floats, n_hidden: int, activation: str, seed: int) -> Iterator[Floats]:
    """H from left to right, in pieces as wide as bounded memory allows."""
    step = BLOCK * max(1, PIECE_VALUES // (BLOCK * sum(X.shape)))
    for start in range(0, n_hidden, step):
        yield hidden_units(X, start, min(start + step, n_hidden), activation, seed)


def random_designs(
    X: Floats, widths: Iterable[int], activation: str, seed: int
) -> Iterator[tuple[int, Design]]:
    """The design of each width in rising order, from one pass over the widest layer.

    A kernel is valid until the next design is drawn.
    """
    pending = sorted(set(widths))
    n_samples = len(X)
    narrow = [width for width in pending if not prefers_kernel(n_samples, width)]
    units = np.empty((n_samples, max(narrow, default=0)), X.dtype)
    kernel = np.zeros((n_samples, n_samples)) if len(narrow) < len(pending) else None
    for start in range(0, pending[-1], BLOCK):
        # Always one whole block, whatever the widths: BLAS may round differently for other shapes.
        stop, summed = start + BLOCK, 0
        block = hidden_units(X, start, stop, activation, seed)
        kept = units[:, start:stop]
        kept[:] = block[:, : kept.shape[1]]
        while pending and pending[0] <= stop:
            width = pending.pop(0)
            if kernel is None or width in narrow:
                yield width, Units(units[:, :width])
            else:
                add_gram(kernel, block[:, summed : width - start])
                summed = width - start
                yield width, Kernel(mirrored(kernel))
        if kernel is not None and pending and summed < BLOCK:
            add_gram(kernel, block[:, summed:])
