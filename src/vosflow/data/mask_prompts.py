"""Reads a video's mask files, with one object id for each label, color or name in them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vosflow.data import image_reader
from vosflow.data.annotation_files import read_annotation_regions
from vosflow.data.frame_resolution import MaskFrameResolver, MaskName, resolve_frame
from vosflow.data.limits import MAX_OBJECT_ID
from vosflow.data.mask_decoding import VOID
from vosflow.data.mask_reader import MASK_SUFFIXES, read_mask_regions
from vosflow.data.mask_regions import MaskRegion, ObjectKey, assign_ids, unify_keys
from vosflow.data.prompts_file import PromptSpec
from vosflow.data.video_reader import VideoReader
from vosflow.errors import VosflowError
from vosflow.structures import rle
from vosflow.utils.surrogates import escape_file_name

# One object's masks on consecutive frames overlap more than this; two objects' on a frame do not.
_MAX_DISJOINT_IOU = 0.05


@dataclass
class MaskPrompts:
    masks: dict[tuple[int, int], str] = field(default_factory=dict)  # RLE by (id, frame index)
    names: dict[int, str] = field(default_factory=dict)
    classes: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass
class _MaskFile:
    path: Path
    regions: list[MaskRegion]
    page_count: int = 1
    is_listed: bool = False  # whether it was found in a directory, rather than named directly
    name: MaskName = field(default_factory=lambda: MaskName(None, ""))
    frames: list[int] = field(default_factory=list)  # each region's frame index

    @property
    def series_key(self) -> ObjectKey:
        """The key of a binary mask's object, which the files of one series share."""
        return ObjectKey("file", str(self.path.parent / self.name.series))


def read_mask_prompts(paths: Sequence[Path], video: VideoReader) -> MaskPrompts:
    """Read mask files, and directories of them, and resolve each region's object and frame."""
    result = MaskPrompts()
    if not paths:
        return result
    resolver = MaskFrameResolver(video)
    files = [
        _read_file(path, video, resolver, is_listed)
        for path, is_listed in dict(_list_mask_files(paths, video)).items()
    ]
    for file in files:
        _parse_file_name(file, resolver)
    _interpret_numbered_series(files, video, result.notes)
    _check_listed_files(files, video)
    for file in files:
        _resolve_frames(file, video, resolver, result.notes)
    unify_keys([region for file in files for region in file.regions])
    _key_by_file_series(files)

    entries = [
        (frame, file, region)
        for file in files
        for frame, region in zip(file.frames, file.regions, strict=True)
    ]
    entries.sort(key=lambda entry: entry[0])
    assignment = assign_ids((region.key for _, _, region in entries), paths[0])
    result.notes += assignment.notes
    for frame, file, region in entries:
        if (object_id := assignment.ids.get(region.key)) is None:
            continue
        if result.masks.setdefault((object_id, frame), region.counts) != region.counts:
            raise VosflowError(
                f"{file.path}: there are two masks for object {object_id} on frame "
                f"{video.names[frame]}"
            )
        result.names.setdefault(object_id, _get_name(region, object_id))
        if region.class_name is not None:
            result.classes.setdefault(object_id, region.class_name)
    name_counts = Counter(result.names.values())
    for object_id, name in result.names.items():
        result.names[object_id] = f"{name} {object_id}" if name_counts[name] > 1 else name
    return result


def read_item_mask(
    item: PromptSpec, video: VideoReader, resolver: MaskFrameResolver, notes: list[str]
) -> tuple[int, str]:
    """Return the frame index and RLE of a prompt item's `mask`.

    From a file with several objects, the item's `object` or `id` selects one.
    """
    assert item.mask is not None
    file = _read_file(item.mask, video, resolver)
    if len(file.regions) > 1:
        references = {item.object, str(item.id)} - {None}
        file.regions = [
            region for region in file.regions if references & {region.name, str(region.key.value)}
        ]
        if len(file.regions) != 1:
            raise VosflowError(
                f"{item.mask}: holds several objects, so select one by `id` or give the file "
                "with --mask"
            )
    if item.frame is not None:
        return resolve_frame(item.frame, video, item.mask), file.regions[0].counts
    _parse_file_name(file, resolver)
    _resolve_frames(file, video, resolver, notes)
    return file.frames[0], file.regions[0].counts


def _list_mask_files(paths: Sequence[Path], video: VideoReader) -> Iterator[tuple[Path, bool]]:
    for path in paths:
        if not path.is_dir():
            yield path, False
            continue
        files = image_reader.list_files(path, MASK_SUFFIXES)
        # labelme saves each JSON file beside its image, so such a directory holds frames too.
        if path.resolve() == video.path.resolve():
            frame_names = set(video.source_names)
            files = [
                file
                for file in files
                if file.suffix.lower() not in image_reader.IMAGE_SUFFIXES
                or escape_file_name(file.stem) not in frame_names
            ]
        json_files = [file for file in files if file.suffix.lower() == ".json"]
        if {file.stem for file in json_files}.isdisjoint(
            f.stem for f in set(files) - {*json_files}
        ):
            # Beside images with other names, a JSON file is metadata.
            files = [file for file in files if file not in json_files] or json_files
        else:
            files = json_files
        if not files:
            raise VosflowError(f"{path}: holds no mask")
        yield from ((file, True) for file in files)


def _read_file(
    path: Path, video: VideoReader, resolver: MaskFrameResolver, is_listed: bool = False
) -> _MaskFile:
    if not path.is_file():
        raise VosflowError(f"{path}: no such mask file or directory")
    if path.suffix.lower() == ".json":
        file = _MaskFile(path, read_annotation_regions(path, video.shape, resolver.video_name))
    else:
        file = _MaskFile(path, *read_mask_regions(path, video.shape))
    if not file.regions:
        raise VosflowError(f"{path}: the mask is empty")
    file.is_listed = is_listed
    return file


def _parse_file_name(file: _MaskFile, resolver: MaskFrameResolver) -> None:
    is_in_video_directory = file.is_listed or file.path.parent.name == resolver.video_name
    file.name = resolver.parse_name(file.path.stem, file.path, not is_in_video_directory)


def _interpret_numbered_series(
    files: list[_MaskFile], video: VideoReader, notes: list[str]
) -> None:
    """Decide whether the numbers of cell_1.png, cell_2.png, … count objects or frames."""
    groups: dict[ObjectKey, list[_MaskFile]] = {}
    for file in files:
        if file.name.form != "exact":
            groups.setdefault(file.series_key, []).append(file)
    for group in groups.values():
        numbers = sorted(file.name.number or 0 for file in group)
        is_serial = numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(group)))
        masks = [region.counts for file in group for region in file.regions]
        is_per_object = (
            is_serial
            and 1 < len(group) == len(masks) <= MAX_OBJECT_ID
            and np.triu(rle.compute_iou(masks, masks, video.shape), 1).max() <= _MAX_DISJOINT_IOU
        )
        if is_per_object:
            notes.append(
                f"{group[0].path.name} to {group[-1].path.name} do not overlap, so their numbers "
                "count objects on the first frame"
            )
            for file in group:
                file.name = MaskName(None, file.path.stem)
        elif len(group) > 1:
            for file in group:
                file.name = file.name._replace(form="exact")


def _check_listed_files(files: list[_MaskFile], video: VideoReader) -> None:
    """In a directory of masks named after frames, a file that names none is a mistake."""
    directories = {file.path.parent for file in files if file.is_listed and file.name.frame_name}
    for file in files:
        is_unmatched = file.is_listed and file.name.frame_name is None
        if is_unmatched and file.path.parent in directories and not file.regions[0].image_name:
            resolve_frame(file.path.stem, video, file.path)


def _resolve_frames(
    file: _MaskFile, video: VideoReader, resolver: MaskFrameResolver, notes: list[str]
) -> None:
    """Set `file.frames`. A file that covers several frames loses the regions of unselected ones."""
    image_names = {region.image_name for region in file.regions if region.image_name}
    frames: list[int | None]
    if len(image_names) > 1:
        names = {name: resolver.parse_name(name, file.path, False) for name in image_names}
        if unmatched := sorted(name for name in names if names[name].frame_name is None):
            raise VosflowError(f"{file.path}: the image {unmatched[0]} is no frame of {video.path}")
        frame_names = [names[str(region.image_name)].frame_name for region in file.regions]
        frames = [video.indices_by_name.get(str(name)) for name in frame_names]
    elif file.page_count > 1 and file.page_count in (len(video.source_names), len(video)):
        page_names = video.names if file.page_count == len(video) else video.source_names
        frames = [video.indices_by_name.get(page_names[r.page or 0]) for r in file.regions]
    else:
        if file.page_count > 1:
            _key_by_page(file, video)
        name = file.name
        for image_name in image_names:
            if image_name in video.source_names or (name.number, name.frame_name) == (None, None):
                name = resolver.parse_name(image_name, file.path)
        frames = [resolver.resolve_mask_frame(name, file.path, notes)] * len(file.regions)
    file.regions = [r for r, frame in zip(file.regions, frames, strict=True) if frame is not None]
    file.frames = [frame for frame in frames if frame is not None]
    if not file.frames:
        raise VosflowError(f"{file.path}: holds no mask on a selected frame")


def _key_by_page(file: _MaskFile, video: VideoReader) -> None:
    """A stack that lacks a page for each frame must have a page for each object."""
    masks = [region.counts for region in file.regions]
    is_binary = len({region.key for region in file.regions}) == 1
    if not (is_binary and len(masks) == file.page_count <= MAX_OBJECT_ID):
        raise VosflowError(
            f"{file.path}: has {file.page_count} pages, but {video.path} has "
            f"{len(video.source_names)} frames. A stack needs a page for each frame, or a binary "
            "page for each object."
        )
    for region in file.regions:
        region.key = ObjectKey("label", (region.page or 0) + 1)


def _key_by_file_series(files: list[_MaskFile]) -> None:
    """Identify by file name the objects that their pixels do not identify.

    Those are binary masks, and one-object series that share a label or color on the same frame.
    """
    series: dict[ObjectKey, list[tuple[int, MaskRegion]]] = {}
    for file in files:
        series.setdefault(file.series_key, []).extend(zip(file.frames, file.regions, strict=True))
    claim_counts = Counter(
        claim for entries in series.values() for claim in {(f, r.key) for f, r in entries}
    )
    for series_key, entries in series.items():
        keys = {region.key for _, region in entries}
        is_shared = any(claim_counts[frame, region.key] > 1 for frame, region in entries)
        for _, region in entries:
            if region.key.kind == "binary" and ObjectKey("label", 1) in keys:
                region.key = ObjectKey("label", 1)
            elif region.key.kind == "binary" or (is_shared and len(keys) == 1):
                region.key = series_key
                if len(series) > 1 and region.name is None:
                    region.name = escape_file_name(Path(str(series_key.value)).name)


def _get_name(region: MaskRegion, object_id: int) -> str:
    """A label that is too large to be an id remains the object's name."""
    is_large_label = region.key.kind == "label" and int(region.key.value) > VOID
    return region.name or str(region.key.value if is_large_label else object_id)
