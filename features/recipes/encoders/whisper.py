"""Whisper's encoder on recordings of any length that it has positions for, packed end to end.

The encoder in transformers insists on 30 s of input, and loads with a decoder twice its size.
Here the frames of several recordings form one matrix for the linear layers, and attention runs
on each recording's own frames. So nothing is padded, and no recording sees another.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from features.audio import SAMPLE_RATE, Waveform
from features.errors import InputError
from features.recipes.checkpoints import Checkpoint
from features.recipes.encoders.products import Convolution, Linear, attention
from features.recipes.encoders.state_dict import check_state_dict, read_state_dict
from features.recipes.torch_runtime import device


class Whisper:
    def __init__(self, checkpoint: Checkpoint, last_block: int, precision: torch.dtype) -> None:
        config, weights = checkpoint.settings("config.json"), _Weights(checkpoint)
        if (activation := config.get("activation_function", "gelu")) != "gelu":
            raise InputError(f"{checkpoint.location} uses {activation}, where Whisper has gelu.")
        self.log_mel = _LogMel(checkpoint.extractor_settings())
        n_bands, expected_bands = len(self.log_mel.filters), weights["conv1.weight"].shape[1]
        if n_bands != expected_bands:
            raise InputError(
                f"{checkpoint.location} takes {expected_bands} mel bands, but its feature "
                f"extractor gives {n_bands}. Set `feature_size` to {expected_bands} in its "
                "preprocessor_config.json or processor_config.json."
            )
        self.stem = [
            Convolution(*weights.layer(name), precision, stride)
            for name, stride in (("conv1", 1), ("conv2", 2))
        ]
        self.positions = weights.exact("embed_positions.weight")
        # The stem halves the frames, and each remaining frame needs a position.
        self.max_samples: float = 2 * len(self.positions) * self.log_mel.hop
        heads = config["encoder_attention_heads"]
        self.blocks = [
            _Block(weights, f"layers.{index}", precision, heads) for index in range(last_block)
        ]
        # Only the output of the encoder's last block is normalised.
        is_whole = last_block == config["encoder_layers"]
        self.last_norm = weights.norm("layer_norm") if is_whole else None

    def frames(self, pieces: Sequence[Waveform]) -> Iterator[tuple[int, Tensor]]:
        inputs = list(map(self.log_mel, pieces))
        for layer in self.stem:
            windows = [layer.windows(functional.pad(x, (0, 0, 1, 1))) for x in inputs]
            lengths = list(map(len, windows))
            inputs = list(functional.gelu(layer(torch.cat(windows))).split_with_sizes(lengths))
        state = torch.cat([x + self.positions[: len(x)] for x in inputs])
        for block in self.blocks:
            yield from enumerate(state.split_with_sizes(lengths))
            state = block(state, lengths)
        yield from enumerate(
            (self.last_norm(state) if self.last_norm else state).split_with_sizes(lengths)
        )


class _LogMel:
    """What `WhisperFeatureExtractor` computes, without the second that its import takes."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.size, self.hop = settings.get("n_fft", 400), settings.get("hop_length", 160)
        # Slaney's mel scale is linear up to 1000 Hz, which is 15 mel, and logarithmic above.
        step, top = np.log(6.4) / 27, SAMPLE_RATE / 2
        mels = np.linspace(0, 15 + np.log(top / 1000) / step, settings.get("feature_size", 80) + 2)
        edges = np.where(mels < 15, mels / 15, np.exp(step * (mels - 15))) * 1000
        hertz = np.linspace(0, top, self.size // 2 + 1)
        triangles = [
            np.interp(hertz, (low, centre, high), (0, 2 / (high - low), 0))
            for low, centre, high in np.lib.stride_tricks.sliding_window_view(edges, 3)
        ]
        self.filters = torch.tensor(np.array(triangles), dtype=torch.float32)

    def __call__(self, piece: Waveform) -> Tensor:
        """(n_frames, n_bands), with an even number of frames, as the stem halves them."""
        samples, window = torch.tensor(piece, dtype=torch.float32), torch.hann_window(self.size)
        spectrum = torch.stft(samples, self.size, self.hop, window=window, return_complex=True)
        mel = (self.filters @ spectrum[:, :-1].abs().square()).clamp(min=1e-10).log10().T
        mel = (mel.clamp(min=mel.max() - 8) + 4) / 4
        return mel[: len(mel) // 2 * 2].to(device())


class _Weights:
    """The encoder's tensors by name."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.location = checkpoint.location
        state_dict = read_state_dict(checkpoint)
        check_state_dict(state_dict, self.location)
        self.tensors = {name.removeprefix("model."): value for name, value in state_dict.items()}

    def __getitem__(self, name: str) -> Tensor:
        if (tensor := self.tensors.get(f"encoder.{name}")) is None:
            raise InputError(f"{self.location} lacks weights of its encoder: encoder.{name}, ...")
        return tensor

    def exact(self, name: str) -> Tensor:
        return self[name].to(device(), torch.float32, copy=True)

    def layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self[f"{name}.weight"], self[f"{name}.bias"]

    def norm(self, name: str) -> Callable[[Tensor], Tensor]:
        weight, bias = self.exact(f"{name}.weight"), self.exact(f"{name}.bias")
        return lambda x: functional.layer_norm(x, weight.shape, weight, bias)


class _Block:
    """One transformer block. The state that it adds to stays in float32."""

    def __init__(self, weights: _Weights, name: str, precision: torch.dtype, heads: int) -> None:
        self.heads = heads
        query, query_bias = weights.layer(f"{name}.self_attn.q_proj")
        key = weights[f"{name}.self_attn.k_proj.weight"]
        value, value_bias = weights.layer(f"{name}.self_attn.v_proj")
        biases = torch.cat([query_bias, torch.zeros_like(query_bias), value_bias])
        self.query_key_value = Linear(torch.cat([query, key, value]), biases, precision)
        self.merge, self.widen, self.narrow = (
            Linear(*weights.layer(f"{name}.{layer}"), precision)
            for layer in ("self_attn.out_proj", "fc1", "fc2")
        )
        self.first_norm = weights.norm(f"{name}.self_attn_layer_norm")
        self.second_norm = weights.norm(f"{name}.final_layer_norm")

    def __call__(self, state: Tensor, lengths: list[int]) -> Tensor:
        """`state` is (n_frames, width), and `lengths` counts each recording's frames in it."""
        projected = self.query_key_value(self.first_norm(state)).unflatten(1, (3, self.heads, -1))
        attended = [
            attention(*recording.permute(1, 2, 0, 3)).transpose(0, 1)
            for recording in projected.split_with_sizes(lengths)
        ]
        state = state.add(self.merge(torch.cat(attended).flatten(1)))
        return state.add_(self.narrow(functional.gelu(self.widen(self.second_norm(state)))))
