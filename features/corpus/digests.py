"""The digest that identifies a row of a feature table."""

import hashlib

import numpy as np
from numpy.typing import NDArray


def compute_vector_digest(vector: NDArray[np.float32]) -> str:
    """Return the `digest` of `Corpus.rows` for a row with these features."""
    return hashlib.sha256(vector.tobytes()).hexdigest()[:32]
