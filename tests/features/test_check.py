"""Bad input, as the user meets it: a message and an exit status."""

import shutil

import numpy as np
import pandas as pd
import pytest

from features import check

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 9644\n"

BAD_AUDIO = {
    "missing": lambda path, write: path.unlink(),
    "truncated": lambda path, write: path.write_bytes(path.read_bytes()[:6000]),
    "empty: the file": lambda path, write: path.write_bytes(b""),
    "empty: it holds": lambda path, write: write(path, np.zeros(0)),
    "silent": lambda path, write: write(path, np.zeros(8000)),
    "too short": lambda path, write: write(path, seconds=0.02),
    "too long": lambda path, write: write(path, seconds=4000, rate=50, hertz=7),
    "non-finite": lambda path, write: write(path, np.r_[np.ones(8000), np.nan], subtype="FLOAT"),
    "its samples reach": lambda path, write: write(path, np.arange(8000.0), subtype="FLOAT"),
    "a Git LFS pointer": lambda path, write: path.write_bytes(LFS_POINTER),
    "truncated, damaged or not audio": lambda path, write: path.write_text("<html>404</html>"),
}


def rewrite(manifest, change):
    change(pd.read_csv(manifest)).to_csv(manifest, index=False)


def test_a_sound_corpus_is_described(manifest, command, write_sound):
    write_sound(manifest.parent / "wav" / "ann_joy_0.wav", rate=44100, seconds=1)
    status, said = command(check.main, manifest)
    assert status == 0
    assert "speaker joy sad total ann 3 3 6" in " ".join(said.split())
    for expected in ("0.30 s to 1.00 s", "16000 Hz (17), 44100 Hz (1)"):
        assert expected in said


def test_all_bad_audio_is_listed_at_once_or_skipped_on_record(manifest, command, write_sound, load):
    files = pd.read_csv(manifest)["file"]
    expected = []
    for index, (reason, spoil) in zip(
        [0, 1, 3, 4, 6, 7, 9, 10, 12, 13, 15], BAD_AUDIO.items(), strict=True
    ):
        spoil(manifest.parent / files[index], write_sound)
        expected.append(f"corpus.csv row {index + 2}, {files[index]}: {reason}")
    for settings, exit_status in [([], 2), (["--set", "skip_bad=true"], 0)]:
        status, said = command(check.main, manifest, *settings)
        assert status == exit_status
        assert [line for line in expected if line not in said] == []
    corpus = load(manifest, skip_bad=True)
    assert (len(corpus.rows), len(corpus.skipped)) == (7, 11)


@pytest.mark.parametrize(("copy", "what"), [("bob_joy_0", "speakers"), ("ann_sad_0", "labels")])
def test_a_recording_that_would_leak_is_an_error_even_when_skipping(manifest, command, copy, what):
    shutil.copy(manifest.parent / "wav" / "ann_joy_0.wav", manifest.parent / "wav" / f"{copy}.wav")
    status, said = command(check.main, manifest, "--set", "skip_bad=true")
    assert status == 2
    for expected in (f"same recording is under 2 {what}", "ann_joy_0.wav", f"{copy}.wav"):
        assert expected in said
    assert command(check.main, manifest, "--set", f"exclude_files=[{copy}.wav]")[0] == 0


@pytest.mark.parametrize(
    ("change", "exit_status", "message"),
    [
        (lambda rows: rows[:6], 2, "only one speaker (ann)"),
        (lambda rows: rows.assign(label="joy"), 2, "only one class (joy)"),
        (lambda rows: rows[:12], 0, "no inner loop"),
        (lambda rows: rows[:13], 0, "1 speaker with one utterance (eve)"),
        (
            lambda rows: rows.assign(label=["awe", *rows["label"][1:]]),
            0,
            "Only speaker ann has the class 'awe'",
        ),
        (lambda rows: pd.concat([rows, rows[:1]]), 0, "1 recording repeated within a speaker"),
        (
            lambda rows: rows.assign(speaker=["Ann ", *rows["speaker"][1:]]),
            0,
            "as one speaker, 'ann'",
        ),
        (
            lambda rows: rows.assign(label=["N/A", *rows["label"][1:]]),
            2,
            "row 2, wav/ann_joy_0.wav: it has no label",
        ),
        (lambda rows: rows.assign(speaker=["", *rows["speaker"][1:]]), 2, "it has no speaker"),
        (lambda rows: rows.assign(file=["", *rows["file"][1:]]), 2, "row 2: it has no file"),
        (lambda rows: rows.assign(start="soon"), 2, "its start, 'soon', is not a time"),
        (lambda rows: rows.assign(start=0, end=250), 2, "give start and end in seconds"),
        (lambda rows: rows.assign(Label="x"), 2, "two different columns 'label'"),
        (lambda rows: rows.assign(emotion="x"), 0, "from the column 'label', not 'emotion'"),
        (lambda rows: rows.drop(columns="speaker"), 2, "columns: {speaker: YOUR_COLUMN}"),
        (lambda rows: rows.set_axis(list("abc"), axis=1), 2, "has no header"),
        (lambda rows: rows[:0], 2, "no rows under its header"),
    ],
)
def test_odd_corpora_get_a_clear_word(manifest, command, change, exit_status, message):
    rewrite(manifest, change)
    status, said = command(check.main, manifest)
    assert message in said
    assert status == exit_status


@pytest.mark.parametrize(
    ("ending", "message"),
    [(",joy, very\n", "row 2, wav/ann_joy_0.wav: it has 4 cells"), (',"joy\n', "row 2: a quote")],
)
def test_a_broken_row_is_never_misread(manifest, command, ending, message):
    manifest.write_text(manifest.read_text().replace(",joy\n", ending, 1))
    status, said = command(check.main, manifest)
    assert (status, message in said) == (2, True)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("skip=true", "skip: unknown key. Did you mean `skip_bad`?"),
        ("speakers=[ann, 03]", "`speakers` names 03"),
        ("columns.label=mood", "no column for mood"),
        ("classes=[", "not valid YAML"),
        ("exclude_files=[x.wav]", "no file fits 'x.wav'"),
        ("pattern=ann_{label}_*.wav", "it does not fit the pattern"),
    ],
)
def test_a_wrong_setting_is_named(manifest, command, setting, message):
    status, said = command(check.main, manifest, "--set", setting)
    assert (status, message in said) == (2, True)


def test_every_corpus_of_a_spec_is_checked(manifest, command):
    spec = manifest.with_name("spec.yaml")
    spec.write_text("corpora:\n  gone: nowhere\n  here: {path: corpus.csv, labels: {joy: glee}}\n")
    status, said = command(check.main, spec)
    assert status == 2
    assert "glee" in said
    assert f"no folder or file at {manifest.with_name('nowhere')}" in said
