"""Computes one video's detections from its prompts and optical flow."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Protocol, runtime_checkable

import numpy as np

from vosflow.backends.protocols import ConditionalDetector
from vosflow.config.detections import DetectionSettings
from vosflow.data.sequences import VideoSequence
from vosflow.data.video_reader import VideoReader
from vosflow.propagation.chunk_tracker import ChunkTracker
from vosflow.propagation.chunks import PropagationChunk, group_by_order, select_keyframes
from vosflow.propagation.frame_cache import FrameCache, open_segments
from vosflow.propagation.memory_selection import (
    ChunkResults,
    get_previous_results,
)
from vosflow.structures import rle
from vosflow.structures.detection import VISIBLE_SCORE
from vosflow.structures.schemas import Detections, OpticalFlow
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Shape
from vosflow.utils.hashing import hash_values
from vosflow.utils.scheduler import map_concurrently


@runtime_checkable
class SupportsWholeVideo(Protocol):
    """A backend that tracks all objects itself, without keyframes or cached chunks."""

    def track_objects(
        self, sequence: VideoSequence, chunks: list[PropagationChunk], flow: OpticalFlow
    ) -> Detections:
        """Returns the candidates on the frames of `chunks`."""


def _group_passes(chunks: Collection[PropagationChunk]) -> list[list[PropagationChunk]]:
    """Returns the groups of chunks that share encoded frames and compete for pixels, in order.

    A group has the objects' first prompts, or their second ones, and so on. A correction therefore
    leaves the chunks of earlier prompts unchanged.
    """
    prompts = sorted({(chunk.object, chunk.prompt_frame) for chunk in chunks})
    ranks = {
        prompt: rank
        for _, object_prompts in groupby(prompts, lambda prompt: prompt[0])
        for rank, prompt in enumerate(object_prompts)
    }
    by_rank: dict[int, list[PropagationChunk]] = {}
    for chunk in chunks:
        by_rank.setdefault(ranks[chunk.object, chunk.prompt_frame], []).append(chunk)
    return [group for rank in sorted(by_rank) for group in group_by_order(by_rank[rank])]


def compute_detection_keys(chunks: Sequence[PropagationChunk]) -> dict[PropagationChunk, str]:
    """Returns each chunk's cache key, which covers the chunks that it competes with for pixels."""
    keys: dict[PropagationChunk, str] = {}
    for group in _group_passes(chunks):
        group_key = hash_values(
            [(chunk.key, chunk.previous and keys[chunk.previous]) for chunk in group]
        )
        keys |= {chunk: hash_values(chunk.key, group_key) for chunk in group}
    return keys


async def detect_objects(
    video: VideoReader,
    keys: Mapping[PropagationChunk, str],
    flow: OpticalFlow,
    settings: DetectionSettings,
    detector: ConditionalDetector,
    results: ChunkResults,
    stream_count: int = 1,
) -> None:
    """Adds the chunks that `results` lacks. `stream_count` is this video's share of concurrency."""
    keyframes = select_keyframes(flow.motion, settings.max_step, settings.max_change)
    frames = FrameCache(video, flow, detector, settings.focus_margin)
    for group in _group_passes(keys):
        if all(keys[chunk] in results for chunk in group):
            continue
        histories = [
            get_previous_results(chunk, lambda item: results[keys[item]]) for chunk in group
        ]
        trackers = [
            ChunkTracker(chunk, history, frames, settings)
            for chunk, history in zip(group, histories, strict=True)
        ]
        await _run_trackers(trackers, frames, keyframes, stream_count)
        for tracker in trackers:
            results[keys[tracker.chunk]] = tracker.build_result()
    # The cache is in a reference cycle, so its features would otherwise wait for the collector.
    frames.start_pass(set())


async def _run_trackers(
    trackers: list[ChunkTracker], frames: FrameCache, keyframes: set[int], lookahead: int
) -> None:
    """Advances trackers of one direction together, so that each frame is encoded once."""
    chunks, direction = [tracker.chunk for tracker in trackers], trackers[0].chunk.frames.step
    stops = {chunk: keyframes.intersection(chunk.frames) | {chunk.frames[-1]} for chunk in chunks}
    visited = {frame for chunk in chunks for frame in (chunk.start, *chunk.frames)}
    order, all_stops = sorted(visited, reverse=direction < 0), set().union(*stops.values())
    frames.start_pass({chunk.prompt_frame for chunk in chunks})
    with open_segments(frames.video, order, all_stops, lookahead, frames.add_segment) as segments:
        frames.expected = [tracker.get_best(tracker.frame) for tracker in trackers]
        await map_concurrently(ChunkTracker.initialize, trackers)
        for segment in segments:
            frame = next(reversed(segment))
            active = [tracker for tracker in trackers if frame in stops[tracker.chunk]]
            if frames.margin is not None:
                predict_region = partial(ChunkTracker.predict_region, frame=frame)
                frames.expected = await map_concurrently(predict_region, active)
            await map_concurrently(partial(ChunkTracker.step_to, frame=frame), active)
            await _resolve_collapses(active, frames.video.shape)
            positions = [item.frame for item in trackers if item.frame != item.chunk.frames[-1]]
            frames.evict_frames(direction, (min if direction > 0 else max)([frame, *positions]))


async def _resolve_collapses(trackers: list[ChunkTracker], shape: Shape) -> None:
    """Where two objects have the same mask, the less confident searches the remaining pixels."""
    if len(trackers) < 2:
        return
    best_rows = [tracker.results[tracker.frame][:1] for tracker in trackers]
    trackers = [tracker for tracker, row in zip(trackers, best_rows, strict=True) if len(row)]
    best = Detections.concatenate(best_rows)
    rows = np.flatnonzero((best.score > VISIBLE_SCORE) & (best.mask != ""))
    rows = rows[np.argsort(-(best.score * best.quality)[rows], kind="stable")]
    masks = best.mask[rows]
    is_duplicate = rle.compute_iou(masks, masks, shape) > THRESHOLDS.min_agreement
    is_collapsed = np.tril(is_duplicate, -1).any(1)

    async def redetect_object(index: int) -> None:
        excluded = rle.merge_masks(np.delete(masks, index), shape)
        await trackers[rows[index]].redetect_outside(rle.decode(excluded, shape))

    await map_concurrently(redetect_object, np.flatnonzero(is_collapsed).tolist())
