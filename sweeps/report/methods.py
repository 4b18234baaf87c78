"""A methods paragraph: what was run, on which data, with which versions."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from elm_core.statistics import RESAMPLES
from elm_core.targets.classes import AUTO_EXPONENTS
from features.errors import counted, some
from sweeps.report.comparisons import unit_of
from sweeps.report.content import Block, Folded
from sweeps.results import CorpusResults, Sweep
from sweeps.results.answer import Answer
from sweeps.results.estimates import grouped
from sweeps.spec.config import Config

_SCALING = {
    "speaker": "standardised per speaker (for a held-out speaker too, without labels)",
    "corpus": "standardised per corpus (for a held-out corpus too, without labels)",
    "train": "standardised with the statistics of each fold's training part",
}
_RESCALING = (
    "Where an inner loop ran, each fold's predictions were rescaled to the mean and deviation of "
    "the truth in that loop."
)
_CLIPPING = "Predictions were clipped to the range of each fold's training ratings."


def methods(sweep: Sweep, answer: Answer) -> list[Block]:
    corpus, target, spec = answer.corpus, answer.corpus.target, sweep.spec
    configs = [*corpus.configs, *corpus.dropped, *corpus.failed]
    configs = sorted(set(configs), key=lambda config: config.sort_key)
    grids = "; ".join(_grid(corpus, own) for own in grouped(configs, lambda c: c.model))
    speakers = f" from {counted(len(set(corpus.speakers)), 'speaker')}" * corpus.speakers_known
    sentences = [
        f"We tested on {counted(len(corpus.files), 'utterance')}{speakers} of {corpus.name}, with "
        f"{counted(len(target.names), target.noun)} ({', '.join(target.names)}), in "
        f"{corpus.folds_text}; {corpus.evaluation}.",
        f"The features ({_values(config.features for config in configs)}) were "
        f"{_SCALING[corpus.normalisation]}.",
        *(
            f"The encoder {name} ran in {dtype}."
            for name, dtype in corpus.encoder_precisions.items()
        ),
        corpus.blocks_text,
        f"The sweep covered {counted(len(configs), 'configuration')}, with the seed {spec.seed}: "
        f"{grids}.",
        spec.search and f"Those with hidden layers were drawn by {spec.search.method} search.",
        _race(corpus),
        corpus.failed and f"{len(corpus.failed):,} failed, and have no score.",
        _describe_prior_correction(corpus),
        target.rescaling(answer.estimate.tallies[0, 0], target.get_limits()) and _RESCALING,
        np.isfinite(corpus.ledger.limits).all() and _CLIPPING,
        *_selection(answer),
        "Software: " + ", ".join(f"{name} {v}" for name, v in sweep.versions.items()) + ".",
        f"Data fingerprint: {corpus.fingerprint}.",
    ]
    notes = [f"The normalisation is {corpus.normalisation}, as {corpus.normalisation_reason}."]
    notes += [*corpus.notes, *corpus.describe_failures()[:20]]
    if corpus.skipped:
        notes.append(f"Skipped, and listed in winners.json: {some(corpus.skipped, 20)}.")
    paragraph = " ".join(str(sentence) for sentence in sentences if sentence)
    return [paragraph, Folded(counted(len(notes), "note"), notes)]


def _describe_prior_correction(corpus: CorpusResults) -> str:
    exponents = {a for source in corpus.ledger.sources.values() for a in source.prior_exponents}
    if not exponents:
        return ""
    text = (
        "Ridge read-outs were fitted to the class indicators less the training class frequencies "
        "q, and their outputs plus q were divided by q to the power of "
    )
    if len(exponents) == 1:
        return f"{text}{_values(exponents)}."
    return (
        f"{text}an exponent that each fold's inner loop chose from {_values(exponents)} "
        f"({AUTO_EXPONENTS[0]:g} where no inner loop ran)."
    )


def _race(corpus: CorpusResults) -> str:
    if not corpus.dropped:
        return ""
    unstarted = sum(blocks == 0 for blocks in corpus.dropped.values())
    return (
        f"They raced by successive halving, in which each fold dropped configurations by its own "
        f"inner scores: {len(corpus.configs):,} finished, {len(corpus.dropped) - unstarted:,} "
        f"were dropped early, and {unstarted:,} never started."
    )


def _selection(answer: Answer) -> list[str]:
    corpus, found = answer.corpus, []
    if not answer.estimate.is_nested:
        return ["The best configuration was chosen by its test scores, which are thus optimistic."]
    if answer.n_configurations > 1:
        what = "configuration was"
        if corpus.ensemble > 1:
            what = f"best configurations, up to {corpus.ensemble}, whose scores were averaged, were"
        metric = corpus.target.metrics[corpus.metric].meaning
        found.append(
            f"The selecting metric was the {metric}. For the nested scores, each fold's {what} "
            "chosen on held-out rows within its training part."
        )
    if not answer.intervals:
        return found
    if corpus.target.create_extreme_tallies(answer.estimate.tallies.mean(axis=1)) is None:
        found.append(
            "Intervals are Student intervals on a scale without ends (logit, Fisher's z or "
            f"logarithm), with standard errors from {RESAMPLES} bootstrap resamples of the "
            f"{unit_of(corpus)}s."
        )
    else:
        found.append(
            f"Intervals are percentiles of {RESAMPLES} Bayesian bootstrap resamples of the "
            f"{unit_of(corpus)}s, with one hypothetical {unit_of(corpus)} added who is always "
            "misclassified for the lower end, and never for the upper end."
        )
    return found


def _grid(corpus: CorpusResults, configs: list[Config]) -> str:
    axes: dict[str, list[Any]] = {}
    finished = set(corpus.configs)
    for config in configs:
        settings = dict(config.params)
        if config.widths:
            del settings["widths"]
            settings |= {"n_h": config.n_h, "layers": config.layers}
        if config in finished and (repeats := corpus.ledger.repeats(config)) > 1:
            settings["repeats"] = repeats
        for name, value in settings.items():
            axes.setdefault(name, []).append(value)
    shown = "; ".join(f"{name} {_values(values)}" for name, values in axes.items())
    return configs[0].model + f" ({shown})" * bool(shown)


def _values(values: Iterable[Any]) -> str:
    distinct = list({repr(value): value for value in values}.values())
    if not all(isinstance(value, int | float) for value in distinct):
        return some(map(str, distinct), 30)
    texts = [f"{v:g}" if isinstance(v, float) else str(v) for v in sorted(distinct)]
    if len(texts) > 8:
        return f"{len(texts)} values from {texts[0]} to {texts[-1]}"
    return ", ".join(texts)
