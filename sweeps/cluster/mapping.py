"""One call of `Executor.map`, as the driver runs it."""

from collections import deque
from typing import Any

import ray

from features.errors import InputError
from sweeps.cluster.line import Parcel
from sweeps.cluster.nodes import Nodes
from sweeps.cluster.pacing import TASKS_AHEAD_PER_CORE
from sweeps.cluster.worker import ON_GPU, TRIES, Resident, call, reason

DEATHS = (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError)


class Map:
    """Items run as tasks, or in a few resident processes where GPUs or memory are scarce.

    A worker keeps its first GPU and its last model, whatever Ray grants its next task. So tasks
    would crowd onto one card, and in time load a large model into every worker.
    """

    def __init__(self, nodes: Nodes, cap: int | None, gpu: bool, memory: float) -> None:
        self._nodes = nodes
        self._name = "train networks or embed audio" if gpu else "extract features"
        # The need is an estimate, so an item that seems to fit nowhere is still tried, alone.
        self._memory = int(min(memory, nodes.task_memory() or memory))
        self._options: dict[str, Any] = {"memory": self._memory, "num_cpus": 1}
        cores = max(nodes.cores(), 1)
        residents = fitting if (fitting := nodes.cores(self._memory)) < cores else 0
        if gpus := nodes.gpus if gpu else {}:
            residents = sum(gpus.values())
            usable = {"ray.io/node-id": f"in({','.join(gpus)})"}
            self._options |= ON_GPU | {"num_cpus": 0, "label_selector": usable}
        residents = min(residents, cap or residents)
        self.ahead = residents + 1 if residents else cap or TASKS_AHEAD_PER_CORE * cores
        self.pending: deque[tuple[Any, Any]] = deque()
        self._free_after = dict(self._new_resident() for _ in range(residents))

    def submit(self, work: Parcel) -> None:
        stored = ray.put(work)
        self.pending.append((stored, self._start(stored)))

    def next_result(self) -> Parcel:
        stored, running = self.pending.popleft()
        for tries_left in reversed(range(TRIES)):
            try:
                result: Parcel = ray.get(self._first_of([running]))
                break
            except ray.exceptions.RayError as error:
                if isinstance(cause := getattr(error, "cause", None), InputError):
                    raise cause from None
                self._nodes.refresh()  # The cause may be a new node with another version.
                # Ray itself has tried a task again.
                if not (tries_left and self._free_after and isinstance(error, DEATHS)):
                    raise InputError(
                        f"Could not {self._name}: {reason(error)}.\n"
                        "What is finished is in the cache."
                    ) from None
                running = self._start(stored)
        return result

    def _start(self, work: Any) -> Any:
        if not self._free_after:
            return call.options(name=self._name, **self._options).remote(self._nodes.version, work)
        for _ in range(TRIES * len(self._free_after)):
            last = self._first_of(list(self._free_after))
            resident = self._free_after.pop(last)
            try:
                ray.get(last)
            except DEATHS:
                self._free_after.update([self._new_resident()])
                continue
            except ray.exceptions.RayError:
                pass  # `next_result` reports it.
            break
        running = resident.call.options(name=self._name).remote(self._nodes.version, work)
        self._free_after[running] = resident
        return running

    def _new_resident(self) -> tuple[Any, Any]:
        """It gets no item until it has answered, as others may hold its GPU for a long time."""
        resident = Resident.options(**self._options).remote()  # type: ignore[attr-defined]
        return resident.call.remote(None, Parcel(bool)), resident

    def _first_of(self, running: list[Any]) -> Any:
        while True:
            self._nodes.watch(self._memory)
            if done := ray.wait(running, timeout=1)[0]:
                return done[0]
