"""Trained networks on disk. They load with `weights_only`, so a file cannot execute code."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from vosflow.errors import VosflowError
from vosflow.models.normalization import IMAGENET, Normalization
from vosflow.utils.atomic_write import atomic_write

# Version 1 stores no normalization: its networks all use ImageNet's.
CHECKPOINT_VERSION = 2


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    version: int
    settings: Mapping[str, object]  # the training recipe's settings, as plain values
    normalization: Normalization
    state: Mapping[str, Tensor]


class CheckpointedNetwork(nn.Module):
    """A network that vosflow trains. `checkpoint_name` and its submodules' names are stored."""

    checkpoint_name: ClassVar[str]
    normalization = IMAGENET

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        load_state_checked(self, checkpoint.state, checkpoint.path)
        self.normalization = checkpoint.normalization


def read_state(path: Path) -> dict[str, Any]:
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # The exception type depends on how the file is malformed.
        raise VosflowError(f"{path.resolve()}: not a checkpoint of plain weights") from error


def write_state(path: Path, contents: Mapping[str, object]) -> None:
    # torch stores a path's name in the archive, so equal weights would give different files.
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        torch.save(dict(contents), file)


def save_checkpoint(
    path: Path, network: CheckpointedNetwork, settings: Mapping[str, object]
) -> None:
    contents = {
        "version": CHECKPOINT_VERSION,
        "network": network.checkpoint_name,
        "settings": dict(settings),
        "normalization": asdict(network.normalization),
        "state": network.state_dict(),
    }
    write_state(path, contents)


def load_checkpoint(path: Path, network_class: type[CheckpointedNetwork]) -> Checkpoint:
    contents = read_state(path)
    if contents.get("network") != network_class.checkpoint_name:
        raise VosflowError(
            f"{path.resolve()}: not a checkpoint that vosflow trained for {network_class.__name__}"
        )
    if contents["version"] > CHECKPOINT_VERSION:
        raise VosflowError(
            f"{path.resolve()}: checkpoint version {contents['version']} needs a newer vosflow"
        )
    return Checkpoint(
        path.resolve(),
        contents["version"],
        contents["settings"],
        Normalization(**contents.get("normalization", asdict(IMAGENET))),
        contents["state"],
    )


def load_state_checked(network: nn.Module, state: Mapping[str, Tensor], source: object) -> None:
    """Loads `state`, which must hold every tensor of `network`. Extra tensors are ignored."""
    for name, tensor in network.state_dict().items():
        if name.endswith("num_batches_tracked"):
            continue
        if getattr(state.get(name), "shape", None) != tensor.shape:
            raise VosflowError(
                f"{source}: does not fit the configured network, "
                f"which needs {name} with shape {tuple(tensor.shape)}"
            )
    network.load_state_dict(state, strict=False)
