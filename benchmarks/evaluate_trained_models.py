"""Evaluates each trained network alone, on a DAVIS-layout split. Run it in envs/openmmlab.yaml."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from vosflow.backends.detections.conditional_rcnn import ConditionalRcnnDetector
from vosflow.backends.masks.deeplab import DeeplabSegmenter
from vosflow.backends.reid.triplet import TripletEmbedder
from vosflow.config.merging import load_settings
from vosflow.config.recipes import ReidRecipeSettings
from vosflow.config.settings import RunSettings
from vosflow.data.training_datasets import list_video_sequences
from vosflow.evaluation.metrics import compute_region_similarity
from vosflow.models import checkpoints
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures import box_ops
from vosflow.structures.detection import Detection
from vosflow.structures.types import Array, Box, Labels, Mask
from vosflow.training.recipes.reid import create_pretrained_network
from vosflow.training.sampler import LabeledImage, list_object_ids
from vosflow.utils.scheduler import run_coroutine

type Video = list[LabeledImage]


def iter_object_masks(labels: Labels) -> Iterator[tuple[int, Mask]]:
    for object_id in list_object_ids(labels):
        yield object_id, labels == object_id


def compute_max_iou(box: Box, candidates: list[Box] | Array) -> float:
    return max((box_ops.compute_iou(box, candidate) for candidate in candidates), default=0)


def evaluate_detector(
    videos: list[Video], settings: RunSettings, runtime: InferenceRuntime
) -> None:
    detector = ConditionalRcnnDetector(settings.detections.rcnn, runtime)
    ious, correct_identities = [], []
    for (first_image, first_labels), *frames in videos:
        first_features = run_coroutine(detector.encode(first_image))
        trackers = {
            object_id: detector.create_tracker(first_features, mask)
            for object_id, mask in iter_object_masks(first_labels)
        }
        for image, labels in frames:
            features = run_coroutine(detector.encode(image))
            proposals = features.proposals.cpu().numpy() / features.box_scale
            true_boxes = {
                object_id: box_ops.mask_to_box(mask)
                for object_id, mask in iter_object_masks(labels)
                if object_id in trackers
            }
            for object_id, true_box in true_boxes.items():
                boxes = [detection.box for detection in trackers[object_id].detect(features, None)]
                ious.append([compute_max_iou(true_box, b) for b in (proposals, boxes, boxes[:1])])
                if other_boxes := [box for key, box in true_boxes.items() if key != object_id]:
                    other_iou = max(compute_max_iou(box, boxes[:1]) for box in other_boxes)
                    correct_identities.append(ious[-1][2] > other_iou)
    recalls = (np.array(ious) >= 0.5).mean(0)
    print("recall at IoU 0.5: proposals {:.2f}, detections {:.2f}, top-1 {:.2f}".format(*recalls))
    print(f"top-1 identity accuracy with several objects: {np.mean(correct_identities):.2f}")


def evaluate_box2seg(videos: list[Video], settings: RunSettings, runtime: InferenceRuntime) -> None:
    for steps in 0, settings.masks.deeplab.steps:
        deeplab_settings = settings.masks.deeplab.model_copy(update={"steps": steps})
        segmenter, ious = DeeplabSegmenter(deeplab_settings, runtime), []
        for (first_image, first_labels), *frames in videos:
            for object_id, prompt_mask in iter_object_masks(first_labels):
                refiner = segmenter.create_refiner(first_image, prompt_mask, 0)
                for image, labels in frames:
                    if object_id in list_object_ids(labels):
                        mask = labels == object_id
                        [refined] = refiner.refine(image, [Detection(box_ops.mask_to_box(mask), 1)])
                        ious.append(compute_region_similarity(refined.mask, mask))
        print(f"Box2Seg IoU from true boxes after {steps} fine-tuning steps: {np.mean(ious):.3f}")


def evaluate_reid(videos: list[Video], settings: RunSettings, runtime: InferenceRuntime) -> None:
    """Each object's first view is the gallery, and its other views are the queries."""
    embedder = TripletEmbedder(settings.reid.triplet, runtime)
    stored_settings = checkpoints.read_state(runtime.checkpoints["checkpoint"])["settings"]
    torch.manual_seed(0)
    untrained = create_pretrained_network(ReidRecipeSettings(**stored_settings).schedule)
    for name, network in ("untrained", untrained), ("trained", embedder.network):
        embedder.network = network.to(runtime.device).requires_grad_(False).eval()
        embeddings: dict[tuple[int, int], list[Array]] = {}
        for video_index, frames in enumerate(videos):
            for image, labels in frames:
                for object_id, mask in iter_object_masks(labels):
                    [embedding] = run_coroutine(embedder.embed(image, [mask]))
                    embeddings.setdefault((video_index, object_id), []).append(embedding)
        gallery = np.array([views[0] for views in embeddings.values()])
        hits = [
            np.linalg.norm(gallery - query, axis=1).argmin() == index
            for index, views in enumerate(embeddings.values())
            for query in views[1:]
        ]
        print(f"ReID rank-1 among {len(gallery)} objects, {name}: {np.mean(hits):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the directory of a run that trained the networks")
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--split", default="short")
    parser.add_argument("--reid-split", default="val")
    parser.add_argument("--preset", default="paper-small")
    args = parser.parse_args()
    checkpoint_paths = json.loads((args.run / "training/checkpoints.json").read_text())
    settings = load_settings({"preset": args.preset})
    for name, evaluate_network, split in (
        ("detector", evaluate_detector, args.split),
        ("box2seg", evaluate_box2seg, args.split),
        ("reid", evaluate_reid, args.reid_split),
    ):
        if name in checkpoint_paths:
            sequences = list_video_sequences(args.dataset, split)
            videos = [[image.read() for image in sequence] for sequence in sequences]
            runtime = InferenceRuntime(checkpoints={"checkpoint": Path(checkpoint_paths[name])})
            evaluate_network(videos, settings, runtime)


if __name__ == "__main__":
    main()
