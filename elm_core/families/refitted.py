"""The families without a hold-out identity, which are fitted anew for every held-out set."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from elm_core.arrays import Floats, Ints
from elm_core.autoencoder import LayerInput
from elm_core.families.base import Family, Job, Params
from elm_core.targets import Target
from elm_core.validation.cost import Cost
from elm_core.validation.held_out import HeldOut, by_refitting, count_refits


class RefittedFamily(Family):
    """A subclass needs only `fit`, `load` and the cost of one fit."""

    is_baseline = True

    @abstractmethod
    def fit_cost(self, n_rows: int, n_features: int) -> Cost: ...

    def validate(
        self,
        inputs: LayerInput,
        job: Job,
        target: Target,
        designs: Sequence[Params],
        Cs: Sequence[Any],
        seed: int,
    ) -> Iterator[tuple[int, Iterable[HeldOut]]]:
        def scores_of(design: Params, train: Ints, test: Ints) -> Floats:
            settings = [design if C is None else {**design, "C": C} for C in Cs]
            fits = (self.fit(inputs.X[train], target.take(train), s, seed) for s in settings)
            return np.stack([fitted.scores(inputs.X[test]) for fitted in fits])

        for at, design in enumerate(designs):
            yield at, [by_refitting(job.block, partial(scores_of, design))]

    def cost(self, job: Job, design: Params, n_Cs: int) -> Cost:
        fit = self.fit_cost(job.block.n_rows, job.n_features)
        return fit._replace(work=fit.work * n_Cs * count_refits(job.block))
