"""Every learned representation at toy size: what it may depend on, and what is cached."""

import dataclasses
import importlib.util
import pickle

import numpy as np
import pandas as pd
import pytest
import soundfile

from features.audio import decode
from features.corpus import Corpus
from features.errors import InputError
from features.files import cache_folder, save_arrays
from features.recipes.degraded import Noise
from features.recipes.learned import LEARNED_FEATURES, Training
from features.recipes.learned.fitting import (
    degraded_rows,
    fit_front_end,
    fold_matrices,
    learned_key,
    learned_width,
    missing_folds,
    trained_key,
)
from features.recipes.learned.front_end import front_end_rows

pytest.importorskip("torch")

BRIEF = {"epochs": 2, "draws": 8, "batch": 4}
TOY = Training(validation=0.25, cnn=BRIEF, bottleneck=BRIEF, dnn=BRIEF, blstm=BRIEF)
PITCHES = {"high": 5000, "low": 300, "middle": 2000}
LABELS = list(PITCHES) * 4
TRAIN = np.arange(12) < 9


def tone(label, seed, samples=5200):
    """The higher the tone, the louder its noise."""
    rng = np.random.default_rng(seed)
    phase = 2 * np.pi * PITCHES[label] * rng.uniform(0.99, 1.01) * np.arange(samples) / 16000
    return 0.3 * np.sin(phase) + PITCHES[label] / 50_000 * rng.standard_normal(samples)


def corpus_of(folder, waveforms, labels=LABELS):
    files = [f"{index}.wav" for index in range(len(labels))]
    for file, waveform in zip(files, waveforms, strict=True):
        soundfile.write(folder / file, waveform, 16000)
    rows = pd.DataFrame({"file": files, "label": labels, "start": np.nan, "end": np.nan})
    rows["digest"] = [decode(folder / file, np.nan, np.nan).digest() for file in files]
    return Corpus("tones", rows, "folder", folder)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    waveforms = [tone(label, i, 3600 + 300 * i) for i, label in enumerate(LABELS)]
    return corpus_of(tmp_path_factory.mktemp("tones"), waveforms)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ELM_SWEEPS_CACHE", str(tmp_path / "cache"))


class Recorder:
    """A mapper that passes items as a cluster would, and keeps what each fold fitted."""

    def __init__(self, stop_after=None):
        self.fitted, self.stop_after = [], stop_after

    def __call__(self, function, items, gpu=False, memory=0):
        for item in items:
            if gpu and len(self.fitted) == self.stop_after:
                raise KeyboardInterrupt
            result = function(pickle.loads(pickle.dumps(item)))
            if gpu:
                self.fitted.append(result)
            yield result


def test_held_out_utterances_touch_no_weight_scaler_or_training_row(corpus, tmp_path):
    waveforms = list(corpus.waveforms())
    noise = np.random.default_rng(0).uniform(-0.9, 0.9, (3, 9000))
    other = corpus_of(tmp_path, [*waveforms[:9], *noise], [*LABELS[:9], "low", "low", "high"])
    first, second = Recorder(), Recorder()
    matrices = fold_matrices(corpus, LEARNED_FEATURES, [TRAIN], TOY, 0, first)
    changed = fold_matrices(other, LEARNED_FEATURES, [TRAIN], TOY, 0, second)

    assert len(first.fitted[0]) == 6
    for part, arrays in first.fitted[0].items():
        for key in arrays.keys() - {"rows"}:
            np.testing.assert_array_equal(arrays[key], second.fitted[0][part][key], f"{part} {key}")
    for name in LEARNED_FEATURES:
        (a,), (b,) = matrices[name], changed[name]
        assert a.shape == (12, learned_width(name, 3)) and a.dtype == np.float32
        assert np.isfinite(a).all() and np.isfinite(b).all()
        np.testing.assert_array_equal(a[TRAIN], b[TRAIN])
        assert not np.allclose(a[~TRAIN], b[~TRAIN])
        if "blstm" not in name:
            assert a[TRAIN].min() >= 0 and 0.5 < a[TRAIN].max() <= 1 + 1e-6
    fused = np.hstack([matrices["cnn"][0], matrices["bottleneck"][0]])
    np.testing.assert_array_equal(matrices["cnn+bottleneck"][0], fused)


def test_a_training_utterance_does_move_the_weights(corpus, tmp_path):
    other = corpus_of(tmp_path, [tone("high", 99), *corpus.waveforms(range(1, 12))])
    (a,), (b,) = (fold_matrices(c, ["dnn"], [TRAIN], TOY, 0)["dnn"] for c in (corpus, other))
    assert not np.allclose(a[1:], b[1:])


def test_each_system_learns_to_tell_the_tones_apart(corpus):
    longer = {"epochs": 3, "draws": 48, "batch": 8}
    training = Training(cnn=longer, bottleneck=longer, dnn=longer, blstm=longer)
    labels = np.arange(12) % 3
    for name, (rows,) in fold_matrices(corpus, LEARNED_FEATURES, [TRAIN], training, 0).items():
        if "blstm" in name:
            predicted = rows[~TRAIN].argmax(axis=1)
        else:
            distances = np.linalg.norm(rows[~TRAIN, None] - rows[TRAIN], axis=2)
            predicted = labels[distances.argmin(axis=1)]
        assert predicted.tolist() == [0, 1, 2], name


def test_a_later_system_reuses_the_networks_and_gives_what_a_cold_run_gives(corpus, monkeypatch):
    name, mapper = "cnn+bottleneck-blstm", Recorder()
    for names in (["cnn"], ["cnn+bottleneck"], [name], ["bottleneck", name]):
        staged = fold_matrices(corpus, names, [TRAIN], TOY, 0, mapper)
    assert [list(fitted) for fitted in mapper.fitted] == [["cnn"], ["bottleneck"], [name]]
    monkeypatch.setenv("ELM_SWEEPS_CACHE", str(cache_folder() / "another"))
    cold = fold_matrices(corpus, [name], [TRAIN], TOY, 0)
    np.testing.assert_array_equal(staged[name], cold[name])


def test_an_interrupted_run_keeps_its_folds_and_a_damaged_file_is_refitted(corpus):
    arguments = corpus, ["dnn"], [TRAIN, TRAIN[::-1]], TOY, 0
    with pytest.raises(KeyboardInterrupt):
        fold_matrices(*arguments, Recorder(stop_after=1))
    assert missing_folds(*arguments) == 1
    whole = fold_matrices(*arguments)
    assert missing_folds(*arguments) == 0
    path = next(cache_folder().glob("learned-*/*.npz"))
    path.write_bytes(path.read_bytes()[:-100])
    assert missing_folds(*arguments) == 1
    np.testing.assert_array_equal(fold_matrices(*arguments)["dnn"], whole["dnn"])


def test_keys_follow_just_what_a_system_depends_on(corpus):
    def changed(corpus=corpus, seed=0, **settings):
        return {
            name
            for name in LEARNED_FEATURES
            if learned_key(corpus, name, Training(**settings), seed) != before[name]
        }

    before = {name: learned_key(corpus, name, Training(), 0) for name in LEARNED_FEATURES}
    everything = set(LEARNED_FEATURES)
    assert len(set(before.values())) == len(before)
    assert changed(dnn={"epochs": 1}) == {"dnn"}
    assert changed(cnn={"epochs": 1}) == {name for name in everything if "cnn" in name}
    assert changed(blstm={"stride": 1}) == {"cnn-blstm", "cnn+bottleneck-blstm"}
    assert changed(validation=0.1) == everything - {"is09-segments"}
    assert changed(seed=1) == everything
    for column in ("label", "digest"):
        rows = corpus.rows.assign(**{column: corpus.rows[column].to_numpy()[::-1]})
        assert changed(dataclasses.replace(corpus, rows=rows)) == everything


@pytest.mark.parametrize("name", ["is09-segments", "cnn+bottleneck", "cnn-blstm"])
def test_saved_arrays_give_a_lone_recording_its_row(corpus, name, tmp_path):
    arrays, rows = fit_front_end(corpus, name, np.ones(len(corpus.rows), bool), TOY, 0)
    np.savez(tmp_path / "front.npz", **arrays)
    with np.load(tmp_path / "front.npz", allow_pickle=False) as saved:
        alone = front_end_rows(name, saved, list(corpus.waveforms([5])), TOY, 3)
    np.testing.assert_allclose(alone, rows[[5]], atol=1e-5)


def test_a_diverging_network_is_an_error_and_is_not_cached(corpus):
    wild = Training(dnn={**BRIEF, "learning_rate": 1e30})
    with pytest.raises(InputError, match="learning_rate"):
        fold_matrices(corpus, ["dnn"], [TRAIN], wild, 0)
    assert missing_folds(corpus, ["dnn"], [TRAIN], wild, 0) == 1


def test_without_torch_the_error_names_the_extra(corpus, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[torch\]'"):
        learned_key(corpus, "cnn", TOY, 0)


def test_the_trained_key_follows_what_the_networks_gave(corpus):
    settings = [TRAIN], TOY, 0
    assert trained_key(corpus, "dnn", *settings) is None
    fold_matrices(corpus, ["dnn"], *settings)
    key = trained_key(corpus, "dnn", *settings)
    assert key and trained_key(corpus, "dnn", [TRAIN, ~TRAIN], TOY, 0) is None
    (path,) = cache_folder().glob("learned-1/*.npz")
    arrays = dict(np.load(path))
    save_arrays(path, **arrays)
    assert trained_key(corpus, "dnn", *settings) == key
    save_arrays(path, **arrays | {"rows": arrays["rows"] + 0.01})
    assert trained_key(corpus, "dnn", *settings) not in (key, None)


def test_held_out_rows_can_be_heard_under_a_condition(corpus):
    (rows,) = fold_matrices(corpus, ["dnn"], [TRAIN], TOY, 0)["dnn"]
    clean, noisy = (degraded_rows(corpus, "dnn", TRAIN, TOY, 0, c) for c in (np.copy, Noise(0)))
    np.testing.assert_array_equal(clean, rows[~TRAIN])
    assert abs(noisy - clean).max() > 0.01
