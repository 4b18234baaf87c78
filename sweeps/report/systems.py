"""Paired tests between sweeps, and against predictions that were made elsewhere."""

from collections.abc import Sequence
from pathlib import Path

from elm_core import statistics
from features.errors import InputError, counted, some
from sweeps.report import matching
from sweeps.report.comparisons import tests_table, unit_of
from sweeps.report.content import Cell, Table, heading_of, score_cell
from sweeps.report.matching import Predictions
from sweeps.results import CorpusResults, load_results
from sweeps.results.estimates import differences, pooled, speaker_tallies


def compare(paths: Sequence[Path], metric: str | None = None) -> list[Table | str]:
    """For each corpus that two of them share: the scores, the tests, and what to bear in mind."""
    if len({path.resolve() for path in paths}) < max(len(paths), 2):
        raise InputError("Give two or more different sweeps or tables of predictions, each once.")
    systems = [_read(path) for path in paths]
    sweeps = [own for own in systems if own[0].answer]
    if not sweeps:
        raise InputError("Give at least one sweep's folder, for the truth and the speakers.")
    found: list[Table | str] = []
    used: set[int] = set()
    for first in (part for own in sweeps for part in own):
        assert first.answer
        if id(first) in used:
            continue
        (home,) = (own for own in sweeps if own[0].source == first.source)
        partners = (first if own is home else _partner(first, home, own) for own in systems)
        if len(parts := [part for part in partners if part and id(part) not in used]) > 1:
            found += _compared(parts, metric)
            used.update(map(id, parts))
    for own in systems:
        if used.isdisjoint(map(id, own)):
            raise InputError(
                f"{own[0].source} shares no corpus with the others. Utterances are matched by the "
                f"ends of their paths, and it has {some(own[0].rows['file'].unique(), 3)}."
            )
    left = [f"{p.corpus} of {p.source}" for own in systems for p in own if id(p) not in used]
    return [*found, *[f"Not compared, as no other has it: {some(left)}."] * bool(left)]


def _read(path: Path) -> list[Predictions]:
    if not path.is_dir():
        return matching.of_table(path)
    return [matching.of_sweep(path, answer) for answer in load_results(path).answers]


def _partner(
    first: Predictions, home: Sequence[Predictions], others: Sequence[Predictions]
) -> Predictions | None:
    """The same corpus among the others: by name if the two share any, and else by utterances."""
    if {part.corpus for part in home} & {part.corpus for part in others}:
        return next((part for part in others if part.corpus == first.corpus), None)
    assert first.answer
    overlaps = [matching.overlap(part, first.answer.corpus) for part in others]
    return others[overlaps.index(max(overlaps))] if max(overlaps) else None


def _compared(parts: Sequence[Predictions], asked: str | None) -> list[Table | str]:
    corpora = [part.answer.corpus for part in parts if part.answer]
    corpus = max(corpora, key=lambda own: own.speakers_known)
    target, unit, units = corpus.target, unit_of(corpus), len(set(corpus.speakers))
    metric = _metric(corpus, asked)
    for part in parts:
        if part.answer and not part.answer.estimate.is_nested:
            raise InputError(
                f"{part.source} has no nested estimate for {part.corpus}, as "
                f"{part.answer.selection.why_not_nested}. Its score is optimistic, so no test of "
                "it would hold. Sweep a grid, or one configuration, instead."
            )
    tallies = {
        str(part.source): speaker_tallies(
            target, matching.scores_for(part, corpus), corpus.speakers
        )
        for part in parts
    }
    if units < 2:
        raise InputError(f"{corpus.name} has one test speaker, and a paired test needs more.")
    rows: list[list[Cell]] = []
    for part, (name, own) in zip(parts, tallies.items(), strict=True):
        score = statistics.score(target, own, metric)
        cell = score_cell(target, score, None, statistics.interval(target, own, metric))
        rows.append([name, cell, _protocol(part)])
    caption = (
        f"{corpus.name}, {counted(len(corpus.files), 'utterance')}: scores with 95% intervals over "
        f"{unit}s. A sweep's is its nested score."
    )
    for part in parts:
        if part.answer is None:
            caption += f" {matching.describe_columns(part, corpus)}"
    found: list[Table | str] = [
        Table("scores", caption, ["System", heading_of(target, metric), "Protocol"], rows),
        tests_table("tests", target, metric, differences(target, tallies, metric), units, unit),
    ]
    if len({_protocol(part) for part in parts if part.answer}) > 1:
        found.append("The protocols differ, and that alone may explain a difference.")
    return found


def _metric(corpus: CorpusResults, asked: str | None) -> str:
    """The systems need not share their folds, so only pooled metrics can be compared."""
    target = corpus.target
    if (metric := asked or corpus.metric) not in target.metrics:
        names = [name for name, own in target.metrics.items() if own.pooled]
        raise InputError(f"--metric: {corpus.name} has no {metric}. It has {some(names, 30)}.")
    return pooled(target, metric)


def _protocol(part: Predictions) -> str:
    if part.answer is None:
        return "unknown: was each utterance held out?"
    corpus = part.answer.corpus
    return f"{corpus.folds_text}; {corpus.evaluation}; {corpus.normalisation} normalisation"
