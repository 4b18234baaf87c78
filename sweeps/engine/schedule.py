"""Feeding trials to the executor round by round, and taking their results into the store."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest

from features import representation
from features.errors import InputError, bulleted, counted
from sweeps.engine.executor import Executor, Outcome
from sweeps.engine.listener import Listener
from sweeps.engine.plan import check_memory, missing_of, plan_trials
from sweeps.engine.race import race_budgets, race_rounds
from sweeps.engine.search import search_batches
from sweeps.engine.study import Arm, Study
from sweeps.engine.tasks import Problem, Trial, by_features
from sweeps.results import CorpusResults
from sweeps.results.store import Store
from sweeps.spec.config import Config

OnScored = Callable[[CorpusResults, Config, bool], None]
"""Called with a configuration that has a further whole repeat, and whether more are to come."""
Round = list[tuple[Arm, list[Config]]]
"""Results that must be stored before a study can decide what it wants next."""


class Schedule:
    """The plan minus the store. `on_round` is called whenever the sweep wants further results."""

    def __init__(
        self, studies: Sequence[Study], store: Store, executor: Executor, listener: Listener
    ) -> None:
        self._studies, self._store = studies, store
        self._arms = {arm.name: (study, arm) for study in studies for arm in study.arms}
        self._executor, self._listener = executor, listener
        self._on_scored: OnScored = lambda corpus, config, provisional: None
        self._on_round: Callable[[], None] = lambda: None
        self._reported: set[tuple[str, Config]] = set()
        self._running: list[Trial] = []
        self._lost: list[str] = []
        # Estimated core seconds.
        self._done = self._planned = self._foreseen = 0.0
        self._trials = self._draw()
        self._first = next(self._trials, None)

    @property
    def has_work(self) -> bool:
        return self._first is not None

    @property
    def seconds(self) -> float:
        """About the core seconds of the whole sweep, as far as it is known."""
        return max(self._planned, self._foreseen)

    def run(
        self, on_scored: OnScored | None = None, on_round: Callable[[], None] | None = None
    ) -> None:
        """Compute what is missing. `on_scored` also hears of what was stored before."""
        self._on_scored, self._on_round = on_scored or self._on_scored, on_round or self._on_round
        self._report_stored()
        if self.has_work:
            self._on_round()
            self._executor.run(chain([self._first], self._trials), self._problems(), self._take)
        if self._lost:
            raise InputError(
                "These trials gave no result, so there is no winner yet. The others are stored, "
                f"and the same command tries these again.\n{bulleted(self._lost)}"
            )
        self._report_stored()

    def _draw(self) -> Iterator[Trial | None]:
        budgets = race_budgets(self._studies, self._store, self._executor.cores)
        self._foreseen = sum(budget or 0 for budget in budgets)
        rounds = (_rounds(*pair) for pair in zip(self._studies, budgets, strict=True))
        for together in zip_longest(*rounds, fillvalue=[]):
            trials = self._plan([work for own in together for work in own])
            self._planned += sum(trial.seconds for trial in trials)
            for trial in trials:
                self._running.append(trial)
                yield trial
            while self._running:
                yield None
            # Without a score, the next round would go another way than it should.
            if self._lost:
                return

    def _plan(self, wanted: Round) -> list[Trial]:
        if count := self._store.remove_damaged():
            self._listener.say(f"Computing again what was in {counted(count, 'damaged file')}.")
        work = [(arm, missing) for arm, configs in wanted if (missing := missing_of(arm, configs))]
        if not work:
            return []
        self._on_round()
        trials = plan_trials(work, self._executor.cores())
        check_memory(trials, self._executor.task_memory())
        if (search := self._studies[0].dataset.spec.search) and search.method != "random":
            self._foreseen = self._foreseen or sum(t.seconds for t in trials) * search.budget / 4
        return trials

    def _problems(self) -> dict[str, Problem]:
        problems: dict[str, Problem] = {}
        for study in self._studies:
            own = study.dataset.representations
            with self._listener.counter(f"Features of {study.results.name}") as progress:
                representation.extract(list(own.values()), self._executor.map, progress)
                for arm in study.arms:
                    problems |= arm.problems()
        return problems

    def _take(self, trial: Trial, outcome: Outcome) -> None:
        self._running.remove(trial)
        self._done += trial.seconds
        under_way = sum(other.seconds for other in self._running)
        self._listener.advance(self._done, under_way, self.seconds, trial.name)
        if isinstance(outcome, str):
            self._lost.append(f"{trial.name}: {outcome}")
            return
        study, arm = self._arms[trial.arm]
        for first, shard in by_features(trial, outcome):
            path = self._store.write(str(arm.ledger.source(first).key), shard)
            for config in arm.ledger.absorb(first.features, first.model, path, shard):
                if arm is study.main:
                    self._report(study, config)

    def _report_stored(self) -> None:
        for study in self._studies:
            for config in study.results.configs:
                self._report(study, config)

    def _report(self, study: Study, config: Config) -> None:
        results = study.results
        is_final = results.ledger.is_scored(config) and config not in results.dropped
        if (key := (results.name, config)) not in self._reported:
            self._on_scored(results, config, not is_final)
            self._reported |= {key} if is_final else set()


def _rounds(study: Study, budget: float | None) -> Iterator[Round]:
    """The grid or its race, with the searches' draws, and last what the chosen ones still need."""
    main, results, spec = study.main, study.results, study.dataset.spec
    if budget is not None:
        yield from ([(main, configs)] for configs in race_rounds(study, budget))
    else:
        main.ledger.want(grid := study.grid())
        searches = [search_batches(study, e) for e in study.dataset.models if spec.is_searched(e)]
        for draws in zip_longest(*searches, fillvalue=[]) if searches else [()]:
            yield [(main, list(dict.fromkeys(chain(grid, *draws))))]
            grid = {}
    if not results.candidates:
        raise InputError(f"Every configuration failed:\n{bulleted(results.describe_failures())}")
    # Computing the scores that format 1 lacks could, by rounding, change a choice.
    asked: set[Config] = set()
    while needed := [config for config in results.select().needed if config not in asked]:
        asked.update(needed)
        main.ledger.want_scores(needed)
        if study.one_file:
            study.one_file.ledger.want(dict.fromkeys(needed, 1))
        yield [(arm, needed) for arm in study.arms]
