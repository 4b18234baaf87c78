"""Corpora in every form, through a sweep."""

import pandas as pd
import pytest
from in_process import scored

from features import extract
from sweeps import launch

MODELS = [
    {"model": "elm-ae", "activation": "tanh", "n_h": 60, "C": [1e-3, 1]},
    {"model": "ridge", "C": 1e-3},
]


def results(out, path, source=None, **spec):
    corpora = {"corpus": {"path": str(path), **(source or {})}}
    return scored(out, corpora=corpora, **{"models": MODELS, "repeats": 1, **spec}).corpora[0]


@pytest.mark.slow
def test_emodb_scores_the_same_as_a_folder_a_manifest_and_a_table(
    shared, tmp_path, load, saved_forms, command
):
    folder = shared / "corpora" / "emodb"
    expected = results(tmp_path / "folder", folder).table.drop(columns="features")
    assert expected["ua_pooled"].max() > 0.8

    (tmp_path / "wav").symlink_to(folder / "wav")
    rows = load(folder).rows[["file", "speaker", "label"]].sample(frac=1, random_state=0)
    paths = [save(rows, tmp_path / name) for name, save in saved_forms.items()]
    paths.append(saved_forms["xlsx"](rows.astype({"speaker": int}), tmp_path / "lost zeros"))
    for suffix in (".csv", ".parquet", ".npz"):
        paths.append(tmp_path / f"vectors{suffix}")
        assert command(extract.main, folder, "--out", paths[-1])[0] == 0
    for path in paths:
        table = results(tmp_path / f"{path.name} out", path).table.drop(columns="features")
        pd.testing.assert_frame_equal(table, expected, rtol=0, atol=1e-12, obj=path.name)


@pytest.mark.slow
def test_enterface_goes_through_a_sweep(enterface, tmp_path):
    found = results(tmp_path, enterface, features="is09", models=MODELS[1:])
    assert (found.kind, len(found.files), len(found.target.names)) == ("enterface", 1287, 6)
    assert found.table["ua_pooled"].max() > 0.9


def test_smartkom_goes_through_a_sweep_with_feature_sets_as_an_axis(smartkom, tmp_path):
    found = results(tmp_path, smartkom, features=["is09", "openear+is09"], models=MODELS[1:])
    assert (found.kind, len(found.files)) == ("smartkom", 12)
    assert set(found.table["features"]) == {"is09", "openear+is09"}
    assert found.table["ua_pooled"].max() > 0.7


def test_two_speakers_are_scored_without_a_nested_estimate(manifest, tmp_path):
    found = results(tmp_path / "out", manifest, {"speakers": ["ann", "bob"]}, features="is09")
    assert found.select().nested is None
    assert found.table["ua_pooled"].max() > 0.9


@pytest.mark.parametrize(
    ("change", "normalisation", "ua"),
    [
        (lambda rows: rows[:13], "speaker", 1),
        (lambda rows: rows.assign(label=["awe", *rows["label"][1:]]), "speaker", 2 / 3),
    ],
    ids=["a speaker with one utterance", "a class that one speaker has"],
)
def test_lopsided_corpora_are_scored_rightly(manifest, tmp_path, change, normalisation, ua):
    change(pd.read_csv(manifest)).to_csv(manifest, index=False)
    found = results(tmp_path / "out", manifest, features="is09", models=MODELS[1:])
    assert found.normalisation == normalisation
    # The tones are noisy, so one of them may be missed.
    assert ua - 0.09 < found.table["ua_pooled"].item() <= ua + 1e-9


def test_launch_stops_on_bad_audio_before_it_computes(manifest, tmp_path, command):
    (manifest.parent / "wav" / "ann_joy_0.wav").unlink()
    (manifest.parent / "wav" / "bob_joy_0.wav").write_bytes(b"")
    status, said = command(launch.main, "--corpus", manifest, "--out", tmp_path / "out")
    assert status == 2
    assert "ann_joy_0.wav: missing" in said
    assert "bob_joy_0.wav: empty" in said
    assert not (tmp_path / "out" / "results.csv").exists()
