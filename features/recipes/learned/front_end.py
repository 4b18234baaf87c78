"""A learned representation fitted on a whole corpus, as plain arrays, for saved models."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.recipes.learned import Training
from features.recipes.learned.segments import Floats, Utterance, is09_segments
from features.recipes.learned.systems import needs_is09, outputs, with_inputs
from features.recipes.torch_runtime import require_torch


def front_end_rows(
    name: str,
    arrays: Mapping[str, NDArray[Any]],
    waveforms: Sequence[Floats],
    training: Training,
    n_classes: int,
) -> Floats:
    """A row per waveform, ready for the read-out, from the arrays of `fitting.fit_front_end`."""
    require_torch(name)
    from features.recipes.learned.parts import Parts

    heuristic = needs_is09(outputs(name))
    utterances = [Utterance(w, is09_segments(w) if heuristic else None) for w in waveforms]
    parts = Parts(utterances, n_classes, training)
    for part in with_inputs(outputs(name)):
        prefix = f"{part}:"
        parts.load(
            part, {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
        )
    return np.hstack([parts.rows(part) for part in outputs(name)])
