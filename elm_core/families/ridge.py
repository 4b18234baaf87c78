"""`ridge`: the read-out on the features themselves."""

from collections.abc import Iterator, Sequence

from elm_core.arrays import Floats
from elm_core.autoencoder import LayerInput
from elm_core.design import Design, Kernel, Units, prefers_kernel
from elm_core.families.base import Arrays, Job, Params
from elm_core.families.readout import READOUT_AXES, ReadoutFamily
from elm_core.network import Network
from elm_core.ridge import fit_readout
from elm_core.validation.cost import Cost


class Ridge(ReadoutFamily):
    name = "ridge"
    version = 1
    needs_only_gram = True
    axes = READOUT_AXES

    def hidden(
        self, inputs: LayerInput, job: Job, designs: Sequence[Params], seed: int
    ) -> Iterator[tuple[int, Design]]:
        yield 0, Kernel(inputs.gram) if prefers_kernel(*inputs.shape) else Units(inputs.X)

    def hidden_cost(self, job: Job, design: Params) -> tuple[int, Cost]:
        N, d = len(job.block.groups), job.n_features
        return d, Cost(0, 0, setup=N**2 * d * prefers_kernel(N, d))

    def fit_arrays(
        self, X: Floats, T: Floats, weights: Floats | None, params: Params, seed: int
    ) -> Arrays:
        return Network(fit_readout(X, T, params["C"], weights)).arrays()
