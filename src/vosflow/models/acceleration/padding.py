"""Pads variable-size items to a batch with one of a few shapes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vosflow.models.runtime import to_device
from vosflow.structures.types import Array

# The attention bias of padding. It is finite, so that a row of padding alone gives no NaN.
MASKED_LOG_WEIGHT = -1e4

type RowSelection = tuple[Tensor, Array]  # a (rows, channels) tensor and indices into its rows


def stack_padded(
    arrays: Sequence[Array], shape: tuple[int, ...], fill_value: float | Sequence[float] = 0
) -> Array:
    """Stacks `arrays` into one whose leading axes have `shape`, and whose other axes are theirs."""
    stacked = np.empty((*shape, *arrays[0].shape[len(shape) - 1 :]), arrays[0].dtype)
    stacked[...] = fill_value
    for index, array in enumerate(arrays):
        stacked[index][tuple(map(slice, array.shape))] = array
    return stacked


def gather_padded(items: Sequence[Sequence[RowSelection]], shape: tuple[int, ...]) -> Tensor:
    """Returns (*shape, channels): each item's selected rows, concatenated, then arbitrary padding.

    The number of tensor operations does not depend on the number of items.
    """
    tensors = {id(tensor): tensor for item in items for tensor, _ in item}
    row_counts = [tensor.shape[0] for tensor in tensors.values()]
    offsets = dict(zip(tensors, np.cumsum([0, *row_counts]).tolist(), strict=False))
    item_indices = [
        np.concatenate([indices + offsets[id(tensor)] for tensor, indices in item])
        for item in items
    ]
    first, *others = tensors.values()
    table = torch.cat([first, *others]) if others else first
    flat_indices = to_device(stack_padded(item_indices, shape).ravel(), table.device)
    return table.index_select(0, flat_indices).unflatten(0, shape)
