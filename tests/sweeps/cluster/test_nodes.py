"""Clusters of several hosts, each in its own network namespace, with tokens and no shared files."""

import os
import secrets
import shlex
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from features.synthetic import PATTERN, synthetic_folder
from tests.sweeps.cluster.launches import (
    MODEL,
    PROJECT,
    assert_undisturbed,
    finish,
    launch_command,
    started,
    stored,
    write_spec,
)

pytestmark = pytest.mark.slow

RAY = Path(sys.executable).with_name("ray")


class Cluster:
    """No node sees `driver_files`, and only the head sees `head_files`."""

    def __init__(self, new_host, folder, stack):
        self._new_host, self._stack, self._folder = new_host, stack, folder
        self.driver_files, self.head_files, self._scratch = (folder / n for n in "dhr")
        for path in (self.driver_files, self.head_files, self._scratch):
            path.mkdir()
        # With this file in its HOME, the head does not ask who hosts it.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.environment = os.environ | {
            "HOME": str(folder),
            "RAY_TMPDIR": str(self._scratch),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "ELM_SWEEPS_CACHE": str(self.head_files / "cache"),
        }
        host, self._on_head = new_host()
        self.address = f"{host}:6379"
        self._start(host, self._on_head, [self.driver_files], ["--head", "--num-cpus=0"])

    def add_node(self, **environment):
        hidden = [self.driver_files, self.head_files, self._scratch]
        options = [f"--address={self.address}", "--num-cpus=1"]
        return self._start(*self._new_host(), hidden, options, **environment)

    def on_head(self, command, **environment):
        options = {"env": self.environment | environment, "cwd": self._folder}
        return started([*self._on_head, *command], **options)

    def launch(self, spec, out, *options, **environment):
        command = launch_command(spec, "--out", out, "--address", self.address, *options)
        cache = str(self.driver_files / "cache")
        return self.on_head(command, ELM_SWEEPS_CACHE=cache, **environment)

    def _start(self, host, on_host, hidden, options, **environment):
        # `ip netns exec` gives a command mounts of its own.
        steps = [f"mount -t tmpfs tmpfs {shlex.quote(str(path))}" for path in hidden]
        start = [RAY, "start", "--block", f"--node-ip-address={host}", *options]
        steps.append(f"exec {shlex.join(map(str, start))} --object-store-memory=200000000")
        node = self._stack.enter_context(
            started(
                [*on_host, "sh", "-c", " && ".join(steps)],
                env=self.environment | environment | {"PYTHONUNBUFFERED": "1"},
                cwd=self._folder,
            )
        )
        node.wait_for(lambda: "Ray runtime started" in node.output)
        node.host = host
        return node


@pytest.fixture
def cluster(new_host):
    # Not tmp_path, which is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, ExitStack() as stack:
        yield Cluster(new_host, Path(folder), stack)


def test_a_node_joins_and_another_is_lost_and_the_scores_are_those_of_one_machine(
    cluster, tmp_path
):
    folder = cluster.driver_files
    audio = shutil.copytree(synthetic_folder(), folder / "audio")
    corpora = {"speech": {"path": str(audio), "pattern": PATTERN}}
    spec, out = write_spec(folder, corpora=corpora, repeats=10, save_models=True), folder / "out"
    first = cluster.add_node()
    with cluster.launch(spec, out) as launch:
        launch.wait_for(lambda: "ray::extract features" in str(first.members().values()))
        launch.wait_for(lambda: stored(out))
        second = cluster.add_node()
        launch.wait_for(lambda: second.computing() and first.computing())
        first.kill_all()
        assert launch.status() == 0, launch.output
        assert f"({second.host}) joined" in launch.output
        assert cluster.environment["RAY_AUTH_TOKEN"] not in launch.output
    finish(spec, tmp_path)
    assert_undisturbed(out, tmp_path)


def test_a_submitted_search_equals_a_local_one_and_a_wrong_token_is_refused(cluster, tmp_path):
    model = MODEL | {"n_h": {"from": 10, "to": 200}}
    search = {"method": "optuna", "budget": 8}
    spec = write_spec(cluster.head_files, models=[model], search=search)
    out, node = cluster.head_files / "out", cluster.add_node()
    with cluster.launch(spec, out, RAY_AUTH_TOKEN="0" * 64) as launch:
        assert launch.status() == 2
        assert "Cannot join the Ray cluster" in launch.output

    submit = [RAY, "job", "submit", "--address=http://127.0.0.1:8265", "--"]
    with cluster.on_head([*submit, *launch_command(spec, "--out", out)]) as job:
        job.wait_for(node.computing)
        assert job.status() == 0, job.output
    finish(spec, tmp_path)
    assert_undisturbed(out, tmp_path)


def test_nodes_with_another_version_or_none_are_named_before_any_compute(cluster, spec, tmp_path):
    edited = shutil.copytree(PROJECT / "elm_core", tmp_path / "edited" / "elm_core")
    (edited / "edited.py").write_text("EDITED = True")
    other = cluster.add_node(PYTHONPATH=str(edited.parent))
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['sweeps'] = None")
    bare = cluster.add_node(PYTHONPATH=str(tmp_path))
    with cluster.launch(spec, tmp_path / "out") as launch:
        assert launch.status() == 2
        assert f"({other.host}) has 0." in launch.output
        assert f"({bare.host}) has none" in launch.output
    assert not stored(tmp_path / "out")
