"""The families that end in a ridge read-out, and so are validated without refitting."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elm_core.activations import ACTIVATIONS
from elm_core.arrays import Floats
from elm_core.autoencoder import LayerInput
from elm_core.design import Design
from elm_core.families.base import WEIGHTING, Arrays, Axis, Family, Fitted, Job, Params
from elm_core.network import Network
from elm_core.targets import Target
from elm_core.validation.cost import Cost, readout_cost
from elm_core.validation.held_out import HeldOut
from elm_core.validation.readout import can_join, validate_readout

READOUT_AXES = {"C": Axis([1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0]), "weighting": WEIGHTING}
ACTIVATION = Axis(["tanh"], tuple(ACTIVATIONS))


class ReadoutFamily(Family):
    """A subclass says what the hidden layer is. It gets every fold, the inner loop and all values
    of C from the hold-out identities."""

    corrects_priors = True

    @abstractmethod
    def hidden(
        self, inputs: LayerInput, job: Job, designs: Sequence[Params], seed: int
    ) -> Iterator[tuple[int, Design]]:
        """Each design's position, and its hidden layer for all rows. Whatever is fitted must be
        fitted on the rows outside the job's block, and without labels."""

    @abstractmethod
    def hidden_cost(self, job: Job, design: Params) -> tuple[int, Cost]:
        """The width of the hidden layer, and the cost of computing it."""

    @abstractmethod
    def fit_arrays(
        self, X: Floats, T: Floats, weights: Floats | None, params: Params, seed: int
    ) -> Arrays:
        """One fit to the targets T, with a weight for each row."""

    def outputs(self, arrays: Arrays, X: Floats) -> Floats:
        """What the fit of `fit_arrays` gives for X."""
        return Network.from_arrays(arrays).scores(X)

    def is_fitted_per_block(self, job: Job) -> bool:
        """Whether the hidden layer depends on the block even where the features do not."""
        return False

    def validate(
        self,
        inputs: LayerInput,
        job: Job,
        target: Target,
        designs: Sequence[Params],
        Cs: Sequence[Any],
        seed: int,
    ) -> Iterator[tuple[int, Iterable[HeldOut]]]:
        for at, hidden in self.hidden(inputs, job, designs, seed):
            yield at, validate_readout(hidden, job.block, target, Cs, _is_balanced(designs[at]))

    def explain_failure(self, error: Exception | None) -> str:
        if error is not None and "decoder_C" in self.axes:
            return "its decoder's linear system is singular. Use a smaller `decoder_C`"
        return "its linear system is singular. Use a smaller `C`"

    def joins_blocks(self, job: Job, design: Params) -> bool:
        is_same = job.is_shared and not self.is_fitted_per_block(job)
        return is_same and can_join(job.block, _is_balanced(design))

    def cost(self, job: Job, design: Params, n_Cs: int) -> Cost:
        n_hidden, hidden = self.hidden_cost(job, design)
        readout = readout_cost(job.block, n_hidden, job.n_outputs, n_Cs, _is_balanced(design))
        return hidden._replace(
            work=hidden.work + readout.work, memory=hidden.memory + readout.memory
        )

    def fit(self, X: Floats, target: Target, params: Params, seed: int) -> Fitted:
        params = self.completed(params)
        T, offset = replace(target, is_weighted=_is_balanced(params)).for_fit()
        weights = target.balanced_weights(np.arange(len(X))) if _is_balanced(params) else None
        return self.load({**self.fit_arrays(X, T, weights, params, seed), "offset": offset}, target)

    def load(self, arrays: Arrays, target: Target) -> Fitted:
        return Fitted(lambda X: self.outputs(arrays, X) + arrays.get("offset", 0), lambda: arrays)


def _is_balanced(params: Params) -> bool:
    return params.get("weighting") == "balanced"
