"""MLflow's way into a saved model. The MLmodel files of format 1 name this module."""

from pathlib import Path

from sweeps.model.prediction import Model
from sweeps.model.pyfunc import ServedModel


def _load_pyfunc(path: str) -> ServedModel:
    return ServedModel(Model(Path(path)))
