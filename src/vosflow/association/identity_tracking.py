"""Carries the objects' identities through the candidate pool, one frame at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from vosflow.association.assignments import NO_ROW, Assignment, FrameAssignments, swap_entries
from vosflow.association.candidate_pool import CandidatePool
from vosflow.association.duplicate_suppression import find_holder
from vosflow.association.frame_assignment import ObjectState, assign_frame, select_spare_row
from vosflow.association.mask_splitting import split_merged_masks
from vosflow.association.motion_model import (
    MotionModel,
    Prediction,
    estimate_camera_shift,
    predict_masks,
)
from vosflow.association.parameters import PARAMETERS
from vosflow.config.tracks import TrackSettings
from vosflow.data.video_reader import VideoReader
from vosflow.structures import rle
from vosflow.structures.schemas import OpticalFlow
from vosflow.structures.table import group_rows
from vosflow.structures.types import Array, Image


@dataclass
class IdentityTracker:
    """Holds one frame and one template for each object, whatever the length of the video."""

    pool: CandidatePool
    video: VideoReader
    flow: OpticalFlow
    settings: TrackSettings
    _states: dict[int, ObjectState] = field(default_factory=dict, init=False)

    def track(self, frames: range, rows: Array) -> Iterator[tuple[int, FrameAssignments]]:
        """Yield each of `frames`, ascending or descending, with its assignments.

        Only the pool's `rows` are used. An object starts at its first prompt among them.
        """
        self._states = {}
        masks = self.pool.masks
        rows = rows[self.pool.rejections[rows] == ""]
        indices_by_frame = group_rows(masks.frame[rows])
        for frame, image in zip(frames, self.video.read(frames), strict=True):
            frame_rows = rows[indices_by_frame.get(frame, slice(0))]
            is_prompt = masks.given[frame_rows]
            models = self._extrapolate_models(frame - frames.step, frame)
            predictions = predict_masks(models, image, self.settings.recover)
            assigned = assign_frame(
                self.pool, frame_rows[~is_prompt], self._states, predictions, self.settings
            )
            if self.settings.recover:
                split_merged_masks(assigned, predictions, self.pool.shape)
            for object_id, assignment in assigned.items():
                self._update_tracker(object_id, assignment)
                self._update_motion(object_id, assignment, predictions.get(object_id), image)
            superseded = dict(assigned)
            for row in frame_rows[is_prompt].tolist():
                prompt = Assignment.from_row(self.pool, row)._replace(superseded=dict(superseded))
                self._apply_prompt(prompt, assigned, image)
            self._assign_spare_rows(frame_rows[~is_prompt], superseded, assigned, image)
            yield frame, assigned

    def _assign_spare_rows(
        self, rows: Array, superseded: FrameAssignments, assigned: FrameAssignments, image: Image
    ) -> None:
        """Offer replaced trackers' `rows` to the objects that lost their mask to another object.

        A correction replaces a tracker that followed the wrong object, which may be one of these.
        """
        trackers = self.pool.tracker_ids[rows]
        is_spare = ~np.isin(trackers, [state.prompted_tracker for state in self._states.values()])
        for object_id, state in self._states.items() if is_spare.any() else ():
            had_mask = object_id in superseded or state.followed_tracker in trackers
            if object_id in assigned or not had_mask:
                continue
            if assignment := select_spare_row(self.pool, rows[is_spare], object_id, assigned):
                assigned[object_id] = assignment
                self._update_tracker(object_id, assignment)
                self._update_motion(object_id, assignment, None, image)

    def _extrapolate_models(self, previous_frame: int, frame: int) -> dict[int, MotionModel]:
        """Advance the motion models to `frame`. Drop them at a cut, or after long coasting."""
        if not self._states:
            return {}
        is_cut = self.flow.motion.shot[frame] != self.flow.motion.shot[previous_frame]
        camera_shift = estimate_camera_shift(self.flow, previous_frame, frame, self.pool.shape)
        models = {}
        for object_id, state in self._states.items():
            if state.motion:
                state.motion.extrapolate_pose(camera_shift)
                if is_cut or state.motion.coast_frames > PARAMETERS.max_coast_frames:
                    state.motion = None
                else:
                    models[object_id] = state.motion
        return models

    def _update_tracker(self, object_id: int, assignment: Assignment) -> None:
        """Follow the assigned row's tracker. Its former follower gets this object's tracker."""
        if assignment.row == NO_ROW:
            return
        state, tracker = self._states[object_id], int(self.pool.tracker_ids[assignment.row])
        for other in self._states.values():
            if other.followed_tracker == tracker:
                other.followed_tracker = state.followed_tracker
        state.followed_tracker = tracker

    def _update_motion(
        self, object_id: int, assignment: Assignment, prediction: Prediction | None, image: Image
    ) -> None:
        """Measure the pose by a verified match, or else by a detection that is not an outlier."""
        state, row = self._states[object_id], assignment.row
        motion, affinity = state.motion, 0.0
        if motion and prediction:
            if row != NO_ROW:
                [affinity] = motion.compute_affinities(prediction, self.pool, np.array([row]))
            if prediction.match:
                if row == NO_ROW or affinity:
                    motion.update_pose(prediction.match.pose)
                    return
            elif row == NO_ROW or motion.is_outlier(affinity, self.pool.areas[row]):
                return
        mask = rle.decode(assignment.mask, self.pool.shape)
        if motion and affinity >= PARAMETERS.switch_cost:
            motion.replace_template(image, mask, row)
        else:
            state.motion = MotionModel.from_mask(image, mask, row)

    def _apply_prompt(self, prompt: Assignment, assigned: FrameAssignments, image: Image) -> None:
        """If another object holds the prompted mask, the two were swapped: exchange them back."""
        row, shape = prompt.row, self.pool.shape
        object_id = int(self.pool.masks.object[row])
        state = self._states.setdefault(object_id, ObjectState(row, row))
        unprompted = {key: item for key, item in assigned.items() if not item.is_prompt}
        holder = find_holder(prompt.mask, unprompted, shape)
        motion = MotionModel.from_mask(image, rle.decode(prompt.mask, shape), row)
        motion.hit_streak = PARAMETERS.velocity_window
        if holder is not None:
            other = self._states[holder]
            if other.motion:
                motion.velocity, motion.has_velocity = other.motion.velocity, True
            if state.followed_tracker != row:
                other.followed_tracker = state.followed_tracker
            other.motion = state.motion
            swap_entries(assigned, object_id, holder)
        self._states[object_id] = ObjectState(row, row, motion)
        assigned[object_id] = prompt
