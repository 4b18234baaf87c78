"""A block's held-out scores, and the inner results that the folds take from them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elm_core.arrays import Floats, Ints, Mask
from elm_core.folds import Block, merge_groups
from elm_core.targets import Target

# Where each inner score costs a fit, the folds outside a block leave in at most this many sets.
MAX_PARTNERS = 9


@dataclass(frozen=True)
class HeldOut:
    """The scores of a block's rows. The first axis counts configurations.

    `alone` (n_configs, n_rows, n_outputs) has each group held out by itself. For a crossed block,
    `without` (n_configs, n_partners, n_rows, n_outputs) has further folds held out as well, and
    `partner_of[fold]` says which of these saw none of that fold's labels.
    """

    alone: Floats
    without: Floats | None = None
    partner_of: Ints | None = None

    def find_invalid(self, target: Target) -> Mask:
        """Return (n_configs,): the configurations that lack a prediction for some row."""
        parts = [self.alone] if self.without is None else [self.alone, self.without]
        return np.asarray(~np.all([target.is_valid(part) for part in parts], axis=0))

    def inner_tallies(self, block: Block, target: Target, n_folds: int, parts: Ints) -> Floats:
        """What the rows add to each fold's inner result, (n_configs, n_parts, n_folds, n_tallies).

        `parts` sorts the held groups into parts, whose tallies are kept apart.
        """
        members = np.arange(parts.max() + 1)[:, None] == parts
        truth = target.take(block.rows)
        tallies = np.zeros((len(self.alone), len(members), n_folds, target.n_tallies))
        if block.informs is not None:
            shift = target.shift_on_refit(block.outside, block.rows) if block.is_dev else 0
            by_group = truth.tally(self.alone + shift, block.positions)
            tallies[:, :, block.informs] = members @ by_group
        elif self.without is not None and self.partner_of is not None:
            by_group = truth.tally(self.without, block.positions)
            # A fold's own rows have no say in its inner result.
            held, positions = list(block.held), np.arange(len(parts))
            own = by_group[:, self.partner_of[held], positions]
            tallies[:] = (members @ by_group).swapaxes(1, 2)[:, :, self.partner_of]
            tallies[:, parts, held] -= own
        return tallies


def refit_partners(block: Block) -> tuple[Ints, list[Ints]]:
    """The partner of each fold, and the rows that train for each partner.

    The whole block is held out, with one set of other folds at a time. The block's own folds need
    nothing more held out, and share the last partner. With a block for each of up to ten folds,
    that is the same as holding out every pair.
    """
    groups = block.groups[block.outside]
    sets = merge_groups(groups, MAX_PARTNERS)
    partner_of = np.full(block.n_groups, sets.max() + 1)
    partner_of[groups] = sets
    return partner_of, [block.outside[sets != partner] for partner in range(sets.max() + 2)]


def by_refitting(block: Block, scores_of: Callable[[Ints, Ints], Floats]) -> HeldOut:
    """For a model without a hold-out identity. `scores_of(train, test)` fits it on some rows and
    gives the scores of others, (n_configs, n_test, n_outputs).

    Each outer fold is fitted on all the other folds, so a baseline has the data that the ELMs have.
    """
    rows = block.rows
    if block.informs is not None:
        return HeldOut(scores_of(np.sort(block.outside), rows))
    is_usable = block.groups >= 0
    parts = [
        scores_of(np.flatnonzero(is_usable & (block.groups != fold)), rows[block.positions == at])
        for at, fold in enumerate(block.held)
    ]
    alone = np.concatenate(parts, axis=1)
    if not block.crossed:
        return HeldOut(alone)
    partner_of, trains = refit_partners(block)
    without = [scores_of(np.sort(train), rows) for train in trains[:-1]]
    without.append(alone if len(block.held) == 1 else scores_of(np.sort(trains[-1]), rows))
    return HeldOut(alone, np.stack(without, axis=1), partner_of)


def count_refits(block: Block) -> int:
    """How many fits `by_refitting` makes."""
    if block.informs is not None:
        return 1
    partners = min(block.n_groups - len(block.held), MAX_PARTNERS) + (len(block.held) > 1)
    return len(block.held) + block.crossed * partners
