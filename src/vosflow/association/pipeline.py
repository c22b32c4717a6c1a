"""The steps of the `tracks` stage for one video, in order."""

from dataclasses import replace

import numpy as np

from vosflow.association.assignments import Assignment, VideoAssignments
from vosflow.association.candidate_pool import CandidatePool, build_candidate_pool
from vosflow.association.component_filtering import remove_spurious_components
from vosflow.association.corrections import apply_corrections
from vosflow.association.duplicate_suppression import is_duplicate
from vosflow.association.identity_tracking import IdentityTracker
from vosflow.association.result_tables import build_selection_results, build_tracks
from vosflow.association.tracklet_selection import select_best_rows, select_tracklets
from vosflow.config.tracks import TrackSettings
from vosflow.data.sequences import VideoSequence
from vosflow.structures.schemas import (
    Detections,
    Embeddings,
    OpticalFlow,
    SelectionResults,
    Tracklets,
    Tracks,
)
from vosflow.structures.types import Array


def associate_masks(
    sequence: VideoSequence,
    masks: Detections,
    tracklets: Tracklets,
    embeddings: Embeddings,
    flow: OpticalFlow,
    settings: TrackSettings,
) -> tuple[Tracks, SelectionResults]:
    """Assign the candidate `masks` to objects. `tracklets` and `embeddings` have the same rows."""
    video = sequence.video
    pool = build_candidate_pool(
        masks, tracklets, embeddings, flow.motion.shot, video.shape, settings
    )
    tracker = IdentityTracker(pool, video, flow, settings)
    is_joint = settings.assignment == "joint" and not settings.best_only
    if is_joint:
        assignments = _track_from_prompts(tracker)
    elif settings.best_only:
        assignments = select_best_rows(pool, len(video))
    else:
        assignments = select_tracklets(pool, len(video), settings)
    if settings.shed_strays:
        remove_spurious_components(assignments, video.shape)
    apply_corrections(assignments, sequence, tracker if is_joint else None)
    return (
        build_tracks(assignments, video.shape, settings),
        build_selection_results(pool, assignments, settings),
    )


def correct_tracks(sequence: VideoSequence, tracks: Tracks) -> Tracks:
    """Apply the sequence's swaps and absences to finished `tracks`, such as those of OnAVOS."""
    prompted = {(prompt.object, prompt.frame) for prompt in sequence.prompts}
    assignments: VideoAssignments = [{} for _ in range(len(sequence.video))]
    keys = zip(tracks.object.tolist(), tracks.frame.tolist(), strict=True)
    for row, (object_id, frame) in enumerate(keys):
        is_prompt = (object_id, frame) in prompted
        assignments[frame][object_id] = Assignment(tracks.mask[row], row, 1, is_prompt)
    apply_corrections(assignments, sequence)
    kept = [item for assigned in assignments for item in sorted(assigned.items())]
    rows = np.array([assignment.row for _, assignment in kept], int)
    return replace(tracks[rows], object=np.array([object_id for object_id, _ in kept]))


def _track_from_prompts(tracker: IdentityTracker) -> VideoAssignments:
    """Track forward from every prompt, then backward from each object's first prompt."""
    pool, frame_count = tracker.pool, len(tracker.video)
    masks = pool.masks
    assignments: VideoAssignments = [{} for _ in range(frame_count)]
    is_forward = masks.frame >= masks.frame[pool.tracker_ids]
    frames = range(masks.frame[masks.given].min(), frame_count)
    for frame, assigned in tracker.track(frames, np.flatnonzero(is_forward)):
        assignments[frame] = assigned

    # On a dataset, an object does not exist before its first prompt, and has no rows there.
    first_prompt_frames = _find_first_prompt_frames(pool)
    if (masks.frame < first_prompt_frames).any():
        is_backward = (masks.frame < first_prompt_frames) | (
            masks.given & (masks.frame == first_prompt_frames)
        )
        frames = range(first_prompt_frames.max(), -1, -1)
        for frame, assigned in tracker.track(frames, np.flatnonzero(is_backward)):
            forward = dict(assignments[frame])
            for object_id, assignment in assigned.items():
                if not is_duplicate(assignment, forward, pool.shape, tracker.settings):
                    assignments[frame].setdefault(object_id, assignment)
    return assignments


def _find_first_prompt_frames(pool: CandidatePool) -> Array:
    """Return, for each row, the frame of its object's first prompt."""
    masks = pool.masks
    frames = [masks.frame[masks.given & (masks.object == key)].min() for key in pool.object_ids]
    return np.array(frames)[np.searchsorted(pool.object_ids, masks.object)]
