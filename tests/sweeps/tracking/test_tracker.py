import os
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
import requests

from features.errors import InputError
from sweeps.registry.destination import Destination
from sweeps.tracking import Tracker
from tests.sweeps.tracking import toy_sweep as toy
from tests.sweeps.tracking.processes import free_port, kill_again_and_again, wait_until


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, text=True, env=os.environ | environment).strip()


def search(link, experiment_id, **query):
    url = link.replace("/curves", "/ajax-api/2.0/mlflow/runs/search")
    response = requests.post(url, json={"experiment_ids": [experiment_id], **query})
    response.raise_for_status()
    return response.json().get("runs", [])


def experiment_behind(link):
    page = requests.get(link).text
    return re.search(r"experiments/(\d+)/", page)[1]


def test_a_sweep_is_delivered_once_and_a_changed_one_apart(place):
    out = place.out
    assert not Tracker(out, "toy", "identity").up_to_date
    tracker = toy.track(out)
    assert tracker.closing_lines() == [
        f"MLflow: python -m sweeps.dashboard {out}",
        "Registered: models:/toy@champion",
    ]
    check = (
        "import sys, pathlib; from sweeps.tracking import Tracker; "
        f"print(Tracker(pathlib.Path({str(out)!r}), 'toy', 'identity').up_to_date, "
        "'mlflow' in sys.modules)"
    )
    assert python(check) == "True False"
    assert not Tracker(out, "toy", "identity", "http://127.0.0.1:1").up_to_date
    assert not Tracker(out, "toy", "changed").up_to_date

    toy.track(out, configs=toy.grid(2), identity="changed")
    client = Destination(out).client()
    assert len(client.search_runs(["1"])) == 1 + 1 + 2 + 10
    toy.assert_tracked_once(client, "2", toy.grid(2))


def test_the_link_works_during_a_sweep_and_an_interruption_leaves_nothing_running(place):
    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt), toy.tracker(place.out) as tracker:
        config = toy.grid()[0]
        tracker.log(config, toy.row(config))
        experiment_id = experiment_behind(tracker.link)
        wait_until(lambda: len(search(tracker.link, experiment_id)) == 3)
        (courier,) = set(psutil.Process().children()) - before
        assert {connection.laddr.ip for connection in courier.net_connections()} == {"127.0.0.1"}
        # As a page of another site would ask, after rebinding its name to this machine.
        foreign = requests.get(tracker.link.removesuffix("curves"), headers={"Host": "other.test"})
        assert foreign.status_code == 403
        posted = requests.post(tracker.link, headers={"Origin": "http://other.test"})
        assert posted.status_code == 403
        if os.geteuid() == 0:  # Only root can act as another user.
            os.seteuid(65534)
            try:
                theirs = socket.socket()
            finally:
                os.seteuid(0)
            with theirs:
                theirs.connect(("127.0.0.1", urlsplit(tracker.link).port))
                theirs.sendall(b"GET /curves HTTP/1.0\r\n\r\n")
                assert b" 403 " in theirs.recv(100)
        raise KeyboardInterrupt
    assert not courier.is_running()
    assert not tracker.up_to_date
    runs = toy.runs_of(place.out)
    assert sorted(run.info.status for run in runs) == ["KILLED"] * 3


def test_a_server_that_is_down_is_named_without_its_password(tmp_path):
    place = f"127.0.0.1:{free_port()}"
    with pytest.raises(InputError) as raised:
        Tracker(tmp_path, "toy", "identity", f"http://ann:s3cr@t@{place}/").__enter__()
    assert f"Cannot use MLflow at http://{place}: " in str(raised.value)
    assert "refused" in str(raised.value)
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"s3cr" not in stored + str(raised.value).encode()


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql://ann:s3cr%2Ft@db/runs",
        "postgresql://ann:s3cr/t@db/runs",
        "postgresql://ann@db/runs?password=s3cr/t",
    ],
)
def test_no_form_of_password_is_shown(uri):
    place = Destination(Path(), uri)
    assert place.shown == "postgresql://db/runs"
    assert "s3cr" not in place.explain(ValueError(f"{uri} has s3cr/t")) + repr(place)


@pytest.mark.parametrize("uri", ["mlruns", "localhost:5000", "file:///tmp/mlruns", ""])
def test_an_address_that_is_neither_server_nor_database_is_refused(uri):
    with pytest.raises(InputError, match="must name an MLflow server"):
        Tracker(Path(), "toy", "identity", uri)


def test_telemetry_is_off_whatever_the_environment():
    code = (
        "import os; from sweeps.registry.destination import quieten_mlflow; quieten_mlflow(); "
        "print(os.environ['MLFLOW_DISABLE_TELEMETRY'], '_MLFLOW_TESTING_TELEMETRY' in os.environ)"
    )
    wanted = {"MLFLOW_DISABLE_TELEMETRY": "false", "_MLFLOW_TESTING_TELEMETRY": "true"}
    assert python(code, **wanted) == "true False"


def test_the_dashboard_says_when_a_folder_holds_no_sweep(tmp_path):
    command = [sys.executable, "-m", "sweeps.dashboard", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "holds no sweep" in result.stderr) == (2, True)


@pytest.mark.slow
def test_a_server_that_never_answers_is_given_up(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match="timed out"):
            Tracker(tmp_path, "toy", "identity", uri).__enter__()


@pytest.mark.slow
def test_a_truncated_database_is_rebuilt(place):
    tracker = toy.track(place.out)
    os.truncate(place.database, place.database.stat().st_size // 2)
    assert not tracker.up_to_date
    assert toy.track(place.out).up_to_date
    toy.assert_tracked_once(place.client(), "1", toy.grid())


@pytest.mark.slow
def test_kills_lose_and_double_nothing(tmp_path):
    database = Destination(tmp_path).database

    def count_runs():
        if not database.exists():
            return -1  # So the first kill comes as the database is being set up.
        with closing(sqlite3.connect(database, timeout=60)) as connection:
            return connection.execute("SELECT count(*) FROM runs").fetchone()[0]

    kill_again_and_again(tmp_path, count_runs, kills=4)
    toy.assert_tracked_once(Destination(tmp_path).client(), "1", toy.LONG_GRID)


@pytest.mark.slow
def test_twenty_thousand_configurations_make_a_run_per_curve_and_leader(place):
    configs, driver = toy.grid(widths=200, values_of_C=100), psutil.Process()
    with toy.tracker(place.out) as tracker:
        before = driver.memory_info().rss
        for config in configs:
            tracker.log(config, toy.row(config))
        assert driver.memory_info().rss - before < 4 << 20  # The rows are 8 MB as text.
        assert tracker.finish(toy.winners(), *toy.outputs(place.out)) is None
    toy.assert_tracked_once(place.client(), "1", configs)


@pytest.mark.slow
def test_a_folder_that_is_moved_meanwhile_gives_a_warning_and_goes_on_in_its_new_place(place):
    moved = place.out.with_name("moved")
    with toy.tracker(place.out) as tracker:
        experiment_behind(tracker.link)
        files, models = toy.outputs(place.out)
        place.out.rename(moved)
        for config in toy.grid():
            tracker.log(config, toy.row(config))
        assert f"{place.out} was moved" in tracker.finish(toy.winners(), files, models)
    toy.track(moved)
    toy.assert_tracked_once(Destination(moved).client(), "1", toy.grid())
    assert not place.out.exists()


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["postgresql", "postgres"])
def test_a_database_that_is_down_is_tried_once(tmp_path, scheme):
    pytest.importorskip("psycopg2")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"{scheme}://ann:s3cret@127.0.0.1:{silent.getsockname()[1]}/runs"
        os.environ["PGCONNECT_TIMEOUT"] = "2"
        with pytest.raises(InputError, match="timeout expired"):
            toy.tracker(tmp_path, uri).__enter__()
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
