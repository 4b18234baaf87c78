"""`majority`: the floor. It answers the most frequent class of the training rows, or their mean."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from elm_core.arrays import Floats
from elm_core.autoencoder import LayerInput
from elm_core.families.base import Arrays, Fitted, Job, Params
from elm_core.families.refitted import RefittedFamily
from elm_core.targets import Target
from elm_core.validation.cost import CALL, ITEM, Cost
from elm_core.validation.held_out import HeldOut


class Majority(RefittedFamily):
    name = "majority"
    version = 1
    is_floor = True

    def validate(
        self,
        inputs: LayerInput,
        job: Job,
        target: Target,
        designs: Sequence[Params],
        Cs: Sequence[Any],
        seed: int,
    ) -> Iterator[tuple[int, Iterable[HeldOut]]]:
        """It reads no feature, so none is copied for its fits."""
        return super().validate(LayerInput(inputs.X[:, :0]), job, target, designs, Cs, seed)

    def fit(self, X: Floats, target: Target, params: Params, seed: int) -> Fitted:
        return self.load({"constant": target.constant()}, target)

    def load(self, arrays: Arrays, target: Target) -> Fitted:
        return Fitted(lambda X: np.tile(arrays["constant"], (len(X), 1)), lambda: arrays)

    def fit_cost(self, n_rows: int, n_features: int) -> Cost:
        return Cost(20 * CALL + 5 * ITEM * n_rows, 0)
