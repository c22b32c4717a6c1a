"""The training loop.

A step's samples, noise and learning rate depend only on the seed and the step index, so a run that
is killed and resumed ends with the same weights as an uninterrupted one.
"""

import math
import time
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import torch
from matplotlib.figure import Figure
from torch.utils.data import DataLoader, Dataset

from vosflow.errors import VosflowError
from vosflow.models import checkpoints
from vosflow.models.optimization import compute_learning_rate, create_optimizer, set_learning_rate
from vosflow.training.recipes.base import TrainingRecipe
from vosflow.utils.atomic_write import atomic_write
from vosflow.utils.progress import advance_progress

SAVE_INTERVAL_SECONDS = 60
MAX_GRADIENT_NORM = 35


def train_network[Batch](
    recipe: TrainingRecipe[Batch], seed: int, device: torch.device, state_directory: Path
) -> list[float]:
    """Trains `recipe.network` and returns each step's loss. Resumes from `state_directory`."""
    network, schedule = recipe.network.to(device), recipe.schedule
    optimizer = create_optimizer(network, recipe.lower_layers, schedule)
    state_path, losses = state_directory / "resume.pt", []
    if state_path.exists():
        state = checkpoints.read_state(state_path)
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        losses = state["losses"]
    advance_progress(len(losses))

    steps, last_save_time = range(len(losses), schedule.steps), time.monotonic()
    for step, batch in zip(steps, _load_batches(recipe, seed, steps, device), strict=True):
        torch.manual_seed(seed * 10**7 + step)
        set_learning_rate(optimizer, compute_learning_rate(schedule, step))
        network.eval()
        loss = recipe.compute_loss(batch)
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise VosflowError(
                f"training diverged at step {step + 1}; "
                f"set learning_rate below {schedule.learning_rate}"
            )
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()
        optimizer.zero_grad()
        advance_progress()
        if time.monotonic() - last_save_time > SAVE_INTERVAL_SECONDS:
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            checkpoints.write_state(state_path, state | {"losses": losses})
            last_save_time = time.monotonic()
    return losses


class _StepDataset[Batch](Dataset[Batch]):
    """Item i is the batch of step i."""

    def __init__(self, recipe: TrainingRecipe[Batch], seed: int) -> None:
        self.recipe, self.seed = recipe, seed

    def __getitem__(self, step: int) -> Batch:
        return self.recipe.sample_batch(np.random.default_rng([self.seed, step]))


def _load_batches[Batch](
    recipe: TrainingRecipe[Batch], seed: int, steps: range, device: torch.device
) -> Iterable[Batch]:
    """While a GPU trains, the job's other threads prepare batches in worker processes."""
    worker_count = torch.get_num_threads() - 1 if device.type == "cuda" else 0
    return DataLoader(
        _StepDataset(recipe, seed),
        batch_size=None,
        sampler=steps,
        num_workers=worker_count,
        collate_fn=lambda batch: batch,
        worker_init_fn=lambda _: cv2.setNumThreads(0),
        # Other start methods would pickle the recipe, with its network.
        multiprocessing_context="fork" if worker_count else None,
    )


def plot_losses(path: Path, title: str, losses: list[float]) -> None:
    """Writes a PNG of each step's loss and its moving average."""
    figure = Figure((6, 3.2), layout="constrained")
    axes, window_size = figure.subplots(), max(len(losses) // 40, 1)
    axes.plot(losses, color="#c5d4e8", linewidth=0.6)
    average = np.convolve(losses, np.ones(window_size) / window_size, "valid")
    axes.plot(np.arange(len(average)) + window_size / 2, average, color="#1f4e86")
    axes.set(title=title, xlabel="step", ylabel="loss", ylim=(0, None))
    with atomic_write(path) as temporary_path:
        figure.savefig(temporary_path, format="png", dpi=100)
