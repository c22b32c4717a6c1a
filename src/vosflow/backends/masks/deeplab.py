"""The paper's Box2Seg, which is fine-tuned for each object."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from itertools import batched

import numpy as np
import torch
from torch import Tensor

from vosflow.config.masks import DeeplabSettings
from vosflow.config.recipes import Box2SegRecipeSettings
from vosflow.config.training import OptimizerSettings
from vosflow.models import checkpoints
from vosflow.models.box2seg import Box2Seg, create_box2seg
from vosflow.models.box2seg_samples import crop_input, generate_sample
from vosflow.models.optimization import compute_learning_rate, create_optimizer, set_learning_rate
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures import box_ops
from vosflow.structures.detection import Detection
from vosflow.structures.types import Array, Image, Mask

BATCH_SIZE = 8


class DeeplabSegmenter:
    def __init__(self, settings: DeeplabSettings, runtime: InferenceRuntime) -> None:
        self.settings = settings
        checkpoint = checkpoints.load_checkpoint(runtime.checkpoints["checkpoint"], Box2Seg)
        recipe = Box2SegRecipeSettings.model_validate(checkpoint.settings)
        self.network = create_box2seg(recipe.schedule, runtime)
        self.network.restore_checkpoint(checkpoint)
        # Fine-tuning also runs in evaluation mode, which freezes batch norm statistics.
        self.network.to(runtime.device).eval()

    def create_refiner(self, image: Image, prompt_mask: Mask, seed: int) -> "DeeplabMaskRefiner":
        network, settings = copy.deepcopy(self.network), self.settings

        @lru_cache(settings.bank or 0)
        def encode_sample(index: int) -> tuple[list[Tensor], Array]:
            rng = np.random.default_rng([seed, index])
            crop, target = generate_sample(image, prompt_mask, network.settings, rng)
            return network.encode(crop[None]), target[None]

        schedule = OptimizerSettings(
            steps=max(settings.steps, 1),
            learning_rate=settings.learning_rate,
            gentle_share=network.settings.gentle_share,
        )
        optimizer = create_optimizer(network, network.get_lower_layers(), schedule)
        torch.manual_seed(seed)
        for step in range(settings.steps):
            rate = compute_learning_rate(schedule, step)
            set_learning_rate(optimizer, rate if settings.decay else settings.learning_rate)
            inputs, targets = encode_sample(step % settings.bank if settings.bank else step)
            network.compute_loss(inputs, targets).backward()
            optimizer.step()
            optimizer.zero_grad()
        return DeeplabMaskRefiner(network.requires_grad_(False), settings.mirror)


class DeeplabMaskRefiner:
    """Each object has its own weights, so a batch is one object's detections on one frame."""

    def __init__(self, network: Box2Seg, mirror: bool) -> None:
        self.network, self.mirror = network, mirror

    def refine(self, image: Image, detections: Sequence[Detection]) -> list[Detection]:
        refined, settings = [], self.network.settings
        for batch in batched(detections, BATCH_SIZE):
            inputs = [crop_input(image, detection.box, settings) for detection in batch]
            crops, regions = zip(*inputs, strict=True)
            batch_logits = self._predict_logits(np.array(crops)).cpu().numpy()
            for detection, logits, region in zip(batch, batch_logits, regions, strict=True):
                mask = box_ops.paste_logits(logits, region, image.shape[:2])
                refined.append(Detection.from_mask(mask, detection.score, detection.quality))
        return refined

    def reset_memory(self, observations: Sequence[tuple[Image, Mask]]) -> None:
        pass

    @torch.no_grad()
    def _predict_logits(self, crops: Array) -> Tensor:
        logits: Tensor = self.network(self.network.encode(crops))
        if not self.mirror:
            return logits
        return (logits + self.network(self.network.encode(crops[:, :, ::-1].copy())).flip(2)) / 2
