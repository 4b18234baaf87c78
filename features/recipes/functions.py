"""A user's function from a 16 kHz waveform to a vector, as a recipe."""

import pkgutil
import re
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.audio import SAMPLE_RATE, Waveform
from features.errors import InputError
from features.files import cache_folder, content_key, load_array, save_arrays
from features.recipes.base import WaveformError, WholeRecipe
from features.recipes.fingerprint import fingerprint

FORMAT = 1
# `package.module:function`, or `function()` for one that was given as an object.
NAME = re.compile(r"[\w.]+:[\w.]+|\w+\(\)")

Function = Callable[[Waveform], Any]

_given: dict[str, Function] = {}
# A function may change what it refers to, say by loading a model on its first call. This leads
# from its fingerprint after a run to the key that it had before.
_keys: dict[str, str] = {}


@dataclass(frozen=True)
class FunctionRecipe(WholeRecipe):
    """Runs in the process that was given the function: a worker may hold other code by its name.

    The recipe of a saved model knows its width, and has no function unless one was handed in.
    """

    name: str
    key: str
    function: Function | None
    saved_width: int | None = None
    gpu = False
    portable = False
    memory = 0
    seconds = 0.02

    @property
    def width(self) -> int | None:
        """None until the function has run."""
        noted = self.saved_width or load_array(self._width_note, "width")
        return None if noted is None else int(noted)

    @property
    def names(self) -> Sequence[str]:
        width = self.width or self.extract([_test_sound()]).shape[1]
        return [f"feature{index}" for index in range(width)]

    @property
    def groups(self) -> Sequence[str]:
        return [self.name] * len(self.names)

    @property
    def _width_note(self) -> Path:
        return cache_folder() / f"functions-{FORMAT}" / f"{self.key}.npz"

    def extract(self, waveforms: Sequence[Waveform]) -> NDArray[np.float32]:
        if self.function is None:
            raise InputError(
                f"This model's features come from the function {self.name}, and a model never "
                "runs code that it names. Give it the features as a table, or hand the function "
                "to `load_model` as `function`."
            )
        vectors, width = [], self.width
        try:
            for index, waveform in enumerate(waveforms):
                vectors.append(self._vector(self.function, waveform, index))
                if (length := len(vectors[-1])) != (expected := width or len(vectors[0])):
                    raise WaveformError(
                        index,
                        f"{self.name} returned {length} values, and {expected} for an earlier "
                        "recording. Pool over time, so that all vectors have one length.",
                    )
        finally:
            _keys[fingerprint(self.function)] = self.key
        if width is None:
            save_arrays(self._width_note, width=len(vectors[0]))
        return np.array(vectors)

    def _vector(self, function: Function, waveform: Waveform, index: int) -> NDArray[np.float32]:
        try:
            result = function(waveform.copy())
        except (Exception, SystemExit) as error:
            raise WaveformError(index, f"{self.name} raised {_described(error)}") from error
        try:
            values = np.asarray(result)
            with np.errstate(over="ignore"):
                vector = values.astype(np.float32, casting="same_kind").ravel()
        except (TypeError, ValueError, RuntimeError) as error:
            raise WaveformError(
                index,
                f"{self.name} returned a {type(result).__name__} that is not a vector of real "
                f"numbers: {error}",
            ) from None
        if not len(vector) or values.squeeze().ndim > 1:
            raise WaveformError(
                index,
                f"{self.name} returned an array of shape {values.shape}. It must return one "
                "vector for a recording, such as the mean over its frames.",
            )
        if len(bad := np.flatnonzero(~np.isfinite(vector))):
            raise WaveformError(
                index,
                f"{self.name} returned {values.flat[bad[0]]} at position {bad[0]}. Features must "
                "be finite in float32. Mend the function, or use `exclude_files`.",
            )
        return vector


def name_functions(entries: Iterable[str | Function]) -> list[str]:
    """A sweep's `features`, with each callable replaced by a name that `recipe_for` then knows."""
    names: list[str] = []
    for entry in entries:
        if isinstance(entry, str):
            names.append(entry)
            continue
        stem = re.sub(r"\W", "", getattr(entry, "__name__", type(entry).__name__)) or "function"
        name, count = f"{stem}()", 1
        while name in names:
            count += 1
            name = f"{stem}_{count}()"
        _given[name] = entry
        names.append(name)
    return names


def is_function(name: str) -> bool:
    return bool(NAME.fullmatch(name))


def recipe(name: str) -> FunctionRecipe:
    function = _given[name] if name in _given else _imported(name)
    return FunctionRecipe(name, _key(function), function)


def restored(name: str, key: str, width: int, function: Function | None) -> FunctionRecipe:
    if function is not None and _key(function) != key:
        raise InputError(
            f"This is not the function {name} as it was when the model was saved: its code, a "
            "value that it refers to, or the version of Python or of a library differs. If it "
            "computes the same, give the model its output as a table."
        )
    return FunctionRecipe(name, key, function, width)


def _key(function: Function) -> str:
    now = fingerprint(function)
    return _keys.get(now) or content_key(FORMAT, now)


def _imported(name: str) -> Function:
    if name.endswith("()"):
        raise InputError(
            f"The features {name} were a function given in Python. Give it again, or put it in a "
            "module and name it as module:function."
        )
    try:
        function: Function = pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot import the features {name}: {_described(error)}\nThe module must be "
            "installed, in the working folder or on PYTHONPATH, and is named without '.py'."
        ) from error
    if isinstance(function, type) or not callable(function):
        raise InputError(f"{name} is not a function. Name one that takes a waveform.")
    return function


def _described(error: BaseException) -> str:
    """An exception, and the line of the user's code that it came from."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [f for f in frames if f.filename != pkgutil.__file__ and "importlib" not in f.filename]
    place = f" ({own[0].filename}, line {own[0].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def _test_sound() -> Waveform:
    """Three seconds of a hum in noise, to learn the width where no recording is at hand."""
    time = np.arange(3 * SAMPLE_RATE) / SAMPLE_RATE
    noise = np.random.default_rng(0).normal(0, 0.01, len(time))
    return np.asarray(0.3 * np.sin(2 * np.pi * 150 * time) + noise, np.float32)
