"""The networks of Guo et al. 2018. Each keeps its scalers as buffers, beside its weights."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from features.recipes.learned import BottleneckSchedule, CnnSchedule
from features.recipes.learned.convolution import FourierConv2d

FFT_POINTS = 256
BINS = FFT_POINTS // 2 + 1


class Affine(nn.Module):
    """Scales the last axis. Fitted in one pass over the training utterances' segments."""

    offset: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("offset", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.offset) * self.scale

    def fit_standard(self, blocks: Iterable[Tensor]) -> None:
        """To mean 0 and deviation 1."""
        sums = [
            torch.stack([torch.ones_like(x).sum(0), x.sum(0), x.square().sum(0)])
            for x in map(Tensor.double, blocks)
        ]
        count, total, squares = torch.stack(sums).sum(0)
        mean = total / count
        self._set(mean, (squares / count - mean.square()).clamp_min(0).sqrt())

    def fit_range(self, blocks: Iterable[Tensor]) -> None:
        """To the range from 0 to 1."""
        low, high = torch.cat([torch.stack(x.aminmax(dim=0)) for x in blocks]).aminmax(dim=0)
        self._set(low, high - low)

    def _set(self, offset: Tensor, spread: Tensor) -> None:
        self.offset.copy_(offset)
        self.scale.copy_(torch.where(spread > 1e-6 * offset.abs() + 1e-20, 1 / spread, 0))


class SegmentNetwork(nn.Module):
    """A classifier of single segments: input, scaler, `body`, `head`.

    The body's output is the segment's features, which `unit_range` takes to the range 0 to 1.
    """

    def __init__(self, n_inputs: int, body: nn.Module, width: int, head: nn.Module) -> None:
        super().__init__()
        self.standard = Affine(n_inputs)
        self.body = body
        self.head = head
        self.unit_range = Affine(width)

    def prepare(self, segments: Tensor) -> Tensor:
        """What `standard` scales."""
        return segments

    def features(self, segments: Tensor) -> Tensor:
        features: Tensor = self.body(self.standard(self.prepare(segments)))
        return features

    def forward(self, segments: Tensor) -> Tensor:
        scores: Tensor = self.head(self.features(segments))
        return scores


def log_spectrogram(segments: Tensor) -> Tensor:
    """(n, 4240) samples to (n, 32, 129) log powers: Hamming windows that overlap by half."""
    window = torch.hamming_window(FFT_POINTS, device=segments.device)
    spectrum = torch.fft.rfft(segments.unfold(1, FFT_POINTS, FFT_POINTS // 2) * window)
    power: Tensor = spectrum.real.square() + spectrum.imag.square()
    return (power + 1e-8).log()  # The floor is the noise of 16-bit audio.


class Cnn(SegmentNetwork):
    def __init__(self, n_classes: int, schedule: CnnSchedule) -> None:
        # Pooling first leaves a quarter of the values to normalise and rectify.
        blocks = [
            layer
            for convolution in (nn.Conv2d(1, 32, 5, bias=False), FourierConv2d(32, 64, 5))
            for layer in (
                convolution,
                nn.MaxPool2d(2),
                nn.BatchNorm2d(convolution.out_channels),
                nn.ReLU(inplace=True),
            )
        ]
        dense = nn.Linear(64 * 5 * 29, 1024, bias=False), nn.BatchNorm1d(1024), nn.ReLU()
        body = nn.Sequential(*blocks, nn.Flatten(), *dense)
        super().__init__(
            BINS, body, 1024, nn.Sequential(nn.Dropout(0.5), nn.Linear(1024, n_classes))
        )
        self.masked_bins = schedule.masked_bins
        self.level_noise = schedule.level_noise
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def prepare(self, segments: Tensor) -> Tensor:
        return log_spectrogram(segments)

    def features(self, segments: Tensor) -> Tensor:
        images = self.standard(self.prepare(segments))
        if self.training:
            images = images * self._band_masks(len(images)).to(images.device)
            images = images + self.level_noise * torch.randn_like(images[:, :1, :1])
        features: Tensor = self.body(images.unsqueeze(3).permute(0, 3, 1, 2))
        return features

    def _band_masks(self, n: int) -> Tensor:
        """Zero on one random band of frequencies per segment, one elsewhere."""
        width = torch.randint(self.masked_bins + 1, (n, 1, 1))
        start = (torch.rand(n, 1, 1) * (BINS - width + 1)).long()
        bins = torch.arange(BINS)
        return (bins < start) | (bins >= start + width)


class Bottleneck(SegmentNetwork):
    """384-100-30-100 logistic units. The features are the 30."""

    def __init__(self, n_classes: int, schedule: BottleneckSchedule) -> None:
        first, second, third = (nn.Linear(*shape) for shape in pairwise([384, 100, 30, 100]))
        body = nn.Sequential(
            nn.Dropout(schedule.input_dropout), first, nn.Sigmoid(), second, nn.Sigmoid()
        )
        head = nn.Sequential(third, nn.Sigmoid(), nn.Linear(100, n_classes))
        super().__init__(384, body, 30, head)
        self.hidden_layers: Sequence[nn.Linear] = (first, second, third)


def dnn(n_classes: int) -> SegmentNetwork:
    """Four layers of 512 rectified units. The features are the last of them."""
    widths = pairwise([384, 512, 512, 512, 512])
    layers = [layer for shape in widths for layer in (nn.Linear(*shape), nn.ReLU())]
    return SegmentNetwork(384, nn.Sequential(*layers), 512, nn.Linear(512, n_classes))


def raw_is09() -> SegmentNetwork:
    return SegmentNetwork(384, nn.Identity(), 384, nn.Identity())


class Blstm(nn.Module):
    """Two bidirectional layers of 200 units, averaged over time: (n, steps, d) to class scores."""

    def __init__(self, n_inputs: int, n_classes: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(n_inputs, 200, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(400, n_classes))

    def forward(self, sequences: Tensor) -> Tensor:
        # Under any autocast cuDNN runs an LSTM in float16, where small gradients vanish.
        with torch.autocast("cuda", enabled=False):
            steps = self.lstm(sequences)[0]
        scores: Tensor = self.head(steps.mean(1))
        return scores
