"""The analyses of a finished sweep. A new one is a file here, and a key in the spec."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elm_core import statistics
from elm_core.arrays import Floats
from features.errors import InputError
from features.files import content_key
from features.recipes import degraded
from sweeps.analyses.base import Analysis, Probe
from sweeps.analyses.choices import Choices
from sweeps.analyses.importance import Importance
from sweeps.analyses.learning_curve import LearningCurve
from sweeps.analyses.robustness import Robustness
from sweeps.analyses.scoring import Scorer
from sweeps.engine.dataset import Dataset
from sweeps.engine.executor import Executor
from sweeps.engine.listener import Listener
from sweeps.engine.study import Study
from sweeps.results import Sweep
from sweeps.results.answer import Answer
from sweeps.results.estimates import testable
from sweeps.results.store import Store, write_text
from sweeps.spec.schema import Spec

ANALYSES = (LearningCurve(), Robustness(), Importance())
# Raise this when any analysis's results or their format change.
VERSION = 3
_NUMBERS = ("score", "low", "high", "change", "change_low", "change_high")


def asked_by(spec: Spec) -> list[Analysis]:
    return [analysis for analysis in ANALYSES if getattr(spec, analysis.key)]


def check(dataset: Dataset) -> None:
    for analysis in asked_by(dataset.spec):
        try:
            analysis.check(dataset)
        except ValueError as error:
            raise InputError(f"`{analysis.key}` cannot run on {dataset.name}: {error}.") from None


def analyse(studies: Sequence[Study], store: Store, executor: Executor, listener: Listener) -> None:
    """Put the spec's analyses into the studies' results, and compute those that the store lacks."""
    for study in studies:
        if asked := asked_by(study.dataset.spec):
            _analyse(study, asked, store, executor, listener)


def _analyse(
    study: Study, asked: Sequence[Analysis], store: Store, executor: Executor, listener: Listener
) -> None:
    choices = Choices(study, Answer(study.results))
    probes = {analysis: analysis.probes(choices) for analysis in asked}
    paths = {a: store.folder / "analyses" / f"{_key(choices, probes[a])}.json" for a in asked}
    points = {a: store.read(path, _read) if path.exists() else None for a, path in paths.items()}
    if missing := [analysis for analysis in asked if not points[analysis]]:
        wanted = (each for a in missing for p in probes[a] for each in (p, p.control) if each)
        scorer = Scorer(choices, list(dict.fromkeys(wanted)))
        with listener.counter(f"Degrading {study.dataset.name}") as progress:
            scorer.extract(executor.map, progress)
        with listener.counter(f"Analyses of {study.dataset.name}") as progress:
            scores = scorer.scores(executor, progress)
        store.check_in_place()
        for analysis in missing:
            points[analysis] = [
                {**names, **_summary(choices, probe, scores)}
                for probe, names in probes[analysis].items()
            ]
            write_text(paths[analysis], json.dumps(points[analysis]))
    for analysis in asked:
        study.results.analyses[analysis.key] = {
            "points": points[analysis],
            "notes": analysis.notes(choices) + _notes(choices, points[analysis] or []),
        }


def tables_of(sweep: Sweep) -> dict[str, pd.DataFrame]:
    """For each analysis, a row per corpus and point."""
    rows: dict[str, list[dict[str, Any]]] = {}
    for corpus in sweep.corpora:
        for key, found in corpus.analyses.items():
            rows.setdefault(key, []).extend({"corpus": corpus.name, **p} for p in found["points"])
    numbers = dict.fromkeys(_NUMBERS, float)
    return {key: pd.DataFrame(own).astype(numbers) for key, own in rows.items()}


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _key(choices: Choices, probes: Mapping[Probe, Mapping[str, Any]]) -> str:
    """The ledger's keys hash the data, the folds, the scaling, the seed and the family."""
    ledger, results = choices.study.main.ledger, choices.study.results
    sources = [(ledger.source(c).key, ledger.repeats(c)) for c in choices.configs]
    chosen = [[config.to_dict() for config in members] for members in choices.by_fold]
    groups = [own.groups for own in choices.representations.values()]
    scoring = results.metric, choices.answer.estimate.can_be_tested
    return content_key(
        VERSION, degraded.FORMAT, sources, chosen, groups, scoring, list(probes.values())
    )


def _summary(choices: Choices, probe: Probe, scores: Mapping[Probe, Floats]) -> dict[str, Any]:
    """The score and its change from the reference, each with a 95% interval over speakers."""
    results = choices.study.results
    target, metric = results.target, testable(results, results.metric)
    summary: dict[str, Any] = {"metric": metric}
    summary |= dict.fromkeys(_NUMBERS)
    if np.isnan(scores[probe]).any():
        return summary

    def tallies(of: Probe) -> Floats:
        return target.tally(scores[of], results.speakers).swapaxes(0, 1)

    own, reference = tallies(probe), tallies(probe.reference)
    unchanged = statistics.score(target, reference, metric)
    has_intervals = choices.answer.estimate.can_be_tested
    summary["score"] = statistics.score(target, own, metric)
    if has_intervals:
        summary["low"], summary["high"] = statistics.interval(target, own, metric)
    if probe != probe.reference:
        summary["change"] = summary["score"] - unchanged
        if has_intervals:
            ends = statistics.difference_interval(target, own, reference, metric)
            summary["change_low"], summary["change_high"] = map(float, ends)
    if probe.control:
        at_random = statistics.score(target, tallies(probe.control), metric)
        summary["change_at_random"] = at_random - unchanged
    return summary


def _notes(choices: Choices, points: list[dict[str, Any]]) -> list[str]:
    estimate, target, notes = choices.answer.estimate, choices.study.results.target, []
    if any(len(block.held) > 1 for block in choices.blocks):
        whole = next(p for p in points if p["change"] is None and p["score"] is not None)
        here, there = map(target.show, (whole["score"], estimate.scores[whole["metric"]]))
        notes.append(
            f"To save time, the folds share their fits in {len(choices.blocks)} blocks, and each "
            f"fit leaves out its whole block. So the unchanged model scores {here} here, and "
            f"{there} in the sweep, which left out one fold at a time. `speaker_blocks: each` "
            "makes them equal."
        )
    if not estimate.is_nested:
        notes.append(
            "The configuration was chosen by its test scores, so these scores are optimistic and "
            "have no intervals."
        )
    if any(point["score"] is None for point in points):
        notes.append("A point is empty where the model could not be fitted on so few speakers.")
    return notes
