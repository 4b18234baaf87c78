"""Training GerDA's network. The original pre-trains the layers as restricted Boltzmann machines;
here the first is a PCA."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]

COMPONENTS = 512
HIDDEN = (128, 64)
STEPS = 100
BATCH = 512
LEARNING_RATE = 3e-3
# With more weights than utterances any labelling can be separated. Noise on the inputs, in units
# of their mean deviation, makes the network use the directions in which the data really vary.
NOISE = 0.5


def train(X: Array, y: Array, seed: int) -> dict[str, Array]:
    """The network's arrays, with the classes' centres and their pooled precision at its output."""
    classes, y = np.unique(y, return_inverse=True)
    mean = X.mean(axis=0, dtype=np.float64).astype(np.float32)
    X = np.asarray(X, dtype=np.float32) - mean
    axes = _principal_axes(X)
    inputs, members = torch.from_numpy(X @ axes), torch.eye(len(classes))[y]
    random = torch.Generator().manual_seed(seed)
    widths = (inputs.shape[1], *HIDDEN, len(classes) - 1)
    weights = [
        (torch.randn(n_in, n_out, generator=random) / n_in**0.5).requires_grad_()
        for n_in, n_out in pairwise(widths)
    ]
    biases = [torch.zeros(width, requires_grad=True) for width in HIDDEN]

    def network(rows: torch.Tensor) -> torch.Tensor:
        for weight, bias in zip(weights, biases, strict=False):
            rows = torch.tanh(rows @ weight + bias)
        return torch.matmul(rows, weights[-1]).double()

    optimiser = torch.optim.Adam([*weights, *biases], lr=LEARNING_RATE, maximize=True)
    for _ in range(max(STEPS, 30 * len(inputs) // BATCH)):
        batch = torch.randperm(len(inputs), generator=random)[:BATCH]
        noisy = inputs[batch] + NOISE * torch.randn(len(batch), widths[0], generator=random)
        optimiser.zero_grad()
        torch.autograd.backward(fisher_criterion(network(noisy), members[batch].double()))
        optimiser.step()
    with torch.no_grad():
        centres, within, _ = _scatter(network(inputs), members.double())
    tensors = {"centres": centres, "precision": torch.linalg.inv(within)}
    tensors |= {f"weights{depth}": tensor for depth, tensor in enumerate(weights)}
    tensors |= {f"biases{depth}": tensor for depth, tensor in enumerate(biases)}
    arrays = {name: tensor.detach().numpy() for name, tensor in tensors.items()}
    return arrays | {"classes": classes, "mean": mean, "axes": axes}


def fisher_criterion(features: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
    """trace(S_total^-1 S_between). `members` (n, n_classes) holds a row's weight at its class."""
    _, within, between = _scatter(features, members)
    return torch.trace(torch.linalg.solve(within + between, between))


def _scatter(
    features: torch.Tensor, members: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Class means, and the scatter within classes (kept invertible) and between them."""
    members = members / members.sum()
    priors = members.sum(0)
    means = members.T @ features / priors.clamp_min(1e-12)[:, None]  # a batch may lack a class
    residuals = features - means[members.argmax(1)]
    spread = means - priors @ means
    within = residuals.T @ (residuals * members.sum(1, keepdim=True))
    floor = 1e-6 * torch.eye(features.shape[1], dtype=features.dtype)
    return means, within + floor, spread.T @ (spread * priors[:, None])


def _principal_axes(X: Array) -> Array:
    """The leading components of a centred X, scaled to give a mean variance of one."""
    wide = len(X) < X.shape[1]
    variances, vectors = np.linalg.eigh((X @ X.T if wide else X.T @ X).astype(np.float64))
    kept = np.flatnonzero(variances >= variances[-1] * 1e-6)[-COMPONENTS:]
    variances = np.maximum(variances[kept], 1e-30)
    axes = vectors[:, kept].astype(np.float32)
    if wide:
        axes = X.T @ axes / np.sqrt(variances).astype(np.float32)
    axes /= np.float32(np.sqrt(variances.mean() / len(X)))
    return np.asarray(axes)
