"""A neck and an RPN for a frozen backbone from the hub."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vosflow.config.recipes import RpnRecipeSettings
from vosflow.models import checkpoints, hub
from vosflow.models.conditional_rcnn import FeatureLevels, ProposalNetwork, create_data_sample
from vosflow.models.normalization import read_normalization
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures.types import Image
from vosflow.training.frame_pairs import FramePairSampler, PairSample
from vosflow.training.recipes.base import TrainingRecipe
from vosflow.training.sampler import TrainingSampler

PCA_FRAME_COUNT = 24

type RpnBatch = list[tuple[PairSample, int]]  # pairs, and the index of the frame to use in each


class RpnRecipe(TrainingRecipe[RpnBatch]):
    network: ProposalNetwork

    def __init__(
        self, settings: RpnRecipeSettings, sampler: TrainingSampler, runtime: InferenceRuntime
    ) -> None:
        self.schedule, self.runtime = settings.schedule, runtime
        self.network = ProposalNetwork(settings.schedule)
        self.lower_layers, model_name = self.network.neck, settings.schedule.backbone
        state = hub.load_backbone_state(model_name)
        checkpoints.load_state_checked(self.network.backbone, state, model_name)
        self.network.normalization = read_normalization(model_name)
        self.network.to(runtime.device).eval()
        self.pairs = FramePairSampler(sampler, settings.schedule, runtime, self._encode_image)
        generators = map(np.random.default_rng, range(PCA_FRAME_COUNT))
        frames = [self.pairs.encode_pair(self.pairs.sample_pair(rng))[0] for rng in generators]
        _fix_principal_components(self.network.neck, [frame.features for frame in frames])

    def sample_batch(self, rng: np.random.Generator) -> RpnBatch:
        return [
            (self.pairs.sample_pair(rng), int(rng.integers(2))) for _ in range(self.schedule.batch)
        ]

    def compute_loss(self, batch: RpnBatch) -> Tensor:
        terms = []
        for pair, frame_index in batch:
            frame = self.pairs.encode_pair(pair)[frame_index]
            with self.runtime.autocast():
                levels = self.network.neck([level.float() for level in frame.features])
            data_sample = create_data_sample(frame.shape, frame.boxes)
            losses = self.network.rpn_head.loss([level.float() for level in levels], [data_sample])
            terms += [term for level_terms in losses.values() for term in level_terms]
        return torch.stack(terms).sum() / len(batch)

    def _encode_image(self, image: Image) -> FeatureLevels:
        levels = self.network.compute_backbone_features(image[None], self.runtime)
        return tuple(level.bfloat16() for level in levels)  # halves the pool's memory


@torch.no_grad()
def _fix_principal_components(neck: Any, backbone_features: list[FeatureLevels]) -> None:
    """Fixes half of an FPN's channels to the principal components of the backbone's last levels.

    A neck that is trained for objectness alone loses the features that distinguish instances.
    """
    fixed_count = neck.out_channels // 2

    def mask_gradient(gradient: Tensor) -> Tensor:
        return torch.cat([0 * gradient[:fixed_count], gradient[fixed_count:]])

    for module in (*neck.lateral_convs, *neck.fpn_convs):
        module.conv.weight[:fixed_count] = 0
        for parameter in module.parameters():
            parameter.register_hook(mask_gradient)
    for module in neck.fpn_convs:
        module.conv.weight[:fixed_count, :fixed_count, 1, 1].fill_diagonal_(1)
    channel_ranges = pairwise((0, fixed_count // 4, 3 * fixed_count // 4, fixed_count))
    for level, (start, stop) in zip((-3, -2, -1), channel_ranges, strict=True):
        points = torch.cat([levels[level][0].flatten(1).T for levels in backbone_features]).float()
        # These layers have no bias to subtract the mean, so its direction is projected out.
        mean = F.normalize(points.mean(0), dim=0)
        points -= (points @ mean)[:, None] * mean
        # With little data the covariance is singular, and eigh does not converge in fp32.
        ridge = 1e-8 * torch.eye(len(mean), device=mean.device)
        variances, axes = torch.linalg.eigh((points.T @ points / len(points)).double() + ridge)
        components = (axes / variances.clamp(1e-8) ** 0.25).flip(1)[:, : stop - start]
        neck.lateral_convs[level].conv.weight[start:stop, :, 0, 0] = components.T
