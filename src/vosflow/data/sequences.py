"""A video with its prompts, read and validated before any model loads."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from vosflow.data import image_reader
from vosflow.data.ground_truth import GroundTruth
from vosflow.data.mask_reader import resize_labels
from vosflow.data.prompt_resolution import ResolvedPrompts, resolve_prompts
from vosflow.data.prompts import Prompt
from vosflow.data.prompts_file import PromptsFile, PromptSpec, read_prompts_file
from vosflow.data.video_reader import VideoReader, open_video
from vosflow.data.video_source import VideoSource
from vosflow.errors import VosflowError
from vosflow.structures import rle
from vosflow.structures.result import Result
from vosflow.structures.schemas import Tracks
from vosflow.utils.hashing import get_stat_signature, hash_file, hash_values
from vosflow.utils.surrogates import SerializablePath, escape_file_name


class SequenceSpec(BaseModel):
    """The settings that determine how one video is read."""

    source: VideoSource
    masks: list[Path] = []
    prompts_file: Path | None = None
    clicks: list[PromptSpec] = []
    selection: tuple[int, int | None, int] = (0, None, 1)  # start, end, stride
    fps: float = 24.0

    def read_prompts_file(self) -> PromptsFile:
        return read_prompts_file(self.prompts_file) if self.prompts_file else PromptsFile()

    def list_mask_paths(self) -> list[Path]:
        items = self.clicks + self.read_prompts_file().prompts
        return self.masks + [item.mask for item in items if item.mask]

    def list_files(self) -> list[Path]:
        """List every file that `read_sequence` may open."""
        source = self.source
        roots = [source.frames, source.output_frames_directory, self.prompts_file]
        return _list_files([*roots, *self.list_mask_paths()]) + _list_annotation_files(source)


class VideoSequence(ResolvedPrompts):
    source: VideoSource
    video: VideoReader
    output_frames: list[int]  # the indices of the frames that get a mask file
    ground_truth_hash: str | None = None  # None if the video cannot be scored
    prompts_file: SerializablePath | None = None
    file_signature: str = ""  # `compute_file_signature()` from before the files were read

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def backward(self) -> bool:
        """Whether objects are tracked before their first prompt, which benchmarks do not allow."""
        return not self.source.is_dataset

    def compute_file_signature(self) -> str:
        """Hash the current sizes and times of the frame and ground-truth files."""
        return _compute_file_signature(self.source)

    def build_result(self, tracks: Tracks) -> Result:
        video = self.video
        return Result(self.name, video.shape, video.names, video.times, self.objects, tracks)


def read_sequence(spec: SequenceSpec) -> VideoSequence:
    source = spec.source
    file_signature = _compute_file_signature(source)
    video = open_video(source.frames, slice(*spec.selection), spec.fps, spec.list_mask_paths())
    output_frames, ground_truth_hash = list(range(len(video))), None
    if source.is_dataset:
        ground_truth = GroundTruth(source)
        resolved = _read_dataset_prompts(ground_truth, video)
        ground_truth_hash = _hash_ground_truth(ground_truth, video)
    else:
        clicks = [click.model_copy(deep=True) for click in spec.clicks]
        saved = spec.read_prompts_file()
        resolved = resolve_prompts(video, spec.masks, clicks, saved, spec.prompts_file or "prompts")
        if not resolved.prompts:
            raise VosflowError(
                f"{source.frames}: has no mask or other prompt. Give --mask, --box, --point or "
                "--prompts, or click on the objects with `vosflow annotate`."
            )
    if source.output_frames_directory:
        stems = {path.stem for path in image_reader.list_files(source.output_frames_directory)}
        output_frames = [index for index in output_frames if video.names[index] in stems]
    resolved.notes = [escape_file_name(note) for note in resolved.notes]
    return VideoSequence(
        source=source,
        video=video,
        output_frames=output_frames,
        ground_truth_hash=ground_truth_hash,
        prompts_file=spec.prompts_file,
        file_signature=file_signature,
        **dict(resolved),
    )


def _list_files(roots: Iterable[Path | None]) -> list[Path]:
    """List each root that is a file, and the entries of each that is a directory."""
    existing = [root for root in roots if root and root.exists()]
    return [path for root in existing for path in (root.iterdir() if root.is_dir() else [root])]


def _list_annotation_files(source: VideoSource) -> list[Path]:
    # SA-V has a subdirectory for each object.
    return _list_files(_list_files([source.annotations]))


def _compute_file_signature(source: VideoSource) -> str:
    paths = [source.frames]
    if source.frames.is_dir():
        paths = [source.frames / name for name in image_reader.list_frame_names(source.frames)]
    paths = sorted(paths + _list_annotation_files(source), key=os.fspath)
    return hash_values([get_stat_signature(path) if path.exists() else None for path in paths])


def _read_dataset_prompts(ground_truth: GroundTruth, video: VideoReader) -> ResolvedPrompts:
    """Prompt each object with its first mask among the selected frames."""
    source = ground_truth.source
    if unmatched := sorted(set(ground_truth).difference(video.source_names)):
        path = ground_truth.files[unmatched[0]]
        raise VosflowError(f"{path}: no frame in {source.frames} has this name")
    prompts: dict[int, Prompt] = {}
    for frame_index, name in enumerate(video.names):
        masks = ground_truth.read_masks(name) if name in ground_truth.files else {}
        for object_id in masks.keys() - prompts.keys():
            mask = resize_labels(
                masks[object_id].view(np.uint8), video.shape, ground_truth.files[name]
            )
            prompts[object_id] = Prompt(object=object_id, frame=frame_index, mask=rle.encode(mask))
    if not prompts:
        raise VosflowError(f"{source.annotations}: no mask of a selected frame holds an object")
    if (missing := sorted(source.categories.keys() - prompts.keys())) and not video.excluded_frames:
        raise VosflowError(
            f"{source.annotations}: no mask holds object {missing[0]} of the metadata"
        )
    object_ids = sorted(prompts)
    return ResolvedPrompts(
        prompts=[prompts[object_id] for object_id in object_ids],
        objects={key: ground_truth.object_names.get(key, str(key)) for key in object_ids},
        classes={key: name for key, name in source.categories.items() if name and key in prompts},
    )


def _hash_ground_truth(ground_truth: GroundTruth, video: VideoReader) -> str | None:
    if not ground_truth.is_scorable(video.names):
        return None
    file_hashes = [
        (name, path.parent.name if ground_truth.object_names else "", hash_file(path))
        for name in video.names
        if name in ground_truth.files
        for path in ground_truth.list_files(name)
    ]
    return hash_values(file_hashes, ground_truth.source.frame_ranges)
