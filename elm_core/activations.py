"""Activation functions. Each overwrites its argument, which is often the largest array around."""

from collections.abc import Callable

import numpy as np

from elm_core.arrays import Floats


def tanh(values: Floats) -> Floats:
    np.tanh(values, out=values)
    return values


def sigmoid(values: Floats) -> Floats:
    # NumPy's tanh is vectorised and cannot overflow; exp and expit each lack one of these.
    values *= 0.5
    tanh(values)
    values *= 0.5
    values += 0.5
    return values


def relu(values: Floats) -> Floats:
    np.maximum(values, 0, out=values)
    return values


ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "sigmoid": sigmoid,
    "tanh": tanh,
    "relu": relu,
}
