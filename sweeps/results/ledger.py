"""Which results a sweep wants, which of them the store has, and their metrics."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elm_core.arrays import Floats, Ints
from elm_core.targets import Rescaling, Target
from sweeps.results import format1
from sweeps.results.store import UNRECORDED_ERROR, Shard, Store, read_shard
from sweeps.spec.config import Config

Scores = dict[str, float]
# Scores that differ by less than this are a tie, which goes to the first in the fixed order.
DECIMALS = 7


class Source(NamedTuple):
    """Where the results of one family on one representation are, and how many blocks they have.

    `format1_key` is where release 0.1.0 stored results that still hold, if it did. Each
    fold's inner loop chooses among the `prior_exponents`.
    """

    key: str | None
    n_blocks: int
    format1_key: str | None = None
    prior_exponents: tuple[float, ...] = ()


class FinalFit(NamedTuple):
    """What the inner loops of all folds choose for one fit on all training rows.

    `prior_exponents` holds the chosen exponent, if there is any. `held_out` (n_tested, n_outputs)
    is the first repeat's held-out scores under these choices.
    """

    prior_exponents: tuple[float, ...]
    rescaling: Rescaling | None
    held_out: Floats


@dataclass(slots=True)
class _Repeat:
    """One repeat of one configuration, while its blocks come in.

    `scores` is (n_tested, n_exponents, n_outputs) and `inner` is (n_folds, n_exponents, n_tallies).
    """

    scores: Floats
    inner: Floats


@dataclass(slots=True)
class _Entry:
    """What stays in memory of one configuration. Its scores stay on disk.

    A unit is one block of one repeat. The first `units` are wanted, repeat after repeat, and
    `missing` has a bit for each of them that has not been seen.
    """

    units: int = 0
    missing: int = 0
    error: str = ""
    has_scores: bool = True
    metrics: dict[int, Floats] = field(default_factory=dict)
    inner: dict[int, Floats] = field(default_factory=dict)
    open: dict[int, _Repeat] = field(default_factory=dict)
    places: list[tuple[Path, int]] = field(default_factory=list)


class Ledger:
    """The results under one normalisation. `target` and `folds` cover the tested utterances.

    `limits` (n_folds, 2, n_outputs) has `Target.get_limits` of each fold's training rows.
    """

    def __init__(
        self,
        store: Store,
        sources: Mapping[tuple[str, str], Source],
        target: Target,
        folds: Ints,
        metric: str,
        limits: Floats | None = None,
    ) -> None:
        self.store, self.sources = store, sources
        self._target, self._folds, self._metric = target, folds, metric
        self._n_folds = int(folds.max()) + 1
        unlimited = np.tile([[-np.inf], [np.inf]], (self._n_folds, 1, len(target.names)))
        self.limits: Floats = unlimited if limits is None else limits
        self._entries: dict[Config, _Entry] = {}

    def source(self, config: Config) -> Source:
        return self.sources[config.features, config.model]

    def want(self, repeats: Mapping[Config, int]) -> list[Config]:
        """Add configurations, each with its number of repeats. Returns those already stored."""
        return self.want_units({c: n * self.source(c).n_blocks for c, n in repeats.items()})

    def want_units(self, units: Mapping[Config, int], from_format1: bool = True) -> list[Config]:
        lacking: dict[tuple[str, str], list[Config]] = {}
        for config, count in units.items():
            entry = self._entries.setdefault(config, _Entry())
            if count > entry.units:
                if not entry.has_scores:
                    entry = self._entries[config] = _Entry()
                entry.missing |= (1 << count) - (1 << entry.units)
                entry.units = count
                lacking.setdefault((config.features, config.model), []).append(config)
        for place, configs in lacking.items():
            if key := self.sources[place].key:
                for path, shard in self.store.shards(key, {c.params_key for c in configs}):
                    self.absorb(*place, path, shard)
            if from_format1 and (key := self.sources[place].format1_key):
                self._absorb_format1(key, configs)
        return [c for configs in lacking.values() for c in configs if self.is_scored(c)]

    def want_scores(self, configs: Iterable[Config]) -> None:
        """Format 1 kept only each row's prediction. Want these configurations anew if need be."""
        old = [config for config in set(configs) if not self._entries[config].has_scores]
        self.want_units({c: self._entries.pop(c).units for c in old}, from_format1=False)

    def absorb(self, features: str, model: str, path: Path, shard: Shard) -> list[Config]:
        """Take in a shard, and return the configurations of which it completes a repeat."""
        n_blocks, finished = self.sources[features, model].n_blocks, []
        held = sum(1 << block for block in shard.contents.blocks)
        for row, params in enumerate(shard.contents.params):
            entry = self._entries.get(config := Config(features, model, params))
            for column, repeat in enumerate(shard.contents.repeats):
                if not entry or not (new := entry.missing >> repeat * n_blocks & held):
                    continue
                if shard.errors[row]:
                    entry.error, entry.open = shard.errors[row], {}
                    break
                entry.missing ^= new << repeat * n_blocks
                if entry.places[-1:] != [(path, row)]:
                    entry.places.append((path, row))
                self._add(entry.open, shard, row, column, new)
                is_wanted_whole = entry.units >= (repeat + 1) * n_blocks
                if is_wanted_whole and not entry.missing >> repeat * n_blocks & (1 << n_blocks) - 1:
                    finished.append((config, entry, repeat, entry.open.pop(repeat)))
        if finished:
            scores, inner = self._finish([whole for *_, whole in finished])
            metrics, choosing = (
                self.metrics_of(scores),
                self._target.inner_score(inner, self._metric),
            )
            for at, (_, entry, repeat, _) in enumerate(finished):
                entry.metrics[repeat], entry.inner[repeat] = metrics[at], choosing[at]
        return list(dict.fromkeys(config for config, *_ in finished))

    def missing(self, config: Config) -> dict[int, tuple[int, ...]]:
        """The blocks that each repeat lacks."""
        entry, n_blocks = self._entries[config], self.source(config).n_blocks
        if entry.error or not entry.missing:
            return {}
        bits = f"{entry.missing:b}"[::-1]
        repeats = enumerate(bits[at : at + n_blocks] for at in range(0, len(bits), n_blocks))
        return {
            repeat: tuple(block for block, bit in enumerate(own) if bit == "1")
            for repeat, own in repeats
            if "1" in own
        }

    def is_scored(self, config: Config) -> bool:
        entry = self._entries[config]
        return bool(entry.metrics) and not (entry.error or entry.missing or entry.open)

    def has_scores(self, config: Config) -> bool:
        """Whether it is scored, and with more than format 1's bare predictions."""
        entry = self._entries.get(config)
        return entry is not None and entry.has_scores and self.is_scored(config)

    @property
    def units(self) -> dict[Config, int]:
        return {config: entry.units for config, entry in self._entries.items()}

    @property
    def failed(self) -> dict[Config, str]:
        """The configurations that failed in some fold, each with the reason."""
        errors = {config: entry.error for config, entry in self._entries.items() if entry.error}
        return dict(sorted(errors.items(), key=lambda item: item[0].sort_key))

    def repeats(self, config: Config) -> int:
        """How many of its repeats are whole."""
        return len(self._entries[config].metrics)

    def metrics(self, config: Config) -> Floats:
        """(n_repeats, n_metrics), of the repeats that are whole."""
        return np.array([values for _, values in sorted(self._entries[config].metrics.items())])

    def inner(self, config: Config) -> Floats:
        """Each fold's inner score, as a mean over the repeats, or of the blocks so far."""
        entry = self._entries[config]
        if entry.inner:
            return np.asarray(np.mean([v for _, v in sorted(entry.inner.items())], axis=0))
        return np.asarray(self._target.inner_score(entry.open[0].inner, self._metric).max(axis=-1))

    def metrics_of(self, scores: Floats) -> Floats:
        """(..., n_tested, n_outputs) to (..., n_metrics)."""
        target = self._target
        return target.summary(target.tally(scores.astype(target.score_dtype), self._folds))

    def summarise(self, per_repeat: Floats) -> Scores:
        """Means over repeats, with some sample deviations (0 for a single repeat)."""
        means = per_repeat.mean(axis=0)
        spreads = per_repeat.std(axis=0, ddof=1) if len(per_repeat) > 1 else 0 * means
        scores = {}
        for name, mean, spread in zip(self._target.metrics, means, spreads, strict=True):
            scores[name] = round(float(mean), 12)
            if name in self._target.spread_metrics:
                scores[f"{name}_std"] = round(float(spread), 12)
        return scores

    def held_out(self, config: Config) -> Floats:
        """Each whole repeat's held-out scores, (n_repeats, n_tested, n_outputs)."""
        entry = self._entries[config]
        if not entry.has_scores:
            return format1.scores(entry.places, len(entry.metrics), len(self._target.names))
        return self._finish(self._read(config))[0]

    def choose_final_fit(self, config: Config, limits: Floats) -> FinalFit:
        """`limits` is `Target.get_limits` of the rows that the fit trains on."""
        if not self.has_scores(config):  # Format 1 has neither exponents nor ratings.
            return FinalFit((), None, self.held_out(config)[0])
        first = self._read(config)[0]
        index, inner = self._choose_exponents(first.inner.sum(axis=0))
        rescaling = self._target.rescaling(inner, limits)
        scores = first.scores[:, index].astype(np.float64)
        exponents = self.source(config).prior_exponents[int(index) :][:1]
        return FinalFit(exponents, rescaling, rescaling.apply(scores) if rescaling else scores)

    def get_fold_choices(self, config: Config) -> tuple[Ints, Rescaling | None]:
        """Return what `held_out` applied: indices into the source's `prior_exponents`, and the
        rescalings. The leading axes of both are (n_repeats, n_folds)."""
        indices, inner = self._choose_exponents(np.array([r.inner for r in self._read(config)]))
        return indices, self._target.rescaling(inner, self.limits)

    def _choose_exponents(self, inner: Floats) -> tuple[Ints, Floats]:
        """(..., n_exponents, n_tallies) to the best exponent's index and its tallies. Without an
        inner loop the scores are NaN, and the first exponent is taken."""
        scores = self._target.inner_score(inner, self._metric).round(DECIMALS)
        indices = np.asarray(scores.argmax(axis=-1))
        return indices, np.take_along_axis(inner, indices[..., None, None], -2)[..., 0, :]

    def _read(self, config: Config) -> list[_Repeat]:
        entry = self._entries[config]
        repeats: dict[int, _Repeat] = {}
        seen = dict.fromkeys(entry.metrics, 0)
        for path, row in entry.places:
            shard = read_shard(path)
            held = sum(1 << block for block in shard.contents.blocks)
            for column, repeat in enumerate(shard.contents.repeats):
                if repeat in seen:
                    self._add(repeats, shard, row, column, held & ~seen[repeat])
                    seen[repeat] |= held
        return [repeats[repeat] for repeat in sorted(seen)]

    def _add(self, repeats: dict[int, _Repeat], shard: Shard, row: int, at: int, bits: int) -> None:
        """Add the blocks whose `bits` are set, of the shard's repeat `at`."""
        if (own := repeats.get(repeat := shard.contents.repeats[at])) is None:
            n_outputs = len(self._target.names)
            n_exponents = shard.scores.shape[-1] // n_outputs
            own = repeats[repeat] = _Repeat(
                np.zeros((len(self._folds), n_exponents, n_outputs), shard.scores.dtype),
                np.zeros((self._n_folds, n_exponents, self._target.n_tallies)),
            )
        blocks, inner, scores = shard.contents.blocks, shard.inner[row, at], shard.scores[row, at]
        is_new, rows = [bool(bits >> block & 1) for block in blocks], shard.rows
        if not all(is_new):
            wanted = np.isin(shard.row_blocks, np.array(blocks)[is_new])
            inner, scores, rows = inner[is_new], scores[wanted], rows[wanted]
        own.scores[rows] = scores.reshape(len(rows), *own.scores.shape[1:])
        own.inner += inner.sum(axis=0, dtype=np.float64).reshape(own.inner.shape)

    def _finish(self, repeats: list[_Repeat]) -> tuple[Floats, Floats]:
        """Return the scores and inner tallies under the prior exponent and the rescaling that each
        fold's own inner loop chooses."""
        indices, inner = self._choose_exponents(np.array([repeat.inner for repeat in repeats]))
        rows = np.arange(len(self._folds))
        chosen = [
            repeat.scores[rows, fold_indices[self._folds]]
            for repeat, fold_indices in zip(repeats, indices, strict=True)
        ]
        scores: Floats = np.array(chosen, self._target.score_dtype)
        if rescaling := self._target.rescaling(inner, self.limits):
            scores = rescaling.take(slice(None), self._folds).apply(scores)
        return scores, inner

    def _absorb_format1(self, key: str, configs: list[Config]) -> None:
        """Take the configurations of which nothing newer is stored, if all repeats are there."""
        untouched = [c for c in configs if not self._entries[c].places]
        if self.source(configs[0]).key:
            # A launch takes no class-weighted result: its inner weights had seen the inner labels.
            untouched = [config for config in untouched if "weighting" not in config.params]
        wanted = {c: self._entries[c].units // self.source(c).n_blocks for c in untouched}
        column = self._target.metrics[self._metric].measure
        for config, old in format1.results(self.store, key, wanted):
            entry = self._entries[config]
            entry.missing, entry.has_scores, entry.places = 0, False, old.places
            entry.error = UNRECORDED_ERROR if old.failed else ""
            metrics = self.metrics_of(format1.as_scores(old.predictions, len(self._target.names)))
            entry.metrics = dict(enumerate(metrics))
            entry.inner = dict(enumerate(old.inner[..., column].astype(np.float64)))
