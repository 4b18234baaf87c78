import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Two processes run the tests side by side, so threads that spin as they wait would slow them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora and reference files, which are not part of the project."""
    folder = Path(os.environ.get("ELM_SWEEPS_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip(f"no corpora at {folder}: set ELM_SWEEPS_SHARED")
    return folder.resolve()


@pytest.fixture
def other_disk(tmp_path):
    """An empty directory on another file system than `tmp_path`."""
    root = Path("/dev/shm")
    if not root.is_dir() or root.stat().st_dev == tmp_path.stat().st_dev:
        pytest.skip(f"{root} is not a separate file system")
    with tempfile.TemporaryDirectory(dir=root) as directory:
        yield Path(directory)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ELM_SWEEPS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        yield
