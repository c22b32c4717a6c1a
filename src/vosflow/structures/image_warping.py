"""Warps images along a flow field, and measures how well the field explains them."""

import cv2
import numpy as np

from vosflow.structures.types import Array, Image

PATCH_SIZE = 8  # of DIS: the resolution of its flow, in pixels


def warp_pixels(pixels: Array, field: Array, border_mode: int = cv2.BORDER_REPLICATE) -> Array:
    """Backward-warps `pixels` by `field`, which may have another resolution."""
    height, width = pixels.shape[:2]
    x, y = cv2.split(cv2.resize(field, (width, height)))
    x = x * (width / field.shape[1]) + np.arange(width, dtype=np.float32)
    y = y * (height / field.shape[0]) + np.arange(height, dtype=np.float32)[:, None]
    return cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=border_mode)


def compute_warping_error(source: Image, target: Image, field: Array) -> Array:
    """Returns each patch's mean absolute difference between `target` and the warped `source`."""
    difference = cv2.absdiff(warp_pixels(source, field), target).astype(np.float32)
    return cv2.blur(cv2.transform(difference, np.full((1, 3), 1 / 3)), (PATCH_SIZE + 1,) * 2)
