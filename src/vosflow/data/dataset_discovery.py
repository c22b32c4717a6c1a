"""Finds the videos of an input: a file, a directory of frames, a batch, or a dataset."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vosflow.data import image_reader
from vosflow.data.dataset_layouts import list_dataset_videos
from vosflow.data.file_names import find_auxiliary_files, format_names, get_stem, sort_names
from vosflow.data.prompts_file import get_sidecar_path
from vosflow.data.stack_reader import STACK_SUFFIXES, open_stack
from vosflow.data.video_source import VideoSource, list_subdirectories, select_name
from vosflow.errors import VosflowError
from vosflow.utils.surrogates import escape_file_name

# A file with one of these suffixes is a video even if it is damaged. Any other file is probed.
_VIDEO_SUFFIXES = frozenset(
    {
        ".mp4",
        ".m4v",
        ".mov",
        ".avi",
        ".mkv",
        ".webm",
        ".wmv",
        ".flv",
        ".mts",
        ".m2ts",
        ".mpg",
        ".mpeg",
    }
)
# FFmpeg would open some of these as a video of text or of one image.
_NON_VIDEO_SUFFIXES = (
    image_reader.IMAGE_SUFFIXES
    | STACK_SUFFIXES
    | {".yaml", ".yml", ".json", ".txt", ".csv", ".md", ".xml", ".log", ".srt", ".ini", ".db"}
    | {".nfo", ".lrv", ".thm", ".mp3", ".m4a", ".flac"}
)
# A directory with more images than this for each video holds frames, rather than thumbnails.
_MAX_IMAGES_PER_VIDEO = 2


def discover_videos(
    root: Path,
    split: str | None = None,
    selected_names: Iterable[str] = (),
    year: int | None = None,
    notes: list[str] | None = None,
) -> list[VideoSource]:
    """List the videos under `root`, or those in `selected_names`. Skipped files go to `notes`."""
    if not root.exists():
        raise VosflowError(f"{root}: no such file or directory")
    if root.is_file():
        sources = [VideoSource(name=escape_file_name(root.stem), frames=root)]
    elif (dataset_sources := list_dataset_videos(root, split, year)) is not None:
        sources = dataset_sources
    else:
        sources = _list_custom_videos(root, [] if notes is None else notes)
    names = [source.name for source in sources]
    selected = {select_name([name], names, root, "video") for name in selected_names}
    if not sources:
        raise VosflowError(f"{root}: holds no video, frames or dataset")
    return [source for source in sources if not selected or source.name in selected]


def _list_custom_videos(directory: Path, notes: list[str]) -> list[VideoSource]:
    """List the videos of a batch, or `directory` itself if its images are one video's frames."""
    image_names = image_reader.list_file_names(directory, image_reader.IMAGE_SUFFIXES | {".npy"})
    other_names = set(os.listdir(directory)).difference(image_names)  # noqa: PTH208
    others = [directory / name for name in other_names if name[0] != "."]
    files = [p for p in others if p.suffix.lower() not in _NON_VIDEO_SUFFIXES and p.is_file()]
    stacks = _list_stacks(directory, image_names)
    frame_directories = [p for p in list_subdirectories(directory) if _has_frames(p)]
    # An image that is named after a subdirectory is that video's mask or thumbnail.
    directory_names = {path.name for path in frame_directories}
    image_count = sum(get_stem(name) not in directory_names for name in image_names) - len(stacks)

    has_prompts = any(get_sidecar_path(p).exists() for p in files + stacks + frame_directories)
    is_batch = has_prompts and not get_sidecar_path(directory.resolve()).exists()

    def holds_frames(video_count: int) -> bool:
        max_image_count = max(_MAX_IMAGES_PER_VIDEO * video_count, bool(frame_directories))
        return not is_batch and image_count > max_image_count

    videos = stacks + files
    if not holds_frames(len(videos)):
        videos = stacks + [path for path in files if _is_video(path)]
    if holds_frames(len(videos)):
        return [VideoSource(name=escape_file_name(directory.resolve().name), frames=directory)]
    # Beside video files, a directory of images without prompts more often holds masks than frames.
    videos += [p for p in frame_directories if not videos or get_sidecar_path(p).exists()]
    if skipped := {path.name for path in {*files, *frame_directories} - {*videos}}:
        notes.append(f"{directory}: skipped, as not videos: {format_names(skipped)}")
    return _create_named_sources(videos)


def _create_named_sources(paths: list[Path]) -> list[VideoSource]:
    """Name each video by its stem or, where two share one, by its whole file name."""
    stems = {path: path.name if path.is_dir() else path.stem for path in paths}
    stem_counts = Counter(stem.casefold() for stem in stems.values())
    paths_by_name = {
        escape_file_name(stem if stem_counts[stem.casefold()] == 1 else path.name): path
        for path, stem in stems.items()
    }
    return [
        VideoSource(name=name, frames=paths_by_name[name]) for name in sort_names(paths_by_name)
    ]


def _has_frames(directory: Path) -> bool:
    return os.access(directory, os.R_OK) and bool(image_reader.list_frame_names(directory))


def _is_video(path: Path) -> bool:
    if path.suffix.lower() in _VIDEO_SUFFIXES:
        return True
    from vosflow.data.video_decoder import has_video_stream

    return has_video_stream(path)


def _list_stacks(directory: Path, file_names: list[str]) -> list[Path]:
    """List the TIFF and .npy files that hold several frames, other than label stacks."""
    names = sorted(name for name in file_names if name.lower().endswith(tuple(STACK_SUFFIXES)))
    # A directory of frames may have 200,000 files, of which three are enough to tell.
    samples = names[:1] + names[len(names) // 2 :][:1] + names[-1:]
    if not any(_is_stack(directory / name) for name in samples):
        return []
    auxiliary = find_auxiliary_files(names, is_sequence=False)
    return [directory / n for n in names if n not in auxiliary and _is_stack(directory / n, True)]


def _is_stack(path: Path, default: bool = False) -> bool:
    """Whether `path` holds several frames; `default` if it cannot be read."""
    with suppress(VosflowError), open_stack(path) as stack:
        return len(stack) > 1
    return default
