"""`svm`: libsvm's pairwise classifiers, or a support vector regression for each rating."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from elm_core.arrays import Floats, Ints
from elm_core.autoencoder import LayerInput
from elm_core.families.base import WEIGHTING, Arrays, Axis, Fitted, Job, Params
from elm_core.families.estimator import fitted_estimator, load_estimator
from elm_core.families.refitted import RefittedFamily
from elm_core.kernels import KernelFunction
from elm_core.linalg import submatrix
from elm_core.targets import Target
from elm_core.validation.cost import CALL, Cost
from elm_core.validation.held_out import HeldOut, by_refitting


class SVM(RefittedFamily):
    name = "svm"
    version = 1
    needs_only_gram = True
    axes: ClassVar[Mapping[str, Axis]] = {
        "kernel": Axis(["polynomial"], ("linear", "rbf", "polynomial"), implied="polynomial"),
        "C": Axis([1.0]),
        "gamma": Axis([1.0], only_with=("kernel", ("rbf",))),
        "degree": Axis([1], limits=(1, 10), only_with=("kernel", ("polynomial",))),
        "weighting": WEIGHTING,
    }

    def validate(
        self,
        inputs: LayerInput,
        job: Job,
        target: Target,
        designs: Sequence[Params],
        Cs: Sequence[Any],
        seed: int,
    ) -> Iterator[tuple[int, Iterable[HeldOut]]]:
        """All fits of a block cut their kernel from one."""
        (design,), d = designs, inputs.shape[1]
        kernel = _kernel(design, d).of_gram(inputs.gram, d)

        def scores_of(train: Ints, test: Ints) -> Floats:
            known, asked = (submatrix(kernel, rows, train) for rows in (train, test))
            machines = (_machine(known, target.take(train), {**design, "C": C}) for C in Cs)
            return np.stack([target.estimator_scores(machine, asked) for machine in machines])

        yield 0, [by_refitting(job.block, scores_of)]

    def fit(self, X: Floats, target: Target, params: Params, seed: int) -> Fitted:
        params = self.completed(params)
        kernel = _kernel(params, X.shape[1])
        machine = _machine(kernel.of_gram(LayerInput(X).gram, X.shape[1]), target, params)
        arrays = kernel.arrays() | {"rows": X}
        return fitted_estimator(machine, target, partial(kernel.between, Y=X), arrays)

    def load(self, arrays: Arrays, target: Target) -> Fitted:
        kernel = KernelFunction.from_arrays(arrays)
        return load_estimator(arrays, target, partial(kernel.between, Y=arrays["rows"]))

    def fit_cost(self, n_rows: int, n_features: int) -> Cost:
        return Cost(1500 * CALL + 3000 * n_rows**2, 40 * n_rows**2, n_rows**2 * n_features)


def _kernel(params: Params, n_features: int) -> KernelFunction:
    """The polynomial kernel is d ((1 + x.y / d)^degree - 1). Degree 1 is then the plain linear
    SVM, and C keeps its scale as the degree rises."""
    if params["kernel"] == "rbf":
        return KernelFunction("rbf", params["gamma"])
    if params.get("degree", 1) == 1:
        return KernelFunction("linear", scale=n_features)
    return KernelFunction("polynomial", degree=params["degree"], shift=-1, scale=n_features)


def _machine(kernel: Floats, target: Target, params: Params) -> Any:
    settings = params["C"], params["weighting"] == "balanced"
    return target.fit_estimator(lambda y: target.support_vector_machine(*settings).fit(kernel, y))
