"""Reads a run's videos and prompts, and caches each for as long as its files are unchanged."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from vosflow.config import yaml_loader
from vosflow.config.settings import RunSettings
from vosflow.data import demo, image_reader
from vosflow.data.dataset_discovery import discover_videos
from vosflow.data.input_description import describe_dataset, describe_sequence
from vosflow.data.mask_reader import MASK_SUFFIXES
from vosflow.data.prompts_file import PromptsFile, PromptSpec, get_sidecar_path
from vosflow.data.sequences import SequenceSpec, VideoSequence, read_sequence
from vosflow.data.video_source import VideoSource
from vosflow.errors import VosflowError
from vosflow.planning.source_hash import hash_source
from vosflow.utils.atomic_write import write_text_atomically
from vosflow.utils.hashing import get_stat_signature, hash_values
from vosflow.utils.paths import METADATA_DIRECTORY, get_user_cache
from vosflow.utils.surrogates import escape_file_name

# The settings that `read_inputs` depends on.
INPUT_SETTINGS = {"input", "split", "year", "videos", "mask", "prompts", "clicks", "frames"}
_MAX_LISTED_ERRORS = 20


@dataclass
class InputIndex:
    # By the path, relative to the output directory, of the JSON file that stores each.
    sequences: dict[Path, VideoSequence] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)  # by video name
    files: set[Path] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def read_inputs(settings: RunSettings) -> InputIndex:
    """Read every video of the input. A bad video goes to `errors`, unless all are bad."""
    root = settings.input or get_demo_root()
    index = InputIndex()
    sources = discover_videos(root, settings.split, settings.videos, settings.year, index.notes)
    document = {"prompts": settings.clicks}
    clicks = yaml_loader.validate_document(PromptsFile, document, "clicks").prompts
    if sources[0].is_dataset and (settings.mask or settings.prompts or clicks):
        raise VosflowError(f"{root}: a dataset has its own masks, so give it no mask or prompts")
    has_mask_file = not all(path.is_dir() for path in settings.mask_paths)
    if len(sources) > 1 and (settings.prompts or clicks or has_mask_file):
        raise VosflowError(
            f"{root}: holds {len(sources)} videos, so each needs its own prompts: a "
            "<video>.prompts.yaml beside it, or <video>.png or <video>/ in the directory given "
            "as the mask"
        )
    masks_by_directory = {
        path: _list_by_stem(path) for path in settings.mask_paths if path.is_dir()
    }
    for source in sources:
        masks = []
        for path in settings.mask_paths:
            masks += _select_masks(
                path, masks_by_directory.get(path), source, source.frames != root
            )
        try:
            spec = _create_spec(source, settings, masks, clicks)
            files = spec.list_files()
            path, sequence = _read_cached_sequence(settings.out, spec, files)
            index.sequences[path] = sequence
            index.files.update(files)
        except VosflowError as error:
            index.errors[source.name] = escape_file_name(str(error))
    if not index.sequences:
        raise VosflowError("\n".join(list(index.errors.values())[:_MAX_LISTED_ERRORS]))
    return index


def describe_inputs(index: InputIndex) -> str:
    """Describe each object's id, name, frame and area, or the totals of a dataset."""
    sequences = list(index.sequences.values())
    if sequences[0].source.is_dataset:
        lines = describe_dataset(sequences)
    else:
        lines = [line for sequence in sequences for line in describe_sequence(sequence)]
    # Names come from files, and must not send control codes to the terminal.
    return "\n".join(
        "".join(c if c.isprintable() else ascii(c)[1:-1] for c in escape_file_name(line))
        for line in lines + index.notes
    )


def get_demo_root() -> Path:
    """Return the demo dataset's directory, rendering it on first use."""
    root = get_user_cache() / "demo" / hash_source("vosflow.data.demo")
    if not (root / "ImageSets/2017/val.txt").exists():
        demo.render_demo(root)
    return root


def _list_by_stem(directory: Path) -> dict[str, Path]:
    files = image_reader.list_files(directory, MASK_SUFFIXES)
    return {escape_file_name(path.stem): path for path in reversed(files)}


def _select_masks(
    path: Path, files_by_stem: dict[str, Path] | None, source: VideoSource, is_batch: bool
) -> list[Path]:
    """Return the part of one --mask path that belongs to `source`.

    A directory holds one video's masks, unless its entries are named after videos.
    """
    if files_by_stem is None:
        return [path]
    subdirectory = path / (source.frames.name if source.frames.is_dir() else source.frames.stem)
    subdirectory = subdirectory if subdirectory.is_dir() else path / source.name
    if not is_batch and (files_by_stem or not subdirectory.is_dir()):
        siblings = (p for p in source.frames.parent.iterdir() if p.suffix == source.frames.suffix)
        video_names = {escape_file_name(sibling.stem) for sibling in siblings}
        is_per_video = files_by_stem and files_by_stem.keys() <= video_names
        if not is_per_video or path.name == source.name:
            return [path]
    if source.name in files_by_stem:
        return [files_by_stem[source.name]]
    return [subdirectory] if subdirectory.is_dir() else []


def _create_spec(
    source: VideoSource, settings: RunSettings, masks: list[Path], clicks: list[PromptSpec]
) -> SequenceSpec:
    prompts_file = settings.prompts
    if prompts_file is None and not source.is_dataset:
        sidecar_path = get_sidecar_path(source.frames)
        prompts_file = sidecar_path if sidecar_path.exists() else None
    frames = settings.frames
    return SequenceSpec(
        source=source,
        masks=masks,
        prompts_file=prompts_file,
        clicks=clicks,
        selection=(frames.start, frames.end, frames.stride),
        fps=frames.fps,
    )


def _read_cached_sequence(
    output_directory: Path, spec: SequenceSpec, files: list[Path]
) -> tuple[Path, VideoSequence]:
    signatures = sorted(
        (os.fspath(file), get_stat_signature(file)) for file in files if file.exists()
    )
    key = hash_values(spec.model_dump(), signatures, hash_source("vosflow.data.sequences"))
    path = METADATA_DIRECTORY / "inputs" / f"{key}.json"
    with suppress(OSError, ValueError):
        return path, VideoSequence.model_validate_json((output_directory / path).read_bytes())
    sequence = read_sequence(spec)
    write_text_atomically(output_directory / path, sequence.model_dump_json())
    return path, sequence
