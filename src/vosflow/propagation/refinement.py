"""Computes one video's masks from its detections."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import batched

from vosflow.backends.protocols import MaskRefiner, Segmenter
from vosflow.config.masks import MaskSettings
from vosflow.data.video_reader import VideoReader
from vosflow.propagation.chunk_refiner import ChunkRefiner
from vosflow.propagation.chunks import PropagationChunk, group_by_order
from vosflow.propagation.frame_cache import Segment, open_segments
from vosflow.propagation.memory_selection import ChunkResults, get_previous_results
from vosflow.structures import rle
from vosflow.structures.schemas import Detections
from vosflow.structures.table import group_rows
from vosflow.structures.types import Array
from vosflow.utils.hashing import hash_values
from vosflow.utils.scheduler import map_concurrently, resolve_value

type PromptKey = tuple[int, int, str]  # object, frame and RLE mask


@dataclass(frozen=True)
class ChunkDetections:
    table: Detections
    key: str  # the cache key of the refined chunk


def split_detections(
    chunks: Sequence[PropagationChunk], detections: Detections
) -> dict[PropagationChunk, ChunkDetections]:
    """Returns each chunk's rows. Its key hashes them, and those of the chunks that it continues."""
    rows = group_rows(detections.object, detections.prompt_frame, detections.frame)
    inputs: dict[PropagationChunk, ChunkDetections] = {}
    for chunk in chunks:
        # A row with no recorded prompt frame belongs to any chunk that covers its frame.
        frame_rows = (
            rows.get((chunk.object, prompt_frame, frame), ())
            for frame in chunk.frames
            for prompt_frame in (chunk.prompt_frame, -1)
        )
        table = detections[[row for group in frame_rows for row in group]]
        content = [column.tolist() for column in table.columns().values()]
        key = hash_values(chunk.key, chunk.previous and inputs[chunk.previous].key, content)
        inputs[chunk] = ChunkDetections(table, key)
    return inputs


@dataclass(frozen=True)
class VideoRefinement:
    """A chunk depends on detections only, so all chunks of a video can be refined at once."""

    video: VideoReader
    inputs: Mapping[PropagationChunk, ChunkDetections]
    shots: Array
    settings: MaskSettings
    segmenter: Segmenter
    results: ChunkResults

    async def run(self, stream_count: int = 1, max_refiner_count: int = 1) -> None:
        """Adds the chunks that `results` lacks.

        Up to `max_refiner_count` fine-tuned refiners exist at once, and share each decoded frame.
        """
        pending = [chunk for chunk, item in self.inputs.items() if item.key not in self.results]
        for prompts in batched(sorted(set(map(_get_prompt_key, pending))), max_refiner_count):
            created = await map_concurrently(self._create_refiner, prompts)
            refiners = dict(zip(prompts, created, strict=True))
            groups = group_by_order(
                chunk for chunk in pending if _get_prompt_key(chunk) in refiners
            )
            lookahead = stream_count // (len(groups) * len(prompts))
            group_limit = -(-stream_count // len(prompts))
            await map_concurrently(
                partial(self._refine_group, refiners, lookahead), groups, group_limit
            )

    async def _create_refiner(self, prompt: PromptKey) -> MaskRefiner:
        _, frame, mask = prompt
        image, prompt_mask = self.video.read_frame(frame), rle.decode(mask, self.video.shape)
        seed = int(hash_values(mask), 16) % 2**31
        return await resolve_value(self.segmenter.create_refiner(image, prompt_mask, seed))

    async def _refine_group(
        self, refiners: dict[PromptKey, MaskRefiner], lookahead: int, chunks: list[PropagationChunk]
    ) -> None:
        """Refines chunks of one order in one pass over their frames."""
        members = [
            ChunkRefiner(
                chunk,
                self.inputs[chunk].table,
                get_previous_results(chunk, lambda previous: self.inputs[previous].table),
                copy(refiners[_get_prompt_key(chunk)]),
                self.video,
                self.shots,
                self.settings.fill_iou,
            )
            for chunk in chunks
        ]
        visited = {
            frame for member in members for frame in (member.chunk.start, *member.detections)
        }
        order = sorted(visited, reverse=chunks[0].frames.step < 0)
        keyframes = set().union(*(member.keyframes for member in members))

        def prefetch(segment: Segment) -> None:
            for member in members:
                member.prefetch_segment(segment)

        with open_segments(self.video, order, keyframes, lookahead, prefetch) as segments:
            for segment in segments:
                await map_concurrently(
                    partial(ChunkRefiner.refine_segment, segment=segment), members
                )
        for member in members:
            self.results[self.inputs[member.chunk].key] = await member.build_result()


def _get_prompt_key(chunk: PropagationChunk) -> PromptKey:
    return chunk.object, chunk.prompt_frame, chunk.prompt_mask
