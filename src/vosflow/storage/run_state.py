"""What a run's directory records about the cache and about its own files. Imports no h5py."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from vosflow.utils.atomic_write import write_text_atomically
from vosflow.utils.hashing import get_stat_signature, hash_file

STATE_DIRECTORY = Path(".vosflow")
CACHE_INDEX_PATH = STATE_DIRECTORY / "cache_index.json"


class CachedVideo(BaseModel):
    """Paths are relative to the `out` directory."""

    sequence: Path  # the JSON of its VideoSequence
    shards: dict[str, Path]  # by stage; OnAVOS members are `onavos_member/<number>`
    input_hashes: dict[str, str]  # of its frames, prompts and so on


class CacheIndex(BaseModel):
    """The cache files behind a run's results. It moves with the run's directory."""

    videos: dict[str, CachedVideo] = {}
    key_components: dict[Path, dict[str, Any]] = {}  # of every cache file in use

    @classmethod
    def read(cls, run_directory: Path) -> Self:
        try:
            return cls.model_validate_json((run_directory / CACHE_INDEX_PATH).read_bytes())
        except (OSError, ValueError):
            return cls()

    def merge_into(self, run_directory: Path) -> None:
        """Store this index. Videos of earlier inputs stay listed, as their results stay too."""
        stored = self.read(run_directory)
        videos = stored.videos | self.videos
        in_use = {path for video in videos.values() for path in video.shards.values()}
        kept = {path: values for path, values in stored.key_components.items() if path in in_use}
        merged = CacheIndex(videos=videos, key_components=kept | self.key_components)
        write_text_atomically(run_directory / CACHE_INDEX_PATH, merged.model_dump_json())


class OutputFiles(BaseModel):
    """The files that an export or report wrote, and the key that it wrote them for.

    Output paths hold no key, so this is how planning detects that they are outdated.
    """

    key: str
    files: dict[str, tuple[tuple[int, int, int], str]]  # the stat signature and the content hash


def record_output_files(run_directory: Path, part: str, key: str, paths: Iterable[Path]) -> None:
    files = {
        os.path.relpath(path, run_directory): (get_stat_signature(path), hash_file(path))
        for path in paths
    }
    record = OutputFiles(key=key, files=files)
    write_text_atomically(_get_record_path(run_directory, part), record.model_dump_json())


def invalidate_output_files(run_directory: Path, part: str) -> None:
    _get_record_path(run_directory, part).unlink(missing_ok=True)


def are_output_files_current(run_directory: Path, part: str, key: str) -> bool:
    """Return whether `part` was written for `key`, with no file deleted or edited since."""
    try:
        record = OutputFiles.model_validate_json(_get_record_path(run_directory, part).read_bytes())
        return record.key == key and all(
            get_stat_signature(run_directory / name) == signature
            or hash_file(run_directory / name) == content_hash
            for name, (signature, content_hash) in record.files.items()
        )
    except (OSError, ValueError):
        return False


def _get_record_path(run_directory: Path, part: str) -> Path:
    return run_directory / STATE_DIRECTORY / "keys" / f"{part}.json"
