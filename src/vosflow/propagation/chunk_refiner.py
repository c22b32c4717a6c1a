"""Refines one object's keyframes in one chunk, and fills in the frames between them."""

from collections import deque
from copy import copy
from dataclasses import replace

from vosflow.backends.protocols import MaskRefiner, SupportsPrefetch
from vosflow.data.video_reader import VideoReader
from vosflow.propagation.chunks import PropagationChunk
from vosflow.propagation.frame_cache import Segment
from vosflow.propagation.mask_interpolation import get_midpoint_index, interpolate_mask
from vosflow.propagation.memory_selection import (
    build_chunk_table,
    decode_visible_detection,
    get_initial_detection,
    get_visible_detection,
    select_memory_frames,
)
from vosflow.structures import box_ops
from vosflow.structures.detection import Detection, detections_to_table, table_to_detections
from vosflow.structures.schemas import Detections
from vosflow.structures.table import group_rows
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Array, Image
from vosflow.utils.progress import advance_progress
from vosflow.utils.scheduler import Task, resolve_value, spawn_task

# Gaps are filled while later keyframes are refined. Each one holds its frames until it is done.
MAX_PENDING_GAPS = 2


class ChunkRefiner:
    def __init__(
        self,
        chunk: PropagationChunk,
        detections: Detections,
        previous_detections: list[Detections],
        refiner: MaskRefiner,
        video: VideoReader,
        shots: Array,
        fill_iou: float,
    ) -> None:
        self.chunk, self.refiner, self.video = chunk, refiner, video
        self.shots, self.fill_iou = shots, fill_iou
        self.detections = {
            frame: detections[rows] for frame, rows in group_rows(detections.frame).items()
        }
        self.keyframes = {
            frame
            for frame, table in self.detections.items()
            if not table.interpolated[0] or frame + chunk.frames.step not in self.detections
        }
        self._history = previous_detections
        self._initial = get_initial_detection(chunk, previous_detections, video.shape)
        self._keyframe_results: list[Detections] = []
        self._results: dict[int, Detections] = {}
        self._decoded: dict[int, list[Detection]] = {}
        self._gap_tasks: deque[Task[None]] = deque()
        self._gap_images: Segment = {}  # from the last keyframe on
        self._last_best: Detection | None = None
        self._shot: int | None = None

    def prefetch_segment(self, segment: Segment) -> None:
        frame = next(reversed(segment))
        if frame in self.keyframes:
            self._decoded[frame] = table_to_detections(self.detections[frame], self.video.shape)
            if isinstance(self.refiner, SupportsPrefetch):
                self.refiner.prefetch(segment[frame], self._decoded[frame])

    async def refine_segment(self, segment: Segment) -> None:
        """Only the last frame of `segment` can be a keyframe that has not been refined."""
        start, frame = self.chunk.start, next(reversed(segment))
        self._gap_images |= {
            index: image
            for index, image in segment.items()
            if index == start or index in self.detections
        }
        if frame not in self.keyframes:
            return
        images, self._gap_images = self._gap_images, {frame: segment[frame]}
        previous_frame, first_frame, *_ = images
        if self._shot != self.shots[first_frame]:
            await self._restore_memory(first_frame)
        if previous_frame == start and first_frame != frame:
            self._last_best = await self._refine_start(images)
        refined = await resolve_value(self.refiner.refine(images[frame], self._decoded.pop(frame)))
        self._keyframe_results.append(self._store_result(frame, refined))
        first, self._last_best = self._last_best, get_visible_detection(refined)
        if first_frame != frame:
            step = self.chunk.frames.step
            path = range(first_frame - step, frame + step, step)
            fill = self._fill_gap(copy(self.refiner), path, first, self._last_best, images)
            self._gap_tasks.append(spawn_task(fill))
            if len(self._gap_tasks) > MAX_PENDING_GAPS:
                await self._gap_tasks.popleft()

    async def build_result(self) -> Detections:
        for task in self._gap_tasks:
            await task
        frames = (frame for frame in self.chunk.frames if frame in self._results)
        return build_chunk_table(self.chunk, map(self._results.__getitem__, frames))

    async def _restore_memory(self, frame: int) -> None:
        self._shot, history = self.shots[frame], [*self._history, *self._keyframe_results]
        selected = select_memory_frames(history, self.chunk, frame, self.shots, self.video.shape)
        observations = [(self.video.read_frame(index), mask) for index, mask in selected]
        await resolve_value(self.refiner.reset_memory(observations))

    async def _refine_start(self, images: Segment) -> Detection | None:
        """Returns the mask that the chunk's first gap starts from."""
        initial = decode_visible_detection(self._initial, self.video.shape)
        if initial is None or self.chunk.previous is None:
            return initial
        refined = copy(self.refiner).refine(images[self.chunk.start], [initial])
        return get_visible_detection(await resolve_value(refined))

    async def _fill_gap(
        self,
        refiner: MaskRefiner,
        path: range,
        first: Detection | None,
        last: Detection | None,
        images: Segment,
    ) -> None:
        """Computes the midpoint of `path` from its two ends, then each half likewise."""
        if len(path) <= 2:
            return
        index, shape = get_midpoint_index(path), self.video.shape
        frame, is_final = path[index], False
        [prior] = table_to_detections(self.detections[frame][:1], shape)
        if first and last and path[0] in images:
            first_mask, last_mask = first.get_region(shape), last.get_region(shape)
            midpoint = interpolate_mask(path, first_mask, last_mask, images.__getitem__)
            if midpoint.mask.any():
                is_final = midpoint.agreement > self.fill_iou
                trust = min(midpoint.iou / THRESHOLDS.min_agreement, 1)
                score, quality = min(first.score, last.score), min(first.quality, last.quality)
                detection = Detection.from_mask(midpoint.mask, score, quality * trust, True)
                if not is_final and trust < 1 and prior.is_visible:
                    detection = replace(
                        detection, box=box_ops.merge_boxes(detection.box, prior.box)
                    )
                prior = detection
        refined = [prior]
        if not prior.is_visible:
            # The detector missed the object. Where the refiner found it, bisect for its range.
            if (end := first or last) is None:
                return
            refined = await self._confirm_mask(refiner, images[frame], end, prior.score)
        elif not is_final:
            refined = await resolve_value(refiner.refine(images[frame], [prior]))
        self._store_result(frame, refined)
        best = get_visible_detection(refined)
        second_half = None
        if len(path) - index > 2:
            second_half = spawn_task(self._fill_gap(refiner, path[index:], best, last, images))
        await self._fill_gap(refiner, path[: index + 1], first, best, images)
        if second_half:
            await second_half

    async def _confirm_mask(
        self, refiner: MaskRefiner, image: Image, nearby: Detection, score: float
    ) -> list[Detection]:
        """Returns the object on `image`, if `refiner` confirms it at the mask of a `nearby` frame."""
        prior = replace(nearby, score=score, quality=0, interpolated=True)
        refined = await resolve_value(refiner.refine(image, [prior]))
        return [detection for detection in refined if detection.is_visible]

    def _store_result(self, frame: int, refined: list[Detection]) -> Detections:
        table = self._results[frame] = detections_to_table(refined, self.chunk.object, frame)
        advance_progress()
        return table
