"""Splits a mask that covers two objects, where their templates could not be verified."""

from collections.abc import Mapping

import cv2
import numpy as np

from vosflow.association.assignments import NO_ROW, FrameAssignments
from vosflow.association.motion_model import Prediction
from vosflow.structures import rle
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Array, Shape


def split_merged_masks(
    assigned: FrameAssignments, predictions: Mapping[int, Prediction], shape: Shape
) -> None:
    """Give each object without a mask its part of an enlarged mask that covers its prediction."""
    for object_id in sorted(predictions.keys() - assigned.keys()):
        for holder, assignment in assigned.items():
            if assignment.row == NO_ROW or holder not in predictions:
                continue
            pair = predictions[object_id].mask, predictions[holder].mask
            if _is_merged(assignment.mask, *pair, shape):
                mask = rle.decode(assignment.mask, shape)
                own, other = (_compute_signed_distance(predicted, shape) for predicted in pair)
                parts = {object_id: mask & (own < other), holder: mask & (own >= other)}
                if all(part.any() for part in parts.values()):
                    for key, part in parts.items():
                        assigned[key] = assignment._replace(mask=rle.encode(part), row=NO_ROW)
                    break


def _is_merged(mask: str, missing: str, holder: str, shape: Shape) -> bool:
    max_area = THRESHOLDS.max_area_ratio * rle.compute_area(holder, shape)
    if rle.compute_area(mask, shape) <= max_area:
        return False
    union = rle.merge_masks([missing, holder], shape)
    union_iou, holder_iou = rle.compute_iou([mask], [union, holder], shape)[0]
    return bool(union_iou > max(THRESHOLDS.min_agreement, holder_iou))


def _compute_signed_distance(mask: str, shape: Shape) -> Array:
    """Return each pixel's distance to the boundary of `mask`, negative inside."""
    inside = rle.decode(mask, shape)
    outer, inner = (
        cv2.distanceTransform(m.view(np.uint8), cv2.DIST_L2, 3) for m in (~inside, inside)
    )
    return np.asarray(outer - inner)
