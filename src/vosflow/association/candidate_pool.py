"""All objects' masks in one pool, with their scores and the reasons that exclude some of them."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from vosflow.association.identity_verification import compute_appearance_distances
from vosflow.association.tracklet_scoring import TrackletScores, score_tracklets
from vosflow.config.tracks import TrackSettings
from vosflow.structures import rle
from vosflow.structures.schemas import Detections, Embeddings, Tracklets
from vosflow.structures.table import group_rows
from vosflow.structures.types import Array, Shape


class SelectionStatus(StrEnum):
    """The values of `SelectionResults.verdict`."""

    GIVEN = "given"
    CHOSEN = "chosen"
    SHORT = "tracklet too short"
    LOW_SCORE = "score too low"
    DISSIMILAR = "looks like something else"
    OUTSCORED = "a better tracklet holds the frame"
    TAKEN = "another object holds these pixels"


@dataclass(frozen=True)
class CandidatePool:
    """Each array has one entry for each row of `masks`."""

    masks: Detections
    shape: Shape
    tracklet_ids: Array
    tracker_ids: Array
    scores: TrackletScores
    appearance_distances: Array
    rejections: Array  # a SelectionStatus, or "" for a row that may be selected

    @cached_property
    def confidence(self) -> Array:
        return np.asarray(self.masks.score * self.masks.quality)

    @cached_property
    def areas(self) -> Array:
        return np.array([rle.compute_area(mask, self.shape) for mask in self.masks.mask])

    @cached_property
    def object_ids(self) -> Array:
        """The object of each column of `scores`."""
        return np.unique(self.masks.object)

    def get_scores(self, rows: Array | int, object_ids: Array | int) -> TrackletScores:
        """Return the scores of the tracklets of `rows` for `object_ids`, broadcast together."""
        index = self.tracklet_ids[rows], np.searchsorted(self.object_ids, object_ids)
        return TrackletScores(*(values[index] for values in self.scores))


def build_candidate_pool(
    masks: Detections,
    tracklets: Tracklets,
    embeddings: Embeddings,
    shot_ids: Array,
    shape: Shape,
    settings: TrackSettings,
) -> CandidatePool:
    """`shot_ids` has one entry for each frame; the tables have one row for each of `masks`."""
    tracklet_ids, vectors = tracklets.tracklet, embeddings.vector.astype(np.float32)
    tracker_ids = find_tracker_ids(masks)
    distances = compute_appearance_distances(masks, tracker_ids, vectors, shot_ids, settings)
    rejections = np.full(len(masks), "", object)
    rejections[masks.score < settings.min_score] = SelectionStatus.LOW_SCORE
    if not settings.best_only:
        if settings.max_distance is not None:
            rejections[distances > settings.max_distance] = SelectionStatus.DISSIMILAR
        is_short = np.bincount(tracklet_ids) < settings.min_length
        is_short[tracklet_ids[masks.given]] = False
        rejections[is_short[tracklet_ids]] = SelectionStatus.SHORT
    rejections[masks.given] = ""
    scores = score_tracklets(masks, tracklet_ids, vectors, settings)
    return CandidatePool(masks, shape, tracklet_ids, tracker_ids, scores, distances, rejections)


def find_tracker_ids(masks: Detections) -> Array:
    """Return the tracker of each row. A tracker's ID is the row of the prompt that it starts from.

    A row without a `prompt_frame` belongs to its object's nearest prompt.
    """
    frames = np.where(masks.prompt_frame < 0, masks.frame, masks.prompt_frame)
    return find_nearest_prompts(masks, frames)


def find_nearest_prompts(masks: Detections, frames: Array) -> Array:
    """Return, for each row, the row of its object's prompt nearest to its entry in `frames`."""
    nearest = np.zeros(len(masks), int)
    for rows in group_rows(masks.object).values():
        prompt_rows = rows[masks.given[rows]]
        prompt_rows = prompt_rows[np.argsort(masks.frame[prompt_rows])]
        midpoints = (masks.frame[prompt_rows[1:]] + masks.frame[prompt_rows[:-1]]) / 2
        nearest[rows] = prompt_rows[np.searchsorted(midpoints, frames[rows])]
    return nearest
