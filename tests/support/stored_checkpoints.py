"""Checkpoints of format version 1, rebuilt with seeded weights from a description of their layout.

`formats/checkpoints-1.json` was written by release 0.1.0. For each network it has the stored class
name, the settings, the tensor names and shapes, and outputs of that release for these weights.
"""

import json
import math
import zlib
from pathlib import Path

import numpy as np
import torch

LAYOUT_FILE = Path(__file__).parents[1] / "formats/checkpoints-1.json"
STRIDES = 1, 7, 3, 11


def generate_tensor(name, shape):
    """Overlapping strides keep the storage small, even for 124 million parameters."""
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    strides = STRIDES[: len(shape)]
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    values = torch.tensor(rng.uniform(-1, 1, int(np.dot(shape, strides))), dtype=torch.float32)
    if len(shape) > 1:
        values /= math.sqrt(math.prod(shape[1:]))
    else:
        values = values / 10 + name.endswith(("weight", "running_var"))
    return values.as_strided(shape, strides)


def rebuild_checkpoint(network_name, directory):
    """Returns the checkpoint's path and the outputs that are expected from it."""
    layout = json.loads(LAYOUT_FILE.read_text())[network_name]
    state = {name: generate_tensor(name, shape) for name, shape in layout["tensors"].items()}
    contents = {"version": 1, "network": network_name, "settings": layout["settings"]}
    torch.save(contents | {"state": state}, path := directory / f"{network_name}.pt")
    return path, layout["outputs"]
