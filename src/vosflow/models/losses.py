"""The segmentation loss of Box2Seg and OnAVOS, and the triplet loss of ReID."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vosflow.structures.types import DONT_CARE

HARD_PIXEL_FRACTION = 0.25


def compute_bootstrapped_loss(
    logits: Tensor,
    targets: Tensor,
    hard_pixel_fraction: float = HARD_PIXEL_FRACTION,
    class_balance: float = 0,
) -> Tensor:
    """Returns the mean cross-entropy over each image's hardest labeled pixels.

    `logits` and `targets` are (batch, height, width); a target is 0, 1 or DONT_CARE. With a
    `class_balance` of 1, a small object's pixels together weigh as much as all the hard pixels.
    """
    losses = []
    for pixel_logits, labels in zip(logits.float().flatten(1), targets.flatten(1), strict=True):
        is_labeled, is_foreground = labels != DONT_CARE, labels == 1
        hard_count = max(int(hard_pixel_fraction * int(is_labeled.sum())), 1)
        foreground_weight = (hard_count / is_foreground.sum().clamp(1, hard_count)) ** class_balance
        weights = torch.where(is_foreground, foreground_weight, is_labeled)
        pixel_losses = F.binary_cross_entropy_with_logits(
            pixel_logits, is_foreground.float(), weights, reduction="none"
        )
        losses.append(pixel_losses.topk(hard_count, sorted=False).values.mean())
    return torch.stack(losses).mean()


def compute_batch_hard_loss(embeddings: Tensor, identities: Tensor) -> Tensor:
    """Returns the soft-margin triplet loss on each anchor's hardest positive and negative.

    `embeddings` is (count, dimensions) and `identities` is (count,).
    """
    distances = (embeddings[:, None] - embeddings).square().sum(2).add(1e-12).sqrt()
    is_positive = identities[:, None] == identities
    hardest_positive = (distances * is_positive).amax(1)
    hardest_negative = distances.masked_fill(is_positive, torch.inf).amin(1)
    return F.softplus(hardest_positive - hardest_negative).mean()
