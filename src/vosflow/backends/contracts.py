"""Checks of what every backend of a stage must do. Each raises AssertionError on a violation."""

from collections.abc import Callable

import cv2
import numpy as np

from vosflow.backends.protocols import ConditionalDetector, FlowEstimator, ReidEmbedder, Segmenter
from vosflow.structures import box_ops
from vosflow.structures.detection import Detection
from vosflow.structures.types import Image, Labels
from vosflow.utils.scheduler import run_coroutine

# Maps a frame index to an image and its labels, with objects 1 and 2.
type SceneGenerator = Callable[[int], tuple[Image, Labels]]

SHAPE = 96, 128


def generate_two_disks(frame: int) -> tuple[Image, Labels]:
    """Draws a red and a blue disk that move over gray noise."""
    noise = np.random.default_rng(0).integers(60, 120, (12, 16), np.uint8)
    image = cv2.cvtColor(box_ops.resize_image(noise, SHAPE), cv2.COLOR_GRAY2RGB)
    labels = np.zeros(SHAPE, np.uint8)
    for label, color in (1, (220, 40, 20)), (2, (20, 60, 220)):
        cv2.circle(labels, (60 * label - 28 + 2 * frame, 36 * label - 4), 16, [label], -1)
        image[labels == label] = color
    return image, labels


def check_detector(
    detector: ConditionalDetector, generate_scene: SceneGenerator = generate_two_disks
) -> Detection:
    """Returns the best detection of object 1 on the second frame."""
    (first_image, labels), (second_image, _) = generate_scene(0), generate_scene(1)
    first, second = (run_coroutine(detector.encode(image)) for image in (first_image, second_image))
    tracker = run_coroutine(detector.create_tracker(first, labels == 1))
    detections = run_coroutine(tracker.detect(second, None))
    scores = [detection.score for detection in detections]
    assert scores
    assert scores == sorted(scores, reverse=True)
    for detection in detections:
        assert 0 <= detection.score <= 1
        assert (detection.box >= 0).all()
        assert (detection.box[2:] <= np.array(SHAPE[::-1]) + 0.01).all()
        assert detection.mask is None or (detection.mask.shape, detection.mask.dtype) == (
            SHAPE,
            bool,
        )
    # Neither another object's tracker nor earlier memory affects a tracker after a reset.
    other_tracker = run_coroutine(detector.create_tracker(first, labels == 2))
    run_coroutine(other_tracker.detect(second, None))
    run_coroutine(tracker.reset_memory([]))
    repeated = run_coroutine(tracker.detect(second, None))
    np.testing.assert_array_equal(repeated[0].box, detections[0].box)
    return detections[0]


def check_segmenter(
    segmenter: Segmenter, generate_scene: SceneGenerator = generate_two_disks
) -> float:
    """Returns the IoU of the mask that it makes from the true box."""
    (first_image, labels), (second_image, ground_truth) = generate_scene(0), generate_scene(1)
    expected = ground_truth == 1
    detections = [
        Detection(box_ops.mask_to_box(expected), 0.9),
        Detection(np.array([100.0, 0, 128, 20]), 0.2),
    ]

    def refine_object(object_id: int, seed: int) -> list[Detection]:
        refiner = run_coroutine(segmenter.create_refiner(first_image, labels == object_id, seed))
        return run_coroutine(refiner.refine(second_image, detections))

    best, alternative = refine_object(1, seed=7)
    for detection in best, alternative:
        assert detection.mask is not None
        assert (detection.mask.shape, detection.mask.dtype) == (SHAPE, bool)
    assert best.score > alternative.score
    run_coroutine(segmenter.create_refiner(first_image, labels == 2, 8))
    np.testing.assert_array_equal(refine_object(1, seed=7)[0].mask, best.mask)
    mask = best.get_region(SHAPE)
    return float((mask & expected).sum() / (mask | expected).sum())


def check_embedder(
    embedder: ReidEmbedder, generate_scene: SceneGenerator = generate_two_disks
) -> int:
    """Returns the length of its vectors."""
    single_pixel = np.zeros(SHAPE, bool)
    single_pixel[-1, -1] = True
    before, after = (
        run_coroutine(embedder.embed(image, [labels == 1, labels == 2, single_pixel]))
        for image, labels in map(generate_scene, (0, 2))
    )
    assert before.shape == after.shape == (3, before.shape[1])
    np.testing.assert_allclose(np.linalg.norm(before, axis=1), 1, atol=0.02)
    assert np.linalg.norm(before[0] - after[0]) < np.linalg.norm(before[0] - after[1])
    return int(before.shape[1])


def check_flow(estimator: FlowEstimator, source: Image, shift: tuple[int, int]) -> None:
    """Checks direction and units on an image that moves by `shift` pixels, as (x, y)."""
    field = estimator.estimate(source, np.roll(source, shift[::-1], (0, 1)))
    assert field.shape == (*source.shape[:2], 2)
    np.testing.assert_allclose(np.median(field, axis=(0, 1)), shift, atol=0.3)
