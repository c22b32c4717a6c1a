"""Conversions between masks and the vector shapes that the page draws."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from vosflow.data.prompts_file import Point
from vosflow.structures import box_ops
from vosflow.structures.types import Mask, Shape


def trace_outline(mask: Mask) -> str:
    """Return an SVG path along the pixel edges of a nonempty mask, for the even-odd fill rule."""
    box = box_ops.mask_to_box(mask).astype(int)
    # Contours pass through pixel centers. At twice the size, each rounds to a pixel corner.
    enlarged = mask[box_ops.box_to_slices(box)].repeat(2, axis=0).repeat(2, axis=1)
    contours, _ = cv2.findContours(enlarged.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    polygons = ((contour[:, 0] + 1) // 2 + box[:2] for contour in contours)
    return "".join(f"M{' '.join(map(str, polygon.ravel().tolist()))}Z" for polygon in polygons)


def compute_main_box(mask: Mask) -> list[int]:
    """Return the left, top, right and bottom of a nonempty mask's largest component."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    left, top, width, height = cv2.boundingRect(max(contours, key=cv2.contourArea))
    return [left, top, left + width, top + height]


def rasterize_stroke(points: Sequence[Point], radius: float, shape: Shape) -> Mask:
    """Return the pixels whose centers are within `radius` pixels of a polyline."""
    mask = np.zeros(shape, bool)
    radius = max(radius, 0.5**0.5)  # reaches the center of the pixel under any point
    for start, end in pairwise(np.array([points[0], *points])):
        corners = np.concatenate([np.minimum(start, end), np.maximum(start, end)])
        window = box_ops.box_to_slices(box_ops.expand_box(corners, radius, shape))
        rows, columns = np.ogrid[window]
        offset_x, offset_y = columns + 0.5 - start[0], rows + 0.5 - start[1]
        step_x, step_y = end - start
        projection = (offset_x * step_x + offset_y * step_y) / max(step_x**2 + step_y**2, 1e-9)
        fraction = projection.clip(0, 1)
        mask[window] |= (
            np.hypot(offset_x - fraction * step_x, offset_y - fraction * step_y) <= radius
        )
    return mask
