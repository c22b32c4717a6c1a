"""The directory layouts of DAVIS, YouTube-VOS, MOSE, LVOS, VOST and SA-V."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from vosflow.data.video_source import Layout, VideoSource, list_subdirectories, select_name
from vosflow.errors import VosflowError
from vosflow.utils.surrogates import escape_file_name

# By the setting `year`, the directories of ImageSets to look for, in order.
_DAVIS_EDITIONS = {2016: ["2016", "480p"], 2017: ["2017"], None: ["2017", "2016", "480p"]}
_SAV_FRAMES, _SAV_ANNOTATIONS = "JPEGImages_24fps", "Annotations_6fps"


class _FrameRange(BaseModel):
    start: int
    end: int | None = None


class _ObjectMetadata(BaseModel):
    category: str | None = None
    frame_range: _FrameRange | None = None


class _VideoMetadata(BaseModel):
    objects: dict[int, _ObjectMetadata] = {}


class _SplitMetadata(BaseModel):
    """The meta.json of YouTube-VOS, or the <split>_meta.json of LVOS."""

    videos: dict[str, _VideoMetadata]


def list_dataset_videos(
    root: Path, split: str | None, year: int | None
) -> list[VideoSource] | None:
    """List a split's videos, or return None if `root` is not a dataset. No image is read."""
    has_edition = any((root / "ImageSets" / name).is_dir() for name in _DAVIS_EDITIONS[None])
    if not has_edition and any(root.glob("ImageSets/*.txt")):
        return _list_vost(root, split or "val")
    if (root / "ImageSets").is_dir():
        return _list_davis(root, split or "val", year)
    if _is_split_directory(root):
        return _list_split(root)
    splits = [path.name for path in list_subdirectories(root) if _is_split_directory(path)]
    if not splits:
        return None
    names = ["valid", "val"] if split is None else [split]
    return _list_split(
        root / select_name(names + [f"sav_{n}" for n in names], splits, root, "split")
    )


def _is_split_directory(directory: Path) -> bool:
    return (directory / "JPEGImages").is_dir() or (directory / _SAV_FRAMES).is_dir()


def _read_lines(path: Path) -> list[str]:
    lines = map(str.strip, path.read_text("utf-8-sig", "surrogateescape").splitlines())
    return list(dict.fromkeys(line for line in lines if line))


def _find_split_file(directory: Path, split: str) -> Path:
    splits = [path.stem for path in directory.glob("*.txt")]
    return directory / f"{select_name([split], splits, directory, 'split')}.txt"


def _create_source(
    name: str, frames_root: Path, annotations_root: Path, layout: Layout, origin: Path
) -> VideoSource:
    # A video's name becomes a directory name under --out.
    if Path(name).name != name or name in ("", "..") or "\0" in name:
        raise VosflowError(f"{origin}: {name!r} cannot be a video's name")
    return VideoSource(
        name=escape_file_name(name),
        frames=frames_root / name,
        annotations=annotations_root / name,
        layout=layout,
    )


def _list_davis(root: Path, split: str, year: int | None) -> list[VideoSource]:
    available = [path.name for path in list_subdirectories(root / "ImageSets")]
    edition = select_name(_DAVIS_EDITIONS[year], available, root / "ImageSets", "directory")
    split_file = _find_split_file(root / "ImageSets" / edition, split)
    names = _read_lines(split_file)
    if edition == "480p":
        # DAVIS 2016 lists a frame and its mask on each line.
        names = list(dict.fromkeys(Path(line.split()[0]).parent.name for line in names))
    resolutions = [path.name for path in root.glob("JPEGImages/*") if path.is_dir()]
    resolution = resolutions[0] if len(resolutions) == 1 else "480p"
    frames, annotations = root / "JPEGImages" / resolution, root / "Annotations" / resolution
    layout: Layout = "davis" if edition == "2017" else "davis-2016"
    return [_create_source(name, frames, annotations, layout, split_file) for name in names]


def _list_vost(root: Path, split: str) -> list[VideoSource]:
    split_file = _find_split_file(root / "ImageSets", split)
    return [
        _create_source(name, root / "JPEGImages", root / "Annotations", "vost", split_file)
        for name in _read_lines(split_file)
    ]


def _list_split(split: Path) -> list[VideoSource]:
    """SA-V has its own directory names, YouTube-VOS and LVOS a metadata file, and MOSE neither."""
    if (split / _SAV_FRAMES).is_dir():
        list_file = next(split.glob("sav_*.txt"), None)
        frames, annotations = split / _SAV_FRAMES, split / _SAV_ANNOTATIONS
        names = (
            _read_lines(list_file) if list_file else [p.name for p in list_subdirectories(frames)]
        )
        return [_create_source(n, frames, annotations, "sa-v", list_file or split) for n in names]
    frames, annotations = split / "JPEGImages", split / "Annotations"
    for path in [*split.glob("meta.json"), *sorted(split.glob("[!.]*_meta.json"))]:
        videos = _read_metadata(path).videos
        if any(item.frame_range for video in videos.values() for item in video.objects.values()):
            return _list_lvos(split, videos, path)
        if path.name == "meta.json":
            return _list_youtube_vos(split, videos, path)
    return [
        _create_source(directory.name, frames, annotations, "davis", split)
        for directory in list_subdirectories(frames)
    ]


def _read_metadata(path: Path) -> _SplitMetadata:
    try:
        return _SplitMetadata.model_validate_json(path.read_text("utf-8-sig", "replace"))
    except ValidationError as error:
        raise VosflowError(
            f"{path}: not the metadata of YouTube-VOS or LVOS ({error.errors()[0]['msg']})"
        ) from error


def _list_lvos(split: Path, videos: dict[str, _VideoMetadata], origin: Path) -> list[VideoSource]:
    # This list comes with the LVOS toolkit, not with the dataset.
    unseen_file = split / "unseen_videos.txt"
    unseen_videos = set(_read_lines(unseen_file)) if unseen_file.is_file() else None
    sources = []
    for name, video in sorted(videos.items()):
        source = _create_source(name, split / "JPEGImages", split / "Annotations", "lvos", origin)
        for object_id, item in video.objects.items():
            source.categories[object_id] = item.category
            if item.frame_range and item.frame_range.end is not None:
                source.frame_ranges[object_id] = item.frame_range.start, item.frame_range.end
        if unseen_videos is not None:
            source.seen = [] if name in unseen_videos else list(video.objects)
        sources.append(source)
    return sources


def _list_youtube_vos(
    split: Path, videos: dict[str, _VideoMetadata], origin: Path
) -> list[VideoSource]:
    all_frames = split.parent / f"{split.name}_all_frames" / "JPEGImages"
    training_metadata = split.parent / "train" / "meta.json"
    seen_categories: set[str | None] = set()
    if training_metadata.is_file():
        for video in _read_metadata(training_metadata).videos.values():
            seen_categories.update(
                item.category for item in video.objects.values() if item.category
            )
    sources = []
    for name, video in sorted(videos.items()):
        source = _create_source(
            name, split / "JPEGImages", split / "Annotations", "youtube-vos", origin
        )
        source.categories = {object_id: item.category for object_id, item in video.objects.items()}
        if (all_frames / name).is_dir():
            source.output_frames_directory, source.frames = source.frames, all_frames / name
        if seen_categories and all(source.categories.values()):
            source.seen = [
                key for key, value in source.categories.items() if value in seen_categories
            ]
        sources.append(source)
    return sources
