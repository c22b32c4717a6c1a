"""The scale, flip and gamma augmentation that both papers use."""

from dataclasses import dataclass

import cv2
import numpy as np

from vosflow.structures import box_ops
from vosflow.structures.types import Array, Image, Labels, Shape

MAX_LOG_GAMMA = 0.25


@dataclass(frozen=True)
class Augmentation:
    """The default instance is the identity."""

    scale: float = 1.0
    flip: bool = False
    gamma: float = 1.0

    def transform_image(self, image: Image) -> Image:
        lookup_table = np.round(255 * np.linspace(0, 1, 256) ** self.gamma).astype(np.uint8)
        resized = box_ops.resize_image(image, self._get_scaled_shape(image))
        return self.apply_flip(cv2.LUT(resized, lookup_table))

    def transform_labels(self, labels: Array) -> Labels:
        return self.apply_flip(resize_nearest(labels, self._get_scaled_shape(labels)))

    def apply_flip(self, pixels: Array) -> Array:
        """Mirrors (height, width, ...) if `flip` is set, so a second call undoes the first."""
        return np.fliplr(pixels).copy() if self.flip else pixels

    def _get_scaled_shape(self, pixels: Array) -> Shape:
        height, width = (max(round(size * self.scale), 1) for size in pixels.shape[:2])
        return height, width


def sample_augmentation(rng: np.random.Generator, scale_range: float = 0.3) -> Augmentation:
    """Samples a scale within 1 ± `scale_range`, a flip and a gamma."""
    return Augmentation(
        rng.uniform(1 - scale_range, 1 + scale_range),
        rng.random() < 0.5,
        np.exp(rng.uniform(-MAX_LOG_GAMMA, MAX_LOG_GAMMA)),
    )


def resize_nearest(labels: Array, shape: Shape) -> Labels:
    return cv2.resize(labels.astype(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
