"""Other readings of the 2017 paper's best model: tanh, C = 100, n_h = 4100, on EMO-DB.

    python benchmarks/gluege_readings.py PATH_TO_EMODB

Each reading changes one thing. This prints the table in docs/gluege2017.md. It looks at test
scores, so it is a search for an explanation and never a way to choose defaults.
"""

import sys
import time
from dataclasses import dataclass

import numpy as np

from elm_core.autoencoder.rotation import rotate
from elm_core.targets import Classes
from features.cache import raw_features
from features.corpus.source import CorpusSource
from features.loading import load_corpus
from features.normalise import Scaler, by_speaker

WIDTH, SEEDS = 4100, 3


@dataclass(frozen=True)
class Reading:
    inputs: str = "speaker"
    bias: float = 0.1
    keep_bias: bool = False
    linear_encoder: bool = False
    decoder: str = "procrustes"
    output: str = "tanh"
    penalty: float = 1 / 100
    intercept: bool = False
    off_target: float = -1
    sees_test_rows: bool = False
    per_class: bool = False
    mixed_speakers: bool = False


READINGS = {
    "Our reading": Reading(),
    "No bias": Reading(bias=0),
    "Bias uniform on (-1, 1)": Reading(bias=1),
    "That bias kept in the trained layer": Reading(bias=1, keep_bias=True),
    "Min-max to [0, 1] after speaker normalisation": Reading(inputs="0..1"),
    "Min-max to [-1, 1] after speaker normalisation": Reading(inputs="-1..1"),
    "Utterances scaled to unit length": Reading(inputs="unit"),
    "Corpus scaled first, then only speakers' means removed": Reading(inputs="centred"),
    "Training-set scaling, no speaker normalisation": Reading(inputs="train"),
    "No activation in the encoder": Reading(linear_encoder=True),
    "No activation after the trained layer": Reading(output="linear"),
    "Trained layer's input to tanh scaled into [-1, 1]": Reading(output="scaled"),
    "A random ELM layer on top of the trained one": Reading(output="random"),
    "Ridge decoder, then orthogonalised": Reading(decoder="ridge"),
    "Targets 0 and 1": Reading(off_target=0),
    "An intercept in the read-out": Reading(intercept=True),
    "Penalty C in place of 1/C": Reading(penalty=100),
    "One auto-encoder per class, least reconstruction error": Reading(per_class=True),
    "Auto-encoder also sees the test speaker, unlabelled": Reading(sees_test_rows=True),
    "Ten random folds (speaker-dependent)": Reading(mixed_speakers=True),
}


def scaled(kind, raw, normalised, speakers, train):
    if kind in ("0..1", "-1..1"):
        low, span = normalised[train].min(axis=0), np.ptp(normalised[train], axis=0)
        unit = (normalised - low) / np.where(span > 0, span, 1)
        return unit if kind == "0..1" else 2 * unit - 1
    if kind == "unit":
        return normalised / np.linalg.norm(normalised, axis=1, keepdims=True)
    if kind == "speaker":
        return normalised
    X = Scaler.fit(raw[train]).apply(raw)
    if kind == "centred":
        for speaker in np.unique(speakers):
            X[speakers == speaker] -= X[speakers == speaker].mean(axis=0)
    return X


def ridge(kernel, train, targets, penalty):
    """Fitted values for all rows, by the paper's equation 7."""
    system = kernel[np.ix_(train, train)] + penalty * np.eye(train.sum())
    return kernel[:, train] @ np.linalg.solve(system, targets[train])


def nonzero_eigenpairs(symmetric):
    values, vectors = np.linalg.eigh(symmetric)
    kept = values > 1e-12 * values[-1]
    return values[kept], vectors[:, kept]


def layer_kernel(reading, gram, H, bias, train, seed):
    """The inner products of the trained layer's outputs."""
    values, vectors = nonzero_eigenpairs(gram[np.ix_(train, train)])
    Y = gram[:, train] @ vectors / np.sqrt(values)
    target = Y[train]
    if reading.decoder == "ridge":
        system = H[train] @ H[train].T + reading.penalty * np.eye(train.sum())
        target = np.linalg.solve(system, target)
    S = target.T @ H[train]
    values, vectors = nonzero_eigenpairs(S @ S.T)
    Z = ((Y @ (vectors / np.sqrt(values)) @ vectors.T) @ S + reading.keep_bias * bias).astype("f4")
    if reading.output == "scaled":
        Z /= np.abs(Z[train]).max()
    if reading.output != "linear":
        Z = np.tanh(Z)
    if reading.output == "random":
        Z = np.tanh(Z @ (np.random.default_rng(seed).random((WIDTH, WIDTH), "f4") - 0.5))
    Z = Z.astype(float)
    return Z @ Z.T + reading.intercept * 1e4


def fold_scores(reading, raw, normalised, speakers, y, seed):
    random = np.random.default_rng(seed)
    bias = reading.bias * random.uniform(-1, 1, WIDTH)
    folds = random.permutation(len(y)) % 10 if reading.mixed_speakers else speakers
    targets = np.where(np.eye(y.max() + 1)[y], 1, reading.off_target)
    predictions, last = np.empty_like(y), None
    for fold in np.unique(folds):
        train = folds != fold
        X = scaled(reading.inputs, raw, normalised, speakers, train)
        if X is not last:
            last, precise = X, X.astype(float)
            gram, H = precise @ precise.T, rotate(X, WIDTH, (seed, 0, 1))[:, :WIDTH] + bias
            H = H if reading.linear_encoder else np.tanh(H)
        if reading.per_class:
            scores = np.empty(targets.shape)
            for label in range(targets.shape[1]):
                own = train & (y == label)
                kernel = layer_kernel(reading, gram, H, bias, own, seed)
                error = np.eye(len(y)) - ridge(kernel, own, np.eye(len(y)), reading.penalty)
                scores[:, label] = -np.sum(error @ gram * error, axis=1)
        else:
            kernel = layer_kernel(reading, gram, H, bias, train | reading.sees_test_rows, seed)
            scores = ridge(kernel, train, targets, reading.penalty)
        predictions[~train] = scores[~train].argmax(axis=1)
    target = Classes.of(y)
    tallies = target.tally(np.eye(targets.shape[1])[predictions], folds)
    return 100 * target.measures(tallies)[:, :2], 100 * target.measures(tallies.sum(axis=0))[:2]


def main(path):
    corpus = load_corpus("emodb", CorpusSource(path=path, subset="natural"))
    speakers, y = (np.unique(corpus.rows[c], return_inverse=True)[1] for c in ("speaker", "label"))
    raw = raw_features(corpus, "openear")
    data = raw, by_speaker(raw, speakers), speakers, y
    start = time.process_time()

    def show(name, scores):
        print(f"| {name} | {scores[0]:.1f} | {scores[1]:.1f} |", flush=True)

    for name, reading in READINGS.items():
        show(name, np.mean([fold_scores(reading, *data, s)[0] for s in range(SEEDS)], axis=(0, 1)))
    runs, pooled = map(
        np.array, zip(*(fold_scores(Reading(), *data, s) for s in range(10)), strict=True)
    )
    show("Ten repeats, mean", runs.mean(axis=(0, 1)))
    show("Ten repeats, pooled over utterances", pooled.mean(axis=0))
    show("The best of ten repeats", runs.mean(axis=1).max(axis=0))
    show("The best of ten repeats for each speaker", runs.max(axis=0).mean(axis=0))
    print(f"{time.process_time() - start:.0f} core-seconds")


if __name__ == "__main__":
    main(sys.argv[1])
