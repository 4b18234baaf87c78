"""The examples in the docs run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sweeps.spec.loading import load_spec

PROJECT = Path(__file__).parents[1]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT / "docs" / page).read_text(), re.S)


def test_the_specs_are_valid(tmp_path):
    specs = examples("spec.md", "yaml")
    assert specs
    for text in specs:
        (tmp_path / "spec.yaml").write_text(text)
        assert all(entry.stems(["openear"]) for entry in load_spec(tmp_path / "spec.yaml").models)


@pytest.mark.slow
def test_the_python_page_runs():
    exec("\n".join(examples("python.md", "python")), names := {"__name__": "page"})
    assert (names["result"].predictions == names["labels"]).mean() > 0.4


@pytest.mark.slow
def test_a_family_is_one_file_and_one_entry(tmp_path):
    (family,), (spec,) = examples("architecture.md", "python"), examples("architecture.md", "yaml")
    (tmp_path / "spec.yaml").write_text(spec)
    use = """
from elm_core.families import FAMILIES
FAMILIES["fourier"] = Fourier()
import pathlib, textbook, pandas as pd
from in_process import feature_table, swept
from sweeps.model import load_model
from sweeps.spec.loading import load_spec
X, labels, speakers = textbook.corpus(0)
corpus = feature_table("toy.parquet", X, speakers, labels)
done = swept(pathlib.Path("out").absolute(), corpora=corpus, models=load_spec("spec.yaml").models)
assert set(done.table["bandwidth"]) == {0.5, 1, 2}
assert done.winners["toy"]["nested"]["ua_pooled"] > 0.7
predicted = load_model("out/models/toy").predict_features(pd.DataFrame(X).add_prefix("x"))
assert (predicted["label"].astype(int) == labels).mean() > 0.9
"""
    path = {"PYTHONPATH": f"{PROJECT}{os.pathsep}{PROJECT / 'tests'}"}
    subprocess.check_call([sys.executable, "-c", family + use], cwd=tmp_path, env=os.environ | path)


@pytest.mark.slow
def test_the_notebook_runs():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(PROJECT / "examples/sweep.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=PROJECT)
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert any("nested selection" in data.get("text/html", "") for data in shown)
    assert any("image/png" in data for data in shown)
