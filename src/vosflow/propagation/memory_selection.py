"""The state that a chunk starts from, in both the detections and the masks stage."""

from collections.abc import Callable, Iterable, MutableMapping
from dataclasses import replace

import numpy as np

from vosflow.propagation.chunks import PropagationChunk
from vosflow.structures import rle
from vosflow.structures.detection import (
    VISIBLE_SCORE,
    Detection,
    detections_to_table,
    table_to_detections,
)
from vosflow.structures.schemas import Detections, PromptMasks
from vosflow.structures.types import Array, Mask, Shape

type ChunkResults = MutableMapping[str, Detections]

RESTORED_FRAME_COUNT = 2


def get_previous_results(
    chunk: PropagationChunk, get_result: Callable[[PropagationChunk], Detections]
) -> list[Detections]:
    """Returns the results of the chunks that lead from the prompt to `chunk`, in that order."""
    tables = []
    while chunk.previous is not None:
        chunk = chunk.previous
        tables.append(get_result(chunk))
    return tables[::-1]


def select_memory_frames(
    history: Iterable[Detections], chunk: PropagationChunk, frame: int, shots: Array, shape: Shape
) -> list[tuple[int, Mask]]:
    """Returns the last visible keyframes of `history` in the shot of `frame`, else in the prompt's.

    A mask in any other shot may be a distractor, so it stays out of memory.
    """
    rows = Detections.concatenate(history)
    rows = rows[np.sort(np.unique(rows.frame, return_index=True)[1])]
    rows = rows[(rows.score > VISIBLE_SCORE) & ~rows.interpolated & (rows.mask != "")]
    shot = shots[frame] if shots[frame] in shots[rows.frame] else shots[chunk.prompt_frame]
    rows = rows[shots[rows.frame] == shot][-RESTORED_FRAME_COUNT:]
    masks = (rle.decode(mask, shape) for mask in rows.mask)
    return list(zip(rows.frame.tolist(), masks, strict=True))


def get_initial_detection(
    chunk: PropagationChunk, previous_results: list[Detections], shape: Shape
) -> Detections:
    """Returns the best candidate on `chunk.start`, if there is one."""
    if previous_results:
        return previous_results[-1][previous_results[-1].frame == chunk.start][:1]
    prompt = PromptMasks(
        *map(np.array, ([chunk.object], [chunk.prompt_frame], [chunk.prompt_mask]))
    )
    return prompts_to_detections(prompt, shape)


def get_visible_detection(candidates: list[Detection]) -> Detection | None:
    return candidates[0] if candidates and candidates[0].is_visible else None


def decode_visible_detection(candidates: Detections, shape: Shape) -> Detection | None:
    return get_visible_detection(table_to_detections(candidates[:1], shape))


def build_chunk_table(chunk: PropagationChunk, tables: Iterable[Detections]) -> Detections:
    table = Detections.concatenate(tables)
    return replace(table, prompt_frame=np.full(len(table), chunk.prompt_frame))


def prompts_to_detections(prompts: PromptMasks, shape: Shape) -> Detections:
    return Detections.concatenate(
        detections_to_table(
            [Detection.from_mask(rle.decode(mask, shape), 1, 1)], object_id, frame, given=True
        )
        for object_id, frame, mask in zip(prompts.object, prompts.frame, prompts.mask, strict=True)
    )
