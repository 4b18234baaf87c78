"""Choosing: each fold by its own inner loop, and one winner for the saved model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from elm_core.arrays import Floats, Ints, Mask
from elm_core.families import family_for
from sweeps.results.facts import CorpusFacts
from sweeps.results.ledger import DECIMALS, Ledger, Scores
from sweeps.spec.config import Config


@dataclass(frozen=True)
class Selection:
    """The choice among some configurations.

    `members` are the winner: one configuration, or those of an ensemble. `leading` are as many with
    the highest scores over all folds. The first of them has `best_of_grid`, which is optimistic as
    the test folds chose it.

    In `nested`, each fold is scored by what its own inner loop chose, `chosen[fold]`, and
    `nested_scores` is (n_repeats, n_tested, n_outputs). These three are None if there was a choice
    to make and no fair way to make it, and `why_not_nested` then says why.
    """

    members: list[Config]
    leading: list[Config]
    best_of_grid: Scores
    nested: Scores | None = None
    nested_scores: Floats | None = None
    chosen: list[list[Config]] | None = None
    why_not_nested: str = ""

    @property
    def config(self) -> Config:
        return self.members[0]

    @property
    def best(self) -> Config:
        return self.leading[0]

    @property
    def choices(self) -> list[Config] | None:
        """Each fold's first choice."""
        return [members[0] for members in self.chosen] if self.chosen else None

    @property
    def needed(self) -> list[Config]:
        """The configurations whose scores make up the estimate or the saved model."""
        groups = [self.members, *(self.chosen or [])]
        return list(dict.fromkeys(config for members in groups for config in members))


def select(
    corpus: CorpusFacts,
    ledger: Ledger,
    candidates: Sequence[Config],
    eligible: Mapping[Config, Mask],
) -> Selection:
    column = list(corpus.target.metrics).index(corpus.metric)
    outer = np.array([ledger.metrics(config)[:, column].mean() for config in candidates])
    leading = _leading(candidates, outer, corpus.ensemble)
    best_of_grid = ledger.summarise(ledger.metrics(leading[0]))
    inner = np.array([ledger.inner(config) for config in candidates])
    if len(candidates) == 1:
        inner[:] = 0
    if eligible:
        inner[~np.array([eligible[config] for config in candidates])] = -np.inf
    if why_not := _why_not_nested(corpus, candidates, inner):
        return Selection(leading, leading, best_of_grid, why_not_nested=why_not)
    chosen = [_leading(candidates, own, corpus.ensemble) for own in inner.T]
    scores = combined(ledger, chosen, corpus.folds)
    nested = ledger.summarise(ledger.metrics_of(scores))
    # One test set must not choose the model that it then scores.
    members = chosen[0] if len(chosen) == 1 else leading
    return Selection(members, leading, best_of_grid, nested, scores, chosen)


def combined(ledger: Ledger, chosen: Sequence[Sequence[Config]], folds: Ints) -> Floats:
    """Each fold's rows with the mean scores of its own members, (n_repeats, n_tested,
    n_outputs)."""
    held_out = {config: ledger.held_out(config) for config in {c for own in chosen for c in own}}
    # A choice with fewer repeats than the others cycles through those that it has.
    repeats = np.arange(max(map(len, held_out.values())))
    scores = np.empty((len(repeats), *next(iter(held_out.values())).shape[1:]))
    for fold, members in enumerate(chosen):
        rows = folds == fold
        own = [held_out[config][:, rows][repeats % len(held_out[config])] for config in members]
        scores[:, rows] = np.mean(own, axis=0)
    return scores


def _leading(candidates: Sequence[Config], scores: Floats, count: int) -> list[Config]:
    """The best designs, each at its best C. A baseline's scores have a scale of their own, so it
    joins no ensemble, and stands alone if it is the best."""
    order = np.argsort(-scores.round(DECIMALS), kind="stable")
    designs = {candidates[order[0]].design: candidates[order[0]]}
    if not family_for(candidates[order[0]].model).is_baseline:
        for index in order[1:]:
            if len(designs) >= count or scores[index] == -np.inf:
                break
            if not family_for(candidates[index].model).is_baseline:
                designs.setdefault(candidates[index].design, candidates[index])
    return list(designs.values())


def _why_not_nested(corpus: CorpusFacts, candidates: Sequence[Config], inner: Floats) -> str:
    if any(config.model in corpus.adaptive for config in candidates):
        return "the search saw the scores of all speakers"
    if np.isnan(inner).any():
        return (
            "no inner loop could choose: that needs three speakers or folds, and features that "
            "were not learned from the labels"
        )
    return "some folds dropped all of these early" if (inner == -np.inf).all(axis=0).any() else ""
