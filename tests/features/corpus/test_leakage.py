"""Columns that leak the target stop a sweep, and real features do not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from features import check
from features.errors import InputError
from sweeps import sweep

RIDGE = [{"model": "ridge", "C": [1]}]
ROW_COUNT = 120
RNG = np.random.default_rng(0)
FEATURE_NAMES = ["ppe", "dfa", "rpde", "spread", "tilt", "cpp", "gne", "vot", "flux", "slope"]
CLASSES = np.arange(ROW_COUNT) // 6 % 3
SEVERITY = RNG.normal(40, 10, ROW_COUNT)
SPEAKER_SCORES = np.repeat(RNG.permutation(12) * 2, 10)
RARE_SCORES = np.where(np.arange(ROW_COUNT) % 12 == 0, 20, 0) + RNG.integers(0, 9, ROW_COUNT)


def make_table(**columns):
    """Return a table of noise features, rounded to two decimals, with `columns` added."""
    noise = np.random.default_rng(1).normal(size=(ROW_COUNT, len(FEATURE_NAMES))).round(2)
    rows = pd.DataFrame(noise, columns=FEATURE_NAMES)
    rows = rows.assign(file=[f"u{index}.wav" for index in range(ROW_COUNT)])
    return rows.assign(**{"speaker": np.arange(ROW_COUNT) % 6, **columns})


@pytest.fixture
def run_check(tmp_path, command):
    def run(rows, *settings, name="table.parquet"):
        path = tmp_path / name
        if path.suffix == ".jsonl":
            rows.to_json(path, orient="records", lines=True)
        else:
            rows.to_parquet(path)
        return command(check.main, path, *(f"--set={setting}" for setting in settings))

    return run


SOFT_LABELS = [RNG.dirichlet(1 + 5 * np.eye(3)[index]).tolist() for index in CLASSES]
VOTES = {name: RNG.integers(0, 3, ROW_COUNT) + 6 * (i == CLASSES) for i, name in enumerate("AHS")}
LEAKS = {
    "subscale": ({"total": SEVERITY}, {"motor": 0.7 * SEVERITY + RNG.normal(0, 4, ROW_COUNT)}),
    "two subscales": ({"total": SEVERITY}, {"motor": SEVERITY * 0.6, "speech": SEVERITY // 9}),
    "questionnaire": ({"label": (SEVERITY > 40) * 1}, {"phq": SEVERITY.round()}),
    "rare class": ({"label": (RARE_SCORES > 10) * 1}, {"phq": RARE_SCORES}),
    "one label per speaker": (
        {"label": (SPEAKER_SCORES > 10) * 1, "speaker": np.arange(ROW_COUNT) // 10},
        {"phq": SPEAKER_SCORES},
    ),
    "mean rating": ({"label": CLASSES}, {"Erregung": RNG.uniform(1, 3, ROW_COUNT) + CLASSES}),
    "votes": ({"label": CLASSES}, VOTES),
    "soft labels": ({"label": CLASSES}, {"soft": SOFT_LABELS}),
    "rating by name": ({"label": CLASSES}, {"valence_ewe": RNG.normal(size=ROW_COUNT)}),
    "abbreviations": ({"a": SEVERITY}, {name: RNG.normal(size=ROW_COUNT) for name in "vd"}),
    "votes by name": (
        {"label": np.array(["anger", "joy", "sadness"])[CLASSES]},
        {f"p_{name}": RNG.random(ROW_COUNT) for name in ("ang", "joy", "sad")},
    ),
}


@pytest.mark.parametrize("case", LEAKS)
def test_leaking_columns_are_named(run_check, case):
    truth, leaks = LEAKS[case]
    settings = [] if "label" in truth else [f"targets={list(truth)}"]
    status, output = run_check(make_table(**truth, **leaks), *settings)
    assert (status, f"`ignore_columns: {list(leaks)}`" in output) == (2, True)


@pytest.mark.parametrize(("setting", "count"), [("ignore_columns", 10), ("keep_columns", 16)])
def test_setting_decides_on_suspected_columns(run_check, setting, count):
    rows = make_table(label=CLASSES, soft=SOFT_LABELS, **VOTES)
    status, output = run_check(rows, f"{setting}=[soft, A, H, S]")
    assert (status, f"and {count} features" in output) == (0, True)


def test_list_column_in_json_is_ignored_by_its_name(run_check):
    rows = make_table(label=CLASSES, soft=SOFT_LABELS)
    assert "`ignore_columns: ['soft']`" in run_check(rows, name="table.jsonl")[1]
    status, output = run_check(rows, "ignore_columns=soft", name="table.jsonl")
    assert (status, "and 10 features" in output) == (0, True)


def test_data_frame_is_checked_and_unnamed_array_is_not():
    rows = make_table(phq=SEVERITY)
    features = rows[[*FEATURE_NAMES, "phq"]]
    arguments = {"labels": SEVERITY > 40, "speakers": rows["speaker"], "models": RIDGE}
    with pytest.raises(InputError, match=r"'phq' \(association 1\.00"):
        sweep(X=features, **arguments)
    result = sweep(X=features.to_numpy(), **arguments)
    assert result.winners["data"]["nested"]["wa_pooled"] > 0.75


MEASUREMENTS = {
    "tiny values": {"period_sd": RNG.integers(2, 9, ROW_COUNT) * 1e-5},
    "short scale": {"breaks": RNG.integers(3, 15, ROW_COUNT) / 3},
    "acoustic name": {"f0_mean": 100 + 80 * CLASSES + RNG.normal(0, 5, ROW_COUNT)},
    "graded strengths": {
        name: CLASSES + RNG.normal(0, 0.25 * (1 + index), ROW_COUNT)
        for index, name in enumerate(FEATURE_NAMES)
    },
    "strong but overlapping": {
        name: separation * (CLASSES == 0) + np.random.default_rng(index).normal(size=ROW_COUNT)
        for index, (name, separation) in enumerate({"ppe": 3.6, "dfa": 1.4}.items())
    },
    "one strong feature per class": {
        "ppe": 3 * (CLASSES == 0) + np.random.default_rng(0).normal(size=ROW_COUNT),
        "dfa": np.array([0, 1, -1])[CLASSES] + np.random.default_rng(1).normal(size=ROW_COUNT),
    },
    "embedding": {"vector": list(RNG.normal(size=(ROW_COUNT, 12)) + 5 * np.eye(12)[CLASSES])},
}


@pytest.mark.parametrize("case", MEASUREMENTS)
def test_measurements_pass(run_check, case):
    assert run_check(make_table(label=CLASSES, **MEASUREMENTS[case]))[0] == 0


def test_iris_passes(run_check):
    features, labels = load_iris(return_X_y=True, as_frame=True)
    rows = features.assign(label=labels, speaker=np.arange(150) % 6).drop(index=142)  # a copy
    assert run_check(rows, "layout=table")[0] == 0


def test_table_of_tiny_values_is_not_a_label_file(run_check):
    rows = make_table(label=CLASSES)
    rows[FEATURE_NAMES] *= 1e-5
    assert run_check(rows)[0] == 0


def test_column_that_separates_six_speakers_by_chance_passes(run_check):
    speakers = np.arange(ROW_COUNT) % 6
    rows = make_table(label=speakers % 2)
    offsets = np.tile([[0], [0], [9], [9], [-9], [-9]], len(FEATURE_NAMES))
    offsets[:, 0] = [0, 9, 0, 9, 0, 9]
    rows[FEATURE_NAMES] += offsets[speakers]
    assert run_check(rows)[0] == 0
