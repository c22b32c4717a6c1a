"""Proposals from COCO JSON reach the right frame and the right object."""

import json

import numpy as np
import pytest
from support.synthetic_data import SHAPE, generate_scene, write_davis

from vosflow.config.detections import PrecomputedSettings
from vosflow.errors import VosflowError
from vosflow.planning.environment import Deployment
from vosflow.planning.workflow_plan import WorkflowPlan
from vosflow.propagation.chunks import plan_chunks
from vosflow.propagation.proposal_tracking import ProposalTracker
from vosflow.structures import box_ops, rle
from vosflow.structures.schemas import OpticalFlow, PromptMasks

FRAME_COUNT = 4


def build_annotation(frame, mask, image_id, with_mask):
    annotation = {"image_id": image_id(frame), "score": 0.9}
    counts = rle.encode(mask)
    if with_mask:
        return annotation | {"segmentation": rle.to_coco(counts, SHAPE)}
    return annotation | {"bbox": rle.compute_box(counts, SHAPE).tolist()}


def build_annotations(image_id, with_mask):
    """Return both objects in an order that varies, and a region of the background."""
    annotations = []
    for frame in range(FRAME_COUNT):
        labels = generate_scene(frame)[1]
        background = box_ops.box_to_mask(np.array([0, 70, 30, 96]), SHAPE)
        masks = [background, labels == 1 + frame % 2, labels == 2 - frame % 2]
        annotations += [build_annotation(frame, mask, image_id, with_mask) for mask in masks]
    return annotations


@pytest.fixture
def plan_with(tmp_path):
    root = write_davis(tmp_path / "davis", length=FRAME_COUNT)

    def create_plan(document):
        (path := tmp_path / "proposals.json").write_text(json.dumps(document))
        detections = {"backend": "precomputed", "precomputed": {"path": path}}
        return WorkflowPlan(
            {"input": root, "out": tmp_path / "out", "detections": detections}, Deployment()
        )

    return create_plan


def track(plan):
    [inputs] = plan.inputs.values()
    [sequence] = inputs.sequences.values()
    prompts = PromptMasks.from_rows(prompt.model_dump() for prompt in sequence.prompts)
    fields = np.zeros((FRAME_COUNT, 24, 32, 2), np.float32)
    tracker = ProposalTracker(
        PrecomputedSettings(path=plan.runs[0].detections.precomputed.path), None
    )
    return tracker.track_objects(
        sequence, plan_chunks(prompts, FRAME_COUNT, False), OpticalFlow(None, fields, fields)
    )


@pytest.mark.parametrize("with_mask", [True, False])
@pytest.mark.parametrize("layout", ["dataset", "results"])
def test_each_object_gets_its_own_proposal(plan_with, layout, with_mask):
    document = build_annotations(int, with_mask)
    if layout == "dataset":
        names = [
            f"{video}/{frame:05d}.jpg"
            for video in ("other", "first")
            for frame in range(FRAME_COUNT)
        ]
        images = [
            {"id": index, "file_name": name, "height": SHAPE[0], "width": SHAPE[1]}
            for index, name in enumerate(names)
        ]
        document = {
            "images": images,
            "annotations": build_annotations(lambda frame: frame + FRAME_COUNT, with_mask),
        }
    detections = track(plan_with(document))
    assert len(detections) == 2 * (FRAME_COUNT - 1)
    assert (detections.score > 0.5).all()
    for object_id, frame, box, mask in zip(
        detections.object, detections.frame, detections.box, detections.mask, strict=True
    ):
        expected = generate_scene(frame)[1] == object_id
        assert np.array_equal(box, box_ops.mask_to_box(expected))
        assert mask == (rle.encode(expected) if with_mask else "")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([{"image_id": 99, "bbox": [0, 0, 5, 5]}], "the image 99 is no frame"),
        ([{"image_id": 1}], "neither `bbox` nor `segmentation`"),
        ([], "has no image of the video first"),
    ],
)
def test_invalid_proposals_are_refused_in_planning(plan_with, document, message):
    with pytest.raises(VosflowError, match=message):
        plan_with(document)


def test_empty_masks_and_degenerate_polygons_are_skipped(plan_with):
    segmentations = rle.to_coco(rle.encode(np.zeros(SHAPE, bool)), SHAPE), [], [[3, 4, 5, 6]]
    empty = [{"image_id": 1, "segmentation": segmentation} for segmentation in segmentations]
    detections = track(plan_with(empty + build_annotations(int, with_mask=True)))
    assert len(detections) == 2 * (FRAME_COUNT - 1)
    assert (detections.score > 0.5).all()


def test_content_of_the_proposals_is_in_the_key(plan_with):
    plans = (plan_with([{"image_id": 1, "bbox": [0, 0, 5, side]}]) for side in (5, 6))
    keys = {
        shard.key for plan in plans for shard in plan.shards.values() if shard.stage == "detections"
    }
    assert len(keys) == 2
