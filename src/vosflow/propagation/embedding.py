"""Computes one video's ReID embeddings from its masks."""

from collections.abc import MutableMapping, Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from vosflow.backends.protocols import ReidEmbedder
from vosflow.data.video_reader import VideoReader
from vosflow.propagation.chunks import CHUNK_LENGTH
from vosflow.structures import rle
from vosflow.structures.schemas import Detections, Embeddings
from vosflow.structures.table import group_rows
from vosflow.structures.types import Array, Image
from vosflow.utils.concurrency import prefetch_items
from vosflow.utils.hashing import hash_values
from vosflow.utils.progress import advance_progress
from vosflow.utils.scheduler import map_concurrently, resolve_value


class MaskChunk(NamedTuple):
    """One object's consecutive rows in one block of frames."""

    object: int
    block: int
    rows: Array
    key: str


def split_mask_chunks(masks: Detections) -> list[MaskChunk]:
    group_keys = np.column_stack([masks.object, masks.frame // CHUNK_LENGTH, masks.given])
    boundaries = np.flatnonzero(np.diff(group_keys, axis=0).any(axis=1)) + 1
    content = masks.frame, masks.mask, masks.interpolated
    return [
        MaskChunk(
            object_id, block, rows, hash_values([column[rows].tolist() for column in content])
        )
        for rows in np.split(np.arange(len(masks)), boundaries)
        for object_id, block, _ in group_keys[rows[:1]]
    ]


async def compute_embeddings(
    video: VideoReader,
    masks: Detections,
    chunks: Sequence[MaskChunk],
    embedder: ReidEmbedder,
    results: MutableMapping[str, Embeddings],
    stream_count: int = 1,
) -> None:
    """Adds each chunk's embeddings to `results`, working on `stream_count` frames at once."""

    async def embed_rows(image: Image, rows: Array) -> dict[int, Array]:
        decoded = [rle.decode(mask, video.shape) for mask in masks.mask[rows]]
        return dict(zip(rows, await resolve_value(embedder.embed(image, decoded)), strict=True))

    for indices in group_rows(np.array([chunk.block for chunk in chunks])).values():
        block_chunks = [chunks[index] for index in indices]
        sources = [_find_source_rows(masks, chunk.rows) for chunk in block_chunks]
        # Each call has one object's masks, so that its embeddings do not depend on other objects.
        calls: dict[int, list[Array]] = {}
        for rows in map(np.unique, sources):
            for frame, members in group_rows(masks.frame[rows]).items():
                calls.setdefault(frame, []).append(rows[members])
        frames, embeddings = sorted(calls), {}
        with prefetch_items(zip(frames, video.read(frames), strict=True), stream_count) as images:
            for group in batched(images, stream_count):
                jobs = [
                    partial(embed_rows, image, rows)
                    for frame, image in group
                    for rows in calls[frame]
                ]
                for embedded in await map_concurrently(lambda job: job(), jobs):
                    embeddings.update(embedded)
        for chunk, rows in zip(block_chunks, sources, strict=True):
            advance_progress(len(np.unique(masks.frame[chunk.rows])))
            results[chunk.key] = Embeddings(np.array([embeddings[row] for row in rows]))


def _find_source_rows(masks: Detections, rows: Array) -> Array:
    """Returns the row whose embedding each row takes: the next keyframe's, if it is interpolated."""
    sources = rows.copy()
    for index in reversed(range(len(rows) - 1)):
        row, next_row = rows[index : index + 2]
        if masks.interpolated[row] and abs(masks.frame[next_row] - masks.frame[row]) == 1:
            sources[index] = sources[index + 1]
    return sources
