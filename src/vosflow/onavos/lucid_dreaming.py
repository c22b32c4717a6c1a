"""Lucid data dreaming: the object and its inpainted background are deformed independently."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy.interpolate import RBFInterpolator

from vosflow.structures import box_ops
from vosflow.structures.types import Array, Box, Image, Mask, Shape

MIN_SCALE, MAX_SCALE = 0.85, 1.15
MAX_BACKGROUND_DEGREES, MAX_OBJECT_DEGREES = 10, 30
MAX_CONTROL_POINT_OFFSET = 0.05  # as a fraction of the box's size
SPLINE_GRID_SIZE = 24


def inpaint_background(image: Image, mask: Mask) -> Image:
    """Removes the object by Telea's method. The paper cites exemplar-based inpainting."""
    dilated_mask = cv2.dilate(mask.view(np.uint8), np.ones((7, 7), np.uint8))
    return cv2.inpaint(image, dilated_mask, 3, cv2.INPAINT_TELEA)


def compute_object_scale(mask: Mask, sample_index: int, max_scale: float) -> float:
    """Returns a scale from MIN_SCALE to `max_scale`, limited so that the object fits the frame."""
    object_size = np.maximum(box_ops.get_size(box_ops.mask_to_box(mask)), 1)
    fitting_scale = 0.9 * (mask.shape[::-1] / object_size).min()
    max_scale = min(max_scale, max(fitting_scale, MAX_SCALE))
    # A golden-ratio sequence covers the range evenly even with few samples.
    return MIN_SCALE * (max_scale / MIN_SCALE) ** (1 - sample_index * 0.618 % 1)


def generate_lucid_sample(
    image: Image, mask: Mask, background: Image, rng: Generator, object_scale: float
) -> tuple[Image, Mask]:
    """Pastes the deformed object at a random position on the deformed, inpainted `background`."""
    shape = mask.shape[0], mask.shape[1]
    frame_box = np.array([0, 0, *shape[::-1]], float)
    background_scale = rng.uniform(MIN_SCALE, MAX_SCALE)
    frame_center = box_ops.get_center(frame_box)
    maps = _sample_deformation(
        frame_box, frame_center, shape, rng, MAX_BACKGROUND_DEGREES, background_scale
    )
    warped_background = cv2.remap(background, *maps, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)

    position = rng.uniform(0.15, 0.85, 2) * shape[::-1]
    maps = _sample_deformation(
        box_ops.mask_to_box(mask), position, shape, rng, MAX_OBJECT_DEGREES, object_scale
    )
    warped_mask = cv2.remap(mask.view(np.uint8), *maps, cv2.INTER_NEAREST) > 0
    warped_image = cv2.remap(image, *maps, cv2.INTER_LINEAR)
    return np.where(warped_mask[..., None], warped_image, warped_background), warped_mask


def _sample_deformation(
    box: Box, destination: Array, shape: Shape, rng: Generator, max_degrees: float, scale: float
) -> tuple[Array, Array]:
    """Returns cv2.remap's x and y maps for a rotation, a scale and a thin-plate spline.

    The center of `box` moves to `destination`, an (x, y) position in pixels.
    """
    box_size = box_ops.get_size(box)
    unit_grid = np.stack(np.meshgrid([-0.5, 0, 0.5], [-0.5, 0, 0.5]), -1).reshape(-1, 2)
    control_points = unit_grid * box_size
    degrees = rng.uniform(-max_degrees, max_degrees)
    similarity = cv2.getRotationMatrix2D((0, 0), degrees, scale)[:, :2]
    noise = rng.uniform(-MAX_CONTROL_POINT_OFFSET, MAX_CONTROL_POINT_OFFSET, unit_grid.shape)
    target_points = (control_points + noise * box_size) @ similarity.T + destination
    source_points = control_points + box_ops.get_center(box)
    spline = RBFInterpolator(target_points, source_points, kernel="thin_plate_spline")

    # The spline is smooth, so it is evaluated on a coarse grid and upsampled.
    centers = (np.arange(SPLINE_GRID_SIZE) + 0.5) / SPLINE_GRID_SIZE
    grid = np.stack(np.meshgrid(centers * shape[1], centers * shape[0]), -1).astype(np.float32)
    coarse_offsets = spline(grid.reshape(-1, 2)).reshape(grid.shape).astype(np.float32) - grid
    offsets = cv2.resize(coarse_offsets, shape[::-1])
    rows, columns = np.indices(shape, dtype=np.float32)
    return columns + offsets[..., 0], rows + offsets[..., 1]
