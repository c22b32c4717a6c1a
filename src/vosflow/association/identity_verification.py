"""Checks by appearance that what a tracker follows after a cut is its object."""

import numpy as np

from vosflow.association.parameters import PARAMETERS
from vosflow.association.tracklet_scoring import compute_nearest_distance
from vosflow.config.tracks import TrackSettings
from vosflow.structures.schemas import Detections
from vosflow.structures.table import group_rows
from vosflow.structures.types import Array


def compute_appearance_distances(
    masks: Detections,
    tracker_ids: Array,
    embeddings: Array,
    shot_ids: Array,
    settings: TrackSettings,
) -> Array:
    """Return, for each row of `masks`, its segment's embedding distance to the verified segments.

    A segment is a run of frames in one shot on which a tracker has a detection. Those in the
    prompt's shot are verified. The others are checked from the nearest to the prompt outward, and
    each one within `settings.max_distance` is added to the verified ones.
    """
    distances = np.zeros(len(masks))
    for prompt_row, rows in group_rows(tracker_ids).items():
        verified, *unprompted = sorted(
            _split_segments(masks, rows, shot_ids, settings.min_score),
            key=lambda segment: np.abs(masks.frame[segment] - masks.frame[prompt_row]).min(),
        )
        frame_distances = np.zeros(len(shot_ids))
        for segment in unprompted:
            distance, frame = 0.0, masks.frame[segment[0]]
            if shot_ids[frame] != shot_ids[masks.frame[prompt_row]]:
                references = embeddings[verified[:: len(verified) // PARAMETERS.sample_count + 1]]
                # A returning object may be partly occluded, so its most similar view counts.
                distance = compute_nearest_distance(embeddings[segment], references).min()
            frame_distances[masks.frame[segment]] = distance
            if settings.max_distance is None or distance <= settings.max_distance:
                verified = np.concatenate([verified, segment])
        distances[rows] = frame_distances[masks.frame[rows]]
    return distances


def _split_segments(
    masks: Detections, rows: Array, shot_ids: Array, min_score: float
) -> list[Array]:
    """Take the best of `rows` on each frame, and split them at gaps and cuts."""
    rows = rows[masks.score[rows] >= min_score]
    frames, first_indices = np.unique(masks.frame[rows], return_index=True)
    is_break = (np.diff(frames) > 1) | (np.diff(shot_ids[frames]) != 0)
    return np.split(rows[first_indices], np.flatnonzero(is_break) + 1)
