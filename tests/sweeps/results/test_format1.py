"""Folders, caches and models that release 0.1.0 really wrote."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import requests
from in_process import InProcess, scored, swept

from features.synthetic import synthetic_folder
from sweeps.model import load_model
from sweeps.report.__main__ import main as report
from sweeps.results import load_results
from sweeps.spec.loading import load_spec
from sweeps.spec.schema import Spec
from tests.sweeps.tracking.processes import running

pytestmark = pytest.mark.slow

PROJECT, RELEASE = Path(__file__).parents[3], "f7648d2"
SPEC = {
    "corpora": {"synthetic": "synthetic"},
    "features": "egemapsv02",
    "metric": "ua",
    "repeats": 2,
    "models": [
        {"model": "elm", "C": [0.01, 1], "n_h": [10, 200]},
        {
            "model": "elm-ae",
            "C": 0.01,
            "n_h": 8,
            "layers": [1, 2],
            "decoder": ["procrustes", "ridge"],
        },
        {"model": "ridge", "C": [0.01, 1], "weighting": ["none", "balanced"]},
        {"model": "svm", "degree": [1, 2]},
        {"model": "majority"},
    ],
}
# The first sweep ends up under earlier/.
WRITE = """
import json, sys
from pathlib import Path
from in_process import swept
from features.synthetic import synthetic_folder
from sweeps.model import load_model
out, spec = Path(sys.argv[1]), json.loads(sys.argv[2])
swept(out, **spec | {"models": [{"model": "ridge", "C": 7}], "normalisation": "train"})
swept(out, **spec)
files = sorted(synthetic_folder().glob("s1_*.wav"))
load_model(out / "models/synthetic").predict(files).to_csv(out.parent / "predicted.csv")
"""


def run(*arguments, folder=PROJECT, **environment):
    line = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(line, cwd=folder, env=os.environ | environment, text=True)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    git = shutil.which("git")
    archive = git and subprocess.run([git, "archive", RELEASE], cwd=PROJECT, capture_output=True)
    if not archive or archive.returncode:
        pytest.skip(f"this needs a git clone that has commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder := tmp_path_factory.mktemp("release"), filter="data")
    return folder


@pytest.fixture(scope="module")
def written(tmp_path_factory, release):
    folder = tmp_path_factory.mktemp("written")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ELM_SWEEPS_CACHE", str(folder / "cache"))
        path = f"{release}{os.pathsep}{release / 'tests'}"
        run("-c", WRITE, folder / "out", json.dumps(SPEC), folder=release, PYTHONPATH=path)
        yield folder


@pytest.fixture
def out(tmp_path, written):
    return Path(shutil.copytree(written / "out", tmp_path / "out"))


def test_results_open_with_the_scores_that_were_written(out):
    for folder in (out, *out.glob("earlier/*")):
        (answer,) = load_results(folder).answers
        old, new = pd.read_csv(folder / "results.csv"), answer.corpus.table
        new = pd.read_csv(io.StringIO(new.to_csv(index=False)))[old.columns]
        axes = ["model", "widths", "C", "weighting", "decoder", "degree"]
        old, new = (table.sort_values(axes, ignore_index=True) for table in (old, new))
        pd.testing.assert_frame_equal(new, old, check_dtype=False)
        winner, entry = (
            json.loads((folder / "winners.json").read_bytes())["synthetic"],
            answer.entry(),
        )
        assert winner.keys() <= entry.keys()
        assert winner["config"].items() <= entry["config"].items()
        for scores in ("nested", "best_of_grid"):
            assert {name: entry[scores][name] for name in winner[scores]} == pytest.approx(
                winner[scores]
            )
    assert folder != out


def test_the_report_is_written_again_and_the_old_one_kept(out):
    old = (out / "report.html").read_bytes()
    report(out)
    assert "Release 0.1.0 made these results" in (out / "report.html").read_text()
    assert old in [path.read_bytes() for path in out.glob("earlier/*/report.html")]


def test_the_dashboard_shows_its_runs(out):
    command = [sys.executable, "-m", "sweeps.dashboard", out, "--port", "0"]
    with running(command, stdout=subprocess.PIPE, text=True) as server:
        link = re.search(r"http://[\d.:]+", server.stdout.readline())[0]
        api = f"{link}/api/2.0/mlflow"
        found = requests.post(f"{api}/experiments/search", json={"max_results": 9}).json()
        ids = [experiment["experiment_id"] for experiment in found["experiments"]]
        runs = requests.post(f"{api}/runs/search", json={"experiment_ids": ids}).json()["runs"]
    assert len(runs) >= len(pd.read_csv(out / "results.csv"))


def test_the_model_predicts_as_it_did(written, tmp_path):
    model, old = written / "out/models/synthetic", pd.read_csv(written / "predicted.csv")
    files = sorted(synthetic_folder().glob("s1_*.wav"))
    run("-m", "sweeps.predict", model, *files, "--out", tmp_path / "new.csv")
    for new in (pd.read_csv(tmp_path / "new.csv"), load_model(model).predict(files)):
        assert new["label"].tolist() == old["label"].tolist()
        scores = old.filter(like="score_")
        assert new[scores.columns].to_numpy() == pytest.approx(scores.to_numpy(), abs=1e-3)
    code = """
import pathlib, sys, mlflow.pyfunc, pandas as pd
audio = [pathlib.Path(file).read_bytes() for file in sys.argv[2:]]
print(*mlflow.pyfunc.load_model(sys.argv[1]).predict(pd.DataFrame({"audio": audio}))["label"])
"""
    for first in ("", "import sweeps.model"):
        assert run("-c", first + code, model, *files).split() == old["label"].tolist()


def test_a_relaunch_computes_only_what_format_1_lacks_or_got_wrong(out, written, tmp_path):
    def vectors():
        return {path: path.stat().st_mtime_ns for path in written.glob("cache/vectors-1/**/*.npz")}

    cached, old = vectors(), (out / "results.csv").read_bytes()
    spec = SPEC | {"prior_correction": "none"}
    done = swept(out, executor := InProcess(), **spec)
    assert vectors() == cached != {}
    assert old in [path.read_bytes() for path in out.glob("earlier/*/results.csv")]
    assert len(list(map(load_results, out.glob("earlier/*")))) == 2

    (results,), (fresh,) = load_results(out).corpora, scored(tmp_path / "fresh", **spec).corpora
    computed = {c for trial in executor.trials if trial.arm == "synthetic" for c in trial.configs}
    still_right = {
        c for c in fresh.configs if c.model in ("elm", "ridge") and "weighting" not in c.params
    }
    # Format 1 has no scores, which predictions.csv and the saved model need of the chosen ones.
    assert set(fresh.configs) - computed == still_right - set(results.select().needed) != set()
    pd.testing.assert_frame_equal(results.table, fresh.table)
    assert done.winners["synthetic"]["nested"] == fresh.select().nested


def test_all_that_its_docs_show_still_works(release):
    docs = "\n".join(
        path.read_text() for path in [release / "README.md", *release.glob("docs/*.md")]
    )
    commands = re.findall(r"python -m ((?:sweeps|features)\.\w+)((?:.*\n {20,})?.*)", docs)
    helps = {module: run("-m", module, "--help") for module in {module for module, _ in commands}}
    assert len(helps) == 6
    for module, line in commands:
        assert all(option in helps[module] for option in re.findall(r"--[a-z-]+", line)), line

    specs = [*re.findall(r"```yaml\n(?!apiVersion)(.*?)```", docs, re.S)]
    specs += [path.read_text() for path in release.glob("sweeps/presets/*.yaml")]
    assert len(specs) == 9
    for text in specs:
        (release / "shown.yaml").write_text(text)
        load_spec(release / "shown.yaml")
    keys = (release / "docs/spec.md").read_text().partition("## Keys")[2].partition("## Models")[0]
    assert set(re.findall(r"^\| `(\w+)`", keys, re.M)) <= set(Spec.model_fields)
    for setting in ("C=[0.001, 1]", "models.0.n_h=500", "degree=2", "layers=1", "folds=loso"):
        load_spec("default", settings=[setting])

    (example,) = re.findall(r"```python\n(.*?)```", (release / "docs/method.md").read_text(), re.S)
    run("-c", f"{example}from elm_core.estimators import ELMClassifier, LinearRidgeClassifier")
