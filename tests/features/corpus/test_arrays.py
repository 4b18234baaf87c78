import numpy as np
import pandas as pd
import pytest

from features.corpus.arrays import corpus_from_arrays
from features.errors import InputError

X = np.random.default_rng(0).normal(size=(24, 5))
LABELS, SPEAKERS = np.arange(24) % 2, np.arange(24)[::-1] % 3


@pytest.mark.parametrize("labels", [LABELS, LABELS * 1.0, LABELS.tolist(), pd.Categorical(LABELS)])
def test_arrays_keep_their_order(labels):
    corpus = corpus_from_arrays("a", X, labels, SPEAKERS, {"Split": ["x", "y"] * 12})
    np.testing.assert_array_equal(corpus.table, X.astype(np.float32))
    assert corpus.rows["label"].tolist() == list(map(str, LABELS))
    assert corpus.rows["speaker"].tolist() == list(map(str, SPEAKERS))
    assert (corpus.rows["split"][1], corpus.ratings) == ("y", None)
    assert not corpus_from_arrays("a", X, labels).has_speakers


def test_a_data_frame_loses_what_is_no_feature(noise):
    frame = noise.assign(n=np.arange(60), valence=np.arange(60) % 5).sample(frac=1, random_state=0)
    corpus = corpus_from_arrays("a", frame, frame["label"], frame["speaker"])
    assert corpus.table_columns == [f"mfcc_{index}" for index in range(10)]
    assert corpus.rows["file"].tolist() == frame["file"].tolist()
    with pytest.raises(InputError, match="same index in different orders"):
        corpus_from_arrays("a", frame, noise["label"])


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (np.linspace(1, 5, 24), ["rating"]),
        (np.c_[LABELS, SPEAKERS], ["rating_0", "rating_1"]),
        (pd.DataFrame({"age": 20 + SPEAKERS}), ["age"]),
    ],
)
def test_ratings_are_told_from_classes(labels, names):
    ratings = corpus_from_arrays("a", X, labels, SPEAKERS).ratings
    assert list(ratings.columns) == names
    np.testing.assert_array_equal(ratings, np.reshape(np.asarray(labels), (24, -1)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X[0], LABELS), "needs the shape"),
        ((X, LABELS[1:]), "24 rows, but `labels` has 23"),
        ((np.where(X[3, 1] == X, np.nan, X), LABELS), r"row 3: .* under X\[1\]"),
        ((X, [None, *LABELS[1:]]), "row 0: it has no label"),
        ((np.c_[X, LABELS], LABELS), r"determines X\[5\].*out of X"),
        ((X[[1, *range(1, 24)]], LABELS), "same feature vector is under 2 labels"),
        ((X, LABELS, ["ann"] * 24), "only one speaker"),
    ],
)
def test_bad_arrays_are_named(arguments, message):
    with pytest.raises(InputError, match=message) as error:
        corpus_from_arrays("a", *arguments)
    assert "skip_bad" not in str(error.value)
