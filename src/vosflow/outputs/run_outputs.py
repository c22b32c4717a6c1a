"""Writes the files that cover every video in a run's directory."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter

from vosflow.config.outputs import OutputSettings
from vosflow.config.settings import RunSettings
from vosflow.errors import VosflowError
from vosflow.evaluation.aggregation import compute_confidence_interval, summarize_metrics
from vosflow.outputs import csv_writer
from vosflow.outputs.exporters.base import RunExport, RunExporter
from vosflow.outputs.exporters.registry import get_exporters
from vosflow.outputs.manifest import RUN_METADATA_DIRECTORY, OutputManifest
from vosflow.outputs.migration import LegacyRun
from vosflow.outputs.report.page import render_report
from vosflow.outputs.summary import SUMMARY_FILE
from vosflow.outputs.video_record import VideoRecord, list_videos, read_record, write_record
from vosflow.utils.atomic_write import write_text_atomically

# The settings with which each run-wide export in the directory was last requested.
EXPORT_SETTINGS_FILE = Path(RUN_METADATA_DIRECTORY, "exports.json")
_EXPORT_SETTINGS = TypeAdapter(dict[str, OutputSettings])


def write_run_outputs(
    settings: RunSettings,
    video_names: Collection[str],
    errors: Mapping[str, str],
    seconds: Mapping[str, float],
    devices: Mapping[str, Sequence[str]] | None = None,
    checkpoints: Mapping[str, Path] | None = None,
) -> dict[str, Any]:
    """Write the scores, run-wide exports, settings, summary and report, and return the summary.

    `video_names` are the videos of this run's input, and `errors` says why some of them failed.
    A file that cannot be written costs no other: its error is in the summary's `output_errors`.
    """
    run_directory = settings.out / settings.name
    records = _load_records(run_directory)
    finished = set(video_names) - set(errors)
    latest = [record for record in records if record.name in finished]
    # A failed video still counts if a previous run left its result in the directory.
    is_complete = set(errors) <= {record.name for record in records}
    summary: dict[str, Any] = _summarize_records(records, is_complete) | {
        "latest": _summarize_records(latest, not errors),
        "failed": dict(errors),
        "seconds": dict(seconds),
        "devices": dict(devices or {}),
        "warnings": [],
        "output_errors": [],
    }
    manifest = OutputManifest(run_directory, "run")
    objects = [metrics for record in records for metrics in record.object_metrics]
    if objects and (is_complete or (run_directory / "scores.csv").exists()):
        with _collect_error(summary), manifest.open_output("scores.csv") as path:
            csv_writer.write_scores(path, objects)
    has_previous_videos = len(latest) < len(records)
    exports = _select_exports(run_directory, settings.outputs, has_previous_videos, is_complete)
    export = RunExport(records, settings.outputs, manifest, summary["warnings"])
    for name, exporter in get_exporters(exports, RunExporter).items():
        with _collect_error(summary):
            exporter.write(replace(export, settings=exports[name]))
    with _collect_error(summary):
        _write_checkpoints(manifest, checkpoints or {})
    with _collect_error(summary):
        config = settings.model_dump(mode="json")
        manifest.write_text(
            "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        )
    manifest.write_text(SUMMARY_FILE, json.dumps(summary, indent=2))
    page = render_report(run_directory, settings.name, summary, objects)
    manifest.write_text("report.html", page)
    manifest.close(remove_stale=not summary["output_errors"])
    return summary


def _load_records(run_directory: Path) -> list[VideoRecord]:
    """Read each video's record. Recover missing ones, before the files they come from change."""
    legacy_run = LegacyRun(run_directory)
    records = []
    for name in list_videos(run_directory):
        record = read_record(run_directory, name)
        if record is None:
            record = legacy_run.recover_record(name)
            write_record(run_directory, record)
        records.append(record)
    return records


def _summarize_records(records: list[VideoRecord], is_complete: bool) -> dict[str, Any]:
    """A mean that omits a failed video would be misleading, so it needs `is_complete`."""
    objects = [metrics for record in records for metrics in record.object_metrics]
    summary: dict[str, Any] = {"videos": [record.name for record in records]}
    if objects and is_complete:
        summary["scores"] = summarize_metrics(objects)
        summary["interval"] = compute_confidence_interval(objects)
        summary["objects"] = len(objects)
        summary["unscored"] = [record.name for record in records if not record.object_metrics]
    return summary


def _select_exports(
    run_directory: Path, settings: OutputSettings, has_previous_videos: bool, is_complete: bool
) -> dict[str, OutputSettings]:
    """Return and store the settings of each run-wide export to write.

    Only a run that covers every video in the directory can drop an export by not requesting it.
    """
    path = run_directory / EXPORT_SETTINGS_FILE
    if path.exists():
        previous = _EXPORT_SETTINGS.validate_json(path.read_bytes())
    else:
        legacy_exports = get_exporters(LegacyRun(run_directory).exports, RunExporter)
        previous = dict.fromkeys(legacy_exports, OutputSettings())
    exports = dict(previous) if has_previous_videos else {}
    for name, exporter in get_exporters(settings.exports, RunExporter).items():
        if is_complete or name in previous or not exporter.requires_all_videos:
            exports[name] = settings
    write_text_atomically(path, _EXPORT_SETTINGS.dump_json(exports).decode())
    return exports


def _write_checkpoints(manifest: OutputManifest, checkpoints: Mapping[str, Path]) -> None:
    """Copy the loss curve that lies next to each network's checkpoint, and list the checkpoints."""
    for name, checkpoint in checkpoints.items():
        manifest.copy_file(f"training/{name}.png", checkpoint.with_suffix(".png"))
    if checkpoints:
        paths = {name: str(checkpoint) for name, checkpoint in checkpoints.items()}
        manifest.write_text("training/checkpoints.json", json.dumps(paths, indent=2))


@contextmanager
def _collect_error(summary: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except VosflowError as error:
        summary["output_errors"].append(str(error))
