"""The `training` stage: annotated data → the checkpoint and loss curve of one network."""

import shutil
from pathlib import Path

import torch

from vosflow.config.recipes import TrainingJobSettings
from vosflow.data.training_fingerprint import fingerprint_training_data
from vosflow.errors import VosflowError
from vosflow.models import checkpoints
from vosflow.models.runtime import InferenceRuntime
from vosflow.training.registry import create_recipe
from vosflow.training.sampler import TrainingSampler
from vosflow.training.trainer import plot_losses, train_network

_DATA_CHANGED = "the training data changed during the run; run again"


def run_training(
    output_path: Path,
    settings: TrainingJobSettings,
    runtime: InferenceRuntime,
    expected_data_hash: str,
    output_directory: Path,
) -> None:
    """Train one network, if the data have the content `expected_data_hash` throughout."""
    fingerprint = fingerprint_training_data(settings.data, output_directory)
    if fingerprint.content_hash != expected_data_hash:
        raise VosflowError(_DATA_CHANGED)
    seed, state_directory = settings.data.seed, output_path.with_suffix(".partial")
    torch.manual_seed(seed)
    recipe = create_recipe(settings.network, TrainingSampler(settings.data), runtime)
    losses = train_network(recipe, seed, runtime.device, state_directory)
    if fingerprint_training_data(settings.data, output_directory) != fingerprint:
        shutil.rmtree(state_directory, ignore_errors=True)
        raise VosflowError(_DATA_CHANGED)
    plot_losses(output_path.with_suffix(".png"), output_path.stem, losses)
    # The data's paths stay out of the checkpoint, which may be shared.
    stored_settings = settings.network.model_dump(mode="json")
    checkpoints.save_checkpoint(output_path, recipe.network.cpu(), stored_settings)
    shutil.rmtree(state_directory, ignore_errors=True)
