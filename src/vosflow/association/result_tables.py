"""Builds the `tracks` stage's tables from the assignments."""

import cv2
import numpy as np

from vosflow.association.assignments import NO_ROW, FrameAssignments, VideoAssignments
from vosflow.association.candidate_pool import CandidatePool, SelectionStatus
from vosflow.association.overlap_resolution import resolve_overlaps
from vosflow.association.parameters import PARAMETERS
from vosflow.config.tracks import TrackSettings
from vosflow.structures import rle
from vosflow.structures.schemas import LOW_CONFIDENCE, SelectionResults, Tracks, TrackState
from vosflow.structures.types import Shape
from vosflow.utils.concurrency import map_ordered


def build_tracks(assignments: VideoAssignments, shape: Shape, settings: TrackSettings) -> Tracks:
    """Resolve overlaps, and give each mask its final confidence and status."""

    def build_rows(frame: int) -> list[dict[str, object]]:
        in_contact = _find_contacts(assignments[frame], shape)
        rows: list[dict[str, object]] = []
        for object_id, assignment in resolve_overlaps(assignments[frame], shape, settings).items():
            # A margin that only continuing with the same tracker explains is a guess between two
            # objects, and halves the confidence.
            identity = np.clip(assignment.margin / (2 * PARAMETERS.switch_cost), 0.25, 1)
            confidence = assignment.confidence * identity
            status = TrackState.TRACKED
            if object_id in in_contact:
                status = TrackState.CONTACT
            elif confidence < LOW_CONFIDENCE:
                status = TrackState.LOW_CONFIDENCE
            elif assignment.row == NO_ROW:
                status = TrackState.INTERPOLATED
            row = {"object": object_id, "frame": frame, "mask": assignment.mask}
            rows.append(row | {"confidence": confidence, "status": status.value})
        return rows

    frames = map_ordered(build_rows, range(len(assignments)))
    return Tracks.from_rows(row for rows in frames for row in rows)


def build_selection_results(
    pool: CandidatePool, assignments: VideoAssignments, settings: TrackSettings
) -> SelectionResults:
    """Record, for each row of the pool, its scores, the object that got it, or why none did."""
    masks = pool.masks
    assigned_objects, margins = np.zeros(len(masks), int), np.zeros(len(masks))
    for assigned in assignments:
        for object_id, assignment in assigned.items():
            if assignment.row != NO_ROW:
                assigned_objects[assignment.row] = object_id
                margins[assignment.row] = np.clip(assignment.margin, -1, 1)

    def get_verdict(row: int) -> str:
        if assigned_objects[row]:
            return SelectionStatus.GIVEN if masks.given[row] else SelectionStatus.CHOSEN
        if pool.rejections[row]:
            return str(pool.rejections[row])
        assigned = assignments[masks.frame[row]]
        others = [item.mask for key, item in assigned.items() if key != masks.object[row]]
        if (rle.compute_iou([masks.mask[row]], others, pool.shape) > settings.max_overlap).any():
            return SelectionStatus.TAKEN
        return SelectionStatus.OUTSCORED

    rows = np.arange(len(masks))
    scores = pool.get_scores(rows, np.where(assigned_objects, assigned_objects, masks.object))
    return SelectionResults(
        object=masks.object,
        frame=masks.frame,
        box=masks.box,
        tracklet=pool.tracklet_ids,
        similarity=scores.similarity,
        interaction=scores.interaction,
        confidence=pool.confidence,
        distance=pool.appearance_distances,
        final=scores.final,
        verdict=np.array([str(get_verdict(row)) for row in range(len(masks))], object),
        assigned=assigned_objects,
        margin=margins,
    )


def _find_contacts(assigned: FrameAssignments, shape: Shape) -> set[int]:
    """Return the objects whose masks overlap, or are adjacent to, another object's."""
    masks = np.array([assignment.mask for assignment in assigned.values()], object)
    boxes = np.array([rle.compute_corner_box(mask, shape) for mask in masks]).reshape(-1, 4)
    starts, stops = boxes[:, :2], boxes[:, 2:]
    boxes_touch = ((starts <= stops[:, None]) & (starts[:, None] <= stops)).all(axis=2)
    np.fill_diagonal(boxes_touch, False)
    contacts = set()
    for object_id, mask, is_near in zip(assigned, masks, boxes_touch, strict=True):
        if is_near.any():
            dilated = cv2.dilate(rle.decode(mask, shape).view(np.uint8), np.ones((3, 3), np.uint8))
            if rle.compute_iou([rle.encode(dilated.view(bool))], masks[is_near], shape).any():
                contacts.add(object_id)
    return contacts
