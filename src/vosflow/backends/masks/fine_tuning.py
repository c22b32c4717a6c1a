"""Fine-tunes a mask head for each object of a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vosflow.backends.masks.cropping import EncodedCrop
from vosflow.config.masks import Sam2SegmenterSettings
from vosflow.models.acceleration.padding import RowSelection, gather_padded, stack_padded
from vosflow.models.sam2.model import Prediction, Sam2Model
from vosflow.structures.types import Array, Mask

ADAM_BETAS, ADAM_EPS = (0.9, 0.999), 1e-8


class FineTuningSample(NamedTuple):
    """The active tokens of one crop. Merged cells take the prior mask, so they need no training."""

    image_tokens: RowSelection
    high_resolution: RowSelection
    mask_tokens: Tensor
    target: Array  # (tokens, 4, 4)
    merged_area: float  # of the target in merged cells, in logits
    logit_count: int  # of the whole crop

    @staticmethod
    def from_prediction(
        crop: EncodedCrop, prediction: Prediction, mask: Mask
    ) -> "FineTuningSample":
        selection, target = crop.features.layout.select_computed(), crop.crop_mask(mask)
        active = crop.features.layout.active_logits
        rows = np.flatnonzero(selection.gather_logits(active)[:, 0, 0])
        return FineTuningSample(
            (prediction.image_tokens, rows),
            (crop.features.high_resolution, rows),
            prediction.mask_tokens,
            selection.gather_logits(target)[rows],
            float(target[~active].sum()),
            target.size,
        )


class _SampleBatch:
    """One sample of each object, on the device."""

    def __init__(self, model: Sam2Model, samples: Sequence[FineTuningSample]) -> None:
        self.model, to_device = model, model.runtime.to_device
        shape = len(samples), max(1, *(len(sample.target) for sample in samples))
        self.head_inputs = (
            gather_padded([[sample.image_tokens] for sample in samples], shape),
            gather_padded([[sample.high_resolution] for sample in samples], shape),
            torch.stack([sample.mask_tokens for sample in samples]),
        )
        target = stack_padded([sample.target for sample in samples], shape)
        is_valid = stack_padded([np.ones_like(sample.target) for sample in samples], shape)
        self.target = to_device(target.reshape(len(samples), 1, -1))
        self.is_valid = to_device(is_valid.reshape(len(samples), 1, -1))
        self.merged_area = to_device(np.array([[sample.merged_area] for sample in samples], "f"))
        self.logit_count = to_device(np.array([[sample.logit_count] for sample in samples], "f"))

    def compute_loss(self, parameters: Tensor) -> Tensor:
        """Returns the sum over objects of cross entropy plus Dice loss, for the multimask outputs."""
        logits = self.model.head(parameters.to(self.model.runtime.dtype), *self.head_inputs)
        logits = logits[:, 1:].flatten(2)
        cross_entropy = F.binary_cross_entropy_with_logits(
            logits, self.target.expand_as(logits), self.is_valid, reduction="none"
        )
        predicted = logits.sigmoid() * self.is_valid
        overlap = (predicted * self.target).sum(2) + self.merged_area
        total_area = (predicted + self.target).sum(2) + 2 * self.merged_area
        dice = 1 - (2 * overlap + 1) / (total_area + 1)
        return (cross_entropy.sum(2) / self.logit_count + dice).mean(1).sum()


def fine_tune_heads(
    model: Sam2Model, settings: Sam2SegmenterSettings, objects: Sequence[Sequence[FineTuningSample]]
) -> Sequence[Tensor]:
    """Returns head parameters for each object, trained in turn on each of its samples.

    Adam is written out because importing torch.optim loads the compiler, which takes seconds.
    """
    batches = [_SampleBatch(model, samples) for samples in zip(*objects, strict=True)]
    parameters = model.head.parameters.float().repeat(len(objects), 1)
    first_moment, second_moment = torch.zeros_like(parameters), torch.zeros_like(parameters)
    beta1, beta2 = ADAM_BETAS
    for step in range(settings.steps):
        variables = parameters.detach().requires_grad_()
        [gradient] = torch.autograd.grad(
            batches[step % len(batches)].compute_loss(variables), variables
        )
        first_moment.lerp_(gradient, 1 - beta1)
        second_moment.lerp_(gradient.square_(), 1 - beta2)
        denominator = (second_moment / (1 - beta2 ** (step + 1))).sqrt_().add_(ADAM_EPS)
        learning_rate = settings.learning_rate * (1 - step / settings.steps)
        parameters.addcdiv_(
            first_moment, denominator, value=-learning_rate / (1 - beta1 ** (step + 1))
        )
    return parameters.to(model.runtime.dtype).unbind()
