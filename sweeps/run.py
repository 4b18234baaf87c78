"""A sweep from its spec to its answers, stage by stage."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path

import pandas as pd

from features import representation
from features.corpus import Corpus
from features.errors import bulleted, counted
from features.files import content_key
from sweeps import analyses
from sweeps.engine.dataset import Dataset
from sweeps.engine.executor import Executor
from sweeps.engine.forecast import LONG_SECONDS, costs_by_entry, duration, forecast
from sweeps.engine.listener import Listener
from sweeps.engine.loading import load_datasets
from sweeps.engine.pace import slowness
from sweeps.engine.race import race_budgets
from sweeps.engine.saving import save_winner, submission
from sweeps.engine.schedule import Schedule
from sweeps.engine.study import Study, study_of
from sweeps.model import files as model_files
from sweeps.results import CorpusResults, Sweep, outputs
from sweeps.results.advice import edge_advice
from sweeps.results.facts import CorpusFacts
from sweeps.results.manifest import versions
from sweeps.results.predictions import predictions_of
from sweeps.results.store import FINISHED, FORMAT, RUNNING, Store, write_text
from sweeps.spec.config import Config
from sweeps.spec.schema import Spec


def check(
    spec: Spec, listener: Listener, given: Mapping[str, Corpus] | None = None
) -> list[Dataset]:
    with listener.counter("Checking the corpora") as progress:
        datasets = load_datasets(spec, progress, given)
    for dataset in datasets:
        analyses.check(dataset)
    return datasets


def dry_run(datasets: Sequence[Dataset], out: Path, executor: Executor, listener: Listener) -> None:
    studies = _studies(datasets, Store(out), listener)
    listener.say(*forecast(studies, executor))


def score(
    datasets: Sequence[Dataset], store: Store, executor: Executor, listener: Listener
) -> tuple[list[Study], Schedule]:
    """The studies, and the schedule that computes what the store lacks of them."""
    for dataset in datasets:
        learned = [own for own in dataset.representations.values() if own.learns_labels]
        with listener.counter(f"Networks of {dataset.name}") as progress:
            representation.train(learned, executor.map, progress)
    studies = _studies(datasets, store, listener)
    schedule = Schedule(studies, store, executor, listener)
    if schedule.seconds > LONG_SECONDS and not datasets[0].spec.time:
        seconds = schedule.seconds * slowness() / executor.cores()
        if seconds > LONG_SECONDS:
            costs = costs_by_entry(studies, executor.cores())
            listener.say(f"This will take about {duration(seconds)}:", *costs)
    return studies, schedule


def run_in_folder(
    datasets: Sequence[Dataset],
    out: Path,
    executor: Executor,
    listener: Listener,
    tracking_uri: str | None = None,
) -> tuple[Sweep, list[Study]]:
    """The whole job: the store, MLflow, the models and the report."""
    from sweeps.registry.destination import Destination
    from sweeps.tracking import Tracker

    spec = datasets[0].spec
    Destination(out, tracking_uri).check_folder()
    with outputs.claim(out) as store, ExitStack() as stack:
        studies, schedule = score(datasets, store, executor, listener)
        sweep = Sweep(out, spec, [study.results for study in studies], versions())
        identity = _compute_identity(spec, studies, race_budgets(studies, store, executor.cores))
        files = outputs.current_files(out, identity)
        metrics = {
            c.name: list(dict.fromkeys([c.metric, *c.target.curve_metrics]))[:2]
            for c in sweep.corpora
        }
        targets = {corpus.name: corpus.target for corpus in sweep.corpora}
        tracker = Tracker(out, spec.name, identity, tracking_uri, metrics, targets)
        is_tracking = schedule.has_work or files is None or not tracker.up_to_date
        if is_tracking:
            stack.enter_context(tracker)
            listener.say(f"MLflow: {tracker.link}")

        def track(corpus: CorpusResults, config: Config, provisional: bool) -> None:
            if is_tracking:
                tracker.log(config, corpus.row(config), provisional)

        def note_running() -> None:
            store.check_in_place()
            write_text(store.folder / RUNNING, sweep.manifest())

        schedule.run(track, note_running)
        analyses.analyse(studies, store, executor, listener)
        with listener.counter("Writing the report and the models"):
            if files is None:
                files = _write(sweep, studies, store, identity, executor, listener)
            else:
                _restore_model_notes(sweep, store)
            (store.folder / RUNNING).unlink(missing_ok=True)
            models = _find_models(sweep)
            warning = tracker.finish(winners_of(sweep), files, models) if is_tracking else None
    announce(sweep, listener)
    listener.say(f"Results, figures and report.html are in {out}", *tracker.closing_lines())
    if warning:
        listener.warn(warning)
    return sweep, studies


def winners_of(sweep: Sweep) -> dict[str, dict[str, object]]:
    return {answer.corpus.name: answer.entry() for answer in sweep.answers}


def announce(sweep: Sweep, listener: Listener) -> None:
    for answer in sweep.answers:
        corpus = answer.corpus
        advice = edge_advice(corpus.configs, answer.selection.config)
        if corpus.dropped:
            advice = [f"The race dropped {counted(len(corpus.dropped), 'configuration')} early."]
        listener.say("", *answer.sentences, *advice)
    listener.say("")
    if failures := [line for corpus in sweep.corpora for line in corpus.describe_failures()]:
        listener.warn(f"These configurations failed, and have no score:\n{bulleted(failures)}")


def _studies(datasets: Sequence[Dataset], store: Store, listener: Listener) -> list[Study]:
    studies = [study_of(dataset, store) for dataset in datasets]
    for study in studies:
        dataset, results, target = study.dataset, study.results, study.results.target
        speakers = counted(dataset.count_speakers(), "speaker")
        listener.say(
            f"{dataset.name}: {len(dataset.rows):,} utterances, "
            f"{speakers if dataset.has_speakers else 'unknown speakers'}, "
            f"{counted(len(target.names), target.noun)}; {results.folds_text}",
            f"  Normalisation: {results.normalisation}, as {results.normalisation_reason}.",
            *(f"  {note}" for note in results.notes),
        )
    return studies


def _compute_identity(spec: Spec, studies: Sequence[Study], budgets: Sequence[float | None]) -> str:
    """Hash everything that the outputs depend on. The paths of the corpora are excluded.

    `budgets` has each study's race budget, which determines the configurations that are scored.
    """
    settings = spec.model_dump(mode="json", exclude={"corpora": True, "folds": {"files"}})
    formats = FORMAT, model_files.FORMAT, analyses.VERSION
    return content_key(formats, settings, budgets, list(map(_hash_study, studies)))


def _hash_study(study: Study) -> str:
    """Include the rows that are not tested: they affect the saved model and submission.csv."""
    dataset, serialized = study.dataset, study.results.to_dict()
    metadata = {field.name: serialized[field.name] for field in fields(CorpusFacts)}
    tables = [table for corpus in dataset.corpora for table in (corpus.rows, corpus.ratings)]
    return content_key(
        metadata,
        [list(arm.ledger.sources.items()) for arm in study.arms],
        [table.to_csv(index=False) for table in tables if table is not None],
        dataset.rows.index.tolist(),
        {name: features.state() for name, features in dataset.representations.items()},
    )


def _find_models(sweep: Sweep) -> dict[str, Path]:
    paths = {corpus.name: sweep.out / outputs.MODELS / corpus.name for corpus in sweep.corpora}
    return {name: path for name, path in paths.items() if (path / model_files.HEADER).is_file()}


def _restore_model_notes(sweep: Sweep, store: Store) -> None:
    """Read what `save_winner` reported in the launch that wrote the current outputs."""
    stored_corpora = json.loads((store.folder / FINISHED).read_bytes())["corpora"]
    for corpus, stored in zip(sweep.corpora, stored_corpora, strict=True):
        corpus.saved = stored["saved"]


def _write(
    sweep: Sweep,
    studies: Sequence[Study],
    store: Store,
    identity: str,
    executor: Executor,
    listener: Listener,
) -> dict[str, list[Path]]:
    """The outputs of an earlier sweep stay until the new ones are whole. Returns the report's
    files."""
    from sweeps.report.build import write_report

    out = sweep.out
    store.check_in_place()
    with outputs.staging(out) as staged:
        for study in studies if sweep.spec.save_models else ():
            name = study.results.name
            save_winner(
                study, staged / outputs.MODELS / name, content_key(identity, name), executor.map
            )
        write_text(staged / outputs.MANIFEST, sweep.manifest())
        winners = json.dumps(winners_of(sweep), indent=2, ensure_ascii=False)
        write_text(staged / outputs.WINNERS, winners + "\n")
        for name, table in tables_of(sweep, studies, executor).items():
            outputs.write_csv(table, staged / name)
        written = write_report(replace(sweep, out=staged))
        listener.say(*outputs.publish(out, staged, identity, written))
    return {name: [out / path.relative_to(staged) for path in own] for name, own in written.items()}


def tables_of(
    sweep: Sweep, studies: Sequence[Study], executor: Executor
) -> dict[str, pd.DataFrame]:
    parts = {
        outputs.RESULTS: [corpus.table for corpus in sweep.corpora],
        outputs.PREDICTIONS: [predictions_of(answer.estimate) for answer in sweep.answers],
        outputs.SUBMISSION: [t for s in studies if (t := submission(s, executor.map)) is not None],
    }
    return {name: pd.concat(own, ignore_index=True) for name, own in parts.items() if own}
