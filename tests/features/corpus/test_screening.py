import numpy as np
import pandas as pd
import pytest

from features.errors import InputError

FEATURES = [f"mfcc_{index}" for index in range(10)]
RANDOM = np.random.default_rng(1)
CLASS = np.repeat([0, 1, 2], 20)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(1, 61),
        np.arange(60)[::-1] * 7 + 1000,
        np.cumsum(RANDOM.integers(1, 900, 60)),
        np.r_[np.arange(45), np.arange(15)],
        RANDOM.permutation(60),
        RANDOM.permutation(90)[:60],
        np.arange(60) // 4,
    ],
    ids=["plain", "falling", "gaps", "restarts", "shuffled", "shuffled gaps", "dialogues"],
)
def test_a_counter_is_known_by_its_values(noise, load_rows, values):
    corpus = load_rows(noise.assign(Lfd=values))
    assert corpus.table_columns == FEATURES
    assert "number the rows: Lfd" in " ".join(corpus.notes)
    assert "Lfd" in load_rows(noise.assign(Lfd=values), keep_columns="lfd").table_columns


def test_whole_numbers_that_are_measured_stay_features(noise, load_rows):
    counts = {"pauses": RANDOM.poisson(3, 60), "samples": RANDOM.integers(9000, 90000, 60)}
    assert load_rows(noise.assign(**counts)).table_columns == [*FEATURES, *counts]


def test_well_known_ratings_are_never_features(noise, load_rows):
    rows = noise.assign(EmoAct=RANDOM.random(60), EmoVal=RANDOM.random(60))
    assert load_rows(rows).table_columns == FEATURES
    assert load_rows(rows, targets="arousal").table_columns == FEATURES


def test_another_rating_is_no_feature_for_a_target(noise, load_rows):
    liking = RANDOM.integers(1, 6, 60)
    rows = noise.assign(liking=liking, trust=liking + RANDOM.integers(0, 2, 60))
    with pytest.raises(InputError, match=r"ratings or votes.*'trust'"):
        load_rows(rows, targets="liking")


def test_a_label_file_without_its_audio_is_not_a_feature_table(noise, load_rows):
    numbers = {"Season": RANDOM.integers(1, 9, 60), "Episode": RANDOM.integers(1, 24, 60)}
    rows = noise[["speaker", "label"]].assign(**numbers, duration=RANDOM.random(60))
    with pytest.raises(InputError, match=r"label file without its audio.*`layout: table`"):
        load_rows(rows)
    assert load_rows(rows, layout="table").table_columns == [*numbers, "duration"]
    votes = pd.DataFrame(RANDOM.integers(0, 9, (60, 9)), columns=list("ADFHNSUCO"))
    with pytest.raises(InputError, match="label file without its audio"):
        load_rows(noise[["file", "speaker", "label"]].join(votes))
