"""`kelm`: the kernel ELM, whose hidden layer is known only through HH', the kernel."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from elm_core.arrays import Floats
from elm_core.autoencoder import LayerInput
from elm_core.design import Design, Kernel, Units
from elm_core.families.base import WEIGHTING, Arrays, Axis, Job, Params
from elm_core.families.readout import ReadoutFamily
from elm_core.kernels import KERNELS, KernelFunction
from elm_core.linalg import chunks, eigh
from elm_core.ridge import fit_dual, fit_readout
from elm_core.validation.cost import ITEM, Cost, eigh_work

# An exact kernel on more rows needs over 5 GB. Beyond, it is approximated by Nyström's method.
MAX_EXACT_ROWS = 12_000
LANDMARKS = 2048


class KernelELM(ReadoutFamily):
    name = "kelm"
    version = 1
    needs_only_gram = True
    axes: ClassVar[Mapping[str, Axis]] = {
        "kernel": Axis(["rbf"], KERNELS),
        "C": Axis([0.1, 1.0, 10.0, 100.0, 1000.0]),
        "gamma": Axis([0.5], only_with=("kernel", ("rbf", "polynomial"))),
        "degree": Axis([2], limits=(1, 10), only_with=("kernel", ("polynomial",))),
        "weighting": WEIGHTING,
    }

    def hidden(
        self, inputs: LayerInput, job: Job, designs: Sequence[Params], seed: int
    ) -> Iterator[tuple[int, Design]]:
        kernel, (n_rows, n_features) = _kernel(designs[0]), inputs.shape
        if n_rows <= MAX_EXACT_ROWS:
            yield 0, Kernel(kernel.of_gram(inputs.gram, n_features))
        else:
            X = inputs.X
            landmarks = X[_choose(job.block.outside, seed)]
            yield 0, Units(_units(kernel, X, landmarks, _whitening(kernel, landmarks)))

    def is_fitted_per_block(self, job: Job) -> bool:
        return len(job.block.groups) > MAX_EXACT_ROWS

    def hidden_cost(self, job: Job, design: Params) -> tuple[int, Cost]:
        N, d = len(job.block.groups), job.n_features
        if N <= MAX_EXACT_ROWS:
            return N, Cost(5 * ITEM * N**2, 16 * N**2, setup=N**2 * d)
        work = eigh_work(LANDMARKS) + N * LANDMARKS * (2 * d + 2 * LANDMARKS + 5 * ITEM)
        return LANDMARKS, Cost(work, 4 * N * LANDMARKS)

    def fit_arrays(
        self, X: Floats, T: Floats, weights: Floats | None, params: Params, seed: int
    ) -> Arrays:
        kernel, rows = _kernel(params), X
        if len(X) <= MAX_EXACT_ROWS:
            exact = kernel.of_gram(LayerInput(X).gram, X.shape[1])
            coefficients = fit_dual(exact, T, params["C"], weights)
        else:
            rows = X[_choose(np.arange(len(X)), seed)]
            whitening = _whitening(kernel, rows)
            units = _units(kernel, X, rows, whitening)
            coefficients = whitening @ fit_readout(units, T, params["C"], weights)
        return kernel.arrays() | {"rows": rows.copy(), "coefficients": coefficients}

    def outputs(self, arrays: Arrays, X: Floats) -> Floats:
        kernel = KernelFunction.from_arrays(arrays)
        return _units(kernel, X, arrays["rows"], arrays["coefficients"], np.float64)

    def notes(self, n_rows: int) -> list[str]:
        note = (
            f"Above {MAX_EXACT_ROWS:,} utterances, kelm approximates its kernel from "
            f"{LANDMARKS:,} training rows (Nyström's method)."
        )
        return [note] if n_rows > MAX_EXACT_ROWS else []


def _kernel(params: Params) -> KernelFunction:
    return KernelFunction(params["kernel"], params.get("gamma", 1.0), params.get("degree", 1))


def _choose(rows: np.ndarray, seed: int) -> np.ndarray:
    return rows[np.argsort(np.random.PCG64(seed).random_raw(len(rows)))[:LANDMARKS]]


def _whitening(kernel: KernelFunction, landmarks: Floats) -> Floats:
    """W for which the units k(X, landmarks) W have the kernel as their inner products, wherever
    one side is a landmark. Directions that are only rounding error are left out."""
    values, vectors = eigh(kernel.between(landmarks, landmarks))
    kept = values > 1e-9 * values[-1]
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]))


def _units(
    kernel: KernelFunction, X: Floats, rows: Floats, weights: Floats, dtype: type | None = None
) -> Floats:
    units = np.empty((len(X), weights.shape[1]), dtype or X.dtype)
    for part in chunks(len(X), len(rows)):
        units[part] = kernel.between(X[part], rows) @ weights
    return units
