"""`elm`: the read-out on f(gain XW + b), with random W and b."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from elm_core.arrays import Floats
from elm_core.autoencoder import LayerInput
from elm_core.design import Design, prefers_kernel
from elm_core.families.base import Arrays, Axis, Job, Params
from elm_core.families.readout import ACTIVATION, READOUT_AXES, ReadoutFamily
from elm_core.network import Network
from elm_core.random_layer import hidden_pieces, random_designs
from elm_core.ridge import fit_readout_in_pieces
from elm_core.validation.cost import Cost


class ELM(ReadoutFamily):
    name = "elm"
    version = 1
    axes: ClassVar[Mapping[str, Axis]] = {
        "activation": ACTIVATION,
        **READOUT_AXES,
        "gain": Axis([1.0], limits=(1e-6, 1e6), implied=1.0),
    }
    max_layers = 1
    is_random = True

    def hidden(
        self, inputs: LayerInput, job: Job, designs: Sequence[Params], seed: int
    ) -> Iterator[tuple[int, Design]]:
        positions = {design["widths"][0]: at for at, design in enumerate(designs)}
        X = _amplified(inputs.X, designs[0]["gain"])
        for width, hidden in random_designs(X, positions, designs[0]["activation"], seed):
            yield positions[width], hidden

    def hidden_cost(self, job: Job, design: Params) -> tuple[int, Cost]:
        N, (width,) = len(job.block.groups), design["widths"]
        setup = width * ((N + 150) * job.n_features + 1.3 * N**2 * prefers_kernel(N, width))
        return width, Cost(0, 4 * N * min(N, width), setup)

    def fit_arrays(
        self, X: Floats, T: Floats, weights: Floats | None, params: Params, seed: int
    ) -> Arrays:
        (width,), activation, X = (
            params["widths"],
            params["activation"],
            _amplified(X, params["gain"]),
        )
        readout = fit_readout_in_pieces(
            lambda: hidden_pieces(X, width, activation, seed), width, T, params["C"], weights
        )
        return Network(readout, activation, seed=seed).arrays() | {"gain": np.array(params["gain"])}

    def outputs(self, arrays: Arrays, X: Floats) -> Floats:
        return super().outputs(arrays, _amplified(X, float(arrays.get("gain", 1))))


def _amplified(X: Floats, gain: float) -> Floats:
    return X if gain == 1 else X * gain
