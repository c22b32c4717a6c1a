"""Resizes, merges and groups masks that are decoded only inside their bounding boxes."""

from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np

from vosflow.structures import box_ops
from vosflow.structures.mask_spans import MaskRegion
from vosflow.structures.types import Box, Shape


def scale_box(box: Box, frame_shape: Shape, shape: Shape) -> Box:
    """Return the smallest integer box that covers `box` in a frame resized to `shape`."""
    left, top, right, bottom = box.tolist()
    (frame_height, frame_width), (height, width) = frame_shape, shape
    start = left * width // frame_width, top * height // frame_height
    stop = -(-right * width // frame_width), -(-bottom * height // frame_height)
    return np.array([*start, *stop])


def resize_region(region: MaskRegion, frame_shape: Shape, shape: Shape) -> MaskRegion:
    """Return `region` in a frame that is resized from `frame_shape` to `shape`."""
    if shape == frame_shape:
        return region
    box = scale_box(region.box, frame_shape, shape)
    size = box_ops.get_size(box).tolist()
    return MaskRegion(box, cv2.resize(region.pixels, size, interpolation=cv2.INTER_NEAREST_EXACT))


def merge_regions(regions: Sequence[MaskRegion], margin: int, shape: Shape) -> MaskRegion:
    """Return the union of `regions`, in a box that is `margin` pixels larger on each side."""
    bounds = reduce(box_ops.merge_boxes, (region.box for region in regions))
    box = box_ops.expand_box(bounds, margin, shape)
    pixels = np.zeros(box_ops.get_size(box)[::-1], np.uint8)
    for region in regions:
        pixels[region.get_slices_in(box)] |= region.pixels
    return MaskRegion(box, pixels)


def group_nearby_regions(
    regions: Sequence[MaskRegion], margin: int, shape: Shape
) -> list[list[MaskRegion]]:
    """Group `regions` so that the groups' boxes, enlarged by `margin` pixels, do not overlap."""
    clusters: list[tuple[Box, list[MaskRegion]]] = []
    for region in regions:
        box, members = box_ops.expand_box(region.box, margin, shape), [region]
        while overlapping := [
            index for index, (other, _) in enumerate(clusters) if _do_boxes_overlap(box, other)
        ]:
            other_box, other_members = clusters.pop(overlapping[0])
            box, members = box_ops.merge_boxes(box, other_box), members + other_members
        clusters.append((box, members))
    return [members for _, members in clusters]


def _do_boxes_overlap(first: Box, second: Box) -> bool:
    return all(first[axis] < second[axis + 2] and second[axis] < first[axis + 2] for axis in (0, 1))
