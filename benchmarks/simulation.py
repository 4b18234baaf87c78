"""A sweep on a cluster, event by event, under the rules by which the driver feeds Tune."""

import heapq
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sweeps.cluster.pacing import Pacing
from sweeps.engine.tasks import Trial


@dataclass(frozen=True)
class Overheads:
    """In seconds. The driver's are serial: it handles one trial at a time."""

    driver_per_trial: float
    driver_per_result: float  # a configuration and repeat
    per_task: float
    trial_process: float
    worker_process: float


def wall_seconds(
    trials: Sequence[Trial],
    cores: int,
    unit_seconds: Callable[[Trial], float],
    cold_seconds: Callable[[Trial], float],
    overheads: Overheads,
) -> float:
    """From the first trial's start until the last one is stored.

    Tasks go in order of arrival to whichever core is free first. A worker pays `cold_seconds`
    whenever its task is on other data than its last one.
    """
    pacing, waiting = Pacing(), deque(enumerate(trials))
    workers = [(0.0, core, "") for core in range(cores)]
    ends: list[tuple[float, int]] = []
    now, idle_processes = 0.0, 0
    while waiting or ends:
        if not (waiting and pacing.has_room(cores)):
            end, index = heapq.heappop(ends)
            results = len(trials[index].configs) * len(trials[index].repeats)
            now = max(now, end) + overheads.driver_per_result * results
            pacing.end(str(index))
            idle_processes += 1
            continue
        index, trial = waiting.popleft()
        pacing.start(str(index), len(trial.tasks))
        now += overheads.driver_per_trial
        ready = end = now + (0 if idle_processes else overheads.trial_process)
        idle_processes = max(idle_processes - 1, 0)
        for units in trial.tasks:
            free, core, data = heapq.heappop(workers)
            done = max(free, ready) + overheads.per_task + len(units) * unit_seconds(trial)
            done += 0 if data else overheads.worker_process
            done += 0 if data == trial.data_key else cold_seconds(trial)
            heapq.heappush(workers, (done, core, trial.data_key))
            end = max(end, done)
        heapq.heappush(ends, (end, index))
    return now
