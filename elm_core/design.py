"""What a ridge read-out sees of a hidden layer H: its units, or their inner products."""

from dataclasses import dataclass

from elm_core.arrays import Floats, Ints
from elm_core.linalg import gram, submatrix


@dataclass(frozen=True)
class Units:
    """H itself, (n_samples, n_hidden). The read-out then works in n_hidden x n_hidden (eq. 5)."""

    matrix: Floats

    def take(self, rows: Ints) -> "Units":
        return Units(self.matrix[rows])

    def scaled(self, factors: Floats) -> "Units":
        """The design of H with each row multiplied by its factor."""
        return Units(self.matrix * factors[:, None].astype(self.matrix.dtype))


@dataclass(frozen=True)
class Kernel:
    """HH', (n_samples, n_samples). The read-out then works in n_samples x n_samples (eq. 7)."""

    matrix: Floats

    def take(self, rows: Ints) -> "Kernel":
        return Kernel(submatrix(self.matrix, rows, rows))

    def scaled(self, factors: Floats) -> "Kernel":
        return Kernel(self.matrix * factors * factors[:, None])


Design = Units | Kernel


def prefers_kernel(n_samples: int, n_hidden: int) -> bool:
    # The units' side has further products to do, so the two cost the same before n_samples.
    return n_hidden >= 0.7 * n_samples


def design_of(hidden: Floats) -> Design:
    """The smaller side of a hidden layer (n_samples, n_hidden)."""
    return Kernel(gram(hidden)) if prefers_kernel(*hidden.shape) else Units(hidden)
