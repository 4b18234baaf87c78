"""Models as MLflow opens them.

format-1/ is a model that commit f7648d2 saved from the synthetic speakers s1 to s3, without its
code/. Its predictions.csv is what that commit predicted with each variant.
"""

import base64
import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sweeps.model import load_model
from tests.sweeps.model.saving import member, of_table, save, scores

FORMAT_1 = Path(__file__).with_name("format-1")


def encoded(file):
    return base64.b64encode(file.read_bytes()).decode()


@pytest.fixture
def open_pyfunc(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    import mlflow.pyfunc

    return mlflow.pyfunc.load_model


def test_the_signature_takes_what_the_description_promises(open_pyfunc, folder, model, files):
    from mlflow.exceptions import MlflowException

    served, expected = open_pyfunc(str(folder)), model.predict(files[:2]).drop(columns="file")
    texts = [encoded(file) for file in files[:2]]
    for given in (
        pd.DataFrame({"audio": texts}),
        {"audio": texts},
        {"audio": [files[0].read_bytes(), base64.encodebytes(files[1].read_bytes()).decode()]},
    ):
        pd.testing.assert_frame_equal(served.predict(given), expected)
    example = served.predict(served.input_example)
    assert list(example) == served.metadata.get_output_schema().required_input_names()
    timeline = served.predict({"audio": texts}, {"window": 0.5})
    assert (set(timeline["row"]), timeline["end"][0]) == ({0, 1}, 0.5)
    normalised = served.predict(pd.DataFrame({"audio": map(encoded, files[:24]), "speaker": 3}))
    assert set(normalised["variant"]) == {"speaker"}
    names = served.metadata.get_input_schema().input_names()[2:]
    features = pd.DataFrame(np.ones((1, 384), int), columns=names)
    pd.testing.assert_frame_equal(served.predict(features), model.predict_features(features))
    for column in ("audio", "file"):
        with pytest.raises(MlflowException, match="content, in base64"):
            served.predict(pd.DataFrame({column: [str(files[0])]}))
    for words in ("sweeps.predict MODEL", "mlflow models serve", "audEERING Research License"):
        assert words in (folder / "README.txt").read_text()


def test_a_model_of_a_table_takes_its_example(open_pyfunc, tmp_path, frame):
    model = save(tmp_path / "m", [member(of_table(frame))])
    served = open_pyfunc(str(tmp_path / "m"))
    assert served.metadata.get_input_schema().required_input_names() == list(frame)
    assert len(served.predict(served.input_example)) == 1
    pd.testing.assert_frame_equal(served.predict(frame), model.predict_features(frame))


def test_format_1_predicts_what_it_did_and_cuts_long_recordings(files):
    model, before = load_model(FORMAT_1), pd.read_csv(FORMAT_1 / "predictions.csv")
    now = pd.concat([model.predict(files[:24]), model.predict(files[:24], "s1")])
    np.testing.assert_allclose(scores(now), scores(before), atol=2e-4)
    assert now["label"].tolist() == before["label"].tolist()
    assert model.expected["speaker"] == {"wa_pooled": 0.75, "ua_pooled": 0.5}
    from features.audio import read_audio

    long = np.concatenate([read_audio(file) for file in files[:6]] * 5)
    noise = np.random.default_rng(0).normal(0, 0.1, 16_000)
    result = model.predict([long, noise], sample_rate=16_000)
    assert (result["label"][0], result["unusual"].tolist()) == ("anger", [False, True])


def run_python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout)


@pytest.mark.slow
def test_format_1_opens_in_mlflow_where_sweeps_is_already_imported(tmp_path, files):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    for package in ("elm_core", "features", "sweeps"):
        (folder / "code" / package).mkdir(parents=True)
        (folder / "code" / package / "__init__.py").write_text("raise ImportError('old code')")
    script = """
import sys, sweeps, mlflow.pyfunc
audio = open(sys.argv[2], "rb").read()
print(mlflow.pyfunc.load_model(sys.argv[1]).predict({"audio": [audio]}).to_json())
"""
    assert run_python(script, folder, files[0])["label"] == {"0": "anger"}


def installed_with(requirements):
    """The names of these distributions and of all that they require."""
    found, left = set(), [Requirement(line) for line in requirements]
    while left:
        if (name := canonicalize_name(left.pop().name)) not in found:
            found.add(name)
            needs = map(Requirement, metadata.requires(name) or ())
            left += [n for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return found


@pytest.mark.slow
def test_the_bundled_code_runs_with_nothing_but_its_requirements(folder, model, files, tmp_path):
    (site := tmp_path / "site").mkdir()
    for name in installed_with((folder / "requirements.txt").read_text().split()):
        distribution = metadata.distribution(name)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))
    script = """
import json, sys, mlflow.pyfunc
audio = open(sys.argv[2], "rb").read()
table = mlflow.pyfunc.load_model(sys.argv[1]).predict({"audio": [audio] * 70}, {"window": 9.0})
print(json.dumps([sys.modules["sweeps"].__file__, table["score_anger"].tolist()]))
"""
    command = [sys.executable, "-S", "-c", script, folder, files[0]]
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(command, cwd=site, env=environment, stdout=subprocess.PIPE, check=True)
    source, found = json.loads(done.stdout)
    assert "elm-sweeps-" in source
    assert found == [model.predict(files[0], window=9)["score_anger"].item()] * 70
