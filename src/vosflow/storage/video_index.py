"""Finds a video's stored results among the shards of one cache key, without opening them all."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from vosflow.storage.hdf5 import CorruptFileError
from vosflow.storage.shard_reader import ShardReader, VideoGroup
from vosflow.utils.paths import VIDEO_INDEX_DIRECTORY


class VideoIndex:
    """For each frames hash, a text file whose lines are an input hash and a shard's name.

    A line is only a hint: its shard may be unfinished or deleted. A lost line costs only a reuse.
    """

    def __init__(self, key_directory: Path) -> None:
        self._key_directory = key_directory
        self._read_shard = cache(lambda name: _read_finished_groups(key_directory / f"{name}.h5"))

    def add_video(self, frames_hash: str, input_hash: str, shard_name: str) -> None:
        path = self._get_path(frames_hash)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            # The leading newline terminates a line that a killed job left incomplete.
            file.write(f"\n{input_hash} {shard_name}")

    def iter_groups(self, frames_hash: str, input_hash: str | None = None) -> Iterator[VideoGroup]:
        """Yield the finished results for these frames, newest first, opening shards on demand.

        With `input_hash`, yield only the results for those inputs.
        """
        lines = self._get_path(frames_hash).read_text("utf-8", "replace").splitlines()
        for line in dict.fromkeys(reversed(lines)):
            stored_hash, _, shard_name = line.partition(" ")
            is_selected = shard_name and input_hash in (None, stored_hash)
            if is_selected and (group := self._read_shard(shard_name).get(stored_hash)):
                yield group

    def _get_path(self, frames_hash: str) -> Path:
        return self._key_directory / VIDEO_INDEX_DIRECTORY / f"{frames_hash}.txt"


def _read_finished_groups(shard_path: Path) -> dict[str, VideoGroup]:
    """Return the finished videos of a shard and of its partial directory, by input hash."""
    groups = []
    # Another job may be replacing the shard, or removing its partial directory.
    with suppress(CorruptFileError):
        groups += [group for group in ShardReader(shard_path).values() if not group.error]
    for path in shard_path.with_suffix(".partial").glob("*.json"):
        with suppress(OSError, ValueError):
            groups.append(VideoGroup(path.with_suffix(".h5"), "/", json.loads(path.read_bytes())))
    return {group.attributes["input_hash"]: group for group in groups}
