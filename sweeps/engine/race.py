"""Racing a grid within a time, by successive halving.

The rungs are ever longer runs of blocks, and then of repeats. After each, every outer fold drops
designs by its own inner scores, and the union of what the folds keep goes on. A fold later chooses
only among what it kept itself. Rungs and allowances are fixed ahead, from costs alone. So no
speaker's labels have a say in what scores that speaker, and the nested estimate stays valid.
"""

import json
import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest

import numpy as np

from elm_core.arrays import Floats, Mask
from features.errors import InputError
from features.files import content_key, read_json
from sweeps.engine.pace import fixed_seconds, slowness
from sweeps.engine.plan import batches_of
from sweeps.engine.study import Arm, Study
from sweeps.results.estimates import grouped
from sweeps.results.ledger import DECIMALS
from sweeps.results.store import Store, write_text
from sweeps.spec.config import Config

# The shares of the time for the first rung and for all later ones. The rest is for scoring the
# chosen configurations one file at a time.
FIRST_SHARE, LATER_SHARE = 0.5, 0.35
# The folds mostly agree, so what they keep between them is about this much more than each one's.
UNION = 1.5
# A family's best design stays in the race for the comparison if it costs less than this share.
BYSTANDER_SHARE = 0.15


def race_budgets(
    studies: Sequence[Study], store: Store, cores: Callable[[], int]
) -> list[float | None]:
    """Each study's planned core seconds, or None where the whole grid is run."""
    spec = studies[0].dataset.spec
    if spec.time is None:
        return [None] * len(studies)
    full = list(map(grid_seconds, studies))
    # A race that goes on with other cores or on another machine must take the same turns.
    path = (
        store.folder / f"race-{content_key(spec.time, [dict(s.main.keys) for s in studies])}.json"
    )
    # A truncated number can be valid JSON. An intact one has a decimal point, and so is a float.
    total = read_json(path, object)
    if not (isinstance(total, float) and 0 < total < math.inf):
        total = max(spec.time - fixed_seconds(), spec.time / 4) * cores() / slowness()
        if store.exists:
            write_text(path, json.dumps(total))
    fits = sum(full) <= total * (FIRST_SHARE + LATER_SHARE)
    return [None if fits else total * seconds / sum(full) for seconds in full]


def grid_seconds(study: Study) -> float:
    return _seconds(study.main, _whole(study.main, study.grid()))


def race_rounds(study: Study, budget: float) -> Iterator[list[Config]]:
    """Want and yield each rung's configurations. Finish each rung before asking for the next."""
    arm, results, grid, folds = study.main, study.results, study.grid(), study.dataset.folds
    n_blocks = len(folds.blocks)
    learns = any(own.learns_labels for own in study.dataset.representations.values())
    if learns or not folds.informed_by(n_blocks).all():
        raise InputError(
            f"{results.name}: `time` races by the inner loop, which needs three speakers and "
            "features that are not learned. Leave it out, and sweep a smaller grid."
        )
    first = next(n for n in range(-(-n_blocks // 5), n_blocks + 1) if folds.informed_by(n).all())
    designs = _affordable(arm, grid, first, FIRST_SHARE * budget)
    per_repeat = np.array([_seconds(arm, _whole(arm, dict.fromkeys(own, 1))) for own in designs])
    # Finalists get further repeats only if three of the costliest designs could have them.
    repeats = min(max(int(LATER_SHARE * budget / 3 / per_repeat.max()), 1), max(grid.values()))
    rungs = sorted({first, min(2 * first, n_blocks), n_blocks, repeats * n_blocks})
    allowance = LATER_SHARE * budget / max(len(rungs) - 1, 1) / UNION

    results.dropped.update(dict.fromkeys(grid, 0))
    kept = np.ones((len(designs), folds.count), bool)
    for units, further in zip_longest(rungs, rungs[1:]):
        alive = [
            config for own, by in zip(designs, kept, strict=True) if by.any() for config in own
        ]
        wanted = {config: min(units, grid[config] * n_blocks) for config in alive}
        arm.ledger.want_units(wanted, from_format1=False)
        results.dropped.update(wanted)
        yield alive
        if further:
            still = np.array([min(further, grid[own[0]] * n_blocks) - units for own in designs])
            costs = per_repeat * np.maximum(still, 0) / n_blocks
            kept = _survivors(arm, designs, kept, costs, allowance)
    for own, by in zip(designs, kept, strict=True):
        for config in own if by.any() else ():
            del results.dropped[config]
            results.eligible[config] = by


def _survivors(
    arm: Arm, designs: Sequence[list[Config]], kept: Mask, costs: Floats, allowance: float
) -> Mask:
    """(n_designs, n_folds): each fold's best designs, as far as its allowance goes."""
    scores, failed = np.full(kept.shape, -np.inf), set(arm.ledger.failed)
    for at in np.flatnonzero(kept.any(axis=1)).tolist():
        if inner := [arm.ledger.inner(config) for config in designs[at] if config not in failed]:
            scores[at] = np.where(kept[at], np.max(inner, axis=0).round(DECIMALS), -np.inf)
    models = np.array([own[0].model for own in designs])
    # The reference line is never selected, so it takes no place from a design that can be.
    is_reference = np.array([arm.family(own[0]).is_floor for own in designs])
    scores[is_reference] = -np.inf
    survivors: Mask = kept & is_reference[:, None]
    for fold, own in enumerate(scores.T):
        order = np.argsort(-own, kind="stable")[: np.isfinite(own).sum()]
        fitting = np.searchsorted(np.cumsum(costs[order]), allowance, side="right")
        survivors[order[: max(fitting, arm.dataset.spec.ensemble)], fold] = True
        leaders = order[np.unique(models[order], return_index=True)[1]]
        survivors[leaders[costs[leaders] <= BYSTANDER_SHARE * allowance], fold] = True
    return survivors


def _affordable(
    arm: Arm, grid: Mapping[Config, int], n_blocks: int, allowance: float
) -> list[list[Config]]:
    """The designs that start, each as its configurations. If the first rung cannot take them all,
    the families take turns to add one, in an order that is drawn from the seed."""
    designs = grouped(sorted(grid, key=lambda config: config.sort_key), lambda c: c.design)
    queues: dict[str, list[int]] = {}
    for at in np.random.default_rng(arm.dataset.spec.seed).permutation(len(designs)).tolist():
        queues.setdefault(designs[at][0].model, []).append(at)

    def seconds(positions: Sequence[int]) -> float:
        configs = (config for at in positions for config in designs[at])
        return _seconds(arm, {config: {0: tuple(range(n_blocks))} for config in configs})

    # Cheap families go first, or one wide design could keep them all out of a short race.
    turns = zip_longest(*sorted(queues.values(), key=seconds))
    order = [at for turn in turns for at in turn if at is not None]
    count = bisect_right(range(1, len(order) + 1), allowance, key=lambda n: seconds(order[:n]))
    # At least one design that can be selected must start.
    first = next(n for n, at in enumerate(order, 1) if not arm.family(designs[at][0]).is_floor)
    return [designs[at] for at in sorted(order[: max(count, first)])]


def _whole(arm: Arm, repeats: Mapping[Config, int]) -> dict[Config, dict[int, tuple[int, ...]]]:
    blocks = {place: tuple(range(own.n_blocks)) for place, own in arm.ledger.sources.items()}
    return {c: dict.fromkeys(range(n), blocks[c.features, c.model]) for c, n in repeats.items()}


def _seconds(arm: Arm, work: Mapping[Config, Mapping[int, tuple[int, ...]]]) -> float:
    return sum(batch.seconds for batch in batches_of(arm, work))
