import numpy as np
import pytest
import textbook
from sklearn.utils.estimator_checks import parametrize_with_checks

from elm_core import random_layer, ridge
from elm_core.estimators import (
    ELMAutoEncoderClassifier,
    ELMAutoEncoderRegressor,
    ELMClassifier,
    ELMRegressor,
    KernelELMClassifier,
    KernelELMRegressor,
    LinearRidgeClassifier,
    LinearRidgeRegressor,
)


@parametrize_with_checks(
    [
        LinearRidgeClassifier(),
        ELMClassifier(50, C=10),
        ELMAutoEncoderClassifier(40, C=10),
        ELMAutoEncoderClassifier((30, 20), C=10, decoder_C=1),
        KernelELMClassifier(),
        LinearRidgeRegressor(),
        ELMRegressor(50, C=10),
        ELMAutoEncoderRegressor(40, C=10),
        KernelELMRegressor(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weighting", ["none", "balanced"])
@pytest.mark.parametrize("n_hidden", [20, 300])
@pytest.mark.parametrize("n_features", [10, 200])
def test_estimators_equal_the_textbook(n_features, n_hidden, weighting):
    X, labels, speakers = textbook.corpus(0, n_features=n_features)
    train, common = speakers != 0, {"C": 2.0, "weighting": weighting}
    weights = textbook.class_weights(labels[train]) if weighting == "balanced" else None
    layers = (n_hidden, 40)
    for estimator, H in [
        (LinearRidgeClassifier(**common), X),
        (KernelELMClassifier(gamma=0.7, **common), textbook.kernel_units(X, "rbf", 0.7)),
        (
            ELMClassifier(n_hidden, random_state=3, **common),
            textbook.random_layer(X, n_hidden, "tanh", 3),
        ),
        (
            ELMAutoEncoderClassifier(layers, random_state=3, **common),
            textbook.autoencoder(X, train, layers, "tanh", 3),
        ),
        (
            ELMAutoEncoderClassifier(layers, decoder_C=0.1, random_state=3, **common),
            textbook.autoencoder(X, train, layers, "tanh", 3, 0.1),
        ),
    ]:
        expected = H @ textbook.ridge(
            H[train], textbook.targets(labels[train], np.arange(3)), 2, weights
        )
        estimator.fit(X[train], labels[train])
        np.testing.assert_allclose(estimator.decision_function(X), expected, atol=1e-6)


def test_a_layer_too_wide_to_keep_gives_the_same_model(monkeypatch):
    X, labels, _ = textbook.corpus(1)
    estimator = ELMClassifier(900, weighting="balanced", random_state=0)
    kept = estimator.fit(X, labels).decision_function(X)
    monkeypatch.setattr(ridge, "MAX_KEPT_VALUES", 0)
    monkeypatch.setattr(random_layer, "PIECE_VALUES", 0)
    np.testing.assert_allclose(estimator.fit(X, labels).decision_function(X), kept, atol=1e-10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"C": 0}, "C must"),
        ({"C": None}, "C must"),
        ({"n_hidden": (5, 5)}, "n_hidden"),
        ({"n_hidden": 0}, "n_hidden"),
        ({"activation": "x"}, "sigmoid"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        ELMClassifier(**settings).fit(np.eye(4), [0, 1, 0, 1])


@pytest.mark.parametrize("shape", [(-1,), (-1, 1), (-1, 2)])
def test_regressors_equal_the_textbook_on_centred_targets(shape):
    X, _, speakers = textbook.corpus(0, n_features=10)
    train, y = speakers != 0, (40 + X[:, : abs(shape[-1])] ** 2).reshape(shape)
    mean = y[train].mean(axis=0)
    for estimator, H in [
        (LinearRidgeRegressor(C=2), X),
        (
            ELMRegressor(20, C=2, gain=0.3, random_state=3),
            textbook.random_layer(X, 20, "tanh", 3, 0.3),
        ),
        (
            ELMAutoEncoderRegressor(8, C=2, random_state=3),
            textbook.autoencoder(X, train, [8], "tanh", 3),
        ),
        (KernelELMRegressor(C=2, gamma=0.7), textbook.kernel_units(X, "rbf", 0.7)),
    ]:
        expected = mean + H @ textbook.ridge(H[train], y[train] - mean, 2)
        np.testing.assert_allclose(
            estimator.fit(X[train], y[train]).predict(X), expected, atol=1e-5
        )


@pytest.mark.parametrize("condition", [1, 1e2, 1e3, 1e4, 1e5])
def test_the_float32_readout_is_accurate_however_ill_conditioned(condition):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(40, 40)))[0]
    H = (rng.normal(size=(300, 40)) * np.geomspace(1, 1 / condition, 40) @ rotation).astype("f")
    T = textbook.targets(rng.integers(0, 3, 300), np.arange(3))
    expected = H @ textbook.ridge(H.astype(float), T, 1e9)
    np.testing.assert_allclose(H @ ridge.fit_readout(H, T, 1e9), expected, atol=1e-4)
