"""mlflow/start.sh on a real PostgreSQL, and what a sweep does when that server fails."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pandas as pd
import psutil
import pytest
import requests
import yaml

from features.errors import InputError
from sweeps.model import open_model
from sweeps.registry.destination import Destination
from sweeps.tracking import Tracker
from sweeps.tracking.experiment import SweepExperiment
from tests.sweeps.cluster import launches
from tests.sweeps.tracking import toy_sweep as toy
from tests.sweeps.tracking.processes import (
    free_port,
    kill_again_and_again,
    running,
    wait_for_server,
    wait_until,
)

FOLDER = Path(__file__).parents[3] / "mlflow"
DATABASE_PASSWORD, ADMIN_PASSWORD = "data base/s3cret", "admin-s3cret-2468"


@pytest.fixture(scope="module")
def postgres():
    """The settings of a new PostgreSQL that asks for a password."""
    pytest.importorskip("psycopg2")
    installed = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not any(installed):
        pytest.skip("PostgreSQL is not installed")
    programs = Path(next(filter(None, installed))).parent
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    port = str(free_port())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(DATABASE_PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)

        def call(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True)

        call("initdb", "-U", "mlflow", "-A", "scram-sha-256", "--pwfile=password", "--no-sync")
        call("pg_ctl", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k {folder}", "start")
        yield {
            "PGHOST": "127.0.0.1",
            "PGPORT": port,
            "PGUSER": "mlflow",
            "PGPASSWORD": DATABASE_PASSWORD,
            "PGDATABASE": "postgres",
        }
        call("pg_ctl", "-m", "immediate", "stop")


class Server:
    def __init__(self, folder, database):
        self.folder, port = folder, str(free_port())
        self.address = f"http://127.0.0.1:{port}"
        self.uri = f"http://admin:{ADMIN_PASSWORD}@127.0.0.1:{port}"
        self.settings = database | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "MLFLOW_DATA": str(folder / "data"),
            "MLFLOW_PORT": port,
            "MLFLOW_WORKERS": "1",
            "MLFLOW_AUTH_ADMIN_PASSWORD": ADMIN_PASSWORD,
        }
        self._stack = ExitStack()

    def start(self):
        log = self._stack.enter_context((self.folder / "log").open("a"))
        options = {"env": os.environ | self.settings, "stdout": log, "stderr": log}
        self.process = self._stack.enter_context(running([FOLDER / "start.sh"], **options))
        wait_for_server(self.process, f"{self.address}/health")

    def kill(self):
        self._stack.close()

    def assert_holds(self, out, configs):
        experiment_id = toy.runs_of(out, self.uri)[0].info.experiment_id
        toy.assert_tracked_once(Destination(out, self.uri).client(), experiment_id, configs)


@pytest.fixture(scope="module")
def server(postgres, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"), postgres)
    (server.folder / "data").mkdir()
    (server.folder / "data" / "accounts.ini").write_text(
        "[mlflow]\ndefault_permission = NO_PERMISSIONS\nadmin_username = admin\n"
        f"database_uri = sqlite:///{server.folder}/data/accounts.db\nauth_cache_ttl_seconds = 60\n"
    )
    try:
        server.start()
        yield server
    finally:
        server.kill()


def test_the_script_opens_to_no_network_without_logins(tmp_path):
    settings = {"PATH": os.environ["PATH"], "PGDATABASE": "mlflow", "MLFLOW_HOST": "0.0.0.0"}
    result = subprocess.run(FOLDER / "start.sh", env=settings, cwd=tmp_path, capture_output=True)
    assert (result.returncode, b"without logins" in result.stderr) == (2, True)


def test_compose_has_no_default_password_and_publishes_on_loopback():
    services = yaml.safe_load((FOLDER / "compose.yaml").read_text())["services"].values()
    passwords = [v for s in services for k, v in s["environment"].items() if "PASSWORD" in k]
    assert len(passwords) == 3
    assert all(password.startswith("${") and ":?" in password for password in passwords)
    ports = [port for service in services for port in service.get("ports", [])]
    assert ports == ["${MLFLOW_PUBLISH:-127.0.0.1}:5000:5000"]


@pytest.mark.slow
def test_the_server_is_on_loopback_and_wants_a_login(server, tmp_path):
    main = psutil.Process(server.process.pid)
    processes = [main, *main.children(recursive=True)]
    sockets = [connection for process in processes for connection in process.net_connections()]
    assert {connection.laddr.ip for connection in sockets} == {"127.0.0.1"}
    assert not [word for process in processes for word in process.cmdline() if "s3cret" in word]
    assert requests.get(server.address).status_code == 401
    with pytest.raises(InputError, match="not authenticated"):
        Tracker(tmp_path, "toy", "identity", server.uri.replace("2468", "0000")).__enter__()


@pytest.mark.slow
def test_users_without_default_permissions_each_get_their_model(server, tmp_path):
    uris = []
    for user in ("ann", "bob"):
        login = {"username": user, "password": f"{user}-has-a-password"}
        requests.post(f"{server.uri}/api/2.0/mlflow/users/create", json=login).raise_for_status()
        uri = server.address.replace("//", f"//{user}:{login['password']}@")
        place = Destination(tmp_path / user, uri)
        for key in ("first", "second"):
            files, models = toy.outputs(place.out, key)
            experiment = SweepExperiment(place, user, user, {})
            winners = toy.winners(corpus="calls")
            (model,) = experiment.finish(winners, {"calls": files["toy"]}, {"calls": models["toy"]})
        labels = open_model(model, uri).predict_features(pd.DataFrame({"pitch": [2]}))["label"]
        assert labels.tolist() == ["high"]
        uris.append(model)
    assert uris == ["models:/calls@champion", "models:/calls-bob@champion"]


@pytest.mark.slow
def test_two_launches_go_straight_to_a_new_postgresql_database(postgres, tmp_path):
    import psycopg2

    os.environ.update(postgres)
    with closing(psycopg2.connect()) as connection:
        connection.autocommit = True
        connection.cursor().execute("CREATE DATABASE direct")
    uri = f"postgresql://mlflow@127.0.0.1:{postgres['PGPORT']}/direct"
    commands = [[sys.executable, toy.__file__, tmp_path / name, "-1", uri] for name in "ab"]
    assert [launch.wait() for launch in list(map(subprocess.Popen, commands))] == [0, 0]
    for number in "12":
        toy.assert_tracked_once(Destination(tmp_path, uri).client(), number, toy.LONG_GRID)


@pytest.mark.slow
def test_kills_lose_and_double_nothing_and_no_password_is_kept(server, tmp_path):
    place, counts = Destination(tmp_path, server.uri), [0]

    def count_runs():
        if "page" in place.state():
            counts.append(len(toy.runs_of(tmp_path, server.uri)))
        return counts[-1]

    kill_again_and_again(tmp_path, count_runs, server.uri, kills=3)
    server.assert_holds(tmp_path, toy.LONG_GRID)
    (uri,) = place.state()["models"]
    labels = open_model(uri, server.uri).predict_features(pd.DataFrame({"pitch": [2]}))["label"]
    assert labels.tolist() == ["high"]
    files = [file for folder in (tmp_path, server.folder) for file in folder.rglob("*")]
    assert server.folder / "data" / "artifacts" in {p for file in files for p in file.parents}
    assert not [file for file in files if file.is_file() and b"s3cret" in file.read_bytes()]


@pytest.mark.slow
def test_sweeps_outlive_the_server_and_it_catches_up(server, tmp_path):
    long, short = (toy.tracker(tmp_path / name, server.uri) for name in ("long", "short"))
    configs = toy.grid()
    with long, short:
        assert long.link.startswith(f"{server.address}/#/experiments/")
        long.log(configs[0], toy.row(configs[0]))
        wait_until(lambda: len(toy.runs_of(tmp_path / "long", server.uri)) == 3)
        server.kill()
        for config in configs:
            long.log(config, toy.row(config))
            short.log(config, toy.row(config))
        warning = short.finish(toy.winners(), *toy.outputs(tmp_path / "short"))
        server.start()
        assert long.finish(toy.winners(), *toy.outputs(tmp_path / "long")) is None
    server.assert_holds(tmp_path / "long", configs)

    assert "Run the same command again" in warning
    assert "s3cret" not in warning
    assert not short.up_to_date
    with short:
        for config in configs:
            short.log(config, toy.row(config))
        assert short.finish(toy.winners(), *toy.outputs(tmp_path / "short")) is None
    assert short.up_to_date
    server.assert_holds(tmp_path / "short", configs)


@pytest.mark.slow
def test_a_launch_whose_server_goes_down_ends_as_an_undisturbed_one(server, tmp_path):
    spec, out = launches.write_spec(tmp_path), tmp_path / "out"
    with launches.launched(spec, out, "--tracking-uri", server.uri) as launch:
        launch.wait_for(lambda: launches.stored(out))
        server.kill()
        assert launch.status() == 0, launch.output
        assert "Run the same command again" in launch.output
        assert "s3cret" not in launch.output
    kept = launches.stored(out)
    server.start()
    assert "Warning" not in launches.finish(spec, out, "--tracking-uri", server.uri)
    assert launches.stored(out) == kept
    launches.finish(spec, tmp_path / "undisturbed")
    launches.assert_undisturbed(out, tmp_path / "undisturbed", server.uri)
