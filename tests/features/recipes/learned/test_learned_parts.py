"""Segments, spectrograms, scalers, RBMs and early stopping against plain computations."""

import contextlib

import numpy as np
import pytest
import scipy.signal

torch = pytest.importorskip("torch")

from features.recipes import recipe_for  # noqa: E402
from features.recipes.learned import CnnSchedule, Schedule, Training, networks, rbm  # noqa: E402
from features.recipes.learned.batches import segment_batches, sequence_batches  # noqa: E402
from features.recipes.learned.descent import train, validation_mask  # noqa: E402
from features.recipes.learned.segments import is09_segments, windows  # noqa: E402
from features.recipes.torch_runtime import device, fast_precision  # noqa: E402


def noise(n, seed=0):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, n).astype(np.float32)


@pytest.mark.parametrize(
    ("samples", "count"), [(900, 1), (4240, 1), (4639, 1), (4640, 2), (5040, 3), (16000, 30)]
)
def test_both_kinds_of_feature_see_the_same_segments(samples, count):
    waveform = noise(samples)
    assert windows(waveform).shape == (count, 4240)
    assert is09_segments(waveform).shape == (count, 384)
    assert np.isfinite(is09_segments(waveform)).all()
    start = 400 * (count - 1)
    np.testing.assert_array_equal(windows(waveform)[-1, :900], waveform[start : start + 900])


def test_sliding_is09_follows_one_call_per_segment_without_drift():
    waveform = noise(64000) / 100
    for centre in (20_000, 60_000):
        waveform[centre : centre + 400] = noise(400) * np.hanning(400)
    recipe = recipe_for("is09")
    peak, place = (recipe.names.index(f"pcm_RMSenergy_sma_{f}") for f in ("max", "maxPos"))
    chosen = [44, 45, 46, 47, 144, 145, 146, 147]  # Each has a burst well inside it.
    sliding, separate = is09_segments(waveform)[chosen], recipe.extract(windows(waveform)[chosen])
    np.testing.assert_array_equal(sliding[:, place], separate[:, place])
    np.testing.assert_allclose(sliding[:, peak], separate[:, peak], rtol=1e-5)


def test_spectrogram_is_a_256_point_stft_with_half_overlap():
    segment = noise(4240)
    window = scipy.signal.get_window("hamming", 256)
    frames = [segment[start : start + 256] * window for start in range(0, 4240 - 255, 128)]
    expected = np.log(np.abs(np.fft.rfft(frames)) ** 2 + 1e-8)
    found = networks.log_spectrogram(torch.tensor(segment[None]))[0]
    assert found.shape == (32, 129)
    np.testing.assert_allclose(found, expected, atol=1e-2)


def test_the_cnn_has_the_papers_layers():
    shapes = [tuple(p.shape) for p in networks.Cnn(7, CnnSchedule()).parameters() if p.ndim > 1]
    assert shapes == [(32, 1, 5, 5), (64, 32, 5, 5), (1024, 64 * 5 * 29), (7, 1024)]


def test_scalers_fitted_block_by_block_equal_those_fitted_at_once():
    x = np.column_stack([noise(50) * 1e-5, noise(50, 1) * 300 + 1000, np.full(50, 0.1, "f4")])
    blocks = torch.tensor(x).split(7)
    standard, unit = networks.Affine(3), networks.Affine(3)
    standard.fit_standard(blocks)
    unit.fit_range(blocks)
    varying = x[:, :2]
    for scaler, expected in [
        (standard, (varying - varying.mean(0)) / varying.std(0)),
        (unit, (varying - varying.min(0)) / np.ptp(varying, axis=0)),
    ]:
        np.testing.assert_allclose(scaler(torch.tensor(x))[:, :2], expected, atol=1e-4)
        assert not scaler(torch.tensor(x) + 1)[:, 2].any()


@pytest.mark.parametrize("gaussian", [True, False])
def test_contrastive_divergence_is_the_gradient_of_the_free_energy_gap(gaussian):
    torch.manual_seed(0)
    layer, bias = torch.nn.Linear(5, 3), torch.randn(5, requires_grad=True)
    data = torch.rand(8, 5)
    with torch.no_grad():
        torch.manual_seed(1)
        found = rbm.contrastive_divergence(layer, bias, data, gaussian)
        torch.manual_seed(1)
        recalled = torch.bernoulli(layer(data).sigmoid()) @ layer.weight + bias

    def free_energy(v):
        own = (v - bias).square().sum(1) / 2 if gaussian else -v @ bias
        return (own - torch.nn.functional.softplus(layer(v)).sum(1)).mean()

    gap = free_energy(data) - free_energy(recalled if gaussian else recalled.sigmoid())
    expected = torch.autograd.grad(gap, [layer.weight, layer.bias, bias])
    torch.testing.assert_close(found, expected)


def test_pretraining_finds_the_direction_in_which_the_data_varies():
    torch.manual_seed(0)
    layers = [torch.nn.Linear(10, 4), torch.nn.Linear(4, 2)]
    upper = layers[1].weight.detach().clone()
    direction = torch.randn(10).sign()
    rbm.pretrain(layers, lambda: (torch.randn(32, 1).sign() * direction for _ in range(300)))
    alignment = torch.cosine_similarity(layers[0].weight, direction[None]).abs()
    assert alignment.min() > 0.9
    assert (layers[1].weight - upper).abs().max() > 0.5


def test_batches_balance_classes_and_never_mix_utterances():
    labels = np.array([0] * 9 + [1])
    utterances = [np.column_stack([np.full(3 * i + 1, i), np.arange(3 * i + 1)]) for i in range(10)]
    schedule, rng = Schedule(draws=2000, batch=50), np.random.default_rng(0)
    inputs, targets = map(
        torch.cat, zip(*segment_batches(utterances, labels, schedule, rng), strict=True)
    )
    np.testing.assert_array_equal(labels[inputs[:, 0]], targets)
    assert 0.45 < targets.float().mean() < 0.55
    for inputs, targets in sequence_batches(utterances, labels, schedule, rng, stride=4):
        assert (labels[inputs[:, :, 0].numpy()] == targets[:, None].numpy()).all()
        assert (inputs[:, :, 1].diff() == 4).all()


def test_validation_takes_a_share_of_each_class_but_never_its_last_utterance():
    labels = np.repeat([0, 1, 2], [20, 10, 1])
    mask = validation_mask(labels, 0.2, np.random.default_rng(0))
    assert np.bincount(labels[mask], minlength=3).tolist() == [4, 2, 0]


def test_early_stopping_returns_to_the_best_epoch():
    labels = np.array([0, 1] * 4)
    aside = validation_mask(labels, 0.25, np.random.default_rng(0))
    # The utterances set aside contradict the rest, so the first epoch is the best.
    utterances = [
        np.eye(2, dtype="f4")[[label ^ flip]] for label, flip in zip(labels, aside, strict=True)
    ]
    torch.manual_seed(0)
    network, weights = torch.nn.Linear(2, 2), []

    def sampler(*arguments):
        weights.append(network.weight.detach().clone())
        return segment_batches(*arguments)

    schedule = Schedule(epochs=20, draws=64, batch=16, learning_rate=0.1)
    train(network, utterances, labels, sampler, schedule, Training(validation=0.25, patience=2), 0)
    _validation, _untrained, after_first, after_second = weights
    assert torch.equal(network.weight, after_first) and not torch.equal(after_first, after_second)


@pytest.mark.parametrize("shape", [(3, 14, 62), (1, 5, 5), (2, 8, 11)])
def test_the_fourier_convolution_and_its_gradients_equal_the_plain_one(shape):
    torch.manual_seed(0)
    n, height, width = shape
    layer = networks.FourierConv2d(4, 6, 5).double()
    images = torch.randn(n, 4, height, width, dtype=torch.float64, requires_grad=True)
    ours, plain = layer(images), torch.nn.functional.conv2d(images, layer.weight)
    torch.testing.assert_close(ours, plain)
    slope = torch.randn_like(plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(output, (images, layer.weight), slope) for output in (ours, plain))
    )


def test_the_blstm_keeps_its_gradients_under_autocast():
    torch.manual_seed(0)
    network, sequences = networks.Blstm(30, 4).to(device()).train(), torch.rand(8, 40, 30)
    network.head.eval()
    types = []
    network.lstm.register_forward_hook(lambda _, __, output: types.append(output[0].dtype))

    def gradient(context):
        network.zero_grad()
        with context:
            scores = network(sequences.to(device()))
        (1e-6 * scores.float().square().mean()).backward()  # Too small for float16.
        return torch.cat([weight.grad.ravel() for weight in network.lstm.parameters()])

    exact, fast = gradient(contextlib.nullcontext()), gradient(fast_precision())
    assert torch.float16 not in types
    assert (fast - exact).norm() < 0.03 * exact.norm()
