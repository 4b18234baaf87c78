import numpy as np
import pandas as pd
import pytest

from features.errors import InputError


@pytest.fixture
def rows(manifest):
    return pd.read_csv(manifest)


@pytest.mark.parametrize(
    "times",
    [
        {"start": 0.1, "stop": 0.25},
        {"start": 0.1, "duration": 0.15},
        {"offset": 0.1, "duration": 0.15},
        {"onset": 0.1, "offset": 0.25},
        {"Start (ms)": 100, "End (ms)": 250},
        {"start_s": 0.1, "end": "", "dur_ms": 150},
    ],
    ids=lambda times: " ".join(times),
)
def test_every_way_to_give_a_stretch(rows, load_rows, times):
    corpus = load_rows(rows.assign(**times))
    assert corpus.rows.loc[0, ["start", "end"]].tolist() == pytest.approx([0.1, 0.25])
    assert len(next(corpus.waveforms())) == 2400


@pytest.mark.parametrize(
    ("times", "message", "columns", "samples"),
    [
        ({"start": 0.1}, "starts but no ends", {"end": None}, 3200),
        ({"start": 0.1, "until": 0.2}, "starts but no ends", {"end": "until"}, 1600),
        ({"end": 0.2}, "ends but no starts", {"start": None, "end": None}, 4800),
        ({"seg_begin": 0.1, "to": 0.2}, "'seg_begin'", {"start": "seg_begin", "end": "to"}, 1600),
        ({"start": "", "end": 0.2}, "an end but no start", {"start": None}, 4800),
        ({"start": 0.1, "end": ""}, "a start but no end", {"end": None}, 3200),
        ({"StartTime": "0:10:05,1", "EndTime": "0:10:06"}, "start: null", {"start": None}, 4800),
    ],
)
def test_half_a_stretch_is_not_guessed(rows, load_rows, times, message, columns, samples):
    with pytest.raises(InputError, match=message):
        load_rows(rows.assign(**times))
    assert len(next(load_rows(rows.assign(**times), columns=columns).waveforms())) == samples


def test_nat_is_the_end_of_the_file(rows, load_rows):
    assert len(next(load_rows(rows.assign(start=0.1, end="NaT")).waveforms())) == 3200


@pytest.mark.parametrize("channels", [(0, 1), (1, 2), ("A", "B"), ("left", "Right")])
def test_each_talker_is_heard_on_their_channel(tmp_path, write_sound, tone, load_rows, channels):
    sides = [tone(), tone()]
    write_sound(tmp_path / "call.wav", np.transpose(sides), subtype="FLOAT")
    rows = pd.DataFrame({"file": "call.wav", "speaker": [*"ab"], "label": [*"xy"]})
    np.testing.assert_array_equal(list(load_rows(rows.assign(channel=channels)).waveforms()), sides)
    with pytest.raises(InputError, match="could be the first or the second"):
        load_rows(rows.assign(channel=1))


@pytest.mark.parametrize("channel", [1, "radio"])
def test_a_channel_column_does_not_trouble_mono_files(rows, load_rows, channel):
    assert (
        load_rows(rows.assign(channel=channel))
        .rows["digest"]
        .equals(load_rows(rows).rows["digest"])
    )


def test_one_channel_for_the_whole_corpus(manifest, write_sound, tone, load):
    left = tone()
    write_sound(manifest.parent / "wav/ann_joy_0.wav", np.c_[left, -left], subtype="FLOAT")
    with pytest.raises(InputError, match="cancel"):
        load(manifest)
    np.testing.assert_array_equal(next(load(manifest, channel=0).waveforms()), left)


@pytest.mark.parametrize("folder", ["", "downloads/corpus/"])
def test_audio_in_a_sibling_folder(rows, manifest, load, tmp_path, folder):
    path = tmp_path / "Labels" / "labels.csv"
    path.parent.mkdir()
    rows.replace("wav/", folder, regex=True).to_csv(path, index=False)
    with pytest.raises(InputError, match=f"`audio: {'FOLDER' if folder else tmp_path / 'wav'}`"):
        load(path)
    for audio in (str(tmp_path / "wav"), "../wav"):
        assert load(path, audio=audio).rows["digest"].equals(load(manifest).rows["digest"])
