"""Fitting each part of a learned representation, and turning utterances into its rows.

A part's weights are plain arrays. `fit` is never given a held-out utterance, and utterances
pass through a network one at a time, so no row depends on another utterance of its batch.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from features.recipes.learned import Training, networks, rbm
from features.recipes.learned.batches import Labels, segment_batches, sequence_batches
from features.recipes.learned.descent import train
from features.recipes.learned.segments import Floats, Utterance, windows
from features.recipes.learned.systems import BLSTM_INPUTS, SEGMENT_WIDTHS, schedule_of
from features.recipes.torch_runtime import device, fast_precision, keep_freed_memory

Weights = dict[str, NDArray[Any]]

SEGMENTS_AT_ONCE = 64


class Parts:
    """The parts of one fold, applied to some utterances. Load or fit a part after its inputs."""

    def __init__(self, utterances: Sequence[Utterance], n_classes: int, training: Training) -> None:
        self.utterances = utterances
        self.n_classes = n_classes
        self.training = training
        self.networks: dict[str, Any] = {}
        self._features: dict[str, list[Floats]] = {}

    def fit(self, part: str, labels: Labels, seed: int) -> None:
        """Train the part on all the utterances."""
        keep_freed_memory()
        with torch.random.fork_rng(devices=[device()] if device().type == "cuda" else []):
            torch.manual_seed(seed)
            self.networks[part] = self._build(part)
            if part in BLSTM_INPUTS:
                schedule = self.training.blstm
                sampler = functools.partial(sequence_batches, stride=schedule.stride)
                inputs = list(self._fused(part))
                train(self.networks[part], inputs, labels, sampler, schedule, self.training, seed)
            else:
                self._fit_segment_network(part, labels, seed)

    def weights(self, part: str) -> Weights:
        state = self.networks[part].state_dict()
        return {name: value.cpu().contiguous().numpy() for name, value in state.items()}

    def load(self, part: str, weights: Weights) -> None:
        self.networks[part] = self._build(part)
        self.networks[part].load_state_dict({k: torch.tensor(v) for k, v in weights.items()})

    def rows(self, part: str) -> Floats:
        """A row per utterance: the mean of its scaled segments, or a BLSTM's class scores."""
        if part not in BLSTM_INPUTS:
            return np.array([x.mean(0, dtype=np.float64) for x in self._scaled(part)], np.float32)
        stride = self.training.blstm.stride
        with torch.no_grad():
            sequences = (_tensor(x[None, ::stride]) for x in self._fused(part))
            return np.concatenate([self.networks[part](x).cpu().numpy() for x in sequences])

    def _build(self, part: str) -> nn.Module:
        network: nn.Module
        if part in BLSTM_INPUTS:
            width = sum(SEGMENT_WIDTHS[name] for name in BLSTM_INPUTS[part])
            network = networks.Blstm(width, self.n_classes)
        elif part == "cnn":
            network = networks.Cnn(self.n_classes, self.training.cnn)
        elif part == "bottleneck":
            network = networks.Bottleneck(self.n_classes, self.training.bottleneck)
        else:
            network = networks.dnn(self.n_classes) if part == "dnn" else networks.raw_is09()
        return network.to(device()).eval()

    def _fit_segment_network(self, part: str, labels: Labels, seed: int) -> None:
        network, inputs = self.networks[part], self._inputs(part)
        network.standard.fit_standard(
            network.prepare(chunk).flatten(0, -2) for x in inputs for chunk in _chunks(x)
        )
        if part == "bottleneck":
            schedule, rng = self.training.bottleneck, np.random.default_rng(seed)
            rbm.pretrain(
                network.hidden_layers,
                lambda: (
                    network.standard(batch.to(device()))
                    for _ in range(schedule.rbm_epochs)
                    for batch, _labels in segment_batches(inputs, labels, schedule, rng)
                ),
            )
        if plan := schedule_of(part, self.training):
            train(network, inputs, labels, segment_batches, plan, self.training, seed)
        network.unit_range.fit_range(map(_tensor, self._segment_features(part)))

    def _inputs(self, part: str) -> list[Floats]:
        if part == "cnn":
            return [windows(utterance.waveform) for utterance in self.utterances]
        return [np.asarray(utterance.is09) for utterance in self.utterances]

    def _segment_features(self, part: str) -> list[Floats]:
        if part not in self._features:
            features = self.networks[part].features
            with torch.no_grad(), fast_precision():
                self._features[part] = [
                    torch.cat([features(chunk) for chunk in _chunks(x)]).float().cpu().numpy()
                    for x in self._inputs(part)
                ]
        return self._features[part]

    def _scaled(self, part: str) -> Iterator[Floats]:
        unit_range = self.networks[part].unit_range
        return (unit_range(_tensor(x)).cpu().numpy() for x in self._segment_features(part))

    def _fused(self, blstm: str) -> Iterator[Floats]:
        return map(np.hstack, zip(*map(self._scaled, BLSTM_INPUTS[blstm]), strict=True))


def _chunks(segments: Floats) -> Iterator[Tensor]:
    for start in range(0, len(segments), SEGMENTS_AT_ONCE):
        yield _tensor(segments[start : start + SEGMENTS_AT_ONCE])


def _tensor(array: Floats) -> Tensor:
    return torch.from_numpy(np.array(array)).to(device())
