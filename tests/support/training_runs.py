"""Short training runs of the papers' networks, for the default and the OpenMMLab environment."""

import numpy as np
import timm
import torch
from pydantic import TypeAdapter
from safetensors.torch import save_file

from support.synthetic_data import write_coco, write_davis
from vosflow.config.merging import load_settings
from vosflow.config.recipes import RecipeSettings
from vosflow.config.training import TrainingDataSettings
from vosflow.models import checkpoints
from vosflow.models.runtime import InferenceRuntime
from vosflow.training.registry import create_recipe
from vosflow.training.sampler import TrainingSampler
from vosflow.training.trainer import train_network

CPU = InferenceRuntime("cpu", "fp32")
SMALL = load_settings(
    {"preset": "paper-small", "detections.rcnn.side": 96, "masks.deeplab.steps": 2}
)
PAPER = load_settings({"preset": "paper"})


def create_runtime(**checkpoint_paths):
    return InferenceRuntime("cpu", "fp32", checkpoint_paths)


def create_sampler(root):
    videos, coco = write_davis(root, ("a", "b")), write_coco(root / "coco")
    return TrainingSampler(TrainingDataSettings(videos=videos, coco=coco))


def write_untrained_model(directory, architecture):
    """Writes a directory like timm's on the hub: the real pretrained config, and random weights."""
    model = timm.create_model(architecture)
    directory.mkdir(exist_ok=True)
    timm.models._hub.save_config_for_hf(model, directory / "config.json")
    save_file(model.state_dict(), directory / "model.safetensors")
    return str(directory)


class TrainingRun:
    """`overrides` change `schedule`; `sections` are the recipe's other settings."""

    def __init__(self, name, schedule, sampler, runtime=CPU, sections=None, **overrides):
        values = {"recipe": name, "schedule": schedule.model_dump() | overrides}
        self.settings = TypeAdapter(RecipeSettings).validate_python(values | (sections or {}))
        torch.manual_seed(0)
        self.recipe = create_recipe(self.settings, sampler, runtime)
        self.network = self.recipe.network
        self.initial_values = {p: p.detach().clone() for p in self.network.parameters()}

    def train_network(self, state_directory):
        return train_network(self.recipe, 0, CPU.device, state_directory)

    def train_and_save(self, directory):
        """Checks that only trainable parameters changed, and returns the checkpoint's path."""
        losses = self.train_network(directory / self.settings.recipe)
        assert len(losses) == self.recipe.schedule.steps
        changes = {p: not torch.equal(p, initial) for p, initial in self.initial_values.items()}
        assert np.mean([changes[p] for p in changes if p.requires_grad]) > 0.25
        assert not any(changes[p] for p in changes if not p.requires_grad)
        path = directory / f"{self.settings.recipe}.pt"
        checkpoints.save_checkpoint(path, self.network, self.settings.model_dump(mode="json"))
        return path

    def measure_step_ratio(self, state_directory):
        """Trains, and returns the largest update in the lower layers over that in the others.

        Adam's first update equals the learning rate, so after one step this is `gentle_share`.
        """
        self.train_network(state_directory)
        updates = {
            p: (p - initial).abs().max().item() for p, initial in self.initial_values.items()
        }
        lower_update = max(updates.pop(p) for p in self.recipe.lower_layers.parameters())
        return lower_update / max(updates.values())
