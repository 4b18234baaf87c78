import numpy as np
import pandas as pd
import pytest
from in_process import InProcess, feature_table, scored, swept
from sklearn.neighbors import KNeighborsClassifier

from features import cache
from features.corpus.source import CorpusSource
from features.errors import InputError
from features.loading import load_corpus
from features.recipes.degraded import Noise, Telephone
from features.synthetic import synthetic_folder
from sweeps import analyses, sweep
from sweeps.analyses.refit import Refit
from sweeps.report.build import write_report
from sweeps.results import load_results
from sweeps.spec.loading import load_spec

RIDGE = {"model": "ridge", "C": [0.01, 1]}
MIXED = [
    RIDGE,
    {"model": "elm", "n_h": 40, "C": 0.1},
    {"model": "elm-ae", "n_h": 8, "C": 1},
    {"model": "kelm", "C": 1},
]
BOTH = {"learning_curve": True, "importance": True}


def corpus(folder, kind="classes", n_speakers=5, each=18, between=False):
    """x0 and x1 carry the answer, and x2 and x3 are noise."""
    rng = np.random.default_rng(0)
    speakers = np.repeat(np.arange(n_speakers), each)
    X = rng.normal(size=(len(speakers), 4))
    X[:, :2] += 5 * between * rng.normal(size=(n_speakers, 1))[speakers]
    y = X[:, 0] + 0.2 * X[:, 1] + 0.5 * rng.normal(size=len(X))
    part = np.select([speakers < 2, speakers == 2], ["test", "dev"], "train")
    columns = {"part": part} | ({"arousal": 3 + y} if kind == "ratings" else {})
    path = feature_table(folder / "t.parquet", X, speakers, np.where(y > 0, "a", "b"), **columns)
    return {
        "c": {
            "path": path,
            "layout": "table",
            **({"targets": ["arousal"]} if kind == "ratings" else {}),
        }
    }


def table(done, key, index):
    return analyses.tables_of(done)[key].set_index(index)


def nested(done):
    return done.answers[0].selection.nested[done.corpora[0].metric]


@pytest.mark.parametrize("kind", ["classes", "ratings"])
@pytest.mark.parametrize(
    "keys",
    [
        {"normalisation": "speaker"},
        {"normalisation": "train", "ensemble": 3, "repeats": 2},
        {"folds": {"column": "part", "train": "train", "dev": "dev", "test": "test"}},
        {"folds": {"kind": "stratified", "k": 3}, "models": ["svm", RIDGE]},
    ],
)
def test_the_unchanged_point_is_the_nested_score(tmp_path, kind, keys):
    spec = {"models": MIXED, "repeats": 1, **BOTH, **keys}
    done = scored(tmp_path / "out", corpora=corpus(tmp_path, kind), **spec)
    curve, falls = table(done, "learning_curve", "speakers"), table(done, "importance", "shuffled")
    for whole in (curve.iloc[-1], falls.loc["(nothing)"]):
        assert whole["score"] == pytest.approx(nested(done), abs=1e-4)
        interval = done.answers[0].intervals[whole["metric"]]
        assert (whole["low"], whole["high"]) == pytest.approx(interval, abs=1e-4)
    assert falls["change"].idxmin() == "x0"
    assert falls.loc["x0", "change"] < falls.loc["x0", "change_at_random"]
    assert falls.loc["x0", "change"] < -0.15 < falls.loc[["x2", "x3"], "change"].min()


def test_fits_see_so_many_training_speakers_and_no_test_speaker(tmp_path):
    speakers = np.repeat(np.arange(15), 8)
    X = np.column_stack([speakers + 0.123, np.random.default_rng(0).normal(size=(120, 2))])
    path = feature_table(tmp_path / "t.parquet", X, speakers, np.where(X[:, 1] > 0, "a", "b"))
    sides = []

    class Watching(InProcess):
        def map(self, function, items, gpu=False, memory=0):
            for item in items:
                if isinstance(item, Refit):
                    sides.append((set(item.train[:, 0]), set(item.tests[0].rows[:, 0])))
                yield function(item)

    keys = {"models": {"model": "ridge", "C": 1}, "normalisation": "train", "prior_correction": 1}
    done = scored(
        tmp_path / "out",
        Watching(),
        corpora={"c": {"path": path, "layout": "table"}},
        learning_curve=[2, 7],
        **keys,
    )
    assert all(train.isdisjoint(test) for train, test in sides)
    assert sorted(len(train) for train, _ in sides) == [2] * 15 + [7] * 15 + [12] * 5
    notes = " ".join(done.corpora[0].analyses["learning_curve"]["notes"])
    assert "5 blocks" in notes
    assert f"{100 * nested(done):.1f}% in the sweep" in notes


def test_a_rating_that_differs_between_speakers_still_shows_what_it_needs(tmp_path):
    corpora = corpus(tmp_path, "ratings", n_speakers=8, between=True)
    done = scored(tmp_path / "out", corpora=corpora, models=RIDGE, importance=True)
    assert table(done, "importance", "shuffled").loc["x0", "change"] < -0.15


def test_sweep_returns_the_tables_and_leaves_impossible_points_empty():
    X = np.random.default_rng(0).normal(size=(40, 3))
    arrays = {"X": X, "labels": X[:, 0] > 0, "speakers": np.arange(40) % 5}
    result = sweep(**arrays, models=[KNeighborsClassifier(11)], learning_curve=[1, 2])
    assert result.analyses["learning_curve"]["score"].isna().tolist() == [True, False, False]


def test_a_wide_table_is_grouped_by_the_first_word_of_its_columns(tmp_path):
    names = [f"{word}_{n}" for word in ("pitch", "mfcc") for n in range(60)]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 120)), columns=names)
    frame = frame.assign(file=[f"{n}.wav" for n in range(30)], speaker=[*"abc"] * 10)
    frame.assign(label=[*"xy"] * 15).to_csv(tmp_path / "t.csv", index=False)
    corpora = {"c": str(tmp_path / "t.csv")}
    done = scored(tmp_path / "out", corpora=corpora, models=RIDGE, importance=True)
    sizes = table(done, "importance", "shuffled")["features"].dropna()
    assert sizes.to_dict() == {"pitch": 60, "mfcc": 60}


@pytest.mark.parametrize("normalisation", ["speaker", "train"])
def test_robustness_equals_training_on_clean_and_testing_on_degraded(tmp_path, normalisation):
    keys = {"features": "is09", "normalisation": normalisation, "metric": "wa_pooled"}
    models, asked = {"model": "ridge", "C": 0.01}, ["0 dB", "Telephone"]
    done = scored(tmp_path, corpora={"c": "synthetic"}, models=models, robustness=asked, **keys)
    found = table(done, "robustness", ["scaled_by", "condition"])["score"]
    data = load_corpus("c", CorpusSource(path="synthetic"), None)
    speakers, labels = data.rows["speaker"].to_numpy(), pd.factorize(data.rows["label"])[0]
    clean = cache.raw_features(data, "is09").astype(float)

    def scaled(X, by):
        return (X - by.mean(axis=0)) / np.where(np.ptp(by, axis=0) > 0, by.std(axis=0), np.inf)

    def accuracy(heard, scaling):
        hits = []
        for speaker in set(speakers):
            test, X = speakers == speaker, clean.copy()
            for own in (speakers == other for other in set(speakers)):
                X[own] = scaled(clean[own], clean[own if scaling == "test speaker" else ~test])
            Z = scaled(heard[test], heard[test] if scaling == "test speaker" else clean[~test])
            T = 2 * np.eye(labels.max() + 1)[labels[~test]] - 1
            B = np.linalg.solve(X[~test].T @ X[~test] + 100 * np.eye(X.shape[1]), X[~test].T @ T)
            hits += list((Z.clip(-1e4, 1e4) @ B).argmax(axis=1) == labels[test])
        return np.mean(hits)

    expected = {
        (scaling, condition.name if condition else "clean"): accuracy(
            cache.raw_features(data, "is09", condition=condition).astype(float), scaling
        )
        for scaling in ["test speaker"] * (normalisation == "speaker") + ["training rows"]
        for condition in (None, Noise(0), Telephone())
    }
    assert found.to_dict() == pytest.approx(expected)
    assert found.iloc[0] == pytest.approx(nested(done))
    assert found.min() < found.iloc[0]


def test_a_fixed_split_degrades_only_its_test_speakers(tmp_path):
    rows = load_corpus("c", CorpusSource(path="synthetic"), None).rows[["file", "speaker", "label"]]
    part = np.where(rows["speaker"] == rows["speaker"].max(), "test", "train")
    rows.assign(part=part).to_csv(tmp_path / "m.csv", index=False)
    spec = {
        "corpora": {"c": {"path": str(tmp_path / "m.csv"), "audio": str(synthetic_folder())}},
        "models": RIDGE,
    }
    spec |= {"folds": {"column": "part", "train": "train", "test": "test"}, "features": "is09"}
    done = scored(tmp_path / "out", robustness=100, **spec)
    assert table(done, "robustness", "condition")["score"].tolist() == pytest.approx(
        [nested(done)] * 2
    )
    data = load_corpus("c", CorpusSource(path="synthetic"), None)
    left, whole = (cache.extraction_seconds(data, ["is09"], Noise(snr)) for snr in (100, 99))
    assert left / whole == pytest.approx(np.mean(part == "train"))


@pytest.mark.slow
def test_neither_the_report_nor_a_rerun_fits_again(tmp_path, monkeypatch):
    spec = {
        "corpora": {"c": "synthetic"},
        "features": "is09",
        "models": RIDGE,
        "robustness": 0,
        **BOTH,
    }
    swept(tmp_path, save_models=False, **spec)
    monkeypatch.setattr(Refit, "run", None)
    stored = load_results(tmp_path)
    assert scored(tmp_path, **spec).corpora[0].analyses == stored.corpora[0].analyses
    written = {path.name for path in write_report(stored)["c"]}
    for name in ("learning-curve", "robustness", "importance"):
        assert {f"c-{name}.png", f"c-{name}.csv"} <= written
    with pytest.raises(TypeError):
        scored(tmp_path, **spec | {"models": {"model": "ridge", "C": 5}})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"robustness": True}, "degrades audio"),
        ({"learning_curve": [2, 4]}, "only 4 training speakers"),
        ({"learning_curve": 3}, "a list of numbers"),
        ({"robustness": ["loud"]}, "neither `telephone` nor"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_stored(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        scored(tmp_path / "out", corpora=corpus(tmp_path), models=RIDGE, **keys)
    assert not (tmp_path / "out").exists()


def test_the_keys_as_a_spec_file_has_them(tmp_path):
    text = "models: ridge\nlearning_curve: [1]\nrobustness: [-5, 2.5dB, telephone]\nimportance: yes"
    (tmp_path / "s.yaml").write_text(text)
    spec = load_spec(tmp_path / "s.yaml")
    assert (spec.learning_curve, spec.importance) == ([1], True)
    assert spec.robustness == [-5, 2.5, "telephone"]
