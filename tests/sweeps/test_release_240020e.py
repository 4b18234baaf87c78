"""Output directories of release 240020e (store, model and tracking format 2) open without loss.

`create_archive` wrote release-240020e.tar.xz. To repeat that, with the release checked out in OLD:

    mkdir /tmp/release-240020e && cd /tmp/release-240020e
    PYTHONPATH=OLD python PROJECT/tests/sweeps/test_release_240020e.py
"""

import json
import tarfile
from contextlib import chdir
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sweeps import sweep
from sweeps.engine.listener import Listener
from sweeps.model import load_model, open_model
from sweeps.registry.destination import Destination
from sweeps.report.__main__ import main as write_report
from sweeps.results import load_results

ARCHIVE = Path(__file__).with_name("release-240020e.tar.xz")
# Large files that no test reads. Only the sweep `classes` keeps its MLflow directory.
OMITTED = (
    *("*/code", "*/figures", "*/tables", "*/report.html", "*/curves.html", "*.zip"),
    *("ratings/mlflow", "official/mlflow", "race/mlflow"),
)
FEATURES = [f"f{index}" for index in range(8)]
CLASSES = {"path": "classes.csv", "layout": "table"}
READOUT = {"C": [0.01, 1], "weighting": ["none", "balanced"]}
SPECS = {
    "classes": {
        "corpora": {"toy": CLASSES},
        "normalisation": "speaker",
        "repeats": 2,
        "ensemble": 8,
        "learning_curve": [2],
        "models": [
            {"model": "ridge", **READOUT},
            {"model": "elm", "n_h": 20, **READOUT},
            {"model": "elm-ae", "n_h": 12, **READOUT},
            {"model": "kelm", **READOUT},
            {"model": "svm", **READOUT},
            {"model": "majority"},
        ],
    },
    "ratings": {
        "corpora": {"toy": {"path": "ratings.csv", "targets": ["arousal", "valence"]}},
        "normalisation": "train",
        "repeats": 2,
        "ensemble": 3,
        "models": [
            {"model": "ridge", "C": [0.01, 1]},
            {"model": "elm", "n_h": 20, "C": [0.01, 1]},
            {"model": "kelm", "C": [0.1, 10]},
            {"model": "majority"},
        ],
    },
    "official": {
        "corpora": {"readout": CLASSES, "baseline": CLASSES},
        "folds": {"column": "split", "train": "train", "dev": "dev", "test": "test"},
        "models": [
            {"model": "kelm", "only": "readout", **READOUT},
            {"model": "svm", "only": "baseline", "kernel": "rbf", "C": [0.3, 3]},
        ],
    },
    "race": {
        "corpora": {"toy": CLASSES},
        "normalisation": "train",
        "speaker_blocks": 3,
        "repeats": 1,
        "time": 0.1,
        "models": [{"model": "elm", "n_h": [2, 4, 8, 16, 24, 32], "C": [0.01, 1]}],
    },
}
MODELS = [f"{name}/models/{corpus}" for name, spec in SPECS.items() for corpus in spec["corpora"]]


def create_table(seed, speaker_count):
    """Return 30 rows per speaker, with imbalanced classes and ratings from 1 to 5."""
    generator = np.random.default_rng(seed)
    speakers = np.repeat(np.arange(speaker_count), 30)
    classes = np.tile(np.repeat([0, 1, 2], [16, 9, 5]), speaker_count)
    vectors = generator.normal(size=(len(classes), 8)) + 1.5 * np.eye(3, 8)[classes]
    ratings = 3 + 0.6 * vectors[:, 3:5] + 0.5 * generator.normal(size=(len(classes), 2))
    vectors += 0.5 * generator.normal(size=(speaker_count, 8))[speakers]
    table = pd.DataFrame(vectors, columns=FEATURES).assign(
        speaker=[f"s{seed}{speaker}" for speaker in speakers],
        split=np.array(["test", "test", "dev", "train", "train", "train"])[speakers],
        label=np.array(["neutral", "joy", "anger"])[classes],
        arousal=ratings[:, 0].clip(1, 5),
        valence=ratings[:, 1].clip(1, 5),
    )
    return table.round(2)


def predict_new_rows(model):
    """Predict with the default variant, and then with the speakers' own statistics."""
    rows = pd.read_csv("new.csv")
    tables = [model.predict_features(rows[FEATURES], names) for names in (None, rows["speaker"])]
    return pd.concat(tables, ignore_index=True)


def get_prediction_path(model_path):
    return Path(model_path.replace("/models/", "/predicted-") + ".csv")


def create_archive():
    table = create_table(0, 6)
    table.drop(columns=["arousal", "valence"]).to_csv("classes.csv", index=False)
    table.drop(columns=["label", "split"]).to_csv("ratings.csv", index=False)
    new_rows = create_table(1, 2)[[*FEATURES, "speaker"]]
    new_rows.loc[0, FEATURES] *= 8  # An outlier, whose predicted ratings leave the scale.
    new_rows.to_csv("new.csv", index=False)
    for name, spec in SPECS.items():
        sweep(spec, out=name, workers=1)
    for path in MODELS:
        predict_new_rows(load_model(path)).to_csv(get_prediction_path(path), index=False)

    def filter_member(member):
        if any(fnmatch(member.name, pattern) for pattern in OMITTED):
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=filter_member)


@pytest.fixture(autouse=True)
def release_directory(tmp_path):
    """Extract the archive, and make it the working directory, to which `SPECS` is relative."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    with chdir(tmp_path):
        yield


class MessageRecorder(Listener):
    def __init__(self):
        self.messages = []

    def say(self, *lines):
        self.messages += lines


def assert_matches_csv(table, path, tolerance=1e-9):
    """Compare each column of the file `path`. `table` may have further columns."""
    expected = pd.read_csv(path)
    table.to_csv("actual.csv", index=False)
    actual = pd.read_csv("actual.csv")[expected.columns]
    pd.testing.assert_frame_equal(actual, expected, rtol=0, atol=tolerance)


def read_result_table(directory):
    return pd.concat([corpus.table for corpus in load_results(directory).corpora])


def read_files(directory, pattern):
    paths = filter(Path.is_file, Path(directory).glob(pattern))
    return {path.relative_to(directory): path.read_bytes() for path in paths}


@pytest.mark.parametrize("name", SPECS)
def test_stored_scores_and_selections_are_unchanged(name):
    assert_matches_csv(read_result_table(name), f"{name}/results.csv")
    winners = json.loads(Path(name, "winners.json").read_bytes())
    for answer in load_results(name).answers:
        entry, expected = answer.entry(), winners[answer.corpus.name]
        assert entry["label"] == expected["label"]
        assert entry["nested"] == pytest.approx(expected["nested"], abs=1e-9)
        assert bool(answer.corpus.dropped) == (name == "race")


@pytest.mark.parametrize("name", SPECS)
def test_the_report_is_rebuilt_with_the_same_predictions(name):
    expected = Path(name, "predictions.csv").rename("expected.csv")
    results = read_files(name, "results.csv")
    write_report(Path(name))
    assert_matches_csv(pd.read_csv(f"{name}/predictions.csv"), expected)
    assert read_files(name, "results.csv") == results
    page = Path(name, "report.html").read_text()
    for winner in json.loads(Path(name, "winners.json").read_bytes()).values():
        assert winner["config"]["model"] in page


@pytest.mark.filterwarnings("ignore:.*this model has no speaker variant")
@pytest.mark.parametrize("path", MODELS)
def test_a_saved_model_predicts_as_in_the_release(path):
    # The models compute in float32, whose rounding depends on the CPU.
    assert_matches_csv(predict_new_rows(load_model(path)), get_prediction_path(path), 1e-5)


@pytest.mark.parametrize("name", ["classes", "official"])
def test_no_prior_correction_reproduces_the_class_scores(name):
    result = sweep(SPECS[name], prior_correction="none", learning_curve=False)
    assert_matches_csv(result.table, f"{name}/results.csv")


def test_no_prior_correction_reproduces_the_scores_of_a_races_finalists():
    table = sweep(SPECS["race"], prior_correction="none", time=None).table
    finalist_widths = pd.read_csv("race/results.csv")["n_h"]
    assert_matches_csv(table[table["n_h"].isin(finalist_widths)], "race/results.csv")


def test_rating_scores_differ_only_by_clipping_to_the_training_range():
    (corpus,) = load_results("ratings").corpora
    truth = corpus.target.values
    training_ratings = [truth[corpus.folds != fold] for fold in corpus.folds]
    lower = np.array([ratings.min(axis=0) for ratings in training_ratings])
    upper = np.array([ratings.max(axis=0) for ratings in training_ratings])
    table = sweep(SPECS["ratings"]).table
    for config, actual in zip(corpus.configs, table["ccc"], strict=True):
        predictions = corpus.held_out(config).clip(lower, upper)
        covariance = (predictions * (truth - truth.mean(axis=0))).mean(axis=1)
        bias = predictions.mean(axis=1) - truth.mean(axis=0)
        ccc = 2 * covariance / (predictions.var(axis=1) + truth.var(axis=0) + bias**2)
        assert actual == pytest.approx(ccc.mean(), abs=1e-5), config.label


@pytest.mark.parametrize("name", ["classes", "official"])
def test_no_prior_correction_finds_the_stored_class_results(name):
    recorder = MessageRecorder()
    sweep(SPECS[name], prior_correction="none", out=name, dry_run=True, listener=recorder)
    count = len(pd.read_csv(f"{name}/results.csv"))
    assert f"Configurations: {count} ({count} already stored)" in recorder.messages


@pytest.mark.slow
@pytest.mark.parametrize("name", ["classes", "race"])
def test_a_launch_without_prior_correction_computes_no_trial(name):
    expected, trial_results = Path("expected.csv"), read_files(name, "store/*/*.npz")
    expected.write_bytes(Path(name, "results.csv").read_bytes())
    sweep(SPECS[name], prior_correction="none", out=name, workers=1)
    assert read_files(name, "store/*/*.npz") == trial_results
    assert_matches_csv(pd.read_csv(f"{name}/results.csv"), expected)


@pytest.mark.slow
def test_a_launch_with_the_defaults_keeps_the_results_runs_and_models():
    def read_runs(experiment_id):
        runs = Destination(Path("classes")).client().search_runs([experiment_id])
        return {run.info.run_id: run.data.metrics for run in runs}

    def assert_release_model(source):
        model = open_model(source, "classes")
        assert_matches_csv(predict_new_rows(model), "classes/predicted-toy.csv", 1e-5)

    outputs = read_files("classes", "winners.json") | read_files("classes", "models/**/*")
    outputs |= read_files("classes", "results.csv") | read_files("classes", "predictions.csv")
    runs, nested = read_runs("1"), json.loads(outputs[Path("winners.json")])["toy"]["nested"]
    assert nested["ua_pooled"] in [metrics.get("nested_ua_pooled") for metrics in runs.values()]
    assert_release_model("models:/toy@champion")

    sweep(SPECS["classes"], out="classes", workers=1)
    (archive,) = Path("classes/earlier").iterdir()
    assert read_files(archive, "**/*").items() >= outputs.items()
    assert_matches_csv(read_result_table(archive), archive / "results.csv")
    assert read_runs("1") == runs
    assert read_runs("2")
    assert_release_model(archive / "models/toy")
    assert_release_model("models:/toy/1")


if __name__ == "__main__":
    create_archive()
