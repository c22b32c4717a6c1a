"""Converts binary masks to alpha mattes, and removes the background's color from their edges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from vosflow.config.outputs import OutputSettings
from vosflow.outputs.mask_regions import group_nearby_regions, merge_regions
from vosflow.structures.mask_spans import MaskRegion
from vosflow.structures.types import Array, Image, Shape

# Disjoint parts of a frame, each with its rows and columns. The rest of the frame is transparent.
type Patches = Iterator[tuple[tuple[slice, slice], Array]]

# The unknown band extends this fraction of the frame's short side to each side of a mask's edge.
BAND_RADIUS_FRACTION = 1 / 270
# Color evidence and the antialiased mask have equal weight at this foreground-background distance.
COLOR_NOISE = 20.0
# A pixel within this fraction of the foreground or background color is not a mixture.
PURE_COLOR_TOLERANCE = 0.1
# An alpha this close to 0 or 1 is rounded to it.
PURE_ALPHA_TOLERANCE = 0.04
# Color evidence fades toward both sides of the band. The index is the mask's coverage, up to 255.
_WEIGHTS_BY_COVERAGE = 1 - np.linspace(-1, 1, 256, dtype=np.float32) ** 4


@dataclass(frozen=True)
class _LocalColors:
    """The mean RGB color (3, count) and its variance (count,) near each of `count` pixels."""

    mean: Array
    variance: Array


def render_matte(image: Image, regions: Sequence[MaskRegion], settings: OutputSettings) -> Patches:
    """Yield the uint8 alpha, of shape (height, width), of the union of `regions`."""
    shape = image.shape[:2]
    for region in _merge_with_margin(regions, shape, settings):
        yield region.slices, _compute_alpha(image[region.slices], region, shape, settings)


def render_cutout(image: Image, regions: Sequence[MaskRegion], settings: OutputSettings) -> Patches:
    """Yield the union of `regions` as uint8 RGBA with straight alpha, (height, width, 4).

    Transparent pixels are black, so that a cutout reveals nothing of its surroundings.
    """
    shape = image.shape[:2]
    for region in _merge_with_margin(regions, shape, settings):
        crop = image[region.slices]
        rgba = cv2.cvtColor(crop, cv2.COLOR_RGB2RGBA)
        rgba[..., 3] = alpha = _compute_alpha(crop, region, shape, settings, foreground=rgba)
        yield region.slices, cv2.copyTo(rgba, alpha, np.zeros_like(rgba))


def paste_patches(patches: Patches, shape: tuple[int, ...]) -> Array:
    """Return a uint8 array of `shape` that is zero outside `patches`."""
    pixels = np.zeros(shape, np.uint8)
    for slices, patch in patches:
        pixels[slices] = patch
    return pixels


def grow_mask(mask: Array, distance: float) -> Array:
    """Move the edge of a uint8 0/1 `mask` outward by `distance` pixels, or inward if negative."""
    if distance >= 0:
        outside_distance = cv2.distanceTransform(1 - mask, cv2.DIST_L2, cv2.DIST_MASK_5)
        return np.asarray(outside_distance <= distance).view(np.uint8)
    return 1 - grow_mask(1 - mask, -distance)


def _get_band_radius(shape: Shape) -> int:
    return max(round(min(shape) * BAND_RADIUS_FRACTION), 2)


def _merge_with_margin(
    regions: Sequence[MaskRegion], shape: Shape, settings: OutputSettings
) -> list[MaskRegion]:
    radius = _get_band_radius(shape)
    margin = max(settings.grow, 0) + settings.feather + 4 * radius
    unions = []
    for group in group_nearby_regions(regions, margin, shape):
        unions.append(merge_regions(group, margin, shape))
        if len(group) > 1 and settings.soft_edges:
            _fill_seams(unions[-1], group, radius, shape)
    return unions


def _fill_seams(union: MaskRegion, members: list[MaskRegion], radius: int, shape: Shape) -> None:
    """Fill, in place, the narrow gaps that separate the masks of touching objects."""
    kernel = np.ones((2 * radius + 1,) * 2, np.uint8)
    neighbor_counts = np.zeros_like(union.pixels)
    for member in members:
        padded = merge_regions([member], radius, shape)
        neighbor_counts[padded.get_slices_in(union.box)] += cv2.dilate(padded.pixels, kernel)
    is_seam = (neighbor_counts > 1).view(np.uint8)
    if is_seam.any():
        closed = cv2.erode(np.minimum(neighbor_counts, 1), kernel)
        cv2.bitwise_or(union.pixels, closed & is_seam, union.pixels)


def _compute_alpha(
    crop: Image,
    region: MaskRegion,
    frame_shape: Shape,
    settings: OutputSettings,
    foreground: Array | None = None,
) -> Array:
    """Return the uint8 alpha of `region`, and correct the edge colors of `foreground` in place."""
    mask = grow_mask(region.pixels, settings.grow) if settings.grow else region.pixels
    alpha: Array = mask * np.uint8(255)
    if settings.feather:
        # Two box filters make a triangle filter, at a cost that does not depend on the radius.
        for radius in (settings.feather + 1) // 2, settings.feather // 2:
            alpha = cv2.blur(alpha, (2 * radius + 1,) * 2, borderType=cv2.BORDER_REPLICATE)
        return alpha
    if not settings.soft_edges:
        return alpha
    radius = _get_band_radius(frame_shape)
    antialiased = cv2.GaussianBlur(alpha, (radius | 1,) * 2, 0)
    # A moved edge is not the object's edge, so the image says nothing about it.
    if not settings.grow:
        _refine_edges(crop, alpha, antialiased, radius, foreground)
    return antialiased


def _refine_edges(
    crop: Image, binary_alpha: Array, alpha: Array, radius: int, foreground: Array | None
) -> None:
    """Solve `color = alpha * foreground + (1 - alpha) * background` near the edge, in place.

    Both colors are local means, so alpha is a pixel's position on the line between them. Where
    the colors are too similar or too variable to tell, `alpha` keeps its initial value.
    """
    coverage: Array = cv2.blur(binary_alpha, (2 * radius + 1,) * 2)
    indices = np.flatnonzero(cv2.inRange(coverage, np.array(1), np.array(254)).view(bool))
    if not len(indices) or min(crop.shape[:2]) < radius:
        return
    # Flat indices and channel-first colors are several times faster than their alternatives.
    crop = np.ascontiguousarray(crop)
    inside, outside = _estimate_local_colors(crop, binary_alpha, radius, indices)
    colors = cv2.transpose(crop.reshape(-1, 3).take(indices, 0)).astype(np.float32)
    axis, offset = inside.mean - outside.mean, colors - outside.mean
    contrast = _compute_dot_products(axis, axis) + 1e-3
    position = _compute_dot_products(offset, axis) / contrast
    residual = np.maximum(_compute_dot_products(offset, offset) - position**2 * contrast, 0)
    noise = COLOR_NOISE**2 + 4 * residual + 2 * (inside.variance + outside.variance)
    weight = contrast / (contrast + noise) * _WEIGHTS_BY_COVERAGE.take(coverage.take(indices))
    estimate = _stretch_unit_interval(position, PURE_COLOR_TOLERANCE)
    prior = alpha.take(indices) * np.float32(1 / 255)
    # Color cannot add a speck of background that is detached from the mask.
    refined = np.minimum(prior + weight * (estimate - prior), 4 * prior)
    refined = _stretch_unit_interval(refined, PURE_ALPHA_TOLERANCE)
    alpha.reshape(-1)[indices] = np.rint(255 * refined).astype(np.uint8)
    if foreground is not None:
        # A mixture of two colors needs no clipping.
        corrected = colors + (1 - np.minimum(refined, estimate)) * (inside.mean - colors)
        for channel, values in enumerate(np.rint(corrected).astype(np.uint8)):
            foreground.reshape(-1)[channel::4][indices] = values


def _estimate_local_colors(
    crop: Image, binary_alpha: Array, cell_size: int, indices: Array
) -> tuple[_LocalColors, _LocalColors]:
    """Return the foreground and background colors near the pixels of `crop` at flat `indices`."""
    height, width = binary_alpha.shape
    grid_height, grid_width = height // cell_size, width // cell_size

    def sample_cells(pixels: Array) -> Array:
        """One sample for each cell bounds the cost, whatever the frame's resolution."""
        cells = pixels[: grid_height * cell_size, : grid_width * cell_size]
        return cv2.resize(cells, (grid_width, grid_height), interpolation=cv2.INTER_NEAREST_EXACT)

    channels = np.array(cv2.split(sample_cells(crop)), np.float32)
    is_inside = (sample_cells(binary_alpha) > 0).astype(np.float32)
    moments = [*channels, np.square(channels).sum(axis=0)]
    rows = indices // width
    cells = np.minimum(rows // cell_size, grid_height - 1) * grid_width
    cells += np.minimum((indices - rows * width) // cell_size, grid_width - 1)
    estimates = []
    for membership in is_inside, 1 - is_inside:
        # Cells on the edge may be mixtures, so they count only where a thin part has no others.
        weights = cv2.erode(membership, np.ones((3, 3), np.uint8)) + 0.01 * membership + 1e-7
        terms = weights, *(moment * weights for moment in moments)
        totals = np.array([cv2.GaussianBlur(term, (7, 7), 0).take(cells) for term in terms])
        means = totals[1:] / totals[0]
        variance = means[3] - _compute_dot_products(means[:3], means[:3])
        estimates.append(_LocalColors(means[:3], np.maximum(variance, 0)))
    return estimates[0], estimates[1]


def _stretch_unit_interval(values: Array, tolerance: float) -> Array:
    """Map [tolerance, 1 - tolerance] to [0, 1], and clip."""
    return np.asarray(((values - tolerance) / (1 - 2 * tolerance)).clip(0, 1))


def _compute_dot_products(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", first, second))
