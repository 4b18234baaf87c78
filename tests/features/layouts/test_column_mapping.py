"""`columns` on a directory takes effect or is refused."""

import itertools

import pandas as pd
import pytest

from features import check


@pytest.fixture(scope="module")
def podcast_directory(tmp_path_factory, write_sound):
    directory = tmp_path_factory.mktemp("podcast")
    rows = pd.DataFrame(itertools.product("123", "AHX"), columns=["SpkrID", "EmoClass"])
    rows["FileName"] = [f"MSP-PODCAST_{index}.wav" for index in rows.index]
    rows = rows.assign(EmoAct=3, EmoVal=3, EmoDom=3, Gender="Male", Split_Set="Train")
    (directory / "Labels").mkdir()
    rows.assign(Tone=[*"AB" * 4, "A"]).to_csv(directory / "Labels" / "labels_consensus.csv")
    for name in rows["FileName"]:
        write_sound(directory / "Audios" / name)
    return directory


@pytest.mark.parametrize(
    ("setting", "expected_status", "message"),
    [
        ("label=tone", 0, "speaker A B total 1 2 1 3"),
        ("label=EmoClass", 0, "speaker anger happiness total"),
        ("speaker=Tone", 0, "6 utterances, 2 speakers"),
        ("label=mood", 2, "`columns.label` is 'mood'"),
        ("start=EmoAct", 2, "`columns.start` is 'EmoAct'"),
    ],
)
def test_msp_podcast_columns(podcast_directory, command, setting, expected_status, message):
    status, output = command(check.main, podcast_directory, f"--set=columns.{setting}")
    assert (status, message in " ".join(output.split())) == (expected_status, True)


def test_layout_without_a_table_refuses_a_column_and_the_hint_works(tmp_path, write_sound, command):
    files = [f"{speaker}a01{code}a.wav" for speaker in ("03", "08") for code in "WT"]
    for file in files:
        write_sound(tmp_path / "wav" / file)
    status, output = command(check.main, tmp_path / "wav", "--set=columns.label=mood")
    assert (status, "`columns.label` is 'mood'" in output) == (2, True)
    pd.DataFrame({"file": files, "mood": ["high", "low"] * 2}).to_csv(tmp_path / "mine.csv")
    settings = ["--set=columns.label=mood", "--set=audio=wav"]
    status, output = command(check.main, tmp_path / "mine.csv", *settings)
    assert (status, "speaker high low total" in " ".join(output.split())) == (0, True)


def test_pattern_field_can_be_the_label(manifest, command):
    settings = ["--set=pattern={speaker}_{label}_{take}.wav", "--set=columns.label=take"]
    status, output = command(check.main, manifest.parent / "wav", *settings)
    assert (status, "speaker 0 1 2 total" in " ".join(output.split())) == (0, True)
