"""The masks that have been assigned to objects, before overlaps are resolved."""

import math
from typing import NamedTuple

from vosflow.association.candidate_pool import CandidatePool

NO_ROW = -1


class Assignment(NamedTuple):
    """One object's mask on one frame."""

    mask: str
    row: int  # in the candidate pool; NO_ROW for a mask recovered by template matching
    confidence: float  # in the mask, regardless of its identity
    is_prompt: bool = False
    margin: float = math.inf  # the object's utility for the mask, less the best other object's
    # Of a prompt: the frame's assignments without prompts, labeled as on the previous frame.
    superseded: "FrameAssignments | None" = None

    @staticmethod
    def from_row(pool: CandidatePool, row: int) -> "Assignment":
        masks = pool.masks
        return Assignment(masks.mask[row], row, float(pool.confidence[row]), bool(masks.given[row]))


FrameAssignments = dict[int, Assignment]  # by object ID
VideoAssignments = list[FrameAssignments]  # by frame index


def swap_entries[T](entries: dict[int, T], first: int, second: int) -> None:
    """Exchange the values of two keys, either of which may be missing."""
    moved = {
        new: entries.pop(old) for old, new in ((first, second), (second, first)) if old in entries
    }
    entries.update(moved)
