"""Draws masks on frames."""

import colorsys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import cv2
import numpy as np

from vosflow.outputs.mask_regions import resize_region
from vosflow.structures import box_ops
from vosflow.structures.mask_spans import MaskRegion
from vosflow.structures.types import Array, Image, Labels, Shape

type Color = tuple[int, int, int]

BLACK = 0, 0, 0
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
MASK_OPACITY = 0.4
# Consecutive hues differ by the golden angle, so that nearby ids have distant colors.
HUE_STEP = 0.381966
FONT, FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45


def get_object_color(object_id: int) -> Color:
    """Return the object's RGB color, from 0 to 255."""
    red, green, blue = colorsys.hsv_to_rgb((object_id - 1) * HUE_STEP % 1, 0.8, 1)
    return int(255 * red), int(255 * green), int(255 * blue)


def compute_display_size(shape: Shape, max_size: int) -> Shape:
    """Scale (height, width) down to at most `max_size`, in the even sizes that 4:2:0 video needs."""
    scale = min(max_size / max(shape), 1)
    return 2 * max(round(shape[0] * scale / 2), 1), 2 * max(round(shape[1] * scale / 2), 1)


def resize_for_display(image: Image, shape: Shape) -> Image:
    """Return `image` at `shape` (height, width); `image` itself if it has that shape."""
    # Halving is several times faster than area averaging at other factors.
    while image.shape[0] >= 2 * shape[0] and image.shape[1] >= 2 * shape[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if image.shape[:2] == shape else cv2.resize(image, shape[::-1])


def draw_masks(image: Image, labels: Labels, names: Mapping[int, str], shape: Shape) -> Image:
    """Return `image` at `shape` (height, width), with the objects in `names` tinted and labeled."""
    planes = cv2.split(resize_for_display(image, shape))
    labels = cv2.resize(labels, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    regions = {}
    for object_id in names:
        mask = labels == object_id
        if not box_ops.is_empty(box := box_ops.mask_to_box(mask).astype(int)):
            regions[object_id] = MaskRegion(box, mask[box_ops.box_to_slices(box)].view(np.uint8))
    draw_regions(planes, regions, names, shape)
    return cv2.merge(planes)


def draw_regions(
    planes: Sequence[Array],
    regions: Mapping[int, MaskRegion],
    names: Mapping[int, str],
    frame_shape: Shape,
    convert_color: Callable[[Color], Sequence[int]] = tuple,
) -> None:
    """Tint, outline and label each object in place, touching only the pixels near its box.

    `regions` are in a frame of `frame_shape`, which each of the three `planes` shows at its own
    size. `convert_color` gives each plane's value for an RGB color.
    """
    sizes = {plane.shape for plane in planes}
    captions = []
    for object_id, region in regions.items():
        color = convert_color(get_object_color(object_id))
        resized = {size: resize_region(region, frame_shape, size) for size in sizes}
        for plane, value in zip(planes, color, strict=True):
            draw_plane_mask(plane, resized[plane.shape], value)
        text = names[object_id] if names[object_id].isascii() else str(object_id)
        left, top = resized[planes[0].shape].box[:2].tolist()
        captions.append((text, left, top, color))
    for text, left, top, color in captions:
        _draw_caption(planes, text, left, top, color, convert_color(BLACK))


def draw_plane_mask(plane: Array, region: MaskRegion, value: int, is_filled: bool = True) -> None:
    """Set the mask's outermost pixels to `value`. If `is_filled`, blend it into the others."""
    crop = plane[region.slices]
    interior = cv2.erode(region.pixels, CROSS, borderValue=0)
    opacity = MASK_OPACITY * is_filled
    tinted = cv2.convertScaleAbs(crop, alpha=1 - opacity, beta=opacity * value)
    cv2.copyTo(np.full_like(crop, value), region.pixels, crop)
    cv2.copyTo(tinted, interior, crop)


def _draw_caption(
    planes: Sequence[Array],
    text: str,
    left: int,
    top: int,
    color: Sequence[int],
    text_color: Sequence[int],
) -> None:
    """Draw `text` on a rectangle above (`left`, `top`), in the first plane's pixels."""
    step = planes[0].shape[1] // planes[1].shape[1]
    for index, (plane, value, text_value) in enumerate(zip(planes, color, text_color, strict=True)):
        scale = step if index else 1
        caption = _render_caption(text, value, text_value, scale)
        height, width = caption.shape
        # Even coordinates keep subsampled planes aligned.
        x = max(min(left // step * step // scale, plane.shape[1] - width), 0)
        y = max(top // step * step // scale - height, 0)
        target = plane[y : y + height, x : x + width]
        target[:] = caption[: target.shape[0], : target.shape[1]]


@lru_cache(1024)
def _render_caption(text: str, background: int, foreground: int, subsampling: int) -> Array:
    (width, height), _ = cv2.getTextSize(text, FONT, FONT_SCALE, 1)
    caption = np.full((height // 2 * 2 + 8, width // 2 * 2 + 6), background, np.uint8)
    cv2.putText(caption, text, (2, len(caption) - 5), FONT, FONT_SCALE, foreground, 1, cv2.LINE_AA)
    return cv2.resize(caption, (caption.shape[1] // subsampling, len(caption) // subsampling))


def encode_jpeg(image: Image, quality: int = 80) -> bytes:
    """Encode an RGB image of shape (height, width, 3)."""
    from imagecodecs import jpeg8_encode

    return bytes(jpeg8_encode(np.ascontiguousarray(image), quality))
