"""One video's part of the report, computed once, when the video is exported."""

import base64
import gzip
import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from vosflow.data.ground_truth import GroundTruth
from vosflow.data.mask_reader import resize_labels
from vosflow.data.sequences import VideoSequence
from vosflow.outputs.manifest import OutputManifest
from vosflow.outputs.report.candidates import CandidateTables, encode_candidates, encode_series
from vosflow.outputs.report.event_images import build_event_image, encode_data_url
from vosflow.outputs.report.events import (
    ObjectSeries,
    ReportEvent,
    compute_object_series,
    describe_event,
    describe_object,
    find_report_events,
)
from vosflow.outputs.report.overview import (
    EventDescription,
    VideoOverview,
    format_data_script,
    get_data_name,
    get_overview_name,
)
from vosflow.structures.result import Result
from vosflow.structures.schemas import FrameMetrics
from vosflow.structures.types import Array, Labels

MAX_EVENT_IMAGES = 12
MAX_OVERVIEW_EVENTS = 8
MAX_OVERVIEW_IMAGES = 3


@dataclass(frozen=True)
class VideoReportInputs:
    """All but `result` is optional, and the page omits what depends on a missing input."""

    result: Result
    sequence: VideoSequence | None = None
    track_columns: Mapping[str, Array] | None = None  # of the tracks CSV, frame-major
    length_unit: str = "px"  # of the column `speed`
    metrics: FrameMetrics | None = None
    candidates: CandidateTables | None = None


def write_video_report(inputs: VideoReportInputs, manifest: OutputManifest) -> None:
    overview, payload = build_video_report(inputs)
    manifest.write_text(get_data_name(inputs.result.video), format_data_script(payload))
    manifest.write_text(get_overview_name(inputs.result.video), json.dumps(overview))


def build_video_report(inputs: VideoReportInputs) -> tuple[VideoOverview, str]:
    """Return the overview, and the page's data for the video as base64 of gzipped JSON."""
    result = inputs.result
    prompts = inputs.sequence.prompts if inputs.sequence else []
    absences = inputs.sequence.absences if inputs.sequence else []
    metrics = inputs.metrics or FrameMetrics.from_rows([])
    series = compute_object_series(result, metrics, prompts, absences)
    events = find_report_events(result, series, absences)
    descriptions = [describe_event(result, event) for event in events]
    background = _attach_images(inputs, events[:MAX_EVENT_IMAGES], descriptions)
    data = {
        "shape": result.shape,
        "frameNames": result.frame_names,
        "times": encode_series(np.array(result.times), 6),
        "lengthUnit": inputs.length_unit,
        "background": background,
        "objects": [
            _encode_object(inputs, object_id, series[object_id]) for object_id in result.objects
        ],
        "events": sorted(descriptions, key=lambda event: event["first_frame"]),
        "candidates": inputs.candidates and encode_candidates(inputs.candidates),
    }
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    payload = base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()
    return _build_overview(result, descriptions), payload


def _attach_images(
    inputs: VideoReportInputs, events: list[ReportEvent], descriptions: list[EventDescription]
) -> str | None:
    """Set `image` in each event's description, in one pass over the video.

    Returns the first frame as a data URL, or None if there is no `inputs.sequence`.
    """
    frames = sorted({0, *(event.key_frame for event in events)})
    images = inputs.sequence.video.read(frames) if inputs.sequence else [None] * len(frames)
    background = None
    for frame, image in zip(frames, images, strict=True):
        if frame == 0 and image is not None:
            background = encode_data_url(image)
        for event, description in zip(events, descriptions, strict=False):
            if event.key_frame == frame:
                description["image"] = build_event_image(
                    inputs.result,
                    event,
                    image,
                    _read_ground_truth(inputs, frame),
                    inputs.candidates,
                )
    return background


def _read_ground_truth(inputs: VideoReportInputs, frame: int) -> Labels | None:
    if inputs.sequence is None or inputs.metrics is None or frame not in inputs.metrics.frame:
        return None
    ground_truth, name = GroundTruth(inputs.sequence.source), inputs.result.frame_names[frame]
    return resize_labels(ground_truth[name], inputs.result.shape, ground_truth.files[name])


def _encode_object(
    inputs: VideoReportInputs, object_id: int, series: ObjectSeries
) -> dict[str, Any]:
    segments, start = [], 0
    for state, frames in groupby(series.states):
        end = start + len(list(frames))
        segments.append((state, start, end))
        start = end
    is_scored = not np.isnan(series.accuracy).all()
    encoded = {
        **describe_object(inputs.result, object_id),
        "segments": segments,
        "confidence": encode_series(series.confidence, 2),
        "accuracy": encode_series(series.accuracy, 2) if is_scored else None,
    }
    if columns := inputs.track_columns:
        rows = columns["object"] == object_id
        speed = columns["speed"][rows]
        # Four significant digits of the maximum, whatever the length unit.
        speed_decimals = 3 - int(np.floor(np.log10(np.nan_to_num(speed).max() or 1)))
        encoded |= {
            "x": encode_series(columns["centroid_x"][rows], 1),
            "y": encode_series(columns["centroid_y"][rows], 1),
            "speed": encode_series(speed, speed_decimals),
        }
    return encoded


def _build_overview(result: Result, events: list[EventDescription]) -> VideoOverview:
    is_flagged, is_percent_flagged = np.zeros(len(result), bool), np.zeros(100, bool)
    for event in events:
        start, end = event["first_frame"], event["last_frame"] + 1
        is_flagged[start:end] = True
        is_percent_flagged[100 * start // len(result) : -(-100 * end // len(result))] = True
    edges = np.flatnonzero(np.diff(is_percent_flagged, prepend=False, append=False))
    top_events = [event.copy() for event in events[:MAX_OVERVIEW_EVENTS]]
    for event in top_events[MAX_OVERVIEW_IMAGES:]:
        del event["image"]
    return {
        "frame_count": len(result),
        "object_count": len(result.objects),
        "event_count": len(events),
        "flagged_frame_count": int(is_flagged.sum()),
        "flagged_ranges": edges.reshape(-1, 2).tolist(),
        "top_events": top_events,
    }
