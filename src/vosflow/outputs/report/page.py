"""Assembles report.html from a run's summary and each video's files under report/."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from vosflow.evaluation.aggregation import MEASURES, ObjectMetrics
from vosflow.outputs.report import glossary
from vosflow.outputs.report.overview import (
    VideoOverview,
    get_data_name,
    read_data_payload,
    read_overview,
    select_top_events,
)
from vosflow.outputs.summary import format_count, format_devices
from vosflow.outputs.video_record import get_result_path

ASSET_DIRECTORY = Path(__file__).with_name("assets")
SCRIPT_NAMES = "common.js", "charts.js", "events.js", "frame_details.js", "viewer.js", "main.js"
RUN_FILES = "scores.csv", "summary.json", "config.yaml"
RUN_DIRECTORIES = "exports/", "training/", "adaptation/"
TOP_EVENTS_PER_ROW = 4
# The page loads the data of further videos from report/ on demand, so that it opens quickly.
MAX_EMBEDDED_BYTES = 16_000_000


@dataclass
class _VideoEntry:
    name: str
    overview: VideoOverview
    links: list[tuple[str, str]]  # label and relative URL
    score: float | None  # the mean J&F of its objects
    payload: str | None  # the video's data, if it is embedded in the page


def render_report(
    run_directory: Path,
    run_name: str,
    summary: Mapping[str, Any],
    object_metrics: Sequence[ObjectMetrics],
) -> str:
    """Return the page for `summary["videos"]`. It links the files that exist at this time."""
    scores_by_video: dict[str, list[float]] = {}
    for metrics in object_metrics:
        scores_by_video.setdefault(metrics.video, []).append(metrics.jf)
    videos = [
        _read_video_entry(run_directory, name, scores_by_video.get(name))
        for name in summary["videos"]
    ]
    # The page opens on the first video, which is the one with the most severe event.
    videos.sort(key=lambda video: -sum(e["severity"] for e in video.overview["top_events"][:1]))
    _embed_payloads(run_directory, videos)
    environment = Environment(
        loader=FileSystemLoader(ASSET_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        run_name=run_name,
        summary=summary,
        videos=videos,
        object_metrics=object_metrics,
        measures=MEASURES,
        glossary=glossary,
        run_links=[name for name in RUN_FILES + RUN_DIRECTORIES if (run_directory / name).exists()],
        page_data=_build_page_data(videos),
        style=_read_assets("page.css"),
        script=_read_assets(*SCRIPT_NAMES),
        format_count=format_count,
        format_devices=format_devices,
    )


def _read_assets(*names: str) -> Markup:
    return Markup("\n".join((ASSET_DIRECTORY / name).read_text("utf-8") for name in names))


def _read_video_entry(run_directory: Path, name: str, scores: list[float] | None) -> _VideoEntry:
    overview, payload = read_overview(run_directory, name), None
    if overview is None:
        # Imported here, since HDF5 would add to the start-up time of every run.
        from vosflow.outputs.report.video_data import VideoReportInputs, build_video_report
        from vosflow.storage.result_file import read_result

        result = read_result(get_result_path(run_directory, name))
        overview, payload = build_video_report(VideoReportInputs(result))
    paths = {
        "Overlay": f"overlays/{name}.mp4",
        "CSV": f"tracks/{name}.csv",
        "Masks": f"masks/{name}/",
    }
    links = [
        (label, quote(path)) for label, path in paths.items() if (run_directory / path).exists()
    ]
    return _VideoEntry(name, overview, links, fmean(scores) if scores else None, payload)


def _embed_payloads(run_directory: Path, videos: list[_VideoEntry]) -> None:
    """Set `payload` in order of `videos`, within a total of MAX_EMBEDDED_BYTES."""
    remaining_bytes = MAX_EMBEDDED_BYTES
    for video in videos:
        path = run_directory / get_data_name(video.name)
        if video.payload is None and path.is_file() and path.stat().st_size <= remaining_bytes:
            video.payload = read_data_payload(path)
            remaining_bytes -= len(video.payload)


def _build_page_data(videos: list[_VideoEntry]) -> dict[str, Any]:
    # The cards are about as tall as the table of videos beside them.
    card_count = TOP_EVENTS_PER_ROW * (2 if len(videos) > 8 else 1)
    top_events = select_top_events({video.name: video.overview for video in videos}, card_count)
    return {
        "videos": [
            {"name": video.name, "links": video.links, "data": quote(get_data_name(video.name))}
            for video in videos
        ],
        "topEvents": [pair for pair in top_events if "image" in pair[1] and len(videos) > 1],
        # Lists, since the template's `tojson` sorts the keys of a mapping.
        "statuses": [
            (status, {"description": text, "emphasized": status in glossary.EMPHASIZED_STATUSES})
            for status, text in glossary.STATUS_DESCRIPTIONS.items()
        ],
        "scores": list(glossary.SCORE_DESCRIPTIONS.items()),
        "lowAccuracyStatus": glossary.LOW_ACCURACY_STATUS,
        "verdicts": glossary.VERDICT_DESCRIPTIONS,
    }
