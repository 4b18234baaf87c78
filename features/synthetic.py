"""A small corpus of synthesised vowels whose prosody depends on the class.

It lets a sweep run with no data and no network. Its scores say nothing about real speech.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from features.audio import SAMPLE_RATE
from features.files import atomic_write, cache_folder

FORMAT = 1
PATTERN = "{speaker}_{label}_*.wav"
TAKES = 6

# Each voice's pitch in Hz, and its formants relative to those of VOWELS.
VOICES = {
    "s1": (100, 0.96),
    "s2": (120, 1.0),
    "s3": (140, 1.04),
    "s4": (180, 1.12),
    "s5": (205, 1.16),
    "s6": (230, 1.2),
}
VOWELS = np.array(
    [[730, 1090, 2440], [530, 1840, 2480], [300, 2250, 3000], [570, 840, 2410], [320, 870, 2240]]
)


class Prosody(NamedTuple):
    """Departures from a speaker's neutral voice, each from about -1 to 1."""

    pitch: float
    melody: float
    tempo: float
    loudness: float
    brightness: float


CLASSES = {
    "anger": Prosody(0.6, 0.2, 0.6, 1.0, 1.0),
    "happiness": Prosody(1.0, 1.0, 0.3, 0.4, 0.3),
    "neutral": Prosody(0.0, 0.0, 0.0, 0.0, 0.0),
    "sadness": Prosody(-0.5, -0.8, -0.8, -0.7, -0.6),
}
# How far one take strays from its class, so that the classes overlap as real ones do.
SPREAD = 0.3


def synthetic_folder() -> Path:
    """The corpus's folder in the cache, written on first use."""
    folder = cache_folder() / f"synthetic-{FORMAT}"
    for voice_index, (speaker, voice) in enumerate(VOICES.items()):
        for class_index, (label, typical) in enumerate(CLASSES.items()):
            for take in range(TAKES):
                path = folder / f"{speaker}_{label}_{take + 1}.wav"
                if not path.exists():
                    random = np.random.default_rng([voice_index, class_index, take])
                    prosody = Prosody(*random.normal(typical, SPREAD))
                    with atomic_write(path) as partial:
                        soundfile.write(partial, _utterance(*voice, prosody, random), SAMPLE_RATE)
    return folder


def _utterance(
    base_pitch: float, formant_scale: float, prosody: Prosody, random: np.random.Generator
) -> NDArray[np.float64]:
    syllables = []
    for position, vowel in enumerate(random.permutation(VOWELS)):
        length = int(SAMPLE_RATE * 0.16 * 2 ** (random.normal(0, 0.1) - 0.4 * prosody.tempo))
        time = np.linspace(0, 1, length)
        accent = 0.15 * 2**prosody.melody * np.sin(np.pi * (time + position))
        pitch = base_pitch * 2 ** (0.35 * prosody.pitch + accent - 0.02 * position)
        glottis = 2 * (np.cumsum(pitch) / SAMPLE_RATE % 1) - 1 + random.normal(0, 0.05, length)
        sound = _vocal_tract(glottis, vowel * formant_scale, prosody.brightness)
        syllables.append(sound / sound.std() * np.sin(np.pi * time) ** 0.7)
    speech = np.pad(np.concatenate(syllables), 800) * 0.05 * 2**prosody.loudness
    noisy: NDArray[np.float64] = speech + random.normal(0, 0.001, len(speech))
    return noisy.clip(-1, 1)


def _vocal_tract(
    source: NDArray[np.float64], formants: NDArray[np.float64], brightness: float
) -> NDArray[np.float64]:
    size = 1 << len(source).bit_length()
    hertz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    resonance = (1 / (1 + ((hertz[:, None] - formants) / 90) ** 2)).sum(axis=1) + 0.03
    tilt = (1 + hertz / 500) ** (0.6 * brightness)
    return np.fft.irfft(np.fft.rfft(source, size) * resonance * tilt)[: len(source)]
