"""Converts masks to polygons whose vertices lie on pixel corners."""

from functools import reduce

import cv2
import numpy as np

from vosflow.structures.mask_spans import MaskRegion
from vosflow.structures.types import Array

# The maximum distance in pixels between a polygon and its mask's boundary.
SIMPLIFICATION_TOLERANCE = 0.75


def trace_polygons(region: MaskRegion) -> list[Array]:
    """Return integer (x, y) vertices of shape (count, 2) for each connected component.

    Polygon formats have no holes, so each hole is joined to its component by a zero-width cut.
    """
    # OpenCV traces pixel centers. At twice the resolution, each rounds to a pixel corner.
    doubled = cv2.resize(region.pixels, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    components: dict[int, list[Array]] = {}
    for index, (contour, parent) in enumerate(zip(contours, hierarchy[0, :, 3], strict=True)):
        ring = _simplify_ring((contour + 1) // 2) + region.box[:2]
        components.setdefault(index if parent < 0 else int(parent), []).append(ring)
    return [join_polygons(rings) for rings in components.values()]


def join_polygons(polygons: list[Array]) -> Array:
    """Join polygons by zero-width edges into one that covers the same pixels."""
    return reduce(_join_pair, polygons)


def _simplify_ring(corners: Array) -> Array:
    simplified = cv2.approxPolyDP(corners, SIMPLIFICATION_TOLERANCE, closed=True)
    exact_area = cv2.contourArea(corners)
    # The tolerance would collapse a part that is one or two pixels wide.
    is_faithful = abs(cv2.contourArea(simplified) - exact_area) <= 0.05 * exact_area
    return np.asarray(simplified if is_faithful else corners).reshape(-1, 2)


def _join_pair(first: Array, second: Array) -> Array:
    first_index = _find_nearest_vertex(first, second[0])
    second_index = _find_nearest_vertex(second, first[first_index])
    loop = np.roll(second, -second_index, axis=0)
    return np.concatenate([first[: first_index + 1], loop, loop[:1], first[first_index:]])


def _find_nearest_vertex(polygon: Array, point: Array) -> int:
    return int(np.square(polygon - point).sum(axis=1).argmin())
