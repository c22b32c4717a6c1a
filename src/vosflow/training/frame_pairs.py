"""Pairs of frames for the detector's two recipes, with the frozen layers' features."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vosflow.config.training import PairTrainingSettings
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures import box_ops
from vosflow.structures.types import Array, Image, Labels, Shape
from vosflow.training.sampler import LabeledImage, TrainingSampler, list_object_ids

type PairSample = list[LabeledImage] | int  # two frames, or their index in the pool


class EncodedFrame[Features](NamedTuple):
    features: Features
    shape: Shape
    object_ids: Array  # (count,), ascending
    boxes: Tensor  # (count, 4), in pixels


class FramePairSampler[Features]:
    """With `schedule.pool`, a fixed number of pairs are encoded once and reused."""

    def __init__(
        self,
        sampler: TrainingSampler,
        schedule: PairTrainingSettings,
        runtime: InferenceRuntime,
        encode_image: Callable[[Image], Features],
    ) -> None:
        self.sampler, self.schedule, self.runtime = sampler, schedule, runtime
        self.encode_image = encode_image
        self.pool: dict[int, list[EncodedFrame[Features]]] = {}

    def sample_pair(self, rng: np.random.Generator) -> PairSample:
        if self.schedule.pool:
            return int(rng.integers(self.schedule.pool))
        return self.sampler.sample_pair(rng, self.schedule.side, self.schedule.pasted)

    def encode_pair(self, pair: PairSample) -> list[EncodedFrame[Features]]:
        if not isinstance(pair, int):
            return [self._encode_frame(image, labels) for image, labels in pair]
        if pair not in self.pool:
            rng = np.random.default_rng([self.schedule.pool or 0, pair])
            frames = self.sampler.sample_pair(rng, self.schedule.side, self.schedule.pasted)
            self.pool[pair] = self.encode_pair(frames)
        return self.pool[pair]

    @torch.no_grad()
    def _encode_frame(self, image: Image, labels: Labels) -> EncodedFrame[Features]:
        object_ids = list_object_ids(labels)
        boxes = [box_ops.mask_to_box(labels == object_id) for object_id in object_ids]
        box_tensor = self.runtime.to_device(np.array(boxes, np.float32).reshape(-1, 4))
        return EncodedFrame(self.encode_image(image), image.shape[:2], object_ids, box_tensor)
