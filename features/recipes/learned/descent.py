"""Gradient descent on the cross entropy, with optional early stopping."""

import copy
import math
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from features.errors import InputError
from features.recipes.learned import Schedule, Training
from features.recipes.learned.batches import Batches, Labels, n_batches
from features.recipes.learned.segments import Floats
from features.recipes.torch_runtime import device, fast_precision

Sampler = Callable[[Sequence[Floats], Labels, Schedule, np.random.Generator], Batches]

WARM_UP = 0.1
VALIDATION_BATCHES = 32


def train(
    network: nn.Module,
    utterances: Sequence[Floats],
    labels: Labels,
    sampler: Sampler,
    schedule: Schedule,
    training: Training,
    seed: int,
) -> None:
    """Fit the network to these utterances, some of which `training.validation` sets aside."""
    rng = np.random.default_rng(seed)
    aside = validation_mask(labels, training.validation, rng)

    def batches(mask: np.ndarray, plan: Schedule, rng: np.random.Generator) -> Batches:
        return sampler(list(compress(utterances, mask)), labels[mask], plan, rng)

    checks = schedule.model_copy(
        update={"draws": min(schedule.draws, VALIDATION_BATCHES * schedule.batch)}
    )
    validation = list(batches(aside, checks, rng)) if aside.any() else []
    optimiser = torch.optim.AdamW(
        network.parameters(), schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    steps = schedule.epochs * n_batches(schedule)
    rates = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (WARM_UP * steps), 1 - step / steps)
    )
    best_loss, best_epoch, best_state = math.inf, 0, None
    for epoch in range(schedule.epochs):
        network.train()
        for inputs, targets in batches(~aside, schedule, rng):
            optimiser.zero_grad()
            loss = _loss(network, inputs, targets)
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            rates.step()
        if not loss.isfinite():
            raise InputError("A network diverged. Lower its learning_rate under 'training:'.")
        network.eval()
        if validation:
            with torch.no_grad():
                validation_loss = sum(float(_loss(network, *batch)) for batch in validation)
            if validation_loss < best_loss:
                best_loss, best_epoch = validation_loss, epoch
                best_state = copy.deepcopy(network.state_dict())
            elif epoch - best_epoch >= training.patience:
                break
    optimiser.zero_grad()
    if best_state is not None:
        network.load_state_dict(best_state)


def validation_mask(labels: Labels, share: float, rng: np.random.Generator) -> np.ndarray:
    """Whole utterances, that share of each class. A class always keeps one to train on."""
    mask = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        mask[members[: min(math.ceil(share * len(members)), len(members) - 1)]] = True
    return mask


def _loss(network: nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    with fast_precision():
        scores = network(inputs.to(device()))
    return cross_entropy(scores.float(), targets.to(device()))
