"""The layers in which an encoder spends its time, each in the fastest form for this machine."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from features.recipes.torch_runtime import device, device_has_bfloat16


def rounded(weights: Tensor, precision: torch.dtype) -> Tensor:
    """A copy of the weights on the device, in the type that their products are computed in.

    A machine without bfloat16 rounds the weights to it and computes in float32. That reproduces
    the part of bfloat16's error that all frames share, and the rest averages out over time.
    """
    computed = precision if device_has_bfloat16() else torch.float32
    return weights.detach().to(precision).to(device(), computed, copy=True)


class Linear(nn.Module):
    """A linear layer in float32 or bfloat16. Its output has the type that it computed in."""

    def __init__(self, weight: Tensor, bias: Tensor | None, precision: torch.dtype) -> None:
        super().__init__()
        self.matrix = rounded(weight, precision).contiguous()
        self.offset = None if bias is None else rounded(bias, precision)
        self.computes_in = self.matrix.dtype
        # In float32, torch uses oneDNN only when given oneDNN's tensors. On AMD processors that
        # is twice as fast as its default.
        self.onednn = (
            self.computes_in == torch.float32
            and self.matrix.is_cpu
            and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
        )
        if self.onednn:
            self.matrix = self.matrix.to_mkldnn()
            self.offset = None if self.offset is None else self.offset.to_mkldnn()

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.computes_in).contiguous()
        if self.onednn:
            return functional.linear(x.to_mkldnn(), self.matrix, self.offset).to_dense()
        return functional.linear(x, self.matrix, self.offset)


class Convolution(Linear):
    """A convolution over time as a linear layer on windows of frames, (n_frames, n_channels)."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, precision: torch.dtype, stride: int
    ) -> None:
        super().__init__(weight.mT.flatten(1), bias, precision)
        self.size, self.stride = weight.shape[2], stride

    def windows(self, frames: Tensor) -> Tensor:
        return frames.to(self.computes_in).unfold(0, self.size, self.stride).mT.flatten(1)


def attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Self-attention within one recording. All are (n_heads, n_frames, head_width)."""
    if query.is_cpu and query.dtype == torch.bfloat16:
        # torch's fused kernel does not use the processor's bfloat16, and takes twice as long.
        scores: Tensor = (query * query.shape[-1] ** -0.5).contiguous() @ key.contiguous().mT
        return scores.softmax(-1) @ value.contiguous()
    return functional.scaled_dot_product_attention(query[None], key[None], value[None])[0]
