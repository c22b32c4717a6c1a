"""Maps frames with more than 8 bits per sample to 8-bit RGB, on one scale for each video."""

from collections.abc import Iterable

import cv2
import numpy as np

from vosflow.structures.types import Array, Image

type IntensityRange = tuple[float, float]  # the sample values that become 0 and 255

MAX_SAMPLE_FRAMES = 48
_BIT_DEPTHS = 8, 10, 12, 14, 16
# Data that spans less of its nominal range than this is stretched, as thermal images must be.
_MIN_RANGE_FRACTION = 0.25


def select_sample_frames(frame_count: int) -> list[int]:
    """Return the evenly spaced frame indices from which a video's range is estimated."""
    sample_count = min(frame_count, MAX_SAMPLE_FRAMES)
    return [round(index) for index in np.linspace(0, frame_count - 1, sample_count)]


def estimate_intensity_range(frames: Iterable[Array]) -> IntensityRange:
    """Estimate the range of (height, width[, 3]) frames.

    It is the smallest standard range (0 to 1, or 8 to 16 bits) that holds the data, if the data
    fills enough of that, and otherwise the data's own minimum and maximum.
    """
    extremes = [_measure_extremes(frame) for frame in frames]
    low = min(low for low, _ in extremes)
    high = max(high for _, high in extremes)
    full_scales = 1, *(2**bit_depth - 1 for bit_depth in _BIT_DEPTHS)
    full_scale = next((scale for scale in full_scales if high <= scale), None)
    if low >= 0 and full_scale and not 0 < high - low < _MIN_RANGE_FRACTION * full_scale:
        return 0.0, float(full_scale)
    return low, high if high > low else low + 1


def convert_to_rgb(pixels: Array, intensity_range: IntensityRange | None = None) -> Image:
    """Convert (height, width[, 3]) samples to uint8 RGB. uint8 samples keep their values.

    Without `intensity_range`, it is estimated from these samples alone.
    """
    if pixels.dtype != np.uint8:
        low, high = intensity_range or estimate_intensity_range([pixels])
        scaled = (pixels.astype(np.float32) - low) * (255 / (high - low))
        pixels = np.rint(np.nan_to_num(scaled).clip(0, 255)).astype(np.uint8)
    pixels = np.ascontiguousarray(pixels)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def _measure_extremes(frame: Array) -> tuple[float, float]:
    """Return the minimum and maximum, without hot pixels, saturated pixels and NaN."""
    samples = np.ascontiguousarray(frame, np.float32)
    is_finite = np.isfinite(samples)
    if not is_finite.all():
        fill_value = np.median(samples[is_finite]) if is_finite.any() else 0
        samples = np.where(is_finite, samples, np.float32(fill_value))
    filtered = cv2.medianBlur(samples, 3)
    if frame.dtype == np.uint16:
        unsaturated = filtered[filtered < np.iinfo(np.uint16).max]
        if unsaturated.size > filtered.size / 2 and np.ptp(unsaturated):
            filtered = unsaturated
    return float(filtered.min()), float(filtered.max())
