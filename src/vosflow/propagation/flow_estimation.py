"""Computes one video's optical flow, and the residual that reveals its cuts."""

from collections.abc import Callable
from itertools import pairwise

import cv2
import numpy as np

from vosflow.backends.protocols import FlowEstimator
from vosflow.config.flow import FlowSettings
from vosflow.data.video_reader import VideoReader
from vosflow.propagation.shot_detection import detect_shots
from vosflow.structures import box_ops
from vosflow.structures.checkpointer import Checkpointer
from vosflow.structures.image_warping import warp_pixels
from vosflow.structures.schemas import FrameStatistics
from vosflow.structures.types import Array, Image, Shape
from vosflow.utils.concurrency import map_ordered, prefetch_items
from vosflow.utils.progress import advance_progress

STORED_SHORT_SIDE, MIN_SHORT_SIDE = 120, 32


def estimate_flow(
    video: VideoReader,
    settings: FlowSettings,
    estimator: FlowEstimator,
    write_pair: Callable[[int, Array, Array], None],
    checkpointer: Checkpointer,
    thread_count: int = 1,
) -> FrameStatistics:
    """Calls `write_pair` with each frame pair's index, backward field and forward field.

    Fields are (rows, columns, 2) on the stored grid, in cells of that grid.
    """
    input_shape = _limit_short_side(video.shape, settings.backend_settings.side)
    grid = _limit_short_side(video.shape, STORED_SHORT_SIDE)
    cells_per_pixel = np.divide(grid, input_shape)[::-1].astype(np.float32)
    residuals = np.frombuffer(checkpointer.saved).tolist() if checkpointer.saved else [0.0]
    finished_count = len(residuals) - 1
    advance_progress(finished_count)
    images = video.read(range(finished_count, len(video)))
    resized = (box_ops.resize_image(image, input_shape) for image in images)

    def process_pair(pair: tuple[Image, Image]) -> tuple[Array, Array, float]:
        to_previous, to_next = (
            box_ops.resize_image(estimator.estimate(source, target), grid) * cells_per_pixel
            for source, target in (pair[::-1], pair)
        )
        first, second = (box_ops.resize_image(image, grid) for image in pair)
        return to_previous, to_next, _compute_residual(first, second, to_previous)

    with prefetch_items(pairwise(resized), thread_count) as pairs:
        results = map_ordered(process_pair, pairs, thread_count)
        for index, (to_previous, to_next, residual) in enumerate(results, finished_count):
            write_pair(index, to_previous, to_next)
            residuals.append(residual)
            advance_progress()
            checkpointer.save_if_due(lambda: np.array(residuals).tobytes())
    changes = np.array(residuals)
    return FrameStatistics(changes, detect_shots(changes, settings.cut_threshold))


def _limit_short_side(shape: Shape, short_side: int) -> Shape:
    """Frames are not enlarged, unless they are too small for an estimator."""
    return box_ops.scale_to_short_side(shape, max(min(short_side, *shape), MIN_SHORT_SIDE))


def _compute_residual(first: Image, second: Image, to_previous: Array) -> float:
    """Returns about 0 if flow maps the detail of `first` onto `second`, and 1 if they are unrelated."""
    warped = warp_pixels(first, to_previous, cv2.BORDER_REFLECT)
    warped_detail, detail = (
        image - cv2.blur(image.astype(np.float32), (9, 9)) for image in (warped, second)
    )
    # The constant keeps sensor noise on a uniform scene from looking like a cut.
    energy = np.square(warped_detail).mean() + np.square(detail).mean() + 8
    detail_residual = min(np.square(warped_detail - detail).mean() / energy, 1)
    histograms = [
        cv2.calcHist([image], [0, 1, 2], None, [8] * 3, [0, 256] * 3) for image in (first, second)
    ]
    color_distance = cv2.compareHist(histograms[0], histograms[1], cv2.HISTCMP_BHATTACHARYYA)
    # Very fast motion also defeats flow, but leaves the color distribution unchanged.
    return float(detail_residual * min(0.7 + color_distance, 1))
