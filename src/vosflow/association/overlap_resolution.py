"""Makes the masks of one frame disjoint."""

import numpy as np

from vosflow.association.assignments import Assignment, FrameAssignments
from vosflow.config.tracks import TrackSettings
from vosflow.structures import rle
from vosflow.structures.mask_ops import subtract_mask
from vosflow.structures.types import Array, Shape


def resolve_overlaps(
    assigned: FrameAssignments, shape: Shape, settings: TrackSettings
) -> FrameAssignments:
    """Return disjoint masks in ascending order of object ID, without those that became empty."""
    assigned = dict(sorted(assigned.items()))
    masks = np.array([assignment.mask for assignment in assigned.values()], object)
    loses_pixels = _compare_priorities(list(assigned.values()), shape, settings)
    resolved = {}
    for (object_id, assignment), loses in zip(assigned.items(), loses_pixels, strict=True):
        if not loses.any():
            resolved[object_id] = assignment
            continue
        mask = rle.decode(assignment.mask, shape)
        taken = rle.decode(rle.merge_masks(masks[loses], shape), shape)
        mask = subtract_mask(mask, taken) if settings.shared_pixels == "smaller" else mask & ~taken
        if mask.any():
            resolved[object_id] = assignment._replace(mask=rle.encode(mask))
    return resolved


def _compare_priorities(
    assignments: list[Assignment], shape: Shape, settings: TrackSettings
) -> Array:
    """Return whether each row's mask loses the pixels that it shares with each column's mask."""
    masks = [assignment.mask for assignment in assignments]
    confidence = np.array([assignment.confidence for assignment in assignments])
    contained = rle.compute_containment(masks, masks, shape)
    if settings.shared_pixels == "confident":
        loses = _compare_ranks(-confidence)
    else:
        # A large mask often spills over what it carries. The small one loses only if its
        # confidence is much lower, and never when that would take most of it.
        areas = np.array([rle.compute_area(mask, shape) for mask in masks])
        is_nested = 2 * np.maximum(contained, contained.T) > 1
        weighted_areas = areas / (confidence + 1e-3) ** 2
        loses = np.where(is_nested, _compare_ranks(areas), _compare_ranks(weighted_areas))
    is_prompt = np.array([assignment.is_prompt for assignment in assignments], bool)
    return np.where(is_prompt != is_prompt[:, None], is_prompt, loses) & (contained > 0)


def _compare_ranks(values: Array) -> Array:
    """Return whether each row's value sorts after each column's."""
    ranks = np.argsort(np.argsort(values, kind="stable"))
    return ranks[:, None] > ranks
