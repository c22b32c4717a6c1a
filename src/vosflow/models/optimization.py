"""The optimizer and the learning rate schedule of training and of Box2Seg's fine-tuning."""

import math

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from vosflow.config.training import OptimizerSettings

MAX_WARMUP_STEPS, MAX_WARMUP_FRACTION = 500, 0.05


def compute_learning_rate(schedule: OptimizerSettings, step: int) -> float:
    """A linear warm-up, then cosine decay to zero."""
    warmup_steps = min(MAX_WARMUP_STEPS, MAX_WARMUP_FRACTION * schedule.steps)
    warmup = min((step + 1) / warmup_steps, 1)
    return schedule.learning_rate * warmup * (1 + math.cos(math.pi * step / schedule.steps)) / 2


def create_optimizer(
    network: nn.Module, lower_layers: nn.Module, schedule: OptimizerSettings
) -> Optimizer:
    """Groups the trainable parameters by learning rate. A multiplier of 0 freezes them."""
    lower_parameters = set(lower_layers.parameters())
    if schedule.gentle_share == 0:
        lower_layers.requires_grad_(False)
    by_multiplier: dict[float, list[Tensor]] = {}
    for parameter in network.parameters():
        if parameter.requires_grad:
            multiplier = schedule.gentle_share if parameter in lower_parameters else 1
            by_multiplier.setdefault(multiplier, []).append(parameter)
    groups = [
        {"params": parameters, "lr_multiplier": multiplier}
        for multiplier, parameters in by_multiplier.items()
    ]
    if schedule.optimiser == "sgd":
        return torch.optim.SGD(groups, schedule.learning_rate, momentum=0.9, weight_decay=1e-4)
    return torch.optim.Adam(groups, schedule.learning_rate, fused=True)


def set_learning_rate(optimizer: Optimizer, learning_rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = learning_rate * group["lr_multiplier"]
