"""Each object's state on each frame, and the events that a user should review."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from vosflow.data.prompts import Absence
from vosflow.structures import rle
from vosflow.structures.result import Result
from vosflow.structures.schemas import LOW_CONFIDENCE, Tracks, TrackState
from vosflow.structures.types import Array

__all__ = ["TrackEvent", "TrackState", "compute_track_states", "find_events"]

# Flagged frames of one object that are at most this many frames apart form one event.
# A longer range without a mask is an event of its own.
MAX_EVENT_GAP = 3

# The status of an event that has frames both with and without a mask.
INTERMITTENT_STATUS = "intermittent"
INTERMITTENT_REASON = "The mask is missing on some of these frames."

# Any other takes the most frequent state of its flagged frames, and the first of these in a tie.
EVENT_REASONS: dict[str, str] = {
    TrackState.LOST: "The mask disappears inside the frame, and the object is not found again.",
    TrackState.OCCLUDED: "The object has no mask here. Check its identity where it returns.",
    TrackState.CONTACT: "The object touches another one, and the two may be confused.",
    TrackState.INTERPOLATED: "There is no usable detection, so the mask is carried over from an earlier frame.",
    TrackState.LOW_CONFIDENCE: "The mask or its identity has low confidence.",
}


@dataclass(frozen=True)
class TrackEvent:
    """A range of frame indices, both ends included, on which one object's track may be wrong."""

    object: int
    first_frame: int
    last_frame: int
    status: str  # a TrackState, or INTERMITTENT_STATUS
    reason: str


def compute_track_states(
    result: Result,
    object_id: int,
    prompt_frames: Collection[int] = (),
    absences: Collection[Absence] = (),
) -> list[TrackState]:
    """Return the object's state on each frame of the video.

    That is GIVEN on `prompt_frames`, and ABSENT on a range without masks that has one of `absences`.
    """
    track = _get_track(result, object_id)
    states = [TrackState.UNSEEN] * len(result)
    for frame, status in zip(track.frame, track.status, strict=True):
        states[frame] = TrackState(status)
    absent_frames = [absence.frame for absence in absences if absence.object == object_id]
    for _, gap in _iter_gaps(track, len(result)):
        state = TrackState.LOST if gap.stop == len(result) else TrackState.OCCLUDED
        if any(frame in gap for frame in absent_frames):
            state = TrackState.ABSENT
        states[gap.start : gap.stop] = [state] * len(gap)
    for frame in prompt_frames:
        states[frame] = TrackState.GIVEN
    return states


def find_events(result: Result, absences: Collection[Absence] = ()) -> list[TrackEvent]:
    """Return the events of all objects, ordered by `first_frame`.

    An event covers rows of low confidence, and frames without a mask unless the object left
    through the image border or is marked absent. Contact alone is not an event.
    """
    events = []
    for object_id in result.objects:
        states = compute_track_states(result, object_id, absences=absences)
        for frames in _group_flagged_frames(result, object_id, states):
            events.append(_build_event(object_id, frames, states))
    return sorted(events, key=lambda event: (event.first_frame, event.object))


def _build_event(object_id: int, flagged_frames: Array, states: list[TrackState]) -> TrackEvent:
    first_frame, last_frame = int(flagged_frames[0]), int(flagged_frames[-1])
    flagged_counts: Counter[str] = Counter(
        states[frame] if states[frame] in EVENT_REASONS else TrackState.LOW_CONFIDENCE
        for frame in flagged_frames
    )
    status = max(EVENT_REASONS, key=flagged_counts.__getitem__)
    reason, counts = EVENT_REASONS[status], Counter(states[first_frame : last_frame + 1])
    if len(counts) > 1:
        if TrackState.OCCLUDED in counts:
            status, reason = INTERMITTENT_STATUS, INTERMITTENT_REASON
        parts = ", ".join(f"{count} {state}" for state, count in counts.most_common())
        reason += f" Frames in this event: {parts}."
    return TrackEvent(object_id, first_frame, last_frame, status, reason)


def _get_track(result: Result, object_id: int) -> Tracks:
    """Return the object's rows, ordered by frame."""
    rows = np.flatnonzero(result.tracks.object == object_id)
    return result.tracks[rows[np.argsort(result.tracks.frame[rows])]]


def _iter_gaps(track: Tracks, frame_count: int) -> Iterator[tuple[int, range]]:
    """Yield each range of frames without a mask that follows a mask, with that mask's row."""
    next_frames = np.array([*track.frame[1:], frame_count])[: len(track)]
    for row in np.flatnonzero(next_frames > track.frame + 1):
        yield int(row), range(track.frame[row] + 1, next_frames[row])


def _group_flagged_frames(result: Result, object_id: int, states: list[TrackState]) -> list[Array]:
    """Return the flagged frame indices of each of the object's events."""
    track = _get_track(result, object_id)
    is_flagged = np.zeros(len(result), bool)
    is_flagged[track.frame] = track.confidence < LOW_CONFIDENCE
    boundaries = []  # no event has frames both before and from one of these indices
    # An isolated mask of low confidence is no evidence that the object came back.
    is_isolated = np.diff(track.frame, prepend=-1) > 1
    is_unreliable = is_isolated & (track.confidence < LOW_CONFIDENCE)
    has_left = False
    for row, gap in _iter_gaps(track, len(result)):
        state = states[gap.start]
        has_left = rle.touches_border(track.mask[row], result.shape) or (
            has_left and is_unreliable[row]
        )
        if not has_left and state != TrackState.ABSENT:
            is_flagged[gap.start : gap.stop] = True
        if state != TrackState.OCCLUDED or len(gap) > MAX_EVENT_GAP:
            boundaries += [gap.start, gap.stop]
    frames = np.flatnonzero(is_flagged)
    crosses_boundary = np.diff(np.searchsorted(boundaries, frames, "right")) > 0
    starts = np.flatnonzero(crosses_boundary | (np.diff(frames) > MAX_EVENT_GAP)) + 1
    return np.split(frames, starts) if len(frames) else []
