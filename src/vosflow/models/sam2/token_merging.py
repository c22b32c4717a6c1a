"""Host-side index tables that turn an image, or a window of it, into a list of tokens.

Hiera's first stages never attend outside a 32-pixel cell, and its later ones are attention, so
whole cells can be merged: in each 2×2 block, one cell represents all that are inactive, and
attention weights it by their number. The networks see only lists, so the size and aspect ratio of
an image or window are data, and any of them can share a batch.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from vosflow.models.acceleration.padding import MASKED_LOG_WEIGHT
from vosflow.structures import box_ops
from vosflow.structures.types import Array, Box, Mask, Shape

CELL_SIZE, TOKEN_SIZE, LOGIT_SIZE = 32, 16, 4  # in input pixels
LOGITS_PER_TOKEN, LOGITS_PER_CELL = TOKEN_SIZE // LOGIT_SIZE, CELL_SIZE // LOGIT_SIZE  # per axis
# The columns of a token's geometry: x, y, the grid's width and height, and its log weight.
PADDING_GEOMETRY = (0, 0, 1, 1, MASKED_LOG_WEIGHT)


class AttentionWindows(NamedTuple):
    members: Array  # (windows, slots): the cell in each slot, or -1 for the stock model's padding
    log_weights: Array  # (windows, slots)
    window_indices: Array  # (cells,)
    slot_indices: Array  # (cells,)


class TokenSelection(NamedTuple):
    """The tokens that represent a rectangular window of an encoded image."""

    feature_rows: Array  # (tokens,): indices into the feature map
    geometry: Array  # (tokens, 5), float32
    sources: Array  # (height, width): the selected token that represents each one of the window
    window: Box  # in tokens

    def merge_tokens(self, groups: Array) -> "TokenSelection":
        """Keeps the first token of each group, weighted by the group's size. `groups` is like `sources`."""
        _, first_indices, sources, counts = np.unique(groups.ravel(), True, True, True)
        kept = self.sources.ravel()[first_indices]
        geometry = self.geometry[kept]
        geometry[:, -1] = np.log(counts)
        sources = sources.reshape(self.sources.shape)
        return TokenSelection(self.feature_rows[kept], geometry, sources, self.window)

    def subsample_tokens(self, is_dense: Mask) -> "TokenSelection":
        """Merges the tokens outside `is_dense` in each 2×2 block. `is_dense` is like `sources`."""
        y, x = np.indices(is_dense.shape) // 2
        blocks = self.sources.size + y * is_dense.shape[1] + x
        return self.merge_tokens(np.where(is_dense, self.sources, blocks))

    def scatter_logits(self, logits: Array) -> Array:
        """Converts (masks, tokens, 4, 4) to (masks, 4 × height, 4 × width)."""
        blocks = logits.take(self.sources, axis=1).transpose(0, 1, 3, 2, 4)
        return blocks.reshape(len(logits), LOGITS_PER_TOKEN * len(self.sources), -1)

    def gather_logits(self, logits: Array) -> Array:
        """Converts (4 × height, 4 × width) to (tokens, 4, 4)."""
        x, y = (self.geometry[:, :2] - self.window[:2]).astype(int).T
        return logits.reshape(len(self.sources), LOGITS_PER_TOKEN, -1, LOGITS_PER_TOKEN)[y, :, x]


class SparseTokenLayout:
    """The cells of an image that are computed: the active ones, and one for each merged group."""

    def __init__(self, active_cells: Mask) -> None:
        self.active_cells = active_cells
        rows, columns = np.indices(active_cells.shape).reshape(2, -1)
        blocks = rows // 2 * active_cells.shape[1] + columns // 2
        groups = np.where(active_cells.ravel(), np.arange(len(rows)), len(rows) + blocks)
        _, computed, sources, self.weights = np.unique(groups, True, True, True)
        self.rows, self.columns = rows[computed], columns[computed]
        self.log_weights = np.log(self.weights, dtype=np.float32)
        self._cell_sources = sources.reshape(active_cells.shape)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def token_grid(self) -> Shape:
        return 2 * self.active_cells.shape[0], 2 * self.active_cells.shape[1]

    @property
    def full_window(self) -> Box:
        return np.array([0, 0, *self.token_grid[::-1]])

    @cached_property
    def token_sources(self) -> Array:
        """The feature row of each token of the grid. A cell has four consecutive rows."""
        offsets = np.tile([[0, 1], [2, 3]], self.active_cells.shape)
        return 4 * self._cell_sources.repeat(2, 0).repeat(2, 1) + offsets

    @cached_property
    def active_logits(self) -> Mask:
        """The logits that come from their own pixels, not from a merged cell's."""
        return self.active_cells.repeat(LOGITS_PER_CELL, 0).repeat(LOGITS_PER_CELL, 1)

    def select_window(self, window: Box) -> TokenSelection:
        """Selects every token in `window`, whose unit is tokens."""
        slices = box_ops.box_to_slices(window)
        y, x = np.mgrid[slices]
        columns = np.broadcast_arrays(x.ravel(), y.ravel(), *self.token_grid[::-1], 0)
        geometry = np.stack(columns, axis=1, dtype=np.float32)
        sources = np.arange(x.size).reshape(x.shape)
        return TokenSelection(self.token_sources[slices].ravel(), geometry, sources, window)

    def select_computed(self, window: Box | None = None) -> TokenSelection:
        """Selects each distinct feature row in `window`, weighted by the tokens that it represents."""
        dense = self.select_window(self.full_window if window is None else window)
        return dense.merge_tokens(dense.feature_rows.reshape(dense.sources.shape))

    def partition_windows(self, span: int) -> AttentionWindows:
        """Groups cells in windows `span` cells wide. Those at the far edges are padded to that."""
        heights, widths = (
            np.minimum(length - np.arange(0, length, span), span)
            for length in self.active_cells.shape
        )
        window_indices = self.rows // span * len(widths) + self.columns // span
        sizes = np.bincount(window_indices, minlength=len(heights) * len(widths))
        order = np.argsort(window_indices, kind="stable")
        slot_indices = np.empty_like(window_indices)
        slot_indices[order] = np.arange(len(self)) - np.repeat(sizes.cumsum() - sizes, sizes)
        padding_counts = span**2 - np.outer(heights, widths).ravel()
        padded = padding_counts > 0
        members = np.full((len(sizes), (sizes + padded).max()), -1)
        members[window_indices, slot_indices] = np.arange(len(self))
        log_weights = np.full(members.shape, MASKED_LOG_WEIGHT, np.float32)
        log_weights[padded, -1] = np.log(padding_counts[padded])
        log_weights[window_indices, slot_indices] = self.log_weights
        return AttentionWindows(members, log_weights, window_indices, slot_indices)
