"""The events that the report and the end-of-run text list."""

import numpy as np
import pytest
from support.finished_runs import DEVICE_NAME, get_clicks, write_finished_run, write_source
from support.synthetic_data import write_davis

from vosflow.association.candidate_pool import SelectionStatus
from vosflow.outputs.report import glossary
from vosflow.outputs.report.events import compute_object_series, find_report_events
from vosflow.outputs.report.video_data import VideoReportInputs, build_video_report
from vosflow.outputs.summary import format_summary
from vosflow.structures import rle
from vosflow.structures.result import Result
from vosflow.structures.schemas import FrameMetrics, Tracks, TrackState

SHAPE = 12, 12


def build_result(confidence):
    """`confidence` has the shape (objects, frames), with NaN where there is no mask."""
    counts = rle.encode(np.pad(np.ones((4, 4), bool), 4))
    objects, frames = np.nonzero(np.isfinite(confidence))
    tracks = Tracks(objects + 1, frames, confidence[objects, frames], [counts] * len(frames))
    times = list(range(confidence.shape[1]))
    names = {index + 1: str(index + 1) for index in range(len(confidence))}
    return Result("clip", SHAPE, list(map(str, times)), times, names, tracks)


def find_events(confidence, accuracy=()):
    """`accuracy` is object 1's J&F on each frame."""
    result = build_result(confidence)
    metrics = FrameMetrics([1] * len(accuracy), range(len(accuracy)), accuracy, accuracy)
    return find_report_events(result, compute_object_series(result, metrics, []))


def test_objects_that_vanish_on_the_same_frames_share_an_event():
    confidence = np.full((3, 30), 0.9)
    confidence[:2, 10:15] = np.nan
    (event,) = find_events(confidence)
    assert (event.objects, event.first_frame, event.last_frame) == ((1, 2), 10, 14)


def test_unflagged_error_is_an_event_and_outranks_a_correct_occlusion():
    confidence, accuracy = np.full((1, 40), 0.9), np.full(40, 0.95)
    confidence[0, 5:20] = np.nan
    accuracy[30:34] = 0.4, 0.3, 0.1, 0.2
    error, occlusion = find_events(confidence, accuracy)
    assert (error.status, error.first_frame, error.last_frame) == ("low J&F", 30, 33)
    assert error.key_frame == 32
    assert occlusion.status == "occluded"


@pytest.mark.parametrize("seed", range(20))
def test_events_cover_every_error_and_contain_their_key_frames(seed):
    random = np.random.default_rng(seed)
    frame_count = int(random.integers(1, 150))
    confidence = random.choice([0.9, 0.2, np.nan], (2, frame_count), p=[0.9, 0.05, 0.05])
    accuracy = random.choice([0.9, 0.1], frame_count, p=[0.9, 0.1])
    is_covered = np.zeros(frame_count, bool)
    for event in find_events(confidence, accuracy):
        assert event.first_frame <= event.key_frame <= event.last_frame
        is_covered[event.first_frame : event.last_frame + 1] |= 1 in event.objects
    assert is_covered[accuracy < 0.5].all()
    overview, _ = build_video_report(VideoReportInputs(build_result(confidence)))
    assert bool(overview["flagged_ranges"]) == bool(overview["event_count"])


def test_glossary_explains_every_status_and_verdict():
    assert set(TrackState) <= set(glossary.STATUS_DESCRIPTIONS)
    assert set(SelectionStatus) == set(glossary.VERDICT_DESCRIPTIONS)


def test_summary_lists_events_and_the_device(tmp_path):
    clicks = get_clicks(("disc", "two\nlines"))
    config = {"input": write_source(tmp_path / "clip"), "out": tmp_path, "clicks": clicks}
    lines = format_summary([write_finished_run(config)]).splitlines()
    assert lines[:5] == [
        "default: 1 video",
        "2 events to check:",
        "  clip, frames 00004 to 00006 (0.2 s): two\\nlines: occluded",
        "  clip, frames 00011 to 00012 (0.5 s): disc: low confidence",
        f"Device:     {DEVICE_NAME}",
    ]
    assert f"Report:     {tmp_path / 'default/report.html'}" in lines


def test_summary_omits_a_gap_that_is_marked_absent(tmp_path):
    clicks = [*get_clicks(), {"object": "square", "frame": 5, "absent": True}]
    config = {"input": write_source(tmp_path / "clip"), "out": tmp_path, "clicks": clicks}
    summary = format_summary([write_finished_run(config)])
    assert "1 event to check" in summary
    assert "square" not in summary


def test_summary_separates_the_last_input_from_earlier_ones(tmp_path):
    config = {"input": write_davis(tmp_path / "davis", ("first", "second"), 9), "out": tmp_path}
    write_finished_run(config | {"videos": ["first"]})
    settings = write_finished_run(config | {"videos": ["second"]}, has_events=False)
    latest, whole, events, *_ = format_summary([settings]).splitlines()
    assert latest.startswith("default: 1 video, 2 objects:  J&F 100.0")
    assert whole.startswith("  with earlier inputs: 2 videos, 4 objects:  J&F 89.3")
    assert events == "No events to check."
