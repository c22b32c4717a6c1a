"""Geometry of clicks on masks. Points are (x, y) in pixels."""

from collections.abc import Sequence

import cv2
import numpy as np

from vosflow.data.prompts_file import Point, SparsePrompt
from vosflow.structures import box_ops
from vosflow.structures.mask_ops import contains_point, get_pixel_index
from vosflow.structures.types import Array, Box, Mask, Shape

# A crop in whole pixels: left, top, right, bottom.
type Region = tuple[int, int, int, int]


def normalize_clicks(clicks: SparsePrompt, region: Box) -> SparsePrompt:
    """Convert pixels to fractions of `region`, dropping the exclude points outside it."""

    def normalize_points(points: Sequence[Sequence[float]]) -> Array:
        return (np.reshape(points, (-1, 2)) - region[:2]) / box_ops.get_size(region)

    exclude = normalize_points(clicks.exclude)
    return SparsePrompt(
        box=clicks.box and tuple(normalize_points([clicks.box]).ravel()),
        points=normalize_points(clicks.points).tolist(),
        exclude=exclude[((exclude >= 0) & (exclude <= 1)).all(axis=1)].tolist(),
    )


def get_bounding_box(points: Sequence[Sequence[float] | Array]) -> Box:
    return np.concatenate([np.min(points, axis=0), np.max(points, axis=0)])


def is_enclosed(mask: Mask, region: Region) -> bool:
    """Return whether `mask` is nonempty and touches `region`'s sides only at the frame's border."""
    is_frame_border = np.array(region) == (0, 0, mask.shape[1], mask.shape[0])
    is_touching = box_ops.mask_to_box(mask) == region
    return bool(mask.any() and not (is_touching & ~is_frame_border).any())


def draw_disk(point: Point, radius: float, shape: Shape) -> Mask:
    disk = np.zeros(shape, np.uint8)
    cv2.circle(disk, get_pixel_index(point, shape)[::-1], round(radius), [1], cv2.FILLED)
    return disk.view(bool)


def find_anchor(mask: Mask, exclude: Sequence[Point]) -> Point:
    """Return a point that is deep inside `mask` and far from the `exclude` points."""
    box = box_ops.mask_to_box(mask)
    padded = np.pad(mask[box_ops.box_to_slices(box)], 1).view(np.uint8)
    depth = cv2.distanceTransform(padded, cv2.DIST_L2, 3)[1:-1, 1:-1]
    rows, columns = np.nonzero(depth)
    points = np.column_stack([columns, rows]) + box[:2] + 0.5
    distances = [np.linalg.norm(points - point, axis=1) for point in exclude]
    x, y = points[np.argmax(depth[rows, columns] * (np.min(distances, axis=0) if exclude else 1))]
    return float(x), float(y)


def select_components(change: Mask, points: Sequence[Point], min_thickness: float) -> Mask:
    """Return the components of `change` under `points`, cut where thinner than `min_thickness`."""
    if not points:
        return np.zeros_like(change)
    kernel = np.ones((2 * max(round(min_thickness / 2), 1) + 1,) * 2, np.uint8)
    cores = cv2.morphologyEx(change.view(np.uint8), cv2.MORPH_OPEN, kernel)
    if not all(contains_point(cores, point) for point in points if contains_point(change, point)):
        cores = change.view(np.uint8)
    labels = cv2.connectedComponents(cores)[1]
    selected_labels = {labels[get_pixel_index(point, change.shape)] for point in points} - {0}
    selected = np.isin(labels, list(selected_labels))
    return change & cv2.dilate(selected.view(np.uint8), kernel, iterations=2).view(bool)


def find_fragments(mask: Mask, prediction: Mask, max_fraction: float) -> Mask:
    """Return the components under `max_fraction` of `mask`'s area that `prediction` does not touch."""
    labels: Array = cv2.connectedComponents(mask.view(np.uint8))[1]
    areas = np.bincount(labels[mask], minlength=1)
    is_fragment = areas < max_fraction * areas.sum()
    is_fragment[0] = is_fragment[labels[prediction]] = False
    return is_fragment[labels]


def remove_specks(mask: Mask, points: Sequence[Point], max_fraction: float) -> Mask:
    """Drop the components under `max_fraction` of `mask`'s area that contain none of `points`."""
    if not mask.any():
        return mask
    cleaned, is_clicked = mask.copy(), np.zeros_like(mask)
    for point in points:
        is_clicked[get_pixel_index(point, mask.shape)] = True
    window = box_ops.box_to_slices(box_ops.mask_to_box(mask))
    cleaned[window] &= ~find_fragments(mask[window], is_clicked[window], max_fraction)
    return cleaned
