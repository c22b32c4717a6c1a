"""The default environment's backends, on their real weights."""

import platform
from copy import copy
from functools import cache, partial

import cv2
import numpy as np
import pytest
import torch
from support.synthetic_data import generate_scene, generate_texture

from vosflow.backends import contracts
from vosflow.backends.detections.sam2 import Sam2Detector
from vosflow.backends.flow.dis import DisFlowEstimator
from vosflow.backends.flow.patch_matching import PatchMatchingEstimator
from vosflow.backends.masks.passthrough import PassthroughSegmenter
from vosflow.backends.masks.sam2 import Sam2Segmenter
from vosflow.backends.reid.color_histogram import ColorHistogramEmbedder
from vosflow.backends.reid.dinov2 import Dinov2Embedder
from vosflow.config.merging import load_settings
from vosflow.errors import VosflowError
from vosflow.evaluation.metrics import compute_region_similarity
from vosflow.models.runtime import InferenceRuntime
from vosflow.models.sam2.model import MAX_LOGIT_GAIN, Sam2Model
from vosflow.structures import box_ops
from vosflow.structures.detection import Detection
from vosflow.utils.scheduler import SchedulerLimits, map_concurrently, run_coroutine

SETTINGS = load_settings(
    {"detections.sam2.side": 192, "masks.sam2": {"side": 160, "min_zoom": 0, "steps": 4}}
)
CPU = InferenceRuntime("cpu", "fp32")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="int8 is for x86")
each_precision = pytest.mark.parametrize(
    "precision", ["fp32", "bf16", pytest.param("int8", marks=on_x86)]
)


@pytest.fixture(scope="module", autouse=True)
def share_models():
    """Loads the SAM 2.1 model once for each precision."""
    load_model = cache(lambda name, precision: Sam2Model(name, InferenceRuntime("cpu", precision)))
    with pytest.MonkeyPatch.context() as monkeypatch:
        for stage in "detections", "masks":
            monkeypatch.setattr(
                f"vosflow.backends.{stage}.sam2.Sam2Model",
                lambda name, runtime: load_model(name, runtime.precision),
            )
        yield


def create_detector(precision="fp32"):
    return Sam2Detector(SETTINGS.detections.sam2, InferenceRuntime("cpu", precision))


def create_segmenter(precision="fp32", **overrides):
    settings = SETTINGS.masks.sam2.model_copy(update=overrides)
    return Sam2Segmenter(settings, InferenceRuntime("cpu", precision))


def create_tracker(detector, image, mask):
    return run_coroutine(detector.create_tracker(run_coroutine(detector.encode(image)), mask))


def refine_detection(segmenter, prompt_mask, image, detection):
    """Returns the refined detection, and the number of frames that entered memory."""
    refiner = run_coroutine(segmenter.create_refiner(generate_scene(0)[0], prompt_mask, 0))
    [refined] = run_coroutine(refiner.refine(image, [detection]))
    return refined, len(refiner.memory.recent)


def override_predictions(monkeypatch, model, **fields):
    predict_masks = model.predict_masks

    async def predict_with_overrides(*arguments, **keywords):
        return (await predict_masks(*arguments, **keywords))._replace(**fields)

    monkeypatch.setattr(model, "predict_masks", predict_with_overrides)


def get_left_part(mask, fraction):
    box = box_ops.mask_to_box(mask)
    return mask & (np.arange(mask.shape[1]) < box[0] + fraction * box_ops.get_size(box)[0])


@each_precision
def test_sam2_detector_meets_contract(precision):
    best = contracts.check_detector(create_detector(precision))
    expected_box = box_ops.mask_to_box(contracts.generate_two_disks(1)[1] == 1)
    assert box_ops.compute_iou(best.box, expected_box) > 0.8


def test_tracker_copy_is_a_snapshot():
    detector, (image, labels) = create_detector(), generate_scene(0)
    near, far = (run_coroutine(detector.encode(generate_scene(frame)[0])) for frame in (1, 20))
    tracker, unused_tracker = (create_tracker(detector, image, labels == 1) for _ in range(2))
    snapshot = copy(tracker)
    run_coroutine(tracker.detect(far, None))
    advanced, restored, unused = (
        run_coroutine(item.detect(near, None))[0].quality
        for item in (tracker, snapshot, unused_tracker)
    )
    assert restored == unused != advanced


@pytest.mark.parametrize(
    ("object_score", "jumps", "entry_count"), [(0.8, False, 1), (0.8, True, 0), (0.99, True, 1)]
)
def test_jump_enters_memory_only_with_high_score(object_score, jumps, entry_count, monkeypatch):
    detector, (image, labels) = create_detector(), generate_scene(0)
    tracker, shift = create_tracker(detector, image, labels == 1), image.shape[1] // 2 * jumps
    override_predictions(monkeypatch, detector.model, object_score=object_score)
    features = run_coroutine(detector.encode(np.roll(image, shift, axis=1)))
    best = run_coroutine(tracker.detect(features, box_ops.mask_to_box(labels == 1)))[0]
    assert compute_region_similarity(best.mask, np.roll(labels == 1, shift, axis=1)) > 0.7
    assert len(tracker.memory.recent) == entry_count


@pytest.mark.parametrize(("shift", "encoding_count"), [(0, 1), (70, 2)])
def test_frame_is_encoded_again_only_if_the_object_leaves_its_region(
    shift, encoding_count, monkeypatch
):
    detector, (image, labels) = create_detector(), generate_scene(0, ids=(1,))
    tracker, box = create_tracker(detector, image, labels == 1), box_ops.mask_to_box(labels == 1)
    encode_image, cell_counts = detector.model.encode_image, []

    async def count_cells(*arguments):
        features = await encode_image(*arguments)
        cell_counts.append(len(features.layout))
        return features

    async def detect_in_region():
        expected = Detection(box_ops.expand_box(box, 8, labels.shape), 1)
        features = await detector.encode_regions(np.roll(image, shift, axis=1), [expected])
        return await tracker.detect(features, box)

    monkeypatch.setattr(detector.model, "encode_image", count_cells)
    best = run_coroutine(detect_in_region())[0]
    assert compute_region_similarity(best.mask, np.roll(labels == 1, shift, axis=1)) > 0.7
    assert len(cell_counts) == encoding_count
    assert cell_counts[0] < 0.75 * 5 * 7


def test_excluded_instance_gives_way_to_an_identical_one():
    detector, (image, labels) = create_detector(), generate_scene(0, ids=(1,))
    tracker, shift = create_tracker(detector, image, labels == 1), image.shape[1] // 2
    instances = labels == 1, np.roll(labels == 1, shift, axis=1)
    both = np.where(instances[1][..., None], np.roll(image, shift, axis=1), image)
    features = run_coroutine(detector.encode(both))
    for excluded, expected in instances, instances[::-1]:
        best = run_coroutine(copy(tracker).detect_outside(features, excluded))[0]
        assert compute_region_similarity(best.mask, expected) > 0.7


@each_precision
def test_sam2_segmenter_meets_contract(precision):
    assert contracts.check_segmenter(create_segmenter(precision, max_zoom=0.6)) > 0.85


def test_wrong_prior_mask_does_not_hide_part_of_the_object():
    (image, labels), prompt_mask = generate_scene(1), generate_scene(0)[1] == 1
    segmenter, expected = create_segmenter(side=320, steps=0, band=0), labels == 1
    for prior in expected, get_left_part(expected, 0.25):
        detection = Detection(box_ops.mask_to_box(expected), 1, 1, prior, interpolated=True)
        refined, _ = refine_detection(segmenter, prompt_mask, image, detection)
        assert compute_region_similarity(refined.mask, expected) > 0.85


def test_only_a_confident_detection_overrides_a_different_refined_mask():
    (image, labels), prompt_mask = generate_scene(1), generate_scene(0)[1] == 1
    whole, half = labels == 1, get_left_part(labels == 1, 0.5)
    for quality, expected in (0.9, half), (0.3, whole):
        detection = Detection(box_ops.mask_to_box(whole), 1, quality, half)
        refined, entry_count = refine_detection(
            create_segmenter(steps=0), prompt_mask, image, detection
        )
        assert compute_region_similarity(refined.mask, expected) > 0.75
        assert entry_count == 0


@pytest.mark.parametrize(
    ("score", "crop_score", "overlaps", "is_visible"),
    [
        (0.3, 0.99, True, True),
        (0.3, 0.6, True, False),
        (0.4, 0.85, True, False),
        (0.3, 0.99, False, False),
        (0.7, 0.99, False, False),
        (0.95, 0.01, True, True),
    ],
)
def test_uncertain_detection_is_visible_only_if_the_crop_confirms_it(
    score, crop_score, overlaps, is_visible, monkeypatch
):
    (image, labels), prompt_mask = generate_scene(1), generate_scene(0)[1] == 1
    segmenter, expected = create_segmenter(steps=0), labels == 1
    override_predictions(monkeypatch, segmenter.model, object_score=crop_score)
    mask = expected if overlaps else get_left_part(expected, 0.15)
    detection = Detection(box_ops.mask_to_box(expected), score, 0, mask)
    refined, entry_count = refine_detection(segmenter, prompt_mask, image, detection)
    assert refined.is_visible == is_visible
    assert entry_count == (is_visible and crop_score > 0.5)


def test_refined_mask_omits_a_component_outside_the_detection(monkeypatch):
    (image, labels), prompt_mask = generate_scene(1), generate_scene(0)[1] == 1
    segmenter, expected = create_segmenter(steps=0, band=None), labels == 1
    predict_masks = segmenter.model.predict_masks

    async def predict_with_distractor(*arguments, **keywords):
        prediction = await predict_masks(*arguments, **keywords)
        prediction.logits[:, :2, :2] = 8
        return prediction

    monkeypatch.setattr(segmenter.model, "predict_masks", predict_with_distractor)
    component_counts = []
    for prior in expected, None:
        detection = Detection(box_ops.mask_to_box(expected), 1, 0.8, prior)
        refined, _ = refine_detection(segmenter, prompt_mask, image, detection)
        component_counts.append(cv2.connectedComponents(refined.mask.view(np.uint8))[0] - 1)
    assert component_counts == [1, 2]


def test_fine_tuned_head_raises_logits_by_at_most_the_limit():
    model = create_segmenter().model
    features = run_coroutine(
        model.encode_image(box_ops.resize_image(generate_scene(0)[0], (96, 96)))
    )
    predict = partial(model.predict_masks, features, features.layout.select_computed())
    pretrained, fine_tuned = (
        run_coroutine(predict(head_parameters=parameters)).logits
        for parameters in (None, 0.5 * model.head.parameters)
    )
    assert (fine_tuned - pretrained).max() == pytest.approx(MAX_LOGIT_GAIN, abs=1e-3)


def test_fine_tuning_learns_the_prompt_boundary():
    image, labels = generate_scene(0)
    eroded = cv2.erode(np.uint8(labels == 1), np.ones((9, 9))) > 0
    error_counts = []
    for steps in 0, 30:
        segmenter = create_segmenter(steps=steps, learning_rate=1e-4)
        refined, _ = refine_detection(
            segmenter, eroded, image, Detection(box_ops.mask_to_box(eroded), 1)
        )
        error_counts.append((refined.mask != eroded).sum())
    assert error_counts[1] < 0.85 * error_counts[0]


def test_batched_fine_tuning_equals_single():
    segmenter, (image, labels) = create_segmenter(), generate_scene(0)
    create_refiner = partial(segmenter.create_refiner, image, seed=0)
    masks = [labels == 1, labels > 0]
    batch = run_coroutine(map_concurrently(create_refiner, masks), SchedulerLimits(1, 2))
    for mask, refiner in zip(masks, batch, strict=True):
        expected = run_coroutine(create_refiner(mask)).head_parameters
        update_norm = (expected - segmenter.model.head.parameters).norm()
        assert (refiner.head_parameters - expected).norm() < 0.02 * update_norm


def test_passthrough_segmenter_fills_the_box():
    iou = contracts.check_segmenter(PassthroughSegmenter(None, CPU))
    assert iou == pytest.approx(np.pi / 4, abs=0.07)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_dinov2_embedder_meets_contract(precision):
    embedder = Dinov2Embedder(SETTINGS.reid.dinov2, InferenceRuntime("cpu", precision))
    assert contracts.check_embedder(embedder) == 384 + 256


def test_batched_embeddings_equal_single():
    embedder, (image, labels) = Dinov2Embedder(SETTINGS.reid.dinov2, CPU), generate_scene(0)
    single, batched = (
        run_coroutine(embedder.embed(image, [labels == 1, labels == 2]), SchedulerLimits(1, size))
        for size in (1, 2)
    )
    np.testing.assert_allclose(batched, single, atol=1e-4)


def test_color_embedder_meets_contract():
    assert contracts.check_embedder(ColorHistogramEmbedder(None, CPU)) == 256


def test_weights_of_another_architecture_are_rejected():
    settings = SETTINGS.reid.dinov2.model_copy(update={"model": SETTINGS.masks.sam2.model})
    with pytest.raises(VosflowError, match="does not hold the weights of a dinov2"):
        Dinov2Embedder(settings, CPU)


def test_dis_flow_meets_contract():
    contracts.check_flow(DisFlowEstimator(SETTINGS.flow.dis, CPU), generate_texture(0), (3, -2))


def test_patch_matching_follows_a_small_object_that_dis_loses():
    settings = SETTINGS.flow.matching.model_copy(update={"patches": 8})
    matcher, background = PatchMatchingEstimator(settings, CPU), generate_texture(0, (112, 224))
    contracts.check_flow(matcher, background, (3, -2))
    source, target = background.copy(), background.copy()
    source[28:56, 28:56] = target[56:84, 140:168] = generate_texture(1, (28, 28), (1, 0, 0))
    dis_error, matching_error = (
        np.abs(
            np.median(estimator.estimate(source, target)[28:56, 28:56], (0, 1)) - (112, 28)
        ).max()
        for estimator in (DisFlowEstimator(SETTINGS.flow.dis, CPU), matcher)
    )
    assert matching_error <= 14 < dis_error


@pytest.mark.parametrize(
    ("core_count", "expected"), [(1, (1, 1)), (2, (2, 1)), (6, (3, 2)), (16, (4, 4))]
)
def test_cores_are_divided_among_workers_and_restored(core_count, expected):
    original_count = torch.get_num_threads()
    torch.set_num_threads(core_count)
    try:
        with CPU.allocate_threads(thread_safe=True, uses_network=True) as limits:
            assert (limits.worker_count, torch.get_num_threads()) == expected
        with CPU.allocate_threads(thread_safe=False, uses_network=True) as limits:
            assert (limits.worker_count, torch.get_num_threads()) == (1, core_count)
    finally:
        torch.set_num_threads(original_count)


def test_gpu_without_kernels_is_not_used(monkeypatch):
    def raise_missing_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla K80")
    monkeypatch.setattr(torch, "ones", raise_missing_kernel)
    assert InferenceRuntime("auto").describe_device() == "CPU"
    with pytest.raises(VosflowError, match="has no kernels for Tesla K80"):
        InferenceRuntime("cuda").describe_device()
