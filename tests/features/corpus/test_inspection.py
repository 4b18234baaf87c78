import numpy as np
import pandas as pd
import pytest

from features import check
from features.corpus.source import CorpusSource
from features.errors import InputError
from features.loading import list_corpus, load_corpus


@pytest.fixture
def rows(manifest):
    return pd.read_csv(manifest)


def source_of(rows, manifest, **settings):
    rows.to_csv(manifest, index=False)
    return CorpusSource(path=str(manifest), **settings)


def test_each_way_out_for_a_corpus_without_speakers_works(rows, manifest, command):
    source = source_of(rows.drop(columns="speaker"), manifest)
    with pytest.raises(InputError, match=r"(?s)columns: \{speaker.*pattern.*folds"):
        load_corpus("c", source)
    corpus = load_corpus("c", source, needs_speakers=False)
    assert (corpus.has_speakers, set(corpus.rows["speaker"])) == (False, {""})
    named = load_corpus("c", source.model_copy(update={"pattern": "{speaker}_*.wav"}))
    assert named.rows[["file", "speaker", "label"]].equals(rows)
    status, said = command(check.main, manifest, "--set", "folds=stratified")
    assert (status, "speakers unknown" in said) == (0, True)


def test_unknown_is_not_one_speaker(rows, manifest, load_rows):
    rows = rows.replace({"eve": "Unknown"})
    with pytest.raises(InputError, match=r"(?s)may be anyone.*`exclude_speakers: \['Unknown'\]`"):
        load_rows(rows)
    assert set(load_rows(rows, exclude_speakers=["Unknown"]).rows["speaker"]) == {"ann", "bob"}
    corpus = load_corpus("c", source_of(rows, manifest), needs_speakers=False)
    assert (len(corpus.rows), set(corpus.rows["speaker"])) == (18, {"", "ann", "bob"})


def test_only_the_named_rows_may_lack_their_label(rows, manifest):
    rows["Split"] = ["train"] * 12 + ["Test"] * 6
    rows.loc[12:, "label"] = "?"
    corpus = load_corpus("c", source_of(rows, manifest), unlabelled=("Split", "test"))
    assert corpus.rows["label"].tolist() == [*rows["label"][:12], *[""] * 6]
    rows.loc[0, "label"] = "?"
    with pytest.raises(InputError, match=r"has 1 problem:\n.*row 2.*no label"):
        load_corpus("c", source_of(rows, manifest), unlabelled=("Split", "test"))


def test_rows_to_predict_keep_their_order_and_truth(rows, manifest):
    rows = rows[::-1].assign(arousal=np.arange(18) / 4)
    (manifest.parent / "wav" / "ann_joy_0.wav").unlink()
    corpus = list_corpus("c", source_of(rows, manifest))
    assert (
        corpus.rows[["file", "label"]].to_numpy().tolist()
        == rows[["file", "label"]].to_numpy().tolist()
    )
    rated = list_corpus("c", source_of(rows, manifest, targets=["arousal"]))
    assert rated.ratings["arousal"].tolist() == rows["arousal"].tolist()
    assert list_corpus("c", source_of(rows, manifest, targets=["valence"])).ratings is None
    rows.loc[3, "file"] = ""
    with pytest.raises(InputError, match="it has no file") as error:
        list_corpus("c", source_of(rows, manifest))
    assert "skip_bad" not in str(error.value)


@pytest.mark.parametrize(
    ("lost", "is_advised"), [("ann_joy_0", True), ("*_joy_*", False), ("*_[01]", False)]
)
def test_skipping_is_advised_only_if_the_corpus_survives_it(manifest, load, lost, is_advised):
    for file in manifest.parent.glob(f"wav/{lost}.wav"):
        file.unlink()
    with pytest.raises(InputError, match="missing") as error:
        load(manifest)
    assert ("skip_bad" in str(error.value)) == is_advised


def test_ratings_follow_their_rows(rows, load_rows, command, tmp_path):
    rows = rows.assign(EmoAct=np.arange(18) / 4, Valence=np.arange(18) % 5)
    corpus = load_rows(rows[::-1], targets=["valence", "arousal"])
    assert corpus.ratings.to_dict("list") == {
        "valence": rows["Valence"].tolist(),
        "arousal": rows["EmoAct"].tolist(),
    }
    assert set(corpus.rows["label"]) == {""}
    status, said = command(check.main, tmp_path / "rows.csv", "--set", "targets=valence")
    assert (status, "3 speakers, 1 rating" in said) == (0, True)
    for change, message in [
        (rows.replace({0.25: None}), "row 3, wav/ann_joy_1.wav: it has no rating of arousal"),
        (rows.replace({0.25: "high"}), "its arousal, 'high', is not a number"),
        (rows.assign(EmoAct=1), "Every rating of arousal is the same"),
        (rows.drop(columns="EmoAct"), "no ratings of arousal.*Valence"),
    ]:
        with pytest.raises(InputError, match=message):
            load_rows(change, targets="arousal")


@pytest.mark.parametrize("values", [np.arange(60) % 22 / 4, np.arange(60) % 25])
def test_ratings_do_not_become_classes(noise, load_rows, values):
    rows = noise.drop(columns="label").assign(Emotion=values)
    with pytest.raises(InputError, match=r"like ratings.*`targets: \[Emotion\]`"):
        load_rows(rows)
    assert sorted(load_rows(rows, targets=["Emotion"]).ratings["Emotion"]) == sorted(values)
