"""Chunks, keyframes, reuse and resumption, with fake backends that detect objects by color."""

import weakref
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from support.synthetic_data import SHAPE, generate_scene, generate_texture, save_image

from vosflow.backends.flow.dis import DisFlowEstimator
from vosflow.config.detections import DetectionSettings
from vosflow.config.flow import FlowSettings
from vosflow.config.masks import MaskSettings
from vosflow.data.video_reader import VideoReader, open_video
from vosflow.propagation.chunks import plan_chunks
from vosflow.propagation.detection import compute_detection_keys, detect_objects
from vosflow.propagation.embedding import compute_embeddings, split_mask_chunks
from vosflow.propagation.flow_estimation import estimate_flow
from vosflow.propagation.mask_interpolation import InterpolatedMask
from vosflow.propagation.mask_warping import propagate_box, warp_mask
from vosflow.propagation.refinement import VideoRefinement, split_detections
from vosflow.propagation.shot_detection import detect_shots
from vosflow.structures import box_ops, rle
from vosflow.structures.checkpointer import Checkpointer
from vosflow.structures.detection import Detection
from vosflow.structures.schemas import Detections, OpticalFlow, PromptMasks
from vosflow.utils.scheduler import SchedulerLimits, call_batched, run_coroutine

FRAME_COUNT = 20
ALL_FRAMES = list(range(1, FRAME_COUNT))


class Clip(NamedTuple):
    video: VideoReader
    flow: OpticalFlow


class FakeColorBackend:
    """A detector, tracker, segmenter and refiner that finds the red disk."""

    def __init__(self, fail_after_calls=10**6):
        self.call_count, self.fail_after_calls = 0, fail_after_calls
        self.restored_frames = []

    def __copy__(self):
        return self

    def encode(self, image):
        return image

    def create_tracker(self, *_):
        return self

    def create_refiner(self, *_):
        return self

    def detect(self, image, _):
        self.call_count += 1
        if self.call_count > self.fail_after_calls:
            raise KeyboardInterrupt
        is_red = image[..., 0] > image[..., 1].astype(int) + 50
        return [Detection.from_mask(is_red, 0.9, 0.9)] if is_red.any() else []

    def refine(self, image, detections):
        return self.detect(image, detections)

    def reset_memory(self, observations):
        self.restored_frames.append([get_frame_index(mask) for _, mask in observations])


def get_frame_index(disk_mask):
    return int(np.flatnonzero(disk_mask.any(0))[0] - 14) // 2


def write_clip(directory, cutaway_frames=()):
    for frame in range(FRAME_COUNT):
        image, labels = generate_scene(frame, ids=(1,))
        if frame in cutaway_frames:
            image = np.where(labels[..., None], image, generate_texture(9, tint=(0.1, 1, 0.2)))
        save_image(directory / f"{frame}.png", image)
    video, pairs, estimator = open_video(directory), [], DisFlowEstimator(None, None)
    motion = estimate_flow(
        video, FlowSettings(), estimator, lambda _, *pair: pairs.append(pair), Checkpointer()
    )
    return Clip(video, OpticalFlow(motion, *zip(*pairs, strict=True)))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr("vosflow.propagation.chunks.CHUNK_LENGTH", 5)


def plan_from_prompts(*frames, objects=None):
    masks = [rle.encode(generate_scene(frame)[1] == 1) for frame in frames]
    return plan_chunks(
        PromptMasks(objects or [1] * len(frames), frames, masks), FRAME_COUNT, True, overlap=True
    )


def run_detector(clip, chunks, detector, results=None, limits=None, **overrides):
    results, keys = {} if results is None else results, compute_detection_keys(chunks)
    settings, stream_count = DetectionSettings(**overrides), 4 if limits else 1
    run_coroutine(
        detect_objects(clip.video, keys, clip.flow, settings, detector, results, stream_count),
        limits,
    )
    return Detections.concatenate(results[key] for key in keys.values())


def run_segmenter(clip, chunks, detections, segmenter, results=None, limits=None, **overrides):
    results, inputs = {} if results is None else results, split_detections(chunks, detections)
    settings, shots = MaskSettings(**overrides), clip.flow.motion.shot
    refinement = VideoRefinement(clip.video, inputs, shots, settings, segmenter, results)
    run_coroutine(refinement.run(8, 2) if limits else refinement.run(), limits)
    return Detections.concatenate(results[item.key] for item in inputs.values())


def assert_tables_equal(first, second):
    np.testing.assert_equal(first.columns(), second.columns())


@pytest.mark.parametrize(("fill_iou", "call_count"), [(0.1, 5), (1, FRAME_COUNT - 1)])
def test_frames_between_keyframes_are_interpolated_or_refined(clip, fill_iou, call_count):
    chunks, detector, segmenter = plan_from_prompts(0), FakeColorBackend(), FakeColorBackend()
    detections = run_detector(clip, chunks, detector, max_step=4, max_change=9)
    masks = run_segmenter(clip, chunks, detections, segmenter, fill_iou=fill_iou)
    assert (detector.call_count, segmenter.call_count) == (5, call_count)
    assert detections.frame.tolist() == masks.frame.tolist() == ALL_FRAMES
    expected = [generate_scene(frame)[1] == 1 for frame in ALL_FRAMES]
    np.testing.assert_allclose(detections.box, [*map(box_ops.mask_to_box, expected)], atol=2)
    assert rle.compute_iou(masks.mask, map(rle.encode, expected), SHAPE).diagonal().min() > 0.85


def test_gap_between_missed_keyframes_is_filled_as_far_as_the_refiner_confirms(clip):
    class LowScoreDetector(FakeColorBackend):
        def detect(self, image, predicted_box):
            return [replace(item, score=0.3) for item in super().detect(image, predicted_box)]

    class ConfirmingRefiner(FakeColorBackend):
        def refine(self, image, detections):
            [detection] = self.detect(image, None)
            refined_frames.append(frame := get_frame_index(detection.mask))
            return [replace(detection, score=0.9 if 7 <= frame <= 13 else 0.1)]

    chunks, refined_frames = plan_from_prompts(0), []
    detections = run_detector(clip, chunks, LowScoreDetector(), max_step=4, max_change=9)
    masks = run_segmenter(clip, chunks, detections, ConfirmingRefiner(), fill_iou=0.1)
    assert masks.frame[masks.score > 0.5].tolist() == list(range(7, 14))
    assert not {9, 10, 11, 17, 18} & set(refined_frames)


def test_interpolated_frames_take_the_next_keyframe_embedding(clip):
    class FakePositionEmbedder:
        def embed(self, image, masks):
            return [[get_frame_index(mask)] for mask in masks]

    masks, results = (
        run_detector(clip, plan_from_prompts(0), FakeColorBackend(), max_step=4, max_change=9),
        {},
    )
    [chunk] = split_mask_chunks(masks)
    run_coroutine(
        compute_embeddings(clip.video, masks, [chunk], FakePositionEmbedder(), results, 2)
    )
    expected = np.repeat([4, 8, 12, 16, 19], [4, 4, 4, 4, 3])
    assert results[chunk.key].vector[:, 0].tolist() == expected.tolist()


@pytest.mark.parametrize("limits", [SchedulerLimits(3), SchedulerLimits(3, 4)], ids=str)
def test_results_do_not_depend_on_threads_or_batches(clip, short_chunks, limits):
    batch_sizes = []

    def encode_images(images):
        batch_sizes.append(len(images))
        return images

    class BatchedBackend(FakeColorBackend):
        async def encode(self, image):
            return await call_batched(encode_images, image)

    chunks, results = plan_from_prompts(0, 7, 13, 19), []
    for option in None, limits:
        detections = run_detector(clip, chunks, BatchedBackend(), limits=option, max_step=2)
        results.append(run_segmenter(clip, chunks, detections, FakeColorBackend(), limits=option))
    assert_tables_equal(*results)
    assert set(results[0].frame) >= set(ALL_FRAMES) - {7, 13, 19}
    assert max(batch_sizes) > 1 if limits.batch_size > 1 else max(batch_sizes) == 1


def test_objects_share_features_and_past_features_are_released(clip, short_chunks):
    class CountingDetector(FakeColorBackend):
        def encode(self, image):
            features = image.copy()
            references.append(weakref.ref(features))
            live_counts.append(sum(reference() is not None for reference in references))
            return features

    references, live_counts = [], []
    chunks = plan_from_prompts(0, 0, objects=[1, 2])
    run_detector(clip, chunks, CountingDetector(), max_step=1, look_back=0)
    # Each of the three later chunks restores its memory from two frames.
    assert len(references) == FRAME_COUNT + 3 * 2
    assert max(live_counts) <= 6


def test_step_is_bisected_to_the_frame_where_the_object_leaves(tmp_path):
    clip, detector = write_clip(tmp_path), FakeColorBackend()
    for frame in range(6, FRAME_COUNT):
        save_image(tmp_path / f"{frame}.png", generate_texture(0, tint=(0.5, 0.5, 0.5)))
    detections = run_detector(clip, plan_from_prompts(0), detector, max_step=4, max_change=9)
    assert detections.frame.tolist() == [1, 2, 3, 4, 5]
    assert (detections.interpolated.tolist(), detector.call_count) == ([True] * 3 + [False] * 2, 9)


@pytest.mark.parametrize(
    ("min_agreement", "keyframes"), [(0, [8, 16, 19]), (0.7, [8, 10, 12, 16, 19])]
)
def test_step_is_bisected_where_the_shape_changes(tmp_path, min_agreement, keyframes):
    clip = write_clip(tmp_path)
    for frame in range(10, FRAME_COUNT):
        image, labels = generate_scene(frame, ids=(1,))
        is_occluded = (labels == 1) & (np.indices(SHAPE)[0] > 24)
        save_image(tmp_path / f"{frame}.png", np.where(is_occluded[..., None], 90, image))
    overrides = {"max_step": 8, "max_change": 9, "min_agreement": min_agreement}
    detections = run_detector(clip, plan_from_prompts(0), FakeColorBackend(), **overrides)
    assert detections.frame[~detections.interpolated].tolist() == keyframes


def test_step_is_bisected_if_flow_shrinks_the_mask(clip, monkeypatch):
    def interpolate_to_a_fragment(path, first_mask, *_):
        return InterpolatedMask(first_mask & np.roll(first_mask, 12, axis=0), 1, 1)

    monkeypatch.setattr(
        "vosflow.propagation.chunk_tracker.interpolate_mask", interpolate_to_a_fragment
    )
    detections = run_detector(
        clip, plan_from_prompts(0), FakeColorBackend(), max_step=4, max_change=9
    )
    assert detections.frame[~detections.interpolated].tolist()[:4] == [2, 4, 6, 8]


@pytest.mark.parametrize(
    ("look_back", "second_quality", "expected"),
    [(4, 0.8, [0.8, 0.8]), (1, 0.8, [0.6, 0.8]), (0, 0.8, [0.6, 0.6]), (4, 0.5, [0.6, 0.6])],
)
def test_low_confidence_keyframes_are_redetected_backward(
    clip, look_back, second_quality, expected
):
    class LowIouDetector(FakeColorBackend):
        def detect(self, image, predicted_box):
            [detection] = super().detect(image, predicted_box)
            if get_frame_index(detection.mask) in (5, 6):
                return [
                    replace(detection, quality=second_quality if self.restored_frames[-1] else 0.6)
                ]
            return [detection]

    detector = LowIouDetector()
    detections = run_detector(clip, plan_from_prompts(0), detector, max_step=1, look_back=look_back)
    assert detections.frame.tolist() == ALL_FRAMES
    assert detections.quality.tolist() == pytest.approx([0.9] * 4 + expected + [0.9] * 13)
    assert detector.restored_frames[1:2] == ([[7]] if look_back else [])


def test_collapsed_tracker_searches_outside_the_other_object(clip):
    class ExcludingDetector(FakeColorBackend):
        def detect_outside(self, image, excluded):
            return [Detection.from_mask(np.roll(excluded, 40, axis=0), 0.9, 0.9)]

    detections = run_detector(
        clip, plan_from_prompts(0, 0, objects=[1, 2]), ExcludingDetector(), max_step=1
    )
    first, second = (detections[detections.object == object_id] for object_id in (1, 2))
    assert second.frame.tolist() == ALL_FRAMES
    assert [get_frame_index(rle.decode(mask, SHAPE)) for mask in first.mask] == ALL_FRAMES
    assert not rle.compute_iou(first.mask, second.mask, SHAPE).diagonal().any()


def test_detector_is_told_the_region_of_each_keyframe_object(clip):
    class RegionDetector(FakeColorBackend):
        def encode_regions(self, image, expected):
            [detection] = self.detect(image, None)
            outside = detection.mask & ~expected[0].get_region(SHAPE)
            records.append((outside.any(), expected[0].get_region(SHAPE).mean() < 0.3))
            return image

    records = []
    run_detector(
        clip, plan_from_prompts(0), RegionDetector(), max_step=4, max_change=9, focus_margin=32
    )
    assert records == [(False, True)] * 5


def test_empty_mask_is_not_visible():
    assert not Detection.from_mask(np.zeros(SHAPE, bool), 1, 1).is_visible


def test_frames_of_a_cutaway_stay_out_of_memory(tmp_path):
    clip, detector = write_clip(tmp_path, cutaway_frames=range(8, 12)), FakeColorBackend()
    assert np.flatnonzero(np.diff(clip.flow.motion.shot)).tolist() == [7, 11]
    run_detector(clip, plan_from_prompts(0), detector, max_step=1)
    assert detector.restored_frames == [[], [6, 7], [6, 7]]


def test_new_prompt_recomputes_only_the_chunks_that_it_affects(clip, short_chunks):
    detection_cache, mask_cache = {}, {}
    for prompt_frames in (0,), (0, 18):
        chunks = plan_from_prompts(*prompt_frames)
        detector, segmenter = FakeColorBackend(fail_after_calls=19), FakeColorBackend()
        detections = run_detector(clip, chunks, detector, detection_cache, max_step=1)
        masks = run_segmenter(clip, chunks, detections, segmenter, mask_cache)
    new_row_count = len(detections) - np.count_nonzero(
        (detections.prompt_frame == 0) & (detections.frame < 10)
    )
    assert detector.call_count == segmenter.call_count <= new_row_count
    fresh = run_detector(clip, chunks, FakeColorBackend(), max_step=1)
    assert_tables_equal(masks, run_segmenter(clip, chunks, fresh, FakeColorBackend()))


def test_detection_key_covers_competing_objects(short_chunks):
    alone, together = (
        list(compute_detection_keys(chunks).items())
        for chunks in (plan_from_prompts(0), plan_from_prompts(0, 12, objects=[1, 2]))
    )
    shared_keys = {key for _, key in together}
    assert [chunk.frames[0] for chunk, key in alone if key in shared_keys] == [1, 5]


def test_correction_keeps_the_keys_of_earlier_prompts(short_chunks):
    original = compute_detection_keys(plan_from_prompts(0, 0, objects=[1, 2]))
    corrected = compute_detection_keys(plan_from_prompts(0, 0, 12, objects=[1, 2, 1]))
    assert set(original.values()) < set(corrected.values())


def test_interrupted_video_resumes_from_its_last_chunk(clip, short_chunks):
    chunks, cache = plan_from_prompts(0), {}
    with pytest.raises(KeyboardInterrupt):
        run_detector(clip, chunks, FakeColorBackend(fail_after_calls=11), cache, max_step=1)
    resumed, uninterrupted = FakeColorBackend(), FakeColorBackend()
    assert_tables_equal(
        run_detector(clip, chunks, resumed, cache, max_step=1),
        run_detector(clip, chunks, uninterrupted, max_step=1),
    )
    assert (resumed.call_count, resumed.restored_frames) == (10, uninterrupted.restored_frames[2:])


def test_masks_and_boxes_follow_the_flow_field():
    mask = box_ops.box_to_mask(np.array([20, 16, 40, 32]), (64, 128))
    field = np.full((16, 32, 2), (-3, 1), np.float32)
    assert np.array_equal(
        warp_mask(np.uint8(255) * mask, field) > 127, np.roll(mask, (-4, 12), (0, 1))
    )
    assert propagate_box(mask, [field, field]).tolist() == [44, 8, 64, 24]


def test_fast_motion_is_not_a_cut():
    assert detect_shots(np.array([0, 0.5, 0.6, 0.9, 0.5, 0.5]), 0.7).tolist() == [0, 0, 0, 1, 1, 1]
    assert not detect_shots(np.array([0, 0.7, 0.75, 0.8, 0.7, 0.75]), 0.7).any()
