"""What sweeps.registry may do to a database: little to ours, and nothing to another's."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from features.errors import InputError
from sweeps.model import open_model
from sweeps.registry.destination import Destination
from tests.sweeps.tracking import toy_sweep as toy


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def labels(out):
    model = open_model("models:/toy@champion", str(out))
    return model.predict_features(pd.DataFrame({"pitch": [2, -2]}))["label"].tolist()


@pytest.fixture
def older_database(tmp_path):
    return shutil.copy(toy.unpack_format_1(tmp_path / "old").database, tmp_path / "team.db")


@pytest.mark.parametrize(
    "names",
    [
        ["mlflow.db"],
        ["mlflow.db", "artifacts/run/notes.txt"],
        ["Dockerfile"],
        ["state.json", "mlflow.db"],
        ["lock", "notes.txt"],
        [""],  # mlflow is a file
    ],
)
@pytest.mark.parametrize("uri", [None, "http://127.0.0.1:1"])
def test_a_users_own_mlflow_folder_is_refused_untouched(tmp_path, names, uri):
    for name in names:
        (file := tmp_path / "mlflow" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text('{"format": 1}')
    before = contents(tmp_path)
    with pytest.raises(InputError, match="Use another output folder"):
        toy.tracker(tmp_path, uri)
    with pytest.raises(InputError, match="Use another output folder"):
        labels(tmp_path)
    assert contents(tmp_path) == before


def test_a_database_put_beside_a_sweep_that_went_elsewhere_is_not_ours(tmp_path, empty_database):
    with toy.tracker(tmp_path, f"sqlite:///{shutil.copy(empty_database, tmp_path / 'a.db')}"):
        pass
    shutil.copy(empty_database, tmp_path / "mlflow" / "mlflow.db")
    with pytest.raises(InputError, match=r"has mlflow\.db, which no sweep made"):
        toy.tracker(tmp_path)


def test_a_teams_older_database_is_refused_unchanged(tmp_path, older_database):
    before, uri = older_database.read_bytes(), f"sqlite:///{older_database}"
    with pytest.raises(InputError, match="An older MLflow made it"):
        toy.tracker(tmp_path / "out", uri).__enter__()
    with pytest.raises(InputError, match="An older MLflow made it"):
        open_model("models:/toy@champion", uri)
    assert older_database.read_bytes() == before


def test_a_newer_database_and_a_mistyped_one_are_refused(tmp_path, older_database):
    with closing(sqlite3.connect(older_database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="A newer MLflow made it"):
        Destination(tmp_path, f"sqlite:///{older_database}").client(create=True)
    with pytest.raises(InputError, match="no such database"):
        open_model("models:/toy@champion", f"sqlite:///{tmp_path}/taem.db")
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_a_copied_folder_with_an_awkward_name_keeps_to_itself(place, tmp_path):
    toy.track(place.out)
    copy = Destination(shutil.copytree(place.out, tmp_path / "José's 100% #2? (final)"))
    shutil.rmtree(place.out)
    assert labels(copy.out) == ["high", "low"]
    toy.track(copy.out)
    toy.assert_tracked_once(copy.client(), "1", toy.grid())
    assert not place.out.exists()
    with pytest.raises(InputError, match="Cannot get models:/other@champion"):
        open_model("models:/other@champion", str(copy.out))


@pytest.mark.slow
def test_a_folder_of_format_1_opens_whole_after_a_move_and_an_upgrade_of_mlflow(tmp_path):
    place = toy.unpack_format_1(tmp_path / "José's 100% #2?")
    assert labels(place.out) == ["high", "low"]
    runs, client = {run.info.run_name: run for run in toy.runs_of(place.out)}, place.client()
    assert len(runs) == 1 + 3 + 8
    curve = client.get_metric_history(runs["toy elm-ae tanh C=1"].info.run_id, "ua")
    assert sorted((point.step, point.value) for point in curve)[1] == (100, 0.5)
    figure = client.download_artifacts(runs["toy"].info.run_id, "figures/curves.png")
    assert Path(figure).read_text() == "a figure"
    (backup,) = place.folder.glob("mlflow.*.db")
    with pytest.raises(InputError, match="An older MLflow made it"):
        Destination(tmp_path, client.tracking_uri.replace("mlflow.db", backup.name)).client()

    (place.folder / "state.json").unlink()  # As the docs advise, to send a sweep again.
    assert toy.track(place.out).closing_lines()[1] == "Registered: models:/toy@champion"
    assert len(client.search_runs(["1"])) == len(runs)
    toy.assert_tracked_once(client, "2", toy.grid())


@pytest.mark.slow
def test_launches_that_share_a_new_database_wait_for_each_other(tmp_path):
    uri = f"sqlite:///{tmp_path}/new/team.db"
    commands = [[sys.executable, toy.__file__, tmp_path / name, "-1", uri] for name in "ab"]
    assert [launch.wait() for launch in list(map(subprocess.Popen, commands))] == [0, 0]
    for number in "12":
        toy.assert_tracked_once(Destination(tmp_path, uri).client(), number, toy.LONG_GRID)
