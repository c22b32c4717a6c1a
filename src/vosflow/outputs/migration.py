"""Recovers video records from a run's directory that vosflow 0.1 wrote, which has none."""

import csv
import json
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from vosflow.data.dataset_discovery import VideoSource, discover_videos
from vosflow.data.video_reader import open_video
from vosflow.errors import VosflowError
from vosflow.evaluation.aggregation import ObjectMetrics
from vosflow.outputs.csv_writer import format_cell
from vosflow.outputs.manifest import open_video_manifest
from vosflow.outputs.video_record import VideoRecord, compute_source_fingerprint, get_result_path
from vosflow.utils.paths import get_user_cache


def get_demo_directory() -> Path:
    """Return the directory that contains every version of the demo."""
    return (get_user_cache() / "demo").resolve()


class LegacyRun:
    """Reads `config.yaml` and `scores.csv`, which describe only the directory's last input."""

    def __init__(self, run_directory: Path) -> None:
        self.run_directory = run_directory

    def recover_source(self, video: str) -> VideoRecord:
        """Return a record that holds only what is known about the source of `video`."""
        record = VideoRecord(name=video, output_frames=[])
        record.content_hash = self._content_hashes.get(video, "")
        if source := self._sources.get(video):
            record.source_path, record.layout = source.frames.resolve(), source.layout
        elif video == "demo" and self._config.get("input", "") is None:
            record.source_path = get_demo_directory()
        return record

    def recover_record(self, video: str) -> VideoRecord:
        from vosflow.storage.result_file import read_result

        result = read_result(get_result_path(self.run_directory, video))
        files = set(open_video_manifest(self.run_directory, video).list_previous_files())
        record = self.recover_source(video)
        record.output_frames = [
            frame
            for frame, name in enumerate(result.frame_names)
            if f"masks/{video}/{name}.png" in files
        ]
        record.object_metrics = [
            ObjectMetrics(video, object_id, measures)
            for object_id in result.objects
            if (measures := self._scores.get(format_cell(f"{video}_{object_id}")))
        ]
        self._recover_reader(record)
        return record

    def _recover_reader(self, record: VideoRecord) -> None:
        """Let exports read the source's frames, if they still have the recorded content hash."""
        if record.source_path is None or not record.content_hash:
            return
        with suppress(KeyError, TypeError, VosflowError):
            frames = self._config["frames"]
            selection = slice(frames["start"], frames["end"], frames["stride"])
            reader = open_video(record.source_path, selection, frames["fps"])
            if reader.content_hash == record.content_hash:
                record.video = reader
                record.source_fingerprint = compute_source_fingerprint(record.source_path)

    @property
    def exports(self) -> list[str]:
        with suppress(KeyError, TypeError):
            return list(self._config["outputs"]["exports"])
        return []

    @cached_property
    def _config(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError, yaml.YAMLError):
            return dict(yaml.safe_load((self.run_directory / "config.yaml").read_bytes()))
        return {}

    @cached_property
    def _content_hashes(self) -> dict[str, str]:
        """The hash of each video's frames, from the record of its tasks, if the cache remains."""
        run_directory = self.run_directory
        path = run_directory.parent / "cache/workflow/runs" / f"{run_directory.name}.json"
        with suppress(OSError, ValueError, KeyError, TypeError):
            return {
                task.partition("/")[2]: entry["ingredients"]["frames"]
                for task, entry in json.loads(path.read_bytes()).items()
                if task.startswith(("flow/", "onavos_member/"))
            }
        return {}

    @cached_property
    def _sources(self) -> dict[str, VideoSource]:
        config = self._config
        with suppress(KeyError, TypeError, VosflowError):
            root = Path(config["input"])
            if not root.exists():
                # The input may have moved together with the results.
                root = self.run_directory.parent / os.path.relpath(root, config["out"])
            sources = discover_videos(root, config["split"], (), config["year"])
            return {source.name: source for source in sources}
        return {}

    @cached_property
    def _scores(self) -> dict[object, dict[str, float]]:
        with suppress(OSError, KeyError, TypeError, ValueError):
            lines = (self.run_directory / "scores.csv").read_text("utf-8").splitlines()
            rows = {row.pop("Sequence"): row for row in csv.DictReader(lines)}
            return {
                sequence: {name: float(value) for name, value in row.items()}
                for sequence, row in rows.items()
            }
        return {}
