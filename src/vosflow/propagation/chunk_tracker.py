"""Tracks one object through one chunk, from keyframe to keyframe."""

from collections import deque
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from vosflow.backends.protocols import ObjectTracker, SupportsExclusion
from vosflow.config.detections import DetectionSettings
from vosflow.propagation.chunks import PropagationChunk
from vosflow.propagation.frame_cache import FrameCache
from vosflow.propagation.mask_interpolation import get_midpoint_index, interpolate_mask
from vosflow.propagation.mask_warping import propagate_box
from vosflow.propagation.memory_selection import (
    build_chunk_table,
    decode_visible_detection,
    get_initial_detection,
    get_visible_detection,
    select_memory_frames,
)
from vosflow.structures import box_ops, rle
from vosflow.structures.detection import Detection, detections_to_table
from vosflow.structures.mask_ops import REFERENCE_SIZE, normalize_iou_by_thickness
from vosflow.structures.schemas import Detections
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Box, Mask
from vosflow.utils.progress import advance_progress
from vosflow.utils.scheduler import resolve_value


class ChunkTracker:
    tracker: ObjectTracker
    _tracker_before_step: ObjectTracker

    def __init__(
        self,
        chunk: PropagationChunk,
        previous_results: list[Detections],
        frames: FrameCache,
        settings: DetectionSettings,
    ) -> None:
        self.chunk, self.previous_results = chunk, previous_results
        self.frames, self.settings, self.shape = frames, settings, frames.video.shape
        self.frame = chunk.start
        # By keyframe. Masks are kept as RLE, since dozens of objects may be tracked at once.
        self.results = {chunk.start: get_initial_detection(chunk, previous_results, self.shape)}
        self._recent_features: deque[tuple[int, Any]] = deque(maxlen=settings.look_back)

    async def initialize(self) -> None:
        features = await self.frames.get_features(self.chunk.prompt_frame)
        prompt_mask = rle.decode(self.chunk.prompt_mask, self.shape)
        self.tracker = await resolve_value(
            self.frames.detector.create_tracker(features, prompt_mask)
        )
        await self._restore_memory(self.frame)

    def get_best(self, frame: int) -> Detection | None:
        return decode_visible_detection(self.results[frame], self.shape)

    async def predict_region(self, frame: int) -> Detection | None:
        """Returns the last detection, with the box that it is expected to stay in until `frame`."""
        previous = self.get_best(self.frame)
        if previous is None or self.frames.shots[frame] != self.frames.shots[self.frame]:
            return None
        predicted_box = self._predict_box(previous, _get_path(self.frame, frame))
        return replace(previous, box=box_ops.merge_boxes(previous.box, predicted_box), mask=None)

    async def step_to(self, frame: int) -> None:
        """Tracks to `frame`. If the frames between cannot be interpolated, bisects the step."""
        path, previous = _get_path(self.frame, frame), self.get_best(self.frame)
        if self.frames.shots[frame] != self.frames.shots[self.frame]:
            await self._restore_memory(frame)
            self._recent_features.clear()
            previous = None
        predicted_box = None if previous is None else self._predict_box(previous, path)
        snapshot = copy(self.tracker)
        features = await self.frames.get_features(frame)
        candidates = await resolve_value(self.tracker.detect(features, predicted_box))
        best = get_visible_detection(candidates)
        if len(path) > 2 and not self._can_interpolate(path, previous, predicted_box, best):
            self.tracker = snapshot
            await self.step_to(path[get_midpoint_index(path)])
            await self.step_to(frame)
            return
        self.frame, self._tracker_before_step = frame, snapshot
        self._store_candidates(frame, candidates)
        if best:
            await self._redetect_backward(frame, features, best)
        self._recent_features.append((frame, features))
        advance_progress(len(path) - 1)

    async def redetect_outside(self, excluded: Mask) -> None:
        """Undoes the last step's memory update, and searches that frame again outside `excluded`."""
        tracker = copy(self._tracker_before_step)
        if not isinstance(tracker, SupportsExclusion):
            return
        self.tracker, features = (
            self._tracker_before_step,
            await self.frames.get_features(self.frame),
        )
        candidates = await resolve_value(tracker.detect_outside(features, excluded))
        if get_visible_detection(candidates):
            self.tracker = tracker
            self._store_candidates(self.frame, candidates)

    def build_result(self) -> Detections:
        """Returns the keyframes' candidates, and a box for each frame between two of them."""
        tables = []
        for (first, first_rows), (last, last_rows) in pairwise(self.results.items()):
            if abs(last - first) > 1:
                tables.append(_interpolate_boxes(first_rows[:1], last_rows[:1]))
            tables.append(last_rows)
        return build_chunk_table(self.chunk, tables)

    async def _redetect_backward(self, frame: int, features: Any, confident: Detection) -> None:
        """Detects again on recent, much less confident keyframes, with only `confident` in memory."""
        for previous_frame, previous_features in reversed(self._recent_features):
            previous = self.get_best(previous_frame)
            if previous is None or previous.quality >= THRESHOLDS.confident_iou * confident.quality:
                return
            tracker = copy(self.tracker)
            await resolve_value(
                tracker.reset_memory([(features, confident.get_region(self.shape))])
            )
            predicted_box = self._predict_box(confident, _get_path(frame, previous_frame))
            candidates = await resolve_value(tracker.detect(previous_features, predicted_box))
            best = get_visible_detection(candidates)
            if best is None or best.quality <= previous.quality:
                return
            self._store_candidates(previous_frame, candidates)
            frame, features, confident = previous_frame, previous_features, best

    async def _restore_memory(self, frame: int) -> None:
        history = [*self.previous_results, *list(self.results.values())[1:]]
        selected = select_memory_frames(history, self.chunk, frame, self.frames.shots, self.shape)
        observations = [(await self.frames.get_features(index), mask) for index, mask in selected]
        await resolve_value(self.tracker.reset_memory(observations))

    def _store_candidates(self, frame: int, candidates: list[Detection]) -> None:
        self.results[frame] = detections_to_table(candidates, self.chunk.object, frame)

    def _predict_box(self, detection: Detection, path: range) -> Box:
        fields = [self.frames.get_flow_field(*pair) for pair in pairwise(path)]
        box = propagate_box(detection.get_region(self.shape), fields)
        return detection.box if box_ops.is_empty(box) else box

    def _can_interpolate(
        self,
        path: range,
        first: Detection | None,
        predicted_box: Box | None,
        last: Detection | None,
    ) -> bool:
        """Flow cannot tell when an object left or returned, nor how it reached a distant position."""
        if first is None or predicted_box is None or last is None:
            return first is None and last is None
        tolerance = THRESHOLDS.position_tolerance * min(self.shape) / REFERENCE_SIZE
        last_box, *expected_boxes = (
            box_ops.expand_box(box, tolerance, self.shape)
            for box in (last.box, first.box, predicted_box)
        )
        if (
            max(box_ops.compute_iou(last_box, box) for box in expected_boxes)
            <= THRESHOLDS.min_overlap
        ):
            return False
        # The segmenter handles a single frame between two keyframes at a lower cost.
        if len(path) == 3 or not self.settings.min_agreement:
            return True
        first_mask, last_mask = first.get_region(self.shape), last.get_region(self.shape)
        midpoint = interpolate_mask(path, first_mask, last_mask, self.frames.get_image)
        # If the object is elsewhere at the midpoint, flow shrinks both masks, and they still agree.
        min_area = min(np.count_nonzero(first_mask), np.count_nonzero(last_mask))
        if np.count_nonzero(midpoint.mask) < THRESHOLDS.min_agreement * min_area:
            return False
        return normalize_iou_by_thickness(midpoint.iou, last_mask) >= self.settings.min_agreement


def _get_path(first: int, last: int) -> range:
    step = 1 if last > first else -1
    return range(first, last + step, step)


def _interpolate_boxes(first: Detections, last: Detections) -> Detections:
    """Returns a row without a mask for each frame between two single-row tables.

    An end need not be visible: the masks stage may yet confirm it.
    """
    ends = Detections.concatenate([first, last])
    if np.count_nonzero(ends.score >= THRESHOLDS.absent_score) < 2:
        return Detections.from_rows([])
    path = _get_path(*ends.frame.tolist())
    common = {"object": ends.object[0], "score": ends.score.min(), "quality": ends.quality.min()}
    boxes = np.linspace(ends.box[0], ends.box[1], len(path))
    return Detections.from_rows(
        common | {"frame": frame, "box": box, "mask": "", "given": False, "interpolated": True}
        for frame, box in zip(path[1:-1], boxes[1:-1], strict=True)
    )
