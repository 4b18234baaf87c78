"""Scores by speaker, and by the columns that the spec's `group_by` names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from elm_core import statistics
from features.corpus.columns import further_name
from features.corpus.listing import text
from features.errors import some
from sweeps.report.content import Block, Cell, Folded, Table, score_cell
from sweeps.results import CorpusResults
from sweeps.results.estimates import Estimate, pooled, speaker_tallies

HARDEST = 3
# Beyond this a column names utterances rather than groups, and resampling each would be slow.
MAX_GROUPS_WITH_INTERVALS = 200


def groups(estimate: Estimate, group_by: Sequence[str]) -> list[Block]:
    blocks: list[Block] = []
    for name in dict.fromkeys(map(further_name, group_by)):
        if (values := _column(estimate.corpus, name)) is None:
            blocks.append(f"The tested utterances have no values in the column {name}.")
        else:
            blocks.append(_by_column(estimate, name, values))
    if estimate.corpus.speakers_known:
        table = _by_speaker(estimate)
        hardest = [str(table.rows[at][0]) for at in sorted(table.marked)]
        summary = "Every speaker" + f", of whom the hardest: {some(hardest)}" * bool(hardest)
        blocks.append(Folded(summary, [table]) if blocks else table)
    return blocks


def _by_speaker(estimate: Estimate) -> Table:
    corpus, target, metrics = estimate.corpus, estimate.corpus.target, _metrics(estimate.corpus)
    present, speakers, sizes = np.unique(corpus.speakers, return_inverse=True, return_counts=True)
    tallies = target.tally(estimate.held_out, speakers)
    scores = np.stack([target.measure(metric)(tallies).mean(axis=0) for metric in metrics], axis=1)
    order = np.argsort(scores[:, 0], kind="stable")
    # Speakers who tie with the middle one are not the hardest.
    n_hardest = min(HARDEST, len(order) // 3, int((scores[:, 0] < np.median(scores[:, 0])).sum()))
    rows: list[list[Cell]] = [
        [
            *(corpus.speaker_names[present[speaker]], int(sizes[speaker])),
            *(score_cell(target, value) for value in scores[speaker]),
            "yes" if rank < n_hardest else None,
        ]
        for rank, speaker in enumerate(order)
    ]
    caption = f"Scores per speaker ({_basis(estimate)}), the lowest first. {_WITHIN}"
    columns = ["Speaker", "Utterances", *_titles(corpus), "Hardest"]
    return Table("speakers", caption, columns, rows, range(n_hardest))


_WITHIN = "Each covers only its own utterances, so they need not average to the overall score."


def _by_column(estimate: Estimate, name: str, values: Sequence[Any]) -> Table:
    corpus, metrics = estimate.corpus, _metrics(estimate.corpus)
    labels = pd.Series([text(value) or "(none)" for value in values])
    members = labels.groupby(labels).indices
    has_intervals = estimate.is_nested and len(members) <= MAX_GROUPS_WITH_INTERVALS
    rows: list[list[Cell]] = []
    for label, own in members.items():
        target, speakers = corpus.target.take(np.asarray(own)), corpus.speakers[own]
        n_speakers = len(set(speakers)) if corpus.speakers_known else None
        # One speaker cannot be resampled, but what that speaker says can.
        units = np.arange(len(own)) if n_speakers == 1 else speakers
        tallies = speaker_tallies(target, estimate.held_out[:, own], units)
        interval, over = None, None
        if has_intervals and len(tallies) > 1:
            interval = statistics.interval(target, tallies, metrics[0])
            over = "speakers" if (n_speakers or 0) > 1 else "utterances"
        first, *others = (statistics.score(target, tallies, metric) for metric in metrics)
        cells = [
            score_cell(target, first, None, interval),
            *(score_cell(target, s) for s in others),
        ]
        rows.append([str(label), len(own), n_speakers, *cells, over])
    caption = f"Scores by {name} ({_basis(estimate)}){', with 95% intervals' * has_intervals}. "
    columns = [name, "Utterances", "Speakers", *_titles(corpus), "Interval over"]
    return Table(f"by-{name}", caption + _WITHIN, columns, rows)


def _column(corpus: CorpusResults, name: str) -> Sequence[Any] | None:
    columns: dict[str, Any] = {
        "file": corpus.files,
        "label": corpus.target.truth_columns().get("truth"),
        **{further_name(own): values for own, values in corpus.columns.items()},
    }
    if corpus.speakers_known:
        columns["speaker"] = [corpus.speaker_names[speaker] for speaker in corpus.speakers]
    return columns.get(name)


def _metrics(corpus: CorpusResults) -> list[str]:
    """The selecting metric, and then the target's first few."""
    target = corpus.target
    first_few = [name for name, metric in target.metrics.items() if metric.pooled][:4]
    return list(dict.fromkeys([pooled(target, corpus.metric), *first_few]))


def _titles(corpus: CorpusResults) -> list[str]:
    return [corpus.target.metrics[name].title.removeprefix("pooled ") for name in _metrics(corpus)]


def _basis(estimate: Estimate) -> str:
    return "%; " * estimate.corpus.target.in_percent + estimate.kind
