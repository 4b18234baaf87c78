"""A convolution through the discrete Fourier transform, for CPUs without bfloat16.

The CNN's second layer is most of its cost, and needs a third of the products this way. The
transforms are matrix products: on images this small they beat an FFT, and need no transposing.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor, nn


class FourierConv2d(nn.Conv2d):
    """`nn.Conv2d` with no bias, padding or stride: the same weights, and the same result."""

    def __init__(self, n_in: int, n_out: int, size: int) -> None:
        super().__init__(n_in, n_out, size, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        if input.device.type != "cpu" or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        n, n_in, height, width = input.shape
        size, n_out = self.kernel_size[0], self.out_channels
        dft = _transforms(height, width, size, input.dtype)

        rows = _each(dft.across, input.permute(2, 3, 0, 1).reshape(height, width, -1))
        spectra = _each(dft.down, rows.view(2 * height, -1, n * n_in).transpose(0, 1))
        spectra = spectra.view(-1, 2, n, n_in)  # frequency, real or imaginary, image, channel
        times_i = torch.stack([-spectra[:, 1], spectra[:, 0]], 1)
        taps = self.weight.permute(2, 3, 1, 0).reshape(size * size, -1)
        real, imaginary = ((part @ taps).view(-1, n_in, n_out) for part in dft.filters)
        products = spectra.flatten(1, 2).bmm(real).baddbmm_(times_i.flatten(1, 2), imaginary)

        columns = _each(dft.up, products.view(-1, 2 * height, n * n_out))
        output = _each(dft.back, columns.view(-1, height - size + 1, n * n_out).transpose(0, 1))
        output = output.view(len(output), -1, n, n_out).permute(2, 3, 0, 1)
        return output.contiguous(memory_format=torch.channels_last)


class _Transforms(NamedTuple):
    """Real matrices. The inverses give only the positions where a filter fits the image."""

    across: Tensor
    down: Tensor
    filters: Tensor
    up: Tensor
    back: Tensor


@functools.cache
def _transforms(height: int, width: int, size: int, dtype: torch.dtype) -> _Transforms:
    bins = width // 2 + 1
    wide = torch.fft.rfft(torch.eye(width, dtype=torch.float64)).T
    tall = torch.fft.fft(torch.eye(height, dtype=torch.float64))
    # Conjugated, because a network's convolution is a correlation.
    filters = torch.einsum("fj,ki->fkij", wide[:, :size], tall[:, :size]).conj()
    filters = filters.reshape(-1, size * size)
    up = _as_real(tall.conj()[: height - size + 1] / height)
    units = torch.kron(torch.eye(bins), torch.tensor([[1], [1j]], dtype=torch.complex128))
    matrices = (
        torch.cat([wide.real, wide.imag]),
        _as_real(tall).flatten(0, 1),
        torch.stack([filters.real, filters.imag]),
        up.transpose(0, 1).flatten(0, 1),
        torch.fft.irfft(units, width).T[: width - size + 1],
    )
    return _Transforms(*(matrix.to(dtype).contiguous() for matrix in matrices))


def _as_real(matrix: Tensor) -> Tensor:
    """(m, n) complex to (m, 2, 2n) real, for vectors whose real and imaginary parts alternate."""
    real, imaginary = matrix.real, matrix.imag
    parts = [torch.stack([real, -imaginary], -1), torch.stack([imaginary, real], -1)]
    return torch.stack(parts, 1).flatten(2)


def _each(transform: Tensor, matrices: Tensor) -> Tensor:
    return transform.expand(len(matrices), -1, -1).bmm(matrices)
