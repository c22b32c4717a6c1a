"""Finds the layers that a faster implementation can replace."""

from collections.abc import Iterable

from torch import nn


def find_linear_layers(modules: Iterable[nn.Module]) -> list[tuple[nn.Module, str, nn.Linear]]:
    """Returns (parent, attribute name, layer) for each linear layer within `modules`."""
    return [
        (parent, name, layer)
        for module in modules
        for parent in module.modules()
        for name, layer in parent.named_children()
        if isinstance(layer, nn.Linear)
    ]
