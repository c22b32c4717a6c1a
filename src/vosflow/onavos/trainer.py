"""One object's network: fine-tuning on the first frame, online updates and prediction."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from vosflow.backends.onavos.protocol import OnavosBackend
from vosflow.models import checkpoints
from vosflow.models.augmentation import Augmentation, resize_nearest
from vosflow.models.losses import HARD_PIXEL_FRACTION, compute_bootstrapped_loss
from vosflow.models.onavos_network import OnavosNetwork
from vosflow.models.runtime import InferenceRuntime, to_device
from vosflow.onavos import lucid_dreaming
from vosflow.onavos.online_adaptation import AdaptationResult, adapt_online
from vosflow.onavos.views import DETAIL_MARGIN, SEARCH_MARGIN, View, ViewEncoder
from vosflow.structures import box_ops
from vosflow.structures.types import Array, Image, Labels, Mask

# The weight of the detail window's posteriors against the search window's.
DETAIL_WEIGHT = 0.6


def create_initial_network[Features](
    backend: OnavosBackend[Features], runtime: InferenceRuntime
) -> OnavosNetwork:
    """Returns the backend's network with the pretrained checkpoint's weights, if there is one."""
    network = backend.build()
    if path := runtime.checkpoints.get("checkpoint"):
        network.restore_checkpoint(checkpoints.load_checkpoint(path, type(network)))
    # Fine-tuning runs in evaluation mode, which freezes batch norm statistics.
    return network.to(runtime.device).to(memory_format=torch.channels_last).eval()


def compute_segmentation_loss(
    logits: Tensor,
    targets: Array,
    hard_pixel_fraction: float = HARD_PIXEL_FRACTION,
    class_balance: float = 0,
) -> Tensor:
    """Returns the bootstrapped loss of 2-D `logits`, with `targets` resized to their shape."""
    resized = to_device(resize_nearest(targets, (logits.shape[0], logits.shape[1])), logits.device)
    return compute_bootstrapped_loss(
        logits[None], resized[None], hard_pixel_fraction, class_balance
    )


@dataclass
class _StepCounts:
    first_frame: int = 0
    lucid: int = 0
    current_frame: int = 0

    @property
    def supervised(self) -> int:
        return self.first_frame + self.lucid


class OnlineTrainer[Features]:
    """Images and masks have the shape `encoder.shape`."""

    def __init__(
        self,
        encoder: ViewEncoder[Features],
        first_image: Image,
        prompt_mask: Mask,
        runtime: InferenceRuntime,
        seed: int,
    ) -> None:
        settings = encoder.settings
        self.encoder, self.settings, self.runtime, self.seed = encoder, settings, runtime, seed
        self.first_image, self.prompt_mask = first_image, prompt_mask
        self._get_first_view = encoder.cache_prompt_views(first_image, prompt_mask, [seed])
        self._get_current_view = self._get_first_view
        self.step_counts = _StepCounts()
        torch.manual_seed(seed)
        self.network = create_initial_network(encoder.backend, runtime)
        self.optimizer = torch.optim.Adam(
            self.network.parameters(), settings.first_rate, fused=True
        )
        if settings.lucid:
            self.background = lucid_dreaming.inpaint_background(first_image, prompt_mask)
        self._get_lucid_sample = lru_cache(settings.bank or 0)(self._encode_lucid_sample)

    def fine_tune_network(self) -> None:
        """Runs line 1 of Algorithm 1, then switches to the online learning rate."""
        for _ in range(self.settings.first_steps):
            self.train_on_first_frame()
        for group in self.optimizer.param_groups:
            group["lr"] = self.settings.online_rate

    def process_frame(self, image: Image, frame: int, last_mask: Mask) -> AdaptationResult:
        """Adapts to `image`. With `crop`, a mirrored window that fits the new mask then refines it."""
        encoder = self.encoder
        self._get_current_view = encoder.cache_search_views(image, last_mask, [self.seed, frame])
        result = adapt_online(last_mask, self, self.settings)
        if self.settings.crop and (mask := result.mask).any():
            window = encoder.select_window(mask, DETAIL_MARGIN)
            detail = self._predict_window(
                encoder.encode_view(image, window, Augmentation(flip=True))
            )
            posteriors = result.posteriors[box_ops.box_to_slices(window)]
            posteriors += DETAIL_WEIGHT * (detail - posteriors)
        return result

    def train_on_first_frame(self) -> None:
        settings, counts = self.settings, self.step_counts
        is_online = counts.supervised >= settings.first_steps
        uses_lucid = settings.lucid and (settings.lucid_online or not is_online)
        if uses_lucid and counts.supervised % 2:
            view, mask = self._get_lucid_sample(self._wrap_index(counts.lucid))
            self._update_weights(view, mask, settings.lucid_weight)
            counts.lucid += 1
        else:
            view = self._get_first_view(self._wrap_index(counts.first_frame))
            self._update_weights(view, self.prompt_mask, 1.0)
            counts.first_frame += 1

    def train_on_current_frame(self, targets: Labels, loss_weight: float) -> None:
        # With a bank, encoding dominates the cost, so the frame is not augmented.
        view_index = 0 if self.settings.bank else self.step_counts.supervised
        self._update_weights(self._get_current_view(view_index), targets, loss_weight)
        self.step_counts.current_frame += 1

    def predict_posteriors(self) -> Array:
        """Returns (height, width) float64 probabilities, averaged over `test_views` augmentations."""
        posteriors = np.zeros(self.encoder.shape)
        for view in map(self._get_current_view, range(self.settings.test_views)):
            posteriors[box_ops.box_to_slices(view.window)] += self._predict_window(view)
        return posteriors / self.settings.test_views

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "step_counts": asdict(self.step_counts),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.step_counts = _StepCounts(**state["step_counts"])

    def _wrap_index(self, sample_index: int) -> int:
        return sample_index % self.settings.bank if self.settings.bank else sample_index

    def _encode_lucid_sample(self, sample_index: int) -> tuple[View[Features], Mask]:
        scale = lucid_dreaming.compute_object_scale(
            self.prompt_mask, sample_index, self.settings.lucid_zoom
        )
        rng = np.random.default_rng([self.seed, sample_index])
        image, mask = lucid_dreaming.generate_lucid_sample(
            self.first_image, self.prompt_mask, self.background, rng, scale
        )
        window = self.encoder.select_window(mask, SEARCH_MARGIN)
        return self.encoder.encode_view(image, window, Augmentation()), mask

    @torch.no_grad()
    def _predict_window(self, view: View[Features]) -> Array:
        logits = view.augmentation.apply_flip(self._compute_logits(view.features).cpu().numpy())
        width, height = box_ops.get_size(view.window)
        # In float32, every logit above 17 would give 1, and so tie with other objects'.
        return expit(box_ops.resize_image(logits, (height, width)), dtype=np.float64)

    def _compute_logits(self, features: Features) -> Tensor:
        with self.runtime.autocast():
            return self.network(features)

    def _update_weights(self, view: View[Features], labels: Array, loss_weight: float) -> None:
        # Each step is seeded, so that a resumed run has the same dropout.
        counts, settings = self.step_counts, self.settings
        torch.manual_seed(self.seed + counts.supervised + counts.current_frame)
        logits, targets = self._compute_logits(view.features), view.transform_labels(labels)
        loss = compute_segmentation_loss(logits, targets, settings.hardest, settings.balance)
        (loss_weight * loss).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
