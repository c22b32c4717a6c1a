"""Reads what the last run left for one video: its result, its prompts and its output files."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vosflow.annotator.document import PromptDocument
from vosflow.config import yaml_loader
from vosflow.data.prompt_resolution import resolve_prompts
from vosflow.data.prompts_file import PromptsFile, PromptSpec, read_prompts_file
from vosflow.data.video_reader import VideoReader
from vosflow.errors import VosflowError
from vosflow.outputs.prompt_record import PromptRecord, get_record_name, read_prompt_record
from vosflow.storage.result_file import read_result
from vosflow.structures.result import Result
from vosflow.structures.table import group_rows
from vosflow.utils.hashing import get_stat_signature, hash_values


@dataclass(frozen=True)
class ExternalPrompts:
    """Prompts that a run took from somewhere other than the annotator's prompts file."""

    masks: list[Path] = field(default_factory=list)
    items: list[PromptSpec] = field(default_factory=list)
    other_file: PromptsFile | None = None  # used only if the annotator's file does not exist


@dataclass(frozen=True)
class LastRun:
    key: str  # changes when a run of this video finishes
    result: Result | None = None
    document: PromptDocument | None = None  # the prompts behind `result`, if recorded
    external_prompts: ExternalPrompts = field(default_factory=ExternalPrompts)


def compute_run_key(run_directory: Path, video_name: str) -> str:
    paths = [
        run_directory / get_record_name(video_name),
        _get_result_path(run_directory, video_name),
    ]
    return hash_values([get_stat_signature(path) for path in paths if path.is_file()])


def read_last_run(
    run_directory: Path, video_name: str, video: VideoReader, prompts_path: Path
) -> LastRun:
    key = compute_run_key(run_directory, video_name)
    record = read_prompt_record(run_directory, video_name)
    if record is None:
        result = _read_result(run_directory, video_name, video)
        config_prompts = _read_config_prompts(run_directory, video, prompts_path)
        return LastRun(key, result, None, config_prompts or _recover_prompts(result))
    if record.video_path != video.path.resolve() and record.content_hash != video.content_hash:
        return LastRun(key)
    external_prompts = _get_recorded_prompts(record, prompts_path)
    result = _read_result(run_directory, video_name, video)
    if result is None or record.content_hash != video.content_hash:
        return LastRun(key, external_prompts=external_prompts)
    resolved = resolve_prompts(video, saved=record.prompts.model_copy(deep=True))
    return LastRun(key, result, PromptDocument.from_resolved(resolved), external_prompts)


def list_outputs(run_directory: Path, video_name: str) -> dict[str, Path]:
    """Return the existing output files and directories of a video, by label."""
    outputs = {
        "Overlay": run_directory / "overlays" / f"{video_name}.mp4",
        "CSV": run_directory / "tracks" / f"{video_name}.csv",
        "Report": run_directory / "report.html",
        "Masks": run_directory / "masks" / video_name,
    }
    for export in sorted(run_directory.glob("exports/[!.]*")):
        # An export has either an entry for each video, or one layout for the whole run.
        entries = [path for path in export.glob("*") if video_name in (path.name, path.stem)]
        outputs[export.name] = entries[0] if len(entries) == 1 else export
    return {label: path for label, path in outputs.items() if path.exists()}


def _get_result_path(run_directory: Path, video_name: str) -> Path:
    return run_directory / "tracks" / f"{video_name}.h5"


def _read_result(run_directory: Path, video_name: str, video: VideoReader) -> Result | None:
    with suppress(VosflowError):
        result = read_result(_get_result_path(run_directory, video_name))
        if (result.frame_names, result.shape) == (video.names, video.shape):
            return result
    return None


def _get_recorded_prompts(record: PromptRecord, prompts_path: Path) -> ExternalPrompts:
    command_line_prompts = set(record.command_line_prompts)
    items = [
        item for item in record.prompts.prompts if (item.id, item.frame) in command_line_prompts
    ]
    is_other_file = record.prompts_path not in (None, prompts_path.resolve())
    return ExternalPrompts(items=items, other_file=record.prompts if is_other_file else None)


def _read_config_prompts(
    run_directory: Path, video: VideoReader, prompts_path: Path
) -> ExternalPrompts | None:
    """Read a run's prompts from its config.yaml, unless that describes another video."""
    config_path = run_directory / "config.yaml"
    config = yaml_loader.read_yaml(config_path) if config_path.is_file() else {}
    if Path(config.get("input") or "").resolve() != video.path.resolve():
        return None
    clicks = yaml_loader.validate_document(
        PromptsFile, {"prompts": config.get("clicks")}, config_path
    )
    other_path = Path(config.get("prompts") or prompts_path)
    is_other_file = other_path.is_file() and other_path.resolve() != prompts_path.resolve()
    return ExternalPrompts(
        masks=[Path(mask)] if isinstance(mask := config.get("mask"), str) else [],
        items=clicks.prompts,
        other_file=read_prompts_file(other_path) if is_other_file else None,
    )


def _recover_prompts(result: Result | None) -> ExternalPrompts:
    """Take each object's most confident mask as its prompt. A prompted mask has confidence 1."""
    if result is None:
        return ExternalPrompts()
    items = []
    for object_id, rows in group_rows(result.tracks.object).items():
        track = result.tracks[rows]
        row = np.lexsort((track.frame, -track.confidence))[0]
        name, frame_name = result.objects[object_id], result.frame_names[track.frame[row]]
        values = {"id": object_id, "object": name, "frame": frame_name, "rle": track.mask[row]}
        items.append(PromptSpec.model_validate(values))
    # An object that is named by its id came from a mask file, so a prompts file would lack it.
    mask_items = [item for item in items if item.object == str(item.id)]
    return ExternalPrompts(items=mask_items, other_file=PromptsFile(prompts=items))
