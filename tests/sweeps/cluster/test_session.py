"""The executor as a notebook uses it: from a process that goes on living."""

import json
import os
import re
import secrets
import select
import signal
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from urllib.error import HTTPError

import numpy as np
import psutil
import pytest

from features.errors import InputError
from sweeps.cluster.session import RayCluster
from tests.sweeps.cluster.launches import started
from tests.sweeps.tracking.processes import free_port, wait_until

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def said():
    return []


@pytest.fixture(scope="module")
def cluster(said):
    with RayCluster(None, 2, said.append) as cluster:
        assert list(cluster.map(abs, [-1])) == [1]
        yield cluster


def drivers():
    return [p for p in psutil.Process().children() if "sweeps.cluster.child" in p.cmdline()]


def fetch(address, path):
    return urllib.request.urlopen(f"http://{address}{path}").read()


@slow
def test_closures_and_arrays_go_to_workers_that_have_the_users_home(cluster):
    scale, X = 3, np.arange(600_000.0).reshape(-1, 3)
    items = [X, X.T, X[::2, 1], X[:0]] * 3
    results = list(cluster.map(lambda item: (scale * item, Path.home()), items))
    for item, (result, home) in zip(items, results, strict=True):
        np.testing.assert_array_equal(result, scale * item)
        assert home == Path.home()


@slow
def test_a_worker_that_reads_stdin_gets_eof(cluster):
    def read_stdin(item):
        if not select.select([sys.stdin], [], [], 0)[0]:
            return "would block"
        try:
            return input("continue?")
        except EOFError:
            return "EOF"

    assert list(cluster.map(read_stdin, [0])) == ["EOF"]


@slow
def test_a_failed_allocation_is_tried_again(cluster, tmp_path):
    def allocate(marker):
        size = 3 if marker.exists() else 1 << 60
        marker.touch()
        return len(bytearray(size))

    assert list(cluster.map(allocate, [tmp_path / "marker"])) == [3]


@slow
@pytest.mark.parametrize("share", [0.6, 5])
def test_a_model_that_fits_the_memory_once_is_loaded_by_one_process(cluster, share):
    def process(item):
        time.sleep(0.1)
        return os.getpid()

    (pid,) = set(cluster.map(process, range(6), memory=int(share * cluster.task_memory())))
    wait_until(lambda: not psutil.pid_exists(pid), 30)


@slow
def test_the_dashboard_needs_the_token_and_shows_no_command_line_of_the_user(cluster, said):
    gate = re.search(r"http://([^/]+)", said[0])[1]
    (job,) = json.loads(fetch(gate, "/api/jobs/"))
    assert "sweeps.cluster.child" in job["entrypoint"]
    assert "pytest" not in job["entrypoint"].partition("[")[0]

    (head,) = [p for p in drivers()[0].children() if "dashboard.py" in " ".join(p.cmdline())]
    answers = []
    for listener in (c for c in head.net_connections() if c.status == "LISTEN"):
        try:
            answers.append(fetch(f"127.0.0.1:{listener.laddr.port}", "/api/jobs/"))
        except HTTPError as refusal:
            answers.append(refusal.code)
    assert 401 in answers
    assert b"entrypoint" not in b"".join(a for a in answers if isinstance(a, bytes))


@slow
def test_a_second_cluster_passes_on_an_error_and_leaves_this_process_as_it_was(cluster):
    def state():
        return dict(os.environ), list(map(signal.getsignal, signal.valid_signals())), drivers()

    def refuse(item):
        raise InputError(f"{item} is not audio")

    before = state()
    with RayCluster(None, 1, print) as second, pytest.raises(InputError, match=r"^a is not audio$"):
        list(second.map(refuse, ["a"]))
    assert state() == before
    assert list(cluster.map(abs, [-2])) == [2]


# Like CUDA, it looks once at the cards that it is shown.
TORCH = """
import functools, os, pathlib, types
cards = functools.cache(lambda: os.environ.get("CUDA_VISIBLE_DEVICES", "0,1"))
has_driver = pathlib.Path(__file__).with_name("driver").exists
cuda = types.SimpleNamespace(is_available=lambda: has_driver() and bool(cards()))
class ones:
    def __init__(self, size, device): pass
    def add(self, other): return self
    def item(self): return 2
"""


@pytest.fixture(scope="module")
def gpu_node():
    """A Ray with three cores and two cards that exist only in its books. Yields its address, and
    the file whose presence makes its torch find them."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        Path(folder, "torch.py").write_text(TORCH)
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        path, port = os.pathsep.join([folder, *sys.path]), free_port()
        own = {"HOME": folder, "RAY_TMPDIR": folder, "PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}
        options = f"--port={port} --num-cpus=3 --num-gpus=2 --include-dashboard=false"
        start = [Path(sys.executable).with_name("ray"), "start", "--head", "--block"]
        with started(
            [*start, "--disable-usage-stats", *options.split()], env=os.environ | own
        ) as n:
            n.wait_for(lambda: "Ray runtime started" in n.output)
            yield f"127.0.0.1:{port}", Path(folder, "driver")


def meeting(folder, size):
    """A function that returns once `size` processes are in it, with the cards that it uses."""

    def meet(item):
        import torch

        (folder / str(os.getpid())).touch()
        deadline = time.monotonic() + 60
        while len(list(folder.iterdir())) < size:
            assert time.monotonic() < deadline, "too few tasks ran at once"
            time.sleep(0.05)
        return os.getpid(), torch.cards()

    return meet


@slow
def test_gpus_that_torch_cannot_use_do_not_hold_back_the_cores(gpu_node, tmp_path):
    address, driver = gpu_node
    driver.unlink(missing_ok=True)
    with RayCluster(address, None, print) as cluster:
        used = set(cluster.map(meeting(tmp_path, 3), range(3), gpu=True))
    assert [cards for _, cards in used] == [""] * 3


@slow
def test_each_card_has_one_process_and_other_tasks_see_none(gpu_node, tmp_path):
    def die_once(marker):
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return marker.name

    address, driver = gpu_node
    driver.touch()
    with RayCluster(address, None, print) as cluster:
        for gpu, wanted in (False, ["", ""]), (True, ["0", "1"]), (False, ["", ""]):
            folder = Path(tempfile.mkdtemp(dir=tmp_path))
            used = set(cluster.map(meeting(folder, 2), range(12 if gpu else 2), gpu))
            assert sorted(cards for _, cards in used) == wanted
        markers = [tmp_path / "a", tmp_path, tmp_path]
        assert list(cluster.map(die_once, markers, gpu=True)) == [m.name for m in markers]


# The libraries come first, as they would believe the platform's new name.
ON_WINDOWS = """
import runpy, signal, sys
import asyncio, rich.progress, typer, zoneinfo
sys.platform = "win32"
sys.modules.update(fcntl=None, resource=None)
del signal.SIGHUP, signal.SIGKILL
runpy.run_module("sweeps.launch", run_name="__main__")
"""


def test_on_windows_a_launch_says_what_works(tmp_path):
    with started([sys.executable, "-c", ON_WINDOWS, "--out", tmp_path / "out"]) as launch:
        assert launch.status() == 2
        assert "WSL 2" in launch.output
    assert not (tmp_path / "out").exists()
