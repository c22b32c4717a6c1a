"""The frozen features that the CPU-sized OnAVOS and Box2Seg networks are trained on."""

import math
from typing import Self

import timm
import torch
import torch.nn.functional as F
from torch import Tensor

from vosflow.models import checkpoints, hub
from vosflow.models.acceleration import int8
from vosflow.models.dinov2 import Dinov2Encoder
from vosflow.models.normalization import read_normalization
from vosflow.models.pretrained import PretrainedWeights
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures.types import Array

TOKEN_STRIDE = 16
RESNET_CHANNELS = 128, 64  # at strides 8 and 4


class FrozenBackbone:
    """A DINOv2 transformer for semantics, and the first layers of a ResNet-18 for detail."""

    def __init__(
        self, model: str, detail_model: str, layer_count: int, runtime: InferenceRuntime
    ) -> None:
        self.runtime, weights = runtime, PretrainedWeights.load(model, "dinov2", runtime)
        self.transformer = Dinov2Encoder(weights)
        # The last layer encodes the category; the middle layers retain more instance appearance.
        depth = len(self.transformer.blocks)
        self.layer_numbers = [depth * quarter // 4 for quarter in range(5 - layer_count, 5)]
        self.token_channels: int = layer_count * weights.config["hidden_size"]
        self.resnet = timm.create_model("resnet18", features_only=True, out_indices=(1, 2))
        checkpoints.load_state_checked(self.resnet, hub.load_tensors(detail_model), detail_model)
        self.resnet_normalization = read_normalization(detail_model)
        self.resnet.to(runtime.device).to(memory_format=torch.channels_last)
        self.resnet.requires_grad_(False).eval()
        if runtime.use_int8:
            int8.convert_to_int8([self.transformer.blocks], lambda image: self.encode(image[None]))

    def __deepcopy__(self, _memo: object) -> Self:
        """Copies of a network share their frozen backbone."""
        return self

    def encode(self, images: Array) -> list[Tensor]:
        """Maps (batch, height, width, 3) uint8 to channels-first features at strides 16, 8 and 4."""
        resnet_pixels = self.resnet_normalization.normalize_images(images, self.runtime)
        resnet_levels = reversed(self.resnet(resnet_pixels))
        skips = [_standardize_channels(level.permute(0, 2, 3, 1)) for level in resnet_levels]
        levels = self._encode_tokens(self.runtime.normalize_images(images)), *skips
        return [level.permute(0, 3, 1, 2).to(self.runtime.dtype) for level in levels]

    def _encode_tokens(self, pixels: Tensor) -> Tensor:
        """Returns (batch, rows, columns, channels): the patch tokens of several layers."""
        grid_shape = [math.ceil(size / TOKEN_STRIDE) for size in pixels.shape[2:]]
        input_shape = [self.transformer.patch_size * count for count in grid_shape]
        resized = F.interpolate(pixels, input_shape, mode="bilinear")
        layers = self.transformer(resized, self.layer_numbers)
        tokens = torch.cat([_standardize_channels(layer) for layer in layers], -1) / len(layers)
        return tokens.unflatten(1, grid_shape)


def _standardize_channels(features: Tensor) -> Tensor:
    """With zero mean and unit variance on the last axis, a head converges in about 100 steps."""
    return F.layer_norm(features.float(), features.shape[-1:])
