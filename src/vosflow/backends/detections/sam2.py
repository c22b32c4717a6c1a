"""SAM 2.1's memory attention, in a window around the object's predicted position."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from vosflow.backends.detections.distractor_suppression import find_distractor
from vosflow.backends.detections.encoded_frame import EncodedFrame
from vosflow.config.detections import Sam2DetectorSettings
from vosflow.models.acceleration.padding import MASKED_LOG_WEIGHT, RowSelection
from vosflow.models.runtime import InferenceRuntime
from vosflow.models.sam2.memory_bank import MemoryBank, MemoryEntry
from vosflow.models.sam2.model import Sam2Model, compute_input_shape
from vosflow.models.sam2.token_merging import (
    CELL_SIZE,
    LOGITS_PER_TOKEN,
    TOKEN_SIZE,
    SparseTokenLayout,
)
from vosflow.structures import box_ops
from vosflow.structures.detection import VISIBLE_SCORE, Detection
from vosflow.structures.schemas import LOW_CONFIDENCE
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Array, Box, Image, Mask
from vosflow.utils.scheduler import TaskCache

SUPPRESSED_LOGIT = -10


@dataclass(frozen=True)
class DetectorParameters:
    # The weight of a hypothesis's IoU with the predicted box, beside its predicted IoU.
    motion_weight: float = 0.3
    # The object score that a mask away from the predicted position needs to enter memory. At
    # `confident_score`, a vanished object's tracker stays on a distractor.
    min_jump_score: float = 0.95


PARAMETERS = DetectorParameters()


class WindowPrediction(NamedTuple):
    """The best of the decoder's three multimask hypotheses for a window."""

    window: Box  # in tokens
    object_score: float
    predicted_iou: float
    logits: Array
    pointer: RowSelection
    box: Box  # in tokens


class Sam2Detector:
    thread_safe = True

    def __init__(self, settings: Sam2DetectorSettings, runtime: InferenceRuntime) -> None:
        self.settings, self.model = settings, Sam2Model(settings.model, runtime)

    async def encode(self, image: Image) -> EncodedFrame:
        features = await self.model.encode_image(self._resize_frame(image))
        return EncodedFrame(features, image.shape[:2])

    async def encode_regions(self, image: Image, expected: Sequence[Detection]) -> EncodedFrame:
        """Merges the cells outside the `expected` boxes, unless a full search is likely."""
        resized = self._resize_frame(image)
        grid = resized.shape[0] // CELL_SIZE, resized.shape[1] // CELL_SIZE
        active_cells = np.zeros(grid, bool)
        cells_per_pixel = np.tile(np.divide(grid, image.shape[:2])[::-1], 2)
        for detection in expected:
            active_cells |= box_ops.box_to_mask(detection.box * cells_per_pixel, grid)
        if active_cells.all() or any(item.score < THRESHOLDS.confident_score for item in expected):
            return await self.encode(image)
        features = await self.model.encode_image(resized, SparseTokenLayout(active_cells))
        dense_frames = TaskCache(lambda _: self.encode(image))
        return EncodedFrame(features, image.shape[:2], partial(dense_frames.get_task, 0))

    def _resize_frame(self, image: Image) -> Image:
        return box_ops.resize_image(
            image, compute_input_shape(image.shape[:2], self.settings.side**2)
        )

    async def create_tracker(self, frame: EncodedFrame, prompt_mask: Mask) -> "Sam2ObjectTracker":
        prompt = await _encode_mask(self.model, frame, prompt_mask, frame.full_window)
        area = frame.compute_logit_area(prompt_mask)
        box = box_ops.mask_to_box(prompt_mask) / frame.token_size
        memory = MemoryBank(prompt, self.settings.memories)
        return Sam2ObjectTracker(self.model, self.settings, memory, box, area, (area,))


@dataclass
class Sam2ObjectTracker:
    """Every field is immutable, so a shallow copy is a snapshot."""

    model: Sam2Model
    settings: Sam2DetectorSettings
    memory: MemoryBank
    last_box: Box  # in tokens
    prompt_area: float  # in logits
    recent_areas: tuple[float, ...]  # of the masks in memory

    async def reset_memory(self, observations: Sequence[tuple[EncodedFrame, Mask]]) -> None:
        self.memory, self.recent_areas = self.memory.clear_recent(), (self.prompt_area,)
        for frame, mask in observations:
            self.last_box = box_ops.mask_to_box(mask) / frame.token_size
            window = self._compute_window(frame, self.last_box)
            entry = await _encode_mask(self.model, frame, mask, window)
            self._add_memory(entry, frame.compute_logit_area(mask))

    async def detect(self, frame: EncodedFrame, predicted_box: Box | None) -> list[Detection]:
        window = frame.full_window
        if predicted_box is not None:
            predicted_box = predicted_box / frame.token_size
            window = self._compute_window(frame, box_ops.merge_boxes(predicted_box, self.last_box))
        prediction = await self._predict(frame, window, predicted_box)
        if _needs_full_search(prediction, frame):
            frame = await frame.to_dense()
            prediction = await self._predict(frame, frame.full_window, predicted_box)
        return await self._accept_prediction(frame, prediction, predicted_box)

    async def detect_outside(self, frame: EncodedFrame, excluded: Mask) -> list[Detection]:
        frame = await frame.to_dense()
        prediction = await self._predict(frame, frame.full_window, None, excluded)
        if not self._is_trusted(prediction, None):
            return []
        return await self._accept_prediction(frame, prediction, None)

    async def _accept_prediction(
        self, frame: EncodedFrame, prediction: WindowPrediction, predicted_box: Box | None
    ) -> list[Detection]:
        """Updates the memory, and returns the candidate unless the object is clearly absent."""
        if prediction.object_score < THRESHOLDS.absent_score or box_ops.is_empty(prediction.box):
            return []
        logits = prediction.logits
        if self._is_trusted(prediction, predicted_box):
            self.last_box = prediction.box
            # A mask of low predicted IoU often includes part of a distractor.
            if prediction.predicted_iou > LOW_CONFIDENCE:
                entry = await self.model.encode_memory(
                    frame.features, prediction.window, logits, prediction.pointer
                )
                self._add_memory(entry, int(np.count_nonzero(logits > 0)))
        mask = box_ops.paste_logits(
            logits, np.round(prediction.window * frame.token_size), frame.shape
        )
        return [Detection.from_mask(mask, prediction.object_score, prediction.predicted_iou)]

    def _is_trusted(self, prediction: WindowPrediction, predicted_box: Box | None) -> bool:
        """When the object vanishes, the mask jumps to a distractor, so a jump needs a higher score."""
        known_boxes = [box for box in (self.last_box, predicted_box) if box is not None]
        is_near = any(box_ops.compute_iou(prediction.box, box) > 0 for box in known_boxes)
        min_score = VISIBLE_SCORE if is_near else PARAMETERS.min_jump_score
        return prediction.object_score > min_score

    def _add_memory(self, entry: MemoryEntry, area: float) -> None:
        self.memory = self.memory.add_entry(entry)
        self.recent_areas = (*self.recent_areas, area)[-1 - self.memory.frame_count :]

    def _compute_window(self, frame: EncodedFrame, box: Box) -> Box:
        return box_ops.expand_box(box, self.settings.margin, frame.features.layout.token_grid)

    async def _predict(
        self,
        frame: EncodedFrame,
        window: Box,
        predicted_box: Box | None,
        excluded: Mask | None = None,
    ) -> WindowPrediction:
        """Boxes are in tokens. `excluded` needs the full window."""
        selection = frame.features.layout.select_computed(window)
        if excluded is not None:
            is_excluded = frame.resize_mask(excluded, 1) > 0.25
            selection.geometry[selection.sources[is_excluded], -1] = MASKED_LOG_WEIGHT
        prediction = await self.model.predict_masks(frame.features, selection, self.memory)
        logits, predicted_ious = prediction.logits[1:], prediction.predicted_ious[1:]
        if excluded is not None:
            logits[:, frame.resize_mask(excluded, LOGITS_PER_TOKEN) > 0] = SUPPRESSED_LOGIT
        origin = np.tile(window[:2], 2)
        if self.settings.drop_twins and predicted_box is not None:
            logit_box = LOGITS_PER_TOKEN * (predicted_box - origin)
            for hypothesis in logits:
                distractor = find_distractor(hypothesis > 0, logit_box, max(self.recent_areas))
                if distractor is not None:
                    hypothesis[distractor] = SUPPRESSED_LOGIT
        boxes = [box_ops.mask_to_box(mask) / LOGITS_PER_TOKEN + origin for mask in logits > 0]
        ranking = predicted_ious.copy()
        if predicted_box is not None:
            motion_ious = np.array([box_ops.compute_iou(box, predicted_box) for box in boxes])
            ranking += PARAMETERS.motion_weight * motion_ious
        best = int(ranking.argmax())
        return WindowPrediction(
            window,
            prediction.object_score,
            float(predicted_ious[best]),
            logits[best],
            prediction.get_pointer(1 + best),
            boxes[best],
        )


async def _encode_mask(
    model: Sam2Model, frame: EncodedFrame, mask: Mask, window: Box
) -> MemoryEntry:
    if frame.reaches_merged_cells(frame.resize_mask(mask, LOGITS_PER_TOKEN) > 0, frame.full_window):
        frame = await frame.to_dense()
    soft_mask = frame.resize_mask(mask, TOKEN_SIZE)[box_ops.box_to_slices(window * TOKEN_SIZE)]
    return await model.encode_mask_memory(frame.features, window, soft_mask)


def _needs_full_search(prediction: WindowPrediction, frame: EncodedFrame) -> bool:
    """Returns whether a partial window or merged cells gave a low-confidence or truncated mask."""
    is_inner_edge = prediction.window != frame.full_window
    is_truncated = (np.abs(prediction.box - prediction.window) < 0.5) & is_inner_edge
    return bool(is_inner_edge.any() or frame.get_dense_frame) and bool(
        prediction.object_score < THRESHOLDS.confident_score
        or is_truncated.any()
        or frame.reaches_merged_cells(prediction.logits > 0, prediction.window)
        or box_ops.is_empty(prediction.box)
    )
