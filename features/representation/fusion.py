"""Fusions in a worker: each part is held once, and its Gram matrix is computed once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from features.representation.matrices import Mask, Matrices, Matrix

Weights = Sequence[tuple[str, float]]
"""The parts of a fusion, each with the factor of its Gram matrix."""


@dataclass(frozen=True)
class Pool:
    """Representations that are made of the same `parts`. A part may also be a fusion of one."""

    parts: Mapping[str, Matrices]
    fusions: Mapping[str, Weights]

    @property
    def is_shared(self) -> bool:
        return all(part.is_shared for part in self.parts.values())

    def matrix(self, name: str, fold: int, fit: Mask) -> Matrix:
        """Side by side and weighted, the parts have the fusion's Gram matrix."""
        weights = self.fusions[name]
        if len(weights) == 1:
            return self.parts[weights[0][0]].matrix(fold, fit)
        return np.hstack(
            [self.parts[part].matrix(fold, fit) * np.float32(w**0.5) for part, w in weights]
        )


def in_turn(fusions: Mapping[str, Weights]) -> Iterator[tuple[str, dict[str, float], list[str]]]:
    """Each part once, with its weight in the fusions that have it, and those that it completes.

    An encoder's blocks come in their order, so that few windows are unfinished at a time.
    """
    left = {name: {part for part, _ in weights} for name, weights in fusions.items()}
    for part in sorted(set().union(*left.values()), key=part_order):
        users = [name for name, parts in left.items() if part in parts]
        for name in users:
            left[name].remove(part)
        factors = {name: sum(w for own, w in fusions[name] if own == part) for name in users}
        yield part, factors, [name for name in users if not left[name]]


def most_unfinished(fusions: Mapping[str, Weights]) -> int:
    """How many sums `in_turn` keeps open at once."""
    unfinished: set[str] = set()
    most = 0
    for _, factors, completed in in_turn(fusions):
        unfinished.update(factors)
        most = max(most, len(unfinished))
        unfinished.difference_update(completed)
    return most


def part_order(part: str) -> tuple[str, int, str]:
    return part.rstrip("0123456789"), len(part), part
