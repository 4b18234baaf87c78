"""What a sweep asks of the machines that compute for it, and the executor that needs none."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol

import psutil

from features.parallel import local_mapper
from sweeps.engine.tasks import Problem, Trial, assemble, forget_inputs, run_task
from sweeps.results.store import Shard

Outcome = Shard | str
"""A trial's results, or why it has none."""


class Executor(Protocol):
    def cores(self) -> int:
        """How many tasks can run at once."""

    def task_memory(self) -> float:
        """The most bytes that one task can have."""

    def map(
        self,
        function: Callable[[Any], Any],
        items: Iterable[Any],
        gpu: bool = False,
        memory: int = 0,
    ) -> Iterator[Any]:
        """A `features.parallel.Mapper`."""

    def run(
        self,
        trials: Iterator[Trial | None],
        problems: Mapping[str, Problem],
        on_outcome: Callable[[Trial, Outcome], None],
    ) -> None:
        """Run trials as they are drawn. None means: draw again after the next outcome."""


class InProcess:
    """An `Executor` that runs one task after another, here. An estimator's error is raised as
    is."""

    def map(
        self,
        function: Callable[[Any], Any],
        items: Iterable[Any],
        gpu: bool = False,
        memory: int = 0,
    ) -> Iterator[Any]:
        return local_mapper(function, items, gpu, memory)

    def cores(self) -> int:
        return 1

    def task_memory(self) -> float:
        return float(psutil.virtual_memory().total)

    def run(
        self,
        trials: Iterator[Trial | None],
        problems: Mapping[str, Problem],
        on_outcome: Callable[[Trial, Outcome], None],
    ) -> None:
        try:
            for trial in filter(None, trials):
                results = [
                    run_task(problems[trial.data_key], trial, units) for units in trial.tasks
                ]
                on_outcome(trial, assemble(trial, results))
        finally:
            forget_inputs()
