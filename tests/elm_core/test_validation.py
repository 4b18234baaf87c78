import numpy as np
import pytest
import textbook
from hypothesis import given
from hypothesis import strategies as st

from elm_core import linalg
from elm_core.design import Kernel, Units
from elm_core.folds import Folds, Split, runs
from elm_core.targets import Classes
from elm_core.validation import cross_validate, holdout, inverse, readout

FEW, MANY = [1e-3, 1.0, 100.0], list(np.logspace(-4, 3, 16))
SHAPES = {
    "tall": {"n_features": 8},
    "groups smaller than the layer": {"n_features": 40},
    "wide": {"n_features": 150},
    "rank-deficient": {"n_features": 150, "rank": 10},
}
SIDES = {"units": Units, "kernel": lambda H: Kernel(H @ H.T)}


def fold_kinds(speakers):
    test, dev = speakers == 1, speakers == 2
    halves = [Split(speakers % 2 != side, speakers % 2 == side) for side in range(2)]
    return {
        "each": Folds.by_group(speakers),
        "blocks": Folds.by_group(speakers, speaker_blocks=3),
        "no inner loop": Folds.by_group(speakers, nested=False),
        "two folds": Folds.of_splits(halves, speakers),
        "one test set": Folds.of_splits([Split(~test, test)], speakers, 3),
        "dev": Folds.of_splits([Split(~test, test, dev)], speakers),
    }


def assert_matches_refits(design, H, labels, folds, Cs, balanced=False, pairs=True):
    result = cross_validate(design, labels, folds, Cs, balanced)
    assert not result.failed.any()
    for at in (0, -1):
        predictions, inner = textbook.nested(lambda _: H, labels, folds, Cs[at], balanced, pairs)
        np.testing.assert_array_equal(result.predictions[at], predictions)
        np.testing.assert_allclose(result.inner[at], inner, rtol=1e-12)


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("Cs", [FEW, MANY], ids=["cholesky", "spectral"])
@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_path_equals_refitting(shape, side, Cs, balanced):
    H, labels, speakers = textbook.corpus(1, n_speakers=6, **SHAPES[shape])
    labels[labels == 2] = np.arange(np.sum(labels == 2)) % 3  # unbalanced
    for folds in fold_kinds(speakers).values():
        assert_matches_refits(SIDES[side](H), H, labels, folds, Cs, balanced)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("n_features", [5, 40])
def test_the_path_for_many_rows_equals_refitting(monkeypatch, n_features, side):
    monkeypatch.setattr(readout, "MAX_PAIRED_ROWS", 0)
    H, labels, speakers = textbook.corpus(2, n_speakers=15, per_speaker=6, n_features=n_features)
    for folds in fold_kinds(speakers).values():
        assert_matches_refits(SIDES[side](H), H, labels, folds, MANY[:5], pairs=False)


@given(st.integers(0, 10**6), st.integers(4, 6), st.integers(2, 90), st.sampled_from(list(SIDES)))
def test_classes_that_few_speakers_have_are_never_predicted_unseen(seed, n_speakers, width, side):
    H, labels, speakers = textbook.corpus(seed, n_speakers, per_speaker=6, n_features=width)
    labels[(speakers == 0) & (labels == 0)] = 3
    labels[(speakers <= 1) & (labels == 1)] = 4
    for folds in fold_kinds(speakers).values():
        assert_matches_refits(SIDES[side](H), H, labels, folds, FEW)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-7), (np.float32, 1e-3)])
@pytest.mark.parametrize("Cs", [FEW, MANY], ids=["cholesky", "spectral"])
@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("shape", SHAPES)
def test_raw_scores_equal_refitting(monkeypatch, shape, side, Cs, dtype, tolerance):
    monkeypatch.setattr(inverse, "FLOAT32_ROWS", 0 if dtype == np.float32 else 1000)
    H, labels, speakers = textbook.corpus(3, n_speakers=8, **SHAPES[shape])
    H = H.astype(dtype)
    exact, speakers, T = H.astype(float), np.sort(speakers), Classes.of(labels).encoded()
    design, groups = Units(H) if side == "units" else Kernel(exact @ exact.T), runs(speakers)
    pairs, start = holdout.each_pair(design, T, groups, 2, Cs), groups[-2].start
    alone = holdout.each_alone(design, T, groups[-2:], Cs)
    for at in (0, len(Cs) // 2, -1):
        for held in (6, 7):
            rows = np.flatnonzero(speakers == held)
            for other in range(8):
                fitted = (speakers != held) & (speakers != other)
                expected = exact[rows] @ textbook.ridge(exact[fitted], T[fitted], Cs[at])
                np.testing.assert_allclose(pairs[at, other, rows - start], expected, atol=tolerance)
                if other == held:
                    np.testing.assert_allclose(alone[at, rows - start], expected, atol=tolerance)


@pytest.mark.parametrize("Cs", [[1.0, 1e30], [*MANY, 1e30]], ids=["cholesky", "spectral"])
@pytest.mark.parametrize("side", SIDES)
def test_a_singular_system_fails_alone(side, Cs):
    H, labels, speakers = textbook.corpus(4, n_features=40, rank=5)
    for folds in fold_kinds(speakers).values():
        result = cross_validate(SIDES[side](H), labels, folds, Cs)
        assert result.failed.tolist() == [False] * (len(Cs) - 1) + [True]


@pytest.mark.parametrize(("n_speakers", "n_blocks"), [(12, 12), (13, 5), (65, 5)])
def test_past_a_dozen_speakers_there_are_five_even_blocks(n_speakers, n_blocks):
    speakers = np.repeat(np.arange(n_speakers), 3)
    blocks = Folds.by_group(speakers).blocks
    assert sorted(held for block in blocks for held in block.held) == list(range(n_speakers))
    assert len(blocks) == n_blocks
    assert np.ptp([len(block.held) for block in blocks]) <= 1
    assert len(Folds.by_group(speakers, speaker_blocks="each").blocks) == n_speakers


@pytest.mark.parametrize("side", [1, 64, 65, 333])
def test_a_triangle_is_inverted_by_halves(side):
    X = np.random.default_rng(side).normal(size=(side, 2 * side))
    L = np.linalg.cholesky(X @ X.T)
    np.testing.assert_allclose(linalg.invert_triangle(L.copy("F")), np.linalg.inv(L), atol=1e-12)


def test_stored_scores_keep_the_prediction_where_float16_ties():
    scores = np.array([[0.50001, 0.50002, -np.inf], [1e9, 2e9, 0], [-1, -2, -3]])
    compact = Classes.of(list("abc")).compact(scores)
    assert (compact.dtype, compact.argmax(axis=1).tolist()) == (np.float16, [1, 1, 0])
