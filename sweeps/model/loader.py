"""What MLflow imports to open a saved model. A copy of this file lies in each model's code/."""

import atexit
import shutil
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any


def _load_pyfunc(path: str) -> Any:
    """Use elm-sweeps where it is installed, and otherwise the copy that came with the model."""
    if "sweeps" not in sys.modules and not any(metadata.distributions(name="elm-sweeps")):
        # It is unpacked because openSMILE reads its configuration from a file.
        unpacked = tempfile.mkdtemp(prefix="elm-sweeps-")
        atexit.register(shutil.rmtree, unpacked, ignore_errors=True)
        shutil.unpack_archive(Path(path, "code", "elm-sweeps.zip"), unpacked)
        sys.path.insert(0, unpacked)
    from sweeps import served_model

    return served_model._load_pyfunc(path)
