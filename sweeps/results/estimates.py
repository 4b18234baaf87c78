"""A selection's held-out scores, with what the statistics make of them."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from elm_core import statistics
from elm_core.arrays import Floats, Ints
from elm_core.targets import Target
from sweeps.results.corpus import CorpusResults
from sweeps.spec.config import Config

LEVEL = 0.05
# More speakers than this are dealt into as many groups, which are resampled in their place. The
# groups are as independent as the speakers, and a resample of them is much cheaper.
MAX_RESAMPLED = 500


class Difference(NamedTuple):
    """The first score less the second. `p_holm` is corrected for all pairs that were tested."""

    first: str
    second: str
    value: float
    interval: tuple[float, float]
    p: float
    p_holm: float

    @property
    def is_significant(self) -> bool:
        return self.p_holm < LEVEL


class Estimate:
    """The nested estimate among `configs`, or their best-of-grid one where there is none."""

    def __init__(self, corpus: CorpusResults, configs: Iterable[Config] | None = None) -> None:
        self.corpus = corpus
        self.selection = corpus.select(configs)
        self.is_nested = self.selection.nested is not None
        self.kind = "nested" if self.is_nested else "best of grid, optimistic"
        self.scores = self.selection.nested or self.selection.best_of_grid

    @cached_property
    def held_out(self) -> Floats:
        """(n_repeats, n_tested, n_outputs)"""
        nested = self.selection.nested_scores
        return self.corpus.held_out(self.selection.best) if nested is None else nested

    @cached_property
    def tallies(self) -> Floats:
        return speaker_tallies(self.corpus.target, self.held_out, self.corpus.speakers)

    @property
    def can_be_tested(self) -> bool:
        """A best-of-grid score was chosen on the test folds, so no test of it holds its level."""
        return self.is_nested and len(self.tallies) > 1

    def interval(self, metric: str) -> tuple[float, float] | None:
        """None if the score is biased, or speakers cannot be resampled."""
        if self.can_be_tested and metric == testable(self.corpus, metric):
            return statistics.interval(self.corpus.target, self.tallies, metric)
        return None

    def seed_deviation(self, metric: str) -> float | None:
        if len(self.held_out) < 2:
            return None
        column = list(self.corpus.target.metrics).index(metric)
        return float(self._by_repeat[:, column].std(ddof=1))

    @cached_property
    def _by_repeat(self) -> Floats:
        return self.corpus.ledger.metrics_of(self.held_out)


def speaker_tallies(target: Target, scores: Floats, speakers: Ints) -> Floats:
    """(n_repeats, n_rows, n_outputs) to (n_speakers, n_repeats, n_tallies), for the statistics."""
    present, units = np.unique(speakers, return_inverse=True)
    if len(present) > MAX_RESAMPLED:
        units = np.random.default_rng(0).permutation(len(present))[units] % MAX_RESAMPLED
    return target.tally(scores, units).swapaxes(0, 1)


def differences(target: Target, tallies: Mapping[str, Floats], metric: str) -> list[Difference]:
    """Every pair, since the scores themselves decide which pairs a reader will quote."""
    pairs = list(combinations(tallies, 2))
    p_values = [statistics.paired_test(target, tallies[a], tallies[b], metric) for a, b in pairs]
    scores = {name: statistics.score(target, own, metric) for name, own in tallies.items()}
    found = []
    for (a, b), p, p_holm in zip(pairs, p_values, statistics.holm(p_values), strict=True):
        interval = statistics.difference_interval(target, tallies[a], tallies[b], metric)
        found.append(Difference(a, b, scores[a] - scores[b], interval, p, p_holm))
    return found


def tested(corpus: CorpusResults, estimates: Mapping[str, Estimate]) -> list[Difference]:
    """The differences between those that can be tested, each pair with the higher score first."""
    metric = testable(corpus, corpus.metric)
    order = sorted(estimates.items(), key=lambda item: -item[1].scores[metric])
    tallies = {name: own.tallies for name, own in order if own.can_be_tested}
    return differences(corpus.target, tallies, metric)


def are_too_few(n_speakers: int, n_pairs: int) -> bool:
    """Whether even a difference in every speaker's score would not be significant."""
    return bool(n_pairs * 2.0 ** (1 - n_speakers) >= LEVEL)


def pooled(target: Target, metric: str) -> str:
    """The same measure over all utterances at once."""
    measure = target.metrics[metric].measure
    return next(name for name, m in target.metrics.items() if m.pooled and m.measure == measure)


def testable(corpus: CorpusResults, metric: str) -> str:
    """A mean over folds can be resampled only if each fold is one speaker. Else pool."""
    if corpus.target.metrics[metric].pooled:
        return metric
    pairs = np.unique([corpus.speakers, corpus.folds], axis=1).shape[1]
    is_one_each = pairs == len(np.unique(corpus.speakers)) == len(corpus.fold_names)
    return metric if is_one_each and pairs <= MAX_RESAMPLED else pooled(corpus.target, metric)


def grouped(configs: Iterable[Config], key: Callable[[Config], object]) -> list[list[Config]]:
    groups: dict[object, list[Config]] = {}
    for config in configs:
        groups.setdefault(key(config), []).append(config)
    return list(groups.values())


def ranked(
    corpus: CorpusResults, configs: Iterable[Config], name: Callable[[Config], str]
) -> dict[str, Estimate]:
    """An estimate for each name, each with its own nested selection, the highest first."""
    estimates = {name(group[0]): Estimate(corpus, group) for group in grouped(configs, name)}
    return dict(sorted(estimates.items(), key=lambda item: -item[1].scores[corpus.metric]))
