"""Learned representations of a corpus: each part is fitted once per fold, and cached."""

import hashlib
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.corpus import Corpus
from features.files import cache_folder, content_key, load_array, save_arrays
from features.parallel import Mapper, Progress, local_mapper
from features.recipes import recipe_for
from features.recipes.degraded import Condition
from features.recipes.learned import Training
from features.recipes.learned.front_end import front_end_rows
from features.recipes.learned.segments import Floats, Utterance, is09_segments
from features.recipes.learned.systems import (
    SEGMENT_WIDTHS,
    needs_is09,
    outputs,
    settings_of,
    with_inputs,
)
from features.recipes.torch_runtime import TORCH_BYTES, require_torch

FORMAT = 1
UTTERANCES_PER_TASK = 64
# Core seconds to train one fold's networks, for each utterance of the corpus.
TRAINING_SECONDS = 0.7
# The CNN with its gradients, its optimiser's state and a batch's activations.
NETWORK_BYTES = 700_000_000
# Per sample of audio, a task holds the waveform as it arrived and unpacked (8 bytes), and for
# each segment 384 inputs and up to twice 1054 features in float32 (25 bytes).
BYTES_PER_SAMPLE = 33

Mask = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]


def learned_key(corpus: Corpus, name: str, training: Training, seed: int) -> str:
    """A hash of all that `fold_matrices` depends on, apart from the folds."""
    require_torch(name)
    whole = _Fold(corpus, np.ones(len(corpus.rows), bool), training, seed)
    return content_key([whole.key(part) for part in outputs(name)])


def trained_key(
    corpus: Corpus, name: str, train_masks: Sequence[Mask], training: Training, seed: int
) -> str | None:
    """A hash of the rows that `fold_matrices` gives, or None while a fold is untrained.

    The same settings train other networks on other hardware, so stored scores need this as well.
    """
    digest = hashlib.sha256()
    for mask in train_masks:
        for part in outputs(name):
            rows = load_array(_Fold(corpus, mask, training, seed).path(part), "rows")
            if rows is None:
                return None
            digest.update(rows.tobytes())
    return digest.hexdigest()[:32]


def learned_groups(name: str, n_classes: int) -> list[str]:
    """For each column, the part that it comes from."""
    return [part for part in outputs(name) for _ in range(learned_width(part, n_classes))]


def learned_width(name: str, n_classes: int) -> int:
    return sum(SEGMENT_WIDTHS.get(part, n_classes) for part in outputs(name))


def missing_folds(
    corpus: Corpus, names: Sequence[str], train_masks: Sequence[Mask], training: Training, seed: int
) -> int:
    """In how many folds a network has yet to be trained."""
    return sum(bool(_Fold(corpus, mask, training, seed).missing(names)) for mask in train_masks)


def fold_matrices(
    corpus: Corpus,
    names: Sequence[str],
    train_masks: Sequence[Mask],
    training: Training,
    seed: int,
    mapper: Mapper = local_mapper,
    progress: Progress | None = None,
) -> dict[str, list[Floats]]:
    """For each name and fold, the rows of all utterances, from parts fitted on the mask's alone.

    A BLSTM's columns are class scores, in the order of the sorted labels. Progress counts folds.
    """
    folds = [_Fold(corpus, mask, training, seed) for mask in train_masks]
    _complete(folds, names, mapper, progress)
    return {
        name: [np.hstack([fold.rows(part) for part in outputs(name)]) for fold in folds]
        for name in names
    }


def fit_front_end(
    corpus: Corpus,
    name: str,
    train: Mask,
    training: Training,
    seed: int,
    mapper: Mapper = local_mapper,
) -> tuple[Arrays, Floats]:
    """Fit on the `train` rows: the arrays for `front_end.front_end_rows`, and all rows' vectors."""
    (rows,) = fold_matrices(corpus, [name], [train], training, seed, mapper)[name]
    return _Fold(corpus, train, training, seed).front_end(name), rows


def degraded_rows(
    corpus: Corpus, name: str, train: Mask, training: Training, seed: int, condition: Condition
) -> Floats:
    """A trained fold's held-out utterances, heard under a condition. They are not cached."""
    fold = _Fold(corpus, train, training, seed)
    waveforms = list(map(condition, corpus.waveforms(np.flatnonzero(~train))))
    return front_end_rows(name, fold.front_end(name), waveforms, training, fold.labels()[0])


class _Fold(NamedTuple):
    """A fold's files in the cache: one per part, with its weights and its rows."""

    corpus: Corpus
    train: Mask
    training: Training
    seed: int

    def labels(self) -> tuple[int, NDArray[np.int64]]:
        """The number of classes, and the class of each training utterance."""
        classes, labels = np.unique(self.corpus.rows["label"].to_numpy(str), return_inverse=True)
        return len(classes), labels[self.train].astype(np.int64)

    def key(self, part: str) -> str:
        n_classes, labels = self.labels()
        return content_key(
            [FORMAT, part, settings_of(part, self.training), self.seed],
            recipe_for("is09").key if needs_is09([part]) else None,
            [self.corpus.rows["digest"].tolist(), self.train.tolist(), labels.tolist(), n_classes],
        )

    def path(self, part: str) -> Path:
        return cache_folder() / f"learned-{FORMAT}" / f"{part}-{self.key(part)}.npz"

    def rows(self, part: str) -> Floats:
        with np.load(self.path(part)) as file:
            rows: Floats = file["rows"]
        return rows

    def weights(self, part: str) -> Arrays:
        with np.load(self.path(part)) as file:
            return {key: file[key] for key in file.files if key != "rows"}

    def front_end(self, name: str) -> Arrays:
        return {
            f"{part}:{key}": array
            for part in with_inputs(outputs(name))
            for key, array in self.weights(part).items()
        }

    def missing(self, names: Sequence[str]) -> list[str]:
        needed = with_inputs(part for name in names for part in outputs(name))
        return [part for part in needed if not _is_whole(self.path(part))]


class _Job(NamedTuple):
    """All that a worker needs to fit a fold's missing parts."""

    parts: list[str]
    known: dict[str, Arrays]
    utterances: list[Utterance]
    train: Mask
    n_classes: int
    labels: NDArray[np.int64]
    training: Training
    seed: int


def _complete(
    folds: list[_Fold], names: Sequence[str], mapper: Mapper, progress: Progress | None
) -> None:
    todo = [(fold, parts) for fold in folds if (parts := fold.missing(names))]
    if not todo:
        return
    require_torch(names[0])
    if progress:
        progress(0, len(todo))
    heuristic = any(needs_is09(parts) for _, parts in todo)
    utterances = _utterances(folds[0].corpus, heuristic, mapper)

    def job(fold: _Fold, parts: list[str]) -> _Job:
        known = {part: fold.weights(part) for part in with_inputs(parts) if part not in parts}
        return _Job(parts, known, utterances, fold.train, *fold.labels(), fold.training, fold.seed)

    samples = sum(len(utterance.waveform) for utterance in utterances)
    memory = TORCH_BYTES + NETWORK_BYTES + BYTES_PER_SAMPLE * samples
    results = mapper(_fit, (job(*entry) for entry in todo), gpu=True, memory=memory)
    for done, ((fold, _), fitted) in enumerate(zip(todo, results, strict=True), start=1):
        for part, arrays in fitted.items():
            save_arrays(fold.path(part), **arrays)
        if progress:
            progress(done, len(todo))


def _fit(job: _Job) -> dict[str, Arrays]:
    from features.recipes.learned.parts import Parts

    seen, held_out = (
        Parts([job.utterances[i] for i in np.flatnonzero(mask)], job.n_classes, job.training)
        for mask in (job.train, ~job.train)
    )
    held_out.networks = seen.networks
    for part, weights in job.known.items():
        seen.load(part, weights)
    fitted = {}
    for part in job.parts:
        seen.fit(part, job.labels, job.seed)
        rows = np.empty((len(job.train), learned_width(part, job.n_classes)), np.float32)
        rows[job.train] = seen.rows(part)
        if held_out.utterances:
            rows[~job.train] = held_out.rows(part)
        fitted[part] = {"rows": rows, **seen.weights(part)}
    return fitted


def _utterances(corpus: Corpus, heuristic: bool, mapper: Mapper) -> list[Utterance]:
    waveforms = list(corpus.waveforms())
    if not heuristic:
        return list(map(Utterance, waveforms))
    starts = range(0, len(waveforms), UTTERANCES_PER_TASK)
    batches = mapper(_is09, (waveforms[i : i + UTTERANCES_PER_TASK] for i in starts))
    return list(map(Utterance, waveforms, (matrix for batch in batches for matrix in batch)))


def _is09(waveforms: list[Floats]) -> list[Floats]:
    return list(map(is09_segments, waveforms))


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (FileNotFoundError, zipfile.BadZipFile):
        return False
