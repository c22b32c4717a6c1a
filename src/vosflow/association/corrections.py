"""Applies the user's swaps, absences and later prompts, changing only the frames that disagree."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from vosflow.association.assignments import (
    Assignment,
    FrameAssignments,
    VideoAssignments,
    swap_entries,
)
from vosflow.association.backward_correction import correct_earlier_frames
from vosflow.association.identity_tracking import IdentityTracker
from vosflow.data.prompts import Absence, Swap
from vosflow.data.prompts_file import Point
from vosflow.data.sequences import VideoSequence
from vosflow.structures import box_ops, rle
from vosflow.structures.mask_ops import contains_point
from vosflow.structures.types import Shape


def apply_corrections(
    assignments: VideoAssignments, sequence: VideoSequence, tracker: IdentityTracker | None = None
) -> None:
    """Apply the swaps and absences. With `tracker`, later prompts also correct earlier frames."""
    shape = sequence.video.shape
    _apply_swaps(assignments, sequence.swaps, shape)
    if tracker is not None:
        correct_earlier_frames(
            assignments, tracker, partial(_covers_other_anchor, sequence.swaps, shape)
        )
        # Backward tracking may have overridden an anchored swap, which is safe to apply twice.
        _apply_swaps(assignments, [swap for swap in sequence.swaps if swap.points], shape)
    apply_absences(assignments, sequence.absences, shape)


def _apply_swaps(assignments: VideoAssignments, swaps: Iterable[Swap], shape: Shape) -> None:
    for swap in sorted(swaps, key=lambda swap: swap.frame):
        if swap.points is None:
            _exchange_tracks(assignments, swap.objects, swap.frame)
        else:
            _apply_anchored_swap(assignments, swap, shape)


def _apply_anchored_swap(assignments: VideoAssignments, swap: Swap, shape: Shape) -> None:
    """Give each object the track that is under its point on `swap.frame`."""
    points = dict(_iter_anchors(swap))

    def find_holders(object_id: int) -> list[int]:
        return _find_objects_at(points[object_id], assignments[swap.frame], swap.objects, shape)

    def rank_ambiguity(object_id: int) -> tuple[int, bool]:
        holders = find_holders(object_id)
        return len(holders), object_id not in holders

    resolved_ids: set[int] = set()
    # Masks may still overlap, so the point that is in fewer masks is resolved first.
    for object_id in sorted(points, key=rank_ambiguity):
        if holders := [key for key in find_holders(object_id) if key not in resolved_ids]:
            resolved_ids.add(object_id)
            if object_id not in holders:
                _exchange_tracks(assignments, (object_id, holders[0]), swap.frame)


def _iter_anchors(swap: Swap) -> Iterator[tuple[int, Point]]:
    """Yield the id and point of each object that has a point."""
    pairs = zip(swap.objects, swap.points or (), strict=False)
    return ((object_id, point) for object_id, point in pairs if point)


def _find_objects_at(
    point: Point, assigned: FrameAssignments, preferred_ids: tuple[int, int], shape: Shape
) -> list[int]:
    """Return the ids whose mask contains `point`, or else the `preferred_ids` whose box does."""
    masks = {
        key: rle.decode(assigned[key].mask, shape)
        for key in sorted(assigned, key=lambda key: key not in preferred_ids)
    }
    return [key for key, mask in masks.items() if contains_point(mask, point)] or [
        key
        for key in preferred_ids
        if key in masks
        and contains_point(box_ops.box_to_mask(box_ops.mask_to_box(masks[key]), shape), point)
    ]


def _exchange_tracks(assignments: VideoAssignments, objects: tuple[int, int], frame: int) -> None:
    """Exchange two objects' masks from `frame` up to the next prompt of either one."""
    for index, assigned in enumerate(assignments[frame:]):
        for assignment in assigned.values():
            if index and assignment.superseded:
                swap_entries(assignment.superseded, *objects)
        if any(assigned[key].is_prompt for key in objects if key in assigned):
            break
        swap_entries(assigned, *objects)


def apply_absences(
    assignments: VideoAssignments, absences: Iterable[Absence], shape: Shape
) -> None:
    """Remove the object's mask on each absence's frame, and the masks continuous with it.

    Masks that are also continuous with one of the object's prompts stay.
    """
    for object_id, frame in sorted(absences):
        removed = assignments[frame].pop(object_id, None)
        if removed is None:
            continue
        for frames in range(frame - 1, -1, -1), range(frame + 1, len(assignments)):
            segment: list[int] = []
            previous = removed
            for index in frames:
                current = assignments[index].get(object_id)
                if current is None or not _compute_iou(previous, current, shape):
                    break
                if current.is_prompt:
                    segment.clear()
                    break
                segment.append(index)
                previous = current
            for index in segment:
                del assignments[index][object_id]


def _covers_other_anchor(
    swaps: Sequence[Swap], shape: Shape, mask: str, object_id: int, frame: int
) -> bool:
    return any(
        key != object_id and contains_point(rle.decode(mask, shape), point)
        for swap in swaps
        if swap.frame == frame
        for key, point in _iter_anchors(swap)
    )


def _compute_iou(first: Assignment, second: Assignment, shape: Shape) -> float:
    return float(rle.compute_iou([first.mask], [second.mask], shape)[0, 0])
