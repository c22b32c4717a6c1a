"""COCO instances with their images, and the same tracks in the YouTube-VIS format."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vosflow.outputs.exporters.base import RunExport, get_class_names
from vosflow.outputs.exporters.dataset_images import get_image_name, write_recorded_images
from vosflow.outputs.polygons import trace_polygons
from vosflow.outputs.video_record import VideoRecord
from vosflow.structures import rle
from vosflow.structures.result import Result

JsonObject = dict[str, Any]


@dataclass(frozen=True)
class _Video:
    """One video's part of the dataset. Ids start at 1 and are unique in the run."""

    id: int
    record: VideoRecord
    result: Result
    file_names: dict[int, str]  # by frame index
    image_ids: dict[int, int]  # by frame index
    track_ids: dict[int, int]  # by object id
    category_ids: dict[int, int]  # by object id

    @property
    def size(self) -> JsonObject:
        return {"height": self.result.shape[0], "width": self.result.shape[1]}


def write_coco(export: RunExport) -> None:
    """Write `coco.json`, `youtube-vis.json` and `images/`, with one video in memory at a time."""
    category_ids: dict[str, int] = {}
    images: list[JsonObject] = []
    videos: list[JsonObject] = []
    for video in _iter_videos(export, category_ids):
        names = video.file_names
        paths = {frame: f"exports/images/{name}" for frame, name in names.items()}
        write_recorded_images(export, video.record, paths)
        videos.append(
            {"id": video.id, "length": len(names), "file_names": list(names.values())} | video.size
        )
        images += [
            {"id": image_id, "file_name": names[frame], "video_id": video.id} | video.size
            for frame, image_id in video.image_ids.items()
        ]
    categories = [{"id": index, "name": name} for name, index in category_ids.items()]
    header = {"info": {}, "licenses": [], "categories": categories}
    instances = (
        instance
        for video in _iter_videos(export, category_ids)
        for instance in _iter_instances(video, export.settings.polygons)
    )
    with export.manifest.open_output("exports/coco.json") as path:
        _write_document(path, header | {"images": images}, instances)
    tracks = (
        track for video in _iter_videos(export, category_ids) for track in _list_tracks(video)
    )
    with export.manifest.open_output("exports/youtube-vis.json") as path:
        _write_document(path, header | {"videos": videos}, tracks)


def _iter_videos(export: RunExport, category_ids: dict[str, int]) -> Iterator[_Video]:
    """Yield each video, and add its classes to `category_ids`."""
    image_count = track_count = 0
    for video_id, record in enumerate(export.records, start=1):
        result = export.read_result(record)
        frames = record.output_frames[:: export.settings.stride]
        classes = get_class_names(result.objects, record.classes)
        yield _Video(
            id=video_id,
            record=record,
            result=result,
            file_names={
                frame: f"{record.name}/{get_image_name(record.video, result.frame_names, frame)}"
                for frame in frames
            },
            image_ids={frame: index for index, frame in enumerate(frames, image_count + 1)},
            track_ids={key: index for index, key in enumerate(result.objects, track_count + 1)},
            category_ids={
                object_id: category_ids.setdefault(name, len(category_ids) + 1)
                for object_id, name in classes.items()
            },
        )
        image_count += len(frames)
        track_count += len(result.objects)


def _iter_instances(video: _Video, as_polygons: bool) -> Iterator[JsonObject]:
    shape = video.result.shape
    for frame, image_id in video.image_ids.items():
        visible = video.result.get_frame_tracks(frame)
        regions = video.result.decode_regions(frame) if as_polygons else {}
        for object_id, confidence, counts in zip(
            visible.object.tolist(), visible.confidence.tolist(), visible.mask, strict=True
        ):
            segmentation = rle.to_coco(counts, shape)
            if as_polygons:
                polygons = trace_polygons(regions[object_id])
                segmentation = [polygon.ravel().tolist() for polygon in polygons]
            yield {
                "iscrowd": 0,
                "score": confidence,
                "image_id": image_id,
                "category_id": video.category_ids[object_id],
                "track_id": video.track_ids[object_id],
                "name": video.result.objects[object_id],
                "segmentation": segmentation,
                "bbox": rle.compute_box(counts, shape).tolist(),
                "area": rle.compute_area(counts, shape),
            }


def _list_tracks(video: _Video) -> list[JsonObject]:
    """Return a YouTube-VIS annotation for each object, in the order of the track ids."""
    fields = {"segmentations": "segmentation", "bboxes": "bbox", "areas": "area"}
    tracks: dict[int, JsonObject] = {
        track_id: {
            "video_id": video.id,
            "category_id": video.category_ids[object_id],
            "name": video.result.objects[object_id],
            "iscrowd": 0,
            **video.size,
            **{name: [None] * len(video.image_ids) for name in fields},
        }
        for object_id, track_id in video.track_ids.items()
    }
    first_image_id = min(video.image_ids.values(), default=0)
    for instance in _iter_instances(video, as_polygons=False):
        for name, field in fields.items():
            tracks[instance["track_id"]][name][instance["image_id"] - first_image_id] = instance[
                field
            ]
    return list(tracks.values())


def _write_document(path: Path, header: JsonObject, annotations: Iterator[JsonObject]) -> None:
    """Write `header` with the key `annotations`, whose items are streamed and numbered from 1."""
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps(header).removesuffix("}") + ', "annotations": [')
        for index, annotation in enumerate(annotations):
            file.write((", " if index else "") + json.dumps({"id": index + 1} | annotation))
        file.write("]}")
