"""The inputs of several fusions, as sums of their parts' Gram matrices."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial

from scipy.linalg import blas

from elm_core.arrays import Floats
from elm_core.autoencoder import LayerInput
from elm_core.folds import Block
from features.representation.fusion import Pool, in_turn


class _Summed(LayerInput):
    """A fusion whose Gram matrix is known. Its columns are put together only if a model asks."""

    def __init__(self, gram: Floats, n_features: int, columns: Callable[[], Floats]) -> None:
        self.gram, self.shape, self._columns = gram, (len(gram), n_features), columns
        self._rotated = self._updated = None

    @cached_property
    def X(self) -> Floats:  # type: ignore[override]
        return self._columns()


def summed_inputs(
    pool: Pool, names: Iterable[str], block: Block
) -> Iterator[tuple[str, LayerInput]]:
    """Each of these fusions as soon as its last part is in."""
    fusions, place = {name: pool.fusions[name] for name in names}, (block.held[0], block.is_outside)
    sums: dict[str, Floats] = {}
    widths: dict[str, int] = {}
    for part, factors, completed in in_turn(fusions):
        inputs = LayerInput(pool.parts[part].matrix(*place))
        widths[part] = inputs.shape[1]
        for name, factor in factors.items():
            if name in sums:
                blas.daxpy(inputs.gram.ravel(), sums[name].ravel(), a=factor)
            elif len(fusions[name]) > 1:
                sums[name] = factor * inputs.gram
        for name in completed:
            if name in sums:
                width = sum(widths[own] for own, _ in fusions[name])
                yield name, _Summed(sums.pop(name), width, partial(pool.matrix, name, *place))
            else:
                yield name, inputs
