import json
import os
import resource
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

from elm_core.families import Estimator, NotSavable
from elm_core.targets import Classes, Ratings, Rescaling
from features.errors import InputError
from features.normalise import Scaler, by_speaker
from sweeps.model import SkippedWarning, SpeakerWarning, calibration, load_model
from sweeps.model.files import saved_key
from tests.sweeps.model.saving import (
    CLASSES,
    LABELS,
    SPEAKERS,
    TARGET,
    member,
    of_recipe,
    of_table,
    save,
    scores,
    toy_table,
)

FOREST = "sklearn.ensemble.RandomForestClassifier"
AUTO_ENCODER = {"model": "elm-ae", "activation": "tanh", "C": 1.0}


def plain_scores(chosen, X, target=TARGET):
    return chosen.family.fit(X, target, chosen.config.params, 3).scores(X)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "ridge"},
        {"model": "elm", "activation": "relu", "C": 0.1, "widths": (700,), "weighting": "balanced"},
        {**AUTO_ENCODER, "widths": (1000, 15)},
        {**AUTO_ENCODER, "widths": (30,), "decoder": "ridge", "decoder_C": 1.0},
        {"model": "kelm", "kernel": "rbf", "gamma": 0.5, "C": 1.0},
        {"model": "svm", "C": 1.0},
        {"model": "majority"},
        {"model": FOREST, "family": Estimator(FOREST, FOREST), "n_estimators": 5},
    ],
    ids=lambda settings: settings["model"],
)
def test_each_variant_of_each_family_scores_as_its_fit_does(tmp_path, settings):
    frame = toy_table(600)
    chosen, X = member(of_table(frame), **settings), frame.to_numpy()
    model = save(tmp_path / "m", [chosen])
    cases = [(Scaler.fit(X).apply(X), None), (by_speaker(X, SPEAKERS), SPEAKERS)]
    for scaled, speakers in cases[: 1 if settings["model"] == "majority" else 2]:
        result, expected = (
            model.predict_features(frame.iloc[:, ::-1], speakers),
            plain_scores(chosen, scaled),
        )
        np.testing.assert_allclose(scores(result), expected, atol=2e-4)
        assert result["label"].tolist() == [LABELS[best] for best in expected.argmax(axis=1)]
    alone = pd.concat([model.predict_features(frame.iloc[[row]]) for row in range(5)])
    pd.testing.assert_frame_equal(alone, model.predict_features(frame)[:5], check_exact=True)


def test_an_ensemble_is_the_mean_of_members_with_their_own_column_weights(tmp_path, frame):
    weights, X = np.linspace(0.2, 2, 20), frame.to_numpy()
    first = member(of_table(frame))
    second = member(of_table(frame, weights), "kelm", kernel="rbf", gamma=0.5, C=1.0)
    scaled = Scaler.fit(X).apply(X)
    expected = (plain_scores(first, scaled) + plain_scores(second, scaled * weights)) / 2
    result = save(tmp_path / "m", [first, second]).predict_features(frame)
    np.testing.assert_allclose(scores(result), expected, atol=2e-4)


def test_wide_auto_encoders_are_stored_as_the_training_rows_and_a_small_matrix(tmp_path):
    frame = toy_table(3000)
    save(tmp_path / "m", [member(of_table(frame), **AUTO_ENCODER, widths=(1000,))])
    needed = 4 * len(frame) * (3000 + 2 * 1000)  # The rows once, and each variant's matrix.
    assert (tmp_path / "m/arrays.npz").stat().st_size < 1.1 * needed
    assert sum(file.is_file() for file in (tmp_path / "m").rglob("*")) == 10


def test_ratings_are_rescaled_and_need_variety_to_be_normalised(tmp_path, frame):
    target = Ratings(["arousal", "valence"], frame[["x0", "x1"]].to_numpy(float) - 48)
    chosen, X = member(of_table(frame)), frame.to_numpy()
    raw = plain_scores(chosen, Scaler.fit(X).apply(X), target)
    gain, offset = np.array([2.0, 3.0]), np.array([1.0, -1.0])
    low, high = np.array([1.0, 2.0]), np.array([9.0, 10.0])
    rescaled = chosen._replace(rescaling=Rescaling(gain, offset, low, high))
    expected = (raw * gain + offset).clip(low, high)
    assert 0 < np.mean(expected == high) < 0.5
    model = save(tmp_path / "m", [rescaled], target, held_out=(np.arange(len(X)), expected))
    result = model.predict_features(frame)
    assert list(result) == ["arousal", "valence", "unusual"]
    np.testing.assert_allclose(result[target.names], expected, atol=1e-4)
    assert set(model.predict_features(frame, SPEAKERS)["variant"]) == {"speaker"}
    with pytest.warns(SpeakerWarning, match="too few of the emotions"):
        model.predict_features(frame[CLASSES == 0], "one")


def test_calibration_finds_the_factor_that_made_the_truth_and_shows_a_wrong_one():
    random = np.random.default_rng(0)
    held_out = random.normal(0, 0.3, (5000, 4))
    truth = (5 * held_out + random.gumbel(size=held_out.shape)).argmax(axis=1)
    assert calibration.fit_sharpness(held_out, truth) == pytest.approx(5, rel=0.05)
    assert calibration.held_out_error(held_out, truth, np.arange(5000) % 7) < 0.03
    assert calibration.calibration_error(calibration.probabilities(held_out, 1), truth) > 0.2
    chances = np.array([[0.95, 0.05], [0.91, 0.09], [0.35, 0.65], [0.35, 0.65]])
    by_hand = (abs(0.95 + 0.91 - 1) + abs(0.65 + 0.65 - 2)) / 4
    assert calibration.calibration_error(chances, np.array([0, 1, 1, 1])) == pytest.approx(by_hand)


def test_probabilities_come_from_the_held_out_scores(tmp_path, frame):
    members, rows = [member(of_table(frame))], np.arange(len(frame))
    guesses = np.random.default_rng(0).normal(size=(len(frame), 4))
    guesses[:48, 0] = -np.inf
    for held_out, low, high in ((TARGET.encoded(), 0.9, 1), (guesses, 0.249, 0.35)):
        model = save(tmp_path / "m", members, held_out=(rows, held_out))
        chances = model.predict_features(frame).filter(regex="^p_").to_numpy()
        np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-3)
        assert low < chances[rows, CLASSES].mean() < high
        assert "calibration error is" in model.description
    assert "p_label" not in save(tmp_path / "m", members).predict_features(frame)


def test_few_or_uniform_recordings_are_not_normalised_by_themselves(tmp_path, frame):
    members = [member(of_table(frame))]
    chosen = (SPEAKERS == "0") | (SPEAKERS == "1") & (CLASSES == 3) | (frame.index >= 236)
    with pytest.warns(SpeakerWarning) as caught:
        result = save(tmp_path / "m", members).predict_features(frame[chosen], SPEAKERS[chosen])
    assert result["variant"].tolist() == ["speaker"] * 48 + ["train"] * 16
    assert result["label"].tolist() == [LABELS[at] for at in CLASSES[chosen]]
    first, second = (str(warning.message) for warning in caught)
    assert "'1': the recordings sound like too few" in first
    assert "'4': fewer than 10" in second
    single = save(tmp_path / "m", {"train": members})
    with pytest.warns(SpeakerWarning, match="no speaker variant"):
        assert set(single.predict_features(frame, "one")["variant"]) == {"train"}


def test_bad_and_unusual_rows_are_named(tmp_path, frame):
    model, holed = (
        save(tmp_path / "m", [member(of_table(frame))]),
        frame.drop(7).reindex(frame.index),
    )
    for call, message in [
        (lambda: model.predict("a.wav"), "swept on a feature table"),
        (lambda: model.predict_features(frame.drop(columns="x3")), "lacks 1 feature: x3"),
        (lambda: model.predict_features(frame.assign(x3="loud")), "must be numbers"),
        (lambda: model.predict_features(frame[[*frame, "x3"]]), "more than one column named x3"),
        (lambda: model.predict_features(holed), "7: it has missing"),
        (lambda: model.predict_features(frame, ["a", "b"]), "2 speakers for 240"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    with pytest.warns(SkippedWarning, match="7: it has missing"):
        rest = model.predict_features(holed, skip_bad=True)
    pd.testing.assert_frame_equal(rest, model.predict_features(frame.drop(7)))
    assert not rest["unusual"].any()
    assert model.predict_features(frame + 2)["unusual"].all()
    assert model.predict_features(frame.assign(x3=1000 * frame["x3"]))["unusual"].all()


def test_damaged_and_later_models_are_refused(tmp_path, frame):
    folder = tmp_path / "models" / "toy"
    save(folder, [member(of_table(frame), "elm", activation="tanh", C=0.1, widths=(50,))])
    assert saved_key(folder) == "key"
    with pytest.raises(InputError, match=f"not a saved model. Give {folder}"):
        load_model(tmp_path)

    arrays, seed = dict(np.load(folder / "arrays.npz")), "train0/fitted/seed"
    np.savez(folder / "arrays.npz", **arrays | {seed: arrays[seed] + 1})
    with pytest.raises(InputError, match="does not compute here what it did"):
        load_model(folder).predict_features(frame)

    os.truncate(folder / "arrays.npz", 100)
    assert saved_key(folder) is None
    with pytest.raises(InputError, match=r"arrays\.npz is missing or damaged"):
        load_model(folder)

    (folder / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        load_model(folder)


class Homemade(DummyClassifier):
    pass


def test_a_failed_save_keeps_the_earlier_model_and_a_good_one_the_users_files(tmp_path, frame):
    folder, members = tmp_path / "m", [member(of_table(frame))]
    save(folder, members)
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(NotSavable, match="Homemade"):
        save(folder, [member(of_table(frame), "mine", Estimator("mine", Homemade))], key="later")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (1000, 50_000):  # Writing fails in the arrays, and then in the code.
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(InputError, match=r"Cannot save the model.*Make room"):
                save(folder, members, key="later")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert saved_key(folder) == "key"
    save(folder, members, key="later")
    assert (saved_key(folder), (folder / "notes.txt").read_text()) == ("later", "mine")
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_opening_a_model_imports_nothing_that_its_spec_named(tmp_path, monkeypatch, spoken, files):
    (tmp_path / "named_by_spec.py").write_text(
        "from sklearn.linear_model import RidgeClassifier as Model\n"
        "def levels(waveform):\n    return [waveform.std(), waveform.max()]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    saved, name = of_recipe(spoken, "named_by_spec:levels"), "named_by_spec.Model"
    target, speakers = Classes.of(spoken.rows["label"]), spoken.rows["speaker"]
    save(tmp_path / "m", [member(saved, name, Estimator(name, name))], target, speakers)
    function = sys.modules.pop("named_by_spec").levels

    model = load_model(tmp_path / "m")
    expected = model.predict_features(pd.DataFrame(saved.raw).add_prefix("feature"))
    with pytest.raises(InputError, match="`function`"):
        model.predict(files[0])
    assert "named_by_spec" not in sys.modules
    assert "openSMILE" not in model.description
    result = load_model(tmp_path / "m", function).predict(files)
    pd.testing.assert_frame_equal(result.drop(columns="file"), expected)


def test_variants_may_have_different_features(tmp_path, spoken, files):
    target, speakers = Classes.of(spoken.rows["label"]), spoken.rows["speaker"]
    first, other = (member(of_recipe(spoken, name)) for name in ("is09", "emobase"))
    model = save(tmp_path / "m", {"speaker": [other], "train": [first]}, target, speakers)
    expected = plain_scores(other, by_speaker(other.saved.raw, speakers), target)[:24]
    np.testing.assert_allclose(scores(model.predict(files[:24], "s1")), expected, atol=2e-4)


@pytest.mark.slow
def test_a_learned_front_end_travels_with_its_model(tmp_path, spoken, files):
    pytest.importorskip("torch")
    from features.recipes.learned import Training
    from features.recipes.learned.fitting import fit_front_end
    from features.representation import Saved

    few = replace(spoken, rows=spoken.rows[::6].reset_index(drop=True))
    training = Training(dnn={"epochs": 1, "draws": 64, "batch": 32})
    arrays, X = fit_front_end(few, "dnn", np.ones(len(few.rows), bool), training, 0)
    state = {"learned": "dnn", "training": training.model_dump(mode="json")}
    chosen = member(Saved(state, X, arrays, is_scaled=True))
    target = Classes.of(few.rows["label"])
    model = save(tmp_path / "m", {"train": [chosen]}, target, few.rows["speaker"])
    result = model.predict(files[::6])
    np.testing.assert_allclose(scores(result), plain_scores(chosen, X, target), atol=2e-4)
