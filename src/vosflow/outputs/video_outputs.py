"""Writes one video's files into a run's directory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from vosflow.config.outputs import OutputSettings
from vosflow.data.sequences import VideoSequence
from vosflow.evaluation.aggregation import aggregate_video_metrics
from vosflow.outputs import csv_writer
from vosflow.outputs.exporters.base import RenderedVideoExporter, VideoExport, VideoExporter
from vosflow.outputs.exporters.registry import get_exporters
from vosflow.outputs.manifest import open_video_manifest
from vosflow.outputs.measurements import compute_track_columns
from vosflow.outputs.overlay import describe_overlay
from vosflow.outputs.png_encoder import encode_labels
from vosflow.outputs.prompt_record import write_prompt_record
from vosflow.outputs.rendered_videos import write_rendered_videos
from vosflow.outputs.report.candidates import CandidateTables
from vosflow.outputs.report.video_data import VideoReportInputs, write_video_report
from vosflow.outputs.video_record import build_record, write_record
from vosflow.storage.result_file import write_result
from vosflow.structures.result import Result
from vosflow.structures.schemas import FrameMetrics
from vosflow.utils.concurrency import map_ordered
from vosflow.utils.hashing import hash_file, hash_values

MATTE_SETTINGS = {"objects", "soft_edges", "grow", "feather"}


def export_video(
    sequence: VideoSequence,
    result: Result,
    settings: OutputSettings,
    run_directory: Path,
    metrics: FrameMetrics | None = None,
    adaptation_figure: bytes | None = None,
    candidates: CandidateTables | None = None,
    input_key: str = "",
) -> list[Path]:
    """Write the video's masks, tables, overlay, exports and record, and return their paths.

    If any file cannot be written, for example because the user edited it, none is replaced.
    `input_key` hashes the code and every input except `settings`. If it is given, files that a
    previous call wrote from the same inputs are kept, so that a new export costs only itself.
    """
    name = sequence.name
    manifest = open_video_manifest(run_directory, name)
    export = VideoExport(sequence, result, settings, manifest)
    with manifest.open_transaction():
        with manifest.open_output(f"tracks/{name}.h5") as path:
            write_result(path, result)
            result_hash = hash_file(path)

        def compute_key(group: str, *dependencies: object) -> str:
            return input_key and hash_values(input_key, result_hash, group, dependencies)

        def write_group(group: str, write: Callable[[], None], *dependencies: object) -> None:
            manifest.write_group(compute_key(group, *dependencies), write)

        write_group("masks", partial(write_masks, export))
        units = settings.units_per_pixel, settings.length_unit
        write_tables = partial(_write_tables, export, metrics, candidates)
        write_group("tables", write_tables, units, metrics is None)
        write_prompt_record(sequence, manifest)
        if adaptation_figure:
            manifest.write_bytes(f"adaptation/{name}.png", adaptation_figure)
        options = settings.model_dump(exclude={"exports", "overwrite", "overlay", "overlay_side"})
        for export_name, exporter in get_exporters(settings.exports, VideoExporter).items():
            write_group(f"exports/{export_name}", partial(exporter.write, export), options)
        videos = {}
        if settings.overlay:
            overlay = describe_overlay(export)
            videos[overlay] = compute_key(overlay.name, settings.overlay_side)
        for rendered in get_exporters(settings.exports, RenderedVideoExporter).values():
            video = rendered.describe(export)
            videos[video] = compute_key(video.name, settings.model_dump(include=MATTE_SETTINGS))
        write_rendered_videos(export, videos)
        object_metrics = aggregate_video_metrics(sequence.source, metrics) if metrics else []
        record = build_record(sequence, settings, run_directory, object_metrics)
        record_path = write_record(run_directory, record)
    return [*manifest.close(), record_path]


def _write_tables(
    export: VideoExport, metrics: FrameMetrics | None, candidates: CandidateTables | None
) -> None:
    """Write the tracks CSV and the video's part of the report."""
    result, settings = export.result, export.settings
    columns = compute_track_columns(result, settings.units_per_pixel)
    with export.manifest.open_output(f"tracks/{result.video}.csv") as path:
        csv_writer.write_tracks(path, columns)
    inputs = VideoReportInputs(
        result, export.sequence, columns, settings.effective_length_unit, metrics, candidates
    )
    write_video_report(inputs, export.manifest)


def write_masks(export: VideoExport) -> None:
    result, frames = export.result, export.sequence.output_frames
    contents = map_ordered(lambda frame: encode_labels(result.labels(frame)), frames)
    for frame, content in zip(frames, contents, strict=True):
        name = f"masks/{result.video}/{result.frame_names[frame]}.png"
        export.manifest.write_bytes(name, content)
