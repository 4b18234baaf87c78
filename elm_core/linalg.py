"""The project's calls into LAPACK, and matrix products in bounded memory."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import blas, lapack, solve_triangular

from elm_core.arrays import Floats, Ints

# Float64 copies of float32 data are made this many values at a time.
CHUNK_VALUES = 1 << 23
# A pivot this far below the diagonal is rounding error, and so is any answer built on it.
SMALLEST_PIVOT = 1e-13
# A product runs in float32 only while it magnifies rounding errors less than this.
FLOAT32_MAGNIFICATION = 300
# Above this side, halving a triangle and multiplying is faster than LAPACK's own inversion.
SMALL_TRIANGLE = 64
# Rows that are copied at a time, so that they stay in the processor's cache.
STRIP = 32


def chunks(n_rows: int, n_columns: int) -> Iterator[slice]:
    step = max(CHUNK_VALUES // max(n_columns, 1), 256)
    return (slice(start, start + step) for start in range(0, max(n_rows, 1), step))


def gram(matrix: Floats) -> Floats:
    """matrix @ matrix.T in float64, without a float64 copy of the whole."""
    total = None
    for columns in chunks(matrix.shape[1], len(matrix)):
        part = matrix[:, columns].astype(np.float64, copy=False)
        if total is None:
            total = part @ part.T
        else:
            total += part @ part.T
    assert total is not None
    return total


def add_gram(total: Floats, matrix: Floats) -> None:
    """Add matrix @ matrix.T to the upper triangle of a C-contiguous float64 `total`, in place.

    For a narrow matrix, a temporary of the total's size would cost more than the arithmetic.
    """
    blas.dsyrk(1.0, matrix.T, 1.0, total.T, trans=True, lower=True, overwrite_c=True)


def mirrored(upper: Floats) -> Floats:
    """Copy the upper triangle over the lower one, in strips that fit the processor's cache."""
    for start in range(0, len(upper), STRIP):
        strip = slice(start, stop := start + STRIP)
        upper[stop:, strip] = upper[strip, stop:].T
        upper[strip, strip] = np.triu(upper[strip, strip]) + np.triu(upper[strip, strip], 1).T
    return upper


def product(large: Floats, small: Floats) -> Floats:
    """large @ small in float64, without a float64 copy of the whole."""
    if large.size <= CHUNK_VALUES:
        return large @ small
    return np.concatenate([large[rows] @ small for rows in chunks(*large.shape)])


def submatrix(matrix: Floats, rows: Ints, columns: Ints) -> Floats:
    """matrix[np.ix_(rows, columns)], faster, in strips that fit the processor's cache."""
    taken = np.empty((len(rows), len(columns)), matrix.dtype)
    for start in range(0, len(rows), STRIP):
        strip = slice(start, start + STRIP)
        matrix[rows[strip]].take(columns, axis=1, out=taken[strip], mode="clip")
    return taken


def safe_dtype(left: Floats, right: Floats, wanted: DTypeLike) -> DTypeLike:
    """For left @ right, which is orthonormal: float64 if its terms far exceed their sum."""
    squares = np.einsum("ij,ij->j", left, left) * np.einsum("ij,ij->i", right, right)
    return wanted if squares.mean() < FLOAT32_MAGNIFICATION**2 else np.float64


def _routine(library: Any, name: str, matrix: Floats) -> Any:
    return getattr(library, ("s" if matrix.dtype == np.float32 else "d") + name)


def cholesky(symmetric: Floats, penalty: float = 0.0, dtype: DTypeLike = np.float64) -> Floats:
    """The lower factor of symmetric + penalty I. Raises LinAlgError if that is singular."""
    shifted = symmetric.T.astype(dtype, order="F")
    diagonal = np.einsum("ii->i", shifted)
    diagonal += penalty
    largest = diagonal.max()
    factor, info = _routine(lapack, "potrf", shifted)(shifted, lower=True, overwrite_a=True)
    if info or not factor.diagonal().min() ** 2 > SMALLEST_PIVOT * largest:
        raise np.linalg.LinAlgError("The system is singular to working precision. Lower C.")
    return np.asarray(factor)


def pivoted_cholesky(symmetric: Floats, zero: float) -> tuple[Floats, Ints]:
    """L (n, rank) and an order of the rows in which symmetric = LL'. Overwrites its argument.

    Pivots below the share `zero` of the largest end the factorisation.
    """
    tolerance = zero * symmetric.diagonal().max()
    factor, order, rank, _ = lapack.dpstrf(symmetric.T, tol=tolerance, lower=True, overwrite_a=True)
    return np.tril(factor[:, :rank]), order - 1


def solve_factored(factor: Floats, right: Floats) -> Floats:
    """(LL')^-1 right, for the lower triangle L."""
    return np.asarray(_routine(lapack, "potrs", factor)(factor, right, lower=True)[0])


def solve_triangle(triangle: Floats, right: Floats, transposed: bool = False) -> Floats:
    return np.asarray(solve_triangular(triangle, right, lower=True, trans=int(transposed)))


def solve(symmetric: Floats, right: Floats, penalty: float = 0.0) -> Floats:
    """(symmetric + penalty I)^-1 right."""
    return solve_factored(cholesky(symmetric, penalty), right)


def solve_block(block: Floats, right: Floats) -> Floats:
    """`solve` for the many small blocks of a hold-out: NaN, not an error, if one is singular."""
    _, solution, info = _routine(lapack, "posv", block)(block.T, right, lower=True)
    return np.full_like(right, np.nan) if info else solution


def downdated_solver(like: Floats) -> Callable[[Floats, Floats, Floats], Floats]:
    """`solve_block(block - W @ W.T, right)` as a function of the three, for arrays of this type.

    It runs for every pair of speakers, so it looks up its routines once and copies only the block.
    """
    downdate, solve = _routine(blas, "syrk", like), _routine(lapack, "posv", like)

    def solved(block: Floats, W: Floats, right: Floats) -> Floats:
        lower = downdate(-1.0, W.T, 1.0, block.T, trans=True, lower=True)
        _, solution, info = solve(lower, right, lower=True, overwrite_a=True)
        return np.full_like(right, np.nan) if info else solution

    return solved


def exceeds(block: Floats, floor: float) -> bool:
    """Whether every eigenvalue of a small symmetric block is above the floor."""
    shifted = block.copy()
    shifted.flat[:: len(block) + 1] -= floor
    return not _routine(lapack, "potrf", block)(shifted.T, lower=True, overwrite_a=True)[1]


def inverse_root(block: Floats) -> Floats:
    """L^-1 for a small block = LL', or NaN if it is singular."""
    factor, info = _routine(lapack, "potrf", block)(block.T, lower=True)
    return np.full_like(block, np.nan) if info else invert_triangle(factor)


def times_triangle(triangle: Floats, right: Floats, transposed: bool = False) -> Floats:
    """triangle @ right for a lower triangle, in half the time of a general product."""
    multiply = _routine(blas, "trmm", right)
    return np.asarray(multiply(1.0, triangle, right, lower=True, trans_a=transposed))


def invert_triangle(triangle: Floats) -> Floats:
    """Overwrite a lower triangle with its inverse: [A 0; B D] becomes [A' 0; -D'BA' D'], where A'
    and D' are the inverses of A and D."""
    if len(triangle) <= SMALL_TRIANGLE:
        triangle[:] = _routine(lapack, "trtri", triangle)(triangle, lower=True)[0]
        return triangle
    half, multiply = len(triangle) // 2, _routine(blas, "trmm", triangle)
    top, bottom = invert_triangle(triangle[:half, :half]), invert_triangle(triangle[half:, half:])
    corner = multiply(-1.0, top, triangle[half:, :half], side=1, lower=True)
    triangle[half:, :half] = multiply(1.0, bottom, corner, lower=True, overwrite_b=True)
    return triangle


def triangle_gram(triangle: Floats) -> Floats:
    """triangle' triangle for a lower triangle. Only the result's lower triangle is filled."""
    return np.asarray(_routine(lapack, "lauum", triangle)(triangle, lower=True)[0])


def eigh(symmetric: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues in rising order, and eigenvectors as columns."""
    values, vectors, info = lapack.dsyevd(symmetric.T, lower=True)
    if info:
        raise np.linalg.LinAlgError("The eigendecomposition did not converge.")
    return values, vectors
