"""Rigid, occlusion-aware alignment of an object's pixels to a later frame.

A pose is (x, y, angle): the centroid in pixels, and the rotation in radians from the template.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from vosflow.association.parameters import PARAMETERS
from vosflow.structures import box_ops
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Array, Box, Image, Mask, Shape

_COARSE_OFFSETS = range(-2, 3)
_COARSE_GRID = np.array(list(product(_COARSE_OFFSETS, repeat=3)))
_FINE_GRID = np.array(list(product(range(-1, 2), repeat=3)))
_DIRECTIONS = np.array([(np.cos(angle), np.sin(angle), 0) for angle in np.arange(8) * np.pi / 4])


class TemplateMatch(NamedTuple):
    pose: Array
    # The visible samples' mean residual, over the least of that one object size away.
    residual_ratio: float
    is_verified: bool


@dataclass(frozen=True)
class Template:
    """An object's mask on one frame, with a sample of its colors."""

    crop: Mask  # the mask within `box`
    box: Box
    centroid: Array  # (x, y) in pixels
    area: int
    offsets: Array  # (samples, 2), from the centroid
    colors: Array  # (samples, 3)
    squared_contrast: float

    @staticmethod
    def from_mask(image: Image, mask: Mask) -> "Template":
        """`image` is (height, width, 3) and `mask` is (height, width), nonempty."""
        tight_box = box_ops.mask_to_box(mask)
        margin = float(box_ops.get_size(tight_box).min()) / 2
        box = box_ops.expand_box(tight_box, margin, mask.shape)
        region = box_ops.box_to_slices(box)
        crop, pixels = mask[region].copy(), image[region]
        moments = cv2.moments(crop.view(np.uint8), binaryImage=True)
        centroid = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        rows, columns = _sample_pixels(crop)
        colors = pixels[rows, columns].astype(np.float32)
        background = colors if crop.all() else pixels[_sample_pixels(~crop)]
        squared_contrast = float(np.median(np.square(colors - background).sum(axis=1)))
        offsets = (np.column_stack([columns, rows]) - centroid).astype(np.float32)
        area = int(moments["m00"])
        return Template(crop, box, centroid + box[:2], area, offsets, colors, squared_contrast)

    def render(self, pose: Array, shape: Shape) -> Mask:
        """Return the mask at `pose` in a frame of `shape`."""
        cosine, sine = np.cos(pose[2]), np.sin(pose[2])
        rotation = np.array([[cosine, -sine], [sine, cosine]])
        radius = np.hypot(*self.crop.shape)
        box = box_ops.expand_box(np.tile(pose[:2], 2), radius, shape)
        translation = pose[:2] - box[:2] - rotation @ (self.centroid - self.box[:2])
        warped = cv2.warpAffine(
            self.crop * np.uint8(255),
            np.column_stack([rotation, translation]),
            box_ops.get_size(box).tolist(),
        )
        mask = np.zeros(shape, bool)
        mask[box_ops.box_to_slices(box)] = warped > 127
        return mask

    def match(self, image: Image, predicted_pose: Array, occluded: Mask | None) -> TemplateMatch:
        """Find the best pose near `predicted_pose`. `occluded` marks other objects' pixels."""
        # An angle of 2 radians moves the outline about as far as a shift by the object's size.
        units = np.array([self.area**0.5, self.area**0.5, 2])
        # An occluded sample neither supports nor contradicts a match. A pose one object size from
        # the prediction costs as much as one that is wholly occluded.
        pose, grid, neutral = predicted_pose, _COARSE_GRID, PARAMETERS.max_residual_ratio
        for step in _compute_search_steps(units[0]):
            poses = pose + step * units * grid
            residuals, is_visible = self._compute_residuals(image, poses, occluded)
            prior = np.square((poses - predicted_pose) / units).sum(axis=1)
            best = np.argmin(
                np.where(is_visible, residuals, neutral).mean(axis=1) + neutral * prior
            )
            pose, grid = poses[best], _FINE_GRID
        # So small a part may be only the error of the template's mask.
        if is_visible[best].mean() < 1 - THRESHOLDS.confident_iou:
            return TemplateMatch(pose, np.inf, is_verified=False)
        # In clutter, or on a uniform occluder, some displaced pose matches nearly as well.
        displaced, _ = self._compute_residuals(image, pose + units * _DIRECTIONS, None)
        ratio = float(residuals[best][is_visible[best]].mean() / displaced.mean(axis=1).min())
        return TemplateMatch(pose, ratio, ratio <= PARAMETERS.max_residual_ratio)

    def _compute_residuals(
        self, image: Image, poses: Array, occluded: Mask | None
    ) -> tuple[Array, Array]:
        """Return Geman-McClure residuals and visibility, each of shape (poses, samples)."""
        x, y, angle = poses.astype(np.float32).T[..., None]
        cosine, sine = np.cos(angle), np.sin(angle)
        map_x = x + cosine * self.offsets[:, 0] - sine * self.offsets[:, 1]
        map_y = y + sine * self.offsets[:, 0] + cosine * self.offsets[:, 1]
        errors = cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        errors = errors - self.colors
        # One gray level is added, so that no residual is zero.
        squared_errors = np.einsum("psc,psc->ps", errors, errors) + 1
        squared_scale = PARAMETERS.error_scale**2 * self.squared_contrast
        residuals = squared_errors / (squared_errors + squared_scale)
        if occluded is None:
            return residuals, np.ones(residuals.shape, bool)
        return residuals, cv2.remap(occluded.view(np.uint8), map_x, map_y, cv2.INTER_NEAREST) == 0


def _compute_search_steps(object_size: float) -> list[float]:
    """Return grid spacings in object sizes, from a coarse grid over the position noise to half a pixel."""
    steps = [2 * PARAMETERS.position_noise / len(_COARSE_OFFSETS)]
    while 2 * steps[-1] * object_size > 1:
        steps.append(steps[-1] / 2)
    return steps


def _sample_pixels(mask: Mask) -> tuple[Array, Array]:
    """Return the rows and columns of `sample_count` pixels of `mask`, drawn with a fixed seed."""
    indices = np.flatnonzero(mask)
    generator = np.random.default_rng(0)
    count = PARAMETERS.sample_count
    sample = generator.choice(indices, count, replace=len(indices) < count)
    return np.divmod(sample, mask.shape[1])
