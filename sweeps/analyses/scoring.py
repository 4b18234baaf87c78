"""The held-out scores of probes. Those that train alike share one fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from elm_core.arrays import Floats, Ints
from elm_core.folds import Block, merge_groups
from elm_core.targets import Target
from features.parallel import Mapper, Progress
from features.recipes.degraded import Condition
from features.representation.matrices import Matrices, Matrix, TrainScaled
from sweeps.analyses.base import Probe
from sweeps.analyses.choices import Choices, training_speakers
from sweeps.analyses.importance import donor_rows, groups_of
from sweeps.analyses.refit import Refit, Shuffle, Test
from sweeps.analyses.robustness import DegradedSpeech
from sweeps.engine.executor import Executor
from sweeps.engine.study import Arm
from sweeps.spec.config import Config, repeat_seed

# A probe that draws speakers or shuffles rows is a mean over at least so many draws.
DRAWS = 3
# A fit on some speakers learns its rescaling by holding them out in at most so many parts.
PARTS = 3


class Place(NamedTuple):
    """One draw of one probe."""

    probe: Probe
    draw: int


@dataclass(frozen=True, eq=False)
class Fit:
    """One repeat of a configuration, for the test `rows` of a block, and where its scores go."""

    arm: Arm
    config: Config
    normalisation: str
    target: Target
    """The arm's target, with the prior exponent that the rows' folds chose."""
    block: Block
    rows: Ints
    repeat: int
    places: list[Place]

    @property
    def speakers(self) -> int | None:
        return self.places[0].probe.speakers


class Scorer:
    def __init__(self, choices: Choices, probes: Sequence[Probe]) -> None:
        self._choices, self._dataset = choices, choices.dataset
        repeats = choices.repeats
        # Every repeat has the same number of draws, so that a probe and its reference are paired.
        self._draws = {p: repeats * (-(-DRAWS // repeats) if p.is_random else 1) for p in probes}
        self._groups = groups_of(choices) if any(probe.shuffled for probe in probes) else {}
        self._degraded = DegradedSpeech(choices)
        # Fits come feature set by feature set, so only one set's matrices are held at a time.
        self._matrices = lru_cache(2 * len({p.condition for p in probes}))(self._load)

    def extract(self, mapper: Mapper, progress: Progress) -> None:
        for condition in dict.fromkeys(probe.condition for probe in self._draws):
            self._degraded.extract(condition, mapper, progress)

    def scores(self, executor: Executor, progress: Progress) -> dict[Probe, Floats]:
        """Each probe's (n_draws, n_tested, n_outputs). An ensemble gives its members' mean."""
        folds, n_outputs = self._dataset.folds, len(self._dataset.target.names)
        positions, n_members = np.cumsum(folds.tested) - 1, [*map(len, self._choices.by_fold)]
        shape = int(folds.tested.sum()), n_outputs
        dtype = self._dataset.target.score_dtype
        scores: dict[Probe, Floats] = {
            probe: np.zeros((n, *shape), dtype) for probe, n in self._draws.items()
        }
        fits = [fit for config in self._choices.configs for fit in self._fits(config)]
        rescalings = lru_cache(2)(lambda arm, config: arm.ledger.get_fold_choices(config)[1])
        refits = map(self._refit, fits)
        # A sweep that was small enough for this process is not worth starting others for.
        results = (
            executor.map(Refit.run, refits) if executor.cores() != 1 else map(Refit.run, refits)
        )
        for done, (fit, found) in enumerate(zip(fits, results, strict=True), 1):
            own = folds.outer[fit.rows]
            if fit.speakers is None and (rescaling := rescalings(fit.arm, fit.config)):
                found = rescaling.take(fit.repeat, own).apply(found)
            for (probe, draw), part in zip(fit.places, found, strict=True):
                scores[probe][draw, positions[fit.rows]] += part / np.take(n_members, own)[:, None]
            progress(done, len(fits))
        return scores

    def _fits(self, config: Config) -> Iterator[Fit]:
        outer = self._dataset.folds.outer
        for arm in self._choices.study.arms:
            is_one_file = arm is not self._choices.study.main
            sharing: dict[tuple[int, object], list[Place]] = defaultdict(list)
            for probe in (probe for probe in self._draws if probe.one_file == is_one_file):
                for draw in range(self._draws[probe]):
                    repeat = draw % self._choices.repeats % arm.ledger.repeats(config)
                    subset = probe.speakers and (probe.speakers, draw)
                    sharing[repeat, subset].append(Place(probe, draw))
            exponents = arm.ledger.source(config).prior_exponents
            targets = replace(arm.target, prior_exponents=exponents).split_by_exponent()
            indices = arm.ledger.get_fold_choices(config)[0]
            for block, folds in self._choices.blocks_of(config):
                for (repeat, _), places in sharing.items():
                    folds_by_setting = defaultdict(list)
                    for fold in folds:
                        setting = arm.normalisation.of_fold(fold), indices[repeat, fold]
                        folds_by_setting[setting].append(fold)
                    for (name, index), members in folds_by_setting.items():
                        rows = np.flatnonzero(np.isin(outer, members))
                        yield Fit(arm, config, name, targets[index], block, rows, repeat, places)

    def _refit(self, fit: Fit) -> Refit:
        dataset, features = self._dataset, fit.config.features
        matrices = self._matrices(features, fit.normalisation, None)
        X, train, parts = _vectors(matrices, fit.block), fit.block.is_outside, None
        if fit.speakers:
            order = self._random(fit, fit.places[0]).permutation(
                training_speakers(dataset, fit.block)
            )
            train = train & np.isin(dataset.speakers, order[: fit.speakers])
            owners = dataset.speakers[train] if fit.speakers > 1 else np.arange(train.sum())
            parts = merge_groups(owners, PARTS)
        return Refit(
            fit.arm.family(fit.config),
            fit.config.params,
            repeat_seed(dataset.spec.seed, fit.repeat),
            X[train],
            fit.target.take(train),
            list(self._tests(fit, X)),
            isinstance(matrices, TrainScaled),
            getattr(matrices, "column_weights", None),
            parts,
        )

    def _tests(self, fit: Fit, X: Matrix) -> Iterator[Test]:
        clean, features = X[fit.rows], fit.config.features
        pool = donor_rows(self._choices, fit.block) if self._groups else fit.rows[:0]
        donors = X[pool]
        for place in fit.places:
            if condition := place.probe.condition:
                yield Test(self._heard(fit, condition))
            elif group := place.probe.shuffled:
                # Each row has the same donor in every member of an ensemble.
                order = np.resize(self._random(fit, place).permutation(len(pool)), len(X))
                order = order[np.searchsorted(np.flatnonzero(fit.block.is_held), fit.rows)]
                columns = self._groups[features] == group
                if place.probe.at_random:
                    columns = self._random(fit, place).permutation(columns)
                yield Test(clean, Shuffle(columns, donors, order))
            else:
                yield Test(clean)

    def _heard(self, fit: Fit, condition: Condition) -> Matrix:
        own = self._dataset.representations[fit.config.features]
        if own.learns_labels:
            return self._degraded.through_networks(own, fit.block, condition)
        tested: Ints = np.cumsum(self._dataset.folds.tested)[fit.rows] - 1
        return _vectors(self._matrices(own.name, fit.normalisation, condition), fit.block)[tested]

    def _load(self, features: str, normalisation: str, condition: Condition | None) -> Matrices:
        if condition:
            return self._degraded.representation(features, condition).matrices(normalisation)
        return self._dataset.representations[features].matrices(normalisation)

    def _random(self, fit: Fit, place: Place) -> np.random.Generator:
        """The same for all sizes and groups, so a larger set of speakers holds the smaller ones."""
        return np.random.default_rng([self._dataset.spec.seed, fit.block.held[0], place.draw])


def _vectors(matrices: Matrices, block: Block) -> Matrix:
    """Raw where the training rows scale them, which is left to the worker."""
    if isinstance(matrices, TrainScaled):
        return matrices.raw
    return matrices.matrix(block.held[0], block.is_outside)
