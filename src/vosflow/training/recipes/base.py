"""What the training loop needs from a recipe."""

from abc import ABC, abstractmethod

import numpy as np
from torch import Tensor, nn

from vosflow.config.training import OptimizerSettings
from vosflow.models.checkpoints import CheckpointedNetwork


class TrainingRecipe[Batch](ABC):
    """Constructed from (its settings in config/recipes.py, TrainingSampler, InferenceRuntime)."""

    network: CheckpointedNetwork
    schedule: OptimizerSettings
    lower_layers: nn.Module  # trained at `schedule.gentle_share` times the learning rate

    @abstractmethod
    def sample_batch(self, rng: np.random.Generator) -> Batch:
        """Returns one step's samples. May run in a worker process."""

    @abstractmethod
    def compute_loss(self, batch: Batch) -> Tensor:
        """Returns a scalar. The network is in evaluation mode unless this method changes that."""
