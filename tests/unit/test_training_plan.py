"""Which networks are trained, on which data and from which weights."""

import json

import numpy as np
import pytest
from support.synthetic_data import SHAPE, generate_scene, save_image, write_coco, write_davis

from vosflow.data import training_fingerprint
from vosflow.data.training_datasets import list_mapillary_images, list_training_sequences
from vosflow.errors import VosflowError
from vosflow.planning.environment import Deployment
from vosflow.planning.workflow_plan import WorkflowPlan


def write_mapillary(root, config_name="config_v1.2.json", subdirectory="v1.2/instances"):
    """Class 1 is a background class. The scene's two objects are instances 0 and 1 of class 2."""
    image, labels = generate_scene(0)
    save_image(root / "training/images/a.jpg", image)
    values = np.array([256, 512, 513], np.uint16)[labels]
    save_image(root / "training" / subdirectory / "a.png", values)
    classes = [{"instances": has_instances} for has_instances in (True, False, True)]
    (root / config_name).write_text(json.dumps({"labels": classes}))
    return root


@pytest.fixture
def data(tmp_path):
    return {
        "videos": write_davis(tmp_path / "davis", length=2),
        "coco": write_coco(tmp_path / "coco", 1),
        "mapillary": write_mapillary(tmp_path / "mapillary"),
    }


@pytest.fixture
def create_plan(tmp_path, data):
    model = tmp_path / "model"
    model.mkdir()
    for name in "config.json", "model.safetensors":
        (model / name).touch()
    defaults = {
        "input": data["videos"],
        "out": tmp_path / "results",
        "training.box2seg.backbone": str(model),
    }
    return lambda config: WorkflowPlan(defaults | config, Deployment(use_conda=True))


def list_shards(plan, stage):
    return [shard for shard in plan.shards.values() if shard.stage == stage]


def list_datasets(shard):
    return [name for name in ("mapillary", "coco", "videos") if shard.settings["data"][name]]


@pytest.mark.parametrize(
    "layout",
    [
        ("config.json", "instances"),
        ("config_v1.2.json", "v1.2/instances"),
        ("config_v2.0.json", "v2.0/instances"),
    ],
)
def test_mapillary_instances_are_objects(tmp_path, layout):
    [[annotated_image]] = list_mapillary_images(write_mapillary(tmp_path, *layout))
    image, labels = annotated_image.read()
    assert image.shape == (*SHAPE, 3)
    pairs = set(zip(generate_scene(0)[1].flat, labels.flat, strict=True))
    assert pairs in ({(0, 0), (1, 1), (2, 2)}, {(0, 0), (1, 2), (2, 1)})


def test_invalid_mapillary_root_is_rejected(create_plan, data):
    config = {"masks.backend": "deeplab", "training.mapillary": data["mapillary"]}
    (data["mapillary"] / "training/images/a.jpg").unlink()
    with pytest.raises(VosflowError, match=r"a\.jpg is missing"):
        create_plan(config)
    (data["mapillary"] / "config_v1.2.json").unlink()
    with pytest.raises(VosflowError, match=r"must contain config_v1\.2\.json"):
        create_plan(config)


def test_box2seg_trains_on_each_dataset_in_turn(create_plan, data):
    config = {"masks.backend": "deeplab", "training": data}
    plan = create_plan(config)
    first, second, third = steps = list_shards(plan, "training")
    assert list(map(list_datasets, steps)) == [["mapillary"], ["coco"], ["videos"]]
    assert (second.weights, third.weights) == ({"start": first.path}, {"start": second.path})
    assert list_shards(plan, "masks")[0].weights == {"checkpoint": third.path}
    paper_plan = create_plan(config | {"training.box2seg.datasets": ["mapillary", "coco"]})
    assert [step.path for step in list_shards(paper_plan, "training")] == [first.path, second.path]


def test_wide_resnet_starts_from_random_weights_only_on_request(create_plan, data, tmp_path):
    config = {"preset": "onavos-paper", "onavos.backend": "wide_resnet", "training": data}
    with pytest.raises(VosflowError, match="has no base network"):
        create_plan(config)
    plan = create_plan(config | {"onavos.wide_resnet.weights": "random"})
    assert list_shards(plan, "training")[0].weights == {}
    (path := tmp_path / "voc.params").touch()
    plan = create_plan(config | {"onavos.wide_resnet.weights": str(path)})
    assert list_shards(plan, "training")[0].weights["weights"].name == "voc.params"


def test_onavos_ablation_is_table_1(create_plan, data):
    plan = create_plan({"sweep.study": "onavos_ablation", "training": data, "onavos.side": 96})
    variants = [run.onavos for run in plan.runs[1:]]
    rows = [(v.online_steps, v.upsampling, v.lucid) for v in variants]
    expected = [(0, False, False), (15, False, False), (15, True, False), (15, True, True)]
    assert rows[::2] == [*expected, expected[-1]]
    assert rows[1::2] == expected
    assert [(v.seed, v.members) for v in variants] == [(0, 1), (1, 1)] * 4 + [(0, 4)]
    assert {
        (v.backend, v.side, v.positive_threshold, v.negative_threshold, v.negative_distance)
        for v in variants
    } == {("resnet50", 96, 0.99, 0, 190)}
    # The ensemble reuses the fourth row's two runs, and pretraining depends only on `upsampling`.
    assert len(list_shards(plan, "onavos_member")) == 10
    assert list(map(list_datasets, list_shards(plan, "training"))) == [["coco"], ["videos"]] * 2


def test_plan_lists_each_training_dataset_once(create_plan, data, monkeypatch):
    listed = []

    def list_sequences(settings):
        listed.extend(name for name in data if getattr(settings, name))
        return list_training_sequences(settings)

    monkeypatch.setattr(training_fingerprint, "list_training_sequences", list_sequences)
    config = {f"training.{name}": path for name, path in data.items()} | {
        "masks.backend": "deeplab",
        "reid.backend": "triplet",
        "training.reid.backbone": str(data["videos"].with_name("model")),
        "sweep.grid": {"training.seed": [1, 2]},
    }
    assert len(list_shards(create_plan(config), "training")) > 2 * len(data)
    assert sorted(listed) == sorted(data)
