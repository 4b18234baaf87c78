"""`sweep()`: the one way in, from Python and from the command line."""

import errno
import html
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from features.corpus import Corpus
from features.corpus.listing import is_one_hot
from features.errors import InputError
from sweeps import analyses, run
from sweeps.engine.dataset import Dataset
from sweeps.engine.executor import Executor, InProcess
from sweeps.engine.listener import Listener
from sweeps.engine.loading import unlabelled_rows
from sweeps.results import Sweep, outputs
from sweeps.results.manifest import versions
from sweeps.spec.loading import load_spec
from sweeps.spec.schema import Spec

# A sweep without a folder that would take longer than this on one core is worth starting Ray for.
IN_PROCESS_SECONDS = 60
GOES_ON = "Finished trials are stored, and the same command goes on."


@dataclass(frozen=True, repr=False)
class Result:
    """What results.csv, winners.json, predictions.csv and submission.csv hold."""

    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    winners: dict[str, dict[str, Any]] = field(default_factory=dict)
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    submission: pd.DataFrame | None = None
    analyses: dict[str, pd.DataFrame] = field(default_factory=dict)
    """A table for each of `learning_curve`, `robustness` and `importance` that was asked for."""

    def __repr__(self) -> str:
        return "\n\n".join("\n".join(_paragraphs(entry)) for entry in self.winners.values())

    def _repr_html_(self) -> str:
        parts = []
        for name, entry in self.winners.items():
            rows = self.table[self.table["corpus"] == name].dropna(axis=1, how="all")
            leaders = rows.sort_values(entry["metric"], ascending=False, kind="stable").head(5)
            parts += [f"<p>{html.escape(text)}</p>" for text in _paragraphs(entry)]
            parts.append("<p>The top of <code>.table</code>, whose scores are optimistic:</p>")
            parts.append(leaders.to_html(index=False, na_rep="", float_format="{:.4g}".format))
        return "\n".join(parts)


def _paragraphs(entry: Mapping[str, Any]) -> list[str]:
    return [*entry["answer"], *entry["notes"]]


def sweep(
    spec: str | Path | Mapping[str, Any] | Spec | None = None,
    *,
    X: Any = None,
    labels: Any = None,
    targets: Any = None,
    speakers: Any = None,
    columns: Any = None,
    out: str | Path | None = None,
    address: str | None = None,
    tracking_uri: str | None = None,
    workers: int | None = None,
    dry_run: bool = False,
    listener: Listener | None = None,
    **keys: Any,
) -> Result:
    """Run a sweep: a spec file, a preset's name or a dict, whose keys the keywords replace.

    `X` (n_samples, n_features) can take the place of the spec's corpora, with `labels` for classes
    or `targets` for ratings, `speakers`, and further `columns` for folds or `group_by`. Where X is
    a DataFrame, the first three can be names of its columns.

    With `out`, the sweep runs through Ray Tune, resumes, and leaves the report, the models and
    MLflow's runs there. Without it nothing is kept, and a small sweep runs in this process.
    """
    if isinstance(spec, Spec) and keys:
        raise InputError("Keywords cannot change a loaded Spec. Give its file or a dict.")
    checked = spec if isinstance(spec, Spec) else load_spec(spec, keys=keys)
    if tracking_uri and out is None:
        raise InputError("`tracking_uri` needs `out`, the folder from which MLflow is filled.")
    given = _corpus_of_arrays(checked, X, labels, targets, speakers, columns)
    if given:
        checked = checked.model_copy(update={"corpora": {}})
    with ExitStack() as stack:
        if listener is None and (out or address or dry_run):
            from sweeps.console import Display

            listener = stack.enter_context(Display())
        hearer = listener or Listener()

        from sweeps.cluster.session import RayCluster

        # It starts Ray only once it is given work.
        cluster = stack.enter_context(RayCluster(address, workers, hearer.say))
        if out is None:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="elm-")))
        else:
            outputs.check_folder(folder := Path(out).expanduser().absolute())
        try:
            if out and not dry_run and not (folder / "store").exists():
                cluster.warm_up()
            datasets = run.check(checked, hearer, given)
            if dry_run:
                run.dry_run(datasets, folder, cluster, hearer)
                return Result()
            if out is None:
                return _run_without_folder(
                    datasets, folder, cluster, bool(address or workers), hearer
                )
            done, studies = run.run_in_folder(datasets, folder, cluster, hearer, tracking_uri)
            return _result(done, run.tables_of(done, studies, cluster))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            place = error.filename or f"{folder} or the cache"
            raise InputError(f"The disk is full. Free some space for {place}. {GOES_ON}") from None


def _run_without_folder(
    datasets: Sequence[Dataset], scratch: Path, cluster: Executor, is_asked: bool, hearer: Listener
) -> Result:
    with outputs.claim(scratch) as store:
        used = cluster if is_asked else InProcess()
        studies, schedule = run.score(datasets, store, used, hearer)
        if not is_asked and schedule.seconds > IN_PROCESS_SECONDS and not datasets[0].spec.time:
            used = cluster
            studies, schedule = run.score(datasets, store, used, Listener())
        schedule.run()
        analyses.analyse(studies, store, used, hearer)
        done = Sweep(scratch, datasets[0].spec, [study.results for study in studies], versions())
        run.announce(done, hearer)
        return _result(done, run.tables_of(done, studies, used))


def _result(done: Sweep, tables: Mapping[str, pd.DataFrame]) -> Result:
    table, predictions = tables[outputs.RESULTS], tables[outputs.PREDICTIONS]
    further = tables.get(outputs.SUBMISSION), analyses.tables_of(done)
    return Result(table, run.winners_of(done), predictions, *further)


def _labels_of_columns(table: pd.DataFrame) -> Any:
    """Left as a table, class numbers or a one-hot code would be swept as ratings."""
    if table.shape[1] == 1:
        return table.iloc[:, 0]
    if is_one_hot(table.to_numpy(object, na_value=np.nan)):
        raise InputError(
            "`labels` is a one-hot code. Give one label a row, as from argmax(axis=1)."
        )
    return table


def _corpus_of_arrays(
    spec: Spec, X: Any, labels: Any, targets: Any, speakers: Any, columns: Any
) -> dict[str, Corpus] | None:
    if all(value is None for value in (X, labels, targets, speakers, columns)):
        return None
    if X is None or (labels is None) == (targets is None):
        raise InputError("Give `X` with either `labels`, for classes, or `targets`, for ratings.")
    if (
        speakers is None
        and spec.folds.needs_speakers
        and "speaker" not in getattr(X, "columns", ())
    ):
        raise InputError(
            "Leaving speakers out needs `speakers`. If they are unknown, give folds='stratified'."
        )
    from features.corpus.arrays import corpus_from_arrays

    named: list[str] = []

    def looked_up(value: Any) -> Any:
        names = [value] if isinstance(value, str) else value
        if not (isinstance(X, pd.DataFrame) and isinstance(names, list) and len(names) < len(X)):
            return value
        if absent := [name for name in names if name not in X]:
            raise InputError(f"X has no column {absent[0]!r}, and {len(names)} values are too few.")
        named.extend(names)
        return X[value]

    has_own = speakers is None and "speaker" in getattr(X, "columns", ())
    truth, speakers = (
        looked_up(labels if targets is None else targets),
        looked_up("speaker" if has_own else speakers),
    )
    if targets is not None and not isinstance(truth, pd.DataFrame):
        truth = pd.DataFrame(truth).rename(
            columns=lambda n: n if isinstance(n, str) else f"target{n or ''}"
        )
    if targets is None and np.asarray(truth, object).ndim == 2:
        truth = _labels_of_columns(pd.DataFrame(truth))
    features = X.drop(columns=named) if named else X
    return {
        "data": corpus_from_arrays(
            "data",
            features,
            truth,
            speakers,
            columns,
            unlabelled_rows(spec),
            spec.folds.needs_speakers,
        )
    }
