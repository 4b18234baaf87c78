"""The parts of P = (HH' + I/C)^-1 that the hold-out identities read, for each C.

The identities give the same answer for any multiple of P, and they read only PT, the diagonal
blocks of the groups, and the rows of the held groups. Those rows come last, which makes them the
cheap part of a triangular inverse.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from elm_core import linalg
from elm_core.arrays import Floats
from elm_core.design import Design, Kernel
from elm_core.ridge import System

# From this many values of C, one eigendecomposition of a kernel beats a factorisation for each.
SPECTRAL_KERNEL = 16
# Below this many rows float32 saves too little time to be worth its rounding errors.
FLOAT32_ROWS = 1000
# Float32 keeps scores to about 1e-4 while rounding errors grow by no more than this.
FLOAT32_GROWTH = 3e3


@dataclass(frozen=True)
class Inverse:
    """`PT` is (n_samples, n_outputs), and `blocks` has P_gg for each group that was asked for.

    `sign * rows` are P's rows from the first held row on, of which only the entries left of the
    diagonal blocks are valid. They are overwritten for the next C.
    """

    PT: Floats
    blocks: Sequence[Floats]
    rows: Floats
    sign: int = 1


def prefers_spectrum(n_Cs: int, n_wanted: int, n_hidden: int) -> bool:
    """Whether one eigendecomposition of H'H whitens so many rows faster than a factorisation for
    each C. The numbers are measured times, in units of n_hidden cubed."""
    rows = n_wanted / n_hidden
    return n_Cs * (1.2 + 0.6 * rows) > 10 + 1.2 * rows


def inverses(
    design: Design,
    T: Floats,
    groups: Sequence[slice],
    Cs: Sequence[float],
    first_held: int,
    whole: System | None = None,
) -> Iterator[tuple[int, Inverse]]:
    """The position and the inverse of each C at which the system is not singular.

    For units, `whole` can give H'H and H'T, which may then include rows that the design lacks.
    """
    if isinstance(design, Kernel) and len(Cs) < SPECTRAL_KERNEL:
        return _by_triangles(design.matrix, T, groups, Cs, first_held)
    may_round = design.matrix.dtype == np.float32 and len(T) >= FLOAT32_ROWS
    return _by_roots(design, T, groups, Cs, first_held, whole, may_round)


def _by_triangles(
    kernel: Floats, T: Floats, groups: Sequence[slice], Cs: Sequence[float], first_held: int
) -> Iterator[tuple[int, Inverse]]:
    """With HH' + I/C = LL' and F = L^-1, P is F'F. F is lower triangular, so P's last rows and
    last blocks need only F's last rows."""
    size = np.linalg.norm(kernel) if len(kernel) >= FLOAT32_ROWS else np.inf
    start = groups[0].start
    for position, C in enumerate(Cs):
        # No eigenvalue is above `size` or below 1/C, which bounds the condition number.
        dtype = np.float32 if size * C < FLOAT32_GROWTH else np.float64
        try:
            F = linalg.cholesky(kernel, 1 / C, dtype)
        except np.linalg.LinAlgError:
            continue
        PT = linalg.solve_factored(F, T)
        linalg.invert_triangle(F[start:, start:])
        blocks = [F[g.start :, g].T @ F[g.start :, g] for g in groups]
        if first_held == 0:
            rows = linalg.triangle_gram(F)
        elif first_held < len(F):
            rows = linalg.times_triangle(F[first_held:, first_held:], F[first_held:], True)
        else:
            rows = F[:0]
        yield position, Inverse(PT, blocks, rows)


def _by_roots(
    design: Design,
    T: Floats,
    groups: Sequence[slice],
    Cs: Sequence[float],
    first_held: int,
    whole: System | None,
    may_round: bool,
) -> Iterator[tuple[int, Inverse]]:
    """P is ZZ' for a kernel. For units, Woodbury's identity gives P/C = I - ZZ', where
    ZZ' = H (H'H + I/C)^-1 H', so that only a matrix of n_hidden x n_hidden is inverted."""
    start, H = groups[0].start, design.matrix
    if isinstance(design, Kernel):
        sign, roots = 1, _kernel_roots(H, T, Cs, start)
    else:
        whole = whole or System.primal(H, T)
        sign, roots = -1, _unit_roots(H[start:], whole, Cs, may_round)
    rows, held, inexact = np.empty((0, 0)), first_held - start, []
    for position, Z, ZT in roots:
        PT = np.zeros(T.shape, Z.dtype)
        PT[start:] = Z @ ZT.astype(Z.dtype)
        blocks = [part @ part.T for part in (Z[g.start - start : g.stop - start] for g in groups)]
        if sign < 0:
            PT = (T - PT).astype(Z.dtype)
            for block in blocks:
                np.negative(block, out=block)
                block.flat[:: len(block) + 1] += 1
            # Where a group alone decides some direction, I - ZZ' cancels to almost nothing.
            if Z.dtype == np.float32 and not all(
                linalg.exceeds(b, 1 / FLOAT32_GROWTH) for b in blocks
            ):
                inexact.append(position)
                continue
        if held < len(Z):
            if (rows.dtype, rows.shape) != (Z.dtype, shape := (len(Z) - held, len(Z))):
                rows = np.empty(shape, Z.dtype)
            np.matmul(Z[held:], Z[:held].T, out=rows[:, :held])
            np.matmul(Z[held:], Z[held:].T, out=rows[:, held:])
        yield position, Inverse(PT, blocks, rows, sign)
    if inexact:
        again = _by_roots(design, T, groups, [Cs[at] for at in inexact], first_held, whole, False)
        yield from ((inexact[at], inverse) for at, inverse in again)


def _spectrum(symmetric: Floats, Cs: Sequence[float]) -> tuple[Floats, dict[int, Floats]]:
    """Eigenvectors V and, by the position of each usable C, the s for which the inverse of
    symmetric + I/C is V diag(s)^2 V'."""
    values, vectors = linalg.eigh(symmetric)
    floor = linalg.SMALLEST_PIVOT * symmetric.diagonal().max()
    usable = {at: (values + 1 / C) ** -0.5 for at, C in enumerate(Cs) if values[0] + 1 / C > floor}
    return vectors, usable


def _kernel_roots(
    kernel: Floats, T: Floats, Cs: Sequence[float], start: int
) -> Iterator[tuple[int, Floats, Floats]]:
    """For each C: its position, Z from row `start` on, and Z'T over all rows."""
    vectors, scales = _spectrum(kernel, Cs)
    projected = vectors.T @ T
    for position, scale in scales.items():
        yield position, vectors[start:] * scale, projected * scale[:, None]


def _unit_roots(
    wanted: Floats, whole: System, Cs: Sequence[float], may_round: bool
) -> Iterator[tuple[int, Floats, Floats]]:
    HH, HT = whole.matrix, whole.right
    length = np.sqrt(HH.trace() / len(HH))

    def precision(largest_scale: float) -> type:
        """Whitening stretches the weakest direction, and its rounding errors with it."""
        is_safe = may_round and length * largest_scale < linalg.FLOAT32_MAGNIFICATION
        return np.float32 if is_safe else np.float64

    if not prefers_spectrum(len(Cs), len(wanted), len(HH)):
        for position, C in enumerate(Cs):
            with suppress(np.linalg.LinAlgError):
                F = linalg.invert_triangle(linalg.cholesky(HH, 1 / C))
                dtype = precision(np.sqrt(np.einsum("ij,ij->i", F, F).max()))
                Z = linalg.times_triangle(F.astype(dtype), wanted.astype(dtype, copy=False).T).T
                yield position, Z, F @ HT
        return
    vectors, scales = _spectrum(HH, Cs)
    dtype = precision(max((scale[0] for scale in scales.values()), default=0))
    rotated: Floats = wanted.astype(dtype, copy=False) @ vectors.astype(dtype, copy=False)
    Z, projected = np.empty_like(rotated), vectors.T @ HT
    for position, scale in scales.items():
        np.multiply(rotated, scale.astype(dtype), out=Z)
        yield position, Z, projected * scale[:, None]
