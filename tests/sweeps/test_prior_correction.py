"""`prior_correction` through `sweep()` and `load_model`, against refits by its definition."""

import numpy as np
import pandas as pd
import pytest
import textbook
from in_process import feature_table, swept

from features.errors import InputError
from sweeps import sweep
from sweeps.model import load_model

EXPONENTS = [0.5, 1, 0]
LAYERS = {
    "primal": ({"model": "ridge"}, 8, lambda X: X),
    "dual": ({"model": "ridge"}, 200, lambda X: X),
    "subtraction": (
        {"model": "elm", "n_h": 6},
        8,
        lambda X: textbook.random_layer(X, 6, "tanh", 0),
    ),
    "kernel": ({"model": "kelm", "gamma": 1}, 8, lambda X: textbook.kernel_units(X, "rbf")),
}


def make_corpus(feature_count, speaker_count=5, rows_per_speaker=24, priors=(0.6, 0.25, 0.15)):
    rng = np.random.default_rng(0)
    speakers = np.repeat(np.arange(speaker_count), rows_per_speaker)
    labels = rng.choice(len(priors), len(speakers), p=priors)
    means = 1.6 * rng.normal(size=(len(priors), feature_count)) / feature_count**0.35
    X = means[labels] + rng.normal(size=(len(speakers), feature_count))
    return X.astype(np.float32).astype(float), labels, speakers


def scale_features(X, train):
    return (X - X[train].mean(axis=0)) / X[train].std(axis=0)


def refit_predict(H, labels, train, test, C, exponent, is_weighted=False):
    Y = np.eye(labels.max() + 1)[labels[train]]
    q = Y.mean(axis=0)
    if is_weighted:
        u = q ** (1 - exponent) / np.sum(q ** (1 - exponent))
        weights = textbook.class_weights(labels[train])
        return (H[test] @ textbook.ridge(H[train], Y - u, C, weights) + u).argmax(axis=1)
    p = H[test] @ textbook.ridge(H[train], Y - q, C) + q
    return (p / q**exponent).argmax(axis=1)


def get_predictions(result):
    rows = result.predictions
    order = np.argsort(rows["row"].astype(int).to_numpy())
    return rows["prediction"].astype(int).to_numpy()[order]


def run_sweep(X, labels, speakers, **keys):
    keys = {"normalisation": "train", "repeats": 1, **keys}
    return sweep(X=X, labels=labels, speakers=speakers, columns={"row": range(len(X))}, **keys)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("layer", LAYERS)
def test_auto_equals_refits_with_each_folds_best_inner_exponent(layer, is_weighted):
    entry, feature_count, compute_hidden = LAYERS[layer]
    X, labels, speakers = make_corpus(feature_count)
    C = 1 if layer == "kernel" else 0.01
    entry = entry | {"C": C, "weighting": "balanced" if is_weighted else "none"}
    result = run_sweep(X, labels, speakers, models=entry)

    hidden = [compute_hidden(scale_features(X, speakers != speaker)) for speaker in range(5)]
    expected = np.empty_like(labels)
    for speaker in range(5):
        train, inner_scores = speakers != speaker, []
        for exponent in EXPONENTS:
            inner = np.empty_like(labels)
            for other in set(range(5)) - {speaker}:
                rows = train & (speakers != other), speakers == other
                inner[rows[1]] = refit_predict(
                    hidden[other], labels, *rows, C, exponent, is_weighted
                )
            inner_scores.append(round(textbook.scores(labels[train], inner[train])[1], 7))
        best = EXPONENTS[np.argmax(inner_scores)]
        expected[~train] = refit_predict(
            hidden[speaker], labels, train, ~train, C, best, is_weighted
        )
    np.testing.assert_array_equal(get_predictions(result), expected)
    assert result.table["ua_pooled"].tolist() == pytest.approx(
        [textbook.scores(labels, expected)[1]]
    )


@pytest.mark.parametrize("exponent", [0, 0.3, 1])
@pytest.mark.parametrize("speaker_count", [4, 110])  # Beyond 100 speakers, the inner loop refits.
def test_fixed_exponent_equals_refits(exponent, speaker_count):
    X, labels, speakers = make_corpus(8, speaker_count, 330 // speaker_count)
    keys = {"prior_correction": exponent, "speaker_blocks": "each"}
    result = run_sweep(X, labels, speakers, models={"model": "ridge", "C": 0.01}, **keys)
    expected = np.empty_like(labels)
    for train in speakers != np.arange(speaker_count)[:, None]:
        expected[~train] = refit_predict(
            scale_features(X, train), labels, train, ~train, 0.01, exponent
        )
    np.testing.assert_array_equal(get_predictions(result), expected)
    assert result.winners["data"]["prior_exponent"] == exponent


def test_default_has_few_false_alarms_for_a_rare_class():
    X, labels, speakers = make_corpus(60, rows_per_speaker=80, priors=(0.9, 0.1))
    false_alarms = {}
    for setting in ("none", "auto"):
        result = run_sweep(X, labels, speakers, models="ridge", prior_correction=setting)
        false_alarms[setting] = get_predictions(result)[labels == 0].mean()
        assert len(result.table) == 8
    assert false_alarms["auto"] < 0.08 < 0.2 < false_alarms["none"]


def test_class_weights_do_not_favour_the_held_out_speakers_class_on_noise():
    """Holding out a speaker makes that speaker's class the rarest in training."""
    speakers = np.repeat(np.arange(12), 20)
    X = np.random.default_rng(0).normal(size=(240, 30))
    entry = {"model": "kelm", "gamma": 0.01, "C": [1, 100], "weighting": ["none", "balanced"]}
    assert run_sweep(X, speakers % 3, speakers, models=entry).table["ua_pooled"].max() < 0.43


def test_saved_model_and_its_probabilities_use_the_chosen_exponent(tmp_path):
    X, labels, speakers = make_corpus(8, rows_per_speaker=60)
    train = speakers < 4
    path = feature_table(tmp_path / "c.parquet", X[train], speakers[train], labels[train])
    spec = {"corpora": {"c": path}, "models": {"model": "ridge", "C": 0.01}}
    exponent = swept(tmp_path / "out", **spec, normalisation="train").winners["c"]["prior_exponent"]
    model = load_model(tmp_path / "out/models/c")
    predicted = model.predict_features(pd.DataFrame(X[~train]).add_prefix("x"))
    by_exponent = {
        a: refit_predict(scale_features(X, train), labels, train, ~train, 0.01, a)
        for a in EXPONENTS
    }
    for a, expected in by_exponent.items():
        assert (predicted["label"].astype(int) == expected).all() == (a == exponent)
    probabilities = predicted.filter(regex="^p_").to_numpy()
    np.testing.assert_array_equal(probabilities.argmax(axis=1), by_exponent[exponent])
    assert "exponent that each fold" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("value", [2, -0.5, "balanced", True, float("nan")])
def test_invalid_value_is_refused(value):
    with pytest.raises(InputError, match="auto, none or an exponent from 0 to 1"):
        run_sweep(*make_corpus(8), models="ridge", prior_correction=value)
