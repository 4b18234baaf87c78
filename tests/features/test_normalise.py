import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.preprocessing import StandardScaler

from features.cache import speaker_normalised
from features.normalise import MAX_DEVIATIONS, Scaler, by_speaker


@given(st.integers(0, 1000), st.integers(2, 200), st.sampled_from([1, 7, 5000]))
def test_the_scaler_is_the_textbook_one(seed, n_rows, n_columns):
    random = np.random.default_rng(seed)
    train, test = random.normal(1e3, 5, (2, n_rows, n_columns)).astype(np.float32)
    expected = StandardScaler().fit(train.astype(float)).transform(test.astype(float))
    expected = expected.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
    scaled = Scaler.fit(train).apply(test)
    assert scaled.dtype == np.float32
    varies = np.ptp(train, axis=0) > 0
    np.testing.assert_allclose(scaled[:, varies], expected[:, varies], rtol=1e-5, atol=1e-5)


def test_a_column_that_is_constant_in_training_gives_zero_for_any_row():
    scaler = Scaler.fit(np.array([[0.1, 1], [0.1, 2], [0.1, 3]]))
    assert scaler.apply(np.array([[1e6, 2]])).tolist() == [[0, 0]]


def test_each_speaker_is_standardised_by_their_own_rows():
    X = np.random.default_rng(0).normal(3, 2, (30, 4))
    speakers = np.array(["03", "3", "ann"] * 10)
    normalised = by_speaker(X, speakers)
    for speaker in set(speakers):
        own = X[speakers == speaker]
        expected = (own - own.mean(axis=0)) / own.std(axis=0)
        np.testing.assert_allclose(normalised[speakers == speaker], expected, atol=1e-6)


def test_a_speakers_only_row_gets_the_average_speakers_statistics():
    X = np.array([[0.0], [2], [10], [16], [11]])
    # The means are 1 and 13, and the deviations 1 and 3.
    assert by_speaker(X, list("aabbc"))[:, 0].tolist() == [-1, 1, -1, 1, (11 - 7) / 2]


def test_a_held_out_value_cannot_overflow():
    scaler = Scaler.fit(np.array([[0], [1e-30]], np.float32))
    assert scaler.apply(np.array([[3e38], [-3e38]], np.float32))[:, 0].tolist() == [1e4, -1e4]


def test_the_synthetic_corpus_is_learnable_but_not_trivial(load):
    corpus = load("synthetic")
    speakers, labels = (corpus.rows[column].tolist() for column in ("speaker", "label"))
    assert corpus.synthetic
    assert "synthetic" in corpus.notes[0]
    X = speaker_normalised(corpus, "openear").astype(float)
    model = RidgeClassifier(alpha=1000)
    assert (
        0.6 < cross_val_score(model, X, labels, groups=speakers, cv=LeaveOneGroupOut()).mean() < 1
    )
