"""DIS flow, replaced by matches of DINOv2 patches wherever they explain the image better.

DIS searches from coarse to fine, so it loses a small object that moves differently from its
surroundings. A patch is matched against the whole frame, whatever its displacement.
"""

from functools import lru_cache

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vosflow.backends.flow.dis import compute_dis_flow
from vosflow.config.flow import PatchMatchingSettings
from vosflow.models.dinov2 import Dinov2Encoder
from vosflow.models.pretrained import PretrainedWeights
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures import box_ops
from vosflow.structures.image_warping import compute_warping_error
from vosflow.structures.types import Array, Image, Shape

# The cosine similarity that a match gives up for a displacement of the frame's short side.
DISPLACEMENT_COST = 0.1


class PatchMatchingEstimator:
    def __init__(self, settings: PatchMatchingSettings, runtime: InferenceRuntime) -> None:
        self.settings, self.runtime = settings, runtime
        self.encoder = Dinov2Encoder(PretrainedWeights.load(settings.model, "dinov2", runtime))
        # A frame is in two pairs, and each pair is estimated in both directions.
        self._get_features = lru_cache(2)(self._encode_patches)

    def estimate(self, source: Image, target: Image) -> Array:
        fields = np.array([compute_dis_flow(source, target), self._match_patches(source, target)])
        dis_error, match_error = (compute_warping_error(target, source, field) for field in fields)
        return np.where((match_error < dis_error)[..., None], fields[1], fields[0])

    def _match_patches(self, source: Image, target: Image) -> Array:
        height, width = source.shape[:2]
        grid = box_ops.scale_to_short_side(source.shape, self.settings.patches)
        input_shape = grid[0] * self.encoder.patch_size, grid[1] * self.encoder.patch_size
        source_features, target_features = (
            self._get_features(box_ops.resize_image(image, input_shape).tobytes(), input_shape)
            for image in (source, target)
        )
        patch_size = np.array([width / grid[1], height / grid[0]], np.float32)
        positions = np.indices(grid, np.float32)[::-1].reshape(2, -1).T * patch_size
        points = self.runtime.to_device(positions / min(height, width))
        costs = DISPLACEMENT_COST * torch.cdist(points, points)
        scores = source_features @ target_features.T - costs
        offsets = positions[scores.argmax(1).cpu().numpy()] - positions
        field = offsets.reshape(*grid, 2)
        return cv2.resize(field, (width, height), interpolation=cv2.INTER_NEAREST)

    def _encode_patches(self, pixels: bytes, shape: Shape) -> Tensor:
        """Returns (patches, channels) unit vectors. The last layers encode mostly the category."""
        image = np.frombuffer(pixels, np.uint8).reshape(1, *shape, 3)
        layer_number = 3 * len(self.encoder.blocks) // 4
        [tokens] = self.encoder(self.runtime.normalize_images(image), [layer_number])
        return F.normalize(tokens[0].float())
