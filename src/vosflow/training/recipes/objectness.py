"""OnAVOS's objectness pretraining, in which every annotated object is foreground."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from vosflow.backends.registry import get_backend_spec
from vosflow.config.recipes import ObjectnessRecipeSettings
from vosflow.models.augmentation import sample_augmentation
from vosflow.models.runtime import InferenceRuntime
from vosflow.onavos.trainer import compute_segmentation_loss, create_initial_network
from vosflow.training.recipes.base import TrainingRecipe
from vosflow.training.sampler import LabeledImage, TrainingSampler


class ObjectnessRecipe(TrainingRecipe[list[LabeledImage]]):
    def __init__(
        self,
        settings: ObjectnessRecipeSettings,
        sampler: TrainingSampler,
        runtime: InferenceRuntime,
    ) -> None:
        self.schedule, self.model_settings = settings.schedule, settings.onavos
        self.sampler, self.runtime = sampler, runtime
        backend_class = get_backend_spec("onavos", settings.onavos).import_class()
        self.backend = backend_class(settings.onavos, runtime)
        self.network = network = create_initial_network(self.backend, runtime)
        self.lower_layers = network.get_lower_layers()

    def sample_batch(self, rng: np.random.Generator) -> list[LabeledImage]:
        samples = []
        for _ in range(self.schedule.batch):
            image, labels = self.sampler.sample_image(rng)
            augmentation = sample_augmentation(rng)
            scale = augmentation.scale * self.model_settings.side / min(labels.shape)
            augmentation = replace(augmentation, scale=scale)
            samples.append(
                (augmentation.transform_image(image), augmentation.transform_labels(labels > 0))
            )
        return samples

    def compute_loss(self, batch: list[LabeledImage]) -> Tensor:
        # One image is too few for batch norm statistics, so pretrained ones stay frozen.
        self.network.train(self.model_settings.starts_from_random_weights)
        losses = []
        for image, targets in batch:
            features = self.backend.encode(image)
            with self.runtime.autocast():
                logits = self.network(features)
            losses.append(compute_segmentation_loss(logits, targets))
        return torch.stack(losses).mean()
