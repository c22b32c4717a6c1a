"""Linear layers for a CPU with AMX.

There oneDNN takes several times as long to build a kernel as to run it, and builds one for each
row count. `InferenceRuntime.round_up_size` therefore pads token counts to a few buckets.
"""

import os

import torch
from torch import Tensor, nn

from vosflow.models.acceleration.module_search import find_linear_layers

# The row count for which oneDNN chooses the layout of the weights.
TYPICAL_ROW_COUNT = 1024


class AmxLinear(nn.Module):
    """A frozen linear layer whose weights are reordered for AMX once."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.packed_weight = torch.ops.mkldnn._reorder_linear_weight(
            layer.weight, TYPICAL_ROW_COUNT
        )
        self.bias = layer.bias

    def forward(self, tokens: Tensor) -> Tensor:
        rows = tokens.flatten(0, -2)
        outputs = torch.ops.mkldnn._linear_pointwise(
            rows, self.packed_weight, self.bias, "none", [], ""
        )
        return outputs.unflatten(0, tokens.shape[:-1])


def convert_to_amx(*modules: nn.Module) -> None:
    """Replaces the linear layers within `modules`."""
    # oneDNN reads this limit when it builds its first kernel.
    os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = "2048"
    for parent, name, layer in find_linear_layers(modules):
        setattr(parent, name, AmxLinear(layer))
