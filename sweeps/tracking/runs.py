"""Writing runs so that writing one again changes nothing, which is all that resuming needs."""

import getpass
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Param, Run, RunTag, ViewType

from features.files import content_key

KEY_TAG = "elm_sweeps.key"
# The UI lists the 100 latest runs, so the higher a run's level, the later we say it started.
_LEVELS = ("curve", "configuration", "corpus", "overview")


class Runs:
    """Runs are known by their level and a key of ours. They get no end time: they share their
    work and outlast resumed launches, so any duration would be false."""

    def __init__(self, client: MlflowClient, experiment: Experiment) -> None:
        self._client, self._experiment_id = client, experiment.experiment_id
        self._created: int = experiment.creation_time or 0
        self._ids: dict[str, str] = {}
        self._opened: set[str] = set()
        self.deleted: set[str] = set()
        self._in_doubt = True

    def doubt(self) -> None:
        """Look again before the next write: a failed request may have taken effect."""
        self._in_doubt = True

    def open(
        self,
        level: str,
        key: str,
        name: str,
        params: Mapping[str, str] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> str:
        """The id of the run, which is made if need be."""
        if self._in_doubt:
            for run in sorted(self._search(""), key=lambda run: run.info.lifecycle_stage):
                self._ids.setdefault(run.data.tags[KEY_TAG], run.info.run_id)
                if run.info.lifecycle_stage != "active":  # By its user, who does not want it back.
                    self.deleted.add(run.info.run_id)
            self._in_doubt = False
        key = content_key(level, key)
        if key not in self._ids:
            started, marks = self._created + _LEVELS.index(level), {KEY_TAG: key, "level": level}
            with suppress(KeyError, OSError):  # A container's user may have no name.
                marks["mlflow.user"] = getpass.getuser()
            run = self._client.create_run(self._experiment_id, started, marks, name)
            self._ids[key] = run.info.run_id
        elif key not in self._opened and self._ids[key] not in self.deleted:
            self._client.update_run(self._ids[key], "RUNNING")
        if key not in self._opened:
            self.write(self._ids[key], params=params, tags=tags)
            self._opened.add(key)
        return self._ids[key]

    def write(
        self,
        run_id: str,
        points: Iterable[tuple[str, float, int, int]] = (),
        params: Mapping[str, str] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """A point is a name, a value, a step and a revision. MLflow keeps an equal point once,
        and its tables show the highest revision."""
        if run_id not in self.deleted:
            self._client.log_batch(
                run_id,
                [Metric(as_key(k), value, self._created + r, step) for k, value, step, r in points],
                [Param(as_key(key), value) for key, value in (params or {}).items()],
                [RunTag(as_key(key), value) for key, value in (tags or {}).items()],
            )

    def close(self, status: str) -> None:
        """Leave no run of ours RUNNING."""
        for run in list(self._search("attributes.status = 'RUNNING'")):
            if run.info.lifecycle_stage == "active":
                run_id = run.info.run_id
                self._client.update_run(run_id, status)
                # A request that timed out may still have made its run, later.
                if self._ids.setdefault(run.data.tags[KEY_TAG], run_id) != run_id:
                    self._client.delete_run(run_id)

    def _search(self, condition: str) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs(
                [self._experiment_id], condition, ViewType.ALL, 500, page_token=token
            )
            yield from (run for run in page if KEY_TAG in run.data.tags)
            if not (token := page.token):
                return


def as_key(name: str) -> str:
    """A name that MLflow accepts. Ratings and parameters are named by users."""
    return re.sub(r"[^\w .-]", "_", name)[:250]
