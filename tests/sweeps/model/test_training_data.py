"""Predictions for a model's own training rows are marked, and left out of its scores."""

import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from in_process import swept

from features import extract
from features.audio import read_audio
from sweeps.model import Clip, TrainingDataWarning, load_model
from sweeps.predict import main
from tests.sweeps.model.saving import CLASSES, SPEAKERS, member, of_table, save, toy_table

RATE = 44_100
TABLE = toy_table().assign(speaker=SPEAKERS, label=[f"c{index}" for index in CLASSES])
IS_TRAINING_ROW = SPEAKERS != "4"


@pytest.fixture(scope="module")
def directory(tmp_path_factory, spoken, files):
    """Holds a sweep of the rows of TABLE, and of the right channel of 24 stereo recordings."""
    directory = tmp_path_factory.mktemp("training")
    TABLE[IS_TRAINING_ROW].to_csv(directory / "table.csv", index=False)
    rows = spoken.rows[["speaker", "label"]][::3]
    rows = rows.assign(file=[f"{index}.wav" for index in range(len(rows))], channel="right")
    for source, name in zip(files[::3], rows["file"], strict=True):
        samples = soxr.resample(read_audio(source), 16_000, RATE)
        soundfile.write(directory / name, np.c_[samples[::-1], samples], RATE)
    rows.to_csv(directory / "audio.csv", index=False)
    corpora = {name: str(directory / f"{name}.csv") for name in ("table", "audio")}
    swept(directory / "out", corpora=corpora, features="is09", models={"model": "ridge", "C": 0.1})
    return directory


@pytest.mark.filterwarnings("error::sweeps.model.TrainingDataWarning")
def test_training_recordings_are_recognised_in_any_form(directory, files, tmp_path):
    model, clip = load_model(directory / "out/models/audio"), Clip(directory / "0.wav", channel=1)
    samples = soundfile.read(clip.source)[0][:, 1]
    soundfile.write(tmp_path / "renamed.flac", samples, RATE)
    copies = [clip, tmp_path / "renamed.flac", (samples, RATE)]
    with pytest.warns(TrainingDataWarning, match=r"on 3 of 4 recordings: .*renamed\.flac, row 3"):
        table = model.predict([files[1], *copies])
    assert table["in_training"].tolist() == [False, True, True, True]
    with pytest.warns(UserWarning, match="on 1 of 3 recordings|Skipped 1 recording"):
        timeline = model.predict([tmp_path / "absent", clip, files[1]], window=0.3, skip_bad=True)
    assert timeline["in_training"].tolist() == (timeline.index == 1).tolist()
    assert not model.predict([files[1], clip._replace(channel=0)])["in_training"].any()


def test_command_prints_no_score_for_the_training_manifest(directory, tmp_path, capsys):
    for _ in range(2):  # The second run replaces the output of the first.
        main(str(directory / "out/models/audio"), [directory / "audio.csv"], tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["in_training"].tolist() == [True] * 24
    messages = capsys.readouterr().err
    assert "The model was trained on 24 of 24 recordings" in messages
    assert "UA" not in messages


def test_extracted_features_of_training_recordings_are_recognised(directory, tmp_path):
    extract.main(str(directory / "audio.csv"), tmp_path / "features.csv", "is09")
    main(str(directory / "out/models/audio"), [tmp_path / "features.csv"], tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["in_training"].tolist() == [True] * 24


def test_command_scores_only_rows_that_did_not_train(directory, tmp_path, capsys):
    table = TABLE.assign(file=[f"new{index}" for index in TABLE.index])
    table.loc[192:203, "label"] = "c0"  # 9 of the 48 new rows now have a wrong label.
    table.iloc[:, ::-1].to_parquet(tmp_path / "new.parquet")
    main(str(directory / "out/models/table"), [tmp_path / "new.parquet"], tmp_path / "out.csv")
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "out.csv")["in_training"], IS_TRAINING_ROW)
    messages = capsys.readouterr().err
    assert "trained on 192 of 240 rows: new0, new1" in messages
    assert "trained on them: 192 rows. On 48 rows: pooled WA 81.2%" in messages


def test_python_and_the_server_mark_training_rows(directory, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    import mlflow.pyfunc

    model_directory = directory / "out/models/table"
    table = pd.concat([pd.read_csv(directory / "table.csv"), TABLE[~IS_TRAINING_ROW]])
    served = mlflow.pyfunc.load_model(str(model_directory))
    for predict in (load_model(model_directory).predict_features, served.predict):
        with pytest.warns(TrainingDataWarning, match="192 of 240 rows"):
            predictions = predict(table.drop(columns="speaker"))
        np.testing.assert_array_equal(predictions["in_training"], IS_TRAINING_ROW)
    assert "in_training" in served.metadata.get_output_schema().input_names()


def test_score_of_a_model_without_digests_carries_a_caveat(tmp_path, capsys):
    save(tmp_path / "m", [member(of_table(toy_table()))])
    TABLE.assign(label="label").to_csv(tmp_path / "new.csv", index=False)
    main(str(tmp_path / "m"), [tmp_path / "new.csv"], tmp_path / "out.csv")
    assert "in_training" not in pd.read_csv(tmp_path / "out.csv")
    assert "no estimate of its accuracy. On 240 rows" in capsys.readouterr().err
