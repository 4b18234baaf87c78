"""A fitted model as plain arrays, which can be stored without pickle."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elm_core.activations import ACTIVATIONS
from elm_core.arrays import Floats
from elm_core.linalg import product
from elm_core.random_layer import hidden_pieces


class Layer(NamedTuple):
    """An auto-encoder layer. Its weights lie in the span of its training inputs Z, so they equal
    Z'M for a mixture M (n_training_rows, n_hidden), which is far smaller where Z is wide."""

    matrix: Floats
    is_mixture: bool = False

    def apply(self, X: Floats, training_inputs: Floats | None, activation: str) -> Floats:
        if self.is_mixture:
            assert training_inputs is not None
            X = X @ training_inputs.T
        return ACTIVATIONS[activation](X @ self.matrix)


@dataclass(frozen=True)
class Network:
    """A read-out (n_hidden, n_outputs) on top of auto-encoder `layers`, of the random layer that
    `seed` draws, or of neither. Layers that are mixtures need the training `rows`."""

    readout: Floats
    activation: str = "tanh"
    layers: tuple[Layer, ...] = ()
    seed: int | None = None
    rows: Floats | None = None

    def scores(self, X: Floats) -> Floats:
        """The read-out's output, (n_samples, n_outputs)."""
        if self.seed is None:
            for layer, inputs in zip(self.layers, self._training_inputs, strict=False):
                X = layer.apply(X, inputs, self.activation)
            return X @ self.readout
        scores, start = np.zeros((len(X), self.readout.shape[1])), 0
        for piece in hidden_pieces(X, len(self.readout), self.activation, self.seed):
            scores += product(piece, self.readout[start : start + piece.shape[1]])
            start += piece.shape[1]
        return scores

    @cached_property
    def _training_inputs(self) -> list[Floats | None]:
        """Each layer's are computed again from the first's, which is all that is stored."""
        inputs = [self.rows]
        for layer in self.layers[:-1]:
            last = inputs[-1]
            inputs.append(None if last is None else layer.apply(last, last, self.activation))
        return inputs

    def arrays(self) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {
            "readout": self.readout,
            "activation": np.array(self.activation),
        }
        if self.seed is not None:
            arrays["seed"] = np.array(self.seed)
        if self.rows is not None:
            arrays["rows"] = self.rows
        for depth, layer in enumerate(self.layers):
            arrays[f"{'mixture' if layer.is_mixture else 'layer'}{depth}"] = layer.matrix
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Network":
        n_layers = sum(name.startswith(("layer", "mixture")) for name in arrays)
        layers = tuple(
            Layer(arrays[f"layer{depth}"])
            if f"layer{depth}" in arrays
            else Layer(arrays[f"mixture{depth}"], is_mixture=True)
            for depth in range(n_layers)
        )
        seed = int(arrays["seed"]) if "seed" in arrays else None
        return cls(arrays["readout"], str(arrays["activation"]), layers, seed, arrays.get("rows"))
