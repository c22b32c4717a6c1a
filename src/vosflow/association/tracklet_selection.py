"""The paper's greedy selection of tracklets, and the baseline without association.

On each frame, both use only the masks that were tracked from the object's nearest prompt.
"""

import numpy as np

from vosflow.association.assignments import Assignment, VideoAssignments
from vosflow.association.candidate_pool import CandidatePool, find_nearest_prompts
from vosflow.association.duplicate_suppression import is_duplicate
from vosflow.config.tracks import TrackSettings
from vosflow.structures.table import group_rows
from vosflow.structures.types import Array


def select_tracklets(
    pool: CandidatePool, frame_count: int, settings: TrackSettings
) -> VideoAssignments:
    """Scores never change, so one pass in rank order is the paper's repeated choice of the best."""
    masks = pool.masks
    members = list(group_rows(pool.tracklet_ids).values())
    first_rows = np.array([rows[0] for rows in members])
    final_scores = pool.get_scores(first_rows, masks.object[first_rows]).final
    is_prompted = np.array([masks.given[rows].any() for rows in members])
    is_eligible = _is_nearest_tracker(pool) & (pool.rejections == "") & ~masks.given
    assignments = _assign_prompts(pool, frame_count)

    def has_conflict(row: int) -> bool:
        assigned = assignments[masks.frame[row]]
        return masks.object[row] in assigned or is_duplicate(
            Assignment.from_row(pool, row), assigned, pool.shape, settings
        )

    for tracklet in np.lexsort((-final_scores, ~is_prompted)):
        rows = members[tracklet]
        rows = rows[is_eligible[rows]]
        conflicts = np.array([has_conflict(row) for row in rows], bool)
        if settings.conflicts == "drop" and conflicts.any() and not is_prompted[tracklet]:
            continue
        for row in rows[~conflicts].tolist():
            assignments[masks.frame[row]][int(masks.object[row])] = Assignment.from_row(pool, row)
    return assignments


def select_best_rows(pool: CandidatePool, frame_count: int) -> VideoAssignments:
    """Take each object's first candidate on each frame, unless it is rejected."""
    assignments = _assign_prompts(pool, frame_count)
    rows = np.flatnonzero(_is_nearest_tracker(pool))
    groups = group_rows(pool.masks.object[rows], pool.masks.frame[rows])
    for (object_id, frame), indices in groups.items():
        if not pool.rejections[row := int(rows[indices[0]])]:
            assignments[frame].setdefault(object_id, Assignment.from_row(pool, row))
    return assignments


def _is_nearest_tracker(pool: CandidatePool) -> Array:
    return np.asarray(pool.tracker_ids == find_nearest_prompts(pool.masks, pool.masks.frame))


def _assign_prompts(pool: CandidatePool, frame_count: int) -> VideoAssignments:
    masks = pool.masks
    assignments: VideoAssignments = [{} for _ in range(frame_count)]
    for row in np.flatnonzero(masks.given).tolist():
        assignments[masks.frame[row]][int(masks.object[row])] = Assignment.from_row(pool, row)
    return assignments
