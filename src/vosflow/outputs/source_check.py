"""Prevents a source from replacing the result of a different source of the same name."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from vosflow.config.settings import RunSettings
from vosflow.data.sequences import VideoSequence
from vosflow.errors import VosflowError
from vosflow.outputs.manifest import open_video_manifest
from vosflow.outputs.migration import LegacyRun, get_demo_directory
from vosflow.outputs.video_record import VideoRecord, compute_source_fingerprint, read_record


def check_sources(settings: RunSettings, sequences: Iterable[VideoSequence]) -> None:
    """Raise VosflowError if the run would replace a result that came from another source."""
    run_directory = settings.out / settings.name
    if settings.outputs.overwrite or not run_directory.is_dir():
        return
    legacy_run = LegacyRun(run_directory)
    for sequence in sequences:
        name = sequence.name
        record = read_record(run_directory, name) or legacy_run.recover_source(name)
        if _is_same_source(record, sequence, run_directory):
            continue
        files = open_video_manifest(run_directory, name).list_previous_files()
        if any(file.startswith(("masks/", "tracks/", "overlays/", "exports/")) for file in files):
            raise VosflowError(
                f"{run_directory} already holds a result named {shlex.quote(name)}, from "
                f"{record.source_path or 'an unrecorded source'}, which {sequence.video.path} would "
                "replace. Choose another --name to keep both, or add --set outputs.overwrite=true."
            )


def _is_same_source(record: VideoRecord, sequence: VideoSequence, run_directory: Path) -> bool:
    """An edited source keeps its path, and a moved one keeps its content."""
    path, previous_path = sequence.video.path.resolve(), record.source_path
    if path == previous_path or record.content_hash == sequence.video.content_hash:
        return True
    if previous_path is None:
        return False
    if path.is_relative_to(get_demo_directory()):
        return previous_path.is_relative_to(get_demo_directory())
    if record.relative_source_path and not previous_path.exists():
        has_moved_with_run = (run_directory / record.relative_source_path).resolve() == path
        if has_moved_with_run:
            return True
    return record.source_fingerprint == compute_source_fingerprint(path)
