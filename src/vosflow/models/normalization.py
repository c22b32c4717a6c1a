"""The input normalization that a pretrained backbone expects."""

import json
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from vosflow.models import hub
from vosflow.models.runtime import IMAGENET_MEAN, IMAGENET_STD, InferenceRuntime
from vosflow.structures.types import Array


@dataclass(frozen=True)
class Normalization:
    """The mean and standard deviation of each RGB channel, on a scale from 0 to 1."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def normalize_images(self, images: Array, runtime: InferenceRuntime) -> Tensor:
        """Converts (batch, height, width, 3) uint8 to (batch, 3, height, width) on the device."""
        mean, std = runtime.to_device(np.array([self.mean, self.std], np.float32))
        return ((runtime.to_device(images) / 255 - mean) / std).permute(0, 3, 1, 2)


IMAGENET = Normalization(IMAGENET_MEAN, IMAGENET_STD)


def read_normalization(model_name: str) -> Normalization:
    """Reads timm's pretrained config. DETR has none, and was trained with ImageNet's values."""
    config = json.loads((hub.fetch_model(model_name) / "config.json").read_text())
    pretrained_config = config.get("pretrained_cfg", {})
    return Normalization(
        tuple(pretrained_config.get("mean", IMAGENET_MEAN)),
        tuple(pretrained_config.get("std", IMAGENET_STD)),
    )
