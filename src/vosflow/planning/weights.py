"""Where a backend's weights come from: the hub, a file, or training."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from vosflow.config.base import BaseSettings
from vosflow.config.onavos import RANDOM_WEIGHTS, OnavosModelSettings
from vosflow.config.recipes import (
    Box2SegRecipeSettings,
    DetectorRecipeSettings,
    ObjectnessRecipeSettings,
    RecipeSettings,
    ReidRecipeSettings,
    RpnRecipeSettings,
    TrainingJobSettings,
)
from vosflow.config.training import DatasetName
from vosflow.data.training_fingerprint import fingerprint_training_data, restrict_data
from vosflow.errors import VosflowError
from vosflow.models import hub
from vosflow.planning.cache_keys import ShardFactory
from vosflow.planning.shards import Resources, Shard
from vosflow.training.registry import get_recipe_dependencies
from vosflow.utils.download import is_url
from vosflow.utils.hashing import hash_file, hash_values

IMAGE_DATASETS: tuple[DatasetName, ...] = "coco", "pascal"
VIDEO_DATASETS: tuple[DatasetName, ...] = ("videos",)
# Weighs training in the progress bar: an upper bound on a CPU, like `BackendSpec.seconds_per_mask`.
TRAINING_SECONDS_PER_STEP = 30


class WeightsResolver:
    """Creates the `weights` and `training` shards of one run."""

    def __init__(self, factory: ShardFactory) -> None:
        self._factory, self._settings = factory, factory.settings
        self._training = factory.settings.training
        self._resolved: dict[tuple[str, str], dict[str, Shard]] = {}

    def resolve(self, settings: BaseSettings | None, stage: str) -> dict[str, Shard]:
        """Return the files that a backend loads: each `*model` setting, and `checkpoint`."""
        values = dict(settings or ())
        memo_key = hash_values(values), stage
        if memo_key not in self._resolved:
            weights = {
                name: self._add_model(value)
                for name, value in values.items()
                if name.endswith("model")
            }
            trainers = {
                "detections": self._add_detector,
                "masks": self._add_box2seg,
                "reid": self._add_reid,
            }
            if values.get("checkpoint"):
                weights["checkpoint"] = self._add_file(values["checkpoint"])
            elif "checkpoint" in values:
                weights["checkpoint"] = trainers[stage]()
            self._resolved[memo_key] = weights
        return dict(self._resolved[memo_key])

    def resolve_onavos(self) -> dict[str, Shard]:
        """Return the base network's files, and as `checkpoint` the last pretraining step's."""
        onavos = self._settings.onavos
        weights = self.resolve(onavos.backend_settings, "onavos")
        if onavos.checkpoint:
            return weights | {"checkpoint": self._add_file(onavos.checkpoint)}
        if onavos.backend == "wide_resnet" and not onavos.starts_from_random_weights:
            if not onavos.wide_resnet.weights:
                raise VosflowError(
                    "onavos.backend=wide_resnet has no base network: set onavos.wide_resnet.weights "
                    f"to a published .params file or to `{RANDOM_WEIGHTS}`, set onavos.checkpoint, "
                    "or use onavos.backend=resnet50"
                )
            weights["weights"] = self._add_file(onavos.wide_resnet.weights)
        if not onavos.pretrain and not onavos.starts_from_random_weights:
            return weights
        self._select_datasets(IMAGE_DATASETS + VIDEO_DATASETS, "onavos")
        model_values = onavos.get_effective_settings().items()
        model = OnavosModelSettings.model_validate(
            {
                name: value
                for name, value in model_values
                if name in OnavosModelSettings.model_fields
            }
        )
        for name, schedule, datasets in (
            ("objectness", self._training.objectness, IMAGE_DATASETS),
            ("domain_objectness", self._training.domain_objectness, VIDEO_DATASETS),
        ):
            if configured := self._list_configured(datasets):
                recipe = ObjectnessRecipeSettings(schedule=schedule, onavos=model)
                weights["checkpoint"] = self._add_training(recipe, configured, weights, name)
        return weights

    def _add_model(self, name: str) -> Shard:
        settings = {"model": name, "revision": hub.get_revision(name)}
        return self._factory.create_shard(
            "weights", f"{_sanitize_name(name)}.txt", settings, suffix=""
        )

    def _add_file(self, name: str) -> Shard:
        if not is_url(name) and not Path(name).is_file():
            raise VosflowError(f"{name}: no such checkpoint file")
        settings = {"file": name, "content_hash": None if is_url(name) else hash_file(Path(name))}
        return self._factory.create_shard("weights", _sanitize_name(name), settings, suffix="")

    def _add_detector(self) -> Shard:
        rpn = self._training.rpn
        datasets = self._select_datasets(VIDEO_DATASETS + IMAGE_DATASETS, "detections.rcnn")
        if rpn.mask_rcnn:
            start = self._add_file(rpn.mask_rcnn)
        else:
            backbone = {"backbone": self._add_model(rpn.backbone)}
            start = self._add_training(RpnRecipeSettings(schedule=rpn), datasets, backbone)
        recipe = DetectorRecipeSettings(schedule=self._training.detector, rpn=rpn)
        pair_datasets = self._list_configured(VIDEO_DATASETS) or datasets
        return self._add_training(recipe, pair_datasets, {"start": start})

    def _add_box2seg(self) -> Shard:
        """Trains on each dataset in turn. No step's key depends on the later datasets."""
        schedule = self._training.box2seg
        datasets = self._select_datasets(schedule.datasets, "masks.deeplab")
        weights = {"backbone": self._add_model(schedule.backbone)}
        if schedule.is_frozen:
            weights["detail_model"] = self._add_model(schedule.detail_model)
        for dataset in datasets:
            step_schedule = schedule.model_copy(update={"datasets": (dataset,)})
            recipe = Box2SegRecipeSettings(schedule=step_schedule)
            weights = {"start": self._add_training(recipe, [dataset], weights)}
        return weights["start"]

    def _add_reid(self) -> Shard:
        schedule = self._training.reid
        datasets = self._select_datasets(VIDEO_DATASETS, "reid.triplet")
        backbone = {"backbone": self._add_model(schedule.backbone)}
        return self._add_training(ReidRecipeSettings(schedule=schedule), datasets, backbone)

    def _add_training(
        self,
        recipe: RecipeSettings,
        datasets: Sequence[DatasetName],
        weights: Mapping[str, Shard],
        name: str | None = None,
    ) -> Shard:
        settings = TrainingJobSettings(network=recipe, data=restrict_data(self._training, datasets))
        fingerprint = fingerprint_training_data(
            settings.data, self._settings.out, self._factory.data_fingerprints
        )
        environment, modules = get_recipe_dependencies(recipe)
        return self._factory.create_shard(
            "training",
            name or recipe.recipe,
            settings.model_dump(mode="json"),
            resources=Resources(
                environment=environment,
                uses_network=True,
                threads=self._settings.compute.threads,
                memory_mb=16_000,
                minutes=30 + recipe.schedule.steps // 60,
                seconds=recipe.schedule.steps * TRAINING_SECONDS_PER_STEP,
            ),
            weights=weights,
            modules=modules,
            input_hashes={"training data": fingerprint.content_hash},
            suffix=".pt",
            step_count=recipe.schedule.steps,
        )

    def _list_configured(self, datasets: Sequence[DatasetName]) -> list[DatasetName]:
        return [dataset for dataset in datasets if getattr(self._training, dataset)]

    def _select_datasets(self, datasets: Sequence[DatasetName], key: str) -> list[DatasetName]:
        """Return those `datasets` that are configured; the backend `key` needs at least one."""
        if configured := self._list_configured(datasets):
            return configured
        options = " or ".join(f"training.{dataset}" for dataset in datasets)
        raise VosflowError(
            f"{key} has no weights: set {key}.checkpoint, or set {options} to train them"
        )


def _sanitize_name(name: str) -> str:
    """Return the last component of a path, URL or model name, in characters safe for a rule."""
    return re.sub(r"[^\w.-]", "_", Path(name).name, flags=re.ASCII).lstrip(".")[-80:] or "model"
