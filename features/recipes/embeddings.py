"""Pretrained speech encoders as features: each block's mean and deviation over time.

`openai/whisper-small@4` is the output of the fourth block, and `@0` the input of the first.
`@3-8` is a window of blocks, and `@50%` stands for several windows of half the blocks each.
"""

import functools
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from features.audio import SAMPLE_RATE, Waveform
from features.errors import InputError
from features.files import cache_folder, content_key
from features.recipes.checkpoints import UNQUANTISED_HINT, Checkpoint, find_checkpoint
from features.recipes.shards import Shards
from features.recipes.torch_runtime import TORCH_BYTES, processor_has_bfloat16, require_torch

FORMAT = 1
FAMILIES = ("whisper", "wav2vec2", "hubert", "wavlm")
# The keys of config.json that declare quantisation in transformers, compressed-tensors and MLX.
QUANTISATION_KEYS = ("quantization_config", "compression_config", "quantization")
STATISTICS = ("mean", "std")
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
PRECISION_VARIABLE = "ELM_SWEEPS_PRECISION"
# The operations per second that one core sustains over a whole pass, in each precision.
RATES = {"float32": 1.8e11, "bfloat16": 4e11}
FRAMES_PER_UTTERANCE = 150
# The activations of a piece of 30 s, the longest that passes through an encoder at once.
WORKING_BYTES = 700_000_000


@dataclass(frozen=True)
class EncoderRecipe:
    """Some consecutive blocks of an encoder, side by side."""

    model: str
    checkpoint: Checkpoint
    checkpoint_key: str
    family: str
    depth: int
    width: int
    blocks: range
    precision: str
    gpu = True
    portable = True

    @property
    def name(self) -> str:
        is_whole = len(self.blocks) == self.depth + 1
        return self.model if is_whole else _window(self.model, self.blocks[0], self.blocks[-1])

    @property
    def key(self) -> str:
        # Stored keys name a single block by its number, all by None, and float32 by nothing.
        chosen = {1: self.blocks[0], self.depth + 1: None}.get(len(self.blocks), [*self.blocks])
        precision = [] if self.precision == "float32" else [self.precision]
        return content_key(FORMAT, self.checkpoint_key, chosen, *precision)

    @property
    def names(self) -> Sequence[str]:
        return [
            f"block{block}_{statistic}{unit}"
            for block in self.blocks
            for statistic in STATISTICS
            for unit in range(self.width)
        ]

    @property
    def groups(self) -> Sequence[str]:
        """The blocks, or the two statistics if there is only one block."""
        if len(self.blocks) == 1:
            return [f"{self.name} {name}" for name in STATISTICS for _ in range(self.width)]
        size = len(STATISTICS) * self.width
        return [f"{self.model}@{block}" for block in self.blocks for _ in range(size)]

    @property
    def memory(self) -> int:
        # Whisper's weights are converted one by one. The others are first loaded whole in float32.
        narrow = self.family == "whisper" and self.precision == "bfloat16"
        return TORCH_BYTES + WORKING_BYTES + self._n_weights * (4 if narrow else 8)

    @property
    def seconds(self) -> float:
        return 2 * self._n_weights * FRAMES_PER_UTTERANCE / RATES[self.precision]

    @property
    def _n_weights(self) -> int:
        """A block has 12 weights for each pair of units. What precedes them counts as one more."""
        return 12 * self.width**2 * self.blocks.stop

    @property
    def sources(self) -> Sequence["EncoderRecipe"]:
        """A pass yields every block up to the one at which it stops."""
        return [replace(self, blocks=range(n)) for n in range(self.blocks.stop, self.depth + 2)]

    @property
    def source(self) -> "EncoderRecipe":
        return self.sources[-1]

    @property
    def columns(self) -> slice:
        size = len(STATISTICS) * self.width
        return slice(self.blocks.start * size, self.blocks.stop * size)

    def extract(self, waveforms: Sequence[Waveform]) -> NDArray[np.float32]:
        require_torch(self.name, "transformers")
        from features.recipes.encoders import load_encoder, pooled

        encoder = load_encoder(
            self.checkpoint, self.checkpoint_key, self.blocks[-1], self.precision
        )
        return pooled(encoder, waveforms)[:, self.columns]


def is_encoder(name: str) -> bool:
    """Whether the name is a folder, or has the form of a model's name on the hub."""
    model, _ = _split(name)
    return bool(model) and (Path(model).expanduser().is_dir() or bool(HUB_NAME.fullmatch(model)))


def recipe(name: str, precision: str | None = None, weights: str | None = None) -> EncoderRecipe:
    """A saved model gives the precision and the weight file that it was made with."""
    model, choice = _split(name)
    require_torch(name, "transformers")
    checkpoint = find_checkpoint(model)
    config = checkpoint.settings("config.json")
    if (family := config.get("model_type")) not in FAMILIES:
        raise InputError(
            f"{model} is a model of type {family!r}. The speech encoders that give features "
            f"are of type {', '.join(FAMILIES)}."
        )
    if key := next(filter(config.get, QUANTISATION_KEYS), None):
        raise InputError(f"{model} is quantised: its config.json has `{key}`. {UNQUANTISED_HINT}")
    rate = checkpoint.extractor_settings().get("sampling_rate", SAMPLE_RATE)
    if rate != SAMPLE_RATE:
        raise InputError(f"{model} takes audio at {rate} Hz. Choose one for {SAMPLE_RATE} Hz.")
    depth, width = (
        (config["encoder_layers"], config["d_model"])
        if family == "whisper"
        else (config["num_hidden_layers"], config["hidden_size"])
    )
    if choice.endswith("%"):
        raise InputError(f"{name} is several windows, for a sweep. Name one, as in {model}@0-2.")
    ends = [int(end) for end in choice.split("-")] if choice else [0, depth]
    if max(ends) > depth:
        raise InputError(f"{model} has no block {max(ends)}. Choose from 0 to {depth}.")
    checkpoint = checkpoint.with_weights(weights)
    whole = EncoderRecipe(
        model, checkpoint, checkpoint.key(), family, depth, width, range(depth + 1), "float32"
    )
    precision = precision or os.environ.get(PRECISION_VARIABLE) or _usual(whole, cache_folder())
    if precision not in RATES:
        raise InputError(f"{PRECISION_VARIABLE} is '{precision}'. Use {' or '.join(RATES)}.")
    return replace(whole, blocks=range(min(ends), max(ends) + 1), precision=precision)


def expand(name: str) -> list[str]:
    """Each block of an encoder, its windows of some share of the blocks, or what `name` selects.

    The windows run from the first block to the last, and neighbours overlap by about half.
    """
    model, choice = _split(name)
    if not choice.endswith("%"):
        chosen = recipe(name).blocks
        return [_window(model, chosen[0], chosen[-1])] if choice else blocks(name)
    if not 0 < (percent := int(choice[:-1])) <= 100:
        raise InputError(f"{name}: a window holds from 1% to 100% of the blocks.")
    count = len(recipe(model).blocks)
    size = max(1, (percent * count + 50) // 100)
    steps = math.ceil((count - size) / math.ceil(size / 2))
    starts = np.linspace(0, count - size, steps + 1).round().astype(int).tolist()
    return [_window(model, start, start + size - 1) for start in starts]


def blocks(name: str) -> list[str]:
    """The names of the blocks of an encoder, or of those that `name` selects."""
    chosen = recipe(name)
    return [f"{chosen.model}@{block}" for block in chosen.blocks]


def absolute(name: str) -> str:
    """The name by which an encoder is found from any working folder."""
    model, _ = _split(name)
    folder = Path(model).expanduser()
    return f"{folder.absolute()}{name[len(model) :]}" if folder.is_dir() else name


@functools.cache
def _usual(whole: EncoderRecipe, cache: Path) -> str:
    """The precision in which the cache holds this encoder's vectors, or else the faster one.

    Going by the cache keeps its vectors, and the scores stored for them, in use on any machine.
    The answer is kept, so that it cannot change in the middle of a sweep.
    """
    by_speed = ["bfloat16", "float32"] if processor_has_bfloat16() else ["float32", "bfloat16"]
    for precision in by_speed:
        sources = replace(whole, blocks=range(1), precision=precision).sources
        if any(Shards(source.key, cache).paths() for source in sources):
            return precision
    return by_speed[0]


def _window(model: str, first: int, last: int) -> str:
    return f"{model}@{first}" if first == last else f"{model}@{first}-{last}"


def _split(name: str) -> tuple[str, str]:
    """The model, and its choice of blocks if it has one."""
    found = re.fullmatch(r"(.*)@(\d+(?:-\d+|%)?)", name)
    return (found[1], found[2]) if found else (name, "")
