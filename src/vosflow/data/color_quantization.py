"""Recovers the flat colors of a mask that was antialiased, resized or saved as JPEG."""

import cv2
import numpy as np

from vosflow.data.limits import MAX_OBJECT_ID
from vosflow.structures.types import Array, Mask

# Distances are Euclidean in 8-bit RGB. Closer colors than this are one color.
SAME_COLOR_DISTANCE = 40
_MAX_FLAT_RANGE = 10
_MIN_FLAT_PIXELS = 16
# A photograph has a smaller fraction of flat pixels than this.
_MIN_FLAT_FRACTION = 0.6
# An edge pixel takes a color that is flat within this many pixels; farther ones are penalized.
_MAX_EDGE_WIDTH, _PENALTY_PER_PIXEL = 12, 10
_KERNEL = np.ones((3, 3), np.uint8)


class NotAMaskError(ValueError):
    """The image has no small set of flat colors."""


def pack_colors(colors: Array) -> Array:
    """Convert (..., 3) RGB values to 0xRRGGBB integers."""
    channels = colors.astype(np.int32)
    return channels[..., 0] << 16 | channels[..., 1] << 8 | channels[..., 2]


def unpack_color(code: int) -> Array:
    return np.array([code >> 16, code >> 8 & 0xFF, code & 0xFF], np.float32)


def quantize_colors(image: Array, is_lossy: bool) -> Array:
    """Return, for a (height, width, 3) uint8 image, the packed flat color of each pixel."""
    is_flat = _find_flat_pixels(image, _KERNEL)
    if is_flat.mean() < _MIN_FLAT_FRACTION and (is_lossy or not _has_dominant_color(image)):
        raise NotAMaskError("looks like a photograph, not a mask in flat colors")
    quantizer = _Quantizer(image)
    quantizer.add_flat_colors(is_flat, _MIN_FLAT_PIXELS)
    if not quantizer.colors:
        raise NotAMaskError("has no region of flat color")
    if not is_lossy:
        # An antialiased edge is one pixel wide, so a flat 2×2 block is an object's interior.
        quantizer.add_flat_colors(_find_flat_pixels(image, _KERNEL[:2, :2]), min_pixel_count=1)
    quantizer.add_isolated_objects()
    return quantizer.codes


class _Quantizer:
    """Assigns each pixel the closest of the colors added so far. The first is the background."""

    def __init__(self, image: Array) -> None:
        self.image = image
        self.colors: list[Array] = []
        self.codes = np.zeros(image.shape[:2], np.int32)
        self._costs = np.full(image.shape[:2], np.inf, np.float32)
        self._is_explained = np.zeros(image.shape[:2], bool)
        self._is_object_core = np.zeros(image.shape[:2], bool)

    def add_flat_colors(self, is_flat: Mask, min_pixel_count: int) -> None:
        while len(candidates := self.image[is_flat & ~self._is_explained]):
            bins = pack_colors(candidates >> 4)
            values, counts = np.unique(bins, return_counts=True)
            if counts.max() < min_pixel_count:
                return
            color = np.median(candidates[bins == values[counts.argmax()]], axis=0)
            self._add_color(color.astype(np.float32), is_flat)

    def add_isolated_objects(self) -> None:
        """Add the regions that are too thin to have a flat interior, by their strongest color."""
        background = self.colors[0]
        contrast = self._measure_distances(background)
        is_foreground = (contrast > SAME_COLOR_DISTANCE).view(np.uint8)
        _, components, stats, _ = cv2.connectedComponentsWithStats(is_foreground)
        strong = set(np.unique(components[contrast > 2 * SAME_COLOR_DISTANCE]))
        for component in sorted(strong - set(np.unique(components[self._is_object_core]))):
            left, top, width, height, _ = stats[int(component)]
            window = slice(top, top + height), slice(left, left + width)
            inside = components[window] == component
            contrasts = contrast[window][inside]
            peak = self.image[window][inside][contrasts.argmax()].astype(np.float32)
            color = next(
                (known for known in self.colors[1:] if _is_blend(peak, background, known)), None
            )
            if color is None:
                self._append_color(color := peak)
            codes = np.where(contrasts > contrasts.max() / 2, _snap(color), _snap(background))
            self.codes[window][inside] = codes

    def _add_color(self, color: Array, is_flat: Mask) -> None:
        distances = self._measure_distances(color)
        is_similar = distances < SAME_COLOR_DISTANCE
        is_core = is_flat & is_similar
        offsets = cv2.distanceTransform((~is_core).view(np.uint8), cv2.DIST_L2, 3)
        costs = distances + _PENALTY_PER_PIXEL * np.maximum(offsets - _MAX_EDGE_WIDTH, 0)
        self.codes[costs < self._costs] = _snap(color)
        self._costs = np.minimum(costs, self._costs)
        self._is_explained |= is_similar
        if self.colors:
            self._is_object_core |= is_core
        self._append_color(color)

    def _append_color(self, color: Array) -> None:
        self.colors.append(color)
        if len(self.colors) > MAX_OBJECT_ID + 1:
            raise NotAMaskError(f"has more than {MAX_OBJECT_ID} colors, the limit of objects")

    def _measure_distances(self, color: Array) -> Array:
        differences = self.image - color
        return np.sqrt(np.einsum("ijk,ijk->ij", differences, differences))


def _find_flat_pixels(image: Array, kernel: Array) -> Mask:
    gradient = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, kernel)
    return np.asarray(gradient.max(axis=2) <= _MAX_FLAT_RANGE)


def _has_dominant_color(image: Array) -> bool:
    """Whether one exact color covers a third of the image, as a crowded mask's background does."""
    _, counts = np.unique(pack_colors(image), return_counts=True)
    return bool(counts.max() > counts.sum() / 3)


def _is_blend(color: Array, first: Array, second: Array) -> bool:
    direction = second - first
    weight = np.clip((color - first) @ direction / (direction @ direction), 0, 1)
    return bool(np.linalg.norm(first + weight * direction - color) < SAME_COLOR_DISTANCE)


def _snap(color: Array) -> int:
    """Round to multiples of 16, since JPEG shifts a flat color by a step or two."""
    return int(pack_colors(np.minimum(np.round(color / 16) * 16, 255)))
