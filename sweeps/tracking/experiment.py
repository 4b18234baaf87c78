"""One sweep's experiment: an overview, and per corpus its curves, leaders, winner and model."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Experiment

from sweeps.registry.destination import Destination
from sweeps.tracking import attachments, views
from sweeps.tracking.overview import overview_page
from sweeps.tracking.runs import Runs, as_key
from sweeps.tracking.scores import Result, Scores, as_params, finite

_NOTE = "mlflow.note.content"
_OPTIMISTIC = views.as_note(
    "A grid_ score is that of one configuration on the test folds. The best of many such scores "
    "is optimistic: report the nested scores of the corpus's run instead."
)
_REST_PER_DRAWING = 20  # Redrawing the overview takes at most a twentieth of one core.


def find_experiment(client: MlflowClient, name: str) -> tuple[str, Experiment | None]:
    """The name to use, and its experiment if there is one. A deleted one keeps its name."""
    candidate, number = name, 1
    while (found := client.get_experiment_by_name(candidate)) and found.lifecycle_stage != "active":
        number += 1
        candidate = f"{name} ({number})"
    return candidate, found


class SweepExperiment:
    """After an error in `update` or `finish`, call `runs.doubt()` and then the method again."""

    def __init__(
        self, destination: Destination, name: str, owner: str, corpora: Mapping[str, Scores]
    ) -> None:
        self._destination, self._owner = destination, owner
        self.client = client = destination.client(create=True)
        name, experiment = find_experiment(client, name)
        if experiment is None:
            location = None if destination.is_server else destination.artifacts.as_uri()
            tags = {"mlflow.experimentKind": "custom_model_development"}
            experiment = client.get_experiment(client.create_experiment(name, location, tags))
        self.id: str = experiment.experiment_id
        self.runs = Runs(client, experiment)
        self._corpora = defaultdict(Scores, corpora)
        self.model_sources: dict[str, str] = {}
        """The artifact URI of each corpus's registered model, set by `finish`."""
        self._corpus_runs: dict[str, str] = {}
        self._unsent: dict[tuple[str, str], list[Result]] = {}
        self._overview = self.runs.open("overview", "", "Overview")
        self.page = views.overview_address(self.id, self._overview)
        self._link = views.as_link("Curves and winners of all corpora", self.page)
        client.set_experiment_tag(self.id, _NOTE, self._link)
        self.runs.write(self._overview, tags={_NOTE: self._link})
        self._draw({})
        self._next_drawing = 0.0

    def add(self, results: Sequence[Result]) -> None:
        for result in results:
            if self._corpora[result.corpus].add(result):
                self._is_drawn = False
                # MLflow cannot replace a point, so only the overview shows provisional ones.
                if result.n_h and not result.provisional:
                    self._unsent.setdefault((result.corpus, result.curve.key), []).append(result)

    def update(self) -> None:
        """Show what has been added."""
        if not self._is_drawn and time.monotonic() >= self._next_drawing:
            self._draw({})
        self._write_curves()

    def finish(
        self,
        winners: Mapping[str, Mapping[str, Any]],
        files: Mapping[str, Sequence[Path]],
        models: Mapping[str, Path],
    ) -> list[str]:
        """Log the winners, attach the files and register the models. Returns the models' URIs."""
        self._write_curves()
        client, out, uris = self.client, self._destination.out, []
        attachments.attach_summary(client, self._overview, out)
        for corpus, winner in winners.items():
            scores = self._corpora[corpus]
            members = winner.get("members", [winner["config"]])
            scores.winners = [as_params({"corpus": corpus, **row}) for row in members]
            for result in scores.leaders():
                run_id = self._child("configuration", result)
                self.runs.write(run_id, [(f"grid_{k}", v, 0, 0) for k, v in result.scores.items()])
            if (run_id := self._corpus(corpus)) in self.runs.deleted:
                continue
            self._write_winner(run_id, winner, scores)
            attachments.attach_figures(client, run_id, out, files.get(corpus, ()))
            if corpus in models:
                # On a database of our own, every name is ours.
                owner = self._owner if self._destination.uri else None
                version = attachments.register(client, run_id, corpus, models[corpus], owner)
                self.model_sources[corpus] = str(version.source)
                uris.append(f"models:/{version.name}@{attachments.ALIAS}")
        self._draw(winners)
        self.runs.close("FINISHED")
        return uris

    def _draw(self, winners: Mapping[str, Mapping[str, Any]]) -> None:
        started = time.process_time()
        page = overview_page(self._corpora, winners)
        self.client.log_text(self._overview, page, views.OVERVIEW_FILE)
        self._is_drawn = True
        self._next_drawing = time.monotonic() + _REST_PER_DRAWING * (time.process_time() - started)

    def _corpus(self, name: str) -> str:
        run_id = self.runs.open("corpus", name, name, {"corpus": name})
        if name not in self._corpus_runs:
            metrics = [as_key(metric) for metric in self._corpora[name].metrics]
            for key, view in views.saved_views(name, run_id, metrics).items():
                self.client.set_experiment_tag(self.id, key, view)
            self._corpus_runs[name] = run_id
        return run_id

    def _child(self, level: str, result: Result) -> str:
        config = result.curve if level == "curve" else result.config
        name = f"{config.label} ({result.corpus}, {result.family[0]})"[:250]
        tags = {"mlflow.parentRunId": self._corpus(result.corpus), _NOTE: _OPTIMISTIC}
        return self.runs.open(level, config.key, name, config.params, result.facts | tags)

    def _write_curves(self) -> None:
        for (corpus, curve), new in list(self._unsent.items()):
            scores = self._corpora[corpus]
            final = scores.ranked(r for r in scores.curves[curve].values() if not r.provisional)
            best, points = final[0], []
            for result in new:
                values = {f"grid_{k}": v for k, v in result.scores.items() if k in scores.metrics}
                step = result.n_h or 0
                points += [(k, v, step, 0) for k, v in {**values, views.X_AXIS: step}.items()]
            peak = {f"best_of_grid_{k}": v for k, v in best.scores.items() if k in scores.metrics}
            peak[views.BEST_WIDTH] = best.n_h or 0
            points += [(name, value, 0, len(final)) for name, value in peak.items()]
            self.runs.write(self._child("curve", best), points)
            del self._unsent[corpus, curve]

    def _write_winner(self, run_id: str, winner: Mapping[str, Any], scores: Scores) -> None:
        """Tags and revisions, as the winner may change when a failed trial is computed later."""
        nested, values = winner.get("nested") or {}, {}
        for name in dict.fromkeys([*scores.metrics, *nested]):  # The UI keeps this order.
            low, high = (winner.get("intervals") or {}).get(name, (None, None))
            for suffix, value in (("", nested.get(name)), ("_low", low), ("_high", high)):
                values[f"nested_{name}{suffix}"] = value
        values |= {f"best_of_grid_{k}": v for k, v in winner["best_of_grid"].items()}
        text = " ".join([f"Winner: {winner.get('label')}.", *winner.get("answer", ())])
        charts = views.as_link("This corpus's curves", views.charts_address(self.id, run_id))
        tags = {f"winner.{k}": v for k, v in as_params(winner["config"]).items()}
        tags[_NOTE] = f"{views.as_note(text)}\n\n{self._link} | {charts}"
        revision = len(scores.results(provisional=False))
        self.runs.write(run_id, [(k, v, 0, revision) for k, v in finite(values).items()], tags=tags)
