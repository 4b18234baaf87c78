"""Starting, waiting for and killing the processes of these tests."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import requests

from tests.sweeps.tracking import toy_sweep


@contextmanager
def running(command, **options):
    """A process in a group of its own, all of which is gone afterwards."""
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def wait_for_server(process, url):
    def answers():
        assert process.poll() is None, "the server ended"
        try:
            return requests.get(url).ok
        except requests.ConnectionError:
            return False

    wait_until(answers)


def kill_again_and_again(out, count_runs, *uri, kills):
    """SIGKILL a driver, with and without its courier, as runs appear. Then let it finish."""
    moments, total = random.Random(0), len(toy_sweep.LONG_GRID)

    def command(stored):
        return [sys.executable, toy_sweep.__file__, out, str(stored), *uri]

    for kill in range(kills):
        before = count_runs()
        with running(command(total * (kill + 1) // kills)) as driver:
            wait_until(lambda: count_runs() > before or driver.poll() is not None)  # noqa: B023
            time.sleep(moments.uniform(0, 0.3))
            assert driver.poll() in (None, 0)
            if kill % 2:
                driver.kill()
                time.sleep(0.5)
    subprocess.run(command(total), check=True)
