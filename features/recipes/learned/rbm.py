"""Pre-training of logistic layers as a stack of restricted Boltzmann machines."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

# Gaussian visible units are unbounded, and diverge at the rate that suits binary ones.
GAUSSIAN_RATE, BINARY_RATE = 0.005, 0.05


def pretrain(layers: Sequence[nn.Linear], batches: Callable[[], Iterable[Tensor]]) -> None:
    """Train each layer on the output of those below it. The batches are standardised inputs."""
    for depth, layer in enumerate(layers):
        gaussian = depth == 0
        visible_bias = torch.zeros_like(layer.weight[0])
        parameters = [layer.weight, layer.bias, visible_bias]
        optimiser = torch.optim.SGD(
            parameters, GAUSSIAN_RATE if gaussian else BINARY_RATE, momentum=0.9, weight_decay=2e-4
        )
        with torch.no_grad():
            for visible in batches():
                for below in layers[:depth]:
                    visible = below(visible).sigmoid()
                gradients = contrastive_divergence(layer, visible_bias, visible, gaussian)
                for parameter, gradient in zip(parameters, gradients, strict=True):
                    parameter.grad = gradient
                optimiser.step()


def contrastive_divergence(
    layer: nn.Linear, visible_bias: Tensor, visible: Tensor, gaussian: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """CD-1 gradients of the weights, the hidden bias and the visible bias, for descent."""
    hidden = layer(visible).sigmoid()
    recalled = torch.bernoulli(hidden) @ layer.weight + visible_bias
    if not gaussian:
        recalled = recalled.sigmoid()
    hidden_again = layer(recalled).sigmoid()
    return (
        (hidden_again.T @ recalled - hidden.T @ visible) / len(visible),
        (hidden_again - hidden).mean(0),
        (recalled - visible).mean(0),
    )
