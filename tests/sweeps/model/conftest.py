import numpy as np
import pytest
import soundfile

from elm_core.targets import Classes
from features.corpus.source import CorpusSource
from features.loading import load_corpus
from sweeps.model import load_model
from tests.sweeps.model import saving


@pytest.fixture
def frame():
    return saving.toy_table()


@pytest.fixture(scope="session")
def spoken():
    return load_corpus("synthetic", CorpusSource(path="synthetic", speakers=["s1", "s2", "s3"]))


@pytest.fixture(scope="session")
def files(spoken):
    return [spoken.root / file for file in spoken.rows["file"]]


@pytest.fixture(scope="session")
def folder(spoken, files, tmp_path_factory):
    """A model of the synthetic corpus. Its calibration is on made-up scores."""
    folder = tmp_path_factory.mktemp("out") / "models" / "synthetic"
    target = Classes.of(spoken.rows["label"])
    noise = np.random.default_rng(0).normal(0, 0.8, (len(files), 4))
    saving.save(
        folder,
        [saving.member(saving.of_recipe(spoken, "is09"))],
        target,
        spoken.rows["speaker"],
        [soundfile.info(file).duration for file in files],
        held_out=(np.arange(len(files)), target.encoded() + noise),
    )
    return folder


@pytest.fixture(scope="session")
def model(folder):
    return load_model(folder)
