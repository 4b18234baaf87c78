"""From a spec to its datasets. Everything is checked before anything is computed."""

from collections.abc import Mapping

import numpy as np

from elm_core.arrays import Floats
from features.corpus import Corpus
from features.corpus.columns import further_name
from features.corpus.source import CorpusSource
from features.errors import InputError, bulleted
from features.parallel import Progress
from features.recipes.torch_runtime import require_torch
from features.settings import validated
from sweeps.engine.dataset import Dataset
from sweeps.engine.speaker_leakage import check_speaker_leakage
from sweeps.engine.splits import split_corpus
from sweeps.engine.unknown_speakers import describe_unknown_speakers
from sweeps.spec.models import ModelSpec
from sweeps.spec.schema import MAX_CONFIGURATIONS, MAX_RESULTS, Spec


def load_datasets(
    spec: Spec, progress: Progress | None = None, given: Mapping[str, Corpus] | None = None
) -> list[Dataset]:
    """The problems of all corpora are reported at once. `given` ones replace the spec's own."""
    for entry in spec.models:
        _check_size(spec, [(entry, 1)])
    corpora, seconds, problems = dict(given or {}), {}, []
    for name in () if given else spec.corpora:
        try:
            corpora[name], seconds[name] = _load(spec, name, progress)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n\n".join(problems))
    if spec.folds.kind == "cross-corpus":
        from sweeps.engine.cross_corpus import join_corpora

        parts = [join_corpora(corpora, spec)]
    else:
        parts = [(name, [c], c.rows, split_corpus(c, spec)) for name, c in corpora.items()]
    datasets = []
    for name, used, rows, splitting in parts:
        is_audio = all(corpus.table is None for corpus in used)
        lengths = np.concatenate([seconds[corpus.name] for corpus in used]) if is_audio else None
        dataset = Dataset(name, used, rows[splitting.used], splitting, spec, lengths)
        _check(dataset)
        check_speaker_leakage(dataset)
        if dataset.has_speakers:
            splitting.notes.extend(
                describe_unknown_speakers(dataset.is_speaker_known, dataset.folds)
            )
        datasets.append(dataset)
    return datasets


def unlabelled_rows(spec: Spec) -> tuple[str, str] | None:
    """The column and value of the rows that may lack labels."""
    folds = spec.folds
    return (folds.column, folds.test) if folds.column and folds.test else None


def _load(spec: Spec, name: str, progress: Progress | None) -> tuple[Corpus, Floats]:
    from features.layouts.registry import LAYOUTS
    from features.loading import inspect_corpus

    kinds = [*LAYOUTS, "manifest", "table"]
    if unknown := [kind for kind in spec.corpus_defaults if kind not in kinds]:
        raise InputError(
            f"corpus_defaults: {unknown[0]!r} is no layout ({', '.join(kinds)}). Put the settings "
            "of one corpus under `corpora`."
        )
    source, needs = spec.corpora[name], (True, spec.folds.needs_speakers, unlabelled_rows(spec))
    inspection = inspect_corpus(name, source, progress, *needs)
    if defaults := spec.corpus_defaults.get(inspection.corpus.kind):
        values = {**defaults, **source.model_dump(exclude_defaults=True)}
        source = validated(CorpusSource, values, "corpus_defaults")
        inspection = inspect_corpus(name, source, progress, *needs)
    return inspection.checked(), inspection.seconds.to_numpy(float)


def _check(dataset: Dataset) -> None:
    name, spec = dataset.name, dataset.spec
    if not dataset.models:
        raise InputError(
            f"No model applies to {name} ({dataset.kind}). Add it to a model's `only`."
        )
    _check_size(spec, [(entry, len(dataset.features_of(entry))) for entry in dataset.models])
    for entry in dataset.models:
        family = dataset.families[entry.family_name]
        if "torch" in family.needs:
            require_torch(family.name)
        features = [dataset.representations[name] for name in dataset.features_of(entry)]
        unfit = [each.name for each in features if not each.gives_class_scores]
        if "class scores" in family.needs and unfit:
            raise InputError(
                f"`model: {family.name}` needs features that are class scores, such as cnn-blstm, "
                f"not:\n{bulleted(unfit)}"
            )
        try:
            for stem in entry.stems([""]):
                family.check(dataset.target, stem.params)
        except Exception as error:  # The user's own code runs here, and may raise anything.
            raise InputError(f"Cannot use the model {entry.model} on {name}: {error}") from None
    columns = [str(column) for column in dataset.rows if column not in ("digest", "start", "end")]
    if absent := [c for c in spec.group_by if c not in columns and further_name(c) not in columns]:
        raise InputError(
            f"group_by: {name} has no column {absent[0]!r}. It has: {', '.join(columns)}."
        )


def _check_size(spec: Spec, entries: list[tuple[ModelSpec, int]]) -> None:
    """Each entry comes with its number of feature sets."""
    sizes = [entry.grid_size(n_features) for entry, n_features in entries]
    way_out = "Give ranges a larger `step`, or add `search: {method: random, budget: 200}`."
    if spec.search:
        way_out = "Lower `search.budget`, or give fewer values of C."
        drawn = [spec.search.budget * len(entry.axis("C")) for entry, _ in entries]
        is_searched = [spec.is_searched(entry) for entry, _ in entries]
        sizes = [min(s, d) if on else s for s, d, on in zip(sizes, drawn, is_searched, strict=True)]
    if sum(sizes) > MAX_CONFIGURATIONS:
        raise InputError(
            f"The sweep has {sum(sizes):,} configurations, and the limit is "
            f"{MAX_CONFIGURATIONS:,}. {way_out}"
        )
    results = sum(size * spec.repeats_of(e) for size, (e, _) in zip(sizes, entries, strict=True))
    if results > MAX_RESULTS:
        raise InputError(
            f"The sweep has {results:,} repeats of configurations, and the limit is "
            f"{MAX_RESULTS:,}. Lower `repeats`. {way_out}"
        )
