"""Fitting a ridge read-out: min |B|^2 + C sum_i w_i |t_i - h_i B|^2.

With fewer units than rows, B = (H'H + I/C)^-1 H'T. Otherwise B = H'A, with the dual coefficients
A = (HH' + I/C)^-1 T. Weights are the same problem on rows multiplied by their square roots.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from elm_core.arrays import Floats, Ints
from elm_core.design import Kernel, Units
from elm_core.linalg import cholesky, chunks, gram, product, solve, solve_factored

# A wide layer with more values than this is computed twice and never held whole.
MAX_KEPT_VALUES = 1 << 27
# The error left after a correction is about the square of its relative size.
MAX_CORRECTION = 3e-3
RESIDUAL_ROWS = 512


@dataclass(frozen=True)
class System:
    """The equations (matrix + I/C) solution = right, on either side."""

    matrix: Floats
    right: Floats

    @classmethod
    def primal(cls, H: Floats, T: Floats, weights: Floats | None = None) -> "System":
        """H'H and H'T. They are sums over rows, so rows can be taken out by subtracting."""
        if weights is not None:
            H, T = Units(H).scaled(np.sqrt(weights)).matrix, T * np.sqrt(weights)[:, None]
        return cls(gram(H.T), product(H.T, T))

    @classmethod
    def of_rows(cls, H: Floats, T: Floats, rows: Ints) -> "System":
        """`primal` for some rows, without a copy of them all."""
        parts = (rows[part] for part in chunks(len(rows), H.shape[1]))
        return reduce(add, (cls.primal(H[part], T[part]) for part in parts))

    def __add__(self, other: "System") -> "System":
        return System(self.matrix + other.matrix, self.right + other.right)

    def __sub__(self, other: "System") -> "System":
        return System(self.matrix - other.matrix, self.right - other.right)

    def solution(self, C: float) -> Floats:
        """Raises LinAlgError if the system is singular."""
        return solve(self.matrix, self.right, 1 / C)

    def solutions(self, Cs: Sequence[float]) -> Floats:
        """(n_Cs, side, n_outputs), with NaN where the system is singular."""
        solutions = np.full((len(Cs), *self.right.shape), np.nan)
        for position, C in enumerate(Cs):
            with suppress(np.linalg.LinAlgError):
                solutions[position] = self.solution(C)
        return solutions


def dual_system(kernel: Floats, T: Floats, weights: Floats | None) -> tuple[System, Floats]:
    """The system, and the column by which its solution is multiplied to give A."""
    if weights is None:
        return System(kernel, T), np.ones((len(T), 1))
    scale = np.sqrt(weights)
    return System(Kernel(kernel).scaled(scale).matrix, T * scale[:, None]), scale[:, None]


def fit_dual(kernel: Floats, T: Floats, C: float, weights: Floats | None = None) -> Floats:
    """A (n_samples, n_outputs) for the kernel HH'."""
    system, scale = dual_system(kernel, T, weights)
    return scale * system.solution(C)


def fit_readout(H: Floats, T: Floats, C: float, weights: Floats | None = None) -> Floats:
    """B (n_hidden, n_outputs) for H (n_samples, n_hidden) and T (n_samples, n_outputs)."""
    if H.shape[1] >= len(H):
        return product(H.T, fit_dual(gram(H), T, C, weights))
    if H.dtype == np.float32 and weights is None:
        with suppress(np.linalg.LinAlgError):
            return _fit_in_float32(H, T.astype(np.float32), C)
    return System.primal(H, T, weights).solution(C)


def _fit_in_float32(H: Floats, T: Floats, C: float) -> Floats:
    """Solve with a float32 H'H, then correct by the residual, which also measures the error."""
    factor = cholesky(H.T @ H, 1 / C, np.float32)
    B = solve_factored(factor, H.T @ T)
    residual = -B / C
    # A stretch of rows is still in the processor's cache for its second product.
    for start in range(0, len(H), RESIDUAL_ROWS):
        rows = slice(start, start + RESIDUAL_ROWS)
        residual += H[rows].T @ (T[rows] - H[rows] @ B)
    correction = solve_factored(factor, residual)
    if not np.linalg.norm(correction) <= MAX_CORRECTION * np.linalg.norm(B):
        raise np.linalg.LinAlgError("H is too ill-conditioned for float32.")
    return np.asarray(B, np.float64) + correction


def fit_readout_in_pieces(
    pieces: Callable[[], Iterable[Floats]],
    n_hidden: int,
    T: Floats,
    C: float,
    weights: Floats | None = None,
) -> Floats:
    """`fit_readout` for an H that `pieces()` yields from left to right."""
    if n_hidden < len(T) or n_hidden * len(T) <= MAX_KEPT_VALUES:
        whole = list(pieces())
        return fit_readout(whole[0] if len(whole) == 1 else np.hstack(whole), T, C, weights)
    kernel = np.zeros((len(T), len(T)))
    for piece in pieces():
        kernel += gram(piece)
    coefficients = fit_dual(kernel, T, C, weights)
    return np.concatenate([piece.T @ coefficients for piece in pieces()])
