"""The one reader of frames, for directories, stacks and video files."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from vosflow.data import file_names, image_reader
from vosflow.data.intensity import (
    IntensityRange,
    convert_to_rgb,
    estimate_intensity_range,
    select_sample_frames,
)
from vosflow.data.limits import format_size
from vosflow.data.stack_reader import STACK_SUFFIXES, open_stack
from vosflow.errors import VosflowError
from vosflow.structures.types import Array, Image, Shape
from vosflow.utils.concurrency import map_ordered
from vosflow.utils.hashing import hash_file, hash_values
from vosflow.utils.surrogates import SerializablePath, SerializableText, escape_file_name


class VideoReader(BaseModel):
    """The selected frames of a video. A frame index counts among these."""

    path: SerializablePath
    shape: Shape
    names: list[str]
    numbers: list[int]  # each frame's position among all the frames of the source
    times: list[float]  # seconds
    content_hash: str
    files: list[SerializableText] = []  # the file names, if `path` is a directory
    seek_points: list[tuple[int, int, int]] = []
    intensity_range: IntensityRange | None = None  # for samples of more than 8 bits
    excluded_frames: list[str] = []  # the names of the frames that are not selected, in order
    notes: list[str] = []  # interpretations to show to the user

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def source_names(self) -> list[str]:
        """The names of all the frames of the source, selected or not."""
        selected, excluded = (
            dict(zip(self.numbers, self.names, strict=True)),
            iter(self.excluded_frames),
        )
        frame_count = len(self.names) + len(self.excluded_frames)
        return [selected.get(number) or next(excluded) for number in range(frame_count)]

    @cached_property
    def indices_by_name(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def read_frame(self, frame_index: int) -> Image:
        (image,) = self.read([frame_index])
        return image

    def read(self, frame_indices: Sequence[int]) -> Iterator[Image]:
        """Yield (height, width, 3) uint8 RGB frames. `frame_indices` ascend or descend."""
        if self.files:
            read_image = partial(image_reader.read_image, intensity_range=self.intensity_range)
            return map_ordered(read_image, (self.path / self.files[i] for i in frame_indices))
        numbers = [self.numbers[index] for index in frame_indices]
        frames = _read_samples(self.path, self.seek_points, numbers)
        return (convert_to_rgb(pixels, self.intensity_range) for pixels in frames)


def open_video(
    path: Path, selection: slice = slice(None), fps: float = 24.0, masks: Collection[Path] = ()
) -> VideoReader:
    """Index a video file, a stack or a directory of frames, and validate it.

    `fps` gives the times of a stack's or directory's frames. Files in `masks` are not frames.
    """
    if not path.exists():
        raise VosflowError(f"{path}: no such file or directory")
    open_source = partial(_open_directory, masks=masks) if path.is_dir() else _open_file
    video = open_source(path, selection, fps)
    if video.intensity_range is not None:
        low, high = video.intensity_range
        video.notes.append(f"pixel values from {low:g} to {high:g} are scaled to 8 bits")
        video.content_hash = hash_values(video.content_hash, video.intensity_range)
    return video


def _read_samples(
    path: Path, seek_points: Sequence[tuple[int, int, int]], numbers: Sequence[int]
) -> Iterator[Array]:
    if path.suffix.lower() in STACK_SUFFIXES:
        with open_stack(path) as stack:
            yield from map(stack.read_pixels, numbers)
    else:
        from vosflow.data.video_decoder import decode_frames

        yield from decode_frames(path, seek_points, numbers)


def _select_frames(path: Path, frame_count: int, selection: slice) -> list[int]:
    numbers = list(range(frame_count)[selection])
    if not numbers:
        raise VosflowError(
            f"{path}: frames.start and frames.end select none of its {frame_count} frames"
        )
    return numbers


def _list_excluded(names: Iterable[str], selected_numbers: list[int]) -> list[str]:
    selected = set(selected_numbers)
    return [name for number, name in enumerate(names) if number not in selected]


def _open_file(path: Path, selection: slice, fps: float) -> VideoReader:
    notes = []
    seek_points: list[tuple[int, int, int]] = []
    if path.suffix.lower() in STACK_SUFFIXES:
        with open_stack(path) as stack:
            shape, is_8_bit = stack.shape, stack.dtype == np.uint8
            times = [number / fps for number in range(len(stack))]
            if stack.is_projected:
                notes.append(f"the axes are {stack.axes}, so each frame is a maximum projection")
    else:
        from vosflow.data.video_decoder import index_frames

        shape, times, seek_points, is_8_bit = index_frames(path)
    numbers = _select_frames(path, len(times), selection)
    names = [f"{number:05d}" for number in range(len(times))]
    samples = _read_samples(path, seek_points, select_sample_frames(len(times)))
    return VideoReader(
        path=path,
        shape=shape,
        names=names[selection],
        numbers=numbers,
        times=times[selection],
        content_hash=hash_values(hash_file(path), numbers),
        seek_points=seek_points,
        intensity_range=None if is_8_bit else estimate_intensity_range(samples),
        excluded_frames=_list_excluded(names, numbers),
        notes=notes,
    )


def _open_directory(
    directory: Path, selection: slice, fps: float, masks: Collection[Path]
) -> VideoReader:
    mask_names = {mask.name for mask in masks if mask.parent.resolve() == directory.resolve()}
    images = [name for name in image_reader.list_frame_names(directory) if name not in mask_names]
    auxiliary = file_names.find_auxiliary_files(images)
    all_files = file_names.sort_file_names(set(images) - auxiliary)
    if not all_files:
        raise VosflowError(f"{directory}: holds no frames (such as JPEG, PNG or TIFF files)")
    names = [escape_file_name(file_names.get_stem(name)) for name in all_files]
    [(stem, file_count)] = Counter(names).most_common(1)
    if file_count > 1:
        raise VosflowError(
            f"{directory}: {file_count} files are named {stem}; keep one image for each frame"
        )
    numbers = _select_frames(directory, len(all_files), selection)
    paths = [directory / name for name in all_files[selection]]
    headers = [image_reader.read_image_header(path) for path in paths]
    intensity_range = None
    if not all(header.is_8_bit for header in headers):
        # The range comes from all the frames, so that it does not depend on the selection.
        sample_paths = [directory / all_files[index] for index in select_sample_frames(len(names))]
        intensity_range = estimate_intensity_range(map(image_reader.read_pixels, sample_paths))
    return VideoReader(
        path=directory,
        shape=_get_common_shape(paths, headers),
        names=names[selection],
        numbers=numbers,
        times=[offset / fps for offset in file_names.compute_frame_offsets(names)[selection]],
        content_hash=hash_values([hash_file(path) for path in paths]),
        files=all_files[selection],
        intensity_range=intensity_range,
        excluded_frames=_list_excluded(names, numbers),
        notes=[f"not read as frames: {file_names.format_names(auxiliary)}"] if auxiliary else [],
    )


def _get_common_shape(paths: list[Path], headers: list[image_reader.ImageHeader]) -> Shape:
    [(shape, _)] = Counter(header.shape for header in headers).most_common(1)
    for path, header in zip(paths, headers, strict=True):
        if header.frame_count > 1:
            raise VosflowError(
                f"{path}: holds {header.frame_count} frames, but lies among single frames; "
                "move it to another directory"
            )
        if header.shape != shape:
            sizes = f"{format_size(header.shape)}, but other frames are {format_size(shape)}"
            raise VosflowError(f"{path}: is {sizes}")
    return shape
