"""Frames on which a run and another method differ most, drawn next to each other."""

import cv2
import numpy as np

from vosflow.data.ground_truth import GroundTruth
from vosflow.data.mask_reader import resize_labels
from vosflow.outputs.external_masks import ExternalMasks
from vosflow.outputs.visualization import compute_display_size, draw_masks
from vosflow.structures.result import Result
from vosflow.structures.types import Array, Image

MAX_FRAME_COUNT = 3
MIN_FRAME_SEPARATION = 0.1  # as a fraction of the video's length
PANEL_SIZE = 640
MIN_PANEL_WIDTH = 320
TITLE_HEIGHT = 26


def select_differing_frames(agreement: Array) -> list[int]:
    """Return well separated frames of low agreement (an IoU, or NaN), the lowest first."""
    remaining = np.nan_to_num(agreement, nan=1)
    radius = int(MIN_FRAME_SEPARATION * len(agreement))
    frames: list[int] = []
    while len(frames) < MAX_FRAME_COUNT and remaining.min() < 1:
        frames.append(frame := int(remaining.argmin()))
        remaining[max(frame - radius, 0) : frame + radius + 1] = 1
    return frames


def draw_side_by_side(
    result: Result, external: ExternalMasks, titles: tuple[str, str], frames: list[int]
) -> Image:
    """Return a row for each frame: the run, the other method, and any ground truth."""
    sequence, frames = external.sequence, sorted(frames)
    ground_truth = GroundTruth(sequence.source) if sequence.ground_truth_hash else None
    shape = compute_display_size(result.shape, PANEL_SIZE)
    rows = []
    for frame, image in zip(frames, sequence.video.read(frames), strict=True):
        name = result.frame_names[frame]
        panels = [(titles[0], result.labels(frame)), (titles[1], external.read_labels(frame))]
        if ground_truth is not None and name in ground_truth.files:
            labels = resize_labels(ground_truth[name], result.shape, ground_truth.files[name])
            panels.append(("ground truth", labels))
        elif ground_truth is not None:
            panels.append(("no ground truth", np.zeros(result.shape, np.uint8)))
        images = [
            _add_title(draw_masks(image, labels, result.objects, shape), f"{title}, frame {name}")
            for title, labels in panels
        ]
        rows.append(np.hstack(images))
    return np.vstack(rows)


def _add_title(image: Image, title: str) -> Image:
    right_padding = max(MIN_PANEL_WIDTH - image.shape[1], 4)
    padded = np.pad(image, ((TITLE_HEIGHT, 0), (0, right_padding), (0, 0)), constant_values=255)
    origin = 4, TITLE_HEIGHT - 8
    cv2.putText(padded, title, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA)
    return padded
