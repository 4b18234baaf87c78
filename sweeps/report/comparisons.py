"""Families, and feature sets, against each other. Each gets a nested selection of its own."""

from collections import Counter
from collections.abc import Mapping, Sequence

from elm_core.families import family_for
from elm_core.targets import Target
from features.errors import counted
from sweeps.report.content import Block, Cell, Folded, Table, heading_of, score_cell
from sweeps.results import CorpusResults
from sweeps.results.answer import Answer, name_of, p_text
from sweeps.results.estimates import (
    LEVEL,
    Difference,
    Estimate,
    are_too_few,
    ranked,
    testable,
    tested,
)


def comparisons(answer: Answer) -> list[Block]:
    corpus = answer.corpus
    blocks: list[Block] = []
    if len(answer.families) > 1:
        blocks += _compared(corpus, "Family", answer.families, answer.differences)
    informed = corpus.candidates
    if len({config.features for config in informed}) > 1:
        each = ranked(corpus, informed, lambda config: config.features)
        # An encoder's blocks are one feature set, whose block the inner loop chooses.
        sets = ranked(corpus, informed, lambda config: config.features.partition("@")[0])
        blocks += _compared(corpus, "Features", sets | each, tested(corpus, sets))
    details = [_scores(answer), *_choices(answer)]
    blocks += [Folded("All metrics, and what the folds chose", details)] if blocks else details
    if corpus.dropped:
        blocks.append(Folded("What the race dropped early", [_dropped(corpus)]))
    return blocks


def tests_table(
    name: str, target: Target, metric: str, found: Sequence[Difference], units: int, noun: str
) -> Table:
    """`units` is the number of speakers or utterances, whichever the `noun` is."""
    rows: list[list[Cell]] = [
        [
            *(pair.first, pair.second, score_cell(target, pair.value, None, pair.interval)),
            *(float(p_text(p)) for p in (pair.p, pair.p_holm)),
            "yes" if pair.is_significant else "no",
        ]
        for pair in found
    ]
    caption = (
        f"Differences in {heading_of(target, metric)}, the first less the second, by two-sided "
        f"paired permutation tests over {counted(units, noun)}. Significant means p < {LEVEL} "
        "after Holm's correction for all pairs. The 95% intervals are not corrected, so one can "
        "exclude 0 where the difference is not significant."
    )
    if are_too_few(units, len(found)):
        caption += f" With so few {noun}s, no difference can be significant."
    columns = ["First", "Second", "Difference", "p", "p (Holm)", "Significant"]
    marked = {at for at, pair in enumerate(found) if pair.is_significant}
    return Table(name, caption, columns, rows, marked)


def _compared(
    corpus: CorpusResults, noun: str, estimates: Mapping[str, Estimate], found: list[Difference]
) -> list[Block]:
    target, metric = corpus.target, testable(corpus, corpus.metric)
    name, tests = {"Family": ("models", "tests"), "Features": ("features", "feature-tests")}[noun]
    top = found[0].first if found else None
    verdicts = {
        pair.second: "significantly lower" if pair.is_significant else "not significant"
        for pair in found
        if pair.first == top
    }
    rows: list[list[Cell]] = []
    for label, estimate in estimates.items():
        best = estimate.selection.best
        is_baseline = noun == "Family" and family_for(label).is_baseline
        if noun == "Family" and family_for(label).is_floor:
            verdicts[label] = "reference line, not tested"
        rows.append(
            [
                label,
                *_nested(estimate, metric),
                "highest" if label == top else verdicts.get(label),
                score_cell(target, estimate.selection.best_of_grid[metric]),
                name_of([best]),
                "yes" if is_baseline else None,
            ]
        )
    caption = (
        f"The {heading_of(target, metric)} by {noun.lower()}, each with its own nested selection, "
        f"and 95% intervals over {unit_of(corpus)}s. The best of a grid is optimistic, and so, "
        "slightly, is the highest of these nested scores."
    )
    if not all(estimate.is_nested for estimate in estimates.values()):
        caption += " An empty cell means that there is no nested estimate."
    if corpus.dropped:
        caption += " Each chose only among its configurations that finished the race."
    columns = [noun, "Nested", "Seed deviation", "Against the highest", "Best of grid"]
    columns += ["Best configuration", *["Baseline"] * (noun == "Family")]
    marked = {at for at, label in enumerate(estimates) if label == top}
    blocks: list[Block] = [Table(name, caption, columns, [r[: len(columns)] for r in rows], marked)]
    if found:
        units = len(set(corpus.speakers))
        table = tests_table(tests, target, metric, found, units, unit_of(corpus))
        summary = f"Tests of every pair: {len(table.marked)} of {len(found)} significant"
        blocks.append(Folded(summary, [table]))
    return blocks


def unit_of(corpus: CorpusResults) -> str:
    """What the statistics resample."""
    return "speaker" if corpus.speakers_known else "utterance"


def _nested(estimate: Estimate, metric: str) -> list[Cell]:
    """The nested score with its interval, and its deviation over seeds."""
    if not estimate.is_nested:
        return [None, None]
    target, deviation = estimate.corpus.target, estimate.seed_deviation(metric)
    score = score_cell(target, estimate.scores[metric], None, estimate.interval(metric))
    return [score, None if deviation is None else score_cell(target, deviation)]


def _scores(answer: Answer) -> Table:
    corpus, target, one_file = answer.corpus, answer.corpus.target, answer.one_file
    rows: list[list[Cell]] = [
        [
            metric.title,
            *_nested(answer.estimate, name),
            score_cell(target, answer.selection.best_of_grid[name]),
            *([score_cell(target, one_file[name])] if one_file else []),
        ]
        for name, metric in target.metrics.items()
    ]
    caption = (
        f"The selection's scores{' (%)' * target.in_percent}, with 95% intervals over "
        f"{unit_of(corpus)}s, and apart from them the standard deviation over seeds. The best of "
        f"the grid, {name_of([answer.selection.best])}, is optimistic."
    )
    columns = ["Score", "Nested", "Seed deviation", "Best of grid"]
    columns += ["Nested, one file at a time"] * bool(one_file)
    return Table("scores", caption, columns, rows, {list(target.metrics).index(corpus.metric)})


def _choices(answer: Answer) -> list[Table]:
    if answer.selection.chosen is None or answer.n_configurations < 2:
        return []
    counts = Counter(config for members in answer.selection.chosen for config in members)
    rows: list[list[Cell]] = [[c.label, c.features, count] for c, count in counts.most_common()]
    caption = "The configurations that the inner loops chose, and in how many folds."
    return [Table("choices", caption, ["Configuration", "Features", "Folds"], rows)]


def _dropped(corpus: CorpusResults) -> Table:
    order = sorted(corpus.dropped.items(), key=lambda item: (-item[1], item[0].sort_key))
    caption = (
        "The configurations that the race dropped early, which have no score, and for how many "
        "blocks of folds each ran, over all repeats. Those with 0 never started."
    )
    rows: list[list[Cell]] = [[config.label, config.features, blocks] for config, blocks in order]
    return Table("dropped", caption, ["Configuration", "Features", "Blocks run"], rows)
