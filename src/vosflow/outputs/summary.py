"""The text that is printed when a run ends."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vosflow.config.settings import RunSettings
from vosflow.errors import VosflowError
from vosflow.outputs.report.overview import EventDescription, read_overview, select_top_events

SUMMARY_FILE = "summary.json"
MAX_LISTED_EVENTS = 8
MAX_LISTED_VIDEOS = 8
LISTED_OUTPUTS = {
    "Masks": "masks",
    "Overlays": "overlays",
    "Tracks": "tracks",
    "Exports": "exports",
    "Report": "report.html",
    "Comparison": "comparison.csv",
}


def read_summary(run_directory: Path) -> dict[str, Any]:
    """Read summary.json, whose top level covers every video in the directory."""
    path = run_directory / SUMMARY_FILE
    if not path.is_file():
        raise VosflowError(f"{run_directory}: holds no finished run")
    return dict(json.loads(path.read_bytes()))


def get_latest_summary(summary: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the videos and scores of the last input alone."""
    latest: Mapping[str, Any] = summary.get("latest", summary)
    return latest


def resolve_video_name(run_directory: Path, video: str | None) -> str:
    """Check that the run has `video`. None stands for the last input, if that was one video."""
    if video is not None and (run_directory / "tracks" / f"{video}.h5").is_file():
        return video
    summary = read_summary(run_directory)
    latest_videos = get_latest_summary(summary)["videos"]
    if video is None and len(latest_videos) == 1:
        return str(latest_videos[0])
    videos = summary["videos"]
    examples = ", ".join(videos[:MAX_LISTED_VIDEOS]) + ", …" * (len(videos) > MAX_LISTED_VIDEOS)
    if video is None:
        raise VosflowError(f"{run_directory}: holds {len(videos)} videos, so name one: {examples}")
    raise VosflowError(f"{run_directory}: has no result for the video {video} (it has {examples})")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_scores(scores: Mapping[str, float]) -> str:
    """Format scores in [0, 1] as percentages."""
    return "  ".join(
        f"{name.removesuffix('-Mean')} {100 * value:.1f}" for name, value in scores.items()
    )


def format_devices(devices_by_stage: Mapping[str, Sequence[str]]) -> str:
    """List each device once, in order of first use."""
    names = (name for stage_devices in devices_by_stage.values() for name in stage_devices)
    return ", ".join(dict.fromkeys(names))


def format_summary(runs: Sequence[RunSettings]) -> str:
    """Describe each run's scores, and the first run's events, devices and outputs."""
    summaries = [read_summary(run.out / run.name) for run in runs]
    lines = []
    for run, summary in zip(runs, summaries, strict=True):
        latest = get_latest_summary(summary)
        lines.append(f"{run.name}: {_format_run(latest)}")
        if set(latest["videos"]) != set(summary["videos"]):
            lines.append(f"  with earlier inputs: {_format_run(summary)}")
        lines += [f"  Warning: {message}" for message in summary.get("warnings", [])]
    run_directory = runs[0].out / runs[0].name
    lines += _list_events(run_directory, get_latest_summary(summaries[0])["videos"])
    details = {"Device": format_devices(summaries[0].get("devices", {}))}
    for label, name in LISTED_OUTPUTS.items():
        if (run_directory / name).exists():
            details[label] = str(run_directory / name)
    lines += [f"{label + ':':<12}{value}" for label, value in details.items() if value]
    return "\n".join(map(_escape_unprintable, lines))


def _format_run(summary: Mapping[str, Any]) -> str:
    text = format_count(len(summary["videos"]), "video")
    if "scores" in summary:
        text += (
            f", {format_count(summary['objects'], 'object')}:  {format_scores(summary['scores'])}"
        )
    if summary.get("unscored"):
        text += f"  (not scored, for lack of ground truth: {', '.join(summary['unscored'])})"
    return text


def _list_events(run_directory: Path, videos: Sequence[str]) -> list[str]:
    overviews = {
        video: overview for video in videos if (overview := read_overview(run_directory, video))
    }
    event_count = sum(overview["event_count"] for overview in overviews.values())
    if not event_count:
        return ["No events to check."] if overviews else []
    events = select_top_events(overviews, MAX_LISTED_EVENTS)
    events.sort(key=lambda pair: (pair[0], pair[1]["first_frame"]))
    lines = [f"{format_count(event_count, 'event')} to check:"]
    lines += [f"  {video}, {_format_event(event)}" for video, event in events]
    if event_count > len(events):
        lines.append(f"  and {event_count - len(events):,} more in the report")
    return lines


def _format_event(event: EventDescription) -> str:
    frames = f"frames {event['first_name']} to {event['last_name']}"
    if event["first_frame"] == event["last_frame"]:
        frames = f"frame {event['first_name']}"
    names = [item["name"] for item in event["objects"]]
    objects = ", ".join(f"object {name}" if name.isdecimal() else name for name in names)
    return f"{frames} ({event['time']:.1f} s): {objects}: {event['status']}"


def _escape_unprintable(text: str) -> str:
    """Keep control characters in video and object names from reaching the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
