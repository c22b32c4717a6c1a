"""Training datasets, as sequences of annotated images. A still image is a sequence of length 1."""

import json
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vosflow.config.training import TrainingDataSettings
from vosflow.data import image_reader
from vosflow.data.dataset_discovery import discover_videos
from vosflow.data.ground_truth import GroundTruth
from vosflow.data.limits import MAX_OBJECT_ID
from vosflow.data.mask_reader import read_annotation, resize_labels
from vosflow.errors import VosflowError
from vosflow.structures.types import Image, Labels

if TYPE_CHECKING:
    from pycocotools.coco import COCO


# The class list and the instance masks of each release, in order of preference.
MAPILLARY_LAYOUTS = {
    "config_v1.2.json": "training/v1.2/instances",
    "config_v2.0.json": "training/v2.0/instances",
    "config.json": "training/instances",
}


@dataclass(frozen=True, eq=False)
class AnnotatedImage:
    image_path: Path
    annotation_paths: list[Path]  # SA-V has a file for each object
    read_labels: Callable[[], Labels]

    def read(self) -> tuple[Image, Labels]:
        image = image_reader.read_image(self.image_path)
        return image, resize_labels(self.read_labels(), image.shape[:2], self.annotation_paths[0])


type AnnotatedSequence = list[AnnotatedImage]  # an id is one object throughout a sequence


def list_training_sequences(data: TrainingDataSettings) -> list[AnnotatedSequence]:
    """Returns the sequences of every dataset that `data` names."""
    sequences = []
    if data.videos:
        sequences += list_video_sequences(data.videos, data.split)
    if data.pascal:
        sequences += list_pascal_images(data.pascal)
    if data.coco:
        sequences += list_coco_images(data.coco, data.coco_images or data.coco.parent)
    if data.mapillary:
        sequences += list_mapillary_images(data.mapillary)
    return sequences


def list_video_sequences(root: Path, split: str) -> list[AnnotatedSequence]:
    sequences = []
    for source in discover_videos(root, split):
        if not source.is_dataset:
            raise VosflowError(
                f"training.videos: {root} is not a dataset in a known layout, such as DAVIS"
            )
        ground_truth = GroundTruth(source)
        sequences.append(
            [
                AnnotatedImage(
                    path,
                    ground_truth.list_files(path.stem),
                    partial(ground_truth.__getitem__, path.stem),
                )
                for path in image_reader.list_files(source.frames)
                if path.stem in ground_truth.files
            ]
        )
    return sequences


def list_pascal_images(root: Path) -> list[AnnotatedSequence]:
    annotation_directory, image_directory = root / "SegmentationObject", root / "JPEGImages"
    if not annotation_directory.is_dir():
        raise VosflowError(f"training.pascal: {root} has no SegmentationObject directory")
    return [
        [
            AnnotatedImage(
                image_directory / f"{path.stem}.jpg", [path], partial(read_annotation, path)
            )
        ]
        for path in image_reader.list_files(annotation_directory)
    ]


def list_coco_images(annotation_path: Path, image_directory: Path) -> list[AnnotatedSequence]:
    from pycocotools.coco import COCO

    try:
        with redirect_stdout(None):
            coco = COCO(annotation_path)
        sequences = []
        for image_id, image in coco.imgs.items():
            if any(not instance.get("iscrowd") for instance in coco.imgToAnns[image_id]):
                read_labels = partial(_rasterize_coco_instances, coco, image_id)
                image_path = image_directory / image["file_name"]
                sequences.append([AnnotatedImage(image_path, [annotation_path], read_labels)])
        return sequences
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise VosflowError(
            f"training.coco: {annotation_path} is not a COCO-format file of instances ({error!r})"
        ) from error


def list_mapillary_images(root: Path) -> list[AnnotatedSequence]:
    """Lists the training split of Mapillary Vistas, in the layout of version 1.2, 2.0 or 1.1."""
    for config_name, annotation_directory in MAPILLARY_LAYOUTS.items():
        if (root / config_name).is_file() and (root / annotation_directory).is_dir():
            break
    else:
        expected = ", or ".join(" and ".join(layout) for layout in MAPILLARY_LAYOUTS.items())
        raise VosflowError(f"training.mapillary: {root} must contain {expected}")
    try:
        classes = json.loads((root / config_name).read_bytes())["labels"]
        instance_classes = [index for index, entry in enumerate(classes) if entry["instances"]]
    except (ValueError, KeyError, TypeError) as error:
        raise VosflowError(
            f"training.mapillary: {root / config_name} does not list the labels ({error!r})"
        ) from error
    sequences = []
    for path in image_reader.list_files(root / annotation_directory):
        read_labels = partial(_read_mapillary_instances, path, instance_classes)
        image_path = root / "training/images" / f"{path.stem}.jpg"
        sequences.append([AnnotatedImage(image_path, [path], read_labels)])
    return sequences


def _read_mapillary_instances(path: Path, instance_classes: list[int]) -> Labels:
    """A pixel's value is 256 × class + instance. Classes without instances are background."""
    with image_reader.open_image(path) as image:
        values = np.array(image, np.uint16)
    areas = np.bincount(values.ravel())
    present = np.flatnonzero(areas)
    instances = present[np.isin(present // 256, instance_classes)]
    largest = instances[np.argsort(-areas[instances], kind="stable")][:MAX_OBJECT_ID]
    object_ids = np.zeros(len(areas), np.uint8)
    object_ids[largest] = np.arange(1, len(largest) + 1)
    return object_ids[values]


def _rasterize_coco_instances(coco: "COCO", image_id: int) -> Labels:
    labels = np.zeros((coco.imgs[image_id]["height"], coco.imgs[image_id]["width"]), np.uint8)
    instances = [instance for instance in coco.imgToAnns[image_id] if not instance.get("iscrowd")]
    for object_id, instance in enumerate(instances[:MAX_OBJECT_ID], start=1):
        labels[coco.annToMask(instance) > 0] = object_id
    return labels
