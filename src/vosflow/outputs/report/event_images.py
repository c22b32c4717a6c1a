"""An event's key frame, cropped around its objects, with the outlines of the competing masks."""

import base64
from collections.abc import Iterator

import cv2
import numpy as np

from vosflow.outputs.report.candidates import CandidateTables
from vosflow.outputs.report.events import ReportEvent, format_object_color
from vosflow.outputs.report.overview import EventImage, Outline
from vosflow.outputs.visualization import compute_display_size, encode_jpeg
from vosflow.structures import box_ops, rle
from vosflow.structures.result import Result
from vosflow.structures.types import Array, Box, Image, Labels, Mask, Shape

IMAGE_SIZE = 512  # the long side, in pixels
JPEG_QUALITY = 72
CROP_ASPECT_RATIO = 1.6
CROP_SCALE = 1.5  # relative to the box around the event's masks
MIN_CROP_WIDTH = 160
MAX_REJECTED_MASKS = 4
MAX_CONTOURS = 20


def encode_data_url(image: Image) -> str:
    """Return the image as a JPEG data URL of at most IMAGE_SIZE pixels on a side."""
    height, width = image.shape[:2]
    resized = box_ops.resize_image(image, compute_display_size((height, width), IMAGE_SIZE))
    return f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(resized, JPEG_QUALITY)).decode()}"


def build_event_image(
    result: Result,
    event: ReportEvent,
    image: Image | None,
    ground_truth: Labels | None,
    candidates: CandidateTables | None,
) -> EventImage:
    """`image` and `ground_truth` are those of `event.key_frame`, at the result's shape."""
    outlines, boxes = [], []
    for role, object_id, label, mask in _iter_masks(result, event, ground_truth, candidates):
        if mask.any():
            outlines.append(_trace_outline(mask, role, object_id, label))
            boxes.append(box_ops.mask_to_box(mask))
    crop = _compute_crop(np.array(boxes), result.shape)
    visible = result.get_frame_tracks(event.key_frame)
    for object_id, counts in zip(visible.object.tolist(), visible.mask, strict=True):
        is_in_crop = box_ops.compute_iou(rle.compute_corner_box(counts, result.shape), crop)
        if object_id not in event.objects and is_in_crop:
            mask = rle.decode(counts, result.shape)
            outlines.insert(0, _trace_outline(mask, "other", object_id, result.objects[object_id]))
    url = "" if image is None else encode_data_url(image[box_ops.box_to_slices(crop)])
    return {"url": url, "box": crop.tolist(), "outlines": outlines}


def _iter_masks(
    result: Result,
    event: ReportEvent,
    ground_truth: Labels | None,
    candidates: CandidateTables | None,
) -> Iterator[tuple[str, int, str, Mask]]:
    """Yield the role, object ID, label and mask of everything that concerns the event's objects."""
    frame, tracks = event.key_frame, result.tracks
    for object_id in event.objects:
        name = result.objects[object_id]
        if ground_truth is not None:
            yield "ground truth", object_id, f"true {name}", ground_truth == object_id
        rows = np.flatnonzero((tracks.object == object_id) & (tracks.frame <= frame))
        if len(rows):
            row = rows[tracks.frame[rows].argmax()]
            mask = rle.decode(tracks.mask[row], result.shape)
            if tracks.frame[row] == frame:
                yield "selected", object_id, name, mask
            else:
                yield "last seen", object_id, f"{name}, last seen", mask
    if candidates is not None:
        rows, masks = candidates.get_frame_rows(frame), candidates.masks
        is_rejected = (candidates.selection.assigned[rows] == 0) & (masks.mask[rows] != "")
        is_competing = is_rejected & np.isin(masks.object[rows], event.objects)
        for index in np.flatnonzero(is_competing)[:MAX_REJECTED_MASKS]:
            mask = rle.decode(masks.mask[rows[index]], result.shape)
            yield "rejected", int(masks.object[rows[index]]), f"#{index + 1}", mask


def _trace_outline(mask: Mask, role: str, object_id: int, label: str) -> Outline:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    left, top, right, bottom = box_ops.mask_to_box(mask).astype(int).tolist()
    tolerance = max(right - left, bottom - top) / 300
    polygons = (
        cv2.approxPolyDP(contour, tolerance, True)
        for contour in sorted(contours, key=len, reverse=True)[:MAX_CONTOURS]
    )
    return {
        "role": role,
        "path": "".join(f"M{' '.join(map(str, points.ravel()))}Z" for points in polygons),
        "color": format_object_color(object_id),
        "label": label,
        "anchor": [left, bottom if role in ("rejected", "ground truth") else top],
    }


def _compute_crop(boxes: Array, shape: Shape) -> Box:
    """Return a box of CROP_ASPECT_RATIO around `boxes` (N, 4), as far as the frame allows."""
    frame_size = np.array(shape[::-1])
    if not len(boxes):
        return np.array([0, 0, *frame_size])
    box = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
    width, height = CROP_SCALE * box_ops.get_size(box)
    width = max(width, height * CROP_ASPECT_RATIO, MIN_CROP_WIDTH)
    size = np.minimum([round(width), round(width / CROP_ASPECT_RATIO)], frame_size)
    origin = np.clip((box_ops.get_center(box) - size / 2).astype(int), 0, frame_size - size)
    return np.concatenate([origin, origin + size])
