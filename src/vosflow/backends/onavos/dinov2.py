"""The `light` network: a small head on frozen DINOv2 and ResNet-18 features."""

import torch.nn.functional as F
from torch import Tensor

from vosflow.config.onavos import OnavosModelSettings
from vosflow.models.frozen_backbone import FrozenBackbone
from vosflow.models.runtime import InferenceRuntime
from vosflow.models.segmentation_head import SegmentationHead
from vosflow.structures.types import Image


class Dinov2OnavosBackend:
    def __init__(self, settings: OnavosModelSettings, runtime: InferenceRuntime) -> None:
        self.settings, self.runtime, light = settings, runtime, settings.light
        self.backbone = FrozenBackbone(light.model, light.detail_model, light.layers, runtime)

    def encode(self, image: Image) -> list[Tensor]:
        """Returns (1, channels, height, width) features at strides 16, 8, 4 and 2."""
        pixels = F.avg_pool2d(self.runtime.normalize_images(image[None]), 2)
        return [*self.backbone.encode(image[None]), pixels]

    def build(self) -> SegmentationHead:
        settings, in_channels = self.settings, self.backbone.token_channels
        return SegmentationHead(in_channels, settings.light.width, settings.upsampling)
