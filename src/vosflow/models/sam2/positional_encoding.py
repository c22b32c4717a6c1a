"""SAM 2.1's positional encodings, computed from token coordinates for any grid.

`geometry` is (..., 4 or more) in float32: x, y, and the grid's width and height, in tokens. Angles
stay in float32, since bf16 cannot resolve them.
"""

import math

import torch
from torch import Tensor

TEMPERATURE = 10_000


def compute_sine_encoding(geometry: Tensor, channel_count: int) -> Tensor:
    """Returns (..., channel_count): interleaved sines and cosines of y, then of x."""
    channels = torch.arange(channel_count // 2, device=geometry.device)
    frequencies = 2 * math.pi * _compute_frequencies(channels // 2 * 4 / channel_count)
    positions = ((geometry[..., :2] + 1) / geometry[..., 2:4]).flip(-1)
    phases = channels % 2 * (math.pi / 2)
    return torch.addcmul(phases, positions[..., None], frequencies).sin_().flatten(-2)


def compute_rotation(geometry: Tensor, channel_count: int) -> Tensor:
    """Returns (..., channel_count / 2) complex factors of the axial rotary embedding."""
    exponents = torch.arange(0, channel_count, 4, device=geometry.device) / channel_count
    angles = (geometry[..., :2, None] * _compute_frequencies(exponents)).flatten(-2)
    return torch.complex(angles.cos(), angles.sin())


def apply_rotation(tokens: Tensor, rotation: Tensor) -> Tensor:
    """May overwrite `tokens`."""
    pairs = torch.view_as_complex(tokens.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs.mul_(rotation)).flatten(-2).to(tokens.dtype)


def compute_fourier_encoding(points: Tensor, frequencies: Tensor) -> Tensor:
    """Encodes (..., 2) points, given as fractions of width and height, with (2, n) frequencies."""
    angles = (2 * math.pi * (2 * points - 1)) @ frequencies
    return torch.cat([angles.sin(), angles.cos()], -1)


def compute_time_encoding(times: Tensor, channel_count: int) -> Tensor:
    """Returns (times, channel_count), for the ages of object pointers."""
    exponents = torch.arange(channel_count // 2) // 2 * 4 / channel_count
    angles = times[:, None] * _compute_frequencies(exponents)
    return torch.cat([angles.sin(), angles.cos()], -1)


def _compute_frequencies(exponents: Tensor) -> Tensor:
    return torch.exp(-math.log(TEMPERATURE) * exponents)
