import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile

from elm_core.targets import Ratings
from features.audio import read_audio
from features.errors import InputError
from sweeps.model import Clip
from sweeps.model.paths import predict_paths
from sweeps.predict import main
from tests.sweeps.model.saving import CLASSES, LABELS, member, of_table, save, scores


def test_the_command_labels_files_and_folders(folder, files, tmp_path):
    (tmp_path / "new").mkdir()
    shutil.copy(files[6], tmp_path / "new" / "b.WAV")
    (tmp_path / "new" / "empty.wav").touch()
    command = [sys.executable, "-m", "sweeps.predict", folder, files[0], "new", "--out", "l.csv"]
    done = subprocess.run([*command, "--skip-bad"], cwd=tmp_path, capture_output=True, check=True)
    written = pd.read_csv(tmp_path / "l.csv")
    assert written["file"].tolist() == [str(files[0]), "new/b.WAV"]
    assert written["label"].tolist() == ["anger", "happiness"]
    assert b"Skipped 1 recording:\n  - new/empty.wav" in done.stderr


def test_an_output_replaces_only_an_earlier_one_of_its_kind(folder, files, tmp_path):
    out, plot = tmp_path / "labels.csv", tmp_path / "timeline.png"
    out.write_text("file,label,score_a,score_b\nx.wav,a,1,-1\n")  # As release 0.1.0 wrote it.
    for options in (
        {},
        *({"window": 1, "plot": plot.with_suffix(s)} for s in 2 * [".png", ".pdf"]),
    ):
        main(str(folder), files[:1], out, **options)
    assert pd.read_csv(out)["label"].tolist() == ["anger"]
    assert plot.read_bytes().startswith(b"\x89PNG")

    texts = {
        "manifest.csv": "file,label\na.wav,anger\n",
        "rated.csv": "file,label,score_natural\na.wav,anger,4\n",
        "annotated.csv": "file,label,score_a,score_b,my note\nx.wav,a,1,-1,wrong\n",
        "photo.png": "mine",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.csv").symlink_to(out)
    os.mkfifo(tmp_path / "pipe")
    recording = shutil.copy(files[1], tmp_path / "new.wav")
    for other in (*texts, "link.csv", "pipe", recording, folder / "model.json", folder):
        with pytest.raises(InputError, match="is not replaced"):
            main(str(folder), files[:1], tmp_path / other)
    with pytest.raises(InputError, match="is not replaced"):
        main(str(folder), files[:1], window=1, plot=tmp_path / "photo.png")


def test_a_manifest_keeps_its_order_and_gives_speakers(model, files, tmp_path):
    manifest, listed = tmp_path / "new.csv", [*files[23::-1], files[5]]
    pd.DataFrame({"file": listed, "speaker": "Ann"}).to_csv(manifest, index=False)
    expected = model.predict(listed, speakers="Ann")
    assert set(expected["variant"]) == {"speaker"}
    pd.testing.assert_frame_equal(predict_paths(model, [manifest], by_speaker=True).table, expected)
    pd.testing.assert_frame_equal(predict_paths(model, listed, one_speaker=True).table, expected)
    with pytest.raises(InputError, match="--one-speaker"):
        predict_paths(model, files[:2], by_speaker=True)


def test_a_manifest_gives_stretches_and_channels(model, files, tmp_path):
    manifest = tmp_path / "new.csv"
    manifest.write_text(f"file,start,end\n{files[0]},0.1,0.6\n")
    expected = model.predict(Clip(files[0], 0.1, 0.6)).assign(start=0.1, end=0.6)
    pd.testing.assert_frame_equal(predict_paths(model, [manifest]).table, expected)

    left, right = (read_audio(file)[:11_000] for file in (files[0], files[18]))
    soundfile.write(tmp_path / "call.wav", np.c_[left, right], 16_000)
    manifest.write_text("file,channel\ncall.wav,1\ncall.wav,0\n")
    table = predict_paths(model, [manifest]).table
    assert table["channel"].tolist() == [1, 0]
    np.testing.assert_array_equal(
        scores(table), scores(model.predict([right, left], sample_rate=16e3))
    )


def test_a_labelled_manifest_keeps_its_truth_and_is_scored(model, files, tmp_path):
    truth = ["sadness", "sadness", "anger", "cross", ""]
    listed = [files[18], tmp_path / "absent.wav", files[0], files[1], files[2], files[3]]
    rows = pd.DataFrame({"file": listed, "label": [truth[0], "anger", *truth[1:]]})
    rows.to_csv(manifest := tmp_path / "test.csv", index=False)
    with pytest.warns(UserWarning, match="absent"):
        table, said = predict_paths(model, [manifest], skip_bad=True)
    assert table["truth"].tolist() == truth
    assert "On 3 rows: pooled WA 66.7%, pooled UA 75.0%" in said
    assert "class: 2 rows" in said
    assert "but not cross" in said
    with pytest.warns(UserWarning, match="absent"):
        renamed = predict_paths(model, [manifest], skip_bad=True, settings=["labels.cross=anger"])
    assert "On 4 rows: pooled WA 75.0%" in renamed.scores


def test_a_table_of_ratings_keeps_its_truth_and_is_scored(tmp_path, frame, capsys):
    ratings = (frame[["x0", "x1"]] - 48).set_axis(["arousal", "valence"], axis=1)
    save(tmp_path / "m", [member(of_table(frame))], Ratings(list(ratings), ratings.to_numpy(float)))
    pd.concat([ratings.iloc[:, ::-1], frame], axis=1).to_csv(tmp_path / "new.csv", index=False)
    for _ in range(2):
        main(str(tmp_path / "m"), [tmp_path / "new.csv"], tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(written[["truth_arousal", "truth_valence"]], ratings, rtol=1e-5)
    error = (written["valence"] - ratings["valence"]).abs().mean()
    assert f"MAE of valence {error:.3f}" in capsys.readouterr().err


def test_a_table_file_is_labelled_and_text_stays_text(tmp_path, frame):
    save(tmp_path / "m", [member(of_table(frame))])
    frame[:4].assign(file=["=a", "b", "c", "d"], id="x").to_csv(tmp_path / "new.csv", index=False)
    main(str(tmp_path / "m"), [tmp_path / "new.csv"], tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written) == ["file", "label", *(f"score_{label}" for label in LABELS), "unusual"]
    assert written["file"].tolist() == ["'=a", "b", "c", "d"]
    assert written["label"].tolist() == ["<b>", "'=1+1", "a_b&c", "label"]


@pytest.mark.filterwarnings("ignore:.*is a feature table")
def test_rows_without_names_keep_their_order_and_get_their_numbers(tmp_path, frame):
    model = save(tmp_path / "m", [member(of_table(frame))])
    frame.to_parquet(tmp_path / "new.parquet")
    result = predict_paths(model, [tmp_path / "new.parquet"]).table
    assert result["label"].tolist() == [LABELS[at] for at in CLASSES]
    assert result["file"].tolist() == [f"new.parquet row {row + 1}" for row in range(len(frame))]


@pytest.mark.filterwarnings("ignore:.*is a feature table")
def test_a_table_of_few_features_is_not_taken_for_a_manifest(tmp_path, frame, files):
    table = frame.iloc[:, :4]
    model = save(tmp_path / "m", [member(of_table(table))])
    table[:4].assign(file=files[:4]).to_csv(tmp_path / "new.csv", index=False)
    assert predict_paths(model, [tmp_path / "new.csv"]).table["label"].tolist() == LABELS


def test_a_table_without_a_header_is_told_the_models_features(tmp_path, frame):
    save(tmp_path / "m", [member(of_table(frame))])
    frame.to_csv(tmp_path / "new.csv", index=False, header=False)
    with pytest.raises(InputError, match="Add one that names the model's features, x0, x1"):
        main(str(tmp_path / "m"), [tmp_path / "new.csv"])


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".csv", lambda table, path: table.to_csv(path, index=False)),
        (".csv", lambda table, path: table.to_csv(path, sep=";", decimal=",")),
        (".tsv", lambda table, path: table.iloc[:, ::-1].to_csv(path, sep="\t", index=False)),
        (".xlsx", lambda table, path: table.to_excel(path, index=False, startrow=2)),
        (".jsonl", lambda table, path: table.to_json(path, orient="records", lines=True)),
    ],
)
def test_a_table_of_only_features_is_labelled(tmp_path, frame, suffix, write):
    model = save(tmp_path / "m", [member(of_table(frame))])
    write(frame[:8], tmp_path / f"new{suffix}")
    main(str(tmp_path / "m"), [tmp_path / f"new{suffix}"], tmp_path / "out.csv")
    expected = scores(model.predict_features(frame[:8]))
    np.testing.assert_allclose(scores(pd.read_csv(tmp_path / "out.csv")), expected, atol=2e-4)
