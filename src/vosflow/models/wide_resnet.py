"""OnAVOS's network: the wide ResNet-38 (model A1) of Wu, Shen and van den Hengel."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from vosflow.errors import VosflowError
from vosflow.models.checkpoints import Checkpoint
from vosflow.models.mxnet_params import read_mxnet_params
from vosflow.models.onavos_network import BackboneSegmenter


class BlockGroup(NamedTuple):
    block_count: int
    widths: tuple[int, ...]  # of the convolutions in each block
    stride: int
    dilation: int


STEM_WIDTH = 64
BLOCK_GROUPS = (
    BlockGroup(3, (128, 128), 2, 1),
    BlockGroup(3, (256, 256), 2, 1),
    BlockGroup(6, (512, 512), 2, 1),
    BlockGroup(3, (512, 1024), 1, 2),
    BlockGroup(1, (512, 1024, 2048), 1, 4),
    BlockGroup(1, (1024, 2048, 4096), 1, 4),
)
MXNET_BATCH_NORM_SUFFIXES = {
    "weight": "gamma",
    "bias": "beta",
    "running_mean": "moving_mean",
    "running_var": "moving_var",
}


class _ResidualBlock(nn.Module):
    """A pre-activation block: two 3×3 convolutions, or a 1×1, 3×3, 1×1 bottleneck."""

    def __init__(self, channels: int, widths: tuple[int, ...], stride: int, dilation: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU())
        self.shortcut = None
        if stride > 1 or channels != widths[-1]:
            self.shortcut = nn.Conv2d(channels, widths[-1], 1, stride, bias=False)
        self.branch = nn.Sequential()
        kernel_sizes = (3, 3) if len(widths) == 2 else (1, 3, 1)
        for width, kernel_size in zip(widths, kernel_sizes, strict=True):
            if len(self.branch):
                self.branch.extend([nn.BatchNorm2d(channels), nn.ReLU()])
            padding = dilation * (kernel_size // 2)
            self.branch.append(
                nn.Conv2d(channels, width, kernel_size, stride, padding, dilation, bias=False)
            )
            channels, stride = width, 1

    def forward(self, features: Tensor) -> Tensor:
        activated = self.activate(features)
        shortcut = features if self.shortcut is None else self.shortcut(activated)
        return self.branch(activated) + shortcut

    def iter_mxnet_layers(self, block_name: str) -> Iterator[tuple[str, nn.Module]]:
        """Yields each layer that has weights, with its name in the published files."""
        if self.shortcut is not None:
            yield f"res{block_name}_branch1", self.shortcut
        layers = [*self.activate, *self.branch]  # batch norm, ReLU, convolution, repeated
        for index, (batch_norm, _, convolution) in enumerate(batched(layers, 3)):
            branch_name = f"branch2b{index}" if index else "branch2a"
            yield f"bn{block_name}_{branch_name}", batch_norm
            yield f"res{block_name}_{branch_name}", convolution


class WideResNet38(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        channels = STEM_WIDTH
        self.groups = nn.ModuleList([nn.Conv2d(3, channels, 3, padding=1, bias=False)])
        for block_count, widths, stride, dilation in BLOCK_GROUPS:
            blocks = nn.Sequential(_ResidualBlock(channels, widths, stride, dilation))
            channels = widths[-1]
            for _ in range(block_count - 1):
                blocks.append(_ResidualBlock(channels, widths, 1, dilation))
            self.groups.append(blocks)
        self.activate = nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU())
        # This convolution has stride 2 in the classifier, so dilation starts only after it.
        self.set_transition_dilation(1)

    def set_transition_dilation(self, dilation: int) -> None:
        convolution = cast(nn.Conv2d, self.get_submodule("groups.4.0.branch.0"))
        convolution.dilation = convolution.padding = dilation, dilation

    def iter_mxnet_layers(self) -> Iterator[tuple[str, nn.Module]]:
        stem, *groups = self.groups
        yield "conv1a", stem
        for level, group in enumerate(groups, start=2):
            for index, block in enumerate(cast(list[_ResidualBlock], group)):
                yield from block.iter_mxnet_layers(f"{level}b{index}" if index else f"{level}a")
        yield "bn7", self.activate[0]

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        """Maps (batch, 3, height, width) to features at strides 1, 2, 4 and 8."""
        outputs = []
        for group in self.groups:
            outputs.append(features := group(features))
        return *outputs[:3], self.activate(features)


class WideResNetSegmenter(BackboneSegmenter):
    checkpoint_name = "WideNetwork"
    backbone: WideResNet38

    def __init__(self, use_upsampling: bool) -> None:
        group_widths = [BLOCK_GROUPS[index].widths[-1] for index in (0, 1, -1)]
        super().__init__(WideResNet38(), (STEM_WIDTH, *group_widths), use_upsampling)

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        super().restore_checkpoint(checkpoint)
        if checkpoint.version == 1:
            self.backbone.set_transition_dilation(2)

    @torch.no_grad()
    def load_published_weights(self, path: Path) -> None:
        """Loads a `.params` file of github.com/itijyou/ademxapp, without its class scores."""
        arrays, layers = read_mxnet_params(path), dict(self.backbone.iter_mxnet_layers())
        if "conv6a_weight" in arrays:  # The ImageNet classifier lacks this layer.
            layers["conv6a"] = self.top[0]
        for layer_name, layer in layers.items():
            tensors = layer.state_dict()
            is_batch_norm = isinstance(layer, nn.BatchNorm2d)
            suffixes = MXNET_BATCH_NORM_SUFFIXES if is_batch_norm else {key: key for key in tensors}
            for key, suffix in suffixes.items():
                name, shape = f"{layer_name}_{suffix}", tuple(tensors[key].shape)
                if name not in arrays or arrays[name].shape != shape:
                    raise VosflowError(
                        f"onavos.wide_resnet.weights: not a wide ResNet-38 (model A1), "
                        f"which has {name} with shape {shape}"
                    )
                tensors[key].copy_(torch.tensor(arrays[name]))
