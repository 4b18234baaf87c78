"""wav2vec 2.0, HuBERT and WavLM: the models of transformers, with faster products inside.

They normalise over time and convolve across 2.5 s, so recordings pass through one at a time.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from features.audio import SAMPLE_RATE, Waveform
from features.errors import InputError
from features.recipes.checkpoints import Checkpoint
from features.recipes.encoders.products import Linear, rounded
from features.recipes.encoders.state_dict import check_state_dict, read_state_dict
from features.recipes.torch_runtime import device

LAST = torch.channels_last


class Wav2Vec2:
    max_samples = math.inf

    def __init__(self, checkpoint: Checkpoint, last_block: int, precision: torch.dtype) -> None:
        self.last_block = last_block
        self.extractor: Any = transformers.Wav2Vec2FeatureExtractor.from_dict(
            checkpoint.extractor_settings()
        )
        self.model = _load(checkpoint, last_block).to(device()).eval()
        _replace_products(self.model, precision)

    def frames(self, pieces: Sequence[Waveform]) -> Iterator[tuple[int, Tensor]]:
        for index, piece in enumerate(pieces):
            prepared = self.extractor(piece, sampling_rate=SAMPLE_RATE, return_tensors="pt")
            output = self.model(prepared.input_values.to(device()), output_hidden_states=True)
            for state in output.hidden_states[: self.last_block + 1]:
                yield index, state[0]


def _load(checkpoint: Checkpoint, last_block: int) -> Any:
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    # transformers casts integer weights to float, and drops the scales that belong to them.
    check_state_dict(read_state_dict(checkpoint), checkpoint.location)
    depth = checkpoint.settings("config.json")["num_hidden_layers"]
    # Given a hub model's name in place of its folder, transformers would contact the hub.
    model, loading = transformers.AutoModel.from_pretrained(
        checkpoint.existing("config.json").parent,
        use_safetensors="safetensors" in checkpoint.weights,
        # One more block is loaded than is read, as the output of the last may be normalised.
        num_hidden_layers=min(depth, last_block + 1),
        dtype=torch.float32,
        output_loading_info=True,
        trust_remote_code=False,
    )
    # transformers fills in missing weights at random.
    if missing := sorted(set(loading["missing_keys"]) - {"masked_spec_embed"}):
        raise InputError(f"{checkpoint.location} lacks weights of its encoder: {missing[0]}, ...")
    return model


def _replace_products(model: nn.Module, precision: torch.dtype) -> None:
    for parent in list(model.modules()):
        if type(parent).__name__ == "WavLMAttention":  # It reads its layers' weights directly.
            continue
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear:
                # The last blocks' attention scores are so large that bfloat16 would reorder them.
                own = torch.float32 if name in ("q_proj", "k_proj") else precision
                setattr(parent, name, _Linear(layer.weight, layer.bias, own))
            # The first convolution reads the samples themselves, which bfloat16 would blur.
            elif isinstance(layer, nn.Conv1d) and layer.in_channels > 1:
                setattr(parent, name, _Convolution(layer, precision))


class _Linear(Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).float()


class _Convolution(nn.Module):
    """`nn.Conv1d` with the channels of a frame side by side in memory, as oneDNN prefers."""

    def __init__(self, layer: nn.Conv1d, precision: torch.dtype) -> None:
        super().__init__()
        self.kernel = rounded(layer.weight[:, :, None], precision).contiguous(memory_format=LAST)
        self.offset = None if layer.bias is None else rounded(layer.bias, precision)
        self.shape: Any = (1, *layer.stride), (0, *layer.padding), 1, layer.groups

    def forward(self, x: Tensor) -> Tensor:
        image = x[:, :, None].to(self.kernel.dtype, memory_format=LAST)
        return torch.conv2d(image, self.kernel, self.offset, *self.shape)[:, :, 0].float()
