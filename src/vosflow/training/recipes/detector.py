"""The conditional head: an object in one frame is the reference, to be detected in another."""

from typing import NamedTuple

import numpy as np
import torch
from mmengine.structures import InstanceData
from torch import Tensor

from vosflow.config.recipes import DetectorRecipeSettings
from vosflow.config.training import DetectorTrainingSettings
from vosflow.models import checkpoints
from vosflow.models.conditional_rcnn import ConditionalRcnn, ImageProposals, create_data_sample
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures.types import Image
from vosflow.training.frame_pairs import FramePairSampler, PairSample
from vosflow.training.recipes.base import TrainingRecipe
from vosflow.training.sampler import TrainingSampler

JITTERED_BOXES_PER_OBJECT = 8
JITTER_STD = 0.15  # as a fraction of the box's size


class DetectorSample(NamedTuple):
    pair: PairSample
    direction: int  # 1 if the first frame is the reference, else -1
    object_quantile: float  # in [0, 1); selects one of the reference frame's objects


class DetectorRecipe(TrainingRecipe[list[DetectorSample]]):
    network: ConditionalRcnn
    schedule: DetectorTrainingSettings

    def __init__(
        self, settings: DetectorRecipeSettings, sampler: TrainingSampler, runtime: InferenceRuntime
    ) -> None:
        self.schedule, self.runtime = settings.schedule, runtime
        self.network = ConditionalRcnn(settings.rpn, self.schedule)
        self.lower_layers = self.network.head.halve
        proposer, path = self.network.proposer, runtime.checkpoints["start"]
        if settings.rpn.mask_rcnn:
            state = checkpoints.read_state(path).get("state_dict", {})
            checkpoints.load_state_checked(proposer, state, path.resolve())
        else:
            proposer.restore_checkpoint(checkpoints.load_checkpoint(path, type(proposer)))
        self.network.normalization = proposer.normalization
        self.pairs = FramePairSampler(sampler, self.schedule, runtime, self._encode_image)

    def sample_batch(self, rng: np.random.Generator) -> list[DetectorSample]:
        return [
            DetectorSample(self.pairs.sample_pair(rng), int(rng.choice([1, -1])), rng.random())
            for _ in range(self.schedule.batch)
        ]

    def compute_loss(self, batch: list[DetectorSample]) -> Tensor:
        head = self.network.head
        # A differentiable zero, for a batch in which no reference frame has an object.
        terms = [0 * head.bbox_head[0].fc_cls.bias.sum()]
        for pair, direction, object_quantile in batch:
            reference, target = self.pairs.encode_pair(pair)[::direction]
            if not len(reference.boxes):
                continue
            object_index = int(object_quantile * len(reference.boxes))
            head.reference_features = head.extract_reference(
                reference.features.levels, reference.boxes[object_index]
            )
            target_boxes = target.boxes[target.object_ids == reference.object_ids[object_index]]
            regions = torch.cat([target.features.boxes, _jitter_boxes(target.boxes)])
            losses = head.loss(
                target.features.levels,
                [InstanceData(bboxes=regions)],
                [create_data_sample(target.shape, target_boxes)],
            )
            terms += [value for name, value in losses.items() if "loss" in name]
        return torch.stack(terms).sum() / len(batch)

    def _encode_image(self, image: Image) -> ImageProposals:
        max_count = 2 * self.schedule.regions
        [(levels, boxes)] = self.network.proposer.propose_boxes(
            image[None], max_count, self.runtime
        )
        return ImageProposals(levels[: self.schedule.levels], boxes)


def _jitter_boxes(boxes: Tensor) -> Tensor:
    """Returns boxes near every object, since the other objects are the hard negatives."""
    copies = boxes.repeat(JITTERED_BOXES_PER_OBJECT, 1)
    sizes = (copies[:, 2:] - copies[:, :2]).repeat(1, 2)
    return copies + JITTER_STD * sizes * torch.randn_like(copies).clamp(-2.5, 2.5)
