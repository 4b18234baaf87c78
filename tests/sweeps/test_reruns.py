"""A repeated `sweep(out=...)` updates stale outputs and repairs damaged files."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest

from features.errors import InputError
from sweeps import sweep
from sweeps.model import load_model, open_model
from sweeps.results import load_results

pytestmark = pytest.mark.slow

SPLIT = {"column": "split", "train": "train", "dev": "dev", "test": "test"}
FEATURES = [f"f{index}" for index in range(6)]


def create_table():
    generator, indices = np.random.default_rng(0), np.arange(180)
    classes = indices // 12 % 3
    vectors = generator.normal(size=(3, 6))[classes] + generator.normal(size=(180, 6))
    return pd.DataFrame(vectors, columns=FEATURES).assign(
        file=[f"u{index:03}.wav" for index in indices],
        speaker=[f"s{index % 12}" for index in indices],
        split=np.array(["train", "train", "dev", "test"])[indices % 4],
        label=np.array(["joy", "sad", "calm"])[classes],
    )


def run_sweep(directory, table=None, **settings):
    if table is not None:
        table.to_csv(directory / "toy.csv", index=False)
    corpus = {"path": str(directory / "toy.csv"), "layout": "table"}
    spec = {"corpora": {"toy": corpus}, "models": {"model": "ridge", "C": [1]}}
    return sweep(spec | settings, out=directory / "out", workers=1)


def predict_labels(model):
    return model.predict_features(create_table()[FEATURES])["label"].tolist()


@pytest.fixture(scope="module")
def reference_directory(tmp_path_factory):
    run_sweep(directory := tmp_path_factory.mktemp("reference"), create_table())
    return directory


@pytest.fixture
def output_directory(tmp_path, reference_directory):
    shutil.copytree(reference_directory, tmp_path, dirs_exist_ok=True)
    run_sweep(tmp_path)
    assert not (tmp_path / "out/earlier").exists()  # The corpus's path is no part of the identity.
    return tmp_path / "out"


def test_outputs_follow_changes_to_rows_that_are_not_scored(tmp_path):
    table = create_table()
    is_test = table["split"] == "test"
    table.loc[is_test, "label"] = ""
    run_sweep(tmp_path, table, folds=SPLIT)

    table.loc[is_test, "file"] = "test_" + table["file"]
    run_sweep(tmp_path, table, folds=SPLIT)
    submission = pd.read_csv(tmp_path / "out/submission.csv")
    assert submission["file"].tolist() == table.loc[is_test, "file"].tolist()

    table.loc[is_test, "file"] = table.loc[is_test, "file"].to_numpy()[::-1]
    result = run_sweep(tmp_path, table, folds=SPLIT)
    permuted = pd.read_csv(tmp_path / "out/submission.csv")
    assert permuted["prediction"].tolist() == submission["prediction"].tolist()[::-1]
    assert permuted["prediction"].tolist() == result.submission["prediction"].tolist()

    table.loc[table.index[is_test][:5], "split"] = "spare"
    table.loc[table["split"] == "spare", "label"] = "joy"
    result = run_sweep(tmp_path, table, folds=SPLIT)
    assert len(pd.read_csv(tmp_path / "out/submission.csv")) == is_test.sum() - 5
    winners = json.loads((tmp_path / "out/winners.json").read_bytes())
    assert winners["toy"]["notes"] == result.winners["toy"]["notes"]


def test_damaged_bookkeeping_files_are_rewritten(tmp_path):
    settings, output_directory = {"time": "10m", "learning_curve": [2]}, tmp_path / "out"
    expected = run_sweep(tmp_path, create_table(), **settings)
    patterns = ("store/FORMAT", "store/*.json", "store/analyses/*.json", "mlflow/state.json")
    paths = [path for pattern in patterns for path in output_directory.glob(pattern)]
    assert len(paths) == 6
    for damage in (lambda data: b"", lambda data: bytes(len(data)), lambda data: b"{}"):
        for path in paths:
            path.write_bytes(damage(path.read_bytes()))
        with pytest.raises(InputError, match=r"sweep\.json is damaged"):
            load_results(output_directory)
        result = run_sweep(tmp_path, **settings)
        assert result.table.equals(expected.table)
        assert result.analyses["learning_curve"].equals(expected.analyses["learning_curve"])
        assert load_results(output_directory).corpora[0].table.equals(expected.table)
        assert predict_labels(open_model("models:/toy@champion", str(output_directory)))


def test_outputs_on_another_disk_are_replaced_and_archived(output_directory, other_disk):
    (output_directory / "earlier").mkdir()
    for name in ("models", "earlier"):
        target = shutil.move(output_directory / name, other_disk / f"my-{name}")
        (output_directory / name).symlink_to(target)
    expected = predict_labels(load_model(output_directory / "models/toy"))
    run_sweep(output_directory.parent, name="second")
    (archive,) = (output_directory / "earlier").iterdir()
    assert load_results(output_directory).spec.name == "second"
    assert load_results(archive).spec.name != "second"
    for path in (other_disk / "my-models/toy", archive / "models/toy"):
        assert predict_labels(load_model(path)) == expected


def test_each_copy_of_the_model_is_repaired_and_spares_the_other(output_directory):
    saved = output_directory / "models/toy"
    (registered,) = output_directory.glob("mlflow/artifacts/*/artifacts/model-*")
    expected = predict_labels(load_model(saved))
    for damaged, intact in ((saved, registered), (registered, saved)):
        size = (damaged / "arrays.npz").stat().st_size
        (damaged / "arrays.npz").write_bytes(bytes(size))
        assert predict_labels(load_model(intact)) == expected
        run_sweep(output_directory.parent)
        assert predict_labels(load_model(saved)) == expected
        assert predict_labels(open_model("models:/toy@champion", str(output_directory))) == expected


def test_a_database_with_corrupt_pages_is_rebuilt(output_directory):
    database = output_directory / "mlflow/mlflow.db"
    size = database.stat().st_size
    os.truncate(database, size // 2)
    os.truncate(database, size)
    run_sweep(output_directory.parent)
    expected = predict_labels(load_model(output_directory / "models/toy"))
    assert predict_labels(open_model("models:/toy@champion", str(output_directory))) == expected
