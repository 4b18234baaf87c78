"""The scores of whole sweeps: exact, reproducible and free of leaks."""

import numpy as np
import pandas as pd
import pytest
import textbook
from in_process import InProcess, feature_table, scored

from elm_core.families import FAMILIES
from elm_core.folds import Folds
from elm_core.targets import Classes
from features.normalise import by_speaker
from sweeps.engine import plan
from sweeps.results.answer import Answer
from sweeps.spec.config import repeat_seed

MODELS = [
    {"model": "elm-ae", "C": [1e-3, 10], "n_h": [10, 90], "layers": [1, 2]},
    {"model": "elm", "C": [1e-3, 10], "n_h": [10, 300], "weighting": ["none", "balanced"]},
    {"model": "elm", "C": [1e-3, 10], "n_h": 300, "gain": 0.1},
    {"model": "kelm", "C": [1e-3, 10], "kernel": ["rbf", "polynomial", "cosine"]},
    {"model": "ridge", "C": [1e-3, 10], "weighting": ["none", "balanced"]},
]


def sweep(folder, X, labels, speakers, executor=None, **spec):
    folder.mkdir(exist_ok=True)
    path = feature_table(folder / "corpus.parquet", X, speakers, labels)
    spec = {"corpora": {"c": path}, "models": MODELS, "repeats": 2, **spec}
    return scored(folder / "out", executor, **spec).corpora[0]


def in_corpus_order(results, *arrays):
    order = [int(file[1:6]) for file in results.files]
    return [array[order] for array in arrays]


def hidden_of(config, X, speakers, normalisation, seed):
    def hidden(train):
        if normalisation == "train":
            scaled = (X - X[train].mean(axis=0)) / X[train].std(axis=0)
        else:
            scaled = by_speaker(X, speakers).astype(float)
        if config.model == "elm":
            gain = config.params.get("gain", 1)
            return textbook.random_layer(scaled, config.n_h, "tanh", seed, gain)
        if config.model == "kelm":
            return textbook.kernel_units(scaled, **config.design.params)
        return textbook.autoencoder(scaled, train, config.widths, "tanh", seed)

    return hidden


def predicted(results, config):
    return results.held_out(config).argmax(axis=-1)


@pytest.mark.parametrize("normalisation", ["speaker", "train"])
@pytest.mark.parametrize(("n_features", "blocks"), [(100, "each"), (100, 3), (12, 3)])
def test_table_and_nested_winner_equal_textbook_refits(tmp_path, normalisation, n_features, blocks):
    data = textbook.corpus(0, n_features=n_features, signal=0.25)
    spec = {"normalisation": normalisation, "speaker_blocks": blocks, "prior_correction": "none"}
    results = sweep(tmp_path, *data, **spec, seed=3)
    X, labels, speakers = in_corpus_order(results, *data)
    folds, inner, predictions = Folds.by_group(speakers, speaker_blocks=blocks), [], []
    for config in results.configs:
        repeats = [
            textbook.nested(
                hidden_of(config, X, speakers, normalisation, repeat_seed(3, repeat)),
                labels,
                folds,
                config.C,
                "weighting" in config.params,
            )
            for repeat in range(2)
        ]
        predictions.append(np.array([guess for guess, _ in repeats]))
        inner.append(np.mean([scores[:, 1] for _, scores in repeats], axis=0))
        by_fold = np.array(
            [
                [textbook.scores(labels[speakers == s], guess[speakers == s]) for s in range(5)]
                for guess in predictions[-1]
            ]
        ).mean(axis=1)
        pooled = np.mean([textbook.scores(labels, guess) for guess in predictions[-1]], axis=0)
        row = results.row(config)
        names = ["wa", "ua", "wa_std", "ua_std", "wa_pooled", "ua_pooled", "f1_pooled"]
        expected = [*by_fold.mean(axis=0)[:2], *by_fold.std(axis=0, ddof=1)[:2], *pooled]
        assert [row[name] for name in names] == pytest.approx(expected, abs=1e-9), config
        np.testing.assert_allclose(results.ledger.inner(config), inner[-1], err_msg=config.label)

    selection, choices = results.select(), np.argmax(np.round(inner, 6), axis=0)
    assert len(set(choices)) > 1
    assert selection.choices == [results.configs[choice] for choice in choices]
    nested = np.array(predictions)[choices[speakers], :, np.arange(len(labels))].T
    np.testing.assert_array_equal(selection.nested_scores.argmax(axis=-1), nested)
    assert selection.best_of_grid["ua_pooled"] == results.table["ua_pooled"].max()


def test_scores_depend_on_neither_workers_nor_row_order_nor_the_rest_of_the_grid(
    tmp_path, monkeypatch
):
    data = textbook.corpus(1, n_features=100, signal=0.25)
    first = sweep(tmp_path / "first", *data).table

    shuffled = tmp_path / "shuffled.parquet"
    pd.read_parquet(tmp_path / "first" / "corpus.parquet").sample(
        frac=1, random_state=0
    ).to_parquet(shuffled)
    wider = [{**model, "C": list(np.logspace(-3, 7, 11))} for model in MODELS]
    wider[0]["n_h"] = wider[1]["n_h"] = [5, 10, 70, 90, 300]
    monkeypatch.setattr(plan, "TASK_SECONDS", (1e-4, 1e-3))
    monkeypatch.setattr(plan, "TRIAL_SECONDS", 1e-3)
    second = scored(
        tmp_path / "out", InProcess(64), corpora={"c": str(shuffled)}, models=wider, repeats=2
    )
    assert len(first.merge(second.corpora[0].table)) == len(first)


def test_a_wider_grid_computes_only_what_is_new(tmp_path):
    data, executor = textbook.corpus(2), InProcess()
    sweep(tmp_path / "grown", *data, models={"model": "elm", "C": 1, "n_h": 20})
    wider = {"models": {"model": "elm", "C": [1, 2], "n_h": [20, 40]}, "repeats": 3}
    grown = sweep(tmp_path / "grown", *data, executor, **wider)
    trials = [trial for trial in executor.trials if trial.arm == "c"]
    assert sum(len(trial.configs) * len(trial.repeats) for trial in trials) == 12 - 2
    fresh = sweep(tmp_path / "fresh", *data, **wider)
    pd.testing.assert_frame_equal(grown.table, fresh.table)
    assert grown.select().nested == fresh.select().nested


@pytest.mark.parametrize("folds", ["loso", {"kind": "stratified", "k": 5}])
@pytest.mark.parametrize("normalisation", ["auto", "train"])
def test_shuffled_labels_score_at_chance(tmp_path, normalisation, folds):
    X, labels, speakers = textbook.corpus(3, per_speaker=60, n_features=400)
    spec = {"normalisation": normalisation, "folds": folds, "repeats": 1}
    assert sweep(tmp_path / "true", X, labels, speakers, **spec).select().nested["ua_pooled"] > 0.9
    shuffled = np.random.default_rng(0).permutation(labels)
    nested = sweep(tmp_path / "shuffled", X, shuffled, speakers, **spec).select().nested
    assert nested["ua_pooled"] == pytest.approx(1 / 3, abs=0.085)  # three standard errors


def assert_no_say(before, after, speaker):
    own = before.speakers == before.speaker_names.index(str(speaker))
    fold, first, second = before.folds[own][0], before.select(), after.select()
    assert first.chosen[fold] == second.chosen[fold]
    labels = [selection.nested_scores.argmax(axis=-1)[:, own] for selection in (first, second)]
    np.testing.assert_array_equal(labels[0][0], labels[1][0])
    for config in set(before.configs) & set(after.configs):
        np.testing.assert_array_equal(*(predicted(r, config)[:, own] for r in (before, after)))
        assert before.ledger.inner(config)[fold] == after.ledger.inner(config)[fold], config


@pytest.mark.parametrize("normalisation", ["auto", "train"])
@pytest.mark.parametrize("blocks", ["each", 3])
def test_a_held_out_speakers_labels_have_no_say(tmp_path, normalisation, blocks):
    X, labels, speakers = textbook.corpus(4, n_speakers=7, n_features=100, signal=0.25)
    changed = np.where(speakers == 2, np.where(labels == 0, 3, 0), labels)
    models = [*MODELS, {"model": "svm", "weighting": "balanced"}, {"model": "majority"}]
    spec = {"normalisation": normalisation, "models": models, "speaker_blocks": blocks}
    before = sweep(tmp_path / "before", X, labels, speakers, **spec)
    after = sweep(tmp_path / "after", X, changed, speakers, **spec)
    assert_no_say(before, after, 2)
    assert before.select().choices != after.select().choices


def test_a_speakers_labels_have_no_say_where_they_tip_auto_for_the_other_folds(tmp_path):
    X, labels, speakers = textbook.corpus(4, n_features=100, signal=0.25)
    changed = np.where(speakers == 2, 3, labels)
    before = sweep(tmp_path / "before", X, labels, speakers, speaker_blocks=3)
    after = sweep(tmp_path / "after", X, changed, speakers, speaker_blocks=3)
    assert "in 4 folds that is over 20%" in after.normalisation_reason
    assert_no_say(before, after, 2)
    scaled = sweep(
        tmp_path / "train", X, changed, speakers, speaker_blocks=3, normalisation="train"
    )
    others, config = after.speakers != 2, after.configs[0]
    np.testing.assert_array_equal(*(r.held_out(config)[:, others] for r in (after, scaled)))


def test_a_few_small_speakers_do_not_cost_the_others_their_own_scaling(tmp_path):
    X, labels, speakers = textbook.corpus(9, n_speakers=10)
    speakers[:5] = [10, 10, 10, 10, 11]
    few = sweep(tmp_path / "few", X, labels, speakers, models="ridge")
    assert few.normalisation == "speaker"
    assert "only 2 speakers" in few.normalisation_reason
    labels = np.arange(len(X)) % 3
    many = sweep(tmp_path / "many", X, labels, np.arange(len(X)) // 3, models="ridge")
    assert (many.normalisation, "too few" in many.normalisation_reason) == ("train", True)


def test_one_file_at_a_time_scores_the_same_choices_under_training_set_scaling(tmp_path):
    data = textbook.corpus(5, signal=0.3)
    results = sweep(
        tmp_path, *data, models={"model": "ridge", "C": [1e-3, 10]}, prior_correction="none"
    )
    X, labels, speakers = in_corpus_order(results, *data)
    guessed = np.empty_like(labels)
    for speaker, config in enumerate(results.select().choices):
        train = speakers != speaker
        scaled = (X - X[train].mean(axis=0)) / X[train].std(axis=0)
        guessed[~train] = textbook.predict(scaled, labels, train, ~train, config.C)
    assert Answer(results).one_file["ua_pooled"] == pytest.approx(
        textbook.scores(labels, guessed)[1]
    )


def test_speakers_with_one_label_each_are_scored_properly_by_default(tmp_path):
    rng = np.random.default_rng(5)
    speakers = np.repeat(np.arange(12), 8)
    labels = speakers % 3
    X = rng.normal(size=(96, 60)) + rng.normal(size=(3, 60))[labels]
    default = sweep(tmp_path / "default", X, labels, speakers, repeats=1)
    assert default.normalisation == "train"
    assert default.select().nested["ua_pooled"] > 0.9
    forced = sweep(tmp_path / "forced", X, labels, speakers, repeats=1, normalisation="speaker")
    assert forced.select().nested["ua_pooled"] < 0.55
    assert "although" in forced.normalisation_reason


def test_a_fit_of_a_configuration_repeats_its_sweep(tmp_path):
    data = textbook.corpus(6, n_features=100, signal=0.25)
    results = sweep(tmp_path, *data, seed=2, prior_correction="none")
    X, labels, speakers = in_corpus_order(results, *data)
    X, train = by_speaker(X, speakers), speakers != 1
    for config in results.configs:
        settings = Classes.of(labels[train]), config.params, repeat_seed(2, 0)
        refitted = FAMILIES[config.model].fit(X[train], *settings).scores(X[~train])
        np.testing.assert_allclose(refitted, results.held_out(config)[0, ~train], 2e-3, 1e-3)


def test_a_singular_decoder_takes_no_other_width_with_it(tmp_path):
    X, labels, speakers = textbook.corpus(7)
    model = {"model": "elm-ae", "C": 1, "n_h": [2, 200], "decoder": "ridge", "decoder_C": 1e30}
    twins = (speakers == 0) & (labels == 0)
    X[twins] = X[twins][0]
    results = sweep(tmp_path, X, labels, speakers, models=model, normalisation="train")
    assert [config.n_h for config in results.configs] == [2]
    assert [config.n_h for config in results.failed] == [200]


@pytest.mark.slow
def test_emodb_shows_the_interpolation_peak_only_without_regularisation(tmp_path, shared):
    corpora = {"emodb": {"path": str(shared / "corpora" / "emodb"), "subset": "natural"}}
    model = {"model": "elm-ae", "C": [1e-3, 100], "n_h": [100, 450, 3000]}
    (results,) = scored(tmp_path, corpora=corpora, models=model, repeats=1).corpora
    wa = results.table.set_index(["C", "n_h"])["wa"]
    assert len(results.files) == 493
    assert wa[100, 450] < 0.6 < 0.75 < min(wa[100, 100], wa[100, 3000])
    assert wa[1e-3, 100] < wa[1e-3, 450] < wa[1e-3, 3000]
    assert results.select().nested["ua_pooled"] > 0.83


@pytest.mark.parametrize("normalisation", ["train", "speaker"])
@pytest.mark.parametrize("n_features", [20, 1500])
@pytest.mark.parametrize("n_speakers", [12, 24])
@pytest.mark.parametrize("one_class_each", [True, False])
def test_no_inner_loop_learns_from_noise(
    tmp_path, normalisation, n_features, n_speakers, one_class_each
):
    speakers = np.arange(240) % n_speakers
    X = np.random.default_rng(0).normal(size=(240, n_features))
    labels = speakers % 3 if one_class_each else np.arange(240) // n_speakers % 3
    models = [{"model": name, "C": 0.01, "n_h": 500} for name in ("elm", "elm-ae")]
    models += [
        {"model": "ridge", "C": [0.01, 100], "weighting": ["none", "balanced"]},
        "kelm",
        {"model": "svm", "C": 1e-3},
    ]
    spec = {"models": models, "normalisation": normalisation, "repeats": 1}
    results = sweep(tmp_path, X, labels, speakers, **spec)
    for config in results.configs:
        # Three standard errors above chance. Below it is right where held-out classes are rarer.
        assert results.ledger.inner(config).mean() < 1 / 3 + 0.09, config
        assert results.ledger.inner(config).mean() > results.scores(config)["ua_pooled"] - 0.15, (
            config
        )


def test_many_small_folds_share_a_decoder_and_equal_textbook_refits(tmp_path):
    data = textbook.corpus(8, n_speakers=30, per_speaker=6, n_features=200, signal=0.25)
    executor, model = InProcess(), {"model": "elm-ae", "C": 0.01, "n_h": [40, 130, 190]}
    spec = {"repeats": 1, "normalisation": "speaker", "speaker_blocks": "each"}
    results = sweep(tmp_path, *data, executor, models=model, prior_correction="none", **spec)
    assert [len(trial.designs) for trial in executor.trials if trial.arm == "c"] == [1, 1, 1]
    X, labels, speakers = in_corpus_order(results, *data)
    for config in results.configs:
        hidden = hidden_of(config, X, speakers, "speaker", repeat_seed(0, 0))
        for speaker in range(0, 30, 3):
            train = speakers != speaker
            expected = textbook.predict(hidden(train), labels, train, ~train, config.C)
            np.testing.assert_array_equal(predicted(results, config)[0, ~train], expected)
