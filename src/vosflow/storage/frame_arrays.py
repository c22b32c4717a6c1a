"""Per-frame arrays that are written and read one frame at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from vosflow.storage import hdf5
from vosflow.storage.shard_reader import VideoGroup
from vosflow.structures.schemas import FrameStatistics, OpticalFlow
from vosflow.structures.types import Array

# Flow is quantized to this fraction of a grid cell, which is half a pixel at 480p.
FLOW_STEP = 1 / 8
MAX_QUANTIZED_FLOW = 32_000
FLOW_DESCRIPTIONS = {
    "to_previous": "Item t holds the (x, y) offset from each cell of frame t + 1 to frame t.",
    "to_next": "Item t holds the (x, y) offset from each cell of frame t to frame t + 1.",
}


class FrameArray(Sequence[Array]):
    """A dataset whose first axis is the frame, read as float32 and multiplied by `scale`."""

    def __init__(self, group: h5py.Group, name: str, scale: float) -> None:
        self._group, self._name, self._scale = group, name, np.float32(scale)
        self._path = Path(group.file.filename)

    def __len__(self) -> int:
        return len(self._group.get(self._name, ()))

    def __getitem__(self, frame_index: Any) -> Any:
        with hdf5.translate_read_errors(self._path):
            return self._group[self._name][frame_index].astype(np.float32) * self._scale


def require_frame_array(
    file: h5py.File,
    name: str,
    frame_count: int,
    example: Array,
    fill_value: float = 0,
    description: str | None = None,
    unit: str | None = None,
) -> h5py.Dataset:
    """Return the dataset `name`, creating it with the shape and dtype of the frame `example`."""
    if name not in file:
        dataset = file.create_dataset(
            name,
            (frame_count, *example.shape),
            example.dtype,
            chunks=(1, *example.shape),
            compression_opts=1,
            fillvalue=fill_value,
            **hdf5.FILTERS,
        )
        hdf5.describe_dataset(dataset, description, unit)
    return file[name]


class _StoredFrame(NamedTuple):
    dataset_name: str
    chunk_offset: tuple[int, ...]
    path: Path


def copy_frames(sources: Iterable[Path], target: h5py.File) -> None:
    """Copy the frames written to `sources`, in an order that is independent of their division."""
    stored_frames = sorted(frame for path in sources for frame in _list_stored_frames(path))
    for path, frames in groupby(stored_frames, lambda frame: frame.path):
        with hdf5.open_file(path) as file, hdf5.translate_read_errors(path):
            for name, offset, _ in frames:
                source, is_new = file[name], name not in target
                # Decoding verifies the checksum. The compressed chunk is then copied as it is.
                decoded = source[offset[0]]
                copy = require_frame_array(target, name, len(source), decoded, source.fillvalue)
                if is_new:
                    copy.attrs.update(source.attrs)
                filter_mask, compressed = source.id.read_direct_chunk(offset)
                copy.id.write_direct_chunk(offset, compressed, filter_mask)


def _list_stored_frames(path: Path) -> list[_StoredFrame]:
    frames: list[_StoredFrame] = []

    def add_frames(name: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset) and item.ndim > 2:
            item.id.chunk_iter(
                lambda chunk: frames.append(_StoredFrame(name, chunk.chunk_offset, path))
            )

    with hdf5.open_file(path) as file, hdf5.translate_read_errors(path):
        file.visititems(add_frames)
    return frames


def write_flow_pair(file: h5py.File, pair_count: int, pair_index: int, *fields: Array) -> None:
    """Store a frame pair's backward and forward fields, each (rows, columns, 2) in grid cells."""
    for (name, description), field in zip(FLOW_DESCRIPTIONS.items(), fields, strict=True):
        steps = np.clip(np.round(field / FLOW_STEP), -MAX_QUANTIZED_FLOW, MAX_QUANTIZED_FLOW)
        quantized = steps.astype(np.int16)
        dataset = require_frame_array(
            file, name, pair_count, quantized, description=description, unit="1/8 grid cell"
        )
        dataset[pair_index] = quantized


@contextmanager
def open_flow(source: VideoGroup) -> Iterator[OpticalFlow]:
    with source.open() as group:
        fields = (FrameArray(group, name, FLOW_STEP) for name in FLOW_DESCRIPTIONS)
        yield OpticalFlow(source.read_table(FrameStatistics), *fields)
