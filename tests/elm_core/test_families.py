import numpy as np
import pytest
import textbook
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC

from elm_core.autoencoder import LayerInput
from elm_core.families import FAMILIES, Job, kelm
from elm_core.folds import Folds
from elm_core.targets import Classes


def clusters(d, n=240, spread=2.0):
    random = np.random.default_rng(0)
    y = random.choice([0, 2, 3], size=n, p=[0.6, 0.3, 0.1])
    X = spread / d**0.5 * random.normal(size=(4, d))[y] + random.normal(size=(n, d))
    return X[::2].astype(np.float32), y[::2], X[1::2].astype(np.float32), y[1::2]


def fitted(model, X, y, **params):
    return FAMILIES[model].fit(X, Classes(list("abcd"), y), params, 0)


def first_settings(family):
    params = {name: axis.default[0] for name, axis in family.axes.items() if name != "decoder_C"}
    return params | ({"widths": (30, 20)[: family.max_layers]} if family.max_layers else {})


def validated(family, X, labels, speakers, params):
    block, target = Folds.by_group(speakers, speaker_blocks=3).blocks[0], Classes.of(labels)
    design, job = {n: v for n, v in params.items() if n != "C"}, Job(block, X.shape[1], 3, True)
    ((_, (held_out,)),) = family.validate(
        LayerInput(X), job, target, [design], [params.get("C")], 0
    )
    return block, held_out


# If one of these changes, so have the family's results: raise its `version`, and then update both.
FIXED_RESULTS = {
    "elm": (1, [50.849856, 348.940712]),
    "elm-ae": (1, [64.548576, 382.436857]),
    "kelm": (1, [24.98795, 126.494801]),
    "ridge": (1, [95.225564, 531.933677]),
    "svm": (1, [154.998824, 820.424616]),
    "gerda": (1, [127108.377619, 595759.05974]),
    "majority": (1, [9.65798, 47.696745]),
    "argmax": (1, [101.189477, 591.458388]),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_gives_the_results_of_its_version(name):
    family = FAMILIES[name]
    if "torch" in family.needs:
        pytest.importorskip("torch")
    X, labels, speakers = textbook.corpus(0, n_speakers=6, n_features=3 if name == "argmax" else 40)
    params = first_settings(family) | ({"C": 0.5} if "C" in family.axes else {})
    _, held_out = validated(family, X, labels, speakers, params)
    found = [
        s.ravel() ** 2 @ (1 + np.sin(np.arange(s.size))) for s in (held_out.alone, held_out.without)
    ]
    version, sums = FIXED_RESULTS[name]
    # Training a network magnifies the rounding of each processor.
    tolerance = 0.02 if "torch" in family.needs else 1e-4
    assert (family.version, found) == (version, pytest.approx(sums, rel=tolerance))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_scores_the_same_after_it_is_stored(name):
    family = FAMILIES[name]
    if "torch" in family.needs:
        pytest.importorskip("torch")
    X, y, X_test, _ = clusters(4)
    model = fitted(name, X, y, **first_settings(family))
    arrays = {key: np.array(value) for key, value in model.arrays().items()}
    assert not any(array.dtype.hasobject for array in arrays.values())
    loaded = family.load(arrays, Classes(list("abcd"), np.empty(0)))
    np.testing.assert_array_equal(loaded.scores(X_test), model.scores(X_test))
    assert name == "argmax" or 1 not in model.scores(X_test).argmax(axis=1)


@pytest.mark.parametrize("name", ["svm", "majority"])
def test_a_baseline_predicts_each_speaker_from_all_the_others(name):
    X, labels, speakers = textbook.corpus(1, n_speakers=9)
    family = FAMILIES[name]
    block, held_out = validated(family, X, labels, speakers, first_settings(family))
    for at, speaker in enumerate(block.held):
        rest = speakers != speaker
        model = family.fit(X[rest], Classes.of(labels[rest]), first_settings(family), 0)
        own = held_out.alone[0, block.positions == at]
        np.testing.assert_allclose(own, model.scores(X[~rest]), atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "polynomial", "cosine"])
def test_kelm_equals_scikit_learns_kernel_ridge(kernel):
    X, y, X_test, _ = (part.astype(float) for part in clusters(12))
    scores = fitted("kelm", X, y.astype(int), kernel=kernel, C=3, gamma=0.7, degree=3).scores(
        X_test
    )
    reference = KernelRidge(12 / 3 if kernel == "linear" else 1 / 3, kernel=kernel, gamma=0.7 / 12)
    expected = reference.fit(X, textbook.targets(y, [0, 2, 3])).predict(X_test)
    np.testing.assert_allclose(scores[:, [0, 2, 3]], expected, atol=1e-9)


def test_kelms_approximation_is_exact_where_the_landmarks_span_the_kernel(monkeypatch):
    X, labels, speakers = textbook.corpus(2, n_speakers=6, n_features=4)
    family, params = FAMILIES["kelm"], {"kernel": "polynomial", "C": 1.0, "gamma": 1.0, "degree": 2}

    def results():
        held_out = validated(family, X, labels, speakers, params)[1]
        return held_out.without, family.fit(X, Classes.of(labels), params, 0).scores(X)

    exact = results()
    assert not family.notes(len(X))
    monkeypatch.setattr(kelm, "MAX_EXACT_ROWS", 10)
    monkeypatch.setattr(kelm, "LANDMARKS", 30)
    for approximate, expected in zip(results(), exact, strict=True):
        np.testing.assert_allclose(approximate, expected, atol=1e-7)
    assert "approximates" in family.notes(len(X))[0]


@pytest.mark.parametrize("d", [8, 300])
@pytest.mark.parametrize("weighting", ["none", "balanced"])
def test_svm_equals_scikit_learns_own_kernels(d, weighting):
    X, y, X_test, _ = clusters(d)
    weights, seen = None if weighting == "none" else weighting, set()
    for C in (0.003, 0.3):
        for params, settings in [
            ({"degree": 1}, {"kernel": "linear", "C": C}),
            ({"kernel": "linear"}, {"kernel": "linear", "C": C}),
            ({"degree": 3}, {"kernel": "poly", "gamma": 1 / d, "coef0": 1, "C": C * d}),
            ({"kernel": "rbf", "gamma": 2}, {"gamma": 2 / d, "C": C}),
        ]:
            scores = fitted("svm", X, y, C=C, weighting=weighting, **params).scores(X_test)
            expected = SVC(class_weight=weights, **settings).fit(X, y).predict(X_test)
            np.testing.assert_array_equal(scores.argmax(axis=1), expected)
            seen.add(expected.tobytes())
    assert len(seen) > 2


def test_majority_is_the_training_parts():
    X = np.zeros((5, 2))
    assert (
        fitted("majority", X, np.array([2, 0, 2, 1, 2])).scores(X[:3]).argmax(1).tolist() == [2] * 3
    )


@pytest.mark.parametrize("name", ["svm", "gerda"])
def test_a_fold_with_one_class_predicts_it(name):
    pytest.importorskip("torch")
    model = fitted(name, np.eye(3), np.ones(3, int), **first_settings(FAMILIES[name]))
    assert model.scores(np.eye(3)).argmax(axis=1).tolist() == [1] * 3


@pytest.mark.parametrize("d", [8, 300])
def test_gerda_learns(d):
    pytest.importorskip("torch")
    X, y, X_test, y_test = clusters(d, spread=5.0)
    assert (fitted("gerda", X, y).scores(X_test).argmax(axis=1) == y_test).mean() > 0.85


def test_gerdas_criterion_and_classifier_are_the_textbook_ones():
    torch = pytest.importorskip("torch")
    from elm_core.families.gerda_network import fisher_criterion

    X, y, X_test, _ = clusters(4)
    y = np.unique(y, return_inverse=True)[1]
    features, members = torch.tensor(X.astype(float)), torch.tensor(np.eye(3)[y])
    means = np.array([X[y == k].mean(axis=0) for k in y])
    ratio = np.linalg.inv(np.cov(X.T)) @ np.cov(means.T)
    assert fisher_criterion(features, members).item() == pytest.approx(ratio.trace(), rel=1e-4)

    model = fitted("gerda", X, y)

    a = model.arrays()

    def outputs(rows):
        first = np.tanh((rows - a["mean"]) @ a["axes"] @ a["weights0"] + a["biases0"])
        return np.tanh(first @ a["weights1"] + a["biases1"]) @ a["weights2"]

    # With equal priors, LDA is the Mahalanobis minimum-distance classifier.
    expected = LinearDiscriminantAnalysis(priors=[1 / 3] * 3).fit(outputs(X), y)
    np.testing.assert_array_equal(model.scores(X_test).argmax(1), expected.predict(outputs(X_test)))
