"""The finished chunks of one video, reused after an interruption or a change of prompts.

A stored result lists the rows of each chunk that it was made from, so a run with other prompts
can copy the chunks that it shares.
"""

import shutil
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vosflow.storage import hdf5
from vosflow.storage.shard_reader import VideoGroup
from vosflow.structures.table import Table, declare_column
from vosflow.structures.types import Array


@dataclass(frozen=True, eq=False)
class ChunkIndex(Table):
    key: Array = declare_column("O", description="The hash of the chunk's prompt and frames.")
    row_count: Array = declare_column(np.int32, description="The number of consecutive rows.")


class ChunkCache[T: Table](MutableMapping[str, T]):
    """Maps chunk keys to tables. Each assignment is written to disk at once."""

    def __init__(
        self,
        path: Path,
        table_type: type[T],
        metadata: Mapping[str, Any],
        sources: Iterable[VideoGroup] = (),
    ) -> None:
        """`sources` are results of the same frames and settings, with other prompts."""
        self._path, self._table_type, self._metadata = path, table_type, metadata
        self._chunk_directory = path.with_suffix(".parts")
        self._tables: dict[str, T] = {}
        for group in [*sources, *map(VideoGroup, self._chunk_directory.glob("*.part"))]:
            with suppress(hdf5.CorruptFileError):
                self._load_chunks(group)

    def __getitem__(self, key: str) -> T:
        return self._tables[key]

    def __setitem__(self, key: str, table: T) -> None:
        self._tables[key] = table
        self._write_chunks(self._chunk_directory / f"{key}.part", [key], table)

    def __delitem__(self, key: str) -> None:
        del self._tables[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def write_result(self, keys: list[str], trailing_rows: T) -> None:
        """Write the video's result: the chunks of `keys` in order, then `trailing_rows`."""
        table = self._table_type.concatenate([*(self[key] for key in keys), trailing_rows])
        self._write_chunks(self._path, keys, table)
        shutil.rmtree(self._chunk_directory, ignore_errors=True)

    def _load_chunks(self, group: VideoGroup) -> None:
        index, table = group.read_table(ChunkIndex), group.read_table(self._table_type)
        starts = np.cumsum(index.row_count) - index.row_count
        for key, start, row_count in zip(index.key, starts, index.row_count, strict=True):
            self._tables[key] = table[start : start + row_count]

    def _write_chunks(self, path: Path, keys: list[str], table: T) -> None:
        index = ChunkIndex.from_rows({"key": key, "row_count": len(self[key])} for key in keys)
        hdf5.write_tables(path, self._metadata, table, index)
