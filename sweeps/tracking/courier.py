"""The process that carries a sweep's results to MLflow, so that the driver never waits for it.

Its input, from the driver alone, is pickles: the job, the results, and the order to finish. It
answers in JSON lines. The end of its input means that the driver stopped or died, so it stops too.
"""

import json
import os
import pickle
import signal
import socket
import sys
import time
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Event, Thread
from typing import TYPE_CHECKING, Any, NoReturn

from filelock import FileLock

from sweeps.registry.destination import Destination, quieten_mlflow
from sweeps.tracking.scores import Result
from sweeps.tracking.ui import serve

if TYPE_CHECKING:
    from sweeps.tracking.experiment import SweepExperiment

PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1.0, 15.0
SECONDS_TO_STOP = 3.0


class Courier:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job, self._destination = job, Destination(job["out"], job["uri"])
        self._inbox: SimpleQueue[Result] = SimpleQueue()
        self._order: dict[str, Any] = {}
        self._closing = Event()

    def run(self) -> None:
        opened: Future[tuple[str, str]] = Future()
        Thread(target=self._read, daemon=True).start()
        if self._job["listener"]:
            listener = socket.socket(fileno=self._job["listener"])
            Thread(target=serve, args=(listener, opened.result), daemon=True).start()
        try:
            # The courier of a driver that was killed may still be ending its runs.
            with FileLock(self._destination.folder / "lock"):
                experiment = self._connect()
                opened.set_result((experiment.client.tracking_uri, experiment.page))
                _reply(page=experiment.page)
                try:
                    uris = self._deliver(experiment)
                    _reply(models=uris, model_sources=experiment.model_sources)
                except SystemExit:
                    self._check_folder()
                    experiment.runs.close("KILLED")
                    raise
        except Exception as error:
            _reply(error=self._destination.explain(error))

    def _connect(self) -> "SweepExperiment":
        from sweeps.tracking.experiment import SweepExperiment

        # A short time limit while the driver waits to hear whether the server is there.
        job, patience = self._job, os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"]
        os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = "5"
        self._check_folder()
        opened = SweepExperiment(self._destination, job["experiment"], job["owner"], job["corpora"])
        os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = patience
        return opened

    def _deliver(self, experiment: "SweepExperiment") -> list[str]:
        """Try for as long as the sweep runs, but only twice once it waits for us."""
        pause, attempts_left = PAUSE_SECONDS, 2
        while True:
            closing = self._closing.is_set()
            self._check_folder()
            experiment.add([self._inbox.get() for _ in range(self._inbox.qsize())])
            try:
                if closing:
                    return experiment.finish(**self._order)
                experiment.update()
                pause = PAUSE_SECONDS
            except Exception:
                attempts_left -= closing
                if not attempts_left:
                    raise
                experiment.runs.doubt()
                time.sleep(PAUSE_SECONDS)
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            self._closing.wait(pause)

    def _check_folder(self) -> None:
        """MLflow would make a moved folder again, in its old place."""
        if not (self._destination.folder / "lock").exists():
            raise FileNotFoundError(f"{self._destination.out} was moved or deleted.")

    def _read(self) -> None:
        try:
            while True:
                if isinstance(message := pickle.load(sys.stdin.buffer), Result):
                    self._inbox.put(message)
                else:
                    self._order = message
                    self._closing.set()
        finally:
            os.kill(os.getpid(), signal.SIGTERM)


def _reply(**message: object) -> None:
    print(json.dumps(message), file=sys.__stdout__, flush=True)


def _stop(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.setitimer(signal.ITIMER_REAL, SECONDS_TO_STOP)  # Its signal ends the process.
    raise SystemExit


def main() -> None:
    for ignored in (signal.SIGINT, signal.SIGHUP):  # The driver decides what these mean.
        signal.signal(ignored, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _stop)
    sys.stdout = sys.stderr  # Keep what libraries print out of the replies.
    quieten_mlflow()
    try:
        Courier(pickle.load(sys.stdin.buffer)).run()
    finally:
        os._exit(0)  # Tidying MLflow's modules away would keep the driver waiting.


if __name__ == "__main__":
    main()
