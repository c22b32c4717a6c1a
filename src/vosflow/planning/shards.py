"""A shard: one stage's work on a batch of videos, which is one job and one output file."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from vosflow.config.general import ComputeSettings
from vosflow.storage.run_state import CacheIndex
from vosflow.utils.hashing import hash_values
from vosflow.utils.paths import CACHE_DIRECTORY, METADATA_DIRECTORY

SHARD_INDEX_DIRECTORY = METADATA_DIRECTORY / "shards"


class Resources(BaseModel):
    environment: str = "default"  # a file name in envs/
    uses_network: bool = False
    threads: int = 1
    memory_mb: int = 1000
    minutes: int = 10
    seconds: float = 1.0  # a rough estimate, for the weight of the job in the progress bar


class ShardVideo(BaseModel):
    sequence: Path  # the JSON of its VideoSequence
    input_hash: str  # of everything about this video that the stage's result depends on


class Shard(BaseModel):
    """Stored as the job's index file. Paths are relative to `output_directory`."""

    stage: str
    key: str  # the hash of `key_components` and of the upstream keys
    name: str  # the hash of `videos`; for weights, the file's or the network's name
    suffix: str = ".h5"
    key_components: dict[str, Any]
    settings: dict[str, Any]
    videos: dict[str, ShardVideo] = {}
    upstream: dict[str, list[Path]] = {}  # by stage
    weights: dict[str, Path] = {}
    resources: Resources = Resources()
    step_count: int = 1  # for the progress bar
    compute: ComputeSettings = ComputeSettings()
    output_directory: Path = Path()
    # For the stages that write into a run's directory.
    run_name: str = ""
    input_errors: dict[str, str] = {}
    cache_index: CacheIndex = CacheIndex()
    # Whether --forcerun reaches this job, which must then reuse nothing.
    force: bool = False
    # When planning found the output outdated. Snakemake ignores a newer input of equal content.
    outdated_at: float | None = None

    @property
    def path(self) -> Path:
        return CACHE_DIRECTORY / self.stage / self.key / f"{self.name}{self.suffix}"

    @property
    def index_path(self) -> Path:
        return get_index_path(self.stage, self.key, self.name)

    @property
    def input_paths(self) -> list[Path]:
        return [
            *(path for paths in self.upstream.values() for path in paths),
            *self.weights.values(),
        ]

    @property
    def run_directory(self) -> Path:
        return self.output_directory / self.run_name

    def hash_inputs(self, video_name: str) -> str:
        """Hash all that a video's output depends on, except the stage's own settings."""
        prefix = f"{self.stage}."
        components = {k: v for k, v in self.key_components.items() if not k.startswith(prefix)}
        upstream_keys = [path.parent.name for path in self.input_paths]
        return hash_values(components, upstream_keys, self.videos[video_name].input_hash)

    def get_export_record(self, video_name: str) -> tuple[str, str]:
        """Return the part name and the key under which `export` records a video's files."""
        return f"videos/{video_name}", f"{self.key}/{self.videos[video_name].input_hash}"


def get_index_path(stage: str, key: str, shard_name: str) -> Path:
    return SHARD_INDEX_DIRECTORY / stage / key / f"{shard_name}.json"


def partition_videos(frame_counts: Sequence[int], batch_frames: int) -> list[list[int]]:
    """Split video indices, in order, into batches of about equal length, near `batch_frames`."""
    total_frames = sum(frame_counts)
    batch_count = math.ceil(total_frames / batch_frames)
    batches: dict[int, list[int]] = {}
    preceding_frames = 0
    for index, frame_count in enumerate(frame_counts):
        batches.setdefault(preceding_frames * batch_count // total_frames, []).append(index)
        preceding_frames += frame_count
    return list(batches.values())
