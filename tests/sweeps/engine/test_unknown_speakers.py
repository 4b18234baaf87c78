import numpy as np
import pandas as pd
import pytest

from features.errors import InputError
from sweeps import sweep

RIDGE = {"model": "ridge", "C": [1e-3, 1]}
OFFICIAL = {"column": "split", "train": "train", "dev": "dev", "test": "test"}


@pytest.fixture
def table():
    """12 speakers of 12 rows each: 4 train, 2 are in dev and 6 are tested."""
    random = np.random.default_rng(0)
    speakers, labels = np.divmod(np.arange(144), 12)
    X = random.normal(size=(144, 12)) + random.normal(size=(12, 12))[speakers] + labels[:, None] % 2
    columns = {
        "file": [f"u{row:03}.wav" for row in range(144)],
        "speaker": [f"s{speaker:02}" for speaker in speakers],
        "label": np.array(["a", "b"])[labels % 2],
        "split": np.select([speakers < 4, speakers < 6], ["train", "dev"], "test"),
        "fold": speakers % 3,
    }
    return pd.DataFrame(X).add_prefix("x").assign(**columns)


def run_sweep(tmp_path, table, unknown_rows, folds, name="Unknown", **keys):
    speakers = table["speaker"].mask(table.index.isin(unknown_rows), name)
    table.assign(speaker=speakers).to_csv(tmp_path / "c.csv", index=False)
    return sweep(**{"corpora": tmp_path / "c.csv", "models": RIDGE, "folds": folds, **keys})


def test_unknown_speakers_in_train_and_dev_change_no_interval_or_test(tmp_path, table):
    expected, actual = (
        run_sweep(tmp_path, table, rows, OFFICIAL, models=[RIDGE, "kelm"]).winners["c"]
        for rows in ([], [0, 50])
    )
    assert (actual["speakers"], actual["evaluation"]) == (6, "speaker-independent")
    for key in ("answer", "intervals", "differences"):
        assert actual[key] == expected[key]
    assert "never tested: 2 utterances of unknown speakers" in " ".join(actual["notes"])


@pytest.mark.parametrize("folds", [{"column": "fold"}, {"kind": "stratified", "k": 3}])
def test_cross_validation_trains_on_unknown_speakers_and_never_tests_them(tmp_path, table, folds):
    result = run_sweep(tmp_path, table, [0, 13], folds, name="")
    assert set(table["file"]) - set(result.predictions["file"]) == {"u000.wav", "u013.wav"}
    assert (result.winners["c"]["speakers"], result.winners["c"]["normalisation"]) == (12, "train")
    table.loc[0, "x0"] += 5
    changed = run_sweep(tmp_path, table, [0, 13], folds, name="")
    assert not np.allclose(changed.predictions["score_a"], result.predictions["score_a"])


def test_inner_loop_does_not_hold_out_unknown_speakers_as_one_speaker(tmp_path, table):
    """One known training speaker leaves nobody to hold out, and so no nested estimate."""
    table, folds = table.iloc[54:], {"column": "split", "test": "test"}
    assert run_sweep(tmp_path, table, [], folds).winners["c"]["nested"] is not None
    assert run_sweep(tmp_path, table, range(54, 60), folds).winners["c"]["nested"] is None


@pytest.mark.parametrize(("unknown_rows", "group_count"), [([143], 7), (range(72), 6)])
def test_unknown_test_speaker_or_training_set_is_not_reported_as_independent(
    tmp_path, table, unknown_rows, group_count
):
    winner = run_sweep(tmp_path, table, unknown_rows, OFFICIAL).winners["c"]
    assert (winner["utterances"], winner["speakers"]) == (72, group_count)
    assert winner["evaluation"] != "speaker-independent"


def test_unknown_speakers_are_not_scaled_as_one_speaker(tmp_path, table):
    with pytest.raises(InputError, match="the speaker of 2 utterances is unknown"):
        run_sweep(tmp_path, table, [0, 13], OFFICIAL, normalisation="speaker")
    table.loc[table["split"] == "test", "label"] = ""
    with pytest.raises(InputError, match="the speaker of 72 utterances is unknown"):
        run_sweep(tmp_path, table, range(72, 144), OFFICIAL, normalisation="speaker")


def test_unknown_training_speaker_keeps_the_speakers_of_a_test_corpus(tmp_path, table):
    table.loc[0, "speaker"] = "Unknown"
    corpora = {"a": tmp_path / "a.csv", "b": tmp_path / "b.csv"}
    table[:72].to_csv(corpora["a"], index=False)
    table[72:].to_csv(corpora["b"], index=False)
    result = sweep(corpora=corpora, models=RIDGE, folds={"kind": "cross-corpus", "test": "b"})
    assert result.winners["a-to-b"]["speakers"] == 6


def test_arrays_may_have_an_unknown_training_speaker(table):
    table.loc[0, "speaker"] = "Unknown"
    data = {"X": table.filter(regex="^x"), "labels": table["label"], "speakers": table["speaker"]}
    result = sweep(
        **data, columns=table[["split"]], folds=OFFICIAL, models=RIDGE, learning_curve=[2]
    )
    assert result.winners["data"]["speakers"] == 6
    assert result.analyses["learning_curve"]["speakers"].max() == 6
    assert "with one utterance" not in " ".join(result.winners["data"]["notes"])
    with pytest.raises(InputError, match="may be anyone"):
        sweep(**data, models=RIDGE)
