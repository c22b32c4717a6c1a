"""Reads a shard: one stage's HDF5 file for a batch of videos, with a group for each video."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py

from vosflow.storage import hdf5
from vosflow.structures.table import Table


@dataclass(frozen=True)
class VideoGroup:
    """One video's group in a shard."""

    path: Path
    name: str = "/"
    # `seconds`, `device`, `input_hash` and `frames_hash`; or `error` alone if the video failed.
    attributes: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @property
    def error(self) -> str | None:
        return self.attributes.get("error")

    def read_table[T: Table](self, table_type: type[T]) -> T:
        return hdf5.read_table(self.path, table_type, self.name)

    def read_metadata(self) -> dict[str, Any]:
        return hdf5.read_metadata(self.path, self.name)

    def read_bytes(self, dataset_name: str) -> bytes | None:
        """Return a dataset's raw bytes, or None if the group has no such dataset."""
        with self.open() as group, hdf5.translate_read_errors(self.path):
            return group[dataset_name][()].tobytes() if dataset_name in group else None

    @contextmanager
    def open(self) -> Iterator[h5py.Group]:
        with hdf5.open_file(self.path) as file:
            with hdf5.translate_read_errors(self.path):
                group = file[self.name]
            yield group


class ShardReader(dict[str, VideoGroup]):
    """A shard's groups, by video name."""

    def __init__(self, path: Path) -> None:
        with hdf5.open_file(path) as file, hdf5.translate_read_errors(path):
            for name in file:
                self[name] = VideoGroup(path, name, dict(file[name].attrs))

    def get_errors(self) -> dict[str, str]:
        return {name: group.error for name, group in self.items() if group.error}
