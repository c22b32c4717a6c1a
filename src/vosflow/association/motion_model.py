"""Predicts each object's mask on the next frame, by constant velocity and template matching."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from vosflow.association.candidate_pool import CandidatePool
from vosflow.association.parameters import PARAMETERS
from vosflow.association.template_matching import Template, TemplateMatch
from vosflow.structures import rle
from vosflow.structures.schemas import OpticalFlow
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Array, Image, Mask, Shape


class Prediction(NamedTuple):
    """The visible part of a verified `match`, or the extrapolated mask if `match` is None."""

    mask: str
    match: TemplateMatch | None


@dataclass
class MotionModel:
    """One object's template, pose and velocity. The velocity excludes the camera's motion."""

    template: Template
    source_row: int  # the detection that the template was taken from
    pose: Array
    velocity: Array = field(default_factory=lambda: np.zeros(3))
    has_velocity: bool = False
    coast_frames: int = 0  # frames since the pose was last measured
    hit_streak: int = 0  # consecutive measurements that agreed with the prediction
    was_verified: bool = False  # the last measurement was a template match

    @classmethod
    def from_mask(cls, image: Image, mask: Mask, source_row: int) -> Self:
        template = Template.from_mask(image, mask)
        return cls(template, source_row, np.array([*template.centroid, 0]))

    @property
    def is_confirmed(self) -> bool:
        return self.hit_streak >= PARAMETERS.velocity_window

    def extrapolate_pose(self, camera_shift: Array) -> None:
        """Advance by one frame. `camera_shift` is the background's (x, y) motion in pixels."""
        self.pose = self.pose + self.velocity + [*camera_shift, 0]
        self.coast_frames += 1

    def update_pose(self, pose: Array) -> None:
        """Measure the pose by a verified template match. The velocity is an exponential average."""
        gain = 2 / (PARAMETERS.velocity_window + 1) if self.has_velocity else 1
        self.velocity = self.velocity + gain * (pose - self.pose) / self.coast_frames
        self.pose, self.coast_frames = pose, 0
        self.has_velocity = self.was_verified = True

    def replace_template(self, image: Image, mask: Mask, source_row: int) -> None:
        """Take a new template from `mask`, and measure the position by its centroid."""
        self.template, self.source_row = Template.from_mask(image, mask), source_row
        self.pose[2] = self.velocity[2] = 0
        self.update_pose(np.array([*self.template.centroid, 0]))
        self.hit_streak += 1
        self.was_verified = False

    def compute_affinities(self, prediction: Prediction, pool: CandidatePool, rows: Array) -> Array:
        """Return how well each of the pool's `rows` fits `prediction`, from 0 to 1.

        This is the IoU. An extrapolated mask also accepts a row of its area that is merely near.
        """
        ious = rle.compute_iou([prediction.mask], pool.masks.mask[rows], pool.shape)[0]
        if prediction.match:
            return np.asarray(ious)
        area, boxes = self.template.area, pool.masks.box[rows]
        # The velocity's error, a position's divided by `velocity_window`, adds up while coasting.
        noise = PARAMETERS.position_noise * (1 + self.coast_frames / PARAMETERS.velocity_window)
        offsets = ((boxes[:, :2] + boxes[:, 2:]) / 2 - self.pose[:2]) / (noise * area**0.5)
        area_ratios = np.minimum(pool.areas[rows], area) / np.maximum(pool.areas[rows], area)
        return np.maximum(ious, area_ratios * np.exp(-np.square(offsets).sum(axis=1) / 2))

    def is_outlier(self, affinity: float, area: int) -> bool:
        """Return whether to coast past a mask of `area` pixels, which may be merged or wrong."""
        if self.was_verified:
            return affinity < THRESHOLDS.min_agreement
        smaller, larger = sorted((area, self.template.area))
        has_area_jump = larger > THRESHOLDS.max_area_ratio * smaller
        return self.is_confirmed and (has_area_jump or affinity < PARAMETERS.switch_cost)


def estimate_camera_shift(flow: OpticalFlow, source: int, target: int, shape: Shape) -> Array:
    """Return the median (x, y) motion in pixels from frame `source` to the adjacent `target`."""
    offsets = flow.field(target, source)
    cell_size = np.divide(shape, offsets.shape[:2])[::-1]
    return np.asarray(np.median(offsets[::4, ::4], axis=(0, 1)) * cell_size)


def predict_masks(
    models: Mapping[int, MotionModel], image: Image, match_templates: bool
) -> dict[int, Prediction]:
    """Return each object's verified template match in `image`, or else its extrapolated mask."""
    confirmed = {
        object_id: model
        for object_id, model in models.items()
        if match_templates and model.is_confirmed
    }
    predictions = _find_verified_matches(confirmed, image)
    for object_id, model in models.items():
        if object_id not in predictions:
            mask = model.template.render(model.pose, (image.shape[0], image.shape[1]))
            predictions[object_id] = Prediction(rle.encode(mask), None)
    return predictions


def _find_verified_matches(
    models: Mapping[int, MotionModel], image: Image
) -> dict[int, Prediction]:
    """Return disjoint masks: a verified match occludes the worse matches, which are repeated."""
    shape = image.shape[0], image.shape[1]
    matches = {key: model.template.match(image, model.pose, None) for key, model in models.items()}
    occupied = np.zeros(shape, bool)
    predictions: dict[int, Prediction] = {}
    for object_id, match in sorted(matches.items(), key=lambda item: item[1].residual_ratio):
        if not match.is_verified and not predictions:
            break
        model = models[object_id]
        mask = model.template.render(match.pose, shape)
        if (mask & occupied).any():
            match = model.template.match(image, model.pose, occupied)
            mask = model.template.render(match.pose, shape) & ~occupied
        if match.is_verified and mask.any():
            occupied |= mask
            predictions[object_id] = Prediction(rle.encode(mask), match)
    return predictions
