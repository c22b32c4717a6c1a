"""Weighs a crop's prediction against the detection that it refines.

The detector sees the whole frame, so it is better at telling which object is meant. The crop has a
higher resolution, so it is better at telling whether a small object is there.
"""

import cv2
import numpy as np

from vosflow.backends.masks.cropping import EncodedCrop
from vosflow.structures import box_ops
from vosflow.structures.detection import VISIBLE_SCORE, Detection
from vosflow.structures.mask_ops import REFERENCE_SIZE
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Array, Shape


def compute_agreement(logits: Array, detection: Detection, crop: EncodedCrop) -> float | None:
    """Returns the IoU of the crop's mask with the detection's, or None if that is only a prior."""
    if detection.mask is None or (detection.interpolated and detection.is_visible):
        return None
    prior, mask = crop.crop_mask(detection.mask), logits > 0
    return float(np.minimum(mask, prior).sum() / max(float(np.maximum(mask, prior).sum()), 1))


def remove_detached_components(logits: Array, detection: Detection, crop: EncodedCrop) -> Array:
    """Negates the components of `logits` that lie outside the detection's mask, unless all do.

    A crop shows only part of a neighboring distractor, which then resembles a part of the object.
    """
    if detection.mask is None:
        return logits
    mask = logits > 0
    _, components = cv2.connectedComponents(mask.view(np.uint8))
    attached = components[mask & (crop.crop_mask(detection.mask) > 0)]
    if not attached.size:
        return logits
    return np.where(mask & ~np.isin(components, attached), -logits, logits)


def combine_scores(detection_score: float, crop_score: float, agreement: float) -> float:
    """Returns the probability that the object is visible, from two independent estimates of it.

    A crop nearly always finds something, so it confirms only a detection that its mask overlaps,
    and overrules an absence only if it is confident.
    """
    stays_absent = detection_score <= VISIBLE_SCORE and crop_score <= THRESHOLDS.confident_score
    if detection_score > THRESHOLDS.confident_score or stays_absent:
        return detection_score
    if agreement <= THRESHOLDS.min_overlap or crop_score < THRESHOLDS.absent_score:
        crop_score = THRESHOLDS.absent_score
    visible, absent = detection_score * crop_score, (1 - detection_score) * (1 - crop_score)
    return visible / (visible + absent)


def is_large_object(detection: Detection, thickness: float, frame_shape: Shape) -> bool:
    """Returns whether the object fills over half of its crop's width, so zooming adds little."""
    size = box_ops.get_size(detection.box).prod() ** 0.5 * REFERENCE_SIZE / min(frame_shape)
    return bool(size > 2 * THRESHOLDS.position_tolerance and thickness > THRESHOLDS.thick_width / 2)


def detection_wins_conflict(detection: Detection, is_large: bool) -> bool:
    return detection.quality > (THRESHOLDS.min_agreement if is_large else THRESHOLDS.confident_iou)
