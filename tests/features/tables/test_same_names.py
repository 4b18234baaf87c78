"""A manifest row labels one file, although other files may have its name."""

import numpy as np
import pandas as pd
import pytest

from features import check
from sweeps import sweep

FEATURES = [f"mfcc_{index}" for index in range(10)]
NAMES = [f"utt{index}" for index in [*range(40), *range(20)]]


@pytest.fixture
def run_check(noise, tmp_path, command):
    """Check the noise features under `files`, with labels for the first of `manifest_files`."""

    def run(files, manifest_files, *settings, **columns):
        noise[FEATURES].assign(file=files, **columns).to_csv(tmp_path / "table.csv", index=False)
        labels = noise[["speaker", "label"]][: len(manifest_files)].assign(file=manifest_files)
        labels.to_csv(tmp_path / "labels.csv", index=False)
        settings = (f"manifest={tmp_path / 'labels.csv'}", *settings)
        return command(check.main, tmp_path / "table.csv", *(f"--set={s}" for s in settings))

    return run


def make_paths(first_template, second_template):
    return [*map(first_template.format, NAMES[:40]), *map(second_template.format, NAMES[40:])]


@pytest.mark.parametrize(
    ("templates", "exclusion"),
    [(("train/{}.wav", "dev/{}.wav"), "dev/*"), (("{}.wav", "{}.mp3"), "*.mp3")],
)
def test_row_that_matches_several_files_stops_even_with_skip_bad(run_check, templates, exclusion):
    files = make_paths(*templates)
    status, output = run_check(files, NAMES[:40], "skip_bad=true")
    assert (status, "20 rows of labels.csv would each label several" in output) == (2, True)
    status, output = run_check(files, NAMES[:40], f"exclude_files=['{exclusion}']")
    assert (status, "40 utterances, 4 speakers, 2 classes" in output) == (0, True)
    status, output = run_check(files, files)
    assert (status, "60 utterances, 4 speakers, 3 classes" in output) == (0, True)


def test_bare_names_are_one_file_only_if_adjacent_and_in_one_split(run_check):
    splits = np.tile(["train", "dev"], 30)
    for status, output in (
        run_check(NAMES, NAMES[:40]),
        run_check(sorted(NAMES), NAMES[:40], split=splits),
    ):
        assert (status, "would each label several" in output) == (2, True)
    assert run_check(sorted(NAMES), NAMES[:40])[0] == 0
    assert run_check(NAMES, NAMES[:40], start=np.arange(60))[0] == 0


def test_file_does_not_take_the_row_of_an_absent_namesake(run_check):
    files = make_paths("train/{}.wav", "dev/{}.wav")
    status, output = run_check(["train/other.wav", *files[1:]], files[:40])
    assert (status, "dev/utt0.wav: it is not in labels.csv" in output) == (2, True)


def test_different_foreign_paths_do_not_share_one_recording(manifest, command):
    rows = pd.read_csv(manifest)
    copies = [rows.replace("^wav/", f"/old/{part}/", regex=True) for part in ("train", "dev")]
    pd.concat(copies).to_csv(manifest, index=False)
    status, output = command(check.main, manifest, "--set=audio=wav")
    assert (status, "all lead to the one file ann_joy_0.wav" in output) == (2, True)
    copies[0].to_csv(manifest, index=False)
    assert command(check.main, manifest, "--set=audio=wav")[0] == 0


@pytest.mark.parametrize("setting", ["manifest", "pattern"])
def test_named_label_column_outranks_manifest_and_pattern(noise, tmp_path, setting):
    rows = noise[["file", *FEATURES]].assign(mood=["high", "low"] * 30)
    rows.to_csv(tmp_path / "table.csv", index=False)
    noise.drop(columns=FEATURES).to_csv(tmp_path / "labels.csv", index=False)
    value = tmp_path / "labels.csv" if setting == "manifest" else "{speaker}_{label}_*.wav"
    corpus = {"path": tmp_path / "table.csv", setting: value, "columns": {"label": "mood"}}
    result = sweep(corpora={"c": corpus}, models=[{"model": "ridge", "C": [1]}])
    truth = result.predictions.set_index("file")["truth"]
    assert truth[rows["file"]].tolist() == rows["mood"].tolist()
