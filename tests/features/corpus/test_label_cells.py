"""Missing-value codes, several labels in a cell, and one row per rater."""

import numpy as np
import pandas as pd
import pytest

from features import check
from features.errors import InputError
from sweeps import sweep

RIDGE = [{"model": "ridge", "C": [1]}]
FOLDS = {"column": "split", "train": "train", "dev": "dev", "test": "test"}
FEATURES = [f"mfcc_{index}" for index in range(10)]


@pytest.fixture
def run_check(tmp_path, command):
    def run(rows, *settings):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        return command(check.main, tmp_path / "rows.csv", *(f"--set={s}" for s in settings))

    return run


@pytest.fixture
def split_rows(noise):
    splits = noise["speaker"].map({"s1": "train", "s2": "train", "s3": "dev", "s4": "test"})
    return noise.assign(split=splits, label=pd.factorize(noise["label"])[0].astype(str))


def run_sweep(rows, directory, **settings):
    rows.to_csv(directory / "rows.csv", index=False)
    corpora = {"c": {"path": directory / "rows.csv", **settings}}
    return sweep(corpora=corpora, models=RIDGE, folds=FOLDS)


@pytest.mark.parametrize(
    ("column", "code"), [("label", "-1"), ("label", "unknown"), ("arousal", "0")]
)
def test_hidden_test_values_give_a_submission(split_rows, tmp_path, column, code):
    rows = split_rows.assign(arousal=split_rows["mfcc_0"].astype(str))
    settings = {"targets": "arousal"} if column == "arousal" else {}
    is_test = rows["split"] == "test"
    rows.loc[is_test, column] = ""
    expected = run_sweep(rows, tmp_path, **settings)
    rows.loc[is_test, column] = code
    result = run_sweep(rows, tmp_path, **settings)
    assert len(result.submission) == 15
    assert result.submission.equals(expected.submission)
    assert result.table.equals(expected.table)


def test_hidden_test_labels_in_arrays_give_a_submission(split_rows):
    labels = split_rows["label"].astype(int).mask(split_rows["split"] == "test", -1)
    arrays = {"X": split_rows[FEATURES], "labels": labels, "speakers": split_rows["speaker"]}
    result = sweep(**arrays, columns=split_rows[["split"]], folds=FOLDS, models=RIDGE)
    assert len(result.submission) == 15


def test_minus_one_is_a_class_where_it_trains(split_rows, tmp_path):
    result = run_sweep(split_rows.replace({"label": {"2": "-1"}}), tmp_path)
    assert result.submission is None
    assert set(result.predictions["truth"]) == {"-1", "0", "1"}


@pytest.mark.parametrize(
    ("scale", "code"),
    [
        (np.linspace(1, 7, 25), -999),
        (np.r_[-600, np.linspace(1, 7, 25)], -999),
        (np.linspace(-3, 3, 25), -99),
        (np.arange(1, 6), -1),
        (np.linspace(0, 1, 11), -1),
        (np.arange(1, 6), 9),
        (np.arange(0, 60, 3), 999),
    ],
)
def test_rating_codes_are_named(noise, run_check, scale, code):
    rows = noise.assign(arousal=np.resize(scale, 60).astype(float))
    rows.loc[[3, 40], "arousal"] = code
    status, output = run_check(rows, "targets=arousal")
    assert status == 2
    assert f"row 5, wav/s1_anger_3.wav: its arousal, {code}, looks like a code" in output


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        (["skip_bad=true"], 59),
        (["missing_values=[]"], 60),
        (["missing_values=0", "skip_bad=1"], 51),
    ],
)
def test_settings_decide_on_rating_codes(noise, run_check, settings, count):
    rows = noise.assign(arousal=np.r_[-999, np.arange(1, 60) % 6])
    status, output = run_check(rows, "targets=arousal", *settings)
    assert (status, f"{count} utterances" in output) == (0, True)


@pytest.mark.parametrize(
    "scale", [range(-3, 4), range(-1, 2), range(-1, 4), (-1, 1), range(1, 10), range(40, 100)]
)
def test_real_ratings_are_not_codes(noise, run_check, scale):
    assert run_check(noise.assign(arousal=np.resize(scale, 60)), "targets=arousal")[0] == 0


@pytest.mark.parametrize(("column", "code"), [("label", -1), ("label", -999), ("mfcc_2", -999)])
def test_codes_in_labels_and_features_are_named(noise, run_check, column, code):
    noise.loc[3, column] = str(code) if column == "label" else code
    status, output = run_check(noise)
    assert (status, f"s1_anger_3.wav: its {column}, {code}, looks like" in output) == (2, True)


def test_rating_code_in_arrays_is_named(noise):
    ratings = np.r_[-999, np.linspace(1, 7, 59)]
    with pytest.raises(InputError, match=r"row 0: its target, -999, looks like a code"):
        sweep(X=noise[FEATURES], targets=ratings, speakers=noise["speaker"], models=RIDGE)


@pytest.mark.parametrize(
    "cell", ["anger;joy", "awe|fear", "anger, joy", "joy/fear", "joy+anger", "['joy', 'anger']"]
)
def test_several_labels_in_a_cell_are_refused(noise, run_check, cell):
    noise.loc[[3, 7], "label"] = cell
    status, output = run_check(noise)
    assert (status, f"its label, '{cell}', names several classes" in output) == (2, True)


def test_settings_decide_on_several_labels_in_a_cell(noise, run_check):
    noise.loc[[3, 7], "label"] = cell = "anger;joy"
    for setting, expected in (
        ("skip_bad=true", "58 utterances, 4 speakers, 3 classes"),
        (f'labels={{"{cell}": joy}}', "60 utterances, 4 speakers, 3 classes"),
        (f'classes=[anger, joy, sadness, "{cell}"]', "60 utterances, 4 speakers, 4 classes"),
    ):
        status, output = run_check(noise, setting)
        assert (status, expected in output) == (0, True)


def test_label_lists_in_arrays_are_refused(noise):
    labels = [["anger", "joy"], *([label] for label in noise["label"][1:])]
    with pytest.raises(InputError, match=r"row 0: .* names several classes"):
        sweep(X=noise[FEATURES], labels=labels, speakers=noise["speaker"], models=RIDGE)


@pytest.mark.parametrize(
    "names",
    [("Freude/Erfolg", "Arger/Miserfolg", "Neutral"), ("high, pos", "high, neg", "low, pos")],
)
def test_compound_class_names_are_classes(noise, run_check, names):
    status, output = run_check(noise.assign(label=np.repeat(names, 20)))
    assert (status, "3 classes" in output) == (0, True)


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        ("manifest", "arousal"),
        ("manifest", "label"),
        ("table without files", "arousal"),
        ("joined", "label"),
    ],
)
def test_row_per_rater_is_named_and_aggregation_works(
    request, noise, run_check, tmp_path, kind, target
):
    rows = pd.read_csv(request.getfixturevalue("manifest")) if kind == "manifest" else noise
    rows = rows.assign(arousal=np.arange(len(rows)) % 5)
    outlier = rows.assign(arousal=rows["arousal"] + 3, label="fear")
    per_rater = pd.concat([rows, rows, outlier])
    aggregate = "mean" if target == "arousal" else lambda votes: votes.mode()[0]
    others = list(rows.columns.drop(["arousal", "label"]))
    aggregated = per_rater.groupby(others, as_index=False)[target].agg(aggregate)

    def run(table):
        settings = ["skip_bad=true", *(["targets=arousal"] if target == "arousal" else [])]
        if kind == "joined":
            table.drop(columns=FEATURES).to_csv(tmp_path / "labels.csv", index=False)
            return run_check(
                noise[["file", *FEATURES]], *settings, f"manifest={tmp_path}/labels.csv"
            )
        return run_check(table.drop(columns="file") if "without" in kind else table, *settings)

    status, output = run(per_rater)
    assert (status, "has 1 problem" in output, "one row per rater" in output) == (2, True, True)
    assert ("Average" if target == "arousal" else "majority vote") in output
    status, output = run(aggregated)
    assert (status, f"{len(rows)} utterances" in output) == (0, True)


def test_windows_of_a_file_may_have_different_ratings(noise, run_check):
    rows = noise.assign(file=noise["speaker"] + ".wav", arousal=np.arange(60) % 7)
    assert run_check(rows, "targets=arousal")[0] == 0
