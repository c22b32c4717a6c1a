"""Object proposals of another detector, in COCO JSON, with boxes or masks."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from vosflow.config.detections import DetectionSettings
from vosflow.config.yaml_loader import validate_document
from vosflow.data.annotation_files import (
    CocoImage,
    CocoRle,
    Coordinate,
    decode_segmentation,
)
from vosflow.data.frame_resolution import MaskFrameResolver
from vosflow.data.mask_reader import resize_labels
from vosflow.data.sequences import VideoSequence
from vosflow.data.video_reader import VideoReader
from vosflow.errors import VosflowError
from vosflow.structures import box_ops
from vosflow.structures.detection import Detection
from vosflow.structures.types import Shape
from vosflow.utils.hashing import get_stat_signature

type _Segmentation = list[list[Coordinate]] | CocoRle


class _Annotation(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    image_id: str
    bbox: tuple[Coordinate, Coordinate, Coordinate, Coordinate] | None = None  # x, y, width, height
    segmentation: _Segmentation | None = None
    score: float = Field(1.0, ge=0, le=1)


class _ProposalFile(BaseModel):
    images: list[CocoImage] = []
    annotations: list[_Annotation]


@dataclass(frozen=True)
class _ProposalIndex:
    """A file's content, by image id. In a list of results, an image's path is its id."""

    images: dict[str, CocoImage]
    annotations: dict[str, list[_Annotation]]
    paths_by_directory: dict[PureWindowsPath, dict[str, PureWindowsPath]]

    def get_video_paths(self, video_name: str) -> dict[str, PureWindowsPath]:
        """Return the paths in the only directory, or else in those that have the video's name."""
        return {
            image_id: path
            for directory, paths in self.paths_by_directory.items()
            if len(self.paths_by_directory) == 1 or directory.name == video_name
            for image_id, path in paths.items()
        }


class VideoProposals:
    """One video's proposals, which are decoded one frame at a time."""

    def __init__(self, path: Path, video: VideoReader, video_name: str) -> None:
        """`path` is a JSON file, or a directory that holds `<video_name>.json`."""
        self._path = path / f"{video_name}.json" if path.is_dir() else path
        self._shape = video.shape
        if not self._path.is_file():
            raise VosflowError(f"{self._path}: no such file of proposals")
        index = _read_index(self._path, get_stat_signature(self._path))
        self._images = index.images
        paths = index.get_video_paths(video_name)
        if not paths:
            raise VosflowError(f"{self._path}: has no image of the video {video_name}")
        self._annotations: dict[int, list[_Annotation]] = {}
        resolver = MaskFrameResolver(video)
        for image_id, image_path in paths.items():
            name = resolver.parse_name(image_path.stem, self._path, may_name_video=False).frame_name
            if name is None:
                raise VosflowError(
                    f"{self._path}: the image {image_path} is no frame of {video.path}"
                )
            if name in video.indices_by_name:
                annotations = self._annotations.setdefault(video.indices_by_name[name], [])
                annotations += index.annotations.get(image_id, ())

    def decode_frame(self, frame_index: int, min_score: float) -> list[Detection]:
        """Return the frame's nonempty proposals, in the frame's pixels."""
        annotations = self._annotations.get(frame_index, ())
        proposals = (
            self._decode_annotation(item) for item in annotations if item.score >= min_score
        )
        return [item for item in proposals if item and not box_ops.is_empty(item.box)]

    def _decode_annotation(self, annotation: _Annotation) -> Detection | None:
        """Return None for an empty mask without a box, which detectors do emit."""
        image = self._images.get(annotation.image_id)
        origin = f"{self._path}: image {annotation.image_id}"
        source_shape: Shape = (image.height, image.width) if image else self._shape
        if segmentation := _drop_empty_parts(annotation.segmentation):
            mask = decode_segmentation(segmentation, source_shape, origin)
            mask = resize_labels(mask.view(np.uint8), self._shape, origin).view(bool)
            return Detection.from_mask(mask, annotation.score, annotation.score)
        if annotation.bbox is None:
            return None
        left, top, width, height = annotation.bbox
        frame_size = np.tile(self._shape[::-1], 2)
        box = np.array([left, top, left + width, top + height]) * frame_size
        box = np.clip(box / np.tile(source_shape[::-1], 2), 0, frame_size)
        return Detection(box.astype(np.float32), annotation.score, annotation.score)


def check_proposals(settings: DetectionSettings, sequences: Iterable[VideoSequence]) -> None:
    """Raise VosflowError if the backend is `precomputed` and its file does not fit `sequences`."""
    if settings.backend == "precomputed" and settings.precomputed.path:
        for sequence in sequences:
            VideoProposals(settings.precomputed.path, sequence.video, sequence.name)


def _drop_empty_parts(segmentation: _Segmentation | None) -> _Segmentation | None:
    if isinstance(segmentation, list):
        return [polygon for polygon in segmentation if len(polygon) >= 6]
    if segmentation and isinstance(segmentation.counts, str):
        # The RLE of an empty mask is one integer, which only its last character, below P, ends.
        return segmentation if min(segmentation.counts[:-1], default="P") < "P" else None
    return segmentation


@lru_cache(1)
def _read_index(path: Path, _signature: object) -> _ProposalIndex:
    try:
        content: Any = json.loads(path.read_bytes())
    except ValueError as error:
        raise VosflowError(f"{path}: not valid JSON: {error}") from error
    content = {"annotations": content} if isinstance(content, list) else content
    document = validate_document(_ProposalFile, content, path)
    index = _ProposalIndex({image.id: image for image in document.images}, {}, {})
    for annotation in document.annotations:
        image_id = annotation.image_id
        if index.images and image_id not in index.images:
            raise VosflowError(f"{path}: no image has the image_id {image_id}")
        if annotation.bbox is None and annotation.segmentation is None:
            raise VosflowError(
                f"{path}: image {image_id}: an annotation has neither `bbox` nor `segmentation`"
            )
        index.annotations.setdefault(image_id, []).append(annotation)
    for image_id in index.images or index.annotations:
        image_path = PureWindowsPath(index.images[image_id].file_name if index.images else image_id)
        index.paths_by_directory.setdefault(image_path.parent, {})[image_id] = image_path
    return index
