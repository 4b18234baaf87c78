"""The machines of a running Ray, as they come and go."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, NodeDiedError, TaskUnschedulableError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from features.errors import InputError, bulleted
from sweeps.cluster import version as versions
from sweeps.cluster.pacing import TRIAL_BYTES, most_trials
from sweeps.cluster.worker import ON_GPU, gpu_usable

REFRESH_SECONDS = 2
# Long enough for an autoscaler to bring a machine.
PATIENCE_SECONDS = 600
GPU_PROBE_SECONDS = 120


class Nodes:
    """With a `version`, every machine is checked against it when it is first seen."""

    def __init__(self, version: str | None, announce: Callable[[str], None]) -> None:
        self.version, self._announce = version, announce
        self._alive: dict[str, dict[str, Any]] = {}
        self._seen_at = 0.0
        self._waiting_since: float | None = None
        self.refresh()

    def cores(self, memory: float = 0) -> int:
        """How many tasks can run at once, if each needs `memory` bytes."""
        offers = [node["Resources"] for node in self._alive.values()]
        return int(sum(min(o.get("CPU", 0), o.get("memory", 0) // (memory or 1)) for o in offers))

    @cached_property
    def gpus(self) -> dict[str, int]:
        """By node, the GPUs that its torch can use. Ray counts others too, such as a Mac's."""
        counts = {key: int(node["Resources"].get("GPU", 0)) for key, node in self._alive.items()}
        asked = _ask(filter(counts.get, counts), gpu_usable, **ON_GPU)
        ray.wait(list(asked.values()), num_returns=len(asked), timeout=GPU_PROBE_SECONDS)
        # Where no answer comes, others are using every card, so the cards are taken to work.
        answers = _answers(asked, timeout=0)
        return {key: counts[key] for key in asked if answers.get(key, True)}

    def task_memory(self) -> float | None:
        """The most that one task can have, or None while no machine has a core."""
        offers = [node["Resources"] for node in self._alive.values()]
        largest = max((o.get("memory", 0) for o in offers if o.get("CPU", 0) >= 1), default=None)
        return largest and float(largest - TRIAL_BYTES * most_trials(self.cores()))

    def refresh(self) -> None:
        alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}  # type: ignore[no-untyped-call]
        joined = {key: node for key, node in alive.items() if key not in self._alive}
        if self.version and joined:
            _check_versions(joined, self.version)
        if self._alive:
            for node in joined.values():
                self._announce(f"Node {_name(node)} joined.")
            for key in self._alive.keys() - alive.keys():
                self._announce(f"Node {_name(self._alive[key])} is gone. Others redo its tasks.")
            if alive.keys() != self._alive.keys():
                vars(self).pop("gpus", None)
        self._alive, self._seen_at = alive, time.monotonic()

    def watch(self, memory: float = 0) -> None:
        """Call this while waiting for tasks, with the largest one's bytes. Ray would wait for ever
        for a machine that can take it."""
        if time.monotonic() - self._seen_at < REFRESH_SECONDS:
            return
        self.refresh()
        wanted = "a core" + (f" and {memory / 1e9:,.1f} GB for a task" if memory else "")
        if (offered := self.task_memory()) is not None and offered >= memory:
            self._waiting_since = None
        elif self._waiting_since is None:
            self._waiting_since = time.monotonic()
            self._announce(f"Waiting for a node with {wanted}.")
        elif time.monotonic() - self._waiting_since > PATIENCE_SECONDS:
            raise InputError(
                f"For {PATIENCE_SECONDS // 60} minutes no node has had {wanted}. Add one, and run "
                "the same command again."
            )


def _ask(nodes: Iterable[str], question: Callable[[], Any], **options: Any) -> dict[str, Any]:
    task = ray.remote(num_cpus=0, **options)(question)
    return {
        key: task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(key, False)).remote()
        for key in nodes
    }


def _answers(asked: dict[str, Any], timeout: float | None = None) -> dict[str, Any]:
    """A node that has left meanwhile, or is too late, has none."""
    answers = {}
    for key, answer in asked.items():
        with suppress(TaskUnschedulableError, NodeDiedError, GetTimeoutError):
            answers[key] = ray.get(answer, timeout=timeout)
    return answers


def _check_versions(nodes: dict[str, dict[str, Any]], ours: str) -> None:
    ray.cloudpickle.register_pickle_by_value(versions)  # type: ignore[no-untyped-call]
    wrong = [
        f"{_name(nodes[key])} has {theirs or 'none'}"
        for key, theirs in _answers(_ask(nodes, versions.installed_version)).items()
        if versions.source_of(theirs) != versions.source_of(ours)
    ]
    if wrong:
        raise InputError(
            f"Every node needs the driver's elm-sweeps, {ours}, but:\n{bulleted(wrong)}\n"
            "Install the same one there and restart Ray on it, or take it out of the cluster."
        )


def _name(node: dict[str, Any]) -> str:
    return f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
