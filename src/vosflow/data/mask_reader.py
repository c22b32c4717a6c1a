"""Reads mask files: images, TIFF and .npy stacks, and JSON annotations."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from vosflow.data import image_reader
from vosflow.data.color_quantization import NotAMaskError
from vosflow.data.limits import check_object_count, format_size
from vosflow.data.mask_decoding import VOID, DecodedMask, decode_mask
from vosflow.data.mask_regions import MaskRegion, ObjectKey, assign_ids
from vosflow.data.stack_reader import STACK_SUFFIXES, apply_orientation, open_stack
from vosflow.errors import VosflowError
from vosflow.structures import rle
from vosflow.structures.types import Array, Labels, Shape

MASK_SUFFIXES = image_reader.IMAGE_SUFFIXES | {".gif", ".npy", ".json"}
# Sizes whose aspect ratios differ by less than this many pixels differ only by rounding.
_ASPECT_TOLERANCE_PIXELS = 1.5


def read_mask_regions(path: Path, shape: Shape) -> tuple[list[MaskRegion], int]:
    """Return the objects on each page of an image or stack, resized to `shape`, and its page count."""
    regions, page_count = [], 0
    for page, mask in enumerate(_decode_pages(path)):
        page_count += 1
        values, indices = _index_values(mask, path)
        indices = resize_labels(indices, shape, path)
        for index, value in enumerate(values, start=1):
            pixels = indices == index
            if not pixels.any():
                raise VosflowError(
                    f"{path}: the object with value {value} has no pixel at the frames' size, "
                    f"{format_size(shape)}"
                )
            key = ObjectKey(mask.kind, value)
            color = mask.colors.get(value)
            regions.append(
                MaskRegion(key, rle.encode(pixels), page, None, color, mask.is_approximate)
            )
    return regions, page_count


def read_mask(path: Path) -> Labels:
    """Read the first page of an image or stack by itself, as object ids."""
    mask = next(_decode_pages(path))
    values, indices = _index_values(mask, path)
    keys = [ObjectKey(mask.kind, value) for value in values]
    ids = assign_ids(keys, path).ids
    return np.array([0, *(ids.get(key, 0) for key in keys)], np.uint8)[indices]


def read_stored_labels(path: Path) -> Array:
    """Read a benchmark's mask or a prediction: the stored integers, or the ids of its colors."""
    with image_reader.open_image(path) as image:
        if len(image.getbands()) == 1:
            return np.asarray(image.convert("L") if image.mode == "1" else image)
        colors = np.asarray(image.convert("RGB"))
    is_gray = (colors == colors[..., :1]).all()
    return colors[..., 0] if is_gray and not (colors == 128).any() else read_mask(path)


def read_annotation(path: Path, is_binary: bool = False) -> Labels:
    """Read a benchmark's mask, in which values are ids and 255 is void, unless `is_binary`."""
    values = read_stored_labels(path)
    if is_binary:
        return (values > 0).astype(np.uint8)
    if values.max() > VOID:
        raise VosflowError(f"{path}: the id {values.max()} is over the limit of {VOID - 1}")
    return (values * (values != VOID)).astype(np.uint8)


def resize_labels(labels: Labels, shape: Shape, origin: object) -> Labels:
    """Resize by nearest neighbor to `shape`, which must have the same aspect ratio."""
    if labels.shape == shape:
        return labels
    (height, width), (rows, columns) = shape, labels.shape
    tolerance = _ASPECT_TOLERANCE_PIXELS * max(height, width, rows, columns)
    if abs(rows * width - columns * height) > tolerance:
        sizes = f"{format_size(labels.shape)}, but the frames are {format_size(shape)}"
        raise VosflowError(f"{origin}: the mask is {sizes}")
    return cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def _index_values(mask: DecodedMask, path: Path) -> tuple[list[int], Labels]:
    """Return the distinct nonzero values, and each pixel's 1-based index among them.

    Labels ascend. Colors descend, which puts reds before greens before blues.
    """
    values = np.unique(mask.values[mask.values > 0])
    check_object_count(path, len(values))
    indices = np.searchsorted(values, mask.values, side="right")
    if mask.kind == "color":
        values, indices = values[::-1], (len(values) + 1 - indices) * (indices > 0)
    return values.tolist(), indices.astype(np.uint8)


def _decode_pages(path: Path) -> Iterator[DecodedMask]:
    if path.suffix.lower() in STACK_SUFFIXES:
        with open_stack(path) as stack:
            for index in range(len(stack)):
                # The stored values count: a TIFF's palette or WhiteIsZero changes only the display.
                values = stack.read_values(index)
                if "C" in stack.axes and values.ndim == 3:
                    yield from (_decode(path, plane) for plane in np.moveaxis(values, 2, 0))
                else:
                    yield _decode(path, values)
        return
    with image_reader.open_image(path) as image:
        palette, is_lossy = None, image.format in ("JPEG", "MPO", "AVIF")
        if image.mode == "P":
            image.apply_transparency()
            palette = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
        is_native = len(image.getbands()) == 1 or image.mode in ("LA", "RGB", "RGBA")
        pixels = np.array(image if is_native else image.convert("RGBA"))
        # Pillow stores True as 255 in a 1-bit image, which NumPy's operators do not expect.
        pixels = pixels.view(np.uint8) > 0 if pixels.dtype == bool else pixels
        pixels = apply_orientation(pixels, image_reader.get_orientation(image))
    yield _decode(path, pixels, palette, is_lossy)


def _decode(
    path: Path, pixels: Array, palette: Array | None = None, is_lossy: bool = False
) -> DecodedMask:
    try:
        return decode_mask(np.ascontiguousarray(pixels), palette, is_lossy)
    except NotAMaskError as error:
        raise VosflowError(f"{path}: {error}") from error
