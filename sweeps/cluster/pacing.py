"""When another trial may start. Tune follows these rules, and so does the scaling benchmark."""

# Each running trial is a process, of about 200 MB.
MAX_RUNNING_TRIALS = 64
TASKS_AHEAD_PER_CORE = 3
# A trial's process only waits for its tasks, but Tune wants it to hold some resource.
TRIAL_BYTES = 1_000


def most_trials(cores: int) -> int:
    """Even on one core two trials overlap, so that it does not idle between them."""
    return min(max(cores, 2), MAX_RUNNING_TRIALS)


class Pacing:
    """`cap` bounds the tasks that run at once, on a cluster that has more cores."""

    def __init__(self, cap: int | None = None) -> None:
        self._cap = cap
        self._tasks: dict[str, int] = {}
        self._processes = 0

    def has_room(self, cores: int) -> bool:
        trials, tasks = len(self._tasks), sum(self._tasks.values())
        if self._cap:
            return tasks < self._cap and trials < MAX_RUNNING_TRIALS
        # Tune ends a trial's process unless it gets the next trial, and a new one costs seconds.
        if trials < max(self._processes, 2):
            return True
        return trials < most_trials(cores) and tasks < TASKS_AHEAD_PER_CORE * cores

    def start(self, trial_id: str, n_tasks: int) -> int:
        """Returns how many of its tasks the trial may have out at once."""
        if self._cap:
            n_tasks = min(n_tasks, self._cap - sum(self._tasks.values()), -(-self._cap // 2))
        self._tasks[trial_id] = n_tasks
        self._processes = max(self._processes, len(self._tasks))
        return n_tasks

    def end(self, trial_id: str) -> None:
        del self._tasks[trial_id]
