import numpy as np
import pandas as pd
import pytest

from features.errors import InputError
from features.tables.join import vectors_for

FEATURES = [f"mfcc_{index}" for index in range(10)]


@pytest.fixture
def corpus(noise, load_rows):
    return load_rows(noise)


def test_a_users_table_is_joined_by_file(corpus, noise, tmp_path):
    mine = noise.sample(frac=1, random_state=0).replace("wav/", "/old/", regex=True)
    mine[["file", *FEATURES]].assign(n=range(60)).to_parquet(tmp_path / "a.parquet")
    np.savez(tmp_path / "a.npz", X=mine[FEATURES].to_numpy(), files=mine["file"].to_numpy(str))
    for name in ("a.parquet", "a.npz"):
        np.testing.assert_array_equal(vectors_for(corpus, tmp_path / name)[0], corpus.table)
    assert vectors_for(corpus, tmp_path / "a.parquet")[1] == FEATURES


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[1:], "s1_anger_0.wav: it has no row"),
        (lambda rows: pd.concat([rows, rows[:1].assign(mfcc_0=1)]), "it fits mine.csv row 2, "),
        (lambda rows: rows.drop(columns="file"), "does not name its files"),
        (lambda rows: rows.assign(mfcc_0=[None, *rows["mfcc_0"][1:]]), "under mfcc_0"),
        (lambda rows: rows.assign(code=rows["label"].str.len()), "label alone determines code"),
    ],
)
def test_a_users_table_that_does_not_fit_is_refused(corpus, noise, tmp_path, change, message):
    change(noise).to_csv(tmp_path / "mine.csv", index=False)
    with pytest.raises(InputError, match=message):
        vectors_for(corpus, tmp_path / "mine.csv")


def test_segments_never_share_their_files_vector(noise, load_rows, tmp_path):
    noise = noise.assign(file=noise["speaker"], start=np.arange(60) * 2, end=np.arange(60) * 2 + 1)
    corpus, path = load_rows(noise), tmp_path / "mine.csv"
    noise[::-1].to_csv(path, index=False)
    np.testing.assert_array_equal(vectors_for(corpus, path)[0], corpus.table)
    noise.drop_duplicates("file").drop(columns=["start", "end"]).to_csv(path, index=False)
    with pytest.raises(InputError, match="it has no row"):
        vectors_for(corpus, path)
