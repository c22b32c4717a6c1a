"""Finds the cache files that no run's directory refers to."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vosflow.planning.shards import SHARD_INDEX_DIRECTORY, Shard
from vosflow.storage.run_state import CACHE_INDEX_PATH, CacheIndex
from vosflow.utils.atomic_write import TEMPORARY_SUFFIX
from vosflow.utils.paths import ARRAY_DIRECTORY, VIDEO_INDEX_DIRECTORY

# The content-addressed names that `store_frames` and `store_mask` give.
ARRAY_NAME = re.compile(r"frames-[0-9a-f]{12}\.npy|mask-[0-9a-f]{16}")


class CacheEntry(NamedTuple):
    stage: str
    path: Path  # a file, or a directory of unfinished work
    is_used: bool

    def get_size(self) -> int:
        """Return the size in bytes."""
        return sum(path.stat().st_size for path in [self.path, *self.path.rglob("*")])

    def remove(self) -> None:
        if self.path.is_dir():
            shutil.rmtree(self.path)
        else:
            self.path.unlink()
        with suppress(OSError):
            self.path.parent.rmdir()


def list_cache_entries(output_directory: Path) -> Iterator[CacheEntry]:
    # A run's directory may have been renamed, or moved into a subdirectory.
    runs = {
        path.parents[1]: CacheIndex.read(path.parents[1])
        for pattern in ("*", "*/*", "*/*/*")
        for path in output_directory.glob(f"{pattern}/{CACHE_INDEX_PATH}")
    }
    yield from _list_shards(output_directory, runs)
    yield from _list_arrays(output_directory, runs)


def _list_shards(output_directory: Path, runs: Mapping[Path, CacheIndex]) -> Iterator[CacheEntry]:
    """Yield only what an index file shows vosflow to have written, never a file by its name."""
    used = {path for index in runs.values() for path in index.key_components}
    key_directories: dict[Path, str] = {}
    for index_path in sorted((output_directory / SHARD_INDEX_DIRECTORY).glob("*/*/*.json")):
        shard = Shard.model_validate_json(index_path.read_bytes())
        path = output_directory / shard.path
        key_directories[path.parent] = shard.stage
        loss_plot = [path.with_suffix(".png")] if shard.stage == "training" else []
        for candidate in path, path.with_suffix(".partial"), *loss_plot:
            if candidate.exists():
                yield CacheEntry(shard.stage, candidate, shard.path in used)
    used_directories = {output_directory / path.parent for path in used}
    for directory, stage in key_directories.items():
        if (video_index := directory / VIDEO_INDEX_DIRECTORY).exists():
            yield CacheEntry(stage, video_index, directory in used_directories)
        for path in directory.glob(f".*{TEMPORARY_SUFFIX}"):
            yield CacheEntry(stage, path, is_used=False)


def _list_arrays(output_directory: Path, runs: Mapping[Path, CacheIndex]) -> Iterator[CacheEntry]:
    """Yield the frames and masks that `segment` stored. A run's inputs or config may name one."""
    used_names: set[str] = set()
    for run_directory, index in runs.items():
        sequence_paths = [output_directory / video.sequence for video in index.videos.values()]
        for path in run_directory / "config.yaml", *sequence_paths:
            with suppress(FileNotFoundError):
                used_names.update(ARRAY_NAME.findall(path.read_text("utf-8", "replace")))
    for path in sorted((output_directory / ARRAY_DIRECTORY).glob("*")):
        if ARRAY_NAME.fullmatch(path.name):
            yield CacheEntry("arrays", path, path.name in used_names)
