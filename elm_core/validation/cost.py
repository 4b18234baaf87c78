"""Estimates of work, in float64 operations at the pace of a large matrix product."""

from typing import NamedTuple

from elm_core.design import prefers_kernel
from elm_core.folds import Block
from elm_core.validation.held_out import MAX_PARTNERS
from elm_core.validation.holdout import prefers_subtraction
from elm_core.validation.inverse import FLOAT32_ROWS, prefers_spectrum
from elm_core.validation.readout import holds_out_pairs

# A call into NumPy takes as long as this many operations, and a pass over an array this many an
# item.
CALL, ITEM = 2.5e5, 100


class Cost(NamedTuple):
    """`setup` is paid once for a run of widths, and `warmup` once for a run of blocks."""

    work: float
    memory: float
    setup: float = 0.0
    warmup: float = 0.0


def eigh_work(n: float) -> float:
    return 8 * n**3 + 3000 * n**2


def cholesky_work(n: float) -> float:
    return 0.4 * n**3 + 250 * n**2 + 6 * CALL


def readout_cost(block: Block, n_hidden: int, n_outputs: int, n_Cs: int, balanced: bool) -> Cost:
    """The cost of `validate_readout`, given its design."""
    N, held, n_held, n = block.n_rows, len(block.rows), len(block.held), n_hidden
    on_kernel = prefers_kernel(len(block.groups), n)
    side = N if on_kernel else n
    memory = 36 * N**2 if on_kernel else 20 * N * n + 48 * n**2
    gram = ITEM * N**2 if on_kernel else N * n**2 + ITEM * N * n
    in_pairs = holds_out_pairs(block, balanced)
    wanted = N if in_pairs else held
    roots = n_Cs * (2 * cholesky_work(n) + wanted * n**2)
    if prefers_spectrum(n_Cs, wanted, n):
        roots = eigh_work(n) + 1.5 * wanted * n**2
    if in_pairs:
        size, pairs = N / block.n_groups, n_held * (block.n_groups - n_held / 2)
        values = n_Cs * block.n_groups * held * n_outputs
        if on_kernel:
            work = n_Cs * (2 * cholesky_work(N) + 0.4 * held**2 * N + N**2 * size)
        elif prefers_subtraction(size, n):
            work, size = 0, n
        else:
            rate = 0.5 if N >= FLOAT32_ROWS else 1
            work = roots + n_Cs * rate * n * (held * (2 * N - held) + N * (2 * size + ITEM))
            memory += 8 * held * N
        work += n_Cs * (pairs * (6 * CALL + 10 * size**3) + 4 * CALL * block.n_groups)
        return Cost(gram + work + 3 * ITEM * values, memory + 32 * values)
    fits = 1 + block.crossed * min(block.n_groups - n_held + 1, MAX_PARTNERS + 1)
    grams = fits if balanced or on_kernel else 1
    work = grams * gram + fits * n_Cs * (cholesky_work(side) + 4 * held * side * n_outputs)
    if n_held > 1 and not on_kernel:
        work += roots + n_Cs * held * n * (held / n_held + ITEM)
    return Cost(work, memory + 32 * n_Cs * fits * held * n_outputs)
