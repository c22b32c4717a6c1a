"""The ReID network, on batches with several crops of each of several identities."""

import math
from typing import NamedTuple

import numpy as np
from torch import Tensor

from vosflow.config.recipes import ReidRecipeSettings
from vosflow.config.training import ReidTrainingSettings
from vosflow.models import checkpoints, hub
from vosflow.models.augmentation import sample_augmentation
from vosflow.models.losses import compute_batch_hard_loss
from vosflow.models.normalization import read_normalization
from vosflow.models.reid import EMBEDDING_SIZE, ReidNetwork, crop_object
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures import box_ops
from vosflow.structures.types import Array, Image
from vosflow.training.recipes.base import TrainingRecipe
from vosflow.training.sampler import ObjectView, TrainingSampler, recolor_image

CROPS_PER_IDENTITY = 4
# Distances between unit vectors are at most 2, where the soft margin never saturates. This is the
# norm of an unnormalized embedding at initialization.
DISTANCE_SCALE = math.sqrt(EMBEDDING_SIZE)


class ReidBatch(NamedTuple):
    crops: Array  # (count, size, size, 3) uint8
    identities: Array  # (count,)


class ReidRecipe(TrainingRecipe[ReidBatch]):
    network: ReidNetwork
    schedule: ReidTrainingSettings

    def __init__(
        self, settings: ReidRecipeSettings, sampler: TrainingSampler, runtime: InferenceRuntime
    ) -> None:
        self.schedule, self.sampler, self.runtime = settings.schedule, sampler, runtime
        self.network = create_pretrained_network(self.schedule)
        self.lower_layers = self.network[0]

    def sample_batch(self, rng: np.random.Generator) -> ReidBatch:
        crops = []
        identities: list[int] = []
        identity_indices: dict[object, int] = {}
        for _ in range(self.schedule.batch):
            object_key, views = self.sampler.sample_object(rng, CROPS_PER_IDENTITY)
            if rng.random() < self.schedule.patches:
                object_key, views = (-1, len(identities)), _sample_patch(views[0][0], rng)
            color_seed = int(rng.integers(2**31)) if self.schedule.recolour else None
            identity = identity_indices.setdefault((object_key, color_seed), len(identity_indices))
            for image, mask in views:
                augmentation = sample_augmentation(rng, scale_range=0)
                crop = augmentation.transform_image(crop_object(image, mask, self.schedule.side))
                crops.append(crop if color_seed is None else recolor_image(crop, color_seed))
                identities.append(identity)
        return ReidBatch(np.array(crops), np.array(identities))

    def compute_loss(self, batch: ReidBatch) -> Tensor:
        self.network.train()
        # At a reduced learning rate, the backbone keeps its pretrained batch norm statistics.
        self.lower_layers.train(self.schedule.gentle_share == 1)
        embeddings = DISTANCE_SCALE * self.network.embed_crops(batch.crops, self.runtime)
        return compute_batch_hard_loss(embeddings, self.runtime.to_device(batch.identities))


def create_pretrained_network(settings: ReidTrainingSettings) -> ReidNetwork:
    network, state = ReidNetwork(settings), hub.load_backbone_state(settings.backbone)
    checkpoints.load_state_checked(network[0], state, settings.backbone)
    network.normalization = read_normalization(settings.backbone)
    return network


def _sample_patch(image: Image, rng: np.random.Generator) -> list[ObjectView]:
    """Returns jittered boxes around one random region, as views of a synthetic identity."""
    shape = image.shape[0], image.shape[1]
    size = min(shape) * np.exp(rng.uniform(-2.5, -0.5) + rng.uniform(-0.4, 0.4, 2))
    center = rng.uniform(0.1, 0.9, 2) * shape[::-1]
    box = np.tile(center, 2) + np.append(-size, size) / 2
    offsets = np.tile(size, 2) * rng.normal(0, 0.15, (CROPS_PER_IDENTITY, 4))
    return [(image, box_ops.box_to_mask(box + offset, shape)) for offset in offsets]
