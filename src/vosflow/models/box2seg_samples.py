"""Box2Seg's inputs: a crop around a box, with the box as a fourth channel."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from vosflow.config.training import Box2SegTrainingSettings
from vosflow.models.augmentation import sample_augmentation
from vosflow.structures import box_ops
from vosflow.structures.types import Array, Box, Image, Labels, Mask

# The margin on each side of the box, as a fraction of the frame's short side.
MIN_MARGIN, MAX_MARGIN = 8 / 480, 50 / 480
MAX_STANDARD_SCORE = 2.5  # normal samples are clipped to this many standard deviations


class Box2SegSample(NamedTuple):
    crop: Array  # (size, size, 4) uint8: RGB and the box channel
    target: Labels  # (size, size), 1 on the object


def crop_input(image: Image, box: Box, settings: Box2SegTrainingSettings) -> tuple[Array, Box]:
    """Returns the (size, size, 4) uint8 network input, and its region in frame pixels."""
    frame_shape, size = image.shape[:2], settings.side
    margin = MAX_MARGIN * min(frame_shape)
    if settings.context is not None:
        box_side = math.sqrt(box_ops.get_size(box).prod())
        margin = min(margin, MIN_MARGIN * min(frame_shape) + settings.context * box_side)
    region = box_ops.expand_box(box, margin, frame_shape)
    box_channel = box_ops.crop_image(box_ops.box_to_mask(box, frame_shape), region, (size, size))
    rgb = box_ops.crop_image(image, region, (size, size))
    return np.dstack([rgb, (255 * box_channel).astype(np.uint8)]), region


def generate_sample(
    image: Image, mask: Mask, settings: Box2SegTrainingSettings, rng: np.random.Generator
) -> Box2SegSample:
    """Crops the object in a jittered box, with a random warp, flip and gamma."""
    if settings.warp:
        image, mask = _warp_randomly(image, mask, settings.warp, rng)
    box, size = box_ops.mask_to_box(mask), settings.side
    augmentation = sample_augmentation(rng, scale_range=0)
    box += settings.jitter * np.tile(box_ops.get_size(box), 2) * _sample_clipped_normal(rng, 4)
    crop, region = crop_input(image, box, settings)
    rgb = augmentation.transform_image(crop[..., :3].copy())
    target = augmentation.transform_labels(box_ops.crop_image(mask, region, (size, size)) > 0.5)
    return Box2SegSample(np.dstack([rgb, augmentation.apply_flip(crop[..., 3])]), target)


def _warp_randomly(
    image: Image, mask: Mask, std: float, rng: np.random.Generator
) -> tuple[Image, Mask]:
    """Rotates, scales and shears about the object's center, unless that empties the mask."""
    center = box_ops.get_center(box_ops.mask_to_box(mask))
    radians, log_scale = std * _sample_clipped_normal(rng, 2)
    similarity = cv2.getRotationMatrix2D((0, 0), np.degrees(radians), np.exp(log_scale))[:, :2]
    linear = similarity @ (np.eye(2) + std / 2 * _sample_clipped_normal(rng, 4).reshape(2, 2))
    matrix, size = np.column_stack([linear, center - linear @ center]), mask.shape[::-1]
    warped_mask = cv2.warpAffine(mask * np.uint8(255), matrix, size) > 127
    if not warped_mask.any():
        return image, mask
    return cv2.warpAffine(image, matrix, size, borderMode=cv2.BORDER_REPLICATE), warped_mask


def _sample_clipped_normal(rng: np.random.Generator, count: int) -> Array:
    return np.clip(rng.normal(size=count), -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
