import json

import numpy as np
import pandas as pd
import pytest

from features.errors import InputError
from sweeps import sweep


@pytest.fixture
def table():
    """Six speakers of six rows. The last two are tested."""
    speakers, takes = np.divmod(np.arange(36), 6)
    columns = {
        "utt_id": [f"wav/take {row}.wav" for row in range(36)],
        "speaker": [f"0{speaker + 1}" for speaker in speakers],
        "label": np.array(["anger", "joy", "fear"])[takes % 3],
    }
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(36, 12))).add_prefix("x")
    return features.assign(**columns)


def run_sweep(tmp_path, table, format_list, suffix=".txt", listed=None, **settings):
    listed = table if listed is None else listed
    table.to_csv(tmp_path / "c.csv", index=False)
    lists = {}
    for part, rows in listed.groupby(np.where(listed["speaker"] > "04", "test", "train")):
        lists[part] = tmp_path / f"{part}{suffix}"
        lists[part].write_text(format_list(rows))
    corpora = {"c": {"path": tmp_path / "c.csv", "columns": {"file": "utt_id"}, **settings}}
    return sweep(corpora=corpora, folds={"files": [lists]}, models={"model": "ridge", "C": 1})


def format_names(rows):
    return "\r\n".join(rows["utt_id"])


def format_emobox(rows):
    entries = (
        {"wav": f"downloads/{file}", "emo": label[0], "channel": 1}
        for file, label in zip(rows["utt_id"], rows["label"], strict=True)
    )
    return "\n".join(map(json.dumps, entries))


@pytest.mark.parametrize(
    ("suffix", "format_list"),
    [
        (".csv", lambda rows: rows[["utt_id", "label"]].to_csv(index=False)),
        (".csv", lambda rows: rows[["utt_id", "label"]].replace({"joy": "anger"}).to_csv()),
        (".csv", lambda rows: rows["speaker"].drop_duplicates().to_csv(index=False)),
        (".txt", lambda rows: "\n".join(rows["speaker"].str.lstrip("0").unique())),
        (".txt", lambda rows: "\n".join(rows["utt_id"] + " " + rows["label"])),
        (".txt", lambda rows: "\n".join(rows["utt_id"] + "\t" + rows["label"])),
        (".txt", format_names),
        (".lst", lambda rows: "\n".join(rows["utt_id"].str[4:-4])),
        (".json", lambda rows: json.dumps(rows["utt_id"].tolist())),
        (".jsonl", format_emobox),
    ],
)
def test_each_list_format_gives_the_same_fold(tmp_path, table, suffix, format_list):
    result = run_sweep(tmp_path, table, format_list, suffix)
    assert set(result.predictions["file"]) == set(table["utt_id"][24:])
    assert "Fold 1: 24 train, 12 test" in " ".join(result.winners["c"]["notes"])


def test_entry_selects_every_window_of_its_file(tmp_path, table):
    windows = table.assign(utt_id=table["speaker"] + ".wav", start=table.index, end=table.index + 1)
    result = run_sweep(tmp_path, windows, format_names, listed=windows.drop_duplicates("utt_id"))
    assert len(result.predictions) == 12
    with pytest.raises(InputError, match="both files and speakers"):
        swapped = windows.assign(utt_id=windows["utt_id"].to_numpy()[::-1])
        run_sweep(tmp_path, swapped, lambda rows: "\n".join(rows["speaker"].unique()))


@pytest.mark.parametrize("other_name", ["other/take 0.wav", "wav/take 0.wav"])
def test_entry_never_selects_different_files_of_one_name(tmp_path, table, other_name):
    table.loc[1, "utt_id"] = other_name
    with pytest.raises(InputError, match=r"take 0\.wav: it fits 2 utterances of different files"):
        run_sweep(tmp_path, table, lambda rows: format_names(rows[2:]) + "\ntake 0.wav")


def test_utterance_list_with_an_unknown_header_is_not_read_as_speakers(tmp_path, table):
    def format_list(rows):
        return rows.rename(columns={"utt_id": "clip"})[["clip", "speaker"]].to_csv(index=False)

    with pytest.raises(InputError, match="Rename that column to `file`"):
        run_sweep(tmp_path, table, format_list, ".csv")


def test_missing_entries_and_conflicting_labels_are_rejected(tmp_path, table):
    with pytest.raises(InputError, match=r"row 1, downloads/wav/take 0\.wav: it is not there"):
        run_sweep(tmp_path, table[1:], format_emobox, ".jsonl", listed=table)
    with pytest.raises(InputError, match=r"row 1, 01: it is not there"):
        run_sweep(tmp_path, table[6:], lambda rows: "\n".join(rows["speaker"]), listed=table)
    listed = table.assign(label=table["label"].mask(table.index == 6, "joy"))
    with pytest.raises(InputError, match=r"labels:\n.*row 7.*'j' in the list, 'anger' in"):
        run_sweep(tmp_path, table, format_emobox, ".jsonl", listed=listed)


@pytest.mark.parametrize(
    ("column", "count"), [("utt_id", "6 utterances"), ("speaker", "1 speaker")]
)
def test_entries_that_a_setting_excludes_are_noted(tmp_path, table, column, count):
    result = run_sweep(
        tmp_path, table, lambda rows: "\n".join(rows[column]), exclude_speakers=["06"]
    )
    assert len(result.predictions) == 6
    assert f"names {count} that the corpus leaves out" in " ".join(result.winners["c"]["notes"])
