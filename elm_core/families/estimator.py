"""Any scikit-learn estimator or pipeline, as a family."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from elm_core.arrays import Floats, Ints
from elm_core.families.base import Arrays, Fitted, NotSavable, Params
from elm_core.families.refitted import RefittedFamily
from elm_core.families.serialization import check_node_indices
from elm_core.targets import Target
from elm_core.validation.cost import CALL, Cost

# Raise this when the way in which estimators are fitted or scored changes.
_VERSION = 2


class Estimator(RefittedFamily):
    """`source` is an estimator, or the import path of one, or of a class or function that gives
    one. `steps` are such sources of transformers that come before it.

    Nothing is imported until a sweep runs it, so opening a folder or a model runs no user's code.
    """

    def __init__(self, name: str, source: Any = None, steps: tuple[Any, ...] = ()) -> None:
        self.name, self._source, self._steps = name, source, steps

    @cached_property
    def template(self) -> Any:
        from sklearn.base import clone
        from sklearn.pipeline import make_pipeline

        parts = [clone(_resolve(source)) for source in (*self._steps, self._source)]
        return make_pipeline(*parts) if self._steps else parts[0]

    @cached_property
    def version(self) -> str:  # type: ignore[override]
        """A hash of the estimator's settings and code, so that no stale result is served."""
        digest = hashlib.sha256(_describe(self.template).encode())
        return f"{_VERSION}-{digest.hexdigest()[:16]}"

    def notes(self, n_rows: int) -> list[str]:
        text = " ".join(repr(self.template).split())
        return [] if text == f"{self.name}()" else [f"{self.name} is {text}."]

    def check(self, target: Target, params: Params) -> None:
        target.check_estimator(self._configured(target, params, 0))

    def fit(self, X: Floats, target: Target, params: Params, seed: int) -> Fitted:
        def fit_column(y: Any) -> Any:
            # A step with copy=False overwrites its input.
            estimator = self._configured(target, params, seed)
            return _fit_with_groups(estimator, X.copy(), y, target.groups)

        return fitted_estimator(target.fit_estimator(fit_column), target)

    def load(self, arrays: Arrays, target: Target) -> Fitted:
        return load_estimator(arrays, target)

    def fit_cost(self, n_rows: int, n_features: int) -> Cost:
        """Only a guess, as nothing is known about the estimator."""
        return Cost(3000 * CALL + 1e4 * n_rows * n_features, 24 * n_rows * n_features)

    def _configured(self, target: Target, params: Params, seed: int) -> Any:
        from sklearn.base import clone

        estimator = clone(self.template)
        # Beside `steps`, a plain name is a parameter of the last step.
        last = f"{estimator.steps[-1][0]}__" if self._steps else ""
        estimator.set_params(**{n if "__" in n else last + n: v for n, v in params.items()})
        settings = estimator.get_params().items()
        unseeded = [n for n, value in settings if n.endswith("random_state") and value is None]
        weights = {
            name: _by_index(value, target)
            for name, value in settings
            if name.endswith("class_weight") and isinstance(value, dict)
        }
        return estimator.set_params(**dict.fromkeys(unseeded, seed), **weights)


def _fit_with_groups(estimator: Any, X: Floats, y: Any, groups: Ints | None) -> Any:
    """Fit, and route `groups` to every splitter or `fit` method within that takes them."""
    from sklearn import config_context
    from sklearn.utils.metadata_routing import get_routing_for_object
    from sklearn.utils.validation import has_fit_parameter

    if has_fit_parameter(estimator, "groups"):
        return estimator.fit(X, y, groups=groups)
    parts = [part for part in estimator.get_params().values() if not isinstance(part, type | str)]
    steps = [part for part in parts if has_fit_parameter(part, "groups")]
    splitters = [get_routing_for_object(part) for part in parts if hasattr(part, "split")]
    if not steps and not any(routing.consumes("split", ["groups"]) for routing in splitters):
        return estimator.fit(X, y)
    with config_context(enable_metadata_routing=True):
        for step in steps:
            step.set_fit_request(groups=True)
        return estimator.fit(X, y, groups=groups)


def _by_index(weights: dict[Any, float], target: Target) -> dict[int, float]:
    """The user names classes by their labels, and the estimator is fitted on their indices."""
    named = {str(label): weight for label, weight in weights.items()}
    if unknown := sorted(named.keys() - set(target.names)):
        raise ValueError(
            f"`class_weight` names {unknown[0]!r}, and the classes are {', '.join(target.names)}"
        )
    return {index: named.get(name, 1) for index, name in enumerate(target.names)}


def fitted_estimator(
    estimator: Any,
    target: Target,
    prepare: Callable[[Floats], Floats] = lambda X: X,
    further: Arrays | None = None,
) -> Fitted:
    """`prepare` turns features into the estimator's input, and `further` are its arrays."""

    def arrays() -> Arrays:
        import skops.io

        try:
            data = skops.io.dumps(estimator)
        except Exception as error:
            raise NotSavable(f"skops cannot store it: {error}") from None
        if foreign := _foreign_types(data):
            raise NotSavable(f"loading it would run the code of {', '.join(foreign)}")
        return {**(further or {}), "skops": np.frombuffer(data, np.uint8)}

    return Fitted(lambda X: target.estimator_scores(estimator, prepare(X)), arrays)


def load_estimator(
    arrays: Arrays, target: Target, prepare: Callable[[Floats], Floats] = lambda X: X
) -> Fitted:
    import skops.io

    data = arrays["skops"].tobytes()
    if foreign := _foreign_types(data):
        raise NotSavable(f"loading it would run the code of {', '.join(foreign)}")
    estimator = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    check_node_indices(estimator)
    return Fitted(lambda X: target.estimator_scores(estimator, prepare(X)), lambda: arrays)


# Beyond the types that skops trusts, fitted trees and neighbours hold these containers of numbers.
_PLAIN_DATA = re.compile(
    r"numpy\.dtype|sklearn\.[\w.]+\.(Tree|TreePredictor|KDTree|BallTree|\w+Distance(32|64))"
)


def _foreign_types(data: bytes) -> list[str]:
    import skops.io

    return [n for n in skops.io.get_untrusted_types(data=data) if not _PLAIN_DATA.fullmatch(n)]


def _resolve(source: Any) -> Any:
    if isinstance(source, str):
        module, name = re.split(r"[.:](?=\w+$)", source)
        source = getattr(import_module(module), name)
    is_instance = hasattr(source, "fit") and not isinstance(source, type)
    return source if is_instance else source()


def _describe(value: Any) -> str:
    """Text that changes with an estimator's settings and code, and is the same in each process."""
    if isinstance(value, dict):
        return str({key: _describe(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return str([_describe(item) for item in value])
    if isinstance(value, str | int | float | None):
        return repr(value)
    import cloudpickle

    is_estimator = hasattr(value, "get_params") and not isinstance(value, type)
    owner = type(value) if is_estimator else value
    code = _code_of(owner) or hashlib.sha256(cloudpickle.dumps(owner)).hexdigest()
    return f"{code}({_describe(value.get_params(deep=False))})" if is_estimator else code


def _code_of(owner: Any) -> str | None:
    """The name, the package's version and the module's text of an importable class or function."""
    module = sys.modules.get(getattr(owner, "__module__", ""))
    if module and owner is getattr(module, getattr(owner, "__qualname__", ""), module):
        package = sys.modules[module.__name__.partition(".")[0]]
        with suppress(TypeError, OSError):  # A notebook's classes have no file.
            text = hashlib.sha256(Path(inspect.getfile(owner)).read_bytes()).hexdigest()
            return f"{owner.__qualname__} {getattr(package, '__version__', '')} {text}"
    return None
