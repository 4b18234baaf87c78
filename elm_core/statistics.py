"""Intervals and tests in which the speaker, not the utterance, is the unit of sampling.

A speaker's utterances are right or wrong together, so treating them as independent gives
intervals that are too narrow and tests that reject too often. Every function takes a
target, its tallies of shape (n_speakers, n_repeats, n_tallies), and the name of a metric.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtrit

from elm_core.targets import Target

Array = NDArray[Any]

RESAMPLES = 2000
EXACT_SPEAKERS = 12  # up to here a test tries every assignment; beyond, as many at random
_CHUNK = 1000


def score(target: Target, tallies: Array, metric: str) -> float:
    """A metric that is not pooled is the mean over speakers here."""
    return float(_weighted_score(target, np.ones((1, len(tallies))), tallies, metric)[0])


def interval(
    target: Target, tallies: Array, metric: str, level: float = 0.95
) -> tuple[float, float]:
    """A confidence interval for the score on further speakers like these.

    It is Student's interval, with the standard error from a bootstrap over speakers. With ten
    speakers, bootstrap percentiles would cover about 89%. It is formed on a scale without ends:
    the logit of a share, Fisher's z of a correlation, or the logarithm of an error.

    Where classes belong to speakers, the few speakers of a class cannot estimate that standard
    error, and `_resample_bounds` gives the interval.
    """
    if bounds := _resample_bounds(target, tallies, metric):
        return _get_percentiles(*bounds, level)
    estimate, (low, high) = score(target, tallies, metric), target.metrics[metric].bounds
    margin = _margin(_bootstrap(target, tallies, metric), len(tallies), level)
    if high == np.inf:
        factor = np.exp(margin / estimate) if estimate else 1.0
        return float(estimate / factor), float(estimate * factor)
    share = (estimate - low) / (high - low)
    if 0 < share < 1:
        margin /= (high - low) * share * (1 - share)
        ends = expit(logit(share) - margin), expit(logit(share) + margin)
    else:
        # No resample differs, so fall back on the exact binomial bound over utterances.
        bound = ((1 - level) / 2) ** (1 / tallies[:, 0, 0].sum())
        ends = (bound, 1.0) if share else (0.0, 1 - bound)
    return float(low + (high - low) * ends[0]), float(low + (high - low) * ends[1])


def difference_interval(
    target: Target, first: Array, second: Array, metric: str, level: float = 0.95
) -> tuple[float, float]:
    """A confidence interval for the first score less the second, on the same speakers."""
    if bounds := _resample_difference_bounds(target, first, second, metric):
        return _get_percentiles(*bounds, level)
    estimate = score(target, first, metric) - score(target, second, metric)
    resampled = _bootstrap(target, first, metric) - _bootstrap(target, second, metric)
    margin, (low, high) = _margin(resampled, len(first), level), target.metrics[metric].bounds
    return max(estimate - margin, low - high), min(estimate + margin, high - low)


def paired_test(target: Target, first: Array, second: Array, metric: str) -> float:
    """The two-sided p-value of a permutation test that swaps two models within speakers.

    Repeats are averaged first: they are not further evidence about speakers.

    Where classes belong to speakers, two models with equal scores may favour different classes.
    They are then not exchangeable, and the test rejects too often if a class has few speakers. So
    the p-value is at least that at which `difference_interval` would exclude 0.
    """
    n = len(first)
    both = np.concatenate([tallies.mean(axis=1, keepdims=True) for tallies in (first, second)])
    if n <= EXACT_SPEAKERS:
        swaps = (np.arange(2**n)[:, None] >> np.arange(n)) & 1 == 1
    else:
        swaps = np.random.default_rng(0).integers(2, size=(2**EXACT_SPEAKERS, n), dtype=bool)
        swaps[0] = False
    sides = np.hstack([~swaps, swaps])
    one, other = (_weighted_score(target, side, both, metric) for side in (sides, ~sides))
    gaps = np.abs(one - other)
    p_value = float(np.mean(gaps >= gaps[0] - 1e-12))
    if bounds := _resample_difference_bounds(target, first, second, metric):
        tail = min(np.mean(bounds[0] <= 0), np.mean(bounds[1] >= 0))
        return max(p_value, min(2 * float(tail), 1))
    return p_value


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return [float(p) for p in adjusted]


def _bootstrap(target: Target, tallies: Array, metric: str) -> Array:
    """Scores of resampled speakers. The draws are fixed, so two models' scores are paired."""
    n = len(tallies)
    weights = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), size=RESAMPLES)
    return _weighted_score(target, weights, tallies, metric)


def _resample_bounds(target: Target, tallies: Array, metric: str) -> tuple[Array, Array] | None:
    """Return Bayesian bootstrap scores with the target's worst hypothetical speakers added, and
    with its best, or None if it has none. Each array is (RESAMPLES,).

    The hypothetical speakers together weigh as much as one real speaker. For the accuracy of
    speakers who are each all right or all wrong, the percentiles are Clopper and Pearson's.
    """
    extremes = target.create_extreme_tallies(tallies.mean(axis=1))
    if extremes is None:
        return None
    extreme_count, shape = extremes.shape[1], (extremes.shape[1], *tallies.shape[1:])
    concentrations = np.r_[np.ones(len(tallies)), np.full(extreme_count, 1 / extreme_count)]
    weights = np.random.default_rng(0).dirichlet(concentrations, RESAMPLES)
    lower, upper = (
        _weighted_score(target, weights, np.r_[tallies, np.broadcast_to(e[:, None], shape)], metric)
        for e in extremes
    )
    return lower, upper


def _resample_difference_bounds(
    target: Target, first: Array, second: Array, metric: str
) -> tuple[Array, Array] | None:
    """Return `_resample_bounds` for the first score less the second. The draws are paired."""
    first_bounds, second_bounds = (_resample_bounds(target, t, metric) for t in (first, second))
    if first_bounds is None or second_bounds is None:
        return None
    return first_bounds[0] - second_bounds[1], first_bounds[1] - second_bounds[0]


def _get_percentiles(lower: Array, upper: Array, level: float) -> tuple[float, float]:
    return float(np.quantile(lower, (1 - level) / 2)), float(np.quantile(upper, (1 + level) / 2))


def _margin(resampled: Array, n: int, level: float) -> float:
    if n < 2:
        return np.inf
    # The bootstrap's variance divides by n where the unbiased one divides by n - 1.
    return float(stdtrit(n - 1, (1 + level) / 2) * resampled.std() * np.sqrt(n / (n - 1)))


def _weighted_score(target: Target, weights: Array, tallies: Array, metric: str) -> Array:
    """The mean score over repeats, for each row of `weights`: how often each speaker counts."""
    measure = target.measure(metric)
    own = None if target.metrics[metric].pooled else measure(tallies).mean(axis=1)
    parts = []
    for start in range(0, len(weights), _CHUNK):
        part = weights[start : start + _CHUNK].astype(np.float64)
        if own is None:
            parts.append(measure(np.tensordot(part, tallies, 1)).mean(axis=1))
        else:
            parts.append(part @ own / part.sum(axis=1))
    return np.concatenate(parts)
