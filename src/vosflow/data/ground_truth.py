"""A dataset video's annotations, and which of them its benchmark scores."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vosflow.data import image_reader
from vosflow.data.file_names import sort_names
from vosflow.data.limits import check_object_count
from vosflow.data.mask_decoding import VOID
from vosflow.data.mask_reader import read_annotation, read_stored_labels
from vosflow.data.video_source import VideoSource, list_subdirectories
from vosflow.errors import VosflowError
from vosflow.structures.types import Labels, Mask
from vosflow.utils.surrogates import escape_file_name


class ScoredFrame(NamedTuple):
    frame_index: int
    name: str
    masks: dict[int, Mask]  # by object id, for each scored object; empty where it is not visible


class GroundTruth:
    """One label image for each annotated frame or, in SA-V, one binary image for each object."""

    def __init__(self, source: VideoSource) -> None:
        self.source = source
        self.object_names: dict[int, str] = {}
        self._files_by_object: dict[int, dict[str, Path]] = {}
        directory = source.annotations
        files: dict[str, Path] = {}
        if directory is not None and directory.is_dir():
            files = _list_by_stem(directory)
            if source.layout == "sa-v":
                object_directories = list_subdirectories(directory)
                check_object_count(directory, len(object_directories))
                for object_id, path in enumerate(object_directories, start=1):
                    self.object_names[object_id] = escape_file_name(path.name)
                    self._files_by_object[object_id] = _list_by_stem(path)
                    files = self._files_by_object[object_id] | files
        if not files:
            raise VosflowError(f"{directory}: holds no mask for {source.name}")
        # By frame name, in order. In SA-V each is the file of the frame's first object.
        self.files = {name: files[name] for name in sort_names(files)}

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __getitem__(self, name: str) -> Labels:
        """Read a frame's (height, width) ids. Where objects overlap, the smaller one is on top."""
        if not self._files_by_object:
            return read_annotation(self.files[name], self.is_binary)
        masks = self.read_masks(name)
        labels = np.zeros(image_reader.read_image_shape(self.files[name]), np.uint8)
        for object_id in sorted(masks, key=lambda key: -np.count_nonzero(masks[key])):
            labels[masks[object_id]] = object_id
        return labels

    @cached_property
    def is_binary(self) -> bool:
        """Whether any nonzero value is the one object, as in DAVIS 2016."""
        if self.source.layout == "davis-2016":
            return True
        for path in self.files.values():
            with image_reader.open_image(path) as image:
                if image.mode == "P":
                    return False
            if (values := read_stored_labels(path)).any():
                return bool(values[values > 0].min() == VOID)
        return False

    def list_files(self, name: str) -> list[Path]:
        files = [files[name] for files in self._files_by_object.values() if name in files]
        return files or [self.files[name]]

    def read_masks(self, name: str) -> dict[int, Mask]:
        """Read, by object id, the nonempty (height, width) masks of a frame."""
        if not self._files_by_object:
            labels = self[name]
            object_ids = np.flatnonzero(np.bincount(labels[labels > 0]))
            return {int(object_id): labels == object_id for object_id in object_ids}
        masks = {
            object_id: read_stored_labels(files[name]) > 0
            for object_id, files in self._files_by_object.items()
            if name in files
        }
        return {object_id: mask for object_id, mask in masks.items() if mask.any()}

    def iter_scored_frames(self, frame_names: Sequence[str]) -> Iterator[ScoredFrame]:
        """Yield those of `frame_names` on which the benchmark's toolkit scores any object."""
        annotated = [(index, name) for index, name in enumerate(frame_names) if name in self.files]
        inner_frames = {
            object_id: set([name for _, name in annotated if name in files][1:-1])
            for object_id, files in self._files_by_object.items()
        }
        layout, ranges = self.source.layout, self.source.frame_ranges
        prompted_ids: set[int] = set()
        for frame_index, name in annotated:
            masks = self.read_masks(name)
            if layout == "sa-v":
                scored_ids = {key for key, names in inner_frames.items() if name in names}
            elif layout == "lvos":
                number = int(name) if name.isdecimal() else -1
                scored_ids = {key for key, (start, end) in ranges.items() if start <= number < end}
            else:
                is_skipped = layout != "youtube-vos" and frame_index == annotated[-1][0]
                scored_ids = set() if is_skipped else set(prompted_ids)
            prompted_ids.update(masks)
            if scored_ids:
                empty = np.zeros(image_reader.read_image_shape(self.files[name]), bool)
                yield ScoredFrame(
                    frame_index, name, {i: masks.get(i, empty) for i in sorted(scored_ids)}
                )

    def is_scorable(self, frame_names: Sequence[str]) -> bool:
        """Whether any frame is scored, and the annotations hold more than the prompts."""
        prompted_ids: set[int] = set()
        for name in filter(self.files.__contains__, frame_names):
            object_ids = self.read_masks(name).keys()
            if prompted_ids and object_ids <= prompted_ids:
                return any(True for _ in self.iter_scored_frames(frame_names))
            prompted_ids.update(object_ids)
        return False


def _list_by_stem(directory: Path) -> dict[str, Path]:
    return {escape_file_name(path.stem): path for path in image_reader.list_files(directory)}
