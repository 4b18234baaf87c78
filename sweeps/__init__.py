"""Sweeps of Extreme Learning Machines. Start at `sweep`."""

from typing import TYPE_CHECKING, Any

# MLflow puts a 0.1.0 model's bundled code first on the path. Importing these now keeps its old
# copies from being mixed with this package.
import elm_core  # noqa: F401
import features  # noqa: F401

if TYPE_CHECKING:
    from sweeps.api import sweep

__all__ = ["sweep"]


def __getattr__(name: str) -> Any:
    """`sweep` is imported on first use, so that `--help` and prediction stay quick."""
    if name != "sweep":
        raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
    from sweeps.api import sweep

    return sweep
