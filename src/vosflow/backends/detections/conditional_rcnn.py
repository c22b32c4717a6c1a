"""The paper's conditional R-CNN. It is not fine-tuned on the video, and has no memory."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from vosflow.config.detections import RcnnDetectorSettings
from vosflow.config.recipes import DetectorRecipeSettings
from vosflow.models import checkpoints
from vosflow.models.conditional_rcnn import (
    ConditionalCascadeHead,
    ConditionalRcnn,
    FeatureLevels,
    ImageProposals,
    create_data_sample,
)
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures import box_ops
from vosflow.structures.detection import Detection
from vosflow.structures.types import Array, Box, Image, Mask, Shape
from vosflow.utils.scheduler import call_batched


class FrameFeatures(NamedTuple):
    levels: FeatureLevels
    proposals: Tensor  # (count, 4), in the resized image's pixels
    resized_shape: Shape
    box_scale: Array  # (4,), from frame pixels to resized pixels


class ConditionalRcnnDetector:
    thread_safe = True

    def __init__(self, settings: RcnnDetectorSettings, runtime: InferenceRuntime) -> None:
        self.settings, self.runtime = settings, runtime
        checkpoint = checkpoints.load_checkpoint(runtime.checkpoints["checkpoint"], ConditionalRcnn)
        recipe = DetectorRecipeSettings.model_validate(checkpoint.settings)
        self.network = ConditionalRcnn(recipe.rpn, recipe.schedule)
        self.network.restore_checkpoint(checkpoint)
        self.network.to(runtime.device).requires_grad_(False).eval()

    async def encode(self, image: Image) -> FrameFeatures:
        shape = box_ops.scale_to_short_side(image.shape, self.settings.side)
        resized = box_ops.resize_image(image, shape)
        levels, proposals = await call_batched(self._propose_boxes, resized, key=shape)
        box_scale = np.tile(np.divide(shape, image.shape[:2])[::-1], 2).astype(np.float32)
        return FrameFeatures(levels, proposals, shape, box_scale)

    def create_tracker(self, features: FrameFeatures, prompt_mask: Mask) -> "RcnnObjectTracker":
        box = self.runtime.to_device(box_ops.mask_to_box(prompt_mask) * features.box_scale)
        # A shallow copy shares the weights and holds its own reference.
        head = copy.copy(self.network.head)
        head.reference_features = head.extract_reference(features.levels, box)
        return RcnnObjectTracker(head, self.settings)

    def _propose_boxes(self, images: list[Image]) -> list[ImageProposals]:
        proposer = self.network.proposer
        return proposer.propose_boxes(np.array(images), self.settings.proposals, self.runtime)


class RcnnObjectTracker:
    """A frame's proposals already form a batch, so objects are not batched together."""

    def __init__(self, head: ConditionalCascadeHead, settings: RcnnDetectorSettings) -> None:
        self.head = head
        self.test_config = ConfigDict(
            score_thr=settings.score_floor,
            nms={"type": "nms", "iou_threshold": settings.nms_iou},
            max_per_img=settings.max_detections,
        )

    def detect(self, features: FrameFeatures, predicted_box: Box | None) -> list[Detection]:
        metadata = create_data_sample(features.resized_shape).metainfo
        proposals = InstanceData(bboxes=features.proposals)
        [instances] = self.head.predict_bbox(
            features.levels, [metadata], [proposals], self.test_config
        )
        boxes = instances.bboxes.cpu().numpy() / features.box_scale
        return list(map(Detection, boxes, instances.scores.tolist()))

    def reset_memory(self, observations: Sequence[tuple[FrameFeatures, Mask]]) -> None:
        pass
