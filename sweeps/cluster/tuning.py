"""Trials through Ray Tune. A trial holds no core itself: its folds run as Ray tasks."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher

from features.errors import InputError
from sweeps.cluster import GOES_ON
from sweeps.cluster.line import Line, Parcel
from sweeps.cluster.nodes import Nodes
from sweeps.cluster.pacing import TRIAL_BYTES, Pacing
from sweeps.cluster.worker import TRIES, call, reason, require_version


class SweepTrial(tune.Trainable):
    def setup(  # type: ignore[override]
        self, config: dict[str, Any], problems: Mapping[str, Any], version: str | None
    ) -> None:
        require_version(version)
        self._problems, self._version = problems, version

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        from sweeps.engine.tasks import assemble, run_task  # Not above: the driver needs neither.

        trial = self.config["trial"].open()
        task = call.options(name=trial.name, memory=trial.memory)
        problem = self._problems[trial.data_key]
        shared = self._version, Parcel(run_task), problem, Parcel(replace(trial, tasks=[]))
        started: list[Any] = []
        running: list[Any] = []
        outcome: Any
        try:
            for units in trial.tasks:
                if len(running) == self.config["tasks_at_once"]:
                    done, running = ray.wait(running)
                    ray.get(done)
                started.append(task.remote(*shared, Parcel(units)))
                running.append(started[-1])
            results = [result.open() for result in ray.get(started)]
            outcome = assemble(trial, results)
        except ray.exceptions.RayError as error:
            # Cancelling a task that has just ended can crash this process.
            for reference in ray.wait(running, num_returns=len(running), timeout=0)[1]:
                ray.cancel(reference)
            outcome = reason(error)
        return {"done": True, "failed": isinstance(outcome, str), "outcome": Parcel(outcome)}


class _Abort(BaseException):
    """Carries its cause past Tune, which would wrap it and first wait for the running trials."""


@contextmanager
def _past_tune() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Abort from error


class _Feed(Searcher, tune.Callback):
    """Draws the launch's next trial whenever the cores could take more, and hands back outcomes."""

    def __init__(self, line: Line, nodes: Nodes, pacing: Pacing) -> None:
        super().__init__(metric="done", mode="max")
        self._line, self._nodes, self._pacing = line, nodes, pacing
        self._memory: dict[str, int] = {}
        self._last_error = "no reason given"

    def filter(self, record: logging.LogRecord) -> bool:
        """Tune tells why a trial's process failed only in its log."""
        if record.exc_info and isinstance(error := record.exc_info[1], Exception):
            self._last_error = reason(error)
        return True

    @_past_tune()
    def suggest(self, trial_id: str) -> Any:
        drawn = self._pacing.has_room(self._nodes.cores()) and self._line.call("draw", trial_id)
        if not drawn or drawn == "finished":
            return Searcher.FINISHED if drawn else None
        name, self._memory[trial_id], n_tasks, trial = drawn
        at_once = self._pacing.start(trial_id, n_tasks)
        return {"name": name, "trial": trial, "tasks_at_once": at_once}

    @_past_tune()
    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        self._nodes.watch(max(self._memory.values(), default=0))

    def on_trial_complete(self, *args: Any, **kwargs: Any) -> None:
        """Outcomes arrive through `on_trial_result`."""

    @_past_tune()
    def on_trial_result(  # type: ignore[override]
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        if "outcome" in result:
            if result["failed"]:
                self._nodes.refresh()  # The cause may be a new node with another version.
            self._pacing.end(trial.trial_id)
            del self._memory[trial.trial_id]
            # It is taken out, as Tune keeps every trial's last result in memory.
            self._line.call("finish", trial.trial_id, result.pop("outcome"))

    @_past_tune()
    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        """Tasks' errors come as outcomes. This one is Ray's own, and would hit every trial."""
        self._nodes.refresh()
        raise InputError(f"Ray could not run `{trial}`: {self._last_error}.\n{GOES_ON}")

    def __getstate__(self) -> dict[str, Any]:
        """Tune's snapshots are never restored: a sweep resumes from its own store."""
        return {}

    def get_state(self) -> Any:
        return None

    def save(self, checkpoint_path: str) -> None:
        pass


def run_trials(
    line: Line, problems: Mapping[str, Any], nodes: Nodes, cap: int | None, scratch: Path
) -> None:
    feed = _Feed(line, nodes, Pacing(cap))
    logging.getLogger("ray.tune.execution.tune_controller").addFilter(feed)
    trainable = tune.with_parameters(SweepTrial, problems=problems, version=nodes.version)
    tune.Tuner(
        tune.with_resources(trainable, {"memory": TRIAL_BYTES}),
        tune_config=tune.TuneConfig(
            search_alg=feed,
            num_samples=-1,
            reuse_actors=True,
            trial_name_creator=lambda trial: trial.config["name"],
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(scratch),
            callbacks=[feed],
            verbose=0,
            failure_config=tune.FailureConfig(max_failures=TRIES - 1),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
