"""The sections of a finished sweep's report, and of one that is still under way."""

import importlib
from collections.abc import Iterable, Sequence
from datetime import datetime

from features.errors import counted
from sweeps.report.comparisons import comparisons
from sweeps.report.content import (
    Block,
    Cell,
    Folded,
    Headline,
    Section,
    Table,
    heading_of,
    score_cell,
)
from sweeps.report.curves import Curves
from sweeps.report.errors import errors
from sweeps.report.groups import groups
from sweeps.report.methods import methods
from sweeps.results import CorpusResults, Sweep
from sweeps.results.advice import edge_advice
from sweeps.results.answer import Answer

_TERMS = {
    "UA": "UA is the unweighted average recall: the mean of the classes' recalls.",
    "WA": "WA is the weighted accuracy: the share of utterances that are right.",
    "pooled UA": "A pooled score counts the utterances of all folds together; the others are "
    "means over folds.",
    "CCC": "CCC is the concordance correlation coefficient: 1 if the predictions equal the "
    "ratings, and 0 if they are unrelated.",
    "RMSE": "RMSE and MAE are the root mean squared error and the mean absolute error, and r is "
    "Pearson's correlation.",
}
_NESTED = (
    "In nested selection, each fold is scored by what its own training data chose, so the large "
    "figure is the one to report. Picking the best family or configuration by its test scores "
    "gives an optimistic one."
)


def finished(sweep: Sweep) -> list[Section]:
    """All but the methods, which come last."""
    advice = _NESTED * all(answer.estimate.is_nested for answer in sweep.answers)
    blocks: list[Block] = [*map(_headline, sweep.answers), f"{advice} {_terms(sweep.corpora)}"]
    sections = [Section("Answer", [*blocks, Folded("As a table", [_winners(sweep.answers)])])]
    if sweep.spec.paper:
        paper = importlib.import_module(f"sweeps.report.papers.{sweep.spec.paper}")
        sections += paper.sections(sweep)
    for answer in sweep.answers:
        corpus, winner = answer.corpus, answer.selection.config
        # After a race, the edges of the finalists are not those of the grid.
        edges = "" if corpus.dropped else " ".join(edge_advice(corpus.configs, winner))
        parts = {
            "Comparisons": comparisons(answer),
            "Curves": [*filter(None, [edges]), *Curves(corpus, corpus.metric).blocks(winner)],
            "Errors": errors(answer),
            "Speakers and groups": groups(answer.estimate, sweep.spec.group_by),
        }
        sections += [Section(title, own, corpus.name) for title, own in parts.items()]
    return sections


def methods_sections(sweep: Sweep) -> list[Section]:
    return [Section("Methods", methods(sweep, own), own.corpus.name) for own in sweep.answers]


def unfinished(sweep: Sweep) -> list[Section]:
    """How far the sweep has come, and its curves so far. Nothing is ranked or marked."""
    text = (
        f"At {datetime.now():%Y-%m-%d %H:%M} this sweep was running or stopped, so it has no "
        "winner yet, and no score here is fit to report. The same launch command goes on with it, "
        "and writes report.html at its end."
    )
    blocks: list[Block] = [text]
    curves = []
    for corpus in sweep.corpora:
        planned = counted(len({*corpus.ledger.units, *corpus.dropped}), "configuration")
        blocks.append(f"{corpus.name}: {len(corpus.configs):,} of {planned} finished.")
        own = Curves(corpus, corpus.metric)
        curves.append(
            Section("Curves so far", [*own.overview(), *own.by_family(None)], corpus.name)
        )
    if sweep.spec.time:
        blocks.append("In a race, no configuration is finished before the last round.")
    return [Section("Progress", [*blocks, _terms(sweep.corpora)]), *curves]


def _headline(answer: Answer) -> Headline:
    corpus, target = answer.corpus, answer.corpus.target
    figure = target.show(answer.estimate.scores[corpus.metric])
    meaning = f"{target.metrics[corpus.metric].title}, {answer.estimate.kind}"
    return Headline(corpus.name, figure, meaning, answer.sentences)


def _terms(corpora: Iterable[CorpusResults]) -> str:
    titles = {metric.title for corpus in corpora for metric in corpus.target.metrics.values()}
    return " ".join(text for title, text in _TERMS.items() if title in titles)


def _winners(answers: Sequence[Answer]) -> Table:
    rows: list[list[Cell]] = []
    for answer in answers:
        target, metric = answer.corpus.target, answer.corpus.metric
        nested, one_file = answer.selection.nested, answer.one_file
        chance = answer.corpus.compute_chance(metric)
        rows.append(
            [
                answer.corpus.name,
                heading_of(target, metric),
                score_cell(target, nested[metric], None, answer.intervals.get(metric))
                if nested
                else None,
                score_cell(target, one_file[metric]) if one_file else None,
                None if chance is None else score_cell(target, chance),
                answer.n_configurations,
                score_cell(target, answer.selection.best_of_grid[metric]),
                answer.label,
            ]
        )
    caption = (
        "Nested scores with 95% intervals. Each scores the choice among so many configurations, "
        "in which a fold may choose another than the winner."
    )
    columns = ["Corpus", "Metric", "Nested", "One file at a time", "Chance", "Configurations"]
    return Table("winners", caption, [*columns, "Best of grid (optimistic)", "Winner"], rows)
