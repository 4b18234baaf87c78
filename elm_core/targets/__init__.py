"""The kinds of target. A new one is a file here and an entry in `TARGETS`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from elm_core.targets.base import Metric, PredictionError, Rescaling, Target
from elm_core.targets.classes import Classes
from elm_core.targets.ratings import Ratings, choose_origin

__all__ = [
    "Classes",
    "Metric",
    "PredictionError",
    "Ratings",
    "Rescaling",
    "Target",
    "target_from_state",
    "target_of",
]

TARGETS: dict[str, type[Target]] = {Classes.kind: Classes, Ratings.kind: Ratings}


def target_of(labels: Any, ratings: Any = None) -> Target:
    """From a label for each row or, if there is one, from a DataFrame of ratings."""
    if ratings is None:
        return Classes.of(labels)
    values = ratings.to_numpy(np.float64)
    return Ratings([str(name) for name in ratings.columns], values, origin=choose_origin(values))


def target_from_state(state: Mapping[str, Any]) -> Target:
    """The inverse of `Target.state`. It has no rows, unless their `values` were added."""
    fields = {**state, "values": np.asarray(state.get("values", []))}
    return TARGETS[fields.pop("kind")](**fields)
