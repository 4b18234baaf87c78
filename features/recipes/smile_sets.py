"""openSMILE's feature sets, and a user's own configuration, as recipes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from features.audio import Waveform
from features.errors import InputError
from features.files import content_key
from features.recipes import smile
from features.recipes.base import WholeRecipe
from features.recipes.smile_config import SmileConfig, package_folder, read_config

FORMAT = 1

PACKAGE_SETS = {
    "compare_2016": "compare/ComParE_2016",
    "gemapsv01a": "gemaps/v01a/GeMAPSv01a",
    "gemapsv01b": "gemaps/v01b/GeMAPSv01b",
    "egemapsv01a": "egemaps/v01a/eGeMAPSv01a",
    "egemapsv01b": "egemaps/v01b/eGeMAPSv01b",
    "egemapsv02": "egemaps/v02/eGeMAPSv02",
    "emobase": "emobase/emobase",
    "is09": "is09-13/IS09_emotion",
    "is10": "is09-13/IS10_paraling_compat",
    "is11": "is09-13/IS11_speaker_state",
    "is12": "is09-13/IS12_speaker_trait_compat",
    "is13": "is09-13/IS13_ComParE",
}
# The unversioned names mean what they mean in the opensmile package.
ALIASES = {
    "emo_large": "openear",
    "compare": "compare_2016",
    "gemaps": "gemapsv01a",
    "egemaps": "egemapsv01a",
}
# A column belongs to the first group whose pattern is found at the start of its name, which is
# where openSMILE names the descriptor. The functional's name follows it.
GROUPS = {
    "MFCC": r"mfcc",
    "mel bands": r"melspec|logMelFreqBand|audSpec_",
    "energy": r"(?i:audspec)|(LOG|RMS)energy|intensity|loudness|equivalentSoundLevel",
    "pitch": r"F0",
    "voicing": r"voic(e|ing)|(Mean|Stddev)?(V|Unv)oicedSegment|zcr",
    "voice quality": r"jitter|shimmer|(log)?HNR|logRelF0",
    "formants": r"F[1-9]|lspFreq",
    "spectral shape": r"spectral|fband|psySharpness|alphaRatio|hammarberg|slope",
}


@dataclass(frozen=True)
class SmileRecipe(WholeRecipe):
    name: str
    config: SmileConfig
    gpu = False
    portable = True
    memory = 200_000_000
    seconds = 0.015

    @property
    def key(self) -> str:
        return content_key(FORMAT, _engine_version(), self.config)

    @property
    def names(self) -> Sequence[str]:
        return _names(self.config)

    @property
    def groups(self) -> Sequence[str]:
        return list(map(_group, self.names))

    def extract(self, waveforms: Sequence[Waveform]) -> NDArray[np.float32]:
        """Audio that is too short for the configuration's frames gives a row of NaN."""
        outputs = smile.output_frames(self.config, waveforms)
        if (most := max(map(len, outputs))) > 1:
            raise InputError(
                f"{self.name} gives {most} vectors for one utterance, and a sweep needs one. "
                "End it with a cFunctionals that has `frameMode = full` and writes level `func`."
            )
        return np.vstack(
            [out if len(out) else np.full(out.shape[1], np.nan, np.float32) for out in outputs]
        )


def built_in_file(name: str) -> Path | None:
    """The configuration file of openEAR or of a set that the opensmile package ships."""
    name = ALIASES.get(name.lower(), name.lower())
    if name == "openear":
        return Path(__file__).with_name("openear.conf")
    return package_folder() / f"{PACKAGE_SETS[name]}.conf" if name in PACKAGE_SETS else None


def built_in(name: str) -> SmileRecipe | None:
    file = built_in_file(name)
    return SmileRecipe(name, _built_in_config(file)) if file else None


def _group(column: str) -> str:
    descriptor = column.removeprefix("pcm_").removeprefix("fftMag_")
    return next((group for group, start in GROUPS.items() if re.match(start, descriptor)), "other")


@cache
def _engine_version() -> str:
    return version("opensmile")


_built_in_config = cache(read_config)
_names = cache(smile.feature_names)
