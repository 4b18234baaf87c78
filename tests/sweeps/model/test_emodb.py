"""A real sweep's model, on two speakers that it never heard."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests

from features.audio import read_audio
from features.corpus.source import CorpusSource
from features.loading import list_corpus
from sweeps.model import load_model
from tests.sweeps.tracking.processes import free_port, running, wait_for_server

pytestmark = pytest.mark.slow
RATE, UNHEARD = 16_000, ["15", "16"]


@pytest.fixture(scope="module")
def out(shared, tmp_path_factory):
    folder, emodb = tmp_path_factory.mktemp("emodb"), shared / "corpora" / "emodb"
    spec = {
        "corpora": {"emodb": {"path": str(emodb), "exclude_speakers": UNHEARD}},
        "repeats": 1,
        "models": [{"model": "elm-ae", "activation": "tanh", "C": [1e-3, 0.01], "n_h": [1500]}],
    }
    (folder / "spec.yaml").write_text(json.dumps(spec))
    launch = [sys.executable, "-m", "sweeps.launch", folder / "spec.yaml", "--out", folder / "out"]
    subprocess.run(launch, check=True)
    return folder / "out"


@pytest.fixture(scope="module")
def model(out):
    return load_model(out / "models" / "emodb")


@pytest.fixture(scope="module")
def clips(shared, model):
    source = CorpusSource(path=str(shared / "corpora" / "emodb"), speakers=UNHEARD)
    corpus = list_corpus("emodb", source)
    table = model.predict([corpus.root / file for file in corpus.rows["file"]])
    return table.assign(truth=corpus.rows["label"], speaker=corpus.rows["speaker"])


def test_clips_are_labelled_with_fitting_probabilities_and_noise_is_flagged(model, clips):
    accuracy = (clips["label"] == clips["truth"]).mean()
    assert accuracy >= 0.65
    # One speaker's accuracy differs from the next by about ten points, and here are only two.
    assert clips.filter(regex="^p_").max(axis=1).mean() == pytest.approx(accuracy, abs=0.15)
    assert clips["unusual"].mean() < 0.05
    noise = np.random.default_rng(0).normal(0, 0.1, 3 * RATE)
    assert model.predict(noise, sample_rate=RATE)["unusual"].item()


def test_half_a_minute_of_one_emotion_is_heard_as_well_as_its_clips(model, clips):
    groups = clips.groupby(["speaker", "truth"])["file"]
    long = [np.resize(np.concatenate(list(map(read_audio, own))), 30 * RATE) for _, own in groups]
    right = model.predict(long, sample_rate=RATE)["label"] == [key[1] for key, _ in groups]
    recalls = (clips["label"] == clips["truth"]).groupby([clips["speaker"], clips["truth"]]).mean()
    assert right.mean() >= recalls.mean() - 1 / len(long)


def test_a_timeline_is_about_as_accurate_as_its_clips(model, clips):
    random, parts, middles = np.random.default_rng(0), [], []
    for samples in map(read_audio, (clips := clips.sample(frac=1, random_state=0))["file"]):
        middles.append((sum(map(len, parts)) + len(samples) / 2) / RATE)
        parts += [samples, random.normal(0, 0.001, round(random.uniform(0.5, 4) * RATE))]
    table = model.predict(np.concatenate(parts), sample_rate=RATE, window=3, hop=1)
    at_clips = table.iloc[np.round(np.array(middles) - 1.5).astype(int).clip(0, len(table) - 1)]
    accuracy = (at_clips["label"].to_numpy() == clips["truth"].to_numpy()).mean()
    assert accuracy >= (clips["label"] == clips["truth"]).mean() - 0.07
    assert table["pause"].any()


def test_the_registered_model_is_served(out, clips, tmp_path):
    url = f"http://127.0.0.1:{(port := free_port())}"
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "MLFLOW_TRACKING_URI": f"sqlite:///{out}/mlflow/mlflow.db",
    }
    some = clips[::8].reset_index(drop=True)
    records = [
        {"audio": base64.b64encode(Path(file).read_bytes()).decode()} for file in some["file"]
    ]
    example = json.loads((out / "models/emodb/serving_input_example.json").read_text())
    bodies = [{"dataframe_records": given} for given in (records, [{"audio": "AA=="}])]
    bodies += [example, {"inputs": records[0]}, example | {"params": {"window": 3}}]
    serve = f"mlflow models serve -m models:/emodb@champion --env-manager local -p {port}".split()
    with running(serve, env=environment, cwd=tmp_path) as server:
        wait_for_server(server, f"{url}/ping")
        answer, refusal, *others = (requests.post(f"{url}/invocations", json=b) for b in bodies)
    served = pd.DataFrame(answer.json()["predictions"])
    pd.testing.assert_frame_equal(served, some.drop(columns=["file", "truth", "speaker"]))
    assert (refusal.status_code, "row 0: " in refusal.text) == (400, True)
    assert [len(other.json()["predictions"]) for other in others] == [1, 1, 1]
