"""The paper's scores S, I and F, and the appearance contrast, for each tracklet and object."""

from typing import NamedTuple

import numpy as np

from vosflow.config.tracks import TrackSettings
from vosflow.structures.schemas import Detections
from vosflow.structures.table import group_rows
from vosflow.structures.types import Array


class TrackletScores(NamedTuple):
    """Arrays of shape (tracklets, objects), with the objects in ascending order of ID."""

    similarity: Array
    interaction: Array
    final: Array
    # From -1 to 1: how much nearer the tracklet is to this object than to any other. It is near 0
    # where the objects differ no more than the frames of one tracklet do, and 0 for a lone object.
    contrast: Array
    # Distance to the object's prompted tracklets, in units of the spread within a tracklet.
    distance: Array


def score_tracklets(
    masks: Detections, tracklet_ids: Array, embeddings: Array, settings: TrackSettings
) -> TrackletScores:
    """`tracklet_ids` and `embeddings` have one row for each of `masks`. Any scale will do."""
    members = list(group_rows(tracklet_ids).values())
    means = np.array([embeddings[rows].mean(axis=0) for rows in members])
    object_ids = np.unique(masks.object)
    prompted = [tracklet_ids[masks.given & (masks.object == object_id)] for object_id in object_ids]
    distances = np.column_stack([compute_nearest_distance(means, means[ids]) for ids in prompted])

    is_source = masks.object[[rows[0] for rows in members], None] == object_ids
    max_distances = np.where(is_source, distances, 0).max(axis=0)
    similarity = np.clip(1 - distances / np.maximum(max_distances, 1e-12), 0, 1)
    interaction = 1 + _get_min_of_other_columns(-similarity, default=0)
    weight = settings.similarity_weight
    final = weight * similarity + (1 - weight) * interaction
    confidence = masks.score * masks.quality
    mean_confidence = np.array([[confidence[rows].mean()] for rows in members])
    final += settings.confidence_weight * (mean_confidence - final)

    spread = np.median(np.linalg.norm(embeddings - means[tracklet_ids], axis=1))
    distances = distances / (spread + 1e-6 * distances.max() + 1e-12)
    contrast = compute_contrast(distances, _get_min_of_other_columns(distances, default=distances))
    return TrackletScores(similarity, interaction, final, contrast, distances)


def compute_contrast(distances: Array, other_distances: Array) -> Array:
    """Return how much smaller `distances` are, from -1 to 1. See `TrackletScores.distance`."""
    return np.asarray((other_distances - distances) / (other_distances + distances + 2))


def compute_nearest_distance(embeddings: Array, references: Array) -> Array:
    """Return the L2 distance from each row of `embeddings` to the nearest row of `references`."""
    distances = np.full(len(embeddings), np.inf)
    for reference in references:
        distances = np.minimum(distances, np.linalg.norm(embeddings - reference, axis=1))
    return distances


def _get_min_of_other_columns(values: Array, default: Array | float) -> Array:
    """Return, for each cell, the minimum of its row without it; `default` if there is one column."""
    if values.shape[1] == 1:
        return np.full_like(values, default)
    ordered = np.sort(values, axis=1)
    return np.where(values == ordered[:, :1], ordered[:, 1:2], ordered[:, :1])
