"""What a run's directory stores about each video, so that run-wide files need no cache."""

import hashlib
import os
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from vosflow.config.outputs import OutputSettings
from vosflow.data.sequences import VideoSequence
from vosflow.data.video_reader import VideoReader
from vosflow.errors import VosflowError
from vosflow.evaluation.aggregation import ObjectMetrics
from vosflow.outputs.manifest import RUN_METADATA_DIRECTORY
from vosflow.utils.atomic_write import write_text_atomically
from vosflow.utils.surrogates import SerializablePath

FINGERPRINT_SAMPLE_COUNT = 16
FINGERPRINT_BLOCK_BYTES = 65536


class VideoRecord(BaseModel):
    """Fields that are unknown for a result of vosflow 0.1 keep their defaults."""

    name: str
    output_frames: list[int]
    source_path: SerializablePath | None = None
    relative_source_path: SerializablePath | None = None  # from the run's directory
    source_fingerprint: str = ""
    content_hash: str = ""  # of the selected frames
    video: VideoReader | None = None
    layout: str | None = None
    classes: dict[int, str] = {}
    object_metrics: list[ObjectMetrics] = []
    units_per_pixel: float | None = None
    length_unit: str = "px"

    def open_video(self) -> VideoReader | None:
        """Return the reader of the source's frames, or None if the source is missing or changed."""
        if self.video is None or not self.video.path.exists():
            return None
        is_unchanged = compute_source_fingerprint(self.video.path) == self.source_fingerprint
        return self.video if is_unchanged else None


def build_record(
    sequence: VideoSequence,
    settings: OutputSettings,
    run_directory: Path,
    object_metrics: list[ObjectMetrics],
) -> VideoRecord:
    source_path = sequence.video.path.resolve()
    return VideoRecord(
        name=sequence.name,
        output_frames=sequence.output_frames,
        source_path=source_path,
        relative_source_path=Path(os.path.relpath(source_path, run_directory.resolve())),
        source_fingerprint=compute_source_fingerprint(source_path),
        content_hash=sequence.video.content_hash,
        video=sequence.video,
        layout=sequence.source.layout,
        classes=sequence.classes,
        object_metrics=object_metrics,
        units_per_pixel=settings.units_per_pixel,
        length_unit=settings.effective_length_unit,
    )


def compute_source_fingerprint(path: Path) -> str:
    """Hash the sizes and evenly spaced samples of a video file or of a directory's files.

    Unlike the content hash, it does not depend on which frames are selected.
    """
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.is_file() and file.name[0] != ".")
    sizes = [file.stat().st_size for file in files]
    digest = hashlib.sha256(repr(sizes).encode())
    for index in _sample_indices(len(files)):
        with files[index].open("rb") as file:
            for block in _sample_indices(sizes[index] // FINGERPRINT_BLOCK_BYTES + 1):
                file.seek(block * FINGERPRINT_BLOCK_BYTES)
                digest.update(file.read(FINGERPRINT_BLOCK_BYTES))
    return digest.hexdigest()[:32]


def _sample_indices(count: int) -> list[int]:
    indices = np.linspace(0, count - 1, min(count, FINGERPRINT_SAMPLE_COUNT))
    return [round(index) for index in indices]


def get_result_path(run_directory: Path, video: str) -> Path:
    return run_directory / "tracks" / f"{video}.h5"


def get_record_path(run_directory: Path, video: str) -> Path:
    return run_directory / RUN_METADATA_DIRECTORY / "records" / f"{video}.json"


def list_videos(run_directory: Path) -> list[str]:
    """List the names of the videos whose result file a run has written and that still exists."""
    manifests = (run_directory / RUN_METADATA_DIRECTORY / "videos").glob("*.jsonl")
    names = sorted(manifest.stem for manifest in manifests)
    return [name for name in names if get_result_path(run_directory, name).is_file()]


def write_record(run_directory: Path, record: VideoRecord) -> Path:
    path = get_record_path(run_directory, record.name)
    write_text_atomically(path, record.model_dump_json())
    return path


def read_record(run_directory: Path, video: str) -> VideoRecord | None:
    """Return the record of `video`, or None if the run's directory has none."""
    path = get_record_path(run_directory, video)
    try:
        return VideoRecord.model_validate_json(path.read_bytes()) if path.is_file() else None
    except ValidationError as error:
        raise VosflowError(f"{path}: corrupt. Delete it and run {video} again.") from error
