"""Masks as COCO compressed run-length strings. `shape` is the frame's (height, width)."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco

from vosflow.structures.types import Array, Mask, Shape


def encode(mask: Mask) -> str:
    # OpenCV's transpose is several times faster than NumPy's copy to column-major order.
    column_major = cv2.transpose(np.ascontiguousarray(mask).view(np.uint8)).T
    counts: Any = coco.encode(column_major)["counts"]
    return str(counts.decode())


def decode(rle: str, shape: Shape) -> Mask:
    return cv2.transpose(coco.decode(to_coco(rle, shape)).T).view(bool)


def to_coco(rle: str, shape: Shape) -> Any:
    """Return the dictionary that pycocotools and COCO annotation files use."""
    return {"size": list(shape), "counts": rle}


def compute_area(rle: str, shape: Shape) -> int:
    """Return the area in pixels."""
    return int(coco.area(to_coco(rle, shape)))


def compute_iou(first: Iterable[str], second: Iterable[str], shape: Shape) -> Array:
    """Return the pairwise IoU, of shape (len(first), len(second))."""
    return _compute_overlaps(first, second, shape, is_crowd=False)


def compute_containment(first: Iterable[str], second: Iterable[str], shape: Shape) -> Array:
    """Return the fraction of each of `first` inside each of `second`, shaped like `compute_iou`."""
    return _compute_overlaps(first, second, shape, is_crowd=True)


def _compute_overlaps(
    first: Iterable[str], second: Iterable[str], shape: Shape, is_crowd: bool
) -> Array:
    rows, columns = ([to_coco(rle, shape) for rle in masks] for masks in (first, second))
    overlaps = coco.iou(rows, columns, [is_crowd] * len(columns))
    return np.asarray(overlaps, float).reshape(len(rows), len(columns))


def merge_masks(masks: Iterable[str], shape: Shape) -> str:
    """Return the union of `masks`."""
    union: Any = coco.merge([to_coco(rle, shape) for rle in masks])["counts"]
    return str(union.decode())


def compute_box(rle: str, shape: Shape) -> Array:
    """Return left, top, width and height in pixels."""
    return np.asarray(coco.toBbox(to_coco(rle, shape))).astype(int)


def compute_corner_box(rle: str, shape: Shape) -> Array:
    """Return left, top, right and bottom in pixels, the form that `box_ops` takes."""
    left, top, width, height = compute_box(rle, shape)
    return np.array([left, top, left + width, top + height])


def touches_border(rle: str, shape: Shape) -> bool:
    """Return whether the mask has a pixel in the first or last row or column of the frame."""
    left, top, width, height = compute_box(rle, shape).tolist()
    return bool(min(left, top, shape[1] - left - width, shape[0] - top - height) == 0)
