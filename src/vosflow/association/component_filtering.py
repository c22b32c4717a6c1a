"""Removes a distractor that a mask includes as a separate connected component."""

from typing import NamedTuple

import cv2
import numpy as np

from vosflow.association.assignments import VideoAssignments
from vosflow.association.parameters import PARAMETERS
from vosflow.structures import box_ops, rle
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Array, Box, Shape
from vosflow.utils.concurrency import map_ordered


class _Components(NamedTuple):
    box: Box
    labels: Array  # each pixel's component within `box`, counting from 1
    areas: Array
    centroids: Array


def remove_spurious_components(assignments: VideoAssignments, shape: Shape) -> None:
    """Keep one component of a mask that is suddenly too large, if that has the object's area.

    An object that an occluder divides is no larger than before, so it keeps all its components.
    """
    for object_id in {key for assigned in assignments for key in assigned}:
        _filter_track(assignments, object_id, shape)


def _filter_track(assignments: VideoAssignments, object_id: int, shape: Shape) -> None:
    frames = np.flatnonzero([object_id in assigned for assigned in assignments])
    track = [assignments[frame][object_id] for frame in frames]
    component_areas = list(
        map_ordered(lambda item: _label_components(item.mask, shape).areas, track)
    )
    areas = np.array([values.sum() for values in component_areas])
    largest_areas = np.array([values.max() for values in component_areas])
    is_connected = largest_areas >= THRESHOLDS.confident_iou * areas
    if not is_connected[[item.is_prompt for item in track]].all():
        return
    is_confident = np.array([item.confidence > THRESHOLDS.confident_iou for item in track])
    references = np.flatnonzero(is_connected & is_confident)
    for index in np.flatnonzero(~is_connected):
        intervals = np.abs(frames[references] - frames[index])
        order = np.argsort(intervals, kind="stable")
        nearest = references[order[intervals[order] <= PARAMETERS.max_coast_frames][:2]]
        if len(nearest) < 2 or areas[index] <= THRESHOLDS.max_area_ratio * areas[nearest].max():
            continue
        components = _label_components(track[index].mask, shape)
        is_whole = components.areas >= THRESHOLDS.min_agreement * areas[nearest].max()
        if is_whole.any():
            expected = box_ops.get_center(_label_components(track[nearest[0]].mask, shape).box)
            distances = np.linalg.norm(components.centroids - expected, axis=1)
            label = 1 + np.argmin(np.where(is_whole, distances, np.inf))
            mask = np.zeros(shape, bool)
            mask[box_ops.box_to_slices(components.box)] = components.labels == label
            assignments[frames[index]][object_id] = track[index]._replace(mask=rle.encode(mask))


def _label_components(encoded: str, shape: Shape) -> _Components:
    mask = rle.decode(encoded, shape)
    box = box_ops.mask_to_box(mask)
    crop = mask[box_ops.box_to_slices(box)].view(np.uint8)
    _, labels, statistics, centroids = cv2.connectedComponentsWithStats(crop)
    return _Components(box, labels, statistics[1:, cv2.CC_STAT_AREA], centroids[1:] + box[:2])
