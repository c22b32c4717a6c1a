"""Morphology and boundary measures of boolean masks of shape (height, width)."""

import cv2
import numpy as np

from vosflow.structures import box_ops
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Array, Mask, Shape

# The short side of the frame in which constant lengths are given.
REFERENCE_SIZE = 480
# The DAVIS benchmark's tolerance of the boundary F-measure, as a fraction of the frame's diagonal.
BOUNDARY_TOLERANCE = 0.008


def get_pixel_index(point: tuple[float, float], shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the row and column under `point` (x, y), which may lie on the frame's far edges."""
    return min(int(point[1]), shape[0] - 1), min(int(point[0]), shape[1] - 1)


def contains_point(mask: Mask, point: tuple[float, float]) -> bool:
    return bool(mask[get_pixel_index(point, mask.shape)])


def compute_thickness(mask: Mask) -> float:
    """Return the typical width, twice the area over the perimeter, in pixels at 480p."""
    crop = mask[_get_padded_slices(mask)].astype(np.uint8)
    area = int(crop.sum())
    perimeter = max(area - int(cv2.erode(crop, np.ones((3, 3), np.uint8)).sum()), 1)
    return 2 * area / perimeter * REFERENCE_SIZE / min(mask.shape)


def normalize_iou_by_thickness(iou: float, mask: Mask) -> float:
    """Return the IoU that the same boundary displacement would give a thick object."""
    thickness_ratio = np.clip(compute_thickness(mask) / THRESHOLDS.thick_width, 0.5, 1)
    displacement = thickness_ratio * (1 - iou) / (1 + iou)
    return float((1 - displacement) / (1 + displacement))


def compute_exclusive_fraction(mask: Mask, other: Mask) -> float:
    """Return the fraction of `mask` outside `other`, excluding thin regions."""
    exclusive = (mask & ~other)[_get_padded_slices(mask)]
    opened = _apply_morphology(exclusive, cv2.MORPH_OPEN, mask.shape)
    return float(np.count_nonzero(opened) / np.count_nonzero(mask))


def subtract_mask(mask: Mask, other: Mask) -> Mask:
    """Return `mask` without `other` and without the thin regions that the subtraction creates."""
    difference, region = mask & ~other, _get_padded_slices(mask)
    was_thick = _apply_morphology(mask[region], cv2.MORPH_OPEN, mask.shape)
    is_thick = _apply_morphology(difference[region], cv2.MORPH_OPEN, mask.shape)
    is_adjacent = _apply_morphology((mask & other)[region], cv2.MORPH_DILATE, mask.shape)
    difference[region] &= ~(was_thick & ~is_thick & is_adjacent)
    return difference


def _get_padded_slices(mask: Mask) -> tuple[slice, slice]:
    return box_ops.box_to_slices(box_ops.expand_box(box_ops.mask_to_box(mask), 1, mask.shape))


def _apply_morphology(crop: Mask, operation: int, frame_shape: Shape) -> Mask:
    """Apply `operation` with the smallest square kernel wider than `thin_region_width`."""
    radius = max(round(THRESHOLDS.thin_region_width / 2 * min(frame_shape) / REFERENCE_SIZE), 1)
    kernel = np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)
    return cv2.morphologyEx(crop.view(np.uint8), operation, kernel) > 0


def compute_boundary(mask: Mask) -> Mask:
    """Return the pixels that differ from their right, lower or lower-right neighbor."""
    boundary = np.zeros_like(mask)
    boundary[:, :-1] = mask[:, :-1] != mask[:, 1:]
    boundary[:-1] |= mask[:-1] != mask[1:]
    boundary[:-1, :-1] |= mask[:-1, :-1] != mask[1:, 1:]
    return boundary


def compute_boundary_f_measure(first: Mask, second: Mask, radius: int) -> float:
    """Return the F-measure of the two boundaries, whose pixels match within `radius` pixels."""
    box = box_ops.expand_box(box_ops.mask_to_box(first | second), 2, first.shape[:2])
    region = box_ops.box_to_slices(box)
    first_boundary = compute_boundary(first[region])
    second_boundary = compute_boundary(second[region])
    if not first_boundary.any() or not second_boundary.any():
        return float(first_boundary.any() == second_boundary.any())
    squared_offsets = np.arange(-radius, radius + 1) ** 2
    disk = (squared_offsets + squared_offsets[:, None] <= radius**2).astype(np.uint8)
    precision = _compute_matched_fraction(first_boundary, second_boundary, disk)
    recall = _compute_matched_fraction(second_boundary, first_boundary, disk)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _compute_matched_fraction(boundary: Mask, other: Mask, kernel: Array) -> float:
    return float(cv2.dilate(other.view(np.uint8), kernel)[boundary].mean())
