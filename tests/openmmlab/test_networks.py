"""The networks that need OpenMMLab: real forward passes and training steps."""

import copy
from pathlib import Path
from unittest.mock import Mock

import mmdet
import numpy as np
import pytest
import timm
import torch
from mmdet.registry import MODELS
from mmengine import Config, init_default_scope
from support.stored_checkpoints import rebuild_checkpoint
from support.synthetic_data import generate_scene
from support.training_runs import (
    CPU,
    PAPER,
    SMALL,
    TrainingRun,
    create_runtime,
    create_sampler,
    write_untrained_model,
)

from vosflow.backends import contracts
from vosflow.backends.detections.conditional_rcnn import ConditionalRcnnDetector
from vosflow.backends.masks.deeplab import DeeplabSegmenter
from vosflow.backends.onavos.dilated_resnet import DilatedResNetOnavosBackend
from vosflow.config.merging import load_settings
from vosflow.models import checkpoints, hub
from vosflow.models.box2seg_samples import crop_input
from vosflow.structures import box_ops
from vosflow.structures.detection import Detection
from vosflow.utils.scheduler import SchedulerLimits, map_concurrently, run_coroutine

SHORT_PAIR_SCHEDULE = {"side": 96, "pool": 2}


@pytest.fixture(scope="module")
def sampler(tmp_path_factory):
    return create_sampler(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def rpn_checkpoint(tmp_path_factory, sampler):
    run = TrainingRun("rpn", SMALL.training.rpn, sampler, steps=3, **SHORT_PAIR_SCHEDULE)
    return run.train_and_save(tmp_path_factory.mktemp("rpn"))


def create_detector_run(settings, sampler, start_path, **overrides):
    runtime, sections = create_runtime(start=start_path), {"rpn": settings.training.rpn}
    return TrainingRun(
        "detector", settings.training.detector, sampler, runtime, sections, **overrides
    )


def detect_object(detector, object_id):
    (first_image, labels), (second_image, _) = generate_scene(0), generate_scene(1)
    first, second = (run_coroutine(detector.encode(image)) for image in (first_image, second_image))
    return detector.create_tracker(first, labels == object_id).detect(second, None)[0]


def test_detector_is_conditional_and_keeps_the_rpn_frozen(tmp_path, sampler, rpn_checkpoint):
    run = create_detector_run(SMALL, sampler, rpn_checkpoint, steps=3, **SHORT_PAIR_SCHEDULE)
    runtime = create_runtime(checkpoint=run.train_and_save(tmp_path))
    detector = ConditionalRcnnDetector(SMALL.detections.rcnn, runtime)
    contracts.check_detector(detector, generate_scene)
    assert detect_object(detector, 1).score != detect_object(detector, 2).score
    expected = checkpoints.read_state(rpn_checkpoint)["state"]
    for name, tensor in detector.network.proposer.state_dict().items():
        assert torch.equal(tensor, expected[name])


def test_rpn_trains_half_of_the_neck_at_gentle_share(tmp_path, sampler):
    run = TrainingRun(
        "rpn", SMALL.training.rpn, sampler, steps=1, gentle_share=0.25, **SHORT_PAIR_SCHEDULE
    )
    assert run.measure_step_ratio(tmp_path) == pytest.approx(0.25, rel=0.02)
    for module in run.network.neck.lateral_convs:
        initial = run.initial_values[module.conv.weight]
        assert initial[:64].any()
        is_changed = (module.conv.weight != initial).flatten(1).any(1)
        assert is_changed.tolist() == [False] * 64 + [True] * 64


@pytest.mark.parametrize("multiplier", [0, 0.25])
def test_gentle_share_scales_the_detector_fusion_layer(
    tmp_path, sampler, rpn_checkpoint, multiplier
):
    overrides = {"steps": 1, "gentle_share": multiplier, **SHORT_PAIR_SCHEDULE}
    run = create_detector_run(SMALL, sampler, rpn_checkpoint, **overrides)
    assert run.measure_step_ratio(tmp_path) == pytest.approx(multiplier, rel=0.02)


def test_full_size_detector_starts_from_a_mask_rcnn_checkpoint(tmp_path, sampler):
    init_default_scope("mmdet")
    config_path = Path(mmdet.__file__).parent / ".mim/configs/mask_rcnn"
    config = Config.fromfile(config_path / "mask-rcnn_r101_fpn_2x_coco.py")
    torch.save({"state_dict": MODELS.build(config.model).state_dict()}, tmp_path / "coco.pth")
    run = create_detector_run(PAPER, sampler, tmp_path / "coco.pth", steps=1, batch=1, side=96)
    run.train_and_save(tmp_path)


def test_box2seg_learns_to_segment_a_box(tmp_path, sampler):
    run = TrainingRun("box2seg", SMALL.training.box2seg, sampler, steps=30, side=48)
    runtime = create_runtime(checkpoint=run.train_and_save(tmp_path))
    segmenter = DeeplabSegmenter(SMALL.masks.deeplab, runtime)
    assert contracts.check_segmenter(segmenter, generate_scene) > 0.5


def test_fine_tuning_learns_the_prompt_from_a_bank_of_crops(tmp_path, sampler, monkeypatch):
    """The prompt is the left half of an object, which pretraining would never produce."""
    run = TrainingRun("box2seg", SMALL.training.box2seg, sampler, steps=1, side=64, warp=0)
    settings = SMALL.masks.deeplab.model_copy(update={"steps": 60, "bank": 6})
    segmenter = DeeplabSegmenter(settings, create_runtime(checkpoint=run.train_and_save(tmp_path)))
    expected_state = copy.deepcopy(segmenter.network.state_dict())
    backbone = segmenter.network.backbone
    monkeypatch.setattr(backbone, "encode", Mock(wraps=backbone.encode))
    image, labels = generate_scene(0)
    center_x, _ = box_ops.get_center(box_ops.mask_to_box(labels == 1))
    prompt_mask = (labels == 1) & (np.arange(labels.shape[1]) < center_x)
    refiner = segmenter.create_refiner(image, prompt_mask, 0)
    assert backbone.encode.call_count == 6
    [refined] = refiner.refine(image, [Detection(box_ops.mask_to_box(prompt_mask), 1)])
    assert (refined.mask & prompt_mask).sum() / (refined.mask | prompt_mask).sum() > 0.8
    torch.testing.assert_close(segmenter.network.state_dict(), expected_state, atol=0, rtol=0)


def test_full_size_box2seg_uses_the_normalization_of_xception(tmp_path, sampler):
    schedule = PAPER.training.box2seg
    backbone = write_untrained_model(tmp_path / "model", schedule.architecture)
    run = TrainingRun("box2seg", schedule, sampler, steps=1, batch=2, side=97, backbone=backbone)
    runtime = create_runtime(checkpoint=run.train_and_save(tmp_path))
    network, inputs = DeeplabSegmenter(PAPER.masks.deeplab, runtime).network, []
    network.backbone.register_forward_pre_hook(lambda _, arguments: inputs.extend(arguments))
    network(network.encode(np.resize(np.uint8([0, 255, 51, 255]), (1, 33, 33, 4))))
    assert inputs[0][0, :, 0, 0].tolist() == pytest.approx([-1, 1, -0.6, 1])


def test_box2seg_continues_from_the_previous_dataset(tmp_path, sampler):
    overrides = {"steps": 1, "side": 33, "batch": 2}
    first = TrainingRun("box2seg", SMALL.training.box2seg, sampler, **overrides)
    runtime = create_runtime(start=first.train_and_save(tmp_path))
    second = TrainingRun("box2seg", SMALL.training.box2seg, sampler, runtime, **overrides)
    assert all(map(torch.equal, first.network.parameters(), second.network.parameters()))


def test_dilated_resnet_reproduces_the_pretrained_network_at_stride_8():
    settings = load_settings({"preset": "onavos-paper"}).onavos
    backend = DilatedResNetOnavosBackend(settings, CPU)
    reference = timm.create_model("resnet50", features_only=True).eval()
    reference.load_state_dict(hub.load_backbone_state(settings.resnet50.model), strict=False)
    network, pixels = backend.build().eval(), backend.encode(generate_scene(0)[0][:64, :64])
    with torch.no_grad():
        features, expected = network.backbone(pixels)[-1], reference(pixels)[-1]
        assert network(pixels).shape == (64, 64)
    assert features.shape[2:] == (8, 8)
    torch.testing.assert_close(features[..., ::4, ::4], expected, atol=1e-3, rtol=1e-3)


def test_objectness_trains_every_layer_with_frozen_batch_norm(tmp_path, sampler):
    settings = load_settings({"preset": "onavos-paper"})
    sections = {"onavos": {"backend": "resnet50", "side": 32}}
    run = TrainingRun("objectness", settings.training.objectness, sampler, CPU, sections, steps=1)
    expected_mean = run.network.backbone.norm1.running_mean.clone()
    assert run.measure_step_ratio(tmp_path) == pytest.approx(0.1, rel=0.05)
    assert torch.equal(run.network.backbone.norm1.running_mean, expected_mean)
    stem_weight = run.network.backbone.conv1.weight
    assert not torch.equal(stem_weight, run.initial_values[stem_weight])


def test_version_1_detector_gives_its_recorded_output(tmp_path):
    path, expected = rebuild_checkpoint("ConditionalRcnn", tmp_path)
    detector = ConditionalRcnnDetector(SMALL.detections.rcnn, create_runtime(checkpoint=path))
    detection = detect_object(detector, 1)
    assert [*detection.box, detection.score] == pytest.approx(expected, rel=1e-4)


def test_batched_frames_give_the_same_features(tmp_path):
    path, _ = rebuild_checkpoint("ConditionalRcnn", tmp_path)
    detector = ConditionalRcnnDetector(SMALL.detections.rcnn, create_runtime(checkpoint=path))
    batch_sizes = []
    backbone = detector.network.proposer.backbone
    backbone.register_forward_pre_hook(lambda _, inputs: batch_sizes.append(len(inputs[0])))
    images = [generate_scene(0)[0], generate_scene(0)[0][:, :64], generate_scene(3, seed=1)[0]]
    batched = run_coroutine(map_concurrently(detector.encode, images), SchedulerLimits(1, 4))
    assert sorted(batch_sizes) == [1, 2]
    for image, features in zip(images, batched, strict=True):
        expected = run_coroutine(detector.encode(image))
        torch.testing.assert_close(features.levels, expected.levels, atol=1e-3, rtol=1e-3)


def test_version_1_box2seg_gives_its_recorded_output(tmp_path):
    path, expected = rebuild_checkpoint("Box2Seg", tmp_path)
    network = DeeplabSegmenter(SMALL.masks.deeplab, create_runtime(checkpoint=path)).network
    image, labels = generate_scene(1)
    crop, _ = crop_input(image, box_ops.mask_to_box(labels == 1), network.settings)
    logits = network(network.encode(crop[None]))[0, ::20, ::20]
    assert logits.flatten().tolist() == pytest.approx(expected, abs=1e-5)


def test_fine_tuning_scales_the_backbone_rate_by_the_stored_gentle_share(tmp_path):
    path, _ = rebuild_checkpoint("Box2Seg", tmp_path)
    settings = SMALL.masks.deeplab.model_copy(update={"steps": 1, "decay": False})
    segmenter = DeeplabSegmenter(settings, create_runtime(checkpoint=path))
    image, labels = generate_scene(0)
    refiner = segmenter.create_refiner(image, labels == 1, 0)
    # Adam's first update equals the learning rate.
    for name, multiplier in ("backbone", 0.03), ("head", 1):
        before, after = (getattr(item.network, name).parameters() for item in (segmenter, refiner))
        update = max((a - b).abs().max().item() for a, b in zip(after, before, strict=True))
        assert update == pytest.approx(multiplier * settings.learning_rate, rel=0.02)
