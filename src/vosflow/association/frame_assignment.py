"""The joint assignment of one frame's candidates to the objects.

Each prompt starts a tracker in the detections stage, and a tracker may drift to another object.
So each object follows one tracker, not necessarily its own, and the Hungarian algorithm pairs them
again on every frame.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from vosflow.association.assignments import NO_ROW, Assignment, FrameAssignments
from vosflow.association.candidate_pool import CandidatePool
from vosflow.association.duplicate_suppression import is_duplicate
from vosflow.association.motion_model import MotionModel, Prediction
from vosflow.association.parameters import PARAMETERS
from vosflow.association.tracklet_scoring import compute_contrast
from vosflow.config.tracks import TrackSettings
from vosflow.structures import rle
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Array
from vosflow.utils.assignment import maximize_assignment


@dataclass
class ObjectState:
    prompted_tracker: int  # the tracker of the object's most recent prompt
    followed_tracker: int
    motion: MotionModel | None = None


def assign_frame(
    pool: CandidatePool,
    rows: Array,
    states: Mapping[int, ObjectState],
    predictions: Mapping[int, Prediction],
    settings: TrackSettings,
) -> FrameAssignments:
    """Give each object one of the pool's `rows`, its verified prediction, or no mask."""
    if not states:
        return {}
    object_ids, trackers, masks = list(states), pool.tracker_ids[rows], pool.masks.mask[rows]
    evaluated = [
        _evaluate_rows(pool, rows, object_id, state, predictions, settings)
        for object_id, state in states.items()
    ]
    utilities, is_allowed = (np.array(values) for values in zip(*evaluated, strict=True))
    # An allowed row is always better than no mask.
    allowed_utilities = np.where(is_allowed, np.maximum(utilities, 1e-3), 0)
    followed = np.array([state.followed_tracker for state in states.values()])

    options: dict[int, list[Assignment]] = {}
    for index, tracker in _match_trackers(allowed_utilities, trackers, followed):
        object_id = object_ids[index]
        columns = np.flatnonzero(is_allowed[index] & (trackers == tracker))
        columns = columns[np.argsort(-utilities[index, columns], kind="stable")]
        # Another object competes for a mask through any row that duplicates it.
        ious = rle.compute_iou(masks[columns], masks, pool.shape)
        best_other = np.delete(utilities, index, axis=0).max(axis=0, initial=-np.inf)
        competing = np.where(ious > settings.max_overlap, best_other, -np.inf)
        margins = utilities[index, columns] - competing.max(axis=1, initial=-np.inf)
        options[object_id] = [
            Assignment.from_row(pool, row)._replace(margin=float(margin))
            for row, margin in zip(rows[columns].tolist(), margins, strict=True)
        ]

    # Verified predictions are disjoint, and take precedence over other objects' rows.
    recovered = {}
    for object_id, (mask, match) in predictions.items():
        match_score = 1 - match.residual_ratio if match else 0
        if match_score > settings.min_score and (motion := states[object_id].motion):
            confidence = float(pool.confidence[motion.source_row]) * match_score
            recovered[object_id] = Assignment(mask, NO_ROW, confidence)
    assigned = {key: assignment for key, assignment in recovered.items() if not options[key]}
    for object_id, candidates in options.items():
        distinct = (c for c in candidates if not is_duplicate(c, assigned, pool.shape, settings))
        if assignment := next(distinct, recovered.get(object_id)):
            assigned[object_id] = assignment
    return assigned


def select_spare_row(
    pool: CandidatePool,
    rows: Array,
    object_id: int,
    assigned: FrameAssignments,
) -> Assignment | None:
    """Return the best of other objects' `rows` that is unassigned and resembles no other object.

    The identity follows only by elimination, so its margin is zero.
    """
    scores = pool.get_scores(rows, object_id)
    is_allowed = (pool.masks.object[rows] != object_id) & (
        scores.contrast > -PARAMETERS.switch_cost
    )
    masks = [assignment.mask for assignment in assigned.values()]
    ious = rle.compute_iou(pool.masks.mask[rows], masks, pool.shape)
    is_allowed &= ious.max(axis=1, initial=0) <= THRESHOLDS.min_overlap
    if not is_allowed.any():
        return None
    row = rows[np.where(is_allowed, scores.final, -np.inf).argmax()]
    return Assignment.from_row(pool, int(row))._replace(margin=0)


def _evaluate_rows(
    pool: CandidatePool,
    rows: Array,
    object_id: int,
    state: ObjectState,
    predictions: Mapping[int, Prediction],
    settings: TrackSettings,
) -> tuple[Array, Array]:
    """Return the object's utility for each of `rows`, and whether it may take the row."""
    appearance_weight = PARAMETERS.appearance_weight * settings.judge_disputes
    switch_cost, min_agreement = PARAMETERS.switch_cost, THRESHOLDS.min_agreement
    masks, prediction = pool.masks.mask[rows], predictions.get(object_id)
    scores = pool.get_scores(rows, object_id)
    appearance = appearance_weight * scores.contrast
    affinities = np.zeros(len(rows))
    if state.motion and prediction:
        affinities = state.motion.compute_affinities(prediction, pool, rows)
    is_followed = pool.tracker_ids[rows] == state.followed_tracker
    utilities = scores.final + appearance + affinities + switch_cost * is_followed

    # An object does not return to a tracker of its own that a correction has replaced.
    is_foreign = pool.masks.object[rows] != object_id
    has_evidence = is_foreign & (np.maximum(affinities, appearance) > switch_cost)
    is_allowed = is_followed | has_evidence | (pool.tracker_ids[rows] == state.prompted_tracker)
    # Position alone does not justify a mask that clearly resembles another object.
    is_allowed &= ~is_foreign | (scores.contrast > -switch_cost)
    if state.motion and prediction and prediction.match:
        # The object's position is known. A row must cover it, and no other verified object.
        verified = {key: item.mask for key, item in predictions.items() if item.match}
        contained = rle.compute_containment(verified.values(), masks, pool.shape)
        own_index = list(verified).index(object_id)
        has_grown = is_followed & (contained[own_index] > min_agreement)
        is_merged = (np.delete(contained, own_index, axis=0) > THRESHOLDS.min_overlap).any(axis=0)
        is_consistent = ((affinities >= min_agreement) | has_grown) & ~is_merged
        # The template itself may come from a wrong mask, so a much better tracklet overrules it.
        source = pool.get_scores(state.motion.source_row, object_id)
        advantage = scores.final - source.final
        advantage += appearance_weight * compute_contrast(scores.distance, source.distance)
        is_allowed &= is_consistent | (advantage > switch_cost)
    return utilities, is_allowed


def _match_trackers(utilities: Array, trackers: Array, followed: Array) -> list[tuple[int, int]]:
    """Return (object index, tracker) pairs of the greatest total utility, the highest first.

    `utilities` has shape (objects, rows), `trackers` (rows,) and `followed` (objects,).
    """
    tracker_ids = np.union1d(trackers, followed)
    totals = PARAMETERS.switch_cost * (followed[:, None] == tracker_ids)
    np.maximum.at(totals.T, np.searchsorted(tracker_ids, trackers), utilities.T)
    indices, columns = maximize_assignment(totals)
    order = np.argsort(-totals[indices, columns], kind="stable")
    return list(zip(indices[order].tolist(), tracker_ids[columns[order]].tolist(), strict=True))
