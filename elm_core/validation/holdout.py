"""Exact held-out scores of a ridge read-out, without refitting it.

1. The fit on all rows has the dual coefficients A = PT, where P = (HH' + I/C)^-1.
2. Suppose we knew the scores S_g that a fit without the group g gives to g's rows, and put them in
   T in place of T_g. That fit has no error on them, so it is also the best fit to the new targets.
3. A row without error has a dual coefficient of zero. So (PT)_g - P_gg (T_g - S_g) = 0, and

       T_g - S_g = (P_gg)^-1 (PT)_g.

T_g cancels from S_g, as it must. The group can be any set of rows: for the inner loop it is a pair
of speakers. Groups are slices of rows here, and scores are NaN where a system is singular.
"""

from collections.abc import Sequence

import numpy as np

from elm_core.arrays import Floats, Ints
from elm_core.design import Design, Kernel, Units
from elm_core.linalg import downdated_solver, inverse_root, product, solve_block
from elm_core.ridge import System, dual_system
from elm_core.validation.inverse import Inverse, inverses


def prefers_subtraction(group_size: float, n_hidden: int) -> bool:
    """Whether it is cheaper to take a group out of H'H and solve again, than to solve with P_gg."""
    return 2 * n_hidden <= group_size


def refitted(
    design: Design,
    T: Floats,
    train: Ints,
    test: Ints,
    Cs: Sequence[float],
    weights: Floats | None = None,
) -> Floats:
    """The `test` rows' scores from a plain fit on the `train` rows, (n_Cs, n_test, n_outputs)."""
    if isinstance(design, Units):
        system = System.primal(design.matrix[train], T[train], weights)
        return apply(design.matrix[test], system.solutions(Cs))
    columns = design.matrix.take(train, axis=1)
    system, scale = dual_system(columns[train], T[train], weights)
    return apply(columns[test], scale * system.solutions(Cs))


def apply(H: Floats, readouts: Floats) -> Floats:
    """H (n_samples, n_hidden) times each of (n_readouts, n_hidden, n_outputs), in one product."""
    n_readouts, n_hidden, n_outputs = readouts.shape
    side_by_side = readouts.transpose(1, 0, 2).reshape(n_hidden, -1)
    return product(H, side_by_side).reshape(len(H), n_readouts, n_outputs).transpose(1, 0, 2)


def each_alone(
    design: Design,
    T: Floats,
    held: Sequence[slice],
    Cs: Sequence[float],
    others: System | None = None,
) -> Floats:
    """The scores of the last groups, each from all other rows, (n_Cs, n_held_rows, n_outputs).

    For units, `others` can sum up further rows, which only train.
    """
    scores, H = np.full((len(Cs), *T.shape), np.nan), design.matrix
    whole, large = None, []
    if isinstance(design, Units):
        whole = System.primal(H, T) + others if others else System.primal(H, T)
        large = [g for g in held if prefers_subtraction(g.stop - g.start, H.shape[1])]
        for g in large:
            scores[:, g] = apply(H[g], (whole - System.primal(H[g], T[g])).solutions(Cs))
    if small := [g for g in held if g not in large]:
        for position, inverse in inverses(design, T, small, Cs, len(T), whole):
            for g, block in zip(small, inverse.blocks, strict=True):
                scores[position, g] = T[g] - solve_block(block, inverse.PT[g])
    return scores[:, held[0].start :]


def each_pair(
    design: Design, T: Floats, groups: Sequence[slice], n_held: int, Cs: Sequence[float]
) -> Floats:
    """The scores of the last `n_held` groups, (n_Cs, n_groups, n_held_rows, n_outputs).

    Entry [c, s, i] comes from a fit without the group s and without row i's own group.
    """
    first = len(groups) - n_held
    start = groups[first].start
    scores = np.full((len(Cs), len(groups), len(T) - start, T.shape[1]), np.nan)
    H = design.matrix
    if not isinstance(design, Kernel) and prefers_subtraction(len(H) / len(groups), H.shape[1]):
        _pairs_by_subtraction(H, T, groups, first, Cs, scores)
        return scores
    for position, inverse in inverses(design, T, groups, Cs, start):
        _pair_errors(inverse, groups, first, scores[position])
    return np.subtract(T[start:], scores, out=scores)


def _pair_errors(inverse: Inverse, groups: Sequence[slice], first: int, errors: Floats) -> None:
    """Solve the identity for each pair of a held group t and an earlier group s.

    With P_tt = LL', W = L^-1 P_ts and u = L^-1 (PT)_t, eliminating t leaves
    (P_ss - W'W) e_s = (PT)_s - W'u, and then e_t = L'^-1 (u - W e_s). So t is factorised once for
    all of its partners, and a pair of two held groups is solved once for both.
    """
    PT, start, solve = inverse.PT, groups[first].start, downdated_solver(inverse.rows)
    for t in range(first, len(groups)):
        own = _shifted(groups[t], start)
        root = inverse_root(inverse.blocks[t])
        W_all = inverse.rows[own, : groups[t].start].T @ (inverse.sign * root.T)
        u = root @ PT[groups[t]]
        remainder = PT[: groups[t].start] - W_all @ u
        whitened = np.repeat(u[None], t + 1, axis=0)
        for s, rows in enumerate(groups[:t]):
            W = W_all[rows]
            error = solve(inverse.blocks[s], W, remainder[rows])
            whitened[s] -= W.T @ error
            if s >= first:
                errors[t, _shifted(rows, start)] = error
        errors[: t + 1, own] = root.T @ whitened


def _pairs_by_subtraction(
    H: Floats, T: Floats, groups: Sequence[slice], first: int, Cs: Sequence[float], scores: Floats
) -> None:
    whole, start = System.primal(H, T), groups[first].start
    parts = [System.primal(H[g], T[g]) for g in groups]
    for t in range(first, len(groups)):
        rest = whole - parts[t]
        for s in range(t + 1):
            readouts = (rest if s == t else rest - parts[s]).solutions(Cs)
            scores[:, s, _shifted(groups[t], start)] = H[groups[t]] @ readouts
            if first <= s < t:
                scores[:, t, _shifted(groups[s], start)] = H[groups[s]] @ readouts


def _shifted(rows: slice, start: int) -> slice:
    return slice(rows.start - start, rows.stop - start)
