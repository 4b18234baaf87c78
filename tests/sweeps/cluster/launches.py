"""Real launches to disturb, and what must hold after them."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

import numpy as np
import psutil
from in_process import feature_table

from sweeps.results.store import read_shard
from tests.sweeps.tracking.processes import wait_until
from tests.sweeps.tracking.toy_sweep import assert_mirrors

PROJECT = Path(__file__).parents[3]
# Each activation, weighting and decoder is a trial of its own, so there are at least 30.
MODEL = {
    "model": "elm-ae",
    "activation": ["tanh", "sigmoid", "relu"],
    "weighting": ["none", "balanced"],
    "decoder": ["procrustes", "ridge"],
    "decoder_C": [0.001, 0.01, 0.1, 1],
    "C": [0.001, 1],
    "n_h": [40, 300],
}


def write_spec(folder, **settings):
    speakers, labels = np.repeat(np.arange(5), 60), np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 400)) + 1.5 * np.eye(3, 400)[labels]
    corpora = {"toy": feature_table(folder / "toy.parquet", X, speakers, labels)}
    spec = {"corpora": corpora, "repeats": 2, "save_models": False, "models": [MODEL]} | settings
    (folder / "spec.yaml").write_text(json.dumps(spec))
    return folder / "spec.yaml"


class Session:
    """A process and its descendants, known even as orphans: by their session, or by a mark in
    their environment if they began a session of their own."""

    def __init__(self, command, log, env=os.environ, **options):
        self._log, self._mark = log, uuid.uuid4().hex
        options = {"stdout": log, "stderr": log, "env": {**env, "MARK": self._mark}} | options
        self.process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
        self._sessions = {self.process.pid}

    @property
    def output(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def members(self):
        """The living processes, each with its command line."""
        found = {}
        for process in psutil.process_iter():
            with suppress(ProcessLookupError, psutil.Error):
                session = os.getsid(process.pid)
                if session not in self._sessions and process.environ().get("MARK") == self._mark:
                    self._sessions.add(session)
                if session in self._sessions and process.status() != "zombie":
                    found[process] = " ".join(process.cmdline())
        return found

    def named(self, words):
        return [process for process, title in self.members().items() if words in title]

    def computing(self):
        """The workers that are running a trial's task, whose name is their title."""
        return self.named(" elm-ae ")

    def wait_for(self, condition):
        def reached():
            has_ended = self.process.poll() is not None
            found = condition()
            assert found or not has_ended, self.output
            return found

        return wait_until(reached)

    def status(self, seconds=300):
        status = self.process.wait(seconds)
        assert "Traceback" not in self.output, self.output
        return status

    def signal_all(self, number, but=None):
        for process in self.members():
            if process.pid != but:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)

    def kill_all(self):
        while self.members():
            self.signal_all(signal.SIGKILL)
        self.process.wait()


@contextmanager
def started(command, **options):
    with tempfile.TemporaryFile("ab+") as log:
        session = Session(command, log, **options)
        try:
            yield session
        finally:
            session.kill_all()


def launch_command(*arguments):
    return [sys.executable, "-u", "-m", "sweeps.launch", *arguments]


def launched(spec, out, *options, **process_options):
    return started(launch_command(spec, "--out", out, *options), **process_options)


def finish(spec, out, *options):
    with launched(spec, out, *options) as launch:
        assert launch.status() == 0, launch.output
        return launch.output


def stored(out):
    """Each of the store's result files, with the time when it was written."""
    return {path: path.stat().st_mtime_ns for path in out.glob("store/*/[!.]*.npz")}


def assert_undisturbed(out, reference, tracking_uri=None):
    """The same results, each computed once, and each in MLflow once."""
    for name in ("results.csv", "winners.json"):
        assert (out / name).read_text() == (reference / name).read_text()
    shards = [(path.parent, read_shard(path).contents) for path in stored(out)]
    fits = Counter(
        fit for key, held in shards for fit in product([key], held.keys, held.repeats, held.blocks)
    )
    assert set(fits.values()) == {1}
    assert_mirrors(out, tracking_uri)
