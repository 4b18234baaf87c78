"""Features of a corpus, extracted once for each recording, recipe and condition."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from features.audio import SAMPLE_RATE, Waveform
from features.corpus import Corpus, utterance_name
from features.errors import InputError, bulleted
from features.files import cache_folder, content_key, load_array, save_arrays
from features.normalise import by_speaker
from features.parallel import Mapper, Progress, local_cores, local_mapper
from features.recipes import Recipe, parts_of, recipe_for
from features.recipes.base import WaveformError
from features.recipes.degraded import Condition, Degraded
from features.recipes.functions import FunctionRecipe
from features.recipes.shards import Shards

__all__ = [
    "cache_folder",
    "extract_missing",
    "extraction_seconds",
    "feature_count",
    "feature_groups",
    "feature_key",
    "feature_names",
    "missing_count",
    "raw_features",
    "speaker_normalised",
]

FORMAT = 1
AUDIO_SECONDS_PER_TASK = 45

Matrix = NDArray[np.float32]


def feature_key(corpus: Corpus, name: str, condition: Condition | None = None) -> str:
    """A hash of all that `raw_features` depends on. Needs no extraction."""
    recipe = "table" if corpus.table is not None else _under(condition, recipe_for(name)).key
    return content_key(FORMAT, recipe, corpus.rows["digest"].tolist())


def feature_names(corpus: Corpus, name: str) -> list[str]:
    if corpus.table is not None:
        return corpus.table_columns
    return list(_with_known_width(corpus, name).names)


def feature_groups(corpus: Corpus, name: str) -> list[str]:
    """For each column, its group of descriptors. Each column of a table is a group of its own."""
    if corpus.table is not None:
        return corpus.table_columns
    return list(_with_known_width(corpus, name).groups)


def feature_count(corpus: Corpus, name: str) -> int:
    return len(feature_names(corpus, name))


def missing_count(corpus: Corpus, name: str) -> int:
    """How many distinct utterances still need an extraction."""
    return len({digest for _, rows in _passes(corpus, [name], None) for digest in rows})


def extraction_seconds(
    corpus: Corpus, names: Iterable[str], condition: Condition | None = None
) -> float:
    """Roughly, the core seconds that `extract_missing` would take."""
    return sum(recipe.seconds * len(rows) for recipe, rows in _passes(corpus, names, condition))


def extract_missing(
    corpus: Corpus,
    names: Iterable[str],
    mapper: Mapper = local_mapper,
    progress: Progress | None = None,
    condition: Condition | None = None,
) -> None:
    """Fill the cache for all these features, running each encoder only as deep as they need.

    `raw_features` alone cannot know which blocks will be asked for next, and so runs them all.
    """
    for recipe, rows in _passes(corpus, names, condition):
        for _ in _extracted(corpus, recipe, rows, mapper, progress):
            pass


def raw_features(
    corpus: Corpus,
    name: str,
    mapper: Mapper = local_mapper,
    progress: Progress | None = None,
    condition: Condition | None = None,
) -> Matrix:
    """One vector per row of the corpus, (n_utterances, n_features). A table gives its own."""
    if corpus.table is not None:
        if condition:
            raise InputError(f"{corpus.name} is a feature table, and {condition.name} needs audio.")
        return corpus.table
    parts = [_under(condition, part) for part in parts_of(recipe_for(name))]
    matrices = [_vectors(corpus, part, mapper, progress) for part in parts]
    return matrices[0] if len(matrices) == 1 else np.hstack(matrices)


def speaker_normalised(
    corpus: Corpus, name: str, mapper: Mapper = local_mapper, progress: Progress | None = None
) -> Matrix:
    """`raw_features` standardised per speaker."""
    speakers = corpus.rows["speaker"]
    key = content_key(feature_key(corpus, name), speakers.tolist())
    path = cache_folder() / f"normalised-{FORMAT}" / f"{key}.npz"
    matrix = load_array(path, "matrix")
    if matrix is None:
        matrix = by_speaker(raw_features(corpus, name, mapper, progress), speakers)
        save_arrays(path, matrix=matrix)
    return matrix


def _under(condition: Condition | None, recipe: Recipe) -> Recipe:
    return Degraded(recipe, condition) if condition else recipe


def _with_known_width(corpus: Corpus, name: str) -> Recipe:
    """A user's function shows its width only when it runs, which it does on one real utterance."""
    recipe = recipe_for(name)
    for part in parts_of(recipe):
        if isinstance(part, FunctionRecipe) and part.width is None:
            _vectors(replace(corpus, rows=corpus.rows.iloc[:1]), part, local_mapper, None)
    return recipe


def _rows_by_digest(corpus: Corpus) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, digest in enumerate(corpus.rows["digest"].tolist()):
        rows.setdefault(digest, []).append(row)
    return rows


def _passes(
    corpus: Corpus, names: Iterable[str], condition: Condition | None
) -> Iterator[tuple[Recipe, dict[str, list[int]]]]:
    """The cheapest recipes that yield all these features, each with the rows that it lacks."""
    if corpus.table is not None:
        return
    parts = [_under(condition, part) for name in names for part in parts_of(recipe_for(name))]
    # Of the parts of one whole, that with the fewest sources needs the most, and serves them all.
    parts.sort(key=lambda part: -len(part.sources))
    for part in {part.source.key: part for part in parts}.values():
        missing = _rows_by_digest(corpus)
        for source in part.sources:
            for _, digests in Shards(source.key).contents():
                for digest in digests:
                    missing.pop(digest, None)
        yield part.sources[0], missing


def _vectors(corpus: Corpus, recipe: Recipe, mapper: Mapper, progress: Progress | None) -> Matrix:
    missing = _rows_by_digest(corpus)
    matrix = np.empty((0, 0), np.float32)

    def place(digests: list[str], vectors: Matrix) -> None:
        nonlocal matrix
        vectors = vectors[:, recipe.columns]
        if not len(matrix):
            matrix = np.empty((len(corpus.rows), vectors.shape[1]), np.float32)
        for digest, vector in zip(digests, vectors, strict=True):
            matrix[missing.pop(digest, [])] = vector

    # The cheapest source comes first, so a later and deeper pass changes no vector in use.
    for source in recipe.sources:
        for path, digests in Shards(source.key).contents():
            wanted = not missing.keys().isdisjoint(digests)
            if wanted and (vectors := load_array(path, "vectors")) is not None:
                place(digests, vectors)
    for digests, vectors in _extracted(corpus, recipe.source, missing, mapper, progress):
        place(digests, vectors)
    if len(bad := np.flatnonzero(~np.isfinite(matrix).all(axis=1))):
        raise InputError(
            f"{corpus.name}: {recipe.name} gives non-finite features for these utterances, which "
            "may be too short for it. Leave them out with `exclude_files`.\n"
            + bulleted([_utterance(corpus, row) for row in bad.tolist()])
        )
    return matrix


def _extracted(
    corpus: Corpus,
    recipe: Recipe,
    rows: dict[str, list[int]],
    mapper: Mapper,
    progress: Progress | None,
) -> Iterator[tuple[list[str], Matrix]]:
    """Extract and cache these utterances, and yield their hashes and vectors batch by batch."""
    if not rows:
        return
    digests, firsts, done = list(rows), [same[0] for same in rows.values()], 0
    # In this process an encoder spreads each batch over all cores.
    cores = local_cores() if recipe.gpu and mapper is local_mapper else 1
    batches = _batches(corpus.waveforms(firsts), cores * AUDIO_SECONDS_PER_TASK)
    if progress:
        progress(0, len(digests))
    if recipe.portable:
        results = mapper(recipe.extract, batches, gpu=recipe.gpu, memory=recipe.memory)
    else:
        results = map(recipe.extract, batches)
    with Shards(recipe.key) as shards:
        try:
            for vectors in results:
                batch = digests[done : done + len(vectors)]
                shards.add(batch, vectors)
                yield batch, vectors
                done += len(vectors)
                if progress:
                    progress(done, len(digests))
        except WaveformError as error:
            utterance = _utterance(corpus, firsts[done + error.index])
            raise InputError(f"{corpus.name}: {utterance}: {error}") from error.__cause__


def _batches(waveforms: Iterable[Waveform], seconds: float) -> Iterator[list[Waveform]]:
    batch: list[Waveform] = []
    samples = 0
    for waveform in waveforms:
        batch.append(waveform)
        samples += len(waveform)
        if samples >= seconds * SAMPLE_RATE:
            yield batch
            batch, samples = [], 0
    if batch:
        yield batch


def _utterance(corpus: Corpus, row: int) -> str:
    return utterance_name(*corpus.rows.iloc[row][["file", "start", "end"]])
