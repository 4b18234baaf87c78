"""How fast this machine is, and what a launch takes beside its trials."""

import os
import platform
import time
from contextlib import suppress

import numpy as np
from threadpoolctl import threadpool_limits

from features.files import cache_folder, content_key
from sweeps.engine.plan import NOMINAL_RATE
from sweeps.results.store import write_text


def fixed_seconds() -> float:
    """Starting Ray and MLflow, and writing the report and the models. Part of that is waiting."""
    return 8 + 12 * slowness()


def slowness() -> float:
    """Real seconds for each planned one. It is measured once for a machine and kept in the cache,
    so that a race is planned the same way each time."""
    machine = platform.node(), np.__version__, os.environ.get("OPENBLAS_CORETYPE")
    path = cache_folder() / "pace-1" / content_key(machine)
    with suppress(FileNotFoundError, ValueError):
        if (factor := float(path.read_text())) > 0:  # A truncated file can hold 0.
            return factor
    matrix, best = np.ones((600, 600)), float("inf")
    with threadpool_limits(1):
        for _ in range(20):
            started = time.perf_counter()
            matrix @ matrix
            best = min(best, time.perf_counter() - started)
    # Not all of the work is matrix products.
    factor = float((NOMINAL_RATE * best / (2 * 600**3)) ** 0.8)
    write_text(path, repr(factor))
    return factor
