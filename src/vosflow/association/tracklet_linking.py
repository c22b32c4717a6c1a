"""Links each tracker's masks on adjacent frames into tracklets."""

from itertools import chain

import numpy as np

from vosflow.association.candidate_pool import find_tracker_ids
from vosflow.association.matching import match_masks
from vosflow.config.tracks import TrackletSettings
from vosflow.propagation.mask_warping import warp_mask
from vosflow.structures import rle
from vosflow.structures.schemas import Detections, OpticalFlow, Tracklets
from vosflow.structures.table import group_rows
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Array, Shape
from vosflow.utils.concurrency import map_ordered


def link_tracklets(
    masks: Detections, flow: OpticalFlow, shape: Shape, settings: TrackletSettings
) -> Tracklets:
    """Warp each mask to the next frame of its shot, and match it among its tracker's masks."""
    tracker_ids = find_tracker_ids(masks)
    frame_rows = group_rows(masks.frame)

    def find_links(frame: int) -> list[tuple[int, int]]:
        field, links = flow.field(frame - 1, frame), []
        previous_rows, rows = frame_rows[frame - 1], frame_rows[frame]
        for tracker, indices in group_rows(tracker_ids[rows]).items():
            sources, targets = previous_rows[tracker_ids[previous_rows] == tracker], rows[indices]
            warped = [
                rle.encode(warp_mask(rle.decode(mask, shape) * np.uint8(255), field) > 127)
                for mask in masks.mask[sources]
            ]
            ious = rle.compute_iou(warped, masks.mask[targets], shape)
            bonus = settings.score_weight * np.outer(masks.score[sources], masks.score[targets])
            pairs = match_masks(ious, settings.min_iou, bonus)
            links += [(sources[source], targets[target]) for source, target in pairs]
        return links

    shot_ids = flow.motion.shot
    frames = [t for t in frame_rows if t - 1 in frame_rows and shot_ids[t] == shot_ids[t - 1]]
    links = np.array(list(chain.from_iterable(map_ordered(find_links, frames))), int).reshape(-1, 2)
    if settings.end_at_contact:
        links = links[~_find_ambiguous_links(masks, links, shape)]
    tracklet_ids = np.arange(len(masks))
    for source, target in links:
        tracklet_ids[target] = tracklet_ids[source]
    return Tracklets(np.unique(tracklet_ids, return_inverse=True)[1])


def _find_ambiguous_links(masks: Detections, links: Array, shape: Shape) -> Array:
    """Return whether the area jumps, or an overlap with another object begins or ends, at each link."""
    is_overlapped = np.zeros(len(masks), bool)
    for rows in group_rows(masks.frame).values():
        contained = rle.compute_containment(masks.mask[rows], masks.mask[rows], shape)
        contained *= masks.object[rows] != masks.object[rows, None]
        is_overlapped[rows] = contained.max(axis=1) > THRESHOLDS.min_overlap
    areas = np.array([rle.compute_area(mask, shape) for mask in masks.mask])[links]
    has_jump = areas.max(axis=1) > THRESHOLDS.max_area_ratio * areas.min(axis=1)
    return np.asarray(has_jump | (is_overlapped[links[:, 0]] != is_overlapped[links[:, 1]]))
