"""`elm-ae`: the read-out on one or more ELM auto-encoder layers."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import ClassVar

from elm_core.arrays import Floats
from elm_core.autoencoder import AutoEncoder, LayerInput, needs_span
from elm_core.autoencoder.polar_update import pays_to_update
from elm_core.design import Design, design_of, prefers_kernel
from elm_core.families.base import Arrays, Axis, Fitted, Job, Params
from elm_core.families.readout import ACTIVATION, READOUT_AXES, ReadoutFamily
from elm_core.network import Network
from elm_core.ridge import fit_readout
from elm_core.targets import Target
from elm_core.validation.cost import ITEM, Cost, cholesky_work, eigh_work


class ELMAutoEncoder(ReadoutFamily):
    name = "elm-ae"
    version = 1
    axes: ClassVar[Mapping[str, Axis]] = {
        "activation": ACTIVATION,
        **READOUT_AXES,
        "decoder": Axis(["procrustes"], ("procrustes", "ridge"), implied="procrustes"),
        "decoder_C": Axis([1.0], only_with=("decoder", ("ridge",))),
    }
    max_layers = 16
    is_random = True

    def hidden(
        self, inputs: LayerInput, job: Job, designs: Sequence[Params], seed: int
    ) -> Iterator[tuple[int, Design]]:
        positions = {design["widths"]: at for at, design in enumerate(designs)}
        layers = _encoder(designs[0], seed).outputs(
            inputs, job.block.is_outside, positions, n_folds=_count_sharing(job)
        )
        return ((positions[widths], design_of(output)) for widths, output in layers)

    def is_fitted_per_block(self, job: Job) -> bool:
        return True

    def shared_work(self, job: Job, design: Params) -> Hashable:
        """A worker keeps one decoder to update, so its blocks must not alternate between two."""
        return super().shared_work(job, design), _updates(job, design) and design["widths"][0]

    def hidden_cost(self, job: Job, design: Params) -> tuple[int, Cost]:
        N, n_train, widths = len(job.block.groups), len(job.block.outside), design["widths"]
        work = N**2 * widths[-1] * prefers_kernel(N, widths[-1])
        setup = warmup = memory = 0.0
        for depth, (d, width) in enumerate(zip((job.n_features, *widths), widths, strict=False)):
            spans = needs_span(n_train, d, width)
            rank = n_train if spans else d
            side = min(rank, width)
            gram = N**2 * d * spans
            preparing = spans * 2 * cholesky_work(rank) + (1 + 2 * spans) * N * rank * width
            decoding = eigh_work(side) + 2 * side**3 + N * side * width + rank * width * side
            rotating = 6 * ITEM * N * max(d, width)
            if depth:
                work += gram + rotating + preparing + decoding
            elif _updates(job, design):
                warmup = gram + rotating + preparing + decoding
                work += 2 * N * rank * width + side**2 * (50 * len(job.block.rows) + 1000)
            else:
                # The Gram matrix and the rotation of a shared matrix serve many blocks.
                setup = preparing + (gram + rotating) * (0.1 if job.is_shared else 1)
                # A deeper design shares this layer with the other designs that begin with it.
                work += decoding * (1 if len(widths) == 1 else 0.3)
            layer = 12 * N * width + 16 * rank * width + 32 * side**2 + 32 * N**2 * spans
            memory = max(memory, layer) + 4 * N * width
        return widths[-1], Cost(work, memory, setup, warmup)

    def fit_arrays(
        self, X: Floats, T: Floats, weights: Floats | None, params: Params, seed: int
    ) -> Arrays:
        layers, hidden = _encoder(params, seed).fit(X, params["widths"])
        readout = fit_readout(hidden, T, params["C"], weights)
        rows = X.copy() if layers[0].is_mixture else None
        return Network(readout, params["activation"], tuple(layers), rows=rows).arrays()

    def load(self, arrays: Arrays, target: Target) -> Fitted:
        network = Network.from_arrays(arrays)  # It keeps what it derives from the training rows.
        return Fitted(lambda X: network.scores(X) + arrays.get("offset", 0), lambda: arrays)


def _encoder(params: Params, seed: int) -> AutoEncoder:
    return AutoEncoder(params["activation"], seed, params.get("decoder_C"))


def _count_sharing(job: Job) -> int:
    """How many blocks of this size see the same matrix, and so could update one decoder."""
    n_rows = len(job.block.groups)
    is_fold = job.is_shared and len(job.block.held) == 1 and job.block.n_rows == n_rows
    return job.block.n_groups if is_fold else 1


def _updates(job: Job, design: Params) -> bool:
    shape = len(job.block.groups), job.n_features, design["widths"][0], _count_sharing(job)
    return design.get("decoder_C") is None and pays_to_update(*shape)
