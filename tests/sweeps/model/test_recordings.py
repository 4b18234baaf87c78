import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

from features.audio import read_audio
from features.cache import feature_names, raw_features
from features.errors import InputError
from sweeps.model import Clip, SkippedWarning, pieces
from tests.sweeps.model.saving import scores

RATE = 16_000
ANGER, SADNESS = slice(0, 6), slice(18, 24)


def joined(files, pause=0.0, noise=0.001):
    """The clips in a row, and the middle of each in seconds."""
    random, parts = np.random.default_rng(0), []
    for file in files:
        parts += [read_audio(file), random.normal(0, noise, round(pause * RATE))]
    ends = np.cumsum([len(part) for part in parts]) / RATE
    return np.concatenate(parts), (np.r_[0, ends[1:-1:2]] + ends[::2]) / 2


def test_audio_gets_the_features_of_the_sweep_alone_or_in_a_batch(model, spoken, files):
    batch = model.predict(files[:24])
    swept = pd.DataFrame(raw_features(spoken, "is09"), columns=feature_names(spoken, "is09"))
    pd.testing.assert_frame_equal(batch.drop(columns="file"), model.predict_features(swept[:24]))
    alone = pd.concat(map(model.predict, files[:24]), ignore_index=True)
    pd.testing.assert_frame_equal(alone, batch, check_exact=True)
    assert list(model.predict([])) == list(batch)
    assert model.predict([], window=3).empty


def test_arrays_bytes_and_open_files_give_what_their_file_gives(model, files):
    file, expected = files[0], model.predict(files[0])
    samples, whole = soundfile.read(file)[0], soundfile.read(file, dtype="int16")[0]
    with file.open("rb") as opened:
        forms = [opened, file.read_bytes(), io.BytesIO(file.read_bytes()), (samples, RATE)]
        forms += [samples, whole, np.c_[samples, samples], np.c_[samples, samples].T]
        for form in forms:
            np.testing.assert_array_equal(
                scores(model.predict(form, sample_rate=RATE)), scores(expected)
            )
    several = model.predict([file, file.read_bytes(), (soxr.resample(samples, RATE, 44100), 44100)])
    assert several["file"].tolist() == [str(file), "row 1", "row 2"]
    assert set(several["label"]) == {"anger"}
    for bad, message in ((samples, "needs its rate"), ([0.1, 0.2], "row 0 is of type float")):
        with pytest.raises(InputError, match=message):
            model.predict(bad)


def test_a_batch_is_never_mixed_as_channels_silently(model, files):
    batch = np.stack([read_audio(file)[:11_000] for file in files[:21:3]])
    expected = scores(model.predict(list(batch), sample_rate=RATE))
    assert len(expected) == 7
    for ambiguous in (batch, (batch, RATE), [batch], batch[None], batch[:3]):
        with pytest.raises(InputError, match=r"clips or \d channels.*list\(batch\).*samples\.T"):
            model.predict(ambiguous, sample_rate=RATE)
    with pytest.warns(UserWarning, match=r"two channels of one recording.*list\(batch\)"):
        assert len(model.predict(batch[[0, 6]], sample_rate=RATE)) == 1
    for batch_3d in (batch[:, None], batch[:, :, None], np.stack([batch, batch], axis=1)):
        np.testing.assert_array_equal(scores(model.predict(batch_3d, sample_rate=RATE)), expected)
    mixed = model.predict([batch.T, batch.mean(axis=0)], sample_rate=RATE)
    np.testing.assert_allclose(*scores(mixed), atol=0.01)


@pytest.mark.filterwarnings("error:.*channels")
def test_tensors_give_what_their_arrays_give(model, files):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(read_audio(files[0])).bfloat16()
    expected = scores(model.predict(tensor.float().numpy(), sample_rate=RATE))
    stereo = tensor.float().repeat(2, 1).requires_grad_()
    for audio in (tensor, [tensor], (stereo, RATE), stereo.T, stereo[None], {"waveform": stereo}):
        np.testing.assert_array_equal(scores(model.predict(audio, sample_rate=RATE)), expected)
    with pytest.raises(InputError, match="3 clips or 3 channels"):
        model.predict(tensor.repeat(3, 1), sample_rate=RATE)


def test_audio_dictionaries_give_what_their_file_gives(model, files):
    file, samples = files[0], soundfile.read(files[0])[0]
    dictionaries = [
        {"path": "moved.wav", "array": samples, "sampling_rate": RATE},
        {"array": samples.tolist(), "sampling_rate": RATE},
        {"raw": samples, "sampling_rate": RATE},
        {"bytes": file.read_bytes(), "path": "moved.wav"},
        {"bytes": None, "path": str(file)},
    ]
    expected = scores(model.predict(file))
    np.testing.assert_array_equal(scores(model.predict(dictionaries[0])), expected)
    np.testing.assert_array_equal(
        scores(model.predict(pd.Series(dictionaries))), expected.repeat(5, axis=0)
    )


def test_other_containers_are_refused_by_their_type(model, files):
    table = pd.DataFrame({"file": files[:2]})
    for audio, message in (
        (table, r"is a DataFrame.*predict\(table\['file'\]\)"),
        (pd.DataFrame(np.ones((2000, 2))), "is a DataFrame.*predict_features"),
        ({"audio": {"path": files[0]}, "label": 1}, "dictionary with the keys audio, label"),
        (None, "is of type NoneType"),
    ):
        with pytest.raises(InputError, match=message):
            model.predict(audio, sample_rate=RATE)
    assert len(model.predict(table["file"])) == 2
    X = np.ones((2, 384))
    with pytest.raises(InputError, match=r"columns=model\.feature_names"):
        model.predict_features(X)
    assert len(model.predict_features(pd.DataFrame(X, columns=model.feature_names))) == 2


def test_bad_recordings_are_all_named_and_can_be_skipped(model, files, tmp_path):
    (tmp_path / "text.wav").write_text("not audio")
    mixed = [tmp_path / "text.wav", *files[:24], tmp_path / "absent.wav"]
    listed = r"(?s)2 recordings.*text\.wav.*absent\.wav: missing"
    with pytest.raises(InputError, match=f"{listed}.*--skip-bad"):
        model.predict(mixed)
    with pytest.warns(SkippedWarning, match=listed):
        rest = model.predict(mixed, ["other", *["s1"] * 25], skip_bad=True)
    pd.testing.assert_frame_equal(rest, model.predict(files[:24], "s1").set_axis(range(1, 25)))
    with pytest.raises(InputError, match="Cannot use 1 recording"):
        model.predict(mixed[0], skip_bad=True)


def test_noise_and_tones_are_unusual_and_speech_is_not(model, files):
    noise = np.random.default_rng(0).normal(0, 0.1, 20 * RATE)
    sounds = [noise[:RATE], noise, 0.3 * np.sin(np.arange(RATE) / 5)]
    assert model.predict(sounds, sample_rate=RATE)["unusual"].all()
    assert not model.predict(files[:24])["unusual"].any()


def test_long_speech_is_cut_where_it_is_quietest():
    levels = np.zeros(1000, np.float32)
    for dip in (200, 550, 800):
        levels[dip - 4 : dip + 5] = -10
    whole = np.array([[0, 1000 * pieces.FRAME]])
    spans = pieces.split_long(whole, levels, pieces.ClipLengths(2.5, 5)) // pieces.FRAME
    assert spans.tolist() == [[0, 200], [200, 550], [550, 800], [800, 1000]]
    assert (pieces.split_long(whole, levels, pieces.ClipLengths(2.5, 10)) == whole).all()


def test_a_long_recording_is_the_mean_of_pieces_like_the_training_clips(model, files):
    samples = joined(files[ANGER] * 3)[0]
    lengths = pieces.ClipLengths.of([soundfile.info(file).duration for file in files])
    levels = pieces.frame_levels([samples])
    spans = pieces.split_long(pieces.find_utterances(*levels), levels[0], lengths)
    seconds = (spans[:, 1] - spans[:, 0]) / RATE
    assert seconds.sum() > 0.9 * len(samples) / RATE
    assert (np.abs(seconds / lengths.typical - 1) < 0.52).all()
    each = scores(model.predict([samples[start:end] for start, end in spans], sample_rate=RATE))
    by_hand = np.average(each, axis=0, weights=seconds)
    result = model.predict(samples, sample_rate=RATE)
    np.testing.assert_allclose(scores(result)[0], by_hand, atol=0.02)
    assert (result["label"].item(), result["unusual"].item()) == ("anger", False)


@pytest.mark.parametrize("noise", [0, 0.001])
def test_a_timeline_follows_the_clips_and_marks_the_pauses(model, files, tmp_path, noise):
    samples, middles = joined(files[ANGER][:3] + files[SADNESS][:3], 2, noise)
    soundfile.write(tmp_path / "talk.wav", samples, RATE)
    table = model.predict(tmp_path / "talk.wav", window=1, hop=0.5)
    assert table["start"].tolist() == [0.5 * step for step in range(len(table))]
    assert table["end"].max() == pytest.approx(len(samples) / RATE, abs=1e-3)
    at_clips, between = (
        table.iloc[np.round(2 * t - 1).astype(int)] for t in (middles, middles + 1.4)
    )
    assert at_clips["label"].tolist() == ["anger"] * 3 + ["sadness"] * 3
    assert between["pause"].all()
    assert table["label"].isna().equals(table["pause"].rename("label"))
    stretch = model.predict(Clip(tmp_path / "talk.wav", 2, 8), window=3)
    assert stretch[["start", "end"]].to_numpy().tolist() == [[2, 5], [5, 8]]
    for window, hop in ((None, 1), (0, None), (3, -1), (np.nan, 1)):
        with pytest.raises(InputError, match=r"window|hop"):
            model.predict(files[0], window=window, hop=hop)


def test_cutting_a_stream_equals_slicing_the_whole():
    whole = np.arange(1, 5001, dtype=np.float32)
    spans = np.array([[0, 10], [5, 700], [3000, 3100], [3050, 5000]])
    for size in (7, 1000, 5000):
        blocks = np.split(whole, range(size, 5000, size))
        for (start, end), found in zip(spans, pieces.cut(blocks, spans), strict=True):
            np.testing.assert_array_equal(found, whole[start:end])


def test_a_recording_is_never_held_whole(model, files, tmp_path):
    with soundfile.SoundFile(tmp_path / "long.wav", "w", RATE, 1) as file:
        for _ in range(10):
            file.write(joined(files[:1], 60)[0])
    model.predict(files[0], window=3)
    tracemalloc.start()
    table = model.predict(tmp_path / "long.wav", window=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 10 <= (~table["pause"]).sum() <= 20
    assert peak < 4 * 600 * RATE / 4  # A quarter of its samples.
