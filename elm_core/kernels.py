"""Kernels, computed from inner products. They divide by the number of features d, so that one range
of gamma and C suits standardised features of any width."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from elm_core.arrays import Floats
from elm_core.linalg import product

KERNELS = ("linear", "rbf", "polynomial", "cosine")


@dataclass(frozen=True)
class KernelFunction:
    """linear: x.y / d. rbf: exp(-gamma |x - y|^2 / d). polynomial: (1 + gamma x.y / d)^degree.
    cosine: x.y / |x||y|. The result is multiplied by `scale`, after `shift` is added."""

    name: str
    gamma: float = 1.0
    degree: int = 1
    shift: float = 0.0
    scale: float = 1.0

    def of_gram(self, gram: Floats, n_features: int) -> Floats:
        return self._of_products(gram, gram.diagonal(), gram.diagonal(), n_features)

    def between(self, X: Floats, Y: Floats) -> Floats:
        """(len(X), len(Y))"""
        rows, columns = (np.einsum("ij,ij->i", M, M, dtype=np.float64) for M in (X, Y))
        return self._of_products(product(X, Y.T.astype(np.float64)), rows, columns, X.shape[1])

    def _of_products(self, products: Floats, rows: Floats, columns: Floats, d: int) -> Floats:
        """`rows` and `columns` are the squared lengths of the two sides' vectors."""
        values: Floats
        if self.name == "cosine":
            values = products / np.sqrt(np.where(rows > 0, rows, 1))[:, None]
            values /= np.sqrt(np.where(columns > 0, columns, 1))
        elif self.name == "rbf":
            values = products * (2 * self.gamma / d)
            values -= rows[:, None] * (self.gamma / d)
            values -= columns * (self.gamma / d)
            np.exp(values, out=values)
        elif self.name == "polynomial":
            values = (1 + products * (self.gamma / d)) ** self.degree
        else:
            values = products / d
        if (self.shift, self.scale) != (0, 1):
            values += self.shift
            values *= self.scale
        return values

    def arrays(self) -> dict[str, Any]:
        numbers = [self.gamma, self.degree, self.shift, self.scale]
        return {"kernel": np.array(self.name), "kernel_settings": np.array(numbers)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "KernelFunction":
        gamma, degree, shift, scale = arrays["kernel_settings"].tolist()
        return cls(str(arrays["kernel"]), gamma, int(degree), shift, scale)
