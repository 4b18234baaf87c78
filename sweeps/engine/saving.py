"""Refitting a corpus's winner: for the saved model, and for test rows that have no labels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from elm_core.arrays import Mask
from elm_core.families import NotSavable
from features import representation
from features.corpus.digests import compute_vector_digest
from features.parallel import Mapper
from sweeps.engine.dataset import Dataset
from sweeps.engine.study import Arm, Study
from sweeps.results.answer import Answer, name_of
from sweeps.results.estimates import Estimate
from sweeps.results.ledger import Scores
from sweeps.spec.config import repeat_seed


def save_winner(study: Study, folder: Path, key: str, mapper: Mapper) -> bool:
    """Save the winner or, if it cannot be stored, the best that can. Returns whether any was."""
    results, reason = study.results, ""
    representation.extract(list(study.dataset.representations.values()), mapper, None)
    for estimate in _candidates(Answer(results)):
        name = name_of(estimate.selection.members)
        if reason:
            score = results.target.show(estimate.scores[results.metric])
            results.saved = (
                f"It cannot be saved, as {reason}. The saved model is {name}, whose family scored "
                f"{score} ({estimate.kind})."
            )
        try:
            _save(study, estimate, not reason, folder, key, mapper)
        except NotSavable as error:
            reason = reason or str(error)
        else:
            return True
    results.saved = f"No model was saved, as {reason}."
    return False


def _candidates(answer: Answer) -> Iterator[Estimate]:
    yield answer.estimate
    for name, estimate in answer.compared_families.items():
        if name != answer.selection.config.model:
            yield estimate


def _save(
    study: Study, estimate: Estimate, is_winner: bool, folder: Path, key: str, mapper: Mapper
) -> None:
    from sweeps.model.fitting import Member, Variant, cross_fit, save_model

    dataset, answer, configs = study.dataset, Answer(study.results), estimate.selection.members
    rows, tested = _select_training_rows(dataset), dataset.folds.tested
    _check_inputs([dataset.representations[config.features] for config in configs])
    speakers = dataset.sampling_units[rows]
    target, seed = study.main.target.take(rows), repeat_seed(dataset.spec.seed, 0)
    inputs = [dataset.representations[c.features].saved(rows, mapper) for c in configs]

    def create_variant(name: str, arm: Arm, expected: Scores | None) -> Variant:
        is_scored = all(map(arm.ledger.has_scores, configs))
        ledger = (arm if is_scored else study.main).ledger
        fits = [ledger.choose_final_fit(config, target.get_limits()) for config in configs]
        members = [
            Member(config, saved, arm.family(config), fit.prior_exponents, fit.rescaling)
            for config, saved, fit in zip(configs, inputs, fits, strict=True)
        ]
        if not is_scored:
            return Variant(members)
        if not rows.all():
            return Variant(members, expected, cross_fit(members, name, target, speakers, seed))
        scores = np.mean([fit.held_out for fit in fits], axis=0)
        return Variant(members, expected, (np.flatnonzero(tested), scores))

    variants = {}
    if study.results.normalisation == "speaker":
        variants["speaker"] = create_variant("speaker", study.main, estimate.selection.nested)
    if study.one_file:
        expected = answer.one_file if is_winner else None
        variants["train"] = create_variant("train", study.one_file, expected)
    else:
        variants["train"] = create_variant("train", study.main, estimate.selection.nested)
    seconds = None if dataset.all_seconds is None else dataset.all_seconds[dataset.rows.index][rows]
    description = _description(study, answer, name_of(configs), rows)
    # Extracted or joined features reach `predict` as vectors, without their recordings.
    matrices = [member.saved.raw for member in variants["train"].members]
    vector_digests = [compute_vector_digest(row) for matrix in matrices for row in matrix]
    digests = np.union1d(dataset.rows["digest"].to_numpy(str)[rows], vector_digests)
    save_model(
        folder, key, dataset.name, target, variants, speakers, digests, seconds, seed, description
    )


def _check_inputs(members: Sequence[representation.Representation]) -> None:
    """A saved model takes either audio or one table, whose columns it finds by their names."""
    columns = {p.name: p.state().get("columns", ()) for own in members for p, _ in own.parts}
    if len({any(columns[part.name] for part, _ in own.parts) for own in members}) > 1:
        raise NotSavable("some of its members take audio, and others a table")
    names = Counter(name for own in columns.values() for name in own)
    if twice := [name for name, count in names.items() if count > 1]:
        raise NotSavable(f"its tables both have a column {twice[0]}: give them different names")


def _select_training_rows(dataset: Dataset) -> Mask:
    """Return all rows, or only the training rows where there is one test set.

    With a submission, the one scored set is `dev`, which the final model does train on.
    """
    if dataset.folds.count == 1 and dataset.splitting.submission is None:
        return dataset.folds.train(0)
    return np.ones(len(dataset.rows), bool)


def _description(study: Study, answer: Answer, name: str, rows: Mask) -> list[str]:
    results, dataset = study.results, study.dataset
    speakers = f" of {dataset.count_speakers(rows)} speakers" * dataset.has_speakers
    paragraphs = [
        f"This is {name}, fitted on {rows.sum():,} utterances{speakers} in {dataset.name}. It "
        f"predicts {', '.join(results.target.names)}.",
        " ".join(answer.sentences),
        "That holds for speech like the corpus's. Another language, microphone or style of "
        "speaking will score lower.",
    ]
    if results.speaker_dependent or not results.speakers_known:
        paragraphs.append(
            "The folds may have had each speaker on both sides, so the score holds only for the "
            "speakers it was fitted on. New speakers may score far lower: `folds: loso` "
            "measures it."
        )
    for encoder, precision in results.encoder_precisions.items():
        paragraphs.append(f"The encoder {encoder} ran in {precision}.")
    if results.synthetic:
        paragraphs.append("The corpus is synthetic: this model says nothing about real speech.")
    return paragraphs


def submission(study: Study, mapper: Mapper) -> pd.DataFrame | None:
    """Predictions for the unlabelled test rows, by the configuration that is best on dev."""
    dataset, results = study.dataset, study.results
    if (asked := dataset.splitting.submission) is None:
        return None
    (corpus,), is_used = dataset.corpora, dataset.splitting.used
    material = replace(dataset.material, positions=np.arange(len(corpus.rows)))
    scores = []
    for config in results.select().leading:
        own = representation.representation_for(config.features, material)
        representation.extract([own], mapper, None)
        X = own.matrices(results.normalisation).matrix(0, is_used)
        seed = repeat_seed(dataset.spec.seed, 0)
        fit = results.ledger.choose_final_fit(config, dataset.target.get_limits())
        target = replace(study.main.target, prior_exponents=fit.prior_exponents)
        fitted = study.main.family(config).fit(X[is_used], target, config.params, seed)
        predicted = fitted.scores(X[asked])
        scores.append(fit.rescaling.apply(predicted) if fit.rescaling else predicted)
    places = corpus.rows.loc[asked, ["file", "start", "end"]].dropna(axis=1, how="all")
    table = places.assign(**results.target.prediction_columns(np.mean(scores, axis=0)))
    return table.sort_values(list(places.columns))
