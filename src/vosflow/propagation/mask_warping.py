"""Warps masks along the stored optical flow, whose fields are (rows, columns, 2) in grid cells."""

from collections.abc import Sequence

import cv2
import numpy as np

from vosflow.structures import box_ops
from vosflow.structures.types import Array, Box, Mask


def warp_mask(soft_mask: Array, field: Array) -> Array:
    """Backward-warps a uint8 `soft_mask` of the frame's size, only where the result can be nonzero."""
    warped = np.zeros_like(soft_mask)
    rows, columns = field.shape[:2]
    cell_size = np.array([soft_mask.shape[1] / columns, soft_mask.shape[0] / rows], np.float32)
    sources = (_get_coordinates(field) + 0.5 + field) * cell_size
    box = box_ops.mask_to_box(soft_mask)
    lower, upper = box[:2] - 2 * cell_size, box[2:] + 2 * cell_size
    target_cells = box_ops.mask_to_box(
        cv2.inRange(sources, tuple(lower.tolist()), tuple(upper.tolist()))
    )
    if box_ops.is_empty(box) or box_ops.is_empty(target_cells):
        return warped
    region = box_ops.expand_box(target_cells * np.tile(cell_size, 2), cell_size, soft_mask.shape)
    pixels_to_cells = np.column_stack(
        [np.diag(1 / cell_size), (region[:2] + 0.5) / cell_size - 0.5]
    )
    offsets = cv2.warpAffine(
        field * cell_size,
        pixels_to_cells,
        box_ops.get_size(region).tolist(),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    offsets[..., 0] += np.arange(region[0], region[2])
    offsets[..., 1] += np.arange(region[1], region[3])[:, None]
    warped[box_ops.box_to_slices(region)] = cv2.remap(
        soft_mask, offsets[..., 0], offsets[..., 1], cv2.INTER_LINEAR
    )
    return warped


def propagate_box(mask: Mask, fields: Sequence[Array]) -> Box:
    """Returns the box, in pixels, of `mask` warped through `fields` at their own resolution."""
    rows, columns = fields[0].shape[:2]
    soft_mask, coordinates = (
        box_ops.resize_image(mask, (rows, columns)),
        _get_coordinates(fields[0]),
    )
    for field in fields:
        soft_mask = cv2.remap(soft_mask, coordinates + field, None, cv2.INTER_LINEAR)
    cell_size = np.divide(mask.shape, (rows, columns))[::-1]
    return box_ops.mask_to_box(soft_mask > soft_mask.max() / 2) * np.tile(cell_size, 2)


def _get_coordinates(field: Array) -> Array:
    """Returns (rows, columns, 2): each cell's x and y."""
    return cv2.merge(
        np.meshgrid(*(np.arange(size, dtype=np.float32) for size in field.shape[1::-1]))
    )
