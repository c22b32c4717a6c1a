"""Zip archives of masks for the DAVIS and YouTube-VOS evaluation servers."""

import zipfile
from dataclasses import dataclass

from vosflow.errors import VosflowError
from vosflow.outputs.exporters.base import ExportPlan, RunExport
from vosflow.outputs.manifest import open_video_manifest
from vosflow.outputs.png_encoder import encode_labels
from vosflow.outputs.video_record import VideoRecord, list_videos, read_record


@dataclass(frozen=True)
class Submission:
    benchmark: str  # the export's name, and the prefix of its layouts' names
    archive_prefix: str = ""

    def check_plan(self, plan: ExportPlan) -> None:
        """The server needs every frame of every video, from this run or a previous one."""
        subject = f"outputs.exports: a {self.benchmark} submission"
        if not plan.sequences[0].source.layout.startswith(self.benchmark):
            raise VosflowError(f"{subject} needs a dataset in that layout")
        missing = set(plan.list_input_videos()) - {sequence.name for sequence in plan.sequences}
        for name in missing.intersection(list_videos(plan.run_directory)):
            record = read_record(plan.run_directory, name)
            if record is None or not _has_excluded_frames(record):
                missing.remove(name)
        if missing:
            raise VosflowError(f"{subject} needs every video, and {min(missing)} is not run")
        if any(sequence.video.excluded_frames for sequence in plan.sequences):
            raise VosflowError(f"{subject} needs every frame, so leave `frames` at its defaults")

    def write_archive(self, export: RunExport) -> None:
        name = f"exports/{self.benchmark}-submission.zip"
        with export.manifest.open_output(name) as path, zipfile.ZipFile(path, "w") as archive:
            for record in export.records:
                if record.layout is None or record.layout.startswith(self.benchmark):
                    self._add_video(archive, export, record)
                    if _has_excluded_frames(record):
                        export.warnings.append(f"{name} lacks some frames of {record.name}.")

    def _add_video(self, archive: zipfile.ZipFile, export: RunExport, record: VideoRecord) -> None:
        result, run_directory = export.read_result(record), export.manifest.directory
        video_manifest = open_video_manifest(run_directory, record.name)
        for frame in record.output_frames:
            name = f"{record.name}/{result.frame_names[frame]}.png"
            # Like the scores, a submission holds the tracker's masks, even if a file was edited.
            if video_manifest.is_unmodified(f"masks/{name}"):
                content = (run_directory / "masks" / name).read_bytes()
            else:
                content = encode_labels(result.labels(frame))
            archive.writestr(zipfile.ZipInfo(self.archive_prefix + name), content)


def _has_excluded_frames(record: VideoRecord) -> bool:
    return bool(record.video and record.video.excluded_frames)
