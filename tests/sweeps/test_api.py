"""`sweep()` as a notebook uses it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import textbook
from in_process import feature_table, swept
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from features.corpus.source import CorpusSource
from features.errors import InputError
from features.loading import load_corpus
from sweeps import sweep

PROJECT = Path(__file__).parents[2]
X, LABELS, SPEAKERS = textbook.corpus(0, signal=0.3)
ARRAYS = {"X": X, "labels": LABELS, "speakers": SPEAKERS}
FRAME = pd.DataFrame(X).add_prefix("f").assign(emotion=LABELS, who=SPEAKERS)
RIDGE = [{"model": "ridge", "C": [0.01, 1]}]


def python(code, folder=PROJECT):
    environment = os.environ | {"PYTHONPATH": str(PROJECT)}
    return subprocess.check_output(
        [sys.executable, "-c", code], cwd=folder, env=environment, text=True
    )


def by_scikit_learn(*steps, labels=LABELS):
    model = make_pipeline(StandardScaler(), *steps)
    return cross_val_predict(model, X, labels, groups=SPEAKERS, cv=LeaveOneGroupOut()).astype(str)


def predictions_of(model, labels=LABELS):
    result = sweep(**ARRAYS | {"labels": labels}, models=model, normalisation="train")
    return result.predictions["prediction"].to_numpy(str)


def test_every_way_of_giving_the_data_scores_the_same(tmp_path):
    table = feature_table(tmp_path / "data.parquet", X, SPEAKERS, LABELS)
    (tmp_path / "spec.yaml").write_text(json.dumps({"corpora": {"data": table}, "models": RIDGE}))
    first = sweep(**ARRAYS, models=RIDGE)
    for other in (
        sweep({"models": RIDGE}, X=X.tolist(), labels=LABELS.tolist(), speakers=list(SPEAKERS)),
        sweep(**ARRAYS | {"labels": LABELS[:, None]}, models=RIDGE),
        sweep(X=FRAME, labels="emotion", speakers="who", models=RIDGE),
        sweep(X=FRAME.rename(columns={"who": "speaker"}), labels=["emotion"], models=RIDGE),
        sweep("default", corpora=Path(table), models=RIDGE),
        sweep({"corpora": {"data": Path(table)}, "models": "svm"}, models=RIDGE),
        sweep(tmp_path / "spec.yaml"),
    ):
        assert other.table.equals(first.table)
        assert other.winners["data"]["nested"] == first.winners["data"]["nested"]
    hits = first.predictions["prediction"] == first.predictions["truth"]
    assert first.predictions["truth"].tolist() == LABELS.astype(str).tolist()
    assert hits.mean() == pytest.approx(first.winners["data"]["nested"]["wa_pooled"])


def test_ratings_and_given_folds():
    frame = FRAME.drop(columns="emotion").assign(arousal=X[:, :9].sum(axis=1))
    result = sweep(X=frame, targets="arousal", speakers="who", models=RIDGE, normalisation="train")
    assert result.winners["data"]["nested"]["ccc"] > 0.9
    columns = {"split": np.where(SPEAKERS == 0, "test", "train")}
    folds = {"column": "split", "test": "test"}
    result = sweep(**ARRAYS, columns=columns, folds=folds, models=RIDGE)
    assert len(result.predictions) == np.sum(SPEAKERS == 0)


def test_a_result_shows_its_answer_and_users_text_stays_text():
    result = sweep(**ARRAYS, models=[{"model": LogisticRegression(), "name": "<b>mine"}])
    assert result.winners["data"]["answer"][0] in repr(result)
    assert "&lt;b&gt;mine" in result._repr_html_()
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"speakers": None}, "needs `speakers`"),
        ({"labels": None}, "either `labels`"),
        ({"labels": LABELS[1:]}, "`labels` has"),
        ({"labels": np.eye(3)[LABELS]}, "one-hot"),
        ({"X": FRAME, "labels": "emtion"}, "no column 'emtion'"),
        ({"X": None, "spec": FRAME}, "Give data by keyword"),
        ({"repaets": 2}, "Did you mean `repeats`"),
        ({"tracking_uri": "sqlite:///mine.db"}, "needs `out`"),
        ({"out": __file__}, "is a file"),
        ({"models": [LogisticRegression(class_weight={7: 2})]}, "names '7'"),
        ({"models": [{"model": LogisticRegression(), "params": {"C": [print]}}]}, "set objects"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        sweep(**ARRAYS | changes)


def test_a_small_sweep_needs_neither_ray_nor_mlflow_and_leaves_no_file(tmp_path):
    code = """
import sys, numpy as np
from sweeps import sweep
rows = np.arange(60)
X = np.random.default_rng(0).normal(size=(60, 9))
sweep(X=X, labels=rows % 3, speakers=rows // 15, models="kelm")
print(*{"ray", "mlflow", "torch", "matplotlib", "opensmile"} & set(sys.modules))
"""
    assert python(code, tmp_path).strip() == ""
    assert not any(tmp_path.iterdir())


def test_estimators_predict_what_scikit_learn_does_however_they_are_given():
    path, right = (
        "sklearn.linear_model.LogisticRegression",
        by_scikit_learn(LogisticRegression(C=0.1)),
    )
    for model in (
        LogisticRegression(C=0.1),
        {"model": LogisticRegression, "params": {"C": 0.1}},
        {"model": path, "params": {"C": "0.1"}},
    ):
        assert (predictions_of(model) == right).all()
    right = by_scikit_learn(PCA(3), LogisticRegression(C=0.1))
    params = {"C": 0.1, "pca__n_components": 3}
    for model in (
        make_pipeline(PCA(3), LogisticRegression(C=0.1)),
        {"model": path, "steps": ["sklearn.decomposition.PCA"], "params": params},
    ):
        assert (predictions_of(model) == right).all()


@pytest.mark.parametrize("names", [[1, 2, 10], ["sad", "angry", "calm"]])
def test_class_weights_go_by_label(names):
    labels = np.array(names)[LABELS]
    weighted = LogisticRegression(C=0.01, class_weight={names[0]: 9})
    right = by_scikit_learn(weighted, labels=labels)
    for model in (weighted, make_pipeline(weighted)):
        assert (predictions_of(model, labels) == right).all()
    entry = {"model": LogisticRegression(C=0.01), "params": {"class_weight": {names[0]: 9}}}
    assert (predictions_of(entry, labels) == right).all()


def test_estimators_of_one_class_are_kept_apart():
    models = [make_pipeline(PCA(n), LogisticRegression()) for n in (1, 20)]
    table = sweep(**ARRAYS, models=models).table.set_index("model")
    alone = [sweep(**ARRAYS, models=model).table["ua"][0] for model in models]
    assert table["ua"][["Pipeline", "Pipeline-2"]].tolist() == alone
    assert alone[0] != alone[1]


def loudness(waveform):
    return np.percentile(abs(waveform), [50, 90, 99])


def test_a_function_and_a_table_are_features(tmp_path):
    files = load_corpus("synthetic", CorpusSource(path="synthetic")).rows["file"]
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(files), 9))).add_prefix("n")
    noise.assign(file=files)[::-1].to_csv(tmp_path / "noise.csv", index=False)
    result = sweep(features=[loudness, tmp_path / "noise.csv"], models={"model": "ridge", "C": 1})
    scores = result.table.set_index("features")["ua_pooled"]
    assert scores["loudness()"] > 0.45 > scores[str(tmp_path / "noise.csv")]


OWN_MODULE = """
import pathlib
import numpy as np
from sklearn.neighbors import NearestCentroid
pathlib.Path(__file__).with_name("imported").touch()

class ridge(NearestCentroid):
    pass

def levels(waveform):
    return np.percentile(abs(waveform), [50, 90, 99])
"""


def test_own_code_is_never_saved_nor_run_by_whoever_opens_the_folder(tmp_path, monkeypatch):
    (tmp_path / "own_lab.py").write_text(OWN_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    behind = {"model": "sklearn.dummy.DummyClassifier"}
    done = swept(tmp_path / "out", features="own_lab:levels", models=["own_lab:ridge", behind])
    winner = done.winners["synthetic"]
    assert winner["config"]["model"] == "own-ridge"
    assert "would run the code of own_lab.ridge" in winner["answer"][-1]
    assert "The saved model is DummyClassifier" in winner["answer"][-1]

    (tmp_path / "imported").unlink()
    code = """
import pathlib, pandas as pd
from sweeps.model import load_model
from sweeps.report.__main__ import main
from sweeps.results import load_results
print(load_results("out").answers[0].label)
main(pathlib.Path("out"))
table = pd.DataFrame({"feature0": [0.1], "feature1": [0.2], "feature2": [0.3]})
print(len(load_model("out/models/synthetic").predict_features(table)))
"""
    lines = python(code, tmp_path).splitlines()
    assert (lines[0], lines[-1]) == ("own-ridge on own_lab:levels", "1")
    assert not (tmp_path / "imported").exists()
