"""One track's memory: immutable entries whose tensors stay on the device."""

from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor

from vosflow.models.acceleration.padding import RowSelection
from vosflow.models.sam2.token_merging import TokenSelection
from vosflow.structures import box_ops
from vosflow.structures.types import Array

# The rows of the temporal encoding: recent frames by age, the prompt frame, then pointers by age.
PROMPT_TIME_INDEX, POINTER_TIME_INDEX, MAX_POINTER_COUNT = 6, 7, 16
TOKENS_PER_POINTER = 4
# All tokens this near the mask's boundary are retained; elsewhere one in four, weighted by four.
# With fewer, the detector more often reports a distractor after the object has vanished.
DENSE_MARGIN_TOKENS = 3


class MemoryEntry(NamedTuple):
    values: Tensor  # (rows, 64): the memory encoder's output
    retained_rows: Array  # (tokens,): indices into `values`
    geometry: Array  # (tokens, 5)
    pointer: RowSelection  # the object pointer, as 4 rows of 64 channels


class MemoryBank(NamedTuple):
    prompt: MemoryEntry
    frame_count: int  # recent entries whose spatial tokens are attended; older ones give a pointer
    recent: tuple[MemoryEntry, ...] = ()  # newest first

    def add_entry(self, entry: MemoryEntry) -> "MemoryBank":
        return self._replace(recent=(entry, *self.recent)[: MAX_POINTER_COUNT - 1])

    def clear_recent(self) -> "MemoryBank":
        return self._replace(recent=())

    def select_tokens(self) -> tuple[list[RowSelection], Array]:
        """Returns the rows to attend to, and their (tokens, 6) geometry and time index."""
        frames = [self.prompt, *self.recent[: self.frame_count]]
        pointers = [entry.pointer for entry in (*self.recent, self.prompt)]
        pointer_geometry = np.tile([0, 0, 1, 1, 0], (TOKENS_PER_POINTER * len(pointers), 1))
        geometry = np.concatenate([*(entry.geometry for entry in frames), pointer_geometry])
        time_indices = [
            PROMPT_TIME_INDEX,
            *range(len(frames) - 1),
            *range(POINTER_TIME_INDEX, POINTER_TIME_INDEX + len(pointers)),
        ]
        rows = [(entry.values, entry.retained_rows) for entry in frames] + pointers
        token_times = np.repeat(time_indices, [len(indices) for _, indices in rows])
        return rows, np.column_stack([geometry, token_times]).astype(np.float32)


def select_memory_tokens(logits: Array, selection: TokenSelection) -> TokenSelection:
    """Subsamples a dense `selection` away from the boundary of the mask in `logits`."""
    coverage = box_ops.resize_image(logits > 0, selection.sources.shape)
    kernel = np.ones((2 * DENSE_MARGIN_TOKENS + 1,) * 2, np.uint8)
    return selection.subsample_tokens(cv2.morphologyEx(coverage, cv2.MORPH_GRADIENT, kernel) > 0)
