"""Each video's files under report/. The end-of-run text imports this, so it needs no NumPy."""

import json
from pathlib import Path
from typing import NotRequired, TypedDict


class Outline(TypedDict):
    """A mask's boundary as SVG path data, in frame pixels."""

    role: str  # selected, rejected, last seen, ground truth, or other (another object's mask)
    path: str
    color: str
    label: str
    anchor: list[int]  # x and y of the label


class EventImage(TypedDict):
    url: str  # a JPEG data URL, or empty if the frames are unavailable
    box: list[int]  # the region shown: left, top, right and bottom in frame pixels
    outlines: list[Outline]


class EventObject(TypedDict):
    id: int
    name: str
    color: str


class EventDescription(TypedDict):
    objects: list[EventObject]
    status: str
    reason: str
    first_frame: int
    last_frame: int
    key_frame: int
    first_name: str
    last_name: str
    time: float  # of first_frame, in seconds
    severity: float
    image: NotRequired[EventImage]


class VideoOverview(TypedDict):
    frame_count: int
    object_count: int
    event_count: int
    flagged_frame_count: int
    flagged_ranges: list[list[int]]  # start and end, in percent of the video's length
    top_events: list[EventDescription]  # in descending order of severity


def get_overview_name(video: str) -> str:
    return f"report/{video}.json"


def get_data_name(video: str) -> str:
    return f"report/{video}.js"


def format_data_script(payload: str) -> str:
    return f'registerVideoData("{payload}");\n'


def read_data_payload(path: Path) -> str:
    """Return the base64 text of a file that `format_data_script` wrote."""
    return path.read_text("utf-8").partition('"')[2].rpartition('"')[0]


def read_overview(run_directory: Path, video: str) -> VideoOverview | None:
    """Return None if the video has no readable overview, as in a run of an older release."""
    try:
        overview: VideoOverview = json.loads(
            (run_directory / get_overview_name(video)).read_bytes()
        )
    except (FileNotFoundError, ValueError):
        return None
    return overview


def select_top_events(
    overviews: dict[str, VideoOverview], max_count: int
) -> list[tuple[str, EventDescription]]:
    """Return the most severe (video, event) pairs. Every video's first precedes any second."""
    ranked = sorted(
        (
            (rank, -event["severity"], video)
            for video, overview in overviews.items()
            for rank, event in enumerate(overview["top_events"])
        )
    )
    return [(video, overviews[video]["top_events"][rank]) for rank, _, video in ranked[:max_count]]
