"""Identity through a crossing of identical objects, and the user's corrections."""

import numpy as np
import pytest
from support.crossing_scene import CROSSING, FRAME_COUNT, generate_crossing

from vosflow.data.prompts import Absence, Swap
from vosflow.structures.schemas import LOW_CONFIDENCE

BEFORE, AFTER = slice(0, CROSSING.start), slice(CROSSING.stop, None)


@pytest.fixture(scope="module")
def scene():
    return generate_crossing()


def simulate_crossing(scene, final_animals, during=(1, 2)):
    """Each tracker covers `during` in the crossing, and `final_animals[object_id]` after it."""

    def simulate(object_id, final):
        return scene.simulate_tracker(
            object_id,
            lambda frame: (
                during if frame in CROSSING else [object_id] if frame < CROSSING.start else final
            ),
        )

    return [simulate(*item) for item in final_animals.items()]


def simulate_correct_trackers(scene):
    return [scene.simulate_tracker(key, lambda _, key=key: [key]) for key in (1, 2)]


def list_masks(tracks, frames=range(FRAME_COUNT)):
    rows = zip(tracks.frame.tolist(), tracks.object.tolist(), tracks.mask, strict=True)
    return [row for row in rows if row[0] in frames]


@pytest.mark.parametrize("camera_amplitude", [0, 8])
@pytest.mark.parametrize(
    "final_animals",
    [{1: [2], 2: [1]}, {1: [2], 2: [2]}, {1: [], 2: [1]}, {1: [2]}],
    ids=["swapped", "collapsed", "undetected", "unprompted distractor"],
)
def test_identity_is_kept_through_a_crossing(final_animals, camera_amplitude):
    scene = generate_crossing(camera_amplitude)
    trackers = simulate_crossing(scene, final_animals)
    joint, greedy = scene.associate(trackers), scene.associate(trackers, assignment="greedy")
    assert scene.compute_ious(greedy, 1)[AFTER].max() == 0
    for object_id in final_animals:
        ious = scene.compute_ious(joint, object_id)
        assert ious[BEFORE].min() == 1
        assert ious[AFTER].min() > 0.8
        if len(final_animals) == 2:
            assert ious[CROSSING].mean() > 0.7


def test_motion_alone_undoes_a_swap_and_splits_the_merged_mask():
    scene = generate_crossing(is_textured=False)
    tracks = scene.associate(simulate_crossing(scene, {1: [2], 2: [1]}))
    for object_id in 1, 2:
        ious = scene.compute_ious(tracks, object_id)
        assert ious[AFTER].min() == 1
        assert ious[CROSSING].min() > 0.5


def test_correct_masks_are_unchanged(scene):
    trackers = simulate_correct_trackers(scene)
    tracks = scene.associate(trackers)
    assert min(scene.compute_ious(tracks, key).min() for key in (1, 2)) == 1


def test_status_marks_contact_and_recovered_masks(scene):
    tracks = scene.associate(simulate_crossing(scene, {1: [], 2: [2]}))
    status = tracks.status[tracks.object == 1]
    assert [status[frame] for frame in (5, 15, 25)] == ["tracked", "contact", "interpolated"]


def test_ambiguous_identity_has_lower_confidence():
    scene = generate_crossing(is_textured=False)
    tracks = scene.associate(simulate_crossing(scene, {1: [1], 2: [2]}), recover=False)
    assert tracks.confidence[tracks.frame == 5].min() > 0.9
    assert tracks.confidence[np.isin(tracks.frame, CROSSING)].min() < LOW_CONFIDENCE


def test_object_that_disappears_is_not_recovered():
    scene = generate_crossing()
    for image in scene.images[6:]:
        image[:] = 190
    tracks = scene.associate([scene.simulate_tracker(1, lambda _: [1], frames=range(6))])
    assert tracks.frame.tolist() == list(range(6))


def test_object_is_not_recovered_on_a_narrow_occluder_of_its_color():
    scene = generate_crossing()
    for image in scene.images[6:]:
        image[:] = 190
        image[:, 40:68] = 60, 50, 40
    tracks = scene.associate([scene.simulate_tracker(1, lambda _: [1], frames=range(6))])
    assert tracks.frame.tolist() == list(range(6))


@pytest.mark.parametrize(("separation", "last_frame"), [(0, 8), (0.01, 5)])
def test_hidden_object_takes_a_spare_tracker_only_if_they_look_alike(scene, separation, last_frame):
    trackers = [
        scene.simulate_tracker(1, lambda _: [1], frames=range(6)),
        scene.simulate_tracker(2, lambda frame: [2 if frame < 6 else 1], frames=range(9)),
        scene.simulate_tracker(2, lambda _: [2], prompt_frame=3, frames=range(3, 9)),
    ]
    tracks = scene.associate(trackers, separation=separation, recover=False, judge_disputes=False)
    assert tracks.frame[tracks.object == 1].max() == last_frame


def test_late_first_prompts_are_tracked_backward(scene):
    def get_animals(key):
        return lambda frame: [1, 2] if frame in CROSSING else [key if frame > 15 else 3 - key]

    trackers = [scene.simulate_tracker(key, get_animals(key), prompt_frame=25) for key in (1, 2)]
    tracks = scene.associate(trackers)
    assert min(scene.compute_ious(tracks, key)[BEFORE].min() for key in (1, 2)) == 1


@pytest.mark.parametrize("assignment", ["joint", "greedy"])
def test_swap_exchanges_labels_from_its_frame(scene, assignment):
    trackers = simulate_correct_trackers(scene)
    original = scene.associate(trackers, assignment=assignment)
    swapped = scene.associate(trackers, swaps=[Swap((1, 2), 20)], assignment=assignment)
    expected = [
        (frame, 3 - key if frame >= 20 else key, mask) for frame, key, mask in list_masks(original)
    ]
    assert list_masks(swapped) == sorted(expected)


@pytest.mark.parametrize("swaps", [[], [Swap((1, 2), 19)]])
def test_prompt_changes_only_the_frames_that_disagree(scene, swaps):
    # The user says that the animals bounced: object 1 is animal 2 after the crossing.
    trackers = simulate_correct_trackers(scene)
    original = scene.associate(trackers)
    correction = scene.simulate_tracker(1, lambda _: [2], 26, frames=range(14, FRAME_COUNT))
    corrected = scene.associate([*trackers, correction], swaps=swaps)
    unaffected = range(CROSSING.start)
    assert list_masks(corrected, unaffected) == list_masks(original, unaffected)
    assert scene.compute_ious(corrected, 1, animal=2)[AFTER].min() == 1
    assert scene.compute_ious(corrected, 2, animal=1)[AFTER].min() == 1


@pytest.mark.parametrize("overrides", [{"assignment": "greedy"}, {"best_only": True}])
def test_other_selections_use_the_nearest_prompt(scene, overrides):
    first = scene.simulate_tracker(1, lambda _: [1])
    second = scene.simulate_tracker(1, lambda _: [2], 20, frames=range(11, FRAME_COUNT))
    tracks = scene.associate([first, second], **overrides)
    assert scene.compute_ious(tracks, 1)[:11].min() == 1
    assert scene.compute_ious(tracks, 1, animal=2)[11:].min() == 1


def test_prompt_that_agrees_changes_nothing(scene):
    trackers = simulate_correct_trackers(scene)
    # Its backward run drifts to the other animal.
    prompt = scene.simulate_tracker(
        1, lambda frame: [1 if frame > 15 else 2], 26, frames=range(10, FRAME_COUNT)
    )
    assert list_masks(scene.associate([*trackers, prompt])) == list_masks(scene.associate(trackers))


def test_backward_track_that_drifts_to_another_object_changes_nothing_there(scene):
    # Object 1 is lost on frames 24 to 26. Its correction drifts to animal 2 before frame 22.
    trackers = [
        scene.simulate_tracker(1, lambda _: [1], frames=range(24)),
        scene.simulate_tracker(2, lambda _: [2]),
    ]
    correction = scene.simulate_tracker(
        1, lambda frame: [1 if frame > 23 else 2], 27, frames=range(14, FRAME_COUNT)
    )
    original = scene.associate(trackers, recover=False)
    corrected = scene.associate([*trackers, correction], recover=False)
    assert list_masks(corrected, range(24)) == list_masks(original, range(24))
    assert scene.compute_ious(corrected, 1)[24:].min() == 1


@pytest.mark.parametrize("object_ids", [(1,), (1, 2)], ids=["distractor", "other object"])
@pytest.mark.parametrize("last_frame", [23, 29], ids=["after a gap", "on the track"])
def test_backward_track_that_starts_on_the_wrong_animal_changes_no_mask(
    scene, object_ids, last_frame
):
    trackers = [
        scene.simulate_tracker(key, lambda _, key=key: [key], frames=range(frame_count))
        for key, frame_count in zip(object_ids, (last_frame + 1, FRAME_COUNT), strict=False)
    ]
    correction = scene.simulate_tracker(
        1, lambda frame: [1 if frame >= 27 else 2], 27, frames=range(14, FRAME_COUNT)
    )
    original = list_masks(scene.associate(trackers, recover=False))
    corrected = list_masks(scene.associate([*trackers, correction], recover=False))
    assert set(original) <= set(corrected)


def test_prompt_after_a_wrong_swap_restores_the_frames_since_the_crossing(scene):
    trackers = simulate_correct_trackers(scene)
    correction = scene.simulate_tracker(1, lambda _: [1], 26, frames=range(14, FRAME_COUNT))
    corrected = scene.associate([*trackers, correction], swaps=[Swap((1, 2), 17)])
    assert list_masks(corrected) == list_masks(scene.associate(trackers))


def test_collapsed_object_takes_the_tracker_that_a_correction_replaced():
    # From frame 22, tracker 2 is on animal 1, and object 1's first tracker is on animal 2.
    scene = generate_crossing(is_textured=False)
    trackers = [
        scene.simulate_tracker(1, lambda frame: [1 if frame < 22 else 2]),
        scene.simulate_tracker(1, lambda _: [1], 3, frames=range(3, FRAME_COUNT)),
        scene.simulate_tracker(
            2, lambda frame: [1] if frame >= 22 else [], frames=range(1, FRAME_COUNT)
        ),
        scene.simulate_tracker(2, lambda _: [2], frames=[0]),
    ]
    tracks = scene.associate(trackers)
    assert min(scene.compute_ious(tracks, key)[22:].min() for key in (1, 2)) == 1
    assert tracks.confidence[(tracks.object == 2) & (tracks.frame == 22)] < LOW_CONFIDENCE


def test_absence_removes_the_continuous_segment_but_not_the_prompted_one():
    scene = generate_crossing(is_textured=False)
    trackers = [scene.simulate_tracker(1, lambda frame: [1 if frame < 5 else 2])]
    assert scene.associate(trackers, absences=[Absence(1, 20)]).frame.tolist() == list(range(5))
    frames = scene.associate(trackers, absences=[Absence(1, 3)]).frame
    assert np.array_equal(frames, [0, 1, 2, *range(5, FRAME_COUNT)])
