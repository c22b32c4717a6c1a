"""Separates an object from an adjacent distractor, when one mask covers both."""

from dataclasses import dataclass

import cv2
import numpy as np

from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Box, Mask


@dataclass(frozen=True)
class DistractorParameters:
    # An object and a distractor may touch through a neck this wide, in object sizes.
    max_neck_width: float = 0.1


PARAMETERS = DistractorParameters()


def find_distractor(mask: Mask, predicted_box: Box, reference_area: float) -> Mask | None:
    """Returns the pixels nearer to a second object that lies outside `predicted_box`.

    Both must have at least half of `reference_area`. A part that emerges from behind an occluder
    is no distractor: it only restores that area.
    """
    if np.count_nonzero(mask) < THRESHOLDS.max_area_ratio * reference_area:
        return None
    kernel_size = 2 * round(PARAMETERS.max_neck_width * reference_area**0.5 / 2) + 1
    eroded = cv2.erode(mask.view(np.uint8), np.ones((kernel_size, kernel_size), np.uint8))
    _, components, _, centers = cv2.connectedComponentsWithStats(eroded)
    is_inside = np.all((centers >= predicted_box[:2]) & (centers <= predicted_box[2:]), axis=1)
    object_distance, distractor_distance = (
        cv2.distanceTransform(
            1 - eroded * np.isin(components, np.flatnonzero(selected)), cv2.DIST_L2, 3
        )
        for selected in (is_inside, ~is_inside)
    )
    distractor = distractor_distance < object_distance
    smaller_area = min(np.count_nonzero(mask & ~distractor), np.count_nonzero(mask & distractor))
    return distractor if 2 * smaller_area >= reference_area else None
