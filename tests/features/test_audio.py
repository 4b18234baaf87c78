import av
import numpy as np
import pytest
import soundfile

from features.audio import AudioError, decode, read_audio, stream_audio, waveform_from


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.aiff", "a.ogg", "a.mp3", "a.avi", "a.mkv"])
@pytest.mark.parametrize("rate", [16000, 48000])
def test_any_format_and_rate_gives_the_same_tone_at_16_khz(tmp_path, write_sound, name, rate):
    waveform = read_audio(write_sound(tmp_path / name, rate=rate, seconds=1, hertz=440))
    assert waveform.dtype == np.float32
    assert len(waveform) == 16000
    assert np.abs(np.fft.rfft(waveform)).argmax() == 440


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.aiff", "a.ogg", "a.mp3", "a.avi", "a.mkv"])
def test_a_file_that_was_cut_short_is_truncated(tmp_path, write_sound, name):
    path = write_sound(tmp_path / name, seconds=6)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(AudioError, match="truncated"):
        read_audio(path)


def test_a_video_whose_tags_are_not_utf_8_is_read(tmp_path, write_sound):
    path = write_sound(tmp_path / "a.avi")
    whole, data = read_audio(path), path.read_bytes()
    assert b"Lavf" in data
    path.write_bytes(data.replace(b"Lavf", "José".encode("latin-1")))
    np.testing.assert_array_equal(read_audio(path), whole)


def test_a_streamed_wav_that_could_not_declare_its_size_is_read(tmp_path, write_sound):
    path = write_sound(tmp_path / "a.wav")
    whole, data = read_audio(path), path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])
    np.testing.assert_array_equal(read_audio(path), whole)


def test_both_channels_are_mixed(tmp_path, write_sound, tone):
    right = tone()
    path = write_sound(tmp_path / "a.wav", np.c_[0 * right, right], subtype="FLOAT")
    np.testing.assert_allclose(read_audio(path), right / 2)


def test_full_scale_does_not_wrap_round_after_resampling(tmp_path, write_sound):
    square = np.sign(np.sin(np.arange(44100) / 30))
    waveform = read_audio(write_sound(tmp_path / "a.wav", square, 44100, "FLOAT"))
    assert (waveform * 32768).max() == 32767
    assert waveform.min() == -1


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.avi"])
def test_a_stretch_is_that_part_of_the_whole(tmp_path, write_sound, name):
    path = write_sound(tmp_path / name, seconds=2)
    whole = read_audio(path)
    np.testing.assert_array_equal(read_audio(path, 0.5, 1.25), whole[8000:20000])
    np.testing.assert_array_equal(read_audio(path, 1.5, float("nan")), whole[24000:])
    np.testing.assert_array_equal(read_audio(path, None, 2.01), whole)
    for start, end, reason in [(500, 1250, "ends at 2 s"), (1, 3, "ends at"), (1, 0.5, "before")]:
        with pytest.raises(AudioError, match=reason):
            read_audio(path, start, end)


def test_the_digest_is_of_the_sound_and_not_of_the_file(tmp_path, write_sound, tone):
    samples = (tone() * 32768).astype(np.int16)
    first, second = (write_sound(tmp_path / name, samples) for name in ("a.wav", "b.flac"))
    assert decode(first).digest() == decode(second).digest()
    samples[100] += 1
    assert decode(write_sound(tmp_path / "c.wav", samples)).digest() != decode(first).digest()


def test_a_recording_over_the_limit_can_still_be_cut(tmp_path, write_sound):
    path = write_sound(tmp_path / "long.wav", rate=100, seconds=3700, hertz=7)
    with pytest.raises(AudioError, match="too long: 62 minutes, and the limit is 60"):
        read_audio(path)
    assert len(read_audio(path, 3650, 3651)) == 16000


def encode(path, samples, kind, codec, rate=48000, quality=None, **options):
    with av.open(str(path), "w", kind, container_options=options) as container:
        stream = container.add_stream(codec, rate, quality, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


@pytest.mark.parametrize(
    ("suffix", "subtype"),
    [
        *((".wav", s) for s in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")),
        *((s, "PCM_24") for s in (".flac", ".aiff", ".au", ".caf", ".w64")),
        *((s, "PCM_16") for s in (".flac", ".nist")),
    ],
)
def test_lossless_files_give_exactly_the_samples_of_libsndfile(tmp_path, tone, suffix, subtype):
    """Caches and result stores are keyed by these samples."""
    path = tmp_path / f"a{suffix}"
    soundfile.write(path, np.c_[tone(13, 8000), tone(13, 8000)], 8000, subtype)
    left, right = soundfile.read(path, dtype="float32")[0].T
    np.testing.assert_array_equal(decode(path).samples, (left + right) / np.float32(2))
    np.testing.assert_array_equal(decode(path, 11.111, 12.5, 1).samples, right[88888:100000])


@pytest.mark.parametrize(
    ("name", "kind", "codec"),
    [("browser.wav", "webm", "libopus"), ("phone.mp3", "mp4", "aac"), ("a.wav", "flac", "flac")],
)
def test_the_content_decides_and_not_the_name(tmp_path, tone, name, kind, codec):
    waveform = read_audio(encode(tmp_path / name, tone(1, 48000, 440), kind, codec))
    assert np.abs(np.fft.rfft(waveform[:16000], 16000)).argmax() == 440


def test_telephone_and_voice_note_files(tmp_path, write_sound, tone):
    gsm = write_sound(tmp_path / "gsm.wav", rate=8000, subtype="GSM610", seconds=13)
    np.testing.assert_array_equal(decode(gsm, 11, 12).samples, decode(gsm).samples[88000:96000])

    note = encode(tmp_path / "a.ogg", tone(3, 48000), "ogg", "libopus")
    data = note.read_bytes()
    note.write_bytes(data[: data.rfind(b"OggS")])  # no page is marked as the last
    assert len(read_audio(note)) > 30000

    unsized = write_sound(tmp_path / "a.wav")
    whole, data = read_audio(unsized), unsized.read_bytes()
    unsized.write_bytes(data[:4] + bytes([36, 0, 0, 0]) + data[8:40] + bytes(4) + data[44:])
    np.testing.assert_array_equal(read_audio(unsized), whole)


@pytest.mark.parametrize("loud_first", [True, False])
def test_a_vbr_mp3_without_a_header_is_read_whole(tmp_path, tone, loud_first):
    parts = [tone(1, 48000), np.zeros(5 * 48000, np.float32)][:: 1 if loud_first else -1]
    quality = {"flags": "+qscale", "global_quality": "236"}
    samples = np.concatenate(parts)
    path = encode(tmp_path / "a.mp3", samples, "mp3", "libmp3lame", 48000, quality, write_xing="0")
    with av.open(path) as container:
        assert abs(container.duration / av.time_base - 6) > 1
    assert len(read_audio(path)) / 16000 == pytest.approx(6, abs=0.1)


@pytest.mark.parametrize(("kind", "codec"), [("mp3", "libmp3lame"), ("ogg", "libopus")])
def test_a_late_stretch_of_a_lossy_file_is_in_its_place(tmp_path, tone, kind, codec):
    path = encode(tmp_path / f"a.{kind}", tone(13, 16000), kind, codec, 16000)
    whole, rate = decode(path)
    np.testing.assert_allclose(
        decode(path, 11.5, 12).samples, whole[round(11.5 * rate) : 12 * rate], atol=5e-3
    )


def test_damage_inside_a_flac_file_is_found(tmp_path, write_sound):
    path = write_sound(tmp_path / "a.flac", seconds=30)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    with pytest.raises(AudioError, match="truncated"):
        read_audio(bytes(data))


def test_a_playlist_does_not_open_other_files(tmp_path, write_sound):
    write_sound(tmp_path / "a.wav")
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile a.wav\n")
    with pytest.raises(AudioError, match="not audio"):
        read_audio(tmp_path / "list.wav")


def test_channels_that_cancel_are_refused_but_can_be_chosen(tmp_path, write_sound, tone):
    left = tone()
    path = write_sound(tmp_path / "a.wav", np.c_[left, -tone()], subtype="FLOAT")
    with pytest.raises(AudioError, match=r"cancel.*`channel: 0`"):
        read_audio(path)
    np.testing.assert_array_equal(read_audio(path, channel=0), left)
    with pytest.raises(AudioError, match="channels 0 to 1, and no 2"):
        read_audio(path, channel=2)


@pytest.mark.parametrize("rate", [16000, 44100])
def test_a_stream_is_the_whole_in_small_blocks(tmp_path, write_sound, rate):
    path = write_sound(tmp_path / "a.wav", rate=rate, seconds=30)
    with path.open("rb") as file:
        for source in (path, path.read_bytes(), file):
            blocks = list(stream_audio(source, 1, 29))
            assert max(map(len, blocks)) < 10 * 16000
            np.testing.assert_allclose(np.concatenate(blocks), read_audio(path, 1, 29), atol=1e-6)


def test_a_stream_has_no_limit_on_its_length(tmp_path, write_sound):
    path = write_sound(tmp_path / "long.wav", rate=100, seconds=3700, hertz=7)
    assert len(next(stream_audio(path))) > 0


def test_an_array_gives_what_its_file_gives(tmp_path, write_sound, tone):
    samples = (np.c_[tone(1, 22050), tone(1, 22050)] * 32768).astype(np.int16)
    expected = read_audio(write_sound(tmp_path / "a.wav", samples, 22050))
    for array in (samples, samples.T, samples / 32768):
        np.testing.assert_array_equal(waveform_from(array, 22050), expected)
    for array, rate, message in [
        (samples, 22.05, "must be in Hz"),
        (samples.astype(float), 22050, "scale them"),
        (np.ones((100, 16000)), 16000, "one recording"),
        ([], 16000, "too short"),
    ]:
        with pytest.raises(AudioError, match=message):
            waveform_from(array, rate)
