"""Draws a stage's intermediate results on a frame: flow vectors, or masks that may overlap."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from vosflow.outputs.mask_regions import resize_region
from vosflow.outputs.visualization import FONT, FONT_SCALE, draw_plane_mask, get_object_color
from vosflow.structures import box_ops
from vosflow.structures.mask_spans import MaskRegion, parse_spans
from vosflow.structures.types import Array, Box, Image, Shape

ARROW_SPACING = 24  # in displayed pixels
FLOW_OPACITY = 0.45
LINE_HEIGHT = 17
WHITE = 255, 255, 255


@dataclass(frozen=True)
class LabeledMask:
    counts: str  # COCO RLE; if empty, `box` is drawn
    box: Box
    color_index: int
    label: str
    is_filled: bool

    def decode_regions(self, shape: Shape) -> list[MaskRegion]:
        """Return the mask's region, or none if the mask is empty."""
        if self.counts:
            return parse_spans([self.counts], shape).decode_regions()
        return [MaskRegion.from_box(box_ops.expand_box(self.box, 0, shape))]


def draw_flow(image: Image, field: Array) -> Image:
    """Return `image` with `field` (rows, columns, 2), in grid cells, as colors and arrows.

    Hue is the direction. Saturation is the magnitude, relative to the frame's largest.
    """
    height, width = image.shape[:2]
    scale = np.array([width / field.shape[1], height / field.shape[0]], np.float32)
    offsets = field * scale
    magnitude, angle = cv2.cartToPolar(offsets[..., 0], offsets[..., 1], angleInDegrees=True)
    saturation = 255 * magnitude / max(float(magnitude.max()), 1)
    hsv = np.dstack([angle / 2, saturation, np.full_like(angle, 255)]).astype(np.uint8)
    colors = cv2.resize(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), (width, height))
    canvas = cv2.addWeighted(image, 1 - FLOW_OPACITY, colors, FLOW_OPACITY, 0)
    y, x = np.mgrid[
        ARROW_SPACING // 2 : height : ARROW_SPACING, ARROW_SPACING // 2 : width : ARROW_SPACING
    ]
    cells = y * field.shape[0] // height, x * field.shape[1] // width
    is_moving = magnitude[cells] >= 1
    starts = np.dstack([x, y])[is_moving]
    ends = (starts + offsets[cells][is_moving]).round().astype(int)
    tip_fractions = np.minimum(4 / magnitude[cells][is_moving], 0.5)
    for start, end, tip in zip(starts.tolist(), ends.tolist(), tip_fractions.tolist(), strict=True):
        cv2.arrowedLine(canvas, start, end, (0, 0, 0), 1, cv2.LINE_AA, 0, tip)
    return canvas


def draw_labeled_masks(image: Image, masks: Iterable[LabeledMask], frame_shape: Shape) -> Image:
    """Return `image`, a resized frame, with `masks`, whose coordinates are in `frame_shape`."""
    planes = cv2.split(image)
    labels = []
    for item in masks:
        color = get_object_color(item.color_index)
        for source_region in item.decode_regions(frame_shape):
            region = resize_region(source_region, frame_shape, image.shape[:2])
            left, top = region.box[:2].tolist()
            for plane, value in zip(planes, color, strict=True):
                draw_plane_mask(plane, region, value, item.is_filled and bool(item.counts))
            labels.append((item.label, left, top - LINE_HEIGHT, color))
    canvas = cv2.merge(planes)
    occupied: list[Box] = []
    for text, left, top, color in labels:
        draw_label(canvas, text, left, top, color, occupied)
    return canvas


def draw_label(
    canvas: Image,
    text: str,
    left: int = 0,
    top: int = 0,
    color: tuple[int, int, int] = WHITE,
    occupied: list[Box] | None = None,
) -> None:
    """Draw `text` in place, below any box of `occupied` that it would cover, and add its box."""
    occupied = [] if occupied is None else occupied
    width = cv2.getTextSize(text, FONT, FONT_SCALE, 1)[0][0] + 6
    left, top = max(min(left, canvas.shape[1] - width), 0), max(top, 0)
    box = np.array([left, top, left + width, top + LINE_HEIGHT])
    while any(box_ops.compute_iou(box, other) for other in occupied):
        box[1::2] += LINE_HEIGHT
    occupied.append(box)
    canvas[box_ops.box_to_slices(box)] = color
    origin = left + 3, int(box[3]) - 4
    cv2.putText(canvas, text, origin, FONT, FONT_SCALE, (0, 0, 0), 1, cv2.LINE_AA)
