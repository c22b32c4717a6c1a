"""SAM 2.1 on a zoomed crop around each detection, with a memory of previous crops."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from torch import Tensor

from vosflow.backends.masks import conflicts
from vosflow.backends.masks.cropping import (
    PARAMETERS,
    EncodedCrop,
    compute_crop,
    exceeds_active_region,
    select_boundary_blocks,
)
from vosflow.backends.masks.fine_tuning import FineTuningSample, fine_tune_heads
from vosflow.config.masks import Sam2SegmenterSettings
from vosflow.models.runtime import InferenceRuntime
from vosflow.models.sam2.mask_decoder import BOX_CORNERS
from vosflow.models.sam2.memory_bank import MemoryBank, MemoryEntry
from vosflow.models.sam2.model import Prediction, Sam2Model
from vosflow.models.sam2.token_merging import SparseTokenLayout
from vosflow.structures import box_ops
from vosflow.structures.detection import VISIBLE_SCORE, Detection
from vosflow.structures.mask_ops import compute_thickness
from vosflow.structures.thresholds import THRESHOLDS
from vosflow.structures.types import Box, Image, Mask
from vosflow.utils.scheduler import Task, call_batched, spawn_task

PRIOR_LOGIT = 10.0  # of merged cells inside the prior mask, and its negative outside


class Sam2Segmenter:
    thread_safe = True

    def __init__(self, settings: Sam2SegmenterSettings, runtime: InferenceRuntime) -> None:
        self.settings, self.model = settings, Sam2Model(settings.model, runtime)
        self._fine_tune = partial(fine_tune_heads, self.model, settings)

    async def create_refiner(self, image: Image, prompt_mask: Mask, seed: int) -> "Sam2MaskRefiner":
        cropper = CropEncoder(self.model, self.settings, compute_thickness(prompt_mask))
        crop_task = spawn_task(cropper.encode_known_mask(image, prompt_mask))
        if not self.settings.steps:
            _, entry = await crop_task
            return Sam2MaskRefiner(cropper, self._create_memory(entry), None)
        flipped_image, flipped_mask = (np.fliplr(array).copy() for array in (image, prompt_mask))
        box = box_ops.mask_to_box(flipped_mask)
        flipped_crop = await cropper.encode_crop(
            flipped_image, box, flipped_mask, is_keyframe=False
        )
        flipped_entry = await cropper.encode_mask(flipped_crop, flipped_mask)
        crop, entry = await crop_task
        # Each view is predicted with only the other in memory, as a later frame would be.
        samples = [
            await self._create_sample(flipped_crop, flipped_mask, entry),
            await self._create_sample(crop, prompt_mask, flipped_entry),
        ]
        head_parameters = await call_batched(self._fine_tune, samples)
        return Sam2MaskRefiner(cropper, self._create_memory(entry), head_parameters)

    def _create_memory(self, prompt: MemoryEntry) -> MemoryBank:
        return MemoryBank(prompt, self.settings.memories)

    async def _create_sample(
        self, crop: EncodedCrop, mask: Mask, prompt: MemoryEntry
    ) -> FineTuningSample:
        selection, memory = crop.features.layout.select_computed(), self._create_memory(prompt)
        prediction = await self.model.predict_masks(crop.features, selection, memory)
        return FineTuningSample.from_prediction(crop, prediction, mask)


@dataclass(frozen=True)
class CropEncoder:
    """Encodes the crops of one object, whose `thickness` is in pixels at 480p."""

    model: Sam2Model
    settings: Sam2SegmenterSettings
    thickness: float

    async def encode_crop(
        self, image: Image, box: Box, prior_mask: Mask | None, is_keyframe: bool
    ) -> EncodedCrop:
        """Cells far from the boundary of `prior_mask` are merged."""
        frame_shape, band, layout = (image.shape[0], image.shape[1]), self.settings.band, None
        region, shape = compute_crop(box, frame_shape, self.thickness, is_keyframe, self.settings)
        # On keyframes, a thin object loses more by merging than it saves.
        is_mergeable = self.thickness >= THRESHOLDS.thick_width or not is_keyframe
        if prior_mask is not None and band is not None and is_mergeable:
            # An interpolated boundary is less certain than the detector's.
            band *= 1 if is_keyframe else 2
            layout = SparseTokenLayout(select_boundary_blocks(prior_mask, region, shape, band))
        features = await self.model.encode_image(box_ops.crop_image(image, region, shape), layout)
        return EncodedCrop(region, shape, features)

    async def encode_detection(self, image: Image, detection: Detection) -> EncodedCrop:
        prior_mask = detection.mask if detection.quality > THRESHOLDS.confident_iou else None
        return await self.encode_crop(image, detection.box, prior_mask, not detection.interpolated)

    async def encode_mask(self, crop: EncodedCrop, mask: Mask) -> MemoryEntry:
        window, soft_mask = crop.features.layout.full_window, crop.crop_mask(mask, stride=1)
        return await self.model.encode_mask_memory(crop.features, window, soft_mask)

    async def encode_known_mask(self, image: Image, mask: Mask) -> tuple[EncodedCrop, MemoryEntry]:
        crop = await self.encode_crop(image, box_ops.mask_to_box(mask), mask, is_keyframe=True)
        return crop, await self.encode_mask(crop, mask)


@dataclass
class Sam2MaskRefiner:
    cropper: CropEncoder
    memory: MemoryBank
    head_parameters: Tensor | None
    prefetched: dict[Detection, Task[EncodedCrop]] = field(default_factory=dict)

    async def reset_memory(self, observations: Sequence[tuple[Image, Mask]]) -> None:
        self.memory = self.memory.clear_recent()
        for task in [spawn_task(self.cropper.encode_known_mask(*pair)) for pair in observations]:
            _, entry = await task
            self.memory = self.memory.add_entry(entry)

    def prefetch(self, image: Image, detections: Sequence[Detection]) -> None:
        for detection in filter(_needs_refinement, detections):
            self.prefetched[detection] = spawn_task(self.cropper.encode_detection(image, detection))

    async def refine(self, image: Image, detections: Sequence[Detection]) -> list[Detection]:
        return [
            await self._refine_detection(image, detection, rank == 0 and not detection.interpolated)
            if _needs_refinement(detection)
            else detection
            for rank, detection in enumerate(detections)
        ]

    async def _refine_detection(
        self, image: Image, detection: Detection, is_primary: bool
    ) -> Detection:
        """Only a keyframe's best detection, which `is_primary`, can enter memory."""
        crop, prediction = await self._predict(image, detection)
        index = prediction.select_hypothesis()
        logits = conflicts.remove_detached_components(prediction.logits[index], detection, crop)
        predicted_iou, crop_score = float(prediction.predicted_ious[index]), prediction.object_score
        agreement = conflicts.compute_agreement(logits, detection, crop)
        score, is_trusted = detection.score, True
        if agreement is not None:
            score = conflicts.combine_scores(score, crop_score, agreement)
            is_conflict = agreement < PARAMETERS.min_refined_iou
            is_large = conflicts.is_large_object(detection, self.cropper.thickness, image.shape[:2])
            is_overruled = is_conflict and conflicts.detection_wins_conflict(detection, is_large)
            if min(score, crop_score) <= VISIBLE_SCORE or is_overruled:
                return replace(detection, score=score)
            is_trusted = not (is_conflict and is_large)
        elif detection.interpolated:
            score = min(score, crop_score)
        if is_primary and is_trusted and min(score, crop_score) > VISIBLE_SCORE:
            window, pointer = crop.features.layout.full_window, prediction.get_pointer(index)
            entry = await self.cropper.model.encode_memory(crop.features, window, logits, pointer)
            self.memory = self.memory.add_entry(entry)
        mask = box_ops.paste_logits(logits, crop.region, image.shape[:2])
        return Detection.from_mask(mask, score, predicted_iou, detection.interpolated)

    async def _predict(self, image: Image, detection: Detection) -> tuple[EncodedCrop, Prediction]:
        """Merged cells take the detection's mask. If the network contradicts it, none is merged."""
        task = self.prefetched.pop(detection, None)
        crop = await (task or self.cropper.encode_detection(image, detection))
        prediction = await self._predict_crop(crop, detection)
        if detection.mask is None or (active := crop.features.layout.active_logits).all():
            return crop, prediction
        prior = crop.crop_mask(detection.mask) > 0.5
        best_logits = prediction.logits[prediction.select_hypothesis()]
        if exceeds_active_region(best_logits > 0, prior, active):
            is_keyframe = not detection.interpolated
            crop = await self.cropper.encode_crop(image, detection.box, None, is_keyframe)
            return crop, await self._predict_crop(crop, detection)
        prior_logits = PRIOR_LOGIT * (np.float32(2) * prior - 1)
        return crop, prediction._replace(logits=np.where(active, prediction.logits, prior_logits))

    async def _predict_crop(self, crop: EncodedCrop, detection: Detection) -> Prediction:
        points = None
        if detection.mask is None:
            corners = (detection.box.reshape(2, 2) - crop.region[:2]) / box_ops.get_size(
                crop.region
            )
            points = np.column_stack([corners, BOX_CORNERS])
        selection = crop.features.layout.select_computed()
        return await self.cropper.model.predict_masks(
            crop.features, selection, self.memory, points, head_parameters=self.head_parameters
        )


def _needs_refinement(detection: Detection) -> bool:
    """A clearly absent candidate keeps the detector's mask, if it has one."""
    return detection.score >= THRESHOLDS.absent_score or detection.mask is None
