"""Decides whether a mask's pixels are labels, colors or one object's coverage."""

from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np

from vosflow.data.color_quantization import (
    SAME_COLOR_DISTANCE,
    NotAMaskError,
    pack_colors,
    quantize_colors,
)
from vosflow.data.limits import MAX_OBJECT_ID
from vosflow.structures.palette import PALETTE
from vosflow.structures.types import Array, Mask

VOID = 255
_MOTS_IGNORE_LABEL, _MOTS_LABELS = 10_000, range(1000, 3000)
# Beside labels below this, 255 is void. Beside larger ones it is the brightest of some gray levels.
_MAX_SPARSE_LABEL = 64
# Up to this many distinct values are never taken for the ramp of a soft edge.
_MAX_HARD_VALUES = 4
_MAX_PAINT_COLORS = 8
_MIN_NOISE_VALUES = 16
_KERNEL = np.ones((3, 3), np.uint8)

type MaskKind = Literal["binary", "label", "color"]


@dataclass(frozen=True)
class DecodedMask:
    kind: MaskKind
    # (height, width) integers, 0 for background: labels, packed colors, or a binary mask's level.
    values: Array
    is_approximate: bool = False  # whether the colors were estimated
    colors: dict[int, int] = field(default_factory=dict)  # an indexed image's packed color by label


def decode_mask(pixels: Array, palette: Array | None = None, is_lossy: bool = False) -> DecodedMask:
    """Decode (height, width[, channels]) stored values, which may index an (n, 3 or 4) `palette`.

    Raises NotAMaskError for a photograph.
    """
    if palette is not None:
        return _decode_indexed(pixels.astype(np.uint8), palette)
    if pixels.ndim == 2:
        return _decode_gray(pixels, is_lossy)
    has_alpha = pixels.shape[2] in (2, 4)
    channels = pixels[..., :-1] if has_alpha else pixels
    if has_alpha and pixels[..., -1].min() < pixels[..., -1].max() / 2:
        return _decode_cutout(_to_8_bit_rgb(channels), pixels[..., -1])
    spread = channels.max(axis=2) - channels.min(axis=2).astype(np.float32)
    if spread.max() <= (SAME_COLOR_DISTANCE / 2 if is_lossy else 0):
        return _decode_gray(channels[..., channels.shape[2] // 2], is_lossy)
    return _decode_colors(_to_8_bit_rgb(channels), is_lossy)


def _to_8_bit_rgb(channels: Array) -> Array:
    if channels.dtype != np.uint8:
        peak = channels.max()
        channels = np.rint(channels * (255 if peak <= 1 else 1 if peak <= 255 else 1 / 257))
    return np.ascontiguousarray(np.broadcast_to(channels, (*channels.shape[:2], 3)), np.uint8)


def _create_binary(mask: Mask, level: int = VOID) -> DecodedMask:
    return DecodedMask("binary", mask * np.uint16(level))


def _decode_indexed(indices: Array, palette: Array) -> DecodedMask:
    table = np.full((256, 4), 255, np.uint8)
    table[: len(palette), : palette.shape[1]] = palette[:256]
    used = np.flatnonzero(np.bincount(indices.ravel()))
    rgb, ramp = table[:, :3], np.arange(256)[:, None]
    # Fiji saves a lookup table, inverted or not, as a palette. It changes only the display.
    if set(used) == {0, VOID} or (rgb == ramp).all() or (rgb == 255 - ramp).all():
        return _decode_gray(indices, is_lossy=False)
    labels = used[(used != 0) & (used != VOID)]
    if np.array_equal(rgb[labels], PALETTE[labels]) or _are_indices_labels(indices, table, used):
        colors = dict(zip(labels.tolist(), pack_colors(rgb[labels]).tolist(), strict=True))
        return DecodedMask("label", indices * (indices != VOID), colors=colors)
    return decode_mask(table[indices])


def _are_indices_labels(indices: Array, table: Array, used: Array) -> bool:
    """Tell labels from an image optimizer's palette, in which index 0 need not be background."""
    if used[0] != 0 or _has_soft_edges(indices):
        return False
    is_blank = ~table[used, :3].any(axis=1) | (table[used, 3] == 0)
    is_most_common = np.bincount(indices.ravel()).argmax() == 0
    return bool(is_blank[0] or (is_most_common and not is_blank.any()))


def _decode_gray(values: Array, is_lossy: bool) -> DecodedMask:
    if values.dtype.kind == "f":
        values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
        if not np.array_equal(values, values.round()):
            is_logits = values.min() < 0
            return _create_binary(values > (0 if is_logits else values.max() / 2))
    if values.dtype == bool:
        return _create_binary(values)
    # Negative labels mark pixels to ignore.
    labels = values if values.dtype.kind == "u" else np.maximum(values, 0).astype(np.int64)
    present = np.unique(labels[labels > 0]).tolist()
    if not present:
        return DecodedMask("label", labels)
    if is_lossy or _is_coverage(labels, present):
        return _decode_soft_gray(labels, is_lossy)
    if len(present) == 1:
        is_bright = 128 <= present[0] <= VOID or present[0] == np.iinfo(np.uint16).max
        return DecodedMask("binary" if is_bright else "label", labels)
    if _is_void(present):
        labels = labels * (labels != present[-1])
    return DecodedMask("label", labels)


def _is_void(present: list[int]) -> bool:
    """Whether the largest of two or more sorted labels marks pixels to ignore."""
    *others, largest = present
    if largest == _MOTS_IGNORE_LABEL:
        return all(label in _MOTS_LABELS for label in others)
    is_full_scale = largest in (VOID, np.iinfo(np.uint16).max)
    return is_full_scale and others[-1] < max(_MAX_SPARSE_LABEL, 2 * len(others))


def _is_coverage(values: Array, present: list[int]) -> bool:
    """Whether the values below the maximum are the ramp of a soft edge rather than labels."""
    is_full_scale = present[-1] in (VOID, np.iinfo(np.uint16).max)
    if len(present) < (2 if is_full_scale else _MAX_HARD_VALUES):
        return False
    if not is_full_scale and present[-1] > VOID:
        return False
    is_intermediate = (values > 0) & (values < present[-1])
    # Small labels that touch also lie on slopes, but they are compact, as a ramp's values are not.
    is_compact = _are_compact(values, is_intermediate)
    if is_compact and not is_full_scale:
        return False
    samples = values.astype(np.float32)
    lowest, highest = cv2.erode(samples, _KERNEL), cv2.dilate(samples, _KERNEL)
    is_on_slope = ((lowest < samples) & (samples < highest))[is_intermediate]
    _, inverse, counts = np.unique(values[is_intermediate], return_inverse=True, return_counts=True)
    slope_fractions = np.bincount(inverse, is_on_slope) / counts
    # Noise, as in a probability map, adds local extrema, which lie on no slope.
    is_noisy = not is_compact and len(present) > _MIN_NOISE_VALUES and is_on_slope.mean() > 0.4
    return bool(is_noisy or (slope_fractions > 0.8).mean() > 0.5)


def _are_compact(values: Array, selection: Mask) -> bool:
    """Whether most selected pixels have an equal neighbor both in their row and in their column."""
    padded = np.pad(values, 1)
    in_row = (padded[1:-1, :-2] == values) | (padded[1:-1, 2:] == values)
    in_column = (padded[:-2, 1:-1] == values) | (padded[2:, 1:-1] == values)
    return bool((in_row & in_column)[selection].mean() > 0.8)


def _decode_soft_gray(values: Array, is_lossy: bool) -> DecodedMask:
    """Threshold one object's coverage, unless there are flat regions at several gray levels."""
    peak = int(values.max())
    if peak <= VOID:
        gray = values.astype(np.uint8)
        is_flat = cv2.erode(gray, _KERNEL) == cv2.dilate(gray, _KERNEL)
        levels = np.flatnonzero(np.bincount(gray[is_flat], minlength=1) >= 16)
        levels = levels[levels > SAME_COLOR_DISTANCE]
        if len(levels) and np.ptp(levels) > SAME_COLOR_DISTANCE:
            codes = quantize_colors(np.dstack([gray] * 3), is_lossy)
            return DecodedMask("color", _remove_background(codes), is_approximate=True)
    if ((values > 0.15 * peak) & (values < 0.85 * peak)).mean() > 0.5:
        raise NotAMaskError("looks like a photograph, not a mask in black and white")
    return _create_binary(values > peak / 2)


def _has_soft_edges(values: Array) -> bool:
    """Whether most values occur only along edges, and never fill a 2×2 block."""
    present = np.unique(values)
    corner = values[:-1, :-1]
    is_block = (
        (corner == values[1:, :-1]) & (corner == values[:-1, 1:]) & (corner == values[1:, 1:])
    )
    return len(present) > _MAX_HARD_VALUES and len(np.unique(corner[is_block])) < len(present) / 2


def _decode_cutout(colors: Array, alpha: Array) -> DecodedMask:
    """A cutout of a photograph is one object, but a layer in flat colors has one for each."""
    is_opaque = alpha > alpha.max() / 2
    # Black paint must differ from the background, which is 0.
    codes = np.maximum(pack_colors(colors), 1) * is_opaque
    present, counts = np.unique(codes[is_opaque], return_counts=True)
    if len(present) == 1:
        is_gray = np.ptp(colors[is_opaque][0]) == 0
        return _create_binary(is_opaque) if is_gray else DecodedMask("color", codes)
    if len(present) <= MAX_OBJECT_ID and not _has_soft_edges(codes):
        return DecodedMask("color", codes)
    # Where antialiased strokes meet or fade, a few pixels have blended colors.
    if np.sort(counts)[-_MAX_PAINT_COLORS:].sum() > 0.8 * counts.sum():
        quantized = quantize_colors(colors * is_opaque[..., None], is_lossy=False) * is_opaque
        if (quantized > 0).sum() > 0.95 * is_opaque.sum():
            return DecodedMask("color", quantized, is_approximate=True)
    return _create_binary(is_opaque)


def _decode_colors(colors: Array, is_lossy: bool) -> DecodedMask:
    codes = pack_colors(colors)
    is_approximate = is_lossy or _has_soft_edges(codes)
    if is_approximate:
        codes = quantize_colors(colors, is_lossy)
    return DecodedMask("color", _remove_background(codes), is_approximate)


def _remove_background(codes: Array) -> Array:
    """The background is black, or if there is none, the most common color along the border."""
    if not codes.all():
        return codes
    border = np.concatenate([codes[0], codes[-1], codes[:, 0], codes[:, -1]])
    present, counts = np.unique(border, return_counts=True)
    return codes * (codes != present[counts.argmax()])
