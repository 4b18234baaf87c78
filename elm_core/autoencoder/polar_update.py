"""Every fold's Procrustes decoder from one eigendecomposition, where folds are small.

Holding out g rows changes S = Y'H by rank g, and A = SS' by rank 2g. A^(-1/2) is a weighted sum of
a few (A + shift)^-1, to within float32's rounding, and Woodbury's identity updates each of those.
"""

import numpy as np
from scipy.special import ellipj, ellipkm1

from elm_core.arrays import Floats, Mask
from elm_core.linalg import eigh, gram, safe_dtype

# An update costs as much as the eigendecomposition when a side has about ten times g.
SIDE_PER_HELD_OUT_ROW = 20
RELATIVE_ERROR = 2e-8
# The sum must reach this far below the largest eigenvalue, and can reach no further than that.
SHALLOWEST, DEEPEST = 1e-8, 1e-13
# A singular value that the sum misses by more than this sends the fold the plain way.
MAX_DEFECT = 1e-3


def pays_to_update(n_samples: int, n_features: int, n_hidden: int, n_folds: int) -> bool:
    side = min(n_samples, n_hidden)
    return n_samples < n_features and side * n_folds >= SIDE_PER_HELD_OUT_ROW * n_samples


class UpdatedDecoder:
    """For all rows' coordinates Y (n_samples, rank) and random units H (n_samples, n_hidden)."""

    def __init__(self, Y: Floats, H: Floats) -> None:
        self._dtype, self._is_wide = H.dtype, H.shape[1] >= Y.shape[1]
        # A is formed on the smaller side, and all that follows is in its eigenvectors' basis.
        small, self._large = (Y, H) if self._is_wide else (H, Y)
        S = small.T.astype(np.float64, copy=False) @ self._large
        self._values, vectors = eigh(gram(S))
        self._small, self._S = small @ vectors, vectors.T @ S
        if not self._is_wide:
            self._YS, self._back = Y @ self._S.T, vectors.T.astype(H.dtype)

    def preactivation(self, train: Mask) -> Floats | None:
        """XB' for all rows, or None if the update would be slow or inexact."""
        high = 2 * self._values[-1]
        low = min(self._values[0] / 16, SHALLOWEST * high)
        a, rows = self._small[~train].T, self._large[~train].astype(np.float64)
        if not low > DEEPEST * high or 4 * len(rows) > len(a):
            return None
        S = self._S - a @ rows
        try:
            root = _updated_root(self._values, a, (self._S + S) @ rows.T / 2, low, high)
        except np.linalg.LinAlgError:
            return None
        if not _defect(root, S) < MAX_DEFECT:
            return None
        dtype = safe_dtype(root, S, self._dtype)
        left = self._small if self._is_wide else self._YS - (self._large @ rows.T) @ a.T
        right: Floats = S if self._is_wide else self._back
        left, root, right = (matrix.astype(dtype, copy=False) for matrix in (left, root, right))
        return np.asarray(left @ root @ right, self._dtype)


def inverse_root_terms(low: float, high: float) -> tuple[Floats, Floats]:
    """Weights and shifts for which sum(weights / (x + shifts)) is x^(-1/2) from low to high.

    It is the midpoint rule on 2/pi times the integral of 1 / (x + t^2), with t = sqrt(low) sc(u).
    """
    ratio = 1 - (1 - low / high)  # as the elliptic functions will see it
    low, period = ratio * high, ellipkm1(ratio)
    half = int(np.ceil(np.log(4 / RELATIVE_ERROR) * period / (2 * np.pi**2)))
    step = period / (2 * half)
    sn, cn, dn, _ = ellipj((np.arange(half) + 0.5) * step, 1 - ratio)
    weights, shifts = 2 / np.pi * step * np.sqrt(low) * dn / cn**2, low * (sn / cn) ** 2
    # The upper half mirrors the lower, and SciPy is inexact there.
    mirrored = weights * np.sqrt(low * high) / shifts, low * high / shifts
    return np.concatenate([weights, mirrored[0]]), np.concatenate([shifts, mirrored[1]])


def _updated_root(values: Floats, a: Floats, c: Floats, low: float, high: float) -> Floats:
    """(diag(values) - ac' - ca')^(-1/2), on the directions with eigenvalues from low to high."""
    weights, shifts = inverse_root_terms(low, high)
    swap = np.roll(np.eye(2 * a.shape[1]), a.shape[1], axis=0)
    added, subtracted = [], []
    for weight, shift in zip(weights, shifts, strict=True):
        scale = (values + shift)[:, None] ** -0.5
        first, second = scale * a, scale * c
        balance = np.sqrt((np.linalg.norm(second) or 1) / (np.linalg.norm(first) or 1))
        both = np.hstack([first * balance, second / balance])
        core, vectors = eigh(swap - both.T @ both)
        columns = scale * (both @ (vectors * np.sqrt(weight / np.abs(core))))
        added.append(columns[:, core > 0])
        subtracted.append(columns[:, core < 0])
    root = gram(np.hstack(added))
    root -= gram(np.hstack(subtracted))
    np.einsum("ii->i", root)[:] += (weights / (values[:, None] + shifts)).sum(axis=1)
    return root


def _defect(root: Floats, S: Floats) -> float:
    """About how far the worst singular value of root @ S lies from both 0 and 1."""
    probes = root @ (S @ np.random.default_rng(0).normal(size=(S.shape[1], 8)))
    again = root @ (S @ (S.T @ (root @ probes)))
    return float(np.linalg.norm(again - probes, axis=0).max())
