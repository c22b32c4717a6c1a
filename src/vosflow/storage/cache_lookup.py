"""Finds a run's cached results by stage and video, without a cache key."""

from functools import lru_cache
from pathlib import Path

from vosflow.data.sequences import VideoSequence
from vosflow.errors import VosflowError
from vosflow.storage.run_state import CACHE_INDEX_PATH, CachedVideo, CacheIndex
from vosflow.storage.shard_reader import ShardReader, VideoGroup
from vosflow.utils.hashing import get_stat_signature


def open_stage_group(run_directory: Path, stage: str, video_name: str) -> VideoGroup:
    """Return the group that `stage` stored for the video. `tracks` also finds OnAVOS's tracks."""
    shards = _find_video(run_directory, video_name).shards
    if stage == "tracks" and "onavos" in shards:
        stage = "onavos"
    stages = [name for name, path in shards.items() if path.suffix == ".h5"]
    if stage not in stages:
        raise VosflowError(f"{run_directory}: has no stage {stage}, only {', '.join(stages)}")
    path = run_directory.absolute().parent / shards[stage]
    if not path.exists():
        raise VosflowError(f"{run_directory}: {stage} is not in the cache ({path}); run it again")
    group = ShardReader(path)[video_name]
    if group.error:
        raise VosflowError(f"{run_directory}: {video_name} failed: {group.error}")
    return group


def read_cached_sequence(run_directory: Path, video_name: str) -> VideoSequence:
    """Return the frames and prompts that the run last read for the video."""
    path = run_directory.absolute().parent / _find_video(run_directory, video_name).sequence
    if not path.exists():
        raise VosflowError(f"{run_directory}: {video_name} is not in the cache; run it again")
    return VideoSequence.model_validate_json(path.read_bytes())


def _find_video(run_directory: Path, video_name: str) -> CachedVideo:
    path = run_directory.absolute() / CACHE_INDEX_PATH
    if not path.exists():
        raise VosflowError(f"{run_directory}: has no index of cached stages; run it again")
    videos = _read_index(run_directory.absolute(), get_stat_signature(path)).videos
    if video_name not in videos:
        raise VosflowError(
            f"{run_directory}: has no video {video_name}, only {', '.join(list(videos)[:8])}"
        )
    return videos[video_name]


@lru_cache(4)
def _read_index(run_directory: Path, _signature: object) -> CacheIndex:
    return CacheIndex.read(run_directory)
