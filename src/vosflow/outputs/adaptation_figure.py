"""A figure of OnAVOS's adaptation targets, like Figure 1 of the paper."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import PIL.Image

from vosflow.data.video_reader import VideoReader
from vosflow.outputs import visualization
from vosflow.structures import box_ops
from vosflow.structures.result import Result
from vosflow.structures.types import Array, Image

MAX_COLUMNS, MAX_OBJECTS = 4, 4
TILE_SIZE = 320  # pixels on the longer side
TARGET_COLORS = {0: (30, 60, 255), 1: (255, 230, 0)}  # negatives are blue, positives yellow
TARGET_OPACITY = 0.6


def draw_adaptation_figure(
    video: VideoReader, targets: Mapping[int, Sequence[Array]], result: Result
) -> PIL.Image.Image:
    """Draws a row for each object's `targets[object_id][frame]`, then a row of merged masks."""
    last_frame = len(video) - 1
    frames = np.unique(np.linspace(min(1, last_frame), last_frame, MAX_COLUMNS, dtype=int)).tolist()
    tile_shape, columns = visualization.compute_display_size(video.shape, TILE_SIZE), []
    for frame, image in zip(frames, video.read(frames), strict=True):
        resized = box_ops.resize_image(image, tile_shape)
        tiles = [
            _draw_targets(resized, object_targets[frame])
            for object_targets in list(targets.values())[:MAX_OBJECTS]
        ]
        merged = visualization.draw_masks(image, result.labels(frame), result.objects, tile_shape)
        columns.append(np.vstack([*tiles, merged]))
    return PIL.Image.fromarray(np.hstack(columns))


def _draw_targets(image: Image, targets: Array) -> Image:
    labels = cv2.resize(targets, image.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    tile = image.copy()
    for label, color in TARGET_COLORS.items():
        pixels = tile[labels == label]
        tile[labels == label] = (1 - TARGET_OPACITY) * pixels + TARGET_OPACITY * np.array(color)
    return tile
