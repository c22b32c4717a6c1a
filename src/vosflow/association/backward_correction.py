"""Lets a later prompt correct the frames before it, as far as they disagree with it.

The forward pass assigned all objects jointly, whereas a prompt's backward track follows one object
and can drift. So the forward masks stand unless the prompt contradicts them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from vosflow.association.assignments import (
    NO_ROW,
    Assignment,
    FrameAssignments,
    VideoAssignments,
    swap_entries,
)
from vosflow.association.duplicate_suppression import find_holder
from vosflow.association.identity_tracking import IdentityTracker
from vosflow.structures import box_ops, rle
from vosflow.structures.table import group_rows
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Shape

# Whether the user has given a mask to another object, from the mask, its object and its frame.
type AnchorTest = Callable[[str, int, int], bool]


@dataclass
class _BackwardTrack:
    """One prompt's masks on earlier frames, beside the forward masks of its object."""

    object_id: int
    shape: Shape
    previous_prompt_frame: int
    prompt_frame: int
    # The objects whose forward masks the prompt contradicts. No other object's mask may change.
    contradicted_ids: set[int]
    masks: dict[int, Assignment] = field(default_factory=dict)  # by descending frame
    has_rejoined: bool = False

    def extend_track(self, frame: int, mask: Assignment | None, forward: FrameAssignments) -> bool:
        """Add `mask` on `frame`, whose assignments are `forward`. Return whether to continue."""
        if mask is None:
            return True
        holder = find_holder(mask.mask, forward, self.shape)
        if own := forward.get(self.object_id):
            # A recovered mask also covers the objects in front, which the backward pass lacks.
            compare = rle.compute_containment if mask.row == NO_ROW else rle.compute_iou
            agreement = compare([own.mask], [mask.mask], self.shape)[0, 0]
            self.has_rejoined = agreement >= THRESHOLDS.min_agreement
            if self.has_rejoined or self.object_id not in self.contradicted_ids:
                return False
        if holder is not None and (
            holder not in self.contradicted_ids or forward[holder].is_prompt
        ):
            return False
        self.masks[frame] = mask
        return True

    def select_replacements(self, assignments: VideoAssignments) -> dict[int, Assignment]:
        """Return the masks on the frames after the forward track went wrong."""
        if self.has_rejoined:
            return self.masks
        last_kept = self._find_last_ambiguity(assignments)
        return {frame: mask for frame, mask in self.masks.items() if frame > last_kept}

    def _find_last_ambiguity(self, assignments: VideoAssignments) -> int:
        """Return the last frame on which the forward track was nearest to this one, or vanished.

        If there is none, each prompt keeps the frames nearer to it.
        """
        best_frame, best_iou, is_before_gap = None, 0.0, False
        for frame in range(self.prompt_frame - 1, self.previous_prompt_frame - 1, -1):
            forward, backward = assignments[frame].get(self.object_id), self.masks.get(frame)
            iou = _compute_box_iou(forward, backward, self.shape) if forward and backward else 0
            if best_frame is not None and not iou:
                return best_frame
            if forward and is_before_gap:
                return frame
            if iou > best_iou:
                best_frame, best_iou = frame, iou
            is_before_gap = forward is None
        return (self.previous_prompt_frame + self.prompt_frame) // 2


def correct_earlier_frames(
    assignments: VideoAssignments, tracker: IdentityTracker, is_anchored: AnchorTest
) -> None:
    """Track backward from each object's later prompts, and replace the masks that disagree."""
    masks, shape = tracker.pool.masks, tracker.pool.shape
    previous_frames: dict[int, int] = {}
    prompt_rows = np.flatnonzero(masks.given)
    for frame, indices in group_rows(masks.frame[prompt_rows]).items():
        object_ids = masks.object[prompt_rows[indices]].tolist()
        tracks = {
            key: _BackwardTrack(
                key,
                shape,
                previous_frames[key],
                frame,
                _find_contradicted_ids(key, assignments[frame][key], shape),
            )
            for key in object_ids
            if key in previous_frames
        }
        previous_frames |= dict.fromkeys(object_ids, frame)
        if not tracks:
            continue
        _track_backward(assignments, tracker, frame, tracks)
        replacements = {key: item.select_replacements(assignments) for key, item in tracks.items()}
        for object_id, replacement in replacements.items():
            for index, assignment in replacement.items():
                if is_anchored(assignment.mask, object_id, index):
                    break
                assigned = assignments[index]
                if (holder := find_holder(assignment.mask, assigned, shape)) is not None:
                    swap_entries(assigned, object_id, holder)
                assigned[object_id] = assignment


def _find_contradicted_ids(object_id: int, prompt: Assignment, shape: Shape) -> set[int]:
    """Return the objects that would have a wrong mask, or none, on the frame of `prompt`."""
    superseded = prompt.superseded or {}
    if find_holder(prompt.mask, superseded, shape) == object_id:
        return set()
    ious = rle.compute_iou([prompt.mask], [item.mask for item in superseded.values()], shape)[0]
    overlapping = zip(superseded, ious > THRESHOLDS.min_overlap, strict=True)
    return {object_id, *(key for key, overlaps in overlapping if overlaps)}


def _track_backward(
    assignments: VideoAssignments,
    tracker: IdentityTracker,
    prompt_frame: int,
    tracks: Mapping[int, _BackwardTrack],
) -> None:
    """Extend `tracks`, by object ID, from `prompt_frame` until each one ends."""
    masks = tracker.pool.masks
    is_start = (masks.frame == prompt_frame) & np.isin(masks.object, list(tracks))
    first_frame = min(track.previous_prompt_frame for track in tracks.values()) + 1
    is_between = (masks.frame >= first_frame) & (masks.frame < prompt_frame)
    rows = np.flatnonzero(np.where(masks.given, is_start, is_between))
    pending = dict(tracks)
    for frame, assigned in tracker.track(range(prompt_frame, first_frame - 1, -1), rows):
        if frame < prompt_frame:
            pending = {
                key: track
                for key, track in pending.items()
                if frame > track.previous_prompt_frame
                and track.extend_track(frame, assigned.get(key), assignments[frame])
            }
        if not pending:
            break


def _compute_box_iou(first: Assignment, second: Assignment, shape: Shape) -> float:
    return box_ops.compute_iou(
        *(rle.compute_corner_box(item.mask, shape) for item in (first, second))
    )
