import os
import shutil
from unittest import mock

import pytest

from sweeps.registry.destination import Destination


@pytest.fixture(autouse=True)
def own_environment():
    """Connecting puts a server's login, and MLflow's settings, into the environment."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    place = Destination(tmp_path_factory.mktemp("empty"))
    place.client(create=True)
    return place.database


@pytest.fixture
def place(tmp_path, empty_database):
    """An output folder whose database is made already, which saves each test the migrations."""
    place = Destination(tmp_path / "out")
    place.folder.mkdir(parents=True)
    (place.folder / "lock").touch()
    shutil.copy(empty_database, place.database)
    return place
