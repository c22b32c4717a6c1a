"""Interpolates an object's mask between two frames, by DIS flow in a window around the object.

The video's stored flow is too coarse for boundaries, and loses small objects altogether.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from vosflow.structures import box_ops
from vosflow.structures.image_warping import compute_warping_error, warp_pixels
from vosflow.structures.mask_ops import (
    BOUNDARY_TOLERANCE,
    REFERENCE_SIZE,
    compute_boundary_f_measure,
    normalize_iou_by_thickness,
)
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Array, Box, Image, Mask, Shape

MIN_WINDOW_SIZE = 32  # what DIS needs


@dataclass(frozen=True)
class InterpolationParameters:
    # The window is resized to about this size squared (256 is no better on DAVIS train).
    window_size: int = 192


PARAMETERS = InterpolationParameters()


class InterpolatedMask(NamedTuple):
    """A mask, and how well the two ends' warped masks agree."""

    mask: Mask
    iou: float
    boundary_f_measure: float

    @property
    def agreement(self) -> float:
        """A lost limb hardly changes a large object's IoU, but it changes the boundary."""
        return normalize_iou_by_thickness(self.iou, self.mask) * self.boundary_f_measure


class _Endpoint(NamedTuple):
    image: Image
    mask: Mask
    center: Array
    centered_box: Box

    @staticmethod
    def from_mask(image: Image, mask: Mask) -> "_Endpoint":
        box = box_ops.mask_to_box(mask)
        moments = cv2.moments(mask[box_ops.box_to_slices(box)].view(np.uint8))
        center = box[:2] + np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        return _Endpoint(image, mask, center, box - np.tile(center, 2))


def get_midpoint_index(path: range) -> int:
    """Returns the index at which `path` is bisected."""
    return (len(path) - 1) // 2


def interpolate_mask(
    path: range, first_mask: Mask, last_mask: Mask, get_image: Callable[[int], Image]
) -> InterpolatedMask:
    """Returns the mask on the midpoint frame of `path`, from the nonempty masks of its ends.

    Each pixel follows the end whose image it matches better, since it may be occluded in the other.
    """
    first = _Endpoint.from_mask(get_image(path[0]), first_mask)
    last = _Endpoint.from_mask(get_image(path[-1]), last_mask)
    index = get_midpoint_index(path)
    fraction, scale = index / (len(path) - 1), REFERENCE_SIZE / min(first_mask.shape)
    extent = box_ops.merge_boxes(first.centered_box, last.centered_box)
    extent = np.round(extent + THRESHOLDS.position_tolerance / scale * np.array([-1, -1, 1, 1]))
    size = box_ops.get_size(extent)
    zoom = PARAMETERS.window_size / np.sqrt(size.prod())
    width, height = np.maximum(size * zoom, MIN_WINDOW_SIZE).astype(int)
    region = _translate_box(extent, first.center + fraction * (last.center - first.center))
    target = box_ops.resize_image(_crop_padded(get_image(path[index]), region), (height, width))
    from_first, first_error = _warp_endpoint(first, extent, target)
    from_last, last_error = _warp_endpoint(last, extent, target)

    first_cost = fraction * (1 + first_error**2)
    last_cost = (1 - fraction) * (1 + last_error**2)
    first_weight = box_ops.resize_image(last_cost / (first_cost + last_cost), from_first.shape)
    blended = from_last + first_weight * (from_first - from_last)
    # On a uniform background the ends agree wherever they are placed, even away from the object.
    # So a pixel counts only if one end explains it better than the window's mean does.
    min_error = box_ops.resize_image(np.minimum(first_error, last_error), blended.shape)
    intersection = (np.minimum(from_first, from_last) * (min_error < target.std())).sum()
    iou = intersection / max(np.maximum(from_first, from_last).sum(), 1)
    boundary_f_measure = compute_boundary_f_measure(
        box_ops.resize_image(from_first, (height, width)) > 0.5,
        box_ops.resize_image(from_last, (height, width)) > 0.5,
        round(BOUNDARY_TOLERANCE * np.hypot(*first_mask.shape) * zoom),
    )
    mask = _paste_mask(blended > 0.5, region, first_mask.shape)
    return InterpolatedMask(mask, float(iou), boundary_f_measure)


def _warp_endpoint(endpoint: _Endpoint, extent: Box, target: Image) -> tuple[Array, Array]:
    """Returns the soft mask at frame resolution, and the photometric error at that of `target`."""
    region = _translate_box(extent, endpoint.center)
    source = box_ops.resize_image(_crop_padded(endpoint.image, region), target.shape[:2])
    field = _estimate_flow(target, source)
    soft_mask = _crop_padded(endpoint.mask.view(np.uint8), region).astype(np.float32)
    return warp_pixels(soft_mask, field), compute_warping_error(source, target, field)


def _translate_box(box: Box, offset: Array) -> Box:
    return np.asarray(box + np.tile(np.round(offset), 2)).astype(int)


def _crop_padded(pixels: Array, box: Box) -> Array:
    """Beyond the frame, edge pixels are repeated."""
    translation = np.array([[1, 0, -box[0]], [0, 1, -box[1]]], float)
    size = box_ops.get_size(box).tolist()
    return cv2.warpAffine(pixels, translation, size, None, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)


def _paste_mask(crop: Mask, box: Box, shape: Shape) -> Mask:
    mask, clipped = np.zeros(shape, bool), np.clip(box, 0, np.tile(shape[::-1], 2))
    if not box_ops.is_empty(clipped):
        visible = crop[box_ops.box_to_slices(clipped - np.tile(box[:2], 2))]
        mask[box_ops.box_to_slices(clipped)] = visible
    return mask


def _estimate_flow(target: Image, source: Image) -> Array:
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(0)
    estimator.setGradientDescentIterations(16)
    gray_images = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (target, source))
    return estimator.calc(*gray_images, None)  # type: ignore[call-overload]
