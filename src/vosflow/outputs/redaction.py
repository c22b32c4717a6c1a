"""Blurs objects, also on the frames where their masks are missing or unreliable."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from vosflow.outputs.mask_regions import merge_regions, scale_box
from vosflow.outputs.matting import grow_mask
from vosflow.structures import box_ops, rle
from vosflow.structures.mask_spans import MaskRegion
from vosflow.structures.result import Result
from vosflow.structures.schemas import LOW_CONFIDENCE, Tracks, TrackState
from vosflow.structures.types import Array, Box, Shape

UNRELIABLE_STATES = TrackState.LOW_CONFIDENCE.value, TrackState.INTERPOLATED.value
# The opaque area extends this fraction of the frame's short side beyond a mask.
MASK_MARGIN_FRACTION = 0.015
# A predicted box is enlarged on each side by this fraction of its size.
BOX_MARGIN_FRACTION = 0.25
# An object is averaged over cells of this fraction of the square root of its area.
CELL_SIZE_FRACTION = 0.2
VELOCITY_FRAME_COUNT = 3
# Motion is extrapolated for at most this many seconds, unless no other mask locates the object.
MAX_EXTRAPOLATION_SECONDS = 0.5


@dataclass(frozen=True)
class _Anchor:
    """A reliable box next to a range of unreliable frames. `velocity` is in pixels per second."""

    box: Box
    time: float
    velocity: Array

    def predict_box(self, time: float, max_seconds: float, shape: Shape) -> Box | None:
        """Return the box swept from `self.time` to `time`, or None if it has left the frame."""
        frame_size = np.array(shape[::-1])
        shift = np.tile(self.velocity, 2)
        moved = self.box + shift * (time - self.time)
        has_left = (self.box[:2] <= 0) & (moved[2:] <= 0)
        has_left |= (self.box[2:] >= frame_size) & (moved[:2] >= frame_size)
        if has_left.any():
            return None
        seconds = np.clip(time - self.time, -max_seconds, max_seconds)
        moved = self.box + shift * seconds
        if math.isinf(max_seconds):
            # With no mask at the other end, the object may also have turned.
            speed = np.hypot(*self.velocity) + box_ops.get_size(self.box).max()
            radius = speed * min(abs(seconds), MAX_EXTRAPOLATION_SECONDS)
            moved = box_ops.merge_boxes(moved, self.box + radius * np.array([-1, -1, 1, 1]))
        return box_ops.merge_boxes(self.box, moved)


def predict_unreliable_boxes(
    result: Result, object_id: int, absent_frames: Collection[int] = ()
) -> dict[int, list[Box]]:
    """Return boxes that should contain the object, for each frame without a reliable mask.

    They cover the frame's own mask, if any, the nearest reliable mask before and after it, and
    their extrapolated motion. `absent_frames` get none, nor do the frames beyond one of them at
    either end of the track.
    """
    track = result.tracks[result.tracks.object == object_id]
    reliable_boxes, unreliable_boxes = _split_boxes(track, result.shape)
    predictions = {
        frame: [_add_margin(box, [box], result.shape)] for frame, box in unreliable_boxes.items()
    }
    boxes = reliable_boxes or unreliable_boxes
    if not boxes:
        return {}
    start = max((frame for frame in absent_frames if frame < track.frame.min()), default=-1)
    stop = min((frame for frame in absent_frames if frame > track.frame.max()), default=len(result))
    for previous, following in zip([start, *boxes], [*boxes, stop], strict=True):
        gap = [frame for frame in range(previous + 1, following) if frame not in absent_frames]
        ends = [(end, step) for end, step in ((previous, -1), (following, 1)) if end in boxes]
        anchors = [_build_anchor(boxes, end, step, result) for end, step in ends if gap]
        for frame in gap:
            is_constrained = len(anchors) == 2 or frame in unreliable_boxes
            max_seconds = MAX_EXTRAPOLATION_SECONDS if is_constrained else math.inf
            box = _predict_box(anchors, result.times[frame], max_seconds, result.shape)
            if box is not None:
                predictions.setdefault(frame, []).append(box)
    return predictions


def _split_boxes(track: Tracks, shape: Shape) -> tuple[dict[int, Box], dict[int, Box]]:
    """Return the boxes of the reliable and of the unreliable masks, in the order of their frames."""
    is_unreliable = (track.confidence < LOW_CONFIDENCE) | np.isin(track.status, UNRELIABLE_STATES)
    reliable: dict[int, Box] = {}
    unreliable: dict[int, Box] = {}
    for row in np.argsort(track.frame):
        boxes = unreliable if is_unreliable[row] else reliable
        boxes[int(track.frame[row])] = rle.compute_corner_box(track.mask[row], shape).astype(float)
    return reliable, unreliable


def _build_anchor(boxes: dict[int, Box], frame: int, step: int, result: Result) -> _Anchor:
    """Measure the velocity at `frame` from up to VELOCITY_FRAME_COUNT boxes in direction `step`."""
    other = frame
    while other + step in boxes and abs(other - frame) < VELOCITY_FRAME_COUNT:
        other += step
    seconds = result.times[other] - result.times[frame]
    shift = box_ops.get_center(boxes[other]) - box_ops.get_center(boxes[frame])
    return _Anchor(boxes[frame], result.times[frame], shift / seconds if seconds else 0 * shift)


def _predict_box(
    anchors: list[_Anchor], time: float, max_seconds: float, shape: Shape
) -> Box | None:
    candidates = (anchor.predict_box(time, max_seconds, shape) for anchor in anchors)
    boxes = [box for box in candidates if box is not None]
    if not boxes:
        return None
    bounds = box_ops.merge_boxes(boxes[0], boxes[-1])
    return _add_margin(bounds, [anchor.box for anchor in anchors], shape)


def _add_margin(box: Box, object_boxes: list[Box], shape: Shape) -> Box:
    object_size = max(box_ops.get_size(object_box).max() for object_box in object_boxes)
    return box_ops.expand_box(box, BOX_MARGIN_FRACTION * object_size, shape)


def blur_objects(
    planes: Sequence[Array],
    result: Result,
    frame: int,
    predicted_boxes: dict[int, dict[int, list[Box]]],
    grow: int = 0,
    feather: int = 0,
) -> None:
    """Blur each object in `predicted_boxes` (by id, then by frame) in the frame's `planes`, in place.

    The first plane has the frame's shape, and the others may be subsampled. The opaque area grows
    by `grow` pixels if that is positive, and fades over `feather` more.
    """
    masks = result.decode_regions(frame, predicted_boxes)
    for object_id, boxes in predicted_boxes.items():
        regions = [masks[object_id]] if object_id in masks else []
        regions += map(MaskRegion.from_box, boxes.get(frame, ()))
        if regions:
            _blur_regions(planes, regions, max(grow, 0), feather)


def _blur_regions(
    planes: Sequence[Array], regions: list[MaskRegion], grow: int, feather: int
) -> None:
    shape = planes[0].shape
    base_margin = max(MASK_MARGIN_FRACTION * min(shape), 4)
    # The blend weight is smooth, so it is computed on a grid of this many pixels for each cell.
    step = int(base_margin // 3)
    fade_radius = math.ceil((base_margin + feather) / 2 / step)
    distance = math.ceil((base_margin + grow) / step) + fade_radius
    region = merge_regions(regions, step * (distance + fade_radius + 2), shape)
    height, width = region.pixels.shape

    # Dilating first makes the nearest-neighbor sample a maximum, so thin parts are not dropped.
    dilated = cv2.dilate(region.pixels, np.ones((step + 1, step + 1), np.uint8))
    grid_size = math.ceil(width / step), math.ceil(height / step)
    grid = cv2.resize(dilated, grid_size, interpolation=cv2.INTER_NEAREST_EXACT)
    weights = cv2.GaussianBlur(grow_mask(grid, distance) * 255, (2 * fade_radius + 1,) * 2, 0)

    cell_size = max(CELL_SIZE_FRACTION * math.sqrt(cv2.countNonZero(region.pixels)), 6)
    cell_counts = math.ceil(width / cell_size), math.ceil(height / cell_size)
    crops = [
        plane[box_ops.box_to_slices(scale_box(region.box, shape, plane.shape))] for plane in planes
    ]
    samples = cv2.merge([cv2.resize(crop, grid_size) for crop in crops])
    cells = cv2.GaussianBlur(
        cv2.resize(samples, cell_counts, interpolation=cv2.INTER_AREA), (3, 3), 0
    )
    smooth = cv2.resize(cells, grid_size, interpolation=cv2.INTER_CUBIC)
    crop_weights = {
        size: cv2.resize(weights, size[::-1]) for size in {crop.shape for crop in crops}
    }
    for crop, smooth_plane in zip(crops, cv2.split(smooth), strict=True):
        weights, blurred = crop_weights[crop.shape], cv2.resize(smooth_plane, crop.shape[::-1])
        sharp = cv2.multiply(crop, cv2.bitwise_not(weights), scale=1 / 255)
        cv2.add(cv2.multiply(blurred, weights, scale=1 / 255), sharp, crop)
