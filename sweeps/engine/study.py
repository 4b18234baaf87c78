"""A dataset with its results so far, and where in the store they belong."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from elm_core.families import Family, Job
from elm_core.targets import Target
from elm_core.targets.classes import AUTO_EXPONENTS
from features.errors import InputError
from features.files import content_key
from features.recipes import get_precisions, precision_notes
from features.representation.fusion import Pool
from sweeps.engine.dataset import Dataset
from sweeps.engine.normalisation import Normalisation, choose_normalisation
from sweeps.engine.tasks import Problem, View
from sweeps.results import format1
from sweeps.results.corpus import CorpusResults
from sweeps.results.ledger import Ledger, Source
from sweeps.results.store import Store
from sweeps.spec.config import Config

# Raise this when the engine changes any family's results, as by scaling or dealing folds otherwise.
VERSION = 1
# The oldest store format whose results these keys still find.
KEY_FORMAT = 2


@dataclass(frozen=True, eq=False)
class Arm:
    """A dataset under one normalisation. `keys` hash the data of each representation."""

    name: str
    dataset: Dataset
    normalisation: Normalisation
    keys: Mapping[str, str]
    ledger: Ledger

    def family(self, config: Config) -> Family:
        return self.dataset.families[config.model]

    @cached_property
    def target(self) -> Target:
        """The dataset's target with its speakers. Where they are unknown, each recording is one."""
        dataset = self.dataset
        groups = np.unique(dataset.sampling_units, return_inverse=True)[1]
        return replace(dataset.target, groups=dataset.speakers if dataset.has_speakers else groups)

    def job(self, features: str, blocks: tuple[int, ...]) -> Job:
        own, scaling = self.dataset.representations[features], self.normalisation
        is_shared = own.is_shared(scaling.name) and scaling.by_training_rows is None
        block = self.dataset.folds_of(features).joined(blocks)
        return Job(block, own.width, len(self.dataset.target.names), is_shared)

    def data_key(self, features: str) -> str:
        """The key of its problem. Fusions and their parts have one together."""
        return self._pool_key if features in self.dataset.pooled else self.keys[features]

    @cached_property
    def _pool_key(self) -> str:
        return content_key({name: self.keys[name] for name in self.dataset.pooled})

    def problems(self) -> dict[str, Problem]:
        names = {self.data_key(name): name for name in self.dataset.representations}
        return {key: self.problem(name) for key, name in names.items()}

    def problem(self, features: str) -> Problem:
        dataset, own = self.dataset, self.dataset.representations[features]
        others, name = self.normalisation.by_training_rows, self.normalisation.name
        matrices = self._pool if features in dataset.pooled else own.matrices
        if others is None or own.learns_labels:
            views = [View(matrices(name), np.ones(dataset.folds.count, bool))]
        else:
            views = [View(matrices(name), ~others), View(matrices("train"), others)]
        folds = dataset.folds_of(features)
        return Problem(self.data_key(features), views, self.target, folds, dataset.spec.seed)

    def _pool(self, normalisation: str) -> Pool:
        fusions, by_name = self.dataset.pooled, self.dataset.representations
        parts = {part.name: part for name in fusions for part, _ in by_name[name].parts}
        return Pool({name: part.matrices(normalisation) for name, part in parts.items()}, fusions)


@dataclass(frozen=True, eq=False)
class Study:
    """`one_file` scores the chosen configurations again as a saved model would meet new files."""

    results: CorpusResults
    main: Arm
    one_file: Arm | None

    @property
    def dataset(self) -> Dataset:
        return self.main.dataset

    @property
    def arms(self) -> list[Arm]:
        return [self.main, *filter(None, [self.one_file])]

    def grid(self) -> dict[Config, int]:
        """Each configuration's repeats. Entries that a search covers join later, draw by draw."""
        dataset, spec = self.dataset, self.dataset.spec
        repeats: dict[Config, int] = {}
        for entry in (entry for entry in dataset.models if not spec.is_searched(entry)):
            count = spec.repeats_of(entry)
            for config in entry.configs(dataset.features_of(entry)):
                repeats[config] = max(repeats.get(config, 0), count)
        return repeats


def study_of(dataset: Dataset, store: Store) -> Study:
    """Networks must be trained by now, or no stored result of theirs is found."""
    if all(family.is_floor for family in dataset.families.values()):
        raise InputError(
            f"{dataset.name}: `majority` is a reference line and is never selected. Add a model "
            "that uses the features to `models`, such as `ridge`."
        )
    main, one_file = _arm(dataset.name, dataset, choose_normalisation(dataset), store), None
    if main.normalisation.name != "train":
        alone = Normalisation("train", "files come one by one")
        one_file = _arm(f"{dataset.name} (one file at a time)", dataset, alone, store)
    return Study(_results(main, one_file), main, one_file)


def _arm(name: str, dataset: Dataset, normalisation: Normalisation, store: Store) -> Arm:
    spec, folds, exceptions = dataset.spec, dataset.folds, normalisation.by_training_rows
    scaling = [normalisation.name, *([] if exceptions is None else [exceptions.tolist()])]
    # A speaker's statistics also use those of their rows that a label map leaves out.
    speakers = [corpus.rows["speaker"].tolist() for corpus in dataset.corpora]
    origin = dataset.target.state().get("origin", ())
    common = content_key(
        KEY_FORMAT, VERSION, dataset.fingerprint, speakers, dataset.folds_key, spec.seed, *origin
    )
    vectors = {name: own.keys() for name, own in dataset.representations.items()}
    keys, sources = {}, {}
    for entry in dataset.models:
        family = dataset.families[entry.family_name]
        exponents = _list_prior_exponents(dataset) if family.corrects_priors else ()
        for features in dataset.features_of(entry):
            is_learned = dataset.representations[features].learns_labels
            source = [
                "learned" if is_learned else scaling[0],
                *scaling[1:],
                *(vectors[features] or [features]),
            ]
            keys[features] = content_key(common, source)
            old = dataset.fingerprint, speakers, source, folds, spec.seed
            sources[features, family.name] = Source(
                content_key(keys[features], family.name, family.version, *exponents),
                len(dataset.folds_of(features).blocks),
                None if exponents else format1.reusable_key(family, *old),
                exponents,
            )
    tested = dataset.target.take(folds.tested), folds.outer[folds.tested]
    trains = map(folds.train, range(folds.count))
    limits = np.array([dataset.target.take(rows).get_limits() for rows in trains])
    ledger = Ledger(store, sources, *tested, dataset.metric, limits)
    return Arm(name, dataset, normalisation, keys, ledger)


def _list_prior_exponents(dataset: Dataset) -> tuple[float, ...]:
    requested = dataset.spec.prior_correction
    if requested == "none" or not dataset.target.has_probabilities:
        return ()
    return AUTO_EXPONENTS if requested == "auto" else (requested,)


def _results(main: Arm, one_file: Arm | None) -> CorpusResults:
    dataset, spec, folds = main.dataset, main.dataset.spec, main.dataset.folds
    rows = dataset.rows[folds.tested]
    speaker_names, speakers = np.unique(dataset.sampling_units[folds.tested], return_inverse=True)
    further = rows.drop(columns=["file", "speaker", "label", "digest"]).dropna(axis=1, how="all")
    is_adaptive = spec.search is not None and spec.search.method == "optuna"
    return CorpusResults(
        name=dataset.name,
        kind=dataset.kind,
        synthetic=any(corpus.synthetic for corpus in dataset.corpora),
        speaker_dependent=dataset.speaker_dependent,
        speakers_known=dataset.has_speakers,
        normalisation=main.normalisation.name,
        normalisation_reason=main.normalisation.reason,
        metric=dataset.metric,
        fingerprint=dataset.fingerprint,
        notes=_notes(main),
        skipped=[file for corpus in dataset.corpora for file in corpus.skipped],
        target=dataset.target.take(folds.tested),
        speaker_names=speaker_names.tolist(),
        fold_names=dataset.splitting.names,
        files=rows["file"].tolist(),
        speakers=speakers,
        folds=folds.outer[folds.tested],
        n_train=float(np.mean([mask.sum() for mask in dataset.material.train_masks])),
        columns={str(name): further[name].tolist() for name in further},
        digests=rows["digest"].tolist(),
        folds_text=dataset.splitting.text,
        blocks_text=_blocks_text(dataset),
        ensemble=spec.ensemble,
        encoder_precisions=get_precisions(*_list_recipes(dataset)),
        adaptive=tuple(e.model for e in dataset.models if is_adaptive and spec.is_searched(e)),
        ledger=main.ledger,
        one_file=one_file.ledger if one_file else None,
    )


def _list_recipes(dataset: Dataset) -> list[str]:
    return list(dict.fromkeys(n for own in dataset.representations.values() for n in own.recipes))


def _notes(main: Arm) -> list[str]:
    dataset, representations = main.dataset, main.dataset.representations.values()
    notes = [note for corpus in dataset.corpora for note in corpus.notes] + dataset.splitting.notes
    notes += [note for own in dataset.families.values() for note in own.notes(len(dataset.rows))]
    notes += precision_notes(*_list_recipes(dataset))
    if not dataset.has_speakers:
        notes.append(
            "The speakers are unknown, and so is whether test speakers also train. Intervals treat "
            "recordings as independent, and may be too narrow."
        )
    if main.normalisation.name != "train" and any(own.learns_labels for own in representations):
        notes.append("Learned features are scaled inside each fold, not by speaker.")
    return notes


def _blocks_text(dataset: Dataset) -> str:
    blocks = dataset.folds.blocks
    if all(len(block.held) == 1 for block in blocks):
        return "Scaling and hidden layers were fitted anew without each held-out set."
    if not blocks[0].crossed:
        return (
            "In the inner loop, scaling and hidden layers were fitted once per block of speakers."
        )
    return (
        f"The folds were dealt into {len(blocks)} blocks. Scaling and hidden layers, which use no "
        "labels, were fitted once without each block, and each fold was then predicted by a "
        "read-out trained on all other folds."
    )
