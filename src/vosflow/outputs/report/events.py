"""The distinct events that the report shows, from the tracks and from the ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vosflow.data.prompts import Absence, Prompt
from vosflow.outputs.report.glossary import LOW_ACCURACY, LOW_ACCURACY_REASON, LOW_ACCURACY_STATUS
from vosflow.outputs.report.overview import EventDescription, EventObject
from vosflow.outputs.track_states import MAX_EVENT_GAP, compute_track_states, find_events
from vosflow.outputs.visualization import get_object_color
from vosflow.structures.result import Result
from vosflow.structures.schemas import FrameMetrics
from vosflow.structures.types import Array


@dataclass(frozen=True)
class ReportEvent:
    objects: tuple[int, ...]
    first_frame: int
    last_frame: int  # inclusive
    status: str
    reason: str
    key_frame: int  # of the frames with `status`, the one with the lowest J&F or confidence
    severity: float  # the duration in frames, times 1 minus the mean J&F or confidence


@dataclass(frozen=True)
class ObjectSeries:
    """One object's values, each of shape (frames,), with NaN where there is none."""

    states: Array  # TrackState values
    confidence: Array
    accuracy: Array  # J&F


def compute_object_series(
    result: Result,
    metrics: FrameMetrics,
    prompts: Sequence[Prompt],
    absences: Sequence[Absence] = (),
) -> dict[int, ObjectSeries]:
    def scatter_values(table_objects: Array, frames: Array, values: Array, object_id: int) -> Array:
        series, rows = np.full(len(result), np.nan), table_objects == object_id
        series[frames[rows]] = values[rows]
        return series

    def get_states(object_id: int) -> Array:
        prompt_frames = [prompt.frame for prompt in prompts if prompt.object == object_id]
        return np.array(compute_track_states(result, object_id, prompt_frames, absences), object)

    tracks, accuracy = result.tracks, (metrics.j + metrics.f) / 2
    return {
        object_id: ObjectSeries(
            get_states(object_id),
            scatter_values(tracks.object, tracks.frame, tracks.confidence, object_id),
            scatter_values(metrics.object, metrics.frame, accuracy, object_id),
        )
        for object_id in result.objects
    }


def find_report_events(
    result: Result, series: dict[int, ObjectSeries], absences: Sequence[Absence] = ()
) -> list[ReportEvent]:
    """Return the flagged events and the unflagged errors, in descending order of severity.

    Objects that have the same reason on the same frames share one event.
    """
    spans = [
        (event.object, event.first_frame, event.last_frame, str(event.status), event.reason)
        for event in find_events(result, absences)
    ]
    is_flagged = {object_id: np.zeros(len(result), bool) for object_id in series}
    for object_id, first_frame, last_frame, *_ in spans:
        is_flagged[object_id][first_frame : last_frame + 1] = True
    for object_id, object_series in series.items():
        unflagged_accuracy = np.where(is_flagged[object_id], 1, object_series.accuracy)
        spans += [
            (object_id, first_frame, last_frame, LOW_ACCURACY_STATUS, LOW_ACCURACY_REASON)
            for first_frame, last_frame in _find_error_ranges(unflagged_accuracy)
        ]
    events: dict[tuple[int, int, str], ReportEvent] = {}
    for object_id, first_frame, last_frame, status, reason in spans:
        key_frame, severity = _rate_range(series[object_id], first_frame, last_frame, status)
        event = ReportEvent(
            (object_id,), first_frame, last_frame, status, reason, key_frame, severity
        )
        key = first_frame, last_frame, reason
        if existing := events.get(key):
            objects = (*existing.objects, object_id)
            event = replace(existing, objects=objects, severity=existing.severity + severity)
        events[key] = event
    return sorted(events.values(), key=lambda event: (-event.severity, event.first_frame))


def _find_error_ranges(accuracy: Array) -> list[tuple[int, int]]:
    """Return inclusive ranges of low J&F. Only scored frames count toward a gap between two."""
    scored_frames = np.flatnonzero(~np.isnan(accuracy))
    errors = np.flatnonzero(accuracy[scored_frames] < LOW_ACCURACY)
    groups = np.split(scored_frames[errors], np.flatnonzero(np.diff(errors) > MAX_EVENT_GAP) + 1)
    return [(int(frames[0]), int(frames[-1])) for frames in groups if len(frames)]


def _rate_range(
    series: ObjectSeries, first_frame: int, last_frame: int, status: str
) -> tuple[int, float]:
    """Return the key frame and the severity of an inclusive range of frames."""
    frames = slice(first_frame, last_frame + 1)
    values = series.accuracy[frames]
    if np.isnan(values).all():
        values = np.nan_to_num(series.confidence[frames])
    key_offset = np.lexsort((values, series.states[frames] != status))[0]
    return first_frame + int(key_offset), len(values) * (1 - float(np.nanmean(values)))


def format_object_color(object_id: int) -> str:
    """Return the overlay's color for the object, in CSS notation."""
    return f"#{bytes(get_object_color(object_id)).hex()}"


def describe_object(result: Result, object_id: int) -> EventObject:
    name = result.objects[object_id]
    return {"id": object_id, "name": name, "color": format_object_color(object_id)}


def describe_event(result: Result, event: ReportEvent) -> EventDescription:
    return {
        "objects": [describe_object(result, object_id) for object_id in event.objects],
        "status": event.status,
        "reason": event.reason,
        "first_frame": event.first_frame,
        "last_frame": event.last_frame,
        "key_frame": event.key_frame,
        "first_name": result.frame_names[event.first_frame],
        "last_name": result.frame_names[event.last_frame],
        "time": result.times[event.first_frame],
        "severity": round(event.severity, 3),
    }
