"""A corpus's one answer. The terminal, winners.json, the report, MLflow and the model quote it."""

from functools import cached_property
from typing import Any

from elm_core.families import family_for
from features.errors import counted
from sweeps.results.corpus import CorpusResults
from sweeps.results.estimates import Difference, Estimate, are_too_few, ranked, testable, tested
from sweeps.results.ledger import Scores
from sweeps.results.selection import combined
from sweeps.spec.config import Config

_SCALING = {
    "speaker": "each test speaker scaled by their own recordings",
    "corpus": "each test corpus scaled by its own statistics",
    "train": "features scaled by the training data alone",
}


class Answer:
    def __init__(self, corpus: CorpusResults) -> None:
        self.corpus = corpus
        self.estimate = Estimate(corpus)
        self.selection = self.estimate.selection

    @cached_property
    def families(self) -> dict[str, Estimate]:
        """Each family with its own nested selection, the highest first, and the reference line."""
        return ranked(self.corpus, self.corpus.configs, lambda config: config.model)

    @cached_property
    def compared_families(self) -> dict[str, Estimate]:
        """All but the reference line. Holding out a speaker shifts its prediction against that
        speaker, so even a model of noise differs from it significantly."""
        return {name: own for name, own in self.families.items() if not family_for(name).is_floor}

    @cached_property
    def differences(self) -> list[Difference]:
        """The paired tests between the compared families."""
        return tested(self.corpus, self.compared_families)

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        found = {name: self.estimate.interval(name) for name in self.corpus.target.metrics}
        return {name: interval for name, interval in found.items() if interval}

    @cached_property
    def one_file(self) -> Scores | None:
        """The nested scores of the same choices when each file is scaled by the training set."""
        ledger, chosen = self.corpus.one_file, self.selection.chosen
        if ledger is None or chosen is None:
            return None
        wanted = ledger.units
        if not all(c in wanted and ledger.is_scored(c) for own in chosen for c in own):
            return None
        return ledger.summarise(ledger.metrics_of(combined(ledger, chosen, self.corpus.folds)))

    @property
    def n_configurations(self) -> int:
        """How many the selection chose among. In a race, those that started."""
        started = [config for config, blocks in self.corpus.dropped.items() if blocks > 0]
        return sum(not family_for(c.model).is_floor for c in [*self.corpus.configs, *started]) or 1

    @property
    def prior_exponent(self) -> float | None:
        """The exponent of the winner's prior correction, or of its first member's."""
        ledger, config = self.corpus.ledger, self.selection.config
        if not ledger.source(config).prior_exponents:
            return None
        return ledger.choose_final_fit(config, self.corpus.target.get_limits()).prior_exponents[0]

    @property
    def label(self) -> str:
        """The winner's name."""
        return name_of(self.selection.members)

    @cached_property
    def sentences(self) -> list[str]:
        """The score, then the families against the baselines, then the winner."""
        families = [self._families_sentence(), self._left_out_sentence(), self._floor_sentence()]
        winner = [self._winner_sentence(), self.corpus.saved]
        found = [self._score_sentence(), *(" ".join(filter(None, s)) for s in (families, winner))]
        return [sentence for sentence in found if sentence]

    def entry(self) -> dict[str, Any]:
        """The corpus's part of winners.json."""
        corpus, selection = self.corpus, self.selection
        choices = zip(corpus.fold_names, selection.choices or [], strict=False)
        families = {
            name: {
                "nested": own.selection.nested,
                "interval": _as_list(own.interval(corpus.metric)),
            }
            for name, own in self.families.items()
        }
        return {
            "answer": self.sentences,
            "label": self.label,
            "config": selection.config.row(),
            "members": [config.row() for config in selection.members],
            "metric": corpus.metric,
            "nested": selection.nested,
            "intervals": {name: list(ends) for name, ends in self.intervals.items()},
            "chance": corpus.compute_chance(corpus.metric),
            "one_file_at_a_time": self.one_file,
            "families": families,
            "differences": [d._asdict() | {"interval": list(d.interval)} for d in self.differences],
            "best_of_grid": selection.best_of_grid,
            "best_of_grid_config": selection.best.row(),
            "normalisation": corpus.normalisation,
            "normalisation_reason": corpus.normalisation_reason,
            "prior_exponent": self.prior_exponent,
            "encoder_precisions": corpus.encoder_precisions,
            "evaluation": corpus.evaluation,
            "utterances": len(corpus.files),
            "speakers": len(set(corpus.speakers)) if corpus.speakers_known else None,
            corpus.target.kind: list(corpus.target.names),
            "speaker_dependent": corpus.speaker_dependent if corpus.speakers_known else None,
            "synthetic": corpus.synthetic,
            "fingerprint": corpus.fingerprint,
            "nested_choices": {fold: config.row() for fold, config in choices},
            "failed": [config.row() | {"error": error} for config, error in corpus.failed.items()],
            "dropped_early": len(corpus.dropped),
            "skipped": corpus.skipped,
            "notes": corpus.notes,
        }

    def _score_sentence(self) -> str:
        corpus, target, metric = self.corpus, self.corpus.target, self.corpus.metric
        sizes = [counted(len(corpus.files), "test utterance")]
        sizes += [counted(len(set(corpus.speakers)), "speaker")] * corpus.speakers_known
        sizes += [counted(len(target.names), target.noun), corpus.evaluation]
        meaning = target.metrics[metric].meaning
        score = f"{'an' if meaning[0] in 'aeiou' else 'a'} {meaning} of "
        score += target.show(self.estimate.scores[metric])
        if context := self._context():
            score += f" ({'; '.join(context)})"
        scaling = _SCALING[corpus.normalisation]
        if self.one_file:
            scaling += f" ({target.show(self.one_file[metric])} one file at a time)"
        return (
            f"On {corpus.name} ({', '.join(sizes)}), {self._what_was_scored()} gave {score} in "
            f"{corpus.folds_text}, with {scaling}."
        )

    def _what_was_scored(self) -> str:
        among = counted(self.n_configurations, "configuration")
        if not self.estimate.is_nested:
            return f"the best of {among}, chosen by its test scores and so optimistic,"
        if self.n_configurations == 1:
            return self.label
        size = max(map(len, self.selection.chosen or [[]]))
        ensemble = f" of an ensemble of up to {size}" * (size > 1)
        return f"nested selection{ensemble}{' in a race' * bool(self.corpus.dropped)} among {among}"

    def _context(self) -> list[str]:
        """The interval and the chance level. The interval may have to be the pooled score's."""
        corpus, target, found = self.corpus, self.corpus.target, []
        if interval := self.intervals.get(metric := testable(corpus, corpus.metric)):
            low, high = (target.show(end, unit=False) for end in interval)
            other = f"{target.metrics[metric].title} {target.show(self.estimate.scores[metric])}, "
            found.append(f"{other * (metric != corpus.metric)}95% interval {low} to {high}")
        if (chance := corpus.compute_chance(corpus.metric)) is not None:
            found.append(f"chance {target.show(chance) if chance else 0}")
        return found

    def _families_sentence(self) -> str:
        """Our best family against each baseline or, without both kinds, the best two."""
        corpus, target = self.corpus, self.corpus.target
        metric = testable(corpus, corpus.metric)
        families = self.compared_families.items()
        scores = {name: own.scores[metric] for name, own in families if own.is_nested}
        order = sorted(scores, key=lambda name: -scores[name])
        if len(order) < 2:
            return ""
        baselines = [name for name in order if family_for(name).is_baseline]
        ours = [name for name in order if name not in baselines]
        first, others = (ours[0], baselines) if ours and baselines else (order[0], order[1:2])
        text = f"With nested selection within each family, {first} scored "
        text += f"a {target.metrics[metric].title} of " * (metric != corpus.metric)
        text += target.show(scores[first])
        if len(order) > len(others) + 1:
            text += ", the best" + " apart from the baselines" * bool(ours and baselines)

        units = len(self.estimate.tallies)
        noun = "speaker" if corpus.speakers_known else "utterance"
        if are_too_few(units, len(self.differences) or 1):
            shown = [f"{target.show(scores[name])} for {name}" for name in others]
            few = f"{counted(units, f'test {noun}')} {'is' if units == 1 else 'are'} too few"
            return f"{text}, against {_listed(shown)}; {few} to show a significant difference."
        verdicts: dict[str, list[str]] = {}
        for name in others:
            pair = next(d for d in self.differences if {d.first, d.second} == {first, name})
            side = "significantly above" if pair.first == first else "significantly below"
            verdict = side if pair.is_significant else "not significantly different from"
            shown_p = p_text(pair.p_holm)
            verdicts.setdefault(verdict, []).append(
                f"{name} ({target.show(scores[name])}, p = {shown_p})"
            )
        clauses = [f"{verdict} {_listed(names)}" for verdict, names in verdicts.items()]
        test = "Holm-corrected permutation tests" if self.differences[1:] else "a permutation test"
        return f"{text}: {', and '.join(clauses)}, by {test} over {noun}s."

    def _left_out_sentence(self) -> str:
        """Without this, the best of the compared families would pass for the best of all."""
        fair = [name for name, own in self.compared_families.items() if own.is_nested]
        everyone = dict.fromkeys([*self.families, *(c.model for c in self.corpus.dropped)])
        others = [name for name in everyone if name not in fair and not family_for(name).is_floor]
        if not others or not (self.estimate.is_nested or fair[1:]):
            return ""
        return f"Not compared, for want of a nested estimate: {_listed(others)}."

    def _floor_sentence(self) -> str:
        target, metric = self.corpus.target, testable(self.corpus, self.corpus.metric)
        chance = self.corpus.compute_chance(metric) or 0
        for name, own in self.families.items():
            if family_for(name).is_floor and own.scores[metric] < 0.9 * chance - 0.001:
                return (
                    f"The reference line {name} is below chance because it predicts "
                    f"{target.floor}, which shifts away from whatever is held out."
                )
        return ""

    def _winner_sentence(self) -> str:
        selection = self.selection
        if selection.chosen is None:
            first = ", whose first member has that score" * (len(selection.members) > 1)
            return (
                f"The winner is {self.label}{first}. There is no nested estimate, as "
                f"{selection.why_not_nested}."
            )
        if self.n_configurations == 1:
            return ""
        if len(selection.chosen) == 1:
            return f"The winner, which the selection chose, is {self.label}."
        agreeing = sum(set(own) == set(selection.members) for own in selection.chosen)
        if agreeing == len(selection.chosen):
            return f"The winner, which every fold chose, is {self.label}."
        folds = f"only {agreeing} of the {len(selection.chosen)} folds" if agreeing else "no fold"
        return (
            f"The winner, picked by its scores on all folds, is {self.label}. The nested score is "
            f"not the winner's own, as {folds} chose it."
        )


def p_text(p: float) -> str:
    """Two digits, or more where rounding would hide on which side of 0.05 it lies."""
    return f"{p:.2g}" if f"{p:.2g}" != "0.05" else f"{p:.4g}"


def name_of(members: list[Config]) -> str:
    names = [f"{config.label} on {config.features}" for config in members]
    return names[0] if len(names) == 1 else f"the ensemble of {'; '.join(names)}"


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _as_list(interval: tuple[float, float] | None) -> list[float] | None:
    return list(interval) if interval else None
