import numpy as np
import pytest

from features import cache
from features.recipes import recipe_for
from features.recipes.degraded import Noise, Telephone


def sine(hertz):
    return (0.1 * np.sin(2 * np.pi * hertz * np.arange(16000) / 16000)).astype(np.float32)


def decibels(signal, reference):
    return 20 * np.log10(signal.std() / reference.std())


@pytest.mark.parametrize("snr", [-5, 0, 20])
def test_noise_has_its_ratio_and_follows_the_recording(snr):
    low, high = sine(200), sine(300)
    noise = Noise(snr)(low) - low
    assert decibels(low, noise) == pytest.approx(snr, abs=0.01)
    np.testing.assert_array_equal(Noise(snr)(low.copy()) - low, noise)
    assert abs(np.corrcoef(noise, Noise(snr)(high) - high)[0, 1]) < 0.05


def test_the_telephone_passes_only_its_band():
    def gain(hertz):
        return decibels(Telephone()(sine(hertz))[8000:], sine(hertz))

    assert all(-0.51 < gain(hertz) < 0.01 for hertz in (300, 1000, 3400))
    assert all(gain(hertz) < -59 for hertz in (100, 250, 3800, 7000))


def test_each_condition_is_cached_apart(manifest, load, tmp_path, monkeypatch):
    monkeypatch.setenv("ELM_SWEEPS_CACHE", str(tmp_path / "cache"))
    corpus, conditions = load(manifest), [None, Noise(10), Noise(0), Telephone()]
    for condition in conditions:
        assert cache.extraction_seconds(corpus, ["is09"], condition) > 0
        heard = list(map(condition or np.copy, corpus.waveforms()))
        found = cache.raw_features(corpus, "is09", condition=condition)
        np.testing.assert_array_equal(found, recipe_for("is09").extract(heard))
        assert cache.extraction_seconds(corpus, ["is09"], condition) == 0
    assert len({cache.feature_key(corpus, "is09", each) for each in [*conditions, Noise(0.0)]}) == 4
