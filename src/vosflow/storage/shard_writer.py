"""Writes a shard video by video, so that an interruption or a bad video loses no other work.

Finished videos wait in `<shard>.partial/` until `commit` merges them. A video that another shard
of the same cache key already holds, with the same inputs, is copied and not computed.
"""

import json
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import h5py

from vosflow.data.concurrent_videos import process_sequences
from vosflow.data.sequences import VideoSequence
from vosflow.storage import hdf5
from vosflow.storage.chunk_cache import ChunkCache
from vosflow.storage.resumable_writer import ResumableWriter, open_resumable_writer
from vosflow.storage.shard_reader import ShardReader, VideoGroup
from vosflow.storage.video_errors import check_input_unchanged, record_video_error
from vosflow.storage.video_index import VideoIndex
from vosflow.structures.table import Table
from vosflow.utils.atomic_write import write_text_atomically
from vosflow.utils.events import logger
from vosflow.utils.hashing import hash_values

# How many of a video's latest results with other prompts are searched for reusable chunks.
MAX_CHUNK_SOURCES = 3


@dataclass(frozen=True)
class VideoWriter:
    """The destination of one video's result. A stage calls exactly one of its methods."""

    path: Path
    metadata: Mapping[str, Any]
    chunk_sources: Sequence[VideoGroup] = ()

    def write_tables(self, *tables: Table) -> None:
        hdf5.write_tables(self.path, self.metadata, *tables)

    def create_file(self) -> AbstractContextManager[h5py.File]:
        return hdf5.create_file(self.path, self.metadata)

    def open_chunk_cache[T: Table](self, table_type: type[T]) -> ChunkCache[T]:
        return ChunkCache(self.path, table_type, self.metadata, self.chunk_sources)

    def open_resumable_writer(self) -> AbstractContextManager[tuple[ResumableWriter, h5py.File]]:
        return open_resumable_writer(self.path, self.metadata)


class ShardWriter:
    """`pending` lists the videos to compute; `open` or `process` takes their results."""

    def __init__(
        self,
        path: Path,
        sequences: Sequence[VideoSequence],
        input_hashes: Mapping[str, str],
        metadata: Mapping[str, Any],
        upstream: Iterable[ShardReader] = (),
        force: bool = False,
        describe_device: Callable[[], str] = str,
    ) -> None:
        """`input_hashes` identify each video's inputs, by name. `force` disables all reuse."""
        self.path, self.sequences, self.metadata = path, sequences, metadata
        self.partial_directory = path.with_suffix(".partial")
        self._describe_device = describe_device
        # Weights that were trained again under the same key must not share results.
        self._weights = metadata.get("weights")
        self._input_hashes = {
            name: hash_values(value, self._weights) for name, value in input_hashes.items()
        }
        self._frames_hashes = {
            item.name: hash_values(item.video.content_hash, self._weights) for item in sequences
        }
        self._index, self._force = VideoIndex(path.parent), force
        for name, frames_hash in self._frames_hashes.items():
            self._index.add_video(frames_hash, self._input_hashes[name], path.stem)
        self.errors = {
            name: error for reader in upstream for name, error in reader.get_errors().items()
        }
        self._finished: dict[str, VideoGroup] = {}
        if force:
            shutil.rmtree(self.partial_directory, ignore_errors=True)
        else:
            self._reuse_stored_groups()
        self.pending = [
            sequence
            for sequence in sequences
            if sequence.name not in self._finished and sequence.name not in self.errors
        ]

    @contextmanager
    def open(self, sequence: VideoSequence) -> Iterator[VideoWriter]:
        """Yield the video's writer. A fault of the video is recorded and does not propagate."""
        input_hash, start_time = self._input_hashes[sequence.name], time.perf_counter()
        frames_hash = self._frames_hashes[sequence.name]
        # Unfinished work is resumed only if no input file has been modified since it began.
        work_name = hash_values(input_hash, sequence.name, sequence.file_signature)
        work_path = self.partial_directory / f"{work_name}.h5"
        groups = () if self._force else self._index.iter_groups(frames_hash)
        sources = list(islice(groups, MAX_CHUNK_SOURCES))[::-1]
        metadata = {**self.metadata, "video": sequence.name, "shape": sequence.video.shape}
        with record_video_error(sequence.name, self.errors, is_only_video=len(self.sequences) == 1):
            check_input_unchanged(sequence)
            yield VideoWriter(work_path, metadata, sources)
            check_input_unchanged(sequence)
            attributes = {
                "input_hash": input_hash,
                "frames_hash": frames_hash,
                "seconds": time.perf_counter() - start_time,
                "device": self._describe_device(),
            }
            # The attribute file marks the result as finished and verified.
            write_text_atomically(work_path.with_suffix(".json"), json.dumps(attributes))
            self._finished[sequence.name] = VideoGroup(work_path, "/", attributes)
            logger.debug("%s: computed in %.2f s", sequence.name, attributes["seconds"])

    def process(
        self, compute: Callable[[VideoSequence, VideoWriter], None], thread_safe: bool = False
    ) -> None:
        """Call `compute` for each pending video; if it is `thread_safe`, for several at once."""

        def process_video(sequence: VideoSequence) -> None:
            with self.open(sequence) as output:
                compute(sequence, output)

        process_sequences(process_video, self.pending, thread_safe)

    def commit(self) -> None:
        """Merge the videos into the shard. If one failed, the partial directory stays."""
        with hdf5.create_file(self.path) as file:
            for sequence in self.sequences:
                if error := self.errors.get(sequence.name):
                    printable = error.encode(errors="backslashreplace").decode()
                    file.create_group(sequence.name).attrs["error"] = printable
                else:
                    _copy_group(self._finished[sequence.name], file.create_group(sequence.name))
        if any(sequence.name in self.errors for sequence in self.sequences):
            # Planning treats a shard with a partial directory as outdated, so failures are retried.
            self.partial_directory.mkdir(exist_ok=True)
        else:
            shutil.rmtree(self.partial_directory, ignore_errors=True)

    def _reuse_stored_groups(self) -> None:
        for name, input_hash in self._input_hashes.items():
            for group in self._index.iter_groups(self._frames_hashes[name], input_hash):
                with suppress(hdf5.CorruptFileError):
                    self._finished[name] = self._adopt_group(group)
                    self.errors.pop(name, None)
                    logger.debug("%s: reused from %s", name, group.path)
                    break

    def _adopt_group(self, source: VideoGroup) -> VideoGroup:
        """Verify a stored video's checksums, and copy it into the partial directory."""
        _verify_checksums(source)
        if source.path.parent == self.partial_directory:
            return source
        path = self.partial_directory / f"{source.attributes['input_hash']}.h5"
        with hdf5.create_file(path) as file:
            _copy_group(source, file)
        write_text_atomically(path.with_suffix(".json"), json.dumps(source.attributes))
        return VideoGroup(path, "/", source.attributes)


def _copy_group(source: VideoGroup, target: h5py.Group) -> None:
    with source.open() as group, hdf5.translate_read_errors(source.path):
        for name in group:
            target.copy(group[name], name)
    target.attrs.update(source.attributes)


def _verify_checksums(source: VideoGroup) -> None:
    def read_dataset(_: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset) and item.chunks:
            for chunk in item.iter_chunks():
                item[chunk]

    with source.open() as group, hdf5.translate_read_errors(source.path):
        group.visititems(read_dataset)
