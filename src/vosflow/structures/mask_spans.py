"""RLE masks as vertical spans of pixels, so that cost follows their outlines and not the frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from vosflow.structures import box_ops
from vosflow.structures.types import Array, Box, Shape

# A character of a compressed RLE, less 48, holds five bits of a little-endian integer and a
# continuation bit (32). The last character of an integer is signed.
_CONTINUATION_CHARACTER = 48 + 32
_DIGITS = np.array([0] * 48 + [*range(16), *range(-16, 0), *range(32)])


@dataclass(frozen=True)
class MaskRegion:
    """A mask that is zero outside `box`: integer left, top, right and bottom in the frame."""

    box: Box
    pixels: Array  # uint8 zeros and ones, of the box's (height, width)

    @classmethod
    def from_box(cls, box: Box) -> Self:
        return cls(box, np.ones(box_ops.get_size(box)[::-1], np.uint8))

    @property
    def slices(self) -> tuple[slice, slice]:
        return box_ops.box_to_slices(self.box)

    def get_slices_in(self, outer_box: Box) -> tuple[slice, slice]:
        """Return the region's rows and columns in a crop of `outer_box`, which contains it."""
        return box_ops.box_to_slices(self.box - outer_box[[0, 1, 0, 1]])


@dataclass(frozen=True)
class MaskSpans:
    """The nonempty masks of a batch. Span i covers rows `top[i]` to `bottom[i] - 1` of `column[i]`."""

    mask_indices: Array  # (masks,): each mask's index in the batch
    span_counts: Array  # (masks,)
    column: Array  # (spans,)
    top: Array
    bottom: Array

    @cached_property
    def offsets(self) -> Array:
        """The index of each mask's first span."""
        return np.asarray(self.span_counts.cumsum() - self.span_counts)

    @cached_property
    def boxes(self) -> Array:
        """Integer left, top, right and bottom, of shape (masks, 4)."""
        offsets = self.offsets
        top = np.minimum.reduceat(self.top, offsets)
        bottom = np.maximum.reduceat(self.bottom, offsets)
        right = self.column[offsets + self.span_counts - 1] + 1
        return np.array([self.column[offsets], top, right, bottom]).T

    def compute_box_coordinates(self) -> tuple[Array, Array]:
        """Return each span's column and top, relative to its mask's box."""
        left, top = (self.boxes[:, axis].repeat(self.span_counts) for axis in (0, 1))
        return self.column - left, self.top - top

    def decode_regions(self) -> list[MaskRegion]:
        widths, heights = (self.boxes[:, 2:] - self.boxes[:, :2]).T
        areas = widths * heights
        area_ends = areas.cumsum()
        column, top = self.compute_box_coordinates()
        # All the boxes are decoded at once, one after the other and in column-major order.
        starts = (area_ends - areas).repeat(self.span_counts) + top
        starts += column * heights.repeat(self.span_counts)
        edges = np.zeros(2 * len(starts) + 2, int)
        edges[1:-1:2], edges[2:-1:2] = starts, starts + self.bottom - self.top
        edges[-1] = areas.sum()
        values = np.zeros(len(edges) - 1, np.uint8)
        values[1::2] = 1
        pixels = values.repeat(edges[1:] - edges[:-1])
        return [
            MaskRegion(box, cv2.transpose(pixels[end - area : end].reshape(width, -1)))
            for box, end, area, width in zip(self.boxes, area_ends, areas, widths, strict=True)
        ]


def parse_spans(masks: Sequence[str] | Array, shape: Shape) -> MaskSpans:
    """Parse compressed COCO RLE strings of a frame of `shape` (height, width)."""
    mask_indices, starts, stops = _parse_runs(masks)
    column, top = np.divmod(starts, shape[0])
    bottom = top + stops - starts
    if ((bottom > shape[0]) | (bottom == top)).any():
        # Runs are column-major, so one that reaches the frame's last row may continue at the top.
        counts = -(-bottom // shape[0]) * (bottom > top)
        steps = _enumerate_segments(counts)
        mask_indices, column = mask_indices.repeat(counts), column.repeat(counts) + steps
        top = top.repeat(counts) * (steps == 0)
        bottom = np.minimum(bottom.repeat(counts) - steps * shape[0], shape[0])
    span_counts = np.bincount(mask_indices)
    [nonempty] = span_counts.nonzero()
    return MaskSpans(nonempty, span_counts[nonempty], column, top, bottom)


def _parse_runs(masks: Sequence[str] | Array) -> tuple[Array, Array, Array]:
    """Return the mask index, start and stop of each run of ones, which pycocotools does not expose.

    The integers of an RLE are the lengths of alternating runs of zeros and ones. From the fourth
    on, an integer is the difference from the length two before it.
    """
    characters = np.frombuffer("".join(masks).encode(), np.uint8)
    edges = np.concatenate([[0], (characters < _CONTINUATION_CHARACTER).nonzero()[0] + 1])
    shifts = 5 * _enumerate_segments(edges[1:] - edges[:-1])
    integers = np.add.reduceat(_DIGITS[characters] << shifts, edges[:-1])
    mask_edges = edges.searchsorted(np.array([0, *map(len, masks)]).cumsum())
    run_counts = (mask_edges[1:] - mask_edges[:-1]) // 2
    run_numbers = _enumerate_segments(run_counts)
    first_runs = np.arange(len(run_numbers)) - run_numbers
    zero_indices = mask_edges[:-1].repeat(run_counts) + 2 * run_numbers

    def accumulate_after_first(values: Array) -> Array:
        totals = values.cumsum()
        return np.asarray(totals - totals[first_runs])

    zeros, ones = integers[zero_indices], integers[zero_indices + 1]
    first_stops = (zeros + ones)[first_runs]
    zeros, ones = accumulate_after_first(zeros), accumulate_after_first(ones) + ones[first_runs]
    stops = first_stops + accumulate_after_first(zeros + ones)
    return np.arange(len(masks)).repeat(run_counts), stops - ones, stops


def _enumerate_segments(lengths: Array) -> Array:
    """Concatenate `range(length)` for each of `lengths`."""
    offsets = (lengths.cumsum() - lengths).repeat(lengths)
    return np.asarray(np.arange(len(offsets)) - offsets)
