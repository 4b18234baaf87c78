"""scikit-learn estimators. Standardise X first. Float32 stays float32, which is twice as fast."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from elm_core.arrays import Floats
from elm_core.families import elm, elm_ae, kelm, ridge
from elm_core.families.readout import ReadoutFamily
from elm_core.targets import Classes

DTYPES = [np.float64, np.float32]
RandomState = int | np.random.RandomState | None


class _Readout(BaseEstimator):  # type: ignore[misc]
    """One configuration of a family that ends in a ridge read-out with penalty 1/C."""

    family: ClassVar[ReadoutFamily]

    def _fit(self, X: Floats, T: Floats, weights: Floats | None = None) -> None:
        family, given = self.family, vars(self)
        params = {name: given[name] for name in family.axes if name in given}
        if params.get("decoder_C", 1) is None:
            del params["decoder_C"]
        for name, value in params.items():
            if not (choices := family.axes[name].choices):
                _check_positive(value, name, Real)
            elif value not in choices:
                raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}.")
        if family.max_layers:
            is_one = isinstance(self.n_hidden, int)
            widths = [self.n_hidden] if is_one else np.atleast_1d(self.n_hidden).tolist()
            params["widths"] = tuple(widths)
            for width in widths if 0 < len(widths) <= family.max_layers else [self.n_hidden]:
                _check_positive(width, "n_hidden", Integral)
        seed = getattr(self, "random_state", 0)
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.arrays_ = family.fit_arrays(X, T, weights, params, int(seed))

    def _accept(self, X: Floats) -> Floats:
        """All that `validate_data` would do for a plain array."""
        self.n_features_in_ = X.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        return X

    def _scores(self, X: ArrayLike) -> Floats:
        fitted = vars(self)
        is_like_training = _is_plain(X) and X.shape[1] == fitted.get("n_features_in_")
        if not is_like_training or "arrays_" not in fitted or "feature_names_in_" in fitted:
            check_is_fitted(self)
            X = validate_data(self, X, dtype=DTYPES, reset=False)
        return self.family.outputs(self.arrays_, np.asarray(X))


class _Classifier(ClassifierMixin, _Readout):  # type: ignore[misc]
    """Targets are +1 and -1. `weighting="balanced"` gives every class the same total weight."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if _is_plain(X) and isinstance(y, np.ndarray) and _are_plain_labels(y, len(X)):
            inputs = self._accept(X)
        else:
            inputs, y = validate_data(self, X, y, dtype=DTYPES)
            check_classification_targets(y)
        self.classes_ = np.unique(y)
        labels, weights = self.classes_.searchsorted(y), None
        if self.weighting == "balanced":
            weights = Classes(self.classes_.tolist(), labels).balanced_weights(
                np.arange(len(labels))
            )
        self._fit(inputs, (2 * np.eye(len(self.classes_)) - 1).take(labels, axis=0), weights)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Scores (n_samples, n_classes), or the second class's alone if there are two."""
        scores = self._scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class _Regressor(MultiOutputMixin, RegressorMixin, _Readout):  # type: ignore[misc]
    """It learns the targets less their mean, all from one factorisation."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if _is_plain(X) and isinstance(y, np.ndarray) and _are_plain_numbers(y, len(X)):
            inputs, values = self._accept(X), y
        else:
            inputs, values = validate_data(
                self, X, y, dtype=DTYPES, multi_output=True, y_numeric=True
            )
        self.output_shape_ = values.shape[1:]
        values = np.asarray(values, np.float64).reshape(len(values), -1)
        self.mean_ = values.mean(axis=0)
        self._fit(inputs, values - self.mean_)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        return np.asarray(self._scores(X) + self.mean_).reshape(-1, *self.output_shape_)


class LinearRidgeClassifier(_Classifier):
    """The read-out on the features themselves."""

    family = ridge.Ridge()

    def __init__(self, C: float = 1e-3, weighting: str = "none") -> None:
        self.C = C
        self.weighting = weighting


class LinearRidgeRegressor(_Regressor):
    """`LinearRidgeClassifier` for numbers."""

    family = ridge.Ridge()

    def __init__(self, C: float = 1.0) -> None:
        self.C = C


class ELMClassifier(_Classifier):
    """The read-out on f(gain XW + b), with W and b uniform on (-0.5, 0.5)."""

    family = elm.ELM()

    def __init__(
        self,
        n_hidden: int = 1000,
        activation: str = "tanh",
        C: float = 0.01,
        weighting: str = "none",
        random_state: RandomState = None,
        gain: float = 1.0,
    ) -> None:
        self.n_hidden = n_hidden
        self.activation = activation
        self.C = C
        self.weighting = weighting
        self.random_state = random_state
        self.gain = gain


class ELMRegressor(_Regressor):
    """`ELMClassifier` for numbers."""

    family = elm.ELM()

    def __init__(
        self,
        n_hidden: int = 1000,
        activation: str = "tanh",
        C: float = 0.01,
        random_state: RandomState = None,
        gain: float = 1.0,
    ) -> None:
        self.n_hidden = n_hidden
        self.activation = activation
        self.C = C
        self.random_state = random_state
        self.gain = gain


class ELMAutoEncoderClassifier(_Classifier):
    """The read-out on one or more ELM auto-encoder layers, of the widths in `n_hidden`.

    Each decoder solves the orthogonal Procrustes problem or, given `decoder_C`, a ridge problem.
    """

    family = elm_ae.ELMAutoEncoder()

    def __init__(
        self,
        n_hidden: int | Sequence[int] = 1000,
        activation: str = "tanh",
        C: float = 0.01,
        decoder_C: float | None = None,
        weighting: str = "none",
        random_state: RandomState = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.activation = activation
        self.C = C
        self.decoder_C = decoder_C
        self.weighting = weighting
        self.random_state = random_state


class ELMAutoEncoderRegressor(_Regressor):
    """`ELMAutoEncoderClassifier` for numbers."""

    family = elm_ae.ELMAutoEncoder()

    def __init__(
        self,
        n_hidden: int | Sequence[int] = 1000,
        activation: str = "tanh",
        C: float = 0.01,
        decoder_C: float | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.activation = activation
        self.C = C
        self.decoder_C = decoder_C
        self.random_state = random_state


class KernelELMClassifier(_Classifier):
    """The read-out on a linear, rbf, polynomial or cosine kernel: see `elm_core.kernels`."""

    family = kelm.KernelELM()

    def __init__(
        self,
        kernel: str = "rbf",
        C: float = 10.0,
        gamma: float = 0.5,
        degree: int = 2,
        weighting: str = "none",
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.degree = degree
        self.weighting = weighting


class KernelELMRegressor(_Regressor):
    """`KernelELMClassifier` for numbers."""

    family = kelm.KernelELM()

    def __init__(
        self, kernel: str = "rbf", C: float = 10.0, gamma: float = 0.5, degree: int = 2
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.degree = degree


def _is_plain(X: object) -> TypeGuard[Floats]:
    """Whether X needs none of scikit-learn's checks, which take longer than a small fit."""
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype not in DTYPES or not X.size:
        return False
    flat = X.ravel("K")
    return math.isfinite(np.vdot(flat, flat))


def _are_plain_labels(y: NDArray[Any], n_samples: int) -> bool:
    return y.shape == (n_samples,) and y.dtype.kind in "iuU"


def _are_plain_numbers(y: NDArray[Any], n_samples: int) -> bool:
    return y.ndim in (1, 2) and len(y) == n_samples and _is_plain(y.reshape(n_samples, -1))


def _check_positive(value: float, name: str, kind: type) -> None:
    if not (isinstance(value, kind) and 0 < value < math.inf):
        raise ValueError(
            f"{name} must be a positive {kind.__name__.lower()} number, not {value!r}."
        )
