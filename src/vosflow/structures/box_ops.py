"""Box arithmetic, and cropping and pasting. Boxes are (left, top, right, bottom) on pixel edges."""

import cv2
import numpy as np

from vosflow.structures.types import Array, Box, Mask, Shape


def mask_to_box(mask: Mask) -> Box:
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    return np.array([left, top, left + width, top + height], np.float32)


def get_size(box: Box) -> Array:
    """Returns the width and height."""
    return box[2:] - box[:2]


def get_center(box: Box) -> Array:
    return (box[:2] + box[2:]) / 2


def is_empty(box: Box) -> bool:
    return bool(box[2] <= box[0] or box[3] <= box[1])


def merge_boxes(first: Box, second: Box) -> Box:
    """Returns the smallest box that contains both."""
    return np.concatenate([np.minimum(first, second)[:2], np.maximum(first, second)[2:]])


def compute_iou(first: Box, second: Box) -> float:
    overlap_size = np.minimum(first, second)[2:] - np.maximum(first, second)[:2]
    intersection = np.maximum(overlap_size, 0).prod()
    union = get_size(first).prod() + get_size(second).prod() - intersection
    return float(intersection / max(union, 1e-9))


def expand_box(box: Box, margin: float | Array, shape: Shape) -> Box:
    """Adds `margin` on each side and clips to the frame. The result is integer and not empty."""
    limit = np.array(shape[::-1])
    top_left = np.clip(np.floor(box[:2] - margin), 0, limit - 1)
    bottom_right = np.clip(np.ceil(box[2:] + margin), top_left + 1, limit)
    return np.concatenate([top_left, bottom_right]).astype(int)


def box_to_slices(box: Box) -> tuple[slice, slice]:
    left, top, right, bottom = map(int, box)
    return slice(top, bottom), slice(left, right)


def box_to_mask(box: Box, shape: Shape) -> Mask:
    mask = np.zeros(shape, bool)
    mask[box_to_slices(expand_box(box, 0, shape))] = True
    return mask


def resize_image(pixels: Array, shape: Shape) -> Array:
    """Resizes to (height, width). A boolean mask becomes a float32 soft mask."""
    if pixels.dtype == bool:
        return resize_image(pixels.view(np.uint8) * np.uint8(255), shape) / np.float32(255)
    is_downsampling = shape[0] * shape[1] < 0.6 * pixels.shape[0] * pixels.shape[1]
    interpolation = cv2.INTER_AREA if is_downsampling else cv2.INTER_LINEAR
    return cv2.resize(pixels, (int(shape[1]), int(shape[0])), interpolation=interpolation)


def crop_image(pixels: Array, box: Box, shape: Shape) -> Array:
    """Returns the pixels in `box`, resized to `shape`."""
    return resize_image(pixels[box_to_slices(box)], shape)


def paste_logits(logits: Array, box: Box, shape: Shape) -> Mask:
    """Returns a mask of the frame's `shape`, from `logits` that cover `box`."""
    mask = np.zeros(shape, bool)
    region = mask[box_to_slices(box)]
    region[:] = cv2.resize(logits, region.shape[::-1], interpolation=cv2.INTER_CUBIC) > 0
    return mask


def scale_to_short_side(shape: tuple[int, ...], short_side: int) -> Shape:
    scale = short_side / min(shape[:2])
    return round(shape[0] * scale), round(shape[1] * scale)
