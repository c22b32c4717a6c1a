"""The paper's Algorithm 1, for one object on one frame."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from vosflow.config.onavos import OnavosSettings
from vosflow.structures.types import DONT_CARE, Array, Labels, Mask

NEGATIVE, POSITIVE = 0, 1
REFERENCE_SHORT_SIDE = 480  # distances in the settings are pixels at this resolution


class OnlineTrainable(Protocol):
    def predict_posteriors(self) -> Array:
        """Returns the (height, width) foreground probabilities of the current frame."""

    def train_on_current_frame(self, targets: Labels, loss_weight: float) -> None: ...

    def train_on_first_frame(self) -> None: ...


class AdaptationResult(NamedTuple):
    posteriors: Array  # (height, width); zero on the negatives
    targets: Labels  # (height, width); NEGATIVE, POSITIVE or DONT_CARE

    @property
    def mask(self) -> Mask:
        return self.posteriors > 0.5


def interleave_steps(step_count: int, current_step_count: int) -> Iterator[bool]:
    """Yields whether each step uses the current frame. For 3 of 15, those are 0, 5 and 10."""
    for step in range(step_count):
        yield step * current_step_count % step_count < current_step_count


def adapt_online(
    last_mask: Mask, network: OnlineTrainable, settings: OnavosSettings
) -> AdaptationResult:
    """Runs lines 4 to 15 of Algorithm 1."""
    targets = np.full(last_mask.shape, DONT_CARE, np.uint8)
    scale = min(last_mask.shape) / REFERENCE_SHORT_SIDE
    kernel_size = max(round(settings.erosion * scale), 1)
    eroded_mask = cv2.erode(last_mask.view(np.uint8), np.ones((kernel_size, kernel_size), np.uint8))
    posteriors = network.predict_posteriors()
    if not settings.online_steps or not eroded_mask.any():
        # A lost object has no negatives, since it could otherwise never be detected again.
        return AdaptationResult(posteriors, targets)

    distances = cv2.distanceTransform(1 - eroded_mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    negatives = distances > settings.negative_distance * scale
    targets[posteriors > settings.positive_threshold] = POSITIVE
    targets[negatives | (posteriors < settings.negative_threshold)] = NEGATIVE
    for uses_current_frame in interleave_steps(settings.online_steps, settings.current_steps):
        if uses_current_frame:
            network.train_on_current_frame(targets, settings.current_weight)
        else:
            network.train_on_first_frame()
    return AdaptationResult(network.predict_posteriors() * ~negatives, targets)
