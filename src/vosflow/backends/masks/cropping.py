"""Chooses the region around a detection that the segmenter encodes, its zoom and its active cells."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from vosflow.config.masks import Sam2SegmenterSettings
from vosflow.models.sam2.model import FeatureMap, compute_input_shape
from vosflow.models.sam2.token_merging import CELL_SIZE, LOGIT_SIZE, LOGITS_PER_CELL
from vosflow.structures import box_ops
from vosflow.structures.mask_ops import REFERENCE_SIZE
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Array, Box, Mask, Shape

REFERENCE_AREA = 480 * 854


@dataclass(frozen=True)
class CropParameters:
    # The largest context margin, in pixels at 480p.
    max_margin: float = 56
    # A crop's mask conflicts with the detection below this IoU. At `min_agreement`, the detection
    # overrules real refinements.
    min_refined_iou: float = 0.65


PARAMETERS = CropParameters()


class EncodedCrop(NamedTuple):
    region: Box  # in frame pixels
    shape: Shape  # in network input pixels
    features: FeatureMap

    def crop_mask(self, mask: Mask, stride: int = LOGIT_SIZE) -> Array:
        """Returns a frame's mask as a soft mask of the crop."""
        shape = self.shape[0] // stride, self.shape[1] // stride
        return box_ops.crop_image(mask, self.region, shape)


def compute_crop(
    box: Box, shape: Shape, thickness: float, is_keyframe: bool, settings: Sam2SegmenterSettings
) -> tuple[Box, Shape]:
    """Returns the crop's region of the frame, and its input shape. `thickness` is at 480p."""
    scale = REFERENCE_SIZE / min(shape)
    margin = settings.context * np.sqrt(np.maximum(box_ops.get_size(box), 1).prod()) * scale
    margin = np.clip(margin, THRESHOLDS.position_tolerance, PARAMETERS.max_margin)
    region = box_ops.expand_box(box, margin / scale, shape)
    width, height = box_ops.get_size(region)
    area, fraction = float(width * height * scale**2), 1 if is_keyframe else settings.between
    # A large crop computes little beyond its boundary, so it can keep more of its pixels.
    min_pixels = min(area, REFERENCE_AREA) * settings.min_zoom**2 / math.sqrt(fraction)
    max_pixels = area * settings.max_zoom**2
    regular_pixels = min(max(settings.side**2, min_pixels), max_pixels)
    # A thin object gets up to twice the usual pixels.
    thin_pixels = min(
        area * (settings.least_width / thickness) ** 2,
        2 * min(settings.side**2, max_pixels),
    )
    return region, compute_input_shape((height, width), max(regular_pixels, thin_pixels) * fraction)


def select_boundary_blocks(mask: Mask, region: Box, input_shape: Shape, band: int) -> Mask:
    """Returns the crop's cells within `band` input pixels of the boundary of `mask`."""
    height, width = input_shape
    soft_mask = box_ops.crop_image(mask, region, (height // LOGIT_SIZE, width // LOGIT_SIZE))
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (band // LOGIT_SIZE * 2 + 3,) * 2)
    is_near = cv2.morphologyEx(soft_mask, cv2.MORPH_GRADIENT, kernel) > 0.1
    cells = is_near.reshape(height // CELL_SIZE, LOGITS_PER_CELL, -1, LOGITS_PER_CELL)
    return np.asarray(cells.any((1, 3)))


def exceeds_active_region(predicted: Mask, prior: Mask, active: Mask) -> bool:
    """Returns whether the true boundary seems to leave the active region. All are in logits.

    That is so if `predicted` differs from `prior` in merged cells by more than a confident prior
    can be wrong, or along more than one cell's edge of their border.
    """
    differs = predicted != prior
    border = active & (cv2.erode(active.view(np.uint8), np.ones((3, 3), np.uint8)) == 0)
    area = max(int(np.count_nonzero(predicted | prior)), 1)
    return bool(
        np.count_nonzero(differs & ~active) > (1 - THRESHOLDS.confident_iou) * area
        or np.count_nonzero(differs & border) > LOGITS_PER_CELL
    )
