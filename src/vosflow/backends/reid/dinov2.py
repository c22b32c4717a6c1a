"""DINOv2 features pooled over the mask, concatenated with its color histogram."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from vosflow.backends.reid.color_histogram import compute_histogram
from vosflow.config.reid import Dinov2ReidSettings
from vosflow.models.acceleration.cuda_graphs import GraphedFunction
from vosflow.models.acceleration.padding import stack_padded
from vosflow.models.dinov2 import Dinov2Encoder
from vosflow.models.pretrained import PretrainedWeights
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures import box_ops
from vosflow.structures.types import Array, Image, Mask
from vosflow.utils.scheduler import call_batched, map_concurrently

CROP_MARGIN = 0.1  # as a fraction of the box's size


class Dinov2Embedder:
    thread_safe = True

    def __init__(self, settings: Dinov2ReidSettings, runtime: InferenceRuntime) -> None:
        self.settings, self.runtime = settings, runtime
        weights = PretrainedWeights.load(settings.model, "dinov2", runtime)
        self.encoder = Dinov2Encoder(weights)
        self._run_encoder = GraphedFunction(self._pool_features)

    async def embed(self, image: Image, masks: Sequence[Mask]) -> Array:
        return np.array(await map_concurrently(partial(self._embed_mask, image), masks))

    async def _embed_mask(self, image: Image, mask: Mask) -> Array:
        box = box_ops.mask_to_box(mask)
        region = box_ops.expand_box(box, CROP_MARGIN * box_ops.get_size(box), mask.shape)
        input_size = self.settings.patches * self.encoder.patch_size
        crop = box_ops.crop_image(image, region, (input_size, input_size))
        patch_weights = box_ops.crop_image(mask, region, (self.settings.patches,) * 2).ravel()
        features = await call_batched(self._embed_crops, (crop, patch_weights))
        histogram, weight = compute_histogram(image, mask), self.settings.colour_weight
        return np.concatenate([(1 - weight) ** 0.5 * features, weight**0.5 * histogram])

    def _embed_crops(self, items: Sequence[tuple[Image, Array]]) -> list[Array]:
        shape = (self.runtime.round_up_size(len(items)),)
        crops, patch_weights = (stack_padded(arrays, shape) for arrays in zip(*items, strict=True))
        pixels = self.runtime.normalize_images(crops)
        [features] = self._run_encoder(pixels, self.runtime.to_device(patch_weights))
        return list(features.cpu().numpy()[: len(items)])

    def _pool_features(self, pixels: Tensor, patch_weights: Tensor) -> tuple[Tensor]:
        # The offset gives a mask smaller than a patch the mean feature.
        weighted = self.encoder(pixels)[0].float() * (patch_weights[..., None] + 1e-4)
        return (F.normalize(weighted.sum(1)),)
