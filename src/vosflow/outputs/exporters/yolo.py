"""Two Ultralytics YOLO datasets with the same images: one of polygons and one of boxes."""

import os
import shutil
from pathlib import PurePath

import numpy as np
import yaml

from vosflow.outputs.exporters.base import RunExport, get_class_names
from vosflow.outputs.exporters.dataset_images import get_image_name, write_recorded_images
from vosflow.outputs.manifest import OutputManifest
from vosflow.outputs.polygons import join_polygons, trace_polygons
from vosflow.outputs.video_record import VideoRecord
from vosflow.structures import box_ops
from vosflow.structures.result import Result
from vosflow.structures.types import Array

SEGMENTS_DIRECTORY = "exports/yolo"
BOXES_DIRECTORY = "exports/yolo/boxes"
# The end of each video is held out, since a random split would validate on near duplicates.
VALIDATION_FRACTION = 0.2


def write_yolo(export: RunExport) -> None:
    class_indices: dict[str, int] = {}
    has_validation_images = False
    for record in export.records:
        result = export.read_result(record)
        object_classes = {
            object_id: class_indices.setdefault(name, len(class_indices))
            for object_id, name in get_class_names(result.objects, record.classes).items()
        }
        names = _get_image_names(record, result, export.settings.stride)
        has_validation_images |= any(name.startswith("val/") for name in names.values())
        paths = {frame: f"{SEGMENTS_DIRECTORY}/images/{name}" for frame, name in names.items()}
        write_recorded_images(export, record, paths)
        for frame, name in names.items():
            _link_image(export.manifest, paths[frame], f"{BOXES_DIRECTORY}/images/{name}")
            label_name = f"labels/{PurePath(name).with_suffix('.txt')}"
            segments, boxes = _format_labels(result, frame, object_classes)
            export.manifest.write_text(f"{SEGMENTS_DIRECTORY}/{label_name}", segments)
            export.manifest.write_text(f"{BOXES_DIRECTORY}/{label_name}", boxes)
    # Without `path`, Ultralytics resolves these from the file's own directory.
    config = {
        "train": "images/train",
        "val": "images/val" if has_validation_images else "images/train",
        "names": dict(enumerate(class_indices)),
    }
    for directory in SEGMENTS_DIRECTORY, BOXES_DIRECTORY:
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        export.manifest.write_text(f"{directory}/data.yaml", text)


def _get_image_names(record: VideoRecord, result: Result, stride: int) -> dict[int, str]:
    """Return `<split>/<video>__<file name>` for each exported frame index."""
    frames = record.output_frames[::stride]
    training_count = max(int(len(frames) * (1 - VALIDATION_FRACTION)), 1)
    names = {}
    for index, frame in enumerate(frames):
        split = "train" if index < training_count else "val"
        file_name = get_image_name(record.video, result.frame_names, frame)
        names[frame] = f"{split}/{record.name}__{file_name}"
    return names


def _format_labels(result: Result, frame: int, classes: dict[int, int]) -> tuple[str, str]:
    """Return the frame's polygon lines and box lines, normalized by the frame's size."""
    frame_size = np.array(result.shape[::-1])
    segments, boxes = [], []
    for object_id, region in result.decode_regions(frame).items():
        polygon = join_polygons(trace_polygons(region))
        center_and_size = np.stack([box_ops.get_center(region.box), box_ops.get_size(region.box)])
        segments.append(_format_line(classes[object_id], polygon / frame_size))
        boxes.append(_format_line(classes[object_id], center_and_size / frame_size))
    return "".join(segments), "".join(boxes)


def _format_line(class_index: int, coordinates: Array) -> str:
    return ("%d" + " %.6f" * coordinates.size + "\n") % (class_index, *coordinates.ravel().tolist())


def _link_image(manifest: OutputManifest, source_name: str, name: str) -> None:
    source = manifest.directory / source_name
    if source.is_file():
        with manifest.open_output(name) as path:
            try:
                os.link(source, path)
            except OSError:
                # exFAT and some network file systems have no hard links.
                shutil.copyfile(source, path)
