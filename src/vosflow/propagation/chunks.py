"""Divides the tracking of a video into chunks: the units that are cached, resumed and reused.

Each prompt is tracked outward over a range of frames, which is split at fixed frames.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from vosflow.structures.schemas import FrameStatistics, PromptMasks
from vosflow.structures.table import group_rows
from vosflow.utils.hashing import hash_values

CHUNK_LENGTH = 100


@dataclass(frozen=True, eq=False)
class PropagationChunk:
    object: int
    prompt_frame: int
    prompt_mask: str  # RLE
    frames: range  # leads away from `prompt_frame`
    key: str
    previous: "PropagationChunk | None"
    is_correction: bool = False

    @property
    def start(self) -> int:
        """The frame just before `frames`: the prompt's, or the previous chunk's last."""
        return self.frames[0] - self.frames.step

    @property
    def order(self) -> tuple[int, int, int]:
        """Chunks of equal order have one direction and block, and follow those they continue.

        They share a cache key, so each frame's corrections are kept apart from the other chunks.
        """
        step, correction_frame = self.frames.step, self.prompt_frame if self.is_correction else -1
        return -step, step * (self.frames[0] // CHUNK_LENGTH), correction_frame


def plan_chunks(
    prompts: PromptMasks, frame_count: int, backward: bool, overlap: bool = False
) -> list[PropagationChunk]:
    """Returns all chunks in order. With `backward`, an object's first prompt leads to frame 0.

    Each prompt covers the frames nearer to it than to the object's other prompts. With `overlap`,
    the first also continues to the end of the video, so a correction leaves its chunks unchanged,
    and each correction continues to the next one.
    """
    chunks = []
    for object_id, rows in group_rows(prompts.object).items():
        object_prompts = prompts[rows[np.argsort(prompts.frame[rows])]]
        frames = object_prompts.frame.tolist()
        midpoints = [(first + second) // 2 + 1 for first, second in pairwise(frames)]
        starts, stops = [0 if backward else frames[0], *midpoints], [*midpoints, frame_count]
        if overlap:
            stops = [frame_count, *(frame + 1 for frame in frames[2:]), frame_count]
        for index, (frame, mask) in enumerate(zip(frames, object_prompts.mask, strict=True)):
            for span in range(frame + 1, stops[index]), range(frame - 1, starts[index] - 1, -1):
                chunks += _split_range(object_id, frame, mask, span, is_correction=index > 0)
    return sorted(chunks, key=lambda chunk: chunk.order)


def _split_range(
    object_id: int, prompt_frame: int, prompt_mask: str, frames: range, is_correction: bool
) -> list[PropagationChunk]:
    chunks: list[PropagationChunk] = []
    for _, block in groupby(frames, lambda frame: frame // CHUNK_LENGTH):
        members = list(block)
        chunk_frames = range(members[0], members[-1] + frames.step, frames.step)
        key = hash_values(object_id, prompt_frame, prompt_mask, chunk_frames)
        previous = chunks[-1] if chunks else None
        chunks.append(
            PropagationChunk(
                object_id, prompt_frame, prompt_mask, chunk_frames, key, previous, is_correction
            )
        )
    return chunks


def group_by_order(chunks: Iterable[PropagationChunk]) -> list[list[PropagationChunk]]:
    """Returns the groups of chunks that can share one pass over their frames, in order."""
    ordered = sorted(chunks, key=lambda chunk: chunk.order)
    return [list(group) for _, group in groupby(ordered, lambda chunk: chunk.order)]


def select_keyframes(motion: FrameStatistics, max_step: int, max_change: float) -> set[int]:
    """Returns the frames to detect on: more where the flow residual is high, and around cuts."""
    keyframes, last_keyframe, total_change = {0}, 0, 0.0
    for frame in range(1, len(motion)):
        total_change = np.hypot(total_change, motion.change[frame])
        next_frame = min(frame + 1, len(motion) - 1)
        is_at_cut = motion.shot[frame - 1] != motion.shot[next_frame]
        exceeds_change = np.hypot(total_change, motion.change[next_frame]) > max_change
        if is_at_cut or exceeds_change or frame - last_keyframe >= max_step:
            keyframes.add(frame)
            last_keyframe, total_change = frame, 0.0
    return keyframes
