import numpy as np
import pytest
import textbook

from elm_core import linalg
from elm_core.autoencoder import AutoEncoder, LayerInput, polar_update
from elm_core.autoencoder.rotation import rotate
from elm_core.design import Kernel
from elm_core.random_layer import random_designs, uniform
from features.normalise import by_speaker

ARCHITECTURES = [(5,), (25,), (120,), (260,), (90, 20), (90, 140), (20, 20, 20)]
SHAPES = {
    "tall": {"n_features": 12},
    "wide": {"n_features": 200},
    "rank-deficient wide": {"n_features": 200, "rank": 15},
    "rank-deficient tall": {"n_features": 30, "rank": 15},
}


@pytest.mark.parametrize("decoder_C", [None, 0.1])
@pytest.mark.parametrize("activation", textbook.ACTIVATIONS)
@pytest.mark.parametrize("shape", SHAPES)
def test_autoencoder_equals_the_dense_decomposition(shape, activation, decoder_C):
    X, _, speakers = textbook.corpus(0, **SHAPES[shape])
    train = speakers != 2
    # Deeper sigmoid layers have singular values all the way down to the cut-off.
    architectures = ARCHITECTURES[:4] if activation == "sigmoid" else ARCHITECTURES
    outputs = dict(
        AutoEncoder(activation, 7, decoder_C).outputs(LayerInput(X), train, architectures)
    )
    assert set(outputs) == set(architectures)
    for widths, output in outputs.items():
        expected = textbook.autoencoder(X, train, widths, activation, 7, decoder_C)
        np.testing.assert_allclose(output, expected, atol=1e-5, err_msg=str(widths))


@pytest.mark.parametrize("activation", textbook.ACTIVATIONS)
def test_float32_finds_the_rank_that_speaker_normalisation_leaves(activation):
    X, _, speakers = textbook.corpus(1, n_features=300)
    X, train = by_speaker(X, speakers), speakers != 0
    outputs = AutoEncoder(activation, 0).outputs(LayerInput(X), train, [(20,), (250,), (250, 200)])
    for widths, output in outputs:
        assert output.dtype == np.float32
        expected = textbook.autoencoder(X, train, widths, activation, 0)
        np.testing.assert_allclose(output, expected, atol=1e-3, err_msg=str(widths))


def test_held_out_rows_have_no_effect_on_the_others():
    X, _, speakers = textbook.corpus(2, n_features=200)
    train = speakers != 1
    changed = np.where(train[:, None], X, 5 * X[::-1])
    first, second = (
        dict(AutoEncoder("tanh", 0).outputs(LayerInput(values), train, ARCHITECTURES))
        for values in (X, changed)
    )
    for widths in ARCHITECTURES:
        np.testing.assert_allclose(first[widths][train], second[widths][train], atol=1e-7)


@pytest.mark.parametrize(("n_features", "n_hidden"), [(53, 20), (53, 53), (20, 53), (1, 4)])
def test_the_rotation_is_orthonormal(n_features, n_hidden):
    A = rotate(np.eye(n_features), n_hidden, (0,))
    inner = A.T @ A if n_hidden <= n_features else A @ A.T
    np.testing.assert_allclose(inner, np.eye(len(inner)), atol=1e-12)


def test_the_rotation_spreads_like_a_haar_matrix_and_narrow_ones_are_prefixes():
    A = rotate(np.eye(500), 500, (1,))
    assert np.mean((A * np.sqrt(500)) ** 4) == pytest.approx(3, abs=0.1)
    np.testing.assert_array_equal(rotate(np.eye(500), 30, (1,)), A[:, :30])


@pytest.mark.parametrize("activation", textbook.ACTIVATIONS)
def test_random_designs_equal_layers_drawn_alone(activation):
    X, _, _ = textbook.corpus(3)
    widths = [1, 30, 60, 255, 256, 257, 700]
    seen = []
    for width, design in random_designs(X, widths, activation, 4):
        H = textbook.random_layer(X, width, activation, 4)
        np.testing.assert_allclose(
            design.matrix, H @ H.T if isinstance(design, Kernel) else H, atol=1e-9
        )
        seen.append(width)
    assert seen == widths


def test_weights_are_uniform():
    values = uniform((0, 0), 200_001)
    assert np.abs(np.sort(values) - np.linspace(-0.5, 0.5, len(values))).max() < 0.005


def test_seeds_keep_their_draws_as_saved_models_and_stores_rely_on_them():
    assert (uniform((0, 0), 4) * 2**16 - 0.5).tolist() == [-32161, -9790, -5169, -23793]
    np.testing.assert_allclose(
        rotate(np.eye(4)[:1], 3, (0, 0, 1))[0], [0.549728, -0.520598, 0.46194], atol=1e-6
    )


def test_chunked_products_equal_whole_ones(monkeypatch):
    monkeypatch.setattr(linalg, "CHUNK_VALUES", 1)
    rng = np.random.default_rng(0)
    tall, small = rng.normal(size=(700, 9)).astype(np.float32), rng.normal(size=(9, 2))
    np.testing.assert_allclose(linalg.gram(tall.T), tall.T.astype(float) @ tall, atol=1e-10)
    np.testing.assert_allclose(linalg.product(tall, small), tall @ small, atol=1e-12)


@pytest.mark.parametrize("ratio", [1e-8, 1e-11, 1e-13])
def test_a_short_sum_gives_the_inverse_square_root(ratio):
    weights, shifts = polar_update.inverse_root_terms(7 * ratio, 7)
    x = np.geomspace(7 * ratio, 7, 5000)
    np.testing.assert_allclose((weights / (x[:, None] + shifts)).sum(axis=1), x**-0.5, rtol=5e-8)


def many_small_folds(rank=None):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(240, rank or 300)) / np.arange(1, (rank or 300) + 1) ** 0.5
    return X @ rng.normal(size=(X.shape[1], 300)) / 3, np.sort(np.arange(240) * 7 % 233 // 6)


@pytest.mark.parametrize("activation", textbook.ACTIVATIONS)
@pytest.mark.parametrize("kind", ["full rank", "low rank", "speaker-normalised float32"])
def test_updated_decoders_equal_the_dense_decomposition(kind, activation):
    X, speakers = many_small_folds(rank=60 if kind == "low rank" else None)
    X, atol = (by_speaker(X, speakers), 1e-3) if "float32" in kind else (X, 1e-5)
    layer_input, encoder = LayerInput(X), AutoEncoder(activation, 3)
    for width in (130, 180, 280, 400):
        for train in (speakers != 0, speakers != 20):
            assert (
                layer_input.updated_decoder(width, activation, 3).preactivation(train) is not None
            )
            ((_, output),) = encoder.outputs(layer_input, train, [(width,)], n_folds=39)
            expected = textbook.autoencoder(X, train, (width,), activation, 3)
            np.testing.assert_allclose(output, expected, atol=atol, err_msg=str(width))


def test_a_fold_that_the_update_would_get_wrong_goes_the_plain_way():
    X, speakers = many_small_folds()
    train = speakers != 0
    # Without the first speaker, this direction is faint but still counts.
    faint = np.where(train, 1e-4, 3) * np.random.default_rng(0).normal(size=240)
    X[:, 100], X[:, 101:] = faint, 0
    layer_input = LayerInput(X)
    assert layer_input.updated_decoder(280, "tanh", 0).preactivation(train) is None
    ((_, output),) = AutoEncoder("tanh", 0).outputs(layer_input, train, [(280,)], n_folds=39)
    np.testing.assert_allclose(output, textbook.autoencoder(X, train, (280,), "tanh", 0), atol=1e-3)
