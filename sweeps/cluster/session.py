"""The launch's side of Ray.

Ray takes over the signal handlers of a process that joins it, publishes its command line, prints
to its terminal, and ends it when the head is lost. So a child process joins in its place: see
`driver.py`. The child leads a session, by which all of a private Ray's processes are found.
"""

import json
import os
import pickle
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from features.errors import InputError
from sweeps.cluster import GOES_ON, refuse_windows
from sweeps.cluster.child import FAILURE, end_session
from sweeps.cluster.line import Line, LineClosed, Parcel
from sweeps.cluster.pacing import MAX_RUNNING_TRIALS
from sweeps.cluster.private import PrivateRay

if TYPE_CHECKING:
    from sweeps.engine.executor import Outcome
    from sweeps.engine.tasks import Problem, Trial

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_MAX_PENDING_TRIALS_PG": str(MAX_RUNNING_TRIALS),
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "MALLOC_ARENA_MAX": "2",  # Each of Ray's threads would map 64 MB, which `ulimit -v` counts.
}
# Ray's sockets live in the scratch folder, and their paths may have only 107 bytes.
MAX_TEMP_PATH = 20


class RayCluster:
    """An `Executor`. Without an address it starts its own Ray, on loopback only."""

    def __init__(
        self, address: str | None, workers: int | None, announce: Callable[[str], None]
    ) -> None:
        is_submitted_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
        self._address = address or ("auto" if is_submitted_job else "local")
        if "://" in self._address:
            raise InputError(
                "--address takes the head's HOST:PORT, as `ray start` prints it, or `auto`. From a "
                "machine outside the cluster, use `ray job submit`."
            )
        self._workers, self._announce = workers, announce
        self._exit, self._map_numbers = ExitStack(), count()
        self._line: Line | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._line = None
        self._exit.close()

    def cores(self) -> int:
        return self._private.cores if self._private else int(self._call("cores"))

    def task_memory(self) -> float:
        return self._private.task_memory if self._private else float(self._call("task_memory"))

    def map(
        self,
        function: Callable[[Any], Any],
        items: Iterable[Any],
        gpu: bool = False,
        memory: int = 0,
    ) -> Iterator[Any]:
        number, waiting = next(self._map_numbers), 0
        for item in items:
            ahead = self._call("submit", number, Parcel(partial(function, item)), gpu, memory)
            waiting += 1
            while waiting >= ahead:
                waiting -= 1
                yield self._call("result", number).open()
        for _ in range(waiting):
            yield self._call("result", number).open()

    def run(
        self,
        trials: "Iterator[Trial | None]",
        problems: "Mapping[str, Problem]",
        on_outcome: "Callable[[Trial, Outcome], None]",
    ) -> None:
        running: dict[str, Trial] = {}

        def draw(trial_id: str) -> Any:
            for trial in trials:
                if trial is None:
                    return None
                running[trial_id] = trial
                return trial.name, trial.memory, len(trial.tasks), Parcel(trial)
            return "finished"

        def finish(trial_id: str, outcome: Parcel) -> None:
            on_outcome(running.pop(trial_id), outcome.open())

        self.warm_up().served.update(draw=draw, finish=finish)
        for key, problem in problems.items():
            self._call("store", key, Parcel(problem))
        self._call("run", self._scratch)

    def warm_up(self) -> Line:
        """Start or join Ray in the background, ahead of work that is sure to come."""
        if self._line:
            return self._line
        private = self._private
        is_short = len(os.fsencode(tempfile.gettempdir())) <= MAX_TEMP_PATH
        scratch = Path(tempfile.mkdtemp(prefix="elm-", dir=None if is_short else "/tmp"))
        orders: list[Any]
        if private:  # It has just as many cores as `workers`, so needs no cap.
            environment = private.environment(scratch)
            orders = [private.options(), None, {"HOME": str(Path.home())}]
        else:
            environment, orders = dict(os.environ), [{"address": self._address}, self._workers, {}]
        # Workers must find the user's own modules wherever this process does.
        environment |= SETTINGS | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        ours, theirs = socket.socketpair()
        with theirs, (scratch / "driver.log").open("wb") as log:
            arguments = json.dumps([theirs.fileno(), str(scratch), *orders])
            driver = subprocess.Popen(
                [sys.executable, "-m", "sweeps.cluster.child", arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env=environment,
                start_new_session=True,
            )
        self._exit.enter_context(ours)
        self._exit.enter_context(driver)
        self._exit.callback(end_session, driver.pid, scratch)
        self._line, self._scratch = Line(ours, {"announce": self._announce}), scratch
        return self._line

    @cached_property
    def _private(self) -> PrivateRay | None:
        refuse_windows()
        return PrivateRay(self._workers) if self._address == "local" else None

    def _call(self, name: str, *arguments: Any) -> Any:
        try:
            return self.warm_up().call(name, *arguments)
        except BaseException as error:
            with self._exit:  # The driver is in the middle of a call. Further work gets a new one.
                self._line = None
                if isinstance(error, LineClosed):
                    raise _failure(self._scratch) from None
                raise


def _failure(scratch: Path) -> Any:
    if (scratch / FAILURE).exists():
        return pickle.loads((scratch / FAILURE).read_bytes())
    lines = (scratch / "driver.log").read_text(errors="replace").splitlines()
    last = next((line for line in reversed(lines) if line[:1] not in "/* "), "")  # no stack frame
    return InputError(f"Ray's head is gone, or its driver was killed. {GOES_ON}\n{last}".strip())
