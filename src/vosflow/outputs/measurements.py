"""Position, size, motion and orientation of each object on each frame."""

import numpy as np

from vosflow.outputs.track_states import compute_track_states
from vosflow.structures.mask_spans import MaskSpans, parse_spans
from vosflow.structures.result import Result
from vosflow.structures.types import Array

# Masks are measured in batches of about this many RLE characters, which bounds the memory.
BATCH_CHARACTER_COUNT = 32_768
BOX_COLUMNS = ("left", "top", "right", "bottom")


def compute_track_columns(result: Result, units_per_pixel: float | None = None) -> dict[str, Array]:
    """Return the columns of the tracks CSV, with a row for each frame and object, frame-major.

    Areas, centroids and boxes are in pixels. Velocities are in pixels per second, multiplied by
    `units_per_pixel` if it is given. `orientation` is in degrees. A missing value is NaN.
    """
    frame_count, object_count = len(result), len(result.objects)
    object_indices = {object_id: index for index, object_id in enumerate(result.objects)}
    geometry = np.full((frame_count, object_count, 8), np.nan)
    confidence = np.full((frame_count, object_count), np.nan)
    tracks = result.tracks
    track_indices = np.array([object_indices[key] for key in tracks.object.tolist()], int)
    confidence[tracks.frame, track_indices] = tracks.confidence
    batch_numbers = np.cumsum([len(counts) for counts in tracks.mask]) // BATCH_CHARACTER_COUNT
    for rows in np.split(np.arange(len(tracks)), np.flatnonzero(np.diff(batch_numbers)) + 1):
        spans = parse_spans(tracks.mask[rows], result.shape)
        rows = rows[spans.mask_indices]
        geometry[tracks.frame[rows], track_indices[rows]] = _measure_masks(spans)
    times = np.asarray(result.times, float)
    velocity = compute_velocity(geometry[..., 1:3], times).reshape(-1, 2) * (units_per_pixel or 1)
    area, centroid_x, centroid_y, orientation, *box = geometry.reshape(-1, 8).T
    states = [compute_track_states(result, object_id) for object_id in result.objects]
    return {
        "frame": np.repeat(np.array(result.frame_names, object), object_count),
        "time": np.repeat(times, object_count),
        "object": np.tile(list(result.objects), frame_count),
        "name": np.tile(np.array(list(result.objects.values()), object), frame_count),
        "visible": np.isfinite(area).astype(int),
        "area": np.nan_to_num(area).astype(int),
        "centroid_x": centroid_x.round(2),
        "centroid_y": centroid_y.round(2),
        **dict(zip(BOX_COLUMNS, box, strict=True)),
        "confidence": confidence.ravel().round(3),
        "status": np.array(
            [state.value for row in zip(*states, strict=True) for state in row], object
        ),
        "velocity_x": velocity[:, 0],
        "velocity_y": velocity[:, 1],
        "speed": np.hypot(*velocity.T),
        "orientation": orientation.round(2),
    }


def compute_velocity(positions: Array, times: Array) -> Array:
    """Differentiate `positions` (frames, objects, 2), NaN where absent, by `times` in seconds.

    The central difference is exact for constant acceleration, even if the intervals are unequal.
    It is one-sided next to an absence, and NaN on a frame with no visible neighbor.
    """
    intervals = np.diff(times, prepend=np.nan, append=np.nan)[:, None, None]
    intervals[intervals <= 0] = np.nan
    slopes = np.diff(positions, axis=0, prepend=np.nan, append=np.nan) / intervals
    backward, forward = slopes[:-1], slopes[1:]
    forward_weight = intervals[:-1] / (intervals[:-1] + intervals[1:])
    central = backward + forward_weight * (forward - backward)
    one_sided = np.where(np.isnan(backward), forward, backward)
    return np.where(np.isnan(central), one_sided, central)


def _measure_masks(spans: MaskSpans) -> Array:
    """Return (masks, 8): area, centroid x and y, the major axis's angle from +x to +y, and the box."""
    x, top = spans.compute_box_coordinates()
    length = spans.bottom - spans.top
    y = top + (length - 1) / 2  # the span's center

    def sum_spans(values: Array) -> Array:
        return np.asarray(np.add.reduceat(values, spans.offsets))

    area = sum_spans(length)
    mean_x, mean_y = sum_spans(length * x) / area, sum_spans(length * y) / area
    covariance = sum_spans(length * x * y) / area - mean_x * mean_y
    # The variance of `length` consecutive integers is (length² - 1) / 12.
    variance_difference = sum_spans(length * (x**2 - y**2 - (length**2 - 1) / 12)) / area
    variance_difference -= mean_x**2 - mean_y**2
    # Rounding keeps floating-point noise from deciding the angle of a symmetric mask.
    sine, cosine = np.round([2 * covariance / area, variance_difference / area], 9) + 0.0
    angle = np.degrees(np.arctan2(sine, cosine) / 2)
    left, top = spans.boxes[:, :2].T
    return np.column_stack([area, left + mean_x, top + mean_y, angle, spans.boxes])
