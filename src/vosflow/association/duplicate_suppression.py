"""Mutual exclusion: whether the masks of two objects cover the same thing."""

from collections.abc import Mapping

import numpy as np

from vosflow.association.assignments import Assignment
from vosflow.config.tracks import TrackSettings
from vosflow.structures import rle
from vosflow.structures.mask_ops import compute_exclusive_fraction
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Shape


def is_duplicate(
    candidate: Assignment, assigned: Mapping[int, Assignment], shape: Shape, settings: TrackSettings
) -> bool:
    """Return whether `candidate` covers the same thing as one of the `assigned` masks."""
    others = list(assigned.values())
    ious = rle.compute_iou([candidate.mask], [other.mask for other in others], shape)[0]
    return any(
        not _are_nested_objects(candidate, others[index], shape, settings.own_part)
        for index in np.flatnonzero(ious > settings.max_overlap)
    )


def find_holder(mask: str, assigned: Mapping[int, Assignment], shape: Shape) -> int | None:
    """Return the object whose assigned mask agrees best with `mask`, if any agrees."""
    ious = rle.compute_iou([mask], [other.mask for other in assigned.values()], shape)[0]
    if ious.max(initial=0) < THRESHOLDS.min_agreement:
        return None
    return list(assigned)[int(ious.argmax())]


def _are_nested_objects(
    first: Assignment, second: Assignment, shape: Shape, min_exclusive_fraction: float | None
) -> bool:
    if min_exclusive_fraction is None:
        return False
    inner, outer = sorted((first, second), key=lambda item: rle.compute_area(item.mask, shape))
    # The inner mask takes the shared pixels. If it is much less confident, it may have jumped there.
    if inner.confidence <= THRESHOLDS.confident_iou * outer.confidence:
        return False
    inner_mask, outer_mask = rle.decode(inner.mask, shape), rle.decode(outer.mask, shape)
    return compute_exclusive_fraction(outer_mask, inner_mask) > min_exclusive_fraction
