"""Linking, scoring and selection, on cases worked out from the paper's equations."""

from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.crossing_scene import FakeVideo

from vosflow.association.assignments import Assignment
from vosflow.association.candidate_pool import SelectionStatus
from vosflow.association.component_filtering import remove_spurious_components
from vosflow.association.matching import match_masks
from vosflow.association.overlap_resolution import resolve_overlaps
from vosflow.association.pipeline import associate_masks, correct_tracks
from vosflow.association.tracklet_linking import link_tracklets
from vosflow.association.tracklet_scoring import score_tracklets
from vosflow.config.merging import load_settings
from vosflow.config.tracks import TrackletSettings, TrackSettings
from vosflow.data.prompts import Absence, Swap
from vosflow.structures import box_ops, rle
from vosflow.structures.detection import Detection, detections_to_table
from vosflow.structures.schemas import (
    Detections,
    Embeddings,
    FrameStatistics,
    OpticalFlow,
    Tracklets,
    Tracks,
)

SHAPE = 40, 80
FRAME_COUNT = 12
DEFAULT = TrackSettings()
PAPER = load_settings({"preset": "paper"}).tracks
GIVEN, CHOSEN, SHORT, LOW_SCORE, DISSIMILAR, OUTSCORED, TAKEN = SelectionStatus
seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def make_block(left, width=10):
    return box_ops.box_to_mask(np.array([left, 10, left + width, 20]), SHAPE)


def make_flow(frame_count, pixels, shot_ids=None):
    field = np.full((10, 20, 2), (pixels / 4, 0), np.float32)
    motion = FrameStatistics(np.zeros(frame_count), shot_ids or np.zeros(frame_count))
    return OpticalFlow(motion, [-field] * (frame_count - 1), [field] * (frame_count - 1))


def make_tracklet(object_id, frames, left, embedding=0, score=1.0, prompted=False, width=10):
    detections = [Detection.from_mask(make_block(left, width), score, 1)]
    tables = [
        detections_to_table(detections, object_id, frame, prompted and frame == frames[0])
        for frame in frames
    ]
    return Detections.concatenate(tables), embedding


def concatenate_tracklets(tracklets):
    """Return the masks, each row's tracklet index, and each row's embedding."""
    indices = np.repeat(range(len(tracklets)), [len(table) for table, _ in tracklets])
    embeddings = np.array([[embedding] for _, embedding in tracklets], float)[indices]
    return Detections.concatenate(table for table, _ in tracklets), indices, embeddings


def associate_tracklets(tracklets, track_settings, shot_ids=None):
    masks, indices, embeddings = concatenate_tracklets(tracklets)
    video = FakeVideo([np.zeros((*SHAPE, 3), np.uint8)] * FRAME_COUNT)
    sequence = SimpleNamespace(video=video, swaps=[], absences=[])
    flow = make_flow(FRAME_COUNT, 0, shot_ids)
    return associate_masks(
        sequence, masks, Tracklets(indices), Embeddings(embeddings), flow, track_settings
    )


def list_verdicts(tracklets, track_settings=PAPER, shot_ids=None):
    """Return the set of verdicts of each tracklet."""
    _, selection = associate_tracklets(tracklets, track_settings, shot_ids)
    return [set(selection.verdict[selection.tracklet == index]) for index in range(len(tracklets))]


def test_scores_of_two_objects():
    # Object 1's embeddings are 0, 2 and 8; object 2's are 10 and 5.
    tracklets = [
        make_tracklet(object_id, [0], 0, embedding, prompted=embedding in (0, 10))
        for object_id, embedding in [(1, 0), (1, 2), (1, 8), (2, 10), (2, 5)]
    ]
    scores = score_tracklets(*concatenate_tracklets(tracklets), PAPER)
    source = range(5), [0, 0, 0, 1, 1]
    assert scores.similarity[source] == pytest.approx([1, 0.75, 0, 1, 0])
    assert scores.interaction[source] == pytest.approx([1, 1, 2 / 5, 1, 5 / 8])
    assert scores.final[source] == pytest.approx([1, 0.8, 0.08, 1, 0.125])
    assert scores.contrast[source] == pytest.approx([1, 0.6, -0.6, 1, 0], abs=1e-4)


def test_single_tracklet_of_a_single_object_scores_one():
    tracklets = [make_tracklet(4, [0], 0, 1, prompted=True)]
    scores = score_tracklets(*concatenate_tracklets(tracklets), PAPER)
    assert np.ravel(scores).tolist() == pytest.approx([1, 1, 1, 0, 0])


def test_scores_do_not_depend_on_the_embedding_scale():
    tracklets = [make_tracklet(key, [0, 1, 2], 0, prompted=True) for key in (1, 2)]
    masks, indices, _ = concatenate_tracklets(tracklets)
    embeddings = np.random.default_rng(0).normal(size=(len(masks), 8))
    unit, scaled = (score_tracklets(masks, indices, s * embeddings, DEFAULT) for s in (1, 300))
    assert np.allclose(unit, scaled)


def test_greedy_selection_follows_the_paper():
    assert list_verdicts([
        make_tracklet(1, [0], 0, 0, prompted=True),
        make_tracklet(1, [1, 2], 0, 0),
        make_tracklet(1, [3, 4, 5], 0, 1),
        make_tracklet(1, [5, 6, 7], 20, 2),
        make_tracklet(1, [8, 9, 10], 41, 3),
        make_tracklet(2, range(9), 40, 20, prompted=True),
    ]) == [{GIVEN}, {SHORT}, {CHOSEN}, {OUTSCORED}, {TAKEN, OUTSCORED}, {GIVEN, CHOSEN}]  # fmt: skip


def test_interaction_score_can_outweigh_similarity():
    tracklets = [
        make_tracklet(1, [0], 0, 0, prompted=True),
        make_tracklet(1, [1, 2, 3], 0, 4),
        make_tracklet(1, [1, 2, 3], 20, -4.5),
        make_tracklet(2, [0], 60, 5, prompted=True),
        make_tracklet(2, [5, 6, 7], 60, 10),
    ]
    assert list_verdicts(tracklets)[1:3] == [{OUTSCORED}, {CHOSEN}]
    assert list_verdicts(tracklets, PAPER.model_copy(update={"similarity_weight": 1}))[1] == {
        CHOSEN
    }


def test_distractor_after_a_cut_is_rejected_and_the_object_is_found_again():
    tracklets = [
        make_tracklet(1, [0, 1, 2], 0, 0, prompted=True),
        make_tracklet(1, [3, 4, 5], 0, 1),
        make_tracklet(1, [6, 7, 8], 0, 0.3),
    ]
    shot_ids = [0] * 3 + [1] * 3 + [2] * 6
    assert list_verdicts(tracklets, DEFAULT, shot_ids)[1:] == [{DISSIMILAR}, {CHOSEN}]
    assert list_verdicts(tracklets, PAPER, shot_ids)[1:] == [{CHOSEN}] * 2


@pytest.mark.parametrize(("judge_disputes", "expected"), [(True, [2, 1]), (False, [1, 2])])
def test_appearance_undoes_a_swap_across_a_cut(judge_disputes, expected):
    tracklets = [
        make_tracklet(1, [0, 1], 0, 0, prompted=True),
        make_tracklet(2, [0, 1], 40, 0.5, prompted=True),
        make_tracklet(1, [2], 20, 0.45),
        make_tracklet(2, [2], 60, 0.05),
    ]
    track_settings = TrackSettings(judge_disputes=judge_disputes)
    _, selection = associate_tracklets(tracklets, track_settings, [0, 0] + [1] * 10)
    assert selection.assigned[-2:].tolist() == expected


@pytest.mark.parametrize("assignment", ["joint", "greedy"])
@pytest.mark.parametrize(
    ("outer_width", "inner_score", "own_part", "expected_count"),
    [(34, 1, 0.05, 2), (32, 1, 0.05, 1), (34, 1, None, 1), (34, 0.75, 0.05, 1)],
)
def test_nested_masks_need_an_exclusive_part_and_similar_confidence(
    outer_width, inner_score, own_part, expected_count, assignment
):
    tracklets = [
        make_tracklet(1, [0], 0, prompted=True),
        make_tracklet(1, [1], 30, score=inner_score, width=30),
        make_tracklet(2, [0], 70, prompted=True),
        make_tracklet(2, [1], 30, width=outer_width),
    ]
    track_settings = TrackSettings(own_part=own_part, assignment=assignment)
    tracks, _ = associate_tracklets(tracklets, track_settings)
    assert np.count_nonzero(tracks.frame == 1) == expected_count


@pytest.mark.parametrize(
    "overrides", [{"assignment": "joint"}, {"assignment": "greedy"}, {"best_only": True}]
)
def test_conflicts_are_trimmed_and_low_scores_rejected(overrides):
    tracklets = [
        make_tracklet(1, [0, 1], 0, prompted=True),
        make_tracklet(1, [1, 2], 30, score=0.6),
        make_tracklet(1, [3], 0, score=0.4),
    ]
    verdicts = list_verdicts(tracklets, TrackSettings(**overrides))
    assert verdicts[1:] == [{OUTSCORED, CHOSEN}, {LOW_SCORE}]


@seeded
@given(
    st.lists(
        st.tuples(st.integers(1, 3), st.integers(0, 6), st.integers(0, 30), st.floats(0, 1)),
        max_size=14,
    ),
    st.sampled_from([DEFAULT, PAPER.model_copy(update={"min_length": 1})]),
)
def test_final_masks_are_disjoint_and_prompts_exact(candidates, track_settings):
    prompts = [
        make_tracklet(object_id, [frame], left, object_id, prompted=True)
        for object_id, frame, left in [(1, 0, 10), (2, 1, 20), (3, 2, 30), (1, 5, 20), (2, 5, 0)]
    ]
    others = [
        make_tracklet(object_id, [frame], left, left / 100, score)
        for object_id, frame, left, score in candidates
    ]
    tracks, _ = associate_tracklets(prompts + others, track_settings)
    assert len(set(zip(tracks.object, tracks.frame, strict=True))) == len(tracks)
    for frame in set(tracks.frame):
        masks = [rle.decode(mask, SHAPE) for mask in tracks.mask[tracks.frame == frame]]
        assert np.sum(masks, axis=0).max() == 1
    for prompt, _ in prompts:
        is_prompt = (tracks.object == prompt.object) & (tracks.frame == prompt.frame)
        assert list(tracks.mask[is_prompt]) == list(prompt.mask)


@seeded
@given(st.lists(st.floats(0, 1), min_size=9, max_size=9))
def test_matching_is_optimal_among_allowed_pairs(values):
    ious = np.reshape(values, (3, 3))
    allowed = ious * (ious >= 0.05)
    pairs = match_masks(ious, 0.05)
    assert all(ious[pair] >= 0.05 for pair in pairs)
    best = max(allowed[range(3), order].sum() for order in permutations(range(3)))
    assert sum(ious[pair] for pair in pairs) == pytest.approx(best)


def test_tracklets_follow_flow_and_end_at_cuts():
    positions = [(0, 0), (0, 40), (1, 52), (1, 12), (1, 0), (2, 24)]
    masks = Detections.concatenate(
        make_tracklet(1, [frame], left, prompted=index == 0)[0]
        for index, (frame, left) in enumerate(positions)
    )
    for shot_ids, last_tracklet in ([0, 0, 0], 0), ([0, 0, 1], 3):
        tracklets = link_tracklets(masks, make_flow(3, 12, shot_ids), SHAPE, TrackletSettings())
        assert tracklets.tracklet.tolist() == [0, 1, 1, 0, 2, last_tracklet]


@pytest.mark.parametrize(
    ("end_at_contact", "expected"), [(True, [0, 1, 2, 2, 3, 4]), (False, [0, 0, 0, 0, 0, 1])]
)
def test_tracklets_end_at_contact_and_at_area_jumps(end_at_contact, expected):
    tables = [
        make_tracklet(1, range(4), 0, prompted=True)[0],
        make_tracklet(1, [4], 0, width=20)[0],
        make_tracklet(2, [1], 5, prompted=True)[0],
    ]
    link_settings = TrackletSettings(end_at_contact=end_at_contact)
    tracklets = link_tracklets(
        Detections.concatenate(tables), make_flow(5, 0), SHAPE, link_settings
    )
    assert tracklets.tracklet.tolist() == expected


@pytest.mark.parametrize(("track_settings", "areas"), [(DEFAULT, [250, 100]), (PAPER, [300, 50])])
def test_shared_pixels_go_to_the_smaller_or_the_more_confident_mask(track_settings, areas):
    assigned = {
        1: Assignment(rle.encode(make_block(0, 30)), 0, 1),
        2: Assignment(rle.encode(make_block(25)), 1, 0.7),
    }
    resolved = resolve_overlaps(assigned, SHAPE, track_settings)
    assert [rle.compute_area(item.mask, SHAPE) for item in resolved.values()] == areas


def filter_components(masks):
    assignments = [
        {1: Assignment(rle.encode(mask), frame, 1, is_prompt=frame == 0)}
        for frame, mask in enumerate(masks)
    ]
    remove_spurious_components(assignments, SHAPE)
    return [rle.decode(assigned[1].mask, SHAPE) for assigned in assignments]


def test_object_that_nears_the_camera_keeps_its_components():
    near, divided = make_block(20, 30), make_block(10, 20) | make_block(32, 14)
    masks = [make_block(30)] * 3 + [near, divided, near]
    assert np.array_equal(filter_components(masks), masks)


def test_spurious_component_is_removed_but_an_occluded_object_keeps_its_components():
    divided = make_block(30, 8) | make_block(39, 2)
    masks = [make_block(30), make_block(0) | make_block(31), divided, make_block(30)]
    assert np.array_equal(filter_components(masks), [masks[0], make_block(31), *masks[2:]])


def test_corrections_apply_to_finished_tracks():
    left, right = (rle.encode(make_block(position)) for position in (0, 40))
    tracks = Tracks([1, 2] * 3, [0, 0, 1, 1, 2, 2], [0.9, 0.3] * 3, [left, right] * 3)
    sequence = SimpleNamespace(
        video=FakeVideo([np.zeros(SHAPE)] * 3),
        prompts=[SimpleNamespace(object=key, frame=0) for key in (1, 2)],
        swaps=[Swap((1, 2), 1)],
        absences=[Absence(2, 2)],
    )
    corrected = correct_tracks(sequence, tracks)
    assert corrected.object.tolist() == [1, 2, 1, 1]
    assert corrected.mask.tolist() == [left, right, right, right]
    assert corrected.status[-1] == "low confidence"
