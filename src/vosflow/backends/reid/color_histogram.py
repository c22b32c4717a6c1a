"""A soft Lab histogram of the mask's pixels."""

from collections.abc import Sequence

import cv2
import numpy as np

from vosflow.models.runtime import InferenceRuntime
from vosflow.structures import box_ops
from vosflow.structures.types import Array, Image, Mask

# Lightness varies with illumination, so it has the fewest bins.
BIN_COUNTS = (4, 8, 8)
CHROMA_SCALE = 24
# A larger mask is subsampled to about this many pixels along its longer axis.
SAMPLE_SIZE = 64


class ColorHistogramEmbedder:
    thread_safe = True

    def __init__(self, settings: None, runtime: InferenceRuntime) -> None:
        pass

    def embed(self, image: Image, masks: Sequence[Mask]) -> Array:
        return np.array([compute_histogram(image, mask) for mask in masks])


def compute_histogram(image: Image, mask: Mask) -> Array:
    """Returns the square roots of 256 bin frequencies, so L2 distance is the Hellinger distance."""
    box = box_ops.mask_to_box(mask)
    step, slices = int(box_ops.get_size(box).max()) // SAMPLE_SIZE + 1, box_ops.box_to_slices(box)
    pixels = image[slices][mask[slices]][:: step * step]
    lab = cv2.cvtColor(pixels[None], cv2.COLOR_RGB2LAB)[0].astype(np.float32)
    # Most colors are near gray, so the bins are narrowest there.
    chroma = np.tanh((lab[:, 1:] - 128) / CHROMA_SCALE) / 2 + 0.5
    coordinates = np.column_stack([lab[:, 0] / 255, chroma]) * (np.array(BIN_COUNTS) - 1)
    lightness, green_red, blue_yellow = (
        np.maximum(1 - np.abs(coordinates[:, [axis]] - np.arange(bin_count)), 0)
        for axis, bin_count in enumerate(BIN_COUNTS)
    )
    counts = (lightness[:, :, None] * green_red[:, None]).reshape(len(lab), -1).T @ blue_yellow
    return np.sqrt(counts.ravel() / counts.sum())
