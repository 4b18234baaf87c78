import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from features import cache
from features.audio import read_audio
from features.corpus import probing
from features.errors import InputError
from features.files import atomic_write
from features.normalise import by_speaker
from features.parallel import local_mapper
from features.recipes import recipe_for


class CountingMapper:
    """Extracts in this process, and is interrupted once it has done `limit` utterances."""

    def __init__(self, limit=None):
        self.count, self.limit = 0, limit

    def __call__(self, function, items, gpu=False, memory=0):
        for item in items:
            if self.count == self.limit:
                raise KeyboardInterrupt
            self.count += len(item)
            yield function(item)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ELM_SWEEPS_CACHE", str(tmp_path / "Zoë's cache"))
    monkeypatch.setattr(cache, "AUDIO_SECONDS_PER_TASK", 0.5)


def extractions(corpus, name="is09"):
    """How many utterances a load extracts. What it returns must equal extraction with no cache."""
    mapper, announced = CountingMapper(), cache.missing_count(corpus, name)
    plain = [read_audio(corpus.root / file) for file in corpus.rows["file"]]
    matrix = cache.raw_features(corpus, name, mapper)
    np.testing.assert_array_equal(matrix, recipe_for(name).extract(plain))
    assert announced <= mapper.count
    return mapper.count


def test_only_new_audio_and_new_recipes_are_extracted(manifest, load, write_sound):
    assert cache.missing_count(load(manifest), "is09") == 18
    assert extractions(load(manifest)) == 18
    assert extractions(load(manifest)) == 0
    write_sound(manifest.parent / "new.wav")
    manifest.write_text(manifest.read_text() + "new.wav,ann,joy\n")
    assert extractions(load(manifest)) == 1
    assert extractions(load(manifest), "emobase+is09") == 19

    (manifest.parent / "wav").rename(manifest.parent / "moved")
    manifest.write_text(manifest.read_text().replace("wav/", "moved/").replace(",joy", ",glee"))
    assert extractions(load(manifest)) == 0
    assert set(load(manifest).rows["label"]) == {"glee", "sad"}


def test_changed_audio_is_noticed_even_with_its_old_size_and_date(manifest, load, write_sound):
    before = load(manifest)
    extractions(before)
    load(manifest)
    path = manifest.parent / "wav" / "ann_joy_0.wav"
    status = path.stat()
    os.utime(write_sound(path), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert cache.feature_key(load(manifest), "is09") != cache.feature_key(before, "is09")
    assert extractions(load(manifest)) == 1
    with pytest.raises(InputError, match="changed after it was checked"):
        cache.raw_features(before, "emobase", CountingMapper())


def test_a_warm_load_decodes_nothing(manifest, load, monkeypatch):
    now = probing.time.time_ns()
    monkeypatch.setattr(probing.time, "time_ns", lambda: now + 10**10)  # the files are not fresh
    cold = load(manifest)
    monkeypatch.setattr(probing, "decode", None)
    assert load(manifest).rows.equals(cold.rows)


def test_an_interrupted_extraction_keeps_what_it_finished(manifest, load):
    with pytest.raises(KeyboardInterrupt):
        cache.raw_features(load(manifest), "is09", CountingMapper(limit=6))
    assert extractions(load(manifest)) == 12


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:9000] + bytes(100) + data[9100:],
    ],
)
def test_damaged_cache_files_are_made_again(manifest, load, damage):
    expected = cache.speaker_normalised(load(manifest), "is09", CountingMapper())
    for path in cache.cache_folder().rglob("*.*"):
        path.write_bytes(damage(path.read_bytes()))
    assert extractions(load(manifest)) == 18
    np.testing.assert_array_equal(cache.speaker_normalised(load(manifest), "is09"), expected)


def test_the_normalised_matrix_follows_the_speakers(manifest, load):
    for old, new in [("", ""), ("ann_sad_2.wav,ann", "ann_sad_2.wav,bob")]:
        manifest.write_text(manifest.read_text().replace(old, new))
        corpus = load(manifest)
        expected = by_speaker(
            cache.raw_features(corpus, "is09", CountingMapper()), corpus.rows["speaker"]
        )
        np.testing.assert_array_equal(cache.speaker_normalised(corpus, "is09"), expected)


def test_a_recording_listed_twice_is_extracted_once(manifest, load):
    shutil.copy(
        manifest.parent / "wav" / "ann_joy_0.wav", manifest.parent / "wav" / "ann_joy_1.wav"
    )
    assert extractions(load(manifest)) == 17


def test_two_launches_can_fill_one_cache(manifest, load):
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(cache.raw_features, load(manifest), "is09", CountingMapper()) for _ in "ab"
        ]
    np.testing.assert_array_equal(runs[0].result(), runs[1].result())
    assert extractions(load(manifest)) == 0


def test_worker_processes_give_what_one_process_gives(manifest, load):
    cache.raw_features(load(manifest), "is09", local_mapper)
    assert extractions(load(manifest)) == 0


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), atomic_write(path) as partial:
        partial.write_text("new")
        raise OSError("full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_read_that_fails_once_deletes_nothing(manifest, load, monkeypatch):
    extractions(load(manifest))
    with monkeypatch.context() as failing:
        failing.setattr(cache, "load_array", lambda path, name: None)
        with pytest.raises(KeyboardInterrupt):
            cache.raw_features(load(manifest), "is09", CountingMapper(limit=0))
    assert extractions(load(manifest)) == 0
