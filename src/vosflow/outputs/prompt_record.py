"""Records the prompts behind each video's result, so that the annotator can start from them."""

import json
from pathlib import Path

from pydantic import BaseModel

from vosflow.data.prompt_serialization import build_prompts_file
from vosflow.data.prompts_file import PromptsFile
from vosflow.data.sequences import VideoSequence
from vosflow.outputs.manifest import OutputManifest


class PromptRecord(BaseModel):
    video_path: Path
    content_hash: str
    prompts_path: Path | None  # the prompts file that the run read
    prompts: PromptsFile  # from all sources
    command_line_prompts: list[tuple[int, str]]  # (object id, frame name)


def get_record_name(video_name: str) -> str:
    """Return the record's path relative to the run directory."""
    return f".vosflow/prompts/{video_name}.json"


def write_prompt_record(sequence: VideoSequence, manifest: OutputManifest) -> None:
    """Write nothing for a dataset's video, which cannot be annotated."""
    if sequence.source.is_dataset:
        return
    frame_names = sequence.video.names
    record = PromptRecord(
        video_path=sequence.video.path.resolve(),
        content_hash=sequence.video.content_hash,
        prompts_path=sequence.prompts_file and sequence.prompts_file.resolve(),
        prompts=build_prompts_file(sequence, frame_names),
        command_line_prompts=[
            (object_id, frame_names[frame]) for object_id, frame in sequence.command_line_prompts
        ],
    )
    # Unlike pydantic's serializer, `json` can escape file names that are not valid UTF-8.
    text = json.dumps(record.model_dump(exclude_defaults=True), default=str)
    manifest.write_text(get_record_name(sequence.name), text)


def read_prompt_record(run_directory: Path, video_name: str) -> PromptRecord | None:
    path = run_directory / get_record_name(video_name)
    return PromptRecord.model_validate(json.loads(path.read_bytes())) if path.is_file() else None
