"""The process that starts or joins Ray for a launch, and serves the calls of its `RayCluster`."""

import os
import socket
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

import ray

from features.errors import InputError
from sweeps.cluster.gate import open_gate
from sweeps.cluster.line import Line, Parcel
from sweeps.cluster.mapping import Map
from sweeps.cluster.nodes import Nodes
from sweeps.cluster.version import installed_version

WORKER_SETTINGS = {
    "PL_DISABLE_FORK": "1",  # as in Tune's trials, since a worker serves only one environment
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # A task that was given no GPU sees none.
}


class Driver:
    """`cap` bounds the tasks that run at once, on a cluster that has more cores."""

    def __init__(
        self, end: socket.socket, options: dict[str, Any], cap: int | None, settings: dict[str, str]
    ) -> None:
        self._cap, self._is_private = cap, options["address"] == "local"
        self._maps: dict[int, Map] = {}
        self._problems: dict[str, Any] = {}
        # Starting Ray is mostly waiting for its processes.
        importing = Thread(target=import_module, args=["ray.tune"])
        importing.start()
        init = ray.init if self._is_private else _join
        self._dashboard = init(
            **options, log_to_driver=False, runtime_env={"env_vars": WORKER_SETTINGS | settings}
        ).dashboard_url
        importing.join()
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]  # Tune would publish the user's keys with each trial.
        served = self.cores, self.task_memory, self.submit, self.result, self.store, self.run
        self.line = Line(end, {method.__name__: method for method in served})

    @cached_property
    def _nodes(self) -> Nodes:
        announce = partial(self.line.call, "announce")
        if (address := self._dashboard) and self._is_private:
            address = open_gate(address, os.environ["RAY_AUTH_TOKEN"])
        if address:
            job = ray.get_runtime_context().get_job_id()
            announce(f"Ray dashboard: http://{address}/#/jobs/{job}")
        return Nodes(None if self._is_private else installed_version(), announce)

    def cores(self) -> int:
        cores = max(self._nodes.cores(), 1)
        return min(cores, self._cap or cores)

    def task_memory(self) -> float:
        return self._nodes.task_memory() or float("inf")

    def submit(self, number: int, work: Parcel, gpu: bool, memory: int) -> int:
        """Add to a map. Returns how many of its items may be out at once."""
        if number not in self._maps:
            self._maps[number] = Map(self._nodes, self._cap, gpu, memory)
        self._maps[number].submit(work)
        return self._maps[number].ahead

    def result(self, number: int) -> Parcel:
        result = self._maps[number].next_result()
        if not self._maps[number].pending:
            del self._maps[number]  # Its processes end, and give back their GPUs and memory.
        return result

    def store(self, key: str, problem: Parcel) -> None:
        """One copy in the object store: a node fetches it once, and its workers map it."""
        self._problems[key] = ray.put(problem)

    def run(self, scratch: Path) -> None:
        nodes = self._nodes
        from sweeps.cluster.tuning import run_trials

        run_trials(self.line, self._problems, nodes, self._cap, scratch / "tune")
        self._problems = {}


def _join(address: str, **options: Any) -> Any:
    try:
        if address != "auto":
            # Ray itself would keep trying for minutes.
            head = urlsplit(f"//{address}")
            socket.create_connection((head.hostname, head.port or 6379), timeout=10).close()
        return ray.init(address, **options)
    except Exception as error:
        raise InputError(
            f"Cannot join the Ray cluster at {address}: {error}\nCheck that its head is up, that "
            "this machine is one of its nodes (`ray start --address`), and that it has the token."
        ) from None
