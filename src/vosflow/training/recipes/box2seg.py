"""Box2Seg's pretraining, on any annotated object."""

import numpy as np
from torch import Tensor

from vosflow.config.recipes import Box2SegRecipeSettings
from vosflow.config.training import Box2SegTrainingSettings
from vosflow.models import checkpoints
from vosflow.models.box2seg import Box2Seg, create_box2seg
from vosflow.models.box2seg_samples import Box2SegSample, generate_sample
from vosflow.models.runtime import InferenceRuntime
from vosflow.training.recipes.base import TrainingRecipe
from vosflow.training.sampler import TrainingSampler

FRAME_SHORT_SIDE = 480


class Box2SegRecipe(TrainingRecipe[list[Box2SegSample]]):
    network: Box2Seg
    schedule: Box2SegTrainingSettings

    def __init__(
        self, settings: Box2SegRecipeSettings, sampler: TrainingSampler, runtime: InferenceRuntime
    ) -> None:
        self.schedule, self.sampler = settings.schedule, sampler
        self.network = create_box2seg(self.schedule, runtime)
        self.lower_layers = self.network.get_lower_layers()
        if path := runtime.checkpoints.get("start"):  # from the previous dataset
            self.network.restore_checkpoint(checkpoints.load_checkpoint(path, Box2Seg))
        else:
            self.network.load_pretrained_weights()

    def sample_batch(self, rng: np.random.Generator) -> list[Box2SegSample]:
        samples: list[Box2SegSample] = []
        while len(samples) < self.schedule.batch:
            pair = self.sampler.sample_pair(rng, FRAME_SHORT_SIDE, self.schedule.pasted)
            for image, labels in pair:
                if labels.any():
                    mask = labels == rng.choice(np.unique(labels[labels > 0]))
                    samples.append(generate_sample(image, mask, self.schedule, rng))
        return samples[: self.schedule.batch]

    def compute_loss(self, batch: list[Box2SegSample]) -> Tensor:
        self.network.head.train()
        crops, targets = map(np.array, zip(*batch, strict=True))
        return self.network.compute_loss(self.network.encode(crops), targets)
