"""Per-frame states and review events, derived from a Result."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from vosflow.data.prompts import Absence
from vosflow.outputs.track_states import TrackState, compute_track_states, find_events
from vosflow.storage.result_file import read_result, write_result
from vosflow.structures import box_ops, rle
from vosflow.structures.result import Result
from vosflow.structures.schemas import Tracks

SHAPE = 20, 20
INTERIOR, AT_BORDER = (
    rle.encode(box_ops.box_to_mask(np.array([5, 5, right, 10]), SHAPE)) for right in (10, 20)
)


def make_result(frame_count, frames, confidence, mask=INTERIOR, status=None):
    tracks = Tracks([1] * len(frames), frames, confidence, [mask] * len(frames), status)
    names = [str(frame) for frame in range(frame_count)]
    return Result("video", SHAPE, names, list(range(frame_count)), {1: "a", 2: "b"}, tracks)


def list_event_ranges(result):
    return [(event.first_frame, event.last_frame, event.status) for event in find_events(result)]


def test_states_cover_frames_with_and_without_a_mask():
    result = make_result(8, [6, 1, 2, 3], [0.9, 1, 0.9, 0.3])
    assert compute_track_states(result, 1, {1}) == [
        "not yet seen", "given", "tracked", "low confidence",
        "occluded", "occluded", "tracked", "lost",
    ]  # fmt: skip
    assert compute_track_states(result, 2) == [TrackState.UNSEEN] * 8


def test_nearby_flagged_frames_form_one_event():
    confidence = np.ones(20)
    confidence[[2, 4, 12]] = 0.1
    assert list_event_ranges(make_result(22, range(20), confidence)) == [
        (2, 4, TrackState.LOW_CONFIDENCE),
        (12, 12, TrackState.LOW_CONFIDENCE),
        (20, 21, TrackState.LOST),
    ]


def test_long_gap_is_separate_from_adjacent_low_confidence():
    result = make_result(16, [0, 1, 2, 9, 10], [1, 0.1, 0.1, 0.1, 0.1])
    assert list_event_ranges(result) == [
        (1, 2, TrackState.LOW_CONFIDENCE),
        (3, 8, TrackState.OCCLUDED),
        (9, 10, TrackState.LOW_CONFIDENCE),
        (11, 15, TrackState.LOST),
    ]


def test_event_with_and_without_masks_is_intermittent_and_counts_its_frames():
    [event] = find_events(make_result(8, [0, 1, 2, 4, 5, 6, 7], [1, 0.1, 0.1, 1, 0.1, 0.1, 1]))
    assert (event.first_frame, event.last_frame, event.status) == (1, 6, "intermittent")
    assert event.reason.endswith("4 low confidence, 1 occluded, 1 tracked.")


def test_event_takes_its_most_frequent_status():
    status = ["tracked", "contact", "interpolated", "interpolated"]
    assert list_event_ranges(make_result(4, range(4), [1, 0.1, 0.1, 0.1], status=status)) == [
        (1, 3, TrackState.INTERPOLATED)
    ]


def test_gap_with_an_absence_is_not_an_event():
    result = make_result(9, [0, 3, 4, 6], [1] * 4)
    absences = [Absence(1, 2), Absence(1, 8), Absence(2, 5)]
    assert compute_track_states(result, 1, absences=absences) == [
        "tracked", "absent", "absent", "tracked", "tracked",
        "occluded", "tracked", "absent", "absent",
    ]  # fmt: skip
    assert [(event.first_frame, event.last_frame) for event in find_events(result, absences)] == [
        (5, 5)
    ]


@pytest.mark.parametrize("seed", range(10))
def test_events_are_disjoint_and_cover_every_flagged_frame(seed):
    random = np.random.default_rng(seed)
    confidence = random.choice([0.9, 0.2, np.nan], 40).repeat(random.integers(1, 6, 40))
    confidence[0] = 1
    frames = np.flatnonzero(np.isfinite(confidence))
    result = make_result(len(confidence), frames, confidence[frames])
    states, event_counts = compute_track_states(result, 1), np.zeros(len(result), int)
    for event in find_events(result):
        event_states = states[event.first_frame : event.last_frame + 1]
        if {TrackState.LOST, TrackState.OCCLUDED} & {*event_states}:
            assert {*event_states} == {event.status} or event.status == "intermittent"
        else:
            assert event.status == TrackState.LOW_CONFIDENCE
        event_counts[event.first_frame : event.last_frame + 1] += 1
    assert event_counts.max() == 1
    assert event_counts[~(confidence > 0.5)].all()


def test_exit_through_the_border_is_not_an_event():
    assert list_event_ranges(make_result(9, [0, 1], [1, 1], AT_BORDER)) == []


def test_low_confidence_mask_after_an_exit_does_not_make_the_object_lost():
    tracks = Tracks([1] * 3, [0, 1, 6], [1, 1, 0.2], [INTERIOR, AT_BORDER, INTERIOR])
    result = replace(make_result(12, [0], [1]), tracks=tracks)
    assert list_event_ranges(result) == [(6, 6, TrackState.LOW_CONFIDENCE)]


def test_contact_is_an_event_only_with_low_confidence():
    result = make_result(3, [0, 1, 2], [1, 0.9, 0.2], status=["tracked", "contact", "contact"])
    assert list_event_ranges(result) == [(2, 2, TrackState.CONTACT)]


def test_status_round_trips_through_a_result_file(tmp_path):
    status = ["contact", "interpolated"]
    write_result(tmp_path / "result.h5", make_result(2, [0, 1], [1, 1], status=status))
    assert read_result(tmp_path / "result.h5").tracks.status.tolist() == status


def test_result_file_without_status_column_gets_states():
    result = read_result(Path(__file__).parents[1] / "formats" / "result-1.h5")
    assert compute_track_states(result, 2) == [TrackState.TRACKED, TrackState.LOST]
