"""A frame's SAM 2.1 features, and conversions between its pixels, tokens and logits."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from vosflow.models.sam2.model import FeatureMap
from vosflow.models.sam2.token_merging import LOGITS_PER_TOKEN
from vosflow.structures import box_ops
from vosflow.structures.types import Array, Box, Mask, Shape
from vosflow.utils.scheduler import Task


class EncodedFrame(NamedTuple):
    features: FeatureMap
    shape: Shape
    # If cells were merged, returns the task that encodes the frame again without merging.
    get_dense_frame: "Callable[[], Task[EncodedFrame]] | None" = None

    async def to_dense(self) -> "EncodedFrame":
        return await self.get_dense_frame() if self.get_dense_frame else self

    def reaches_merged_cells(self, mask: Mask, window: Box) -> bool:
        """`mask` covers `window`, whose unit is tokens, at the resolution of logits."""
        active = self.features.layout.active_logits[
            box_ops.box_to_slices(window * LOGITS_PER_TOKEN)
        ]
        return bool((cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8)) > active).any())

    @property
    def token_size(self) -> Array:
        """Multiplies a box in tokens to a box in frame pixels."""
        return np.tile(np.divide(self.shape, self.features.layout.token_grid)[::-1], 2)

    @property
    def full_window(self) -> Box:
        return self.features.layout.full_window

    def resize_mask(self, mask: Mask, pixels_per_token: int) -> Array:
        rows, columns = self.features.layout.token_grid
        return box_ops.resize_image(mask, (rows * pixels_per_token, columns * pixels_per_token))

    def compute_logit_area(self, mask: Mask) -> float:
        return float(np.count_nonzero(mask) * LOGITS_PER_TOKEN**2 / self.token_size[:2].prod())
