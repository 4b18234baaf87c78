"""ELM auto-encoder layers: H = f(XA + b), a decoder B that maps H back to X, output f(XB').

The Procrustes decoder B is the polar factor of H'X on the training rows. Each row of H'X is a
mixture of training rows, so B ignores whatever lies outside their span. We therefore work in
coordinates Y = XV, where V is an orthonormal basis of that span, and the cost no longer depends on
the number of features. With S = Y'H on the training rows, XB' is Y times the polar factor of S,
which is (SS')^(-1/2) S or, equally, S (S'S)^(-1/2). We decompose whichever is smaller.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elm_core.activations import ACTIVATIONS
from elm_core.arrays import Floats, Ints, Mask
from elm_core.autoencoder.polar_update import UpdatedDecoder, pays_to_update
from elm_core.autoencoder.rotation import rotate
from elm_core.linalg import (
    FLOAT32_MAGNIFICATION,
    eigh,
    gram,
    pivoted_cholesky,
    safe_dtype,
    solve_triangle,
)
from elm_core.network import Layer
from elm_core.random_layer import uniform
from elm_core.ridge import fit_readout

BIAS_RANGE = 0.1
# Directions count as zero below these shares of the largest squared length. Both lie above the
# rounding error of float32 data.
ZERO_PIVOT = 1e-11
ZERO_EIGENVALUE = 1e-14


class LayerInput:
    """A layer's input X (n_samples, n_features), with what its folds and widths can share."""

    def __init__(self, X: Floats) -> None:
        self.X, self.shape = X, X.shape
        self._rotated: tuple[tuple[int, ...], Floats] | None = None
        self._updated: tuple[tuple[int, str, int], UpdatedDecoder] | None = None

    @cached_property
    def gram(self) -> Floats:
        return gram(self.X)

    def random_units(self, n_hidden: int, activation: str, seed: int, depth: int) -> Floats:
        """H = f(XA + b), (n_samples, n_hidden)."""
        # The keys' third word sets these streams apart from the plain ELM's.
        identity = (seed, depth, max(n_hidden, self.X.shape[1]))
        if (
            not self._rotated
            or self._rotated[0] != identity
            or self._rotated[1].shape[1] < n_hidden
        ):
            self._rotated = None
            self._rotated = identity, rotate(self.X, n_hidden, (seed, depth, 1))
        bias = 2 * BIAS_RANGE * uniform((seed, depth, 2), n_hidden, self.X.dtype)
        return ACTIVATIONS[activation](self._rotated[1][:, :n_hidden] + bias)

    def updated_decoder(self, n_hidden: int, activation: str, seed: int) -> UpdatedDecoder:
        """A first layer's, for all folds. The last one is kept."""
        identity = n_hidden, activation, seed
        if not self._updated or self._updated[0] != identity:
            self._updated = None
            units = self.random_units(n_hidden, activation, seed, 0)
            self._updated = identity, UpdatedDecoder(self._coordinates, units)
        return self._updated[1]

    @cached_property
    def _coordinates(self) -> Floats:
        return Span.of(self, np.ones(len(self.X), bool)).coordinates


@dataclass(frozen=True)
class Span:
    """Every row's coordinates Y in an orthonormal basis that spans the training rows.

    That basis is X[pivots]' triangle^-T, or the identity if X is tall.
    """

    coordinates: Floats
    pivots: Ints | None = None
    triangle: Floats | None = None

    @classmethod
    def of(cls, layer_input: LayerInput, train: Mask, widest: float = np.inf) -> "Span":
        """`widest` is the most units that will be decoded, if that is known."""
        rows = np.flatnonzero(train)
        if not needs_span(len(rows), layer_input.X.shape[1], widest):
            return cls(layer_input.X)
        factor, order = pivoted_cholesky(layer_input.gram[np.ix_(rows, rows)], ZERO_PIVOT)
        if not (rank := factor.shape[1]):
            return cls(layer_input.X)
        rows = rows[order]
        pivots, triangle = rows[:rank], factor[:rank]
        coordinates = np.empty((len(train), rank))
        coordinates[rows] = factor
        held_out = layer_input.gram[np.ix_(pivots, np.flatnonzero(~train))]
        coordinates[~train] = solve_triangle(triangle, held_out).T
        return cls(coordinates, pivots, triangle)

    def lift(self, X: Floats, weights: Floats, may_mix: bool) -> Layer:
        """The layer on X that has these weights on the coordinates."""
        if self.pivots is None or self.triangle is None:
            return Layer(weights.astype(X.dtype))
        mixture = np.zeros((len(X), weights.shape[1]))
        mixture[self.pivots] = solve_triangle(self.triangle, weights, transposed=True)
        # Nearly equal rows get large shares that cancel, which would magnify rounding errors.
        terms = np.einsum("ij,ij->i", X, X) @ np.einsum("ij,ij->i", mixture, mixture)
        if may_mix and terms < FLOAT32_MAGNIFICATION**2 * np.vdot(weights, weights):
            return Layer(mixture.astype(X.dtype), is_mixture=True)
        return Layer((X.T @ mixture).astype(X.dtype))


def needs_span(n_train: int, n_features: int, widest: float) -> bool:
    """Whether coordinates in the training rows' span are worth their factorisation.

    Where the span is nearly all of the space, X's own columns serve as well. That needs a layer
    well below the number of rows, or rounding errors would pass for directions of the span.
    """
    return n_train < n_features and (n_train < 0.7 * n_features or widest > 0.7 * n_train)


class Decoder:
    """The decoders of every prefix of the random units H, asked for in rising order.

    `C` is the ridge decoder's; None means Procrustes.
    """

    def __init__(self, span: Span, units: Floats, train: Mask, C: float | None) -> None:
        self._dtype, self._C, self._train = units.dtype, C, train
        self._units, self._Y = units, span.coordinates
        self._S = (units[train].T @ self._Y[train]).T.astype(np.float64, copy=False)
        self._outer: Floats | float = 0.0
        self._summed = 0
        self._YS = np.empty((len(train), 0), self._Y.dtype)

    def weights(self, n_hidden: int) -> Floats:
        """V'B', (rank, n_hidden)."""
        if self._C is not None:
            units = self._units[self._train, :n_hidden].astype(np.float64)
            return fit_readout(units, self._Y[self._train].astype(np.float64), self._C).T
        left, right = self._polar_factors(n_hidden)
        return left @ right

    def preactivation(self, n_hidden: int) -> Floats:
        """XB' for all rows, (n_samples, n_hidden)."""
        Y = self._Y
        if self._C is not None:
            return (Y @ self.weights(n_hidden).astype(Y.dtype)).astype(self._dtype, copy=False)
        left, right = self._polar_factors(n_hidden)
        dtype = safe_dtype(left, right, self._dtype)
        if Y.dtype != np.float64 and (dtype != Y.dtype or n_hidden >= len(self._S)):
            # A tall X is too large to convert, so the step that needs float64 is done first.
            return Y @ (left @ right).astype(Y.dtype)
        if n_hidden < len(self._S):
            further = left[:, self._YS.shape[1] :].astype(Y.dtype, copy=False)
            self._YS = np.hstack([self._YS, Y @ further])
            first = self._YS.astype(dtype, copy=False)
        else:
            first = Y.astype(dtype, copy=False) @ left.astype(dtype, copy=False)
        return np.asarray(first @ right.astype(dtype, copy=False), self._dtype)

    def _polar_factors(self, n_hidden: int) -> tuple[Floats, Floats]:
        """Two matrices whose product is the Procrustes decoder's V'B'."""
        S = self._S[:, :n_hidden]
        if n_hidden < len(S):
            return S, _inverse_square_root(gram(S.T))
        self._outer = gram(S[:, self._summed :]) + self._outer
        self._summed = n_hidden
        return _inverse_square_root(self._outer), S


def _inverse_square_root(symmetric: Floats) -> Floats:
    """symmetric^(-1/2) on its non-zero directions."""
    values, vectors = eigh(symmetric)
    first = int(np.searchsorted(values, ZERO_EIGENVALUE * values[-1], side="right"))
    if first == len(values):
        return np.zeros_like(symmetric)
    half = vectors[:, first:] * values[first:] ** -0.25
    return half @ half.T


@dataclass(frozen=True)
class AutoEncoder:
    """The settings that all layers share. `decoder_C` is None for the Procrustes decoder."""

    activation: str
    seed: int
    decoder_C: float | None = None

    def outputs(
        self,
        layer_input: LayerInput,
        train: Mask,
        architectures: Iterable[tuple[int, ...]],
        depth: int = 0,
        n_folds: int = 1,
    ) -> Iterator[tuple[tuple[int, ...], Floats]]:
        """Each architecture's last output for all rows, fitted on the `train` rows.

        Architectures that begin alike share those layers. `n_folds` is how many folds will see
        this same input.
        """
        rests: dict[int, list[tuple[int, ...]]] = {}
        for first, *rest in sorted(set(architectures)):
            rests.setdefault(first, []).append(tuple(rest))
        for width, values in self._preactivations(layer_input, train, rests, depth, n_folds):
            output = ACTIVATIONS[self.activation](values)
            if () in rests[width]:
                yield (width,), output
            if deeper := [rest for rest in rests[width] if rest]:
                for tail, last in self.outputs(LayerInput(output), train, deeper, depth + 1):
                    yield (width, *tail), last

    def fit(self, X: Floats, widths: Iterable[int]) -> tuple[list[Layer], Floats]:
        """The layers, and the last one's output."""
        train = np.ones(len(X), bool)
        layers: list[Layer] = []
        for depth, width in enumerate(widths):
            layer_input = LayerInput(X)
            span = Span.of(layer_input, train)
            weights = self._decoder(layer_input, span, train, width, depth).weights(width)
            # Mixtures need the first layer's input to be kept, so that layer decides if they pay.
            pays = layers[0].is_mixture if layers else X.size + len(X) * width < X.shape[1] * width
            layers.append(span.lift(X, weights, pays))
            X = layers[-1].apply(X, X, self.activation)
        return layers, X

    def _preactivations(
        self, layer_input: LayerInput, train: Mask, widths: Iterable[int], depth: int, n_folds: int
    ) -> Iterator[tuple[int, Floats]]:
        (n_samples, n_features), left = layer_input.X.shape, []
        for width in widths:
            if self.decoder_C is None and pays_to_update(n_samples, n_features, width, n_folds):
                shared = layer_input.updated_decoder(width, self.activation, self.seed)
                if (values := shared.preactivation(train)) is not None:
                    yield width, values
                    continue
            left.append(width)
        if not left:
            return
        span = Span.of(layer_input, train, left[-1])
        # Up to n_features, widths are prefixes of one draw. Past it, each has its own.
        prefixes = [width for width in left if width <= n_features]
        for draw in filter(None, [prefixes, *([width] for width in left if width > n_features)]):
            decoder = self._decoder(layer_input, span, train, draw[-1], depth)
            yield from ((width, decoder.preactivation(width)) for width in draw)

    def _decoder(
        self, layer_input: LayerInput, span: Span, train: Mask, n_hidden: int, depth: int
    ) -> Decoder:
        units = layer_input.random_units(n_hidden, self.activation, self.seed, depth)
        return Decoder(span, units, train, self.decoder_C)
