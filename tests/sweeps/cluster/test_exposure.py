"""What a default launch opens and contacts, seen in its system calls."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from tests.sweeps.cluster.launches import PROJECT, launch_command, started

pytestmark = pytest.mark.slow

FETCH = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1]).read()"


def test_a_default_sweep_and_its_dashboards_stay_on_loopback(new_host, tmp_path):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    _, on_host = new_host()
    calls = "bind,connect,sendto,sendmsg,sendmmsg"
    trace = ["strace", "-fqq", "--seccomp-bpf", "-e", f"trace={calls}", "-o", "trace"]
    # None of the settings that would keep Ray and MLflow quiet without our doing.
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "PYTHONPATH": str(PROJECT)}
    with started([*on_host, *trace, *launch_command()], env=environment, cwd=tmp_path) as launch:
        launch.wait_for(lambda: "Ray dashboard: " in launch.output)
        # Paused workers keep the sweep open while both dashboards start.
        workers = launch.wait_for(launch.computing)
        for worker in workers:
            worker.send_signal(signal.SIGSTOP)
        links = re.findall(r"http://127\.0\.0\.1:\d+/\S+", launch.output)
        assert len(links) == 2
        for link in links:
            subprocess.run([*on_host, sys.executable, "-c", FETCH, link], check=True)
        for worker in workers:
            worker.send_signal(signal.SIGCONT)
        assert launch.status(600) == 0, launch.output
        assert "synthetic" in launch.output
    winners = json.loads((tmp_path / "out/winners.json").read_text())
    assert winners["synthetic"]["nested"]["ua"] > 0.8

    lines = [line for line in (tmp_path / "trace").read_text().splitlines() if "AF_INET" in line]
    assert {"bind", "connect"} <= {re.search(r"(\w+)\(", line)[1] for line in lines}
    loopback = re.compile(r'(inet_addr\(|AF_INET6, )"((::ffff:)?127\.0\.0\.1|::1)"')
    assert [line for line in lines if not loopback.search(line) or "htons(53)" in line] == []
