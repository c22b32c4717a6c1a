"""Swaps with `points`, whose result does not depend on the assignment that they correct."""

from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
from support.crossing_scene import FRAME_COUNT, generate_crossing

from vosflow.association.assignments import NO_ROW, Assignment
from vosflow.association.corrections import apply_corrections
from vosflow.data.prompts import Swap
from vosflow.structures import box_ops, rle

SHAPE = 20, 60


def encode_box(*box):
    return rle.encode(box_ops.box_to_mask(np.array(box), SHAPE))


LEFT, MIDDLE, RIGHT = (encode_box(left, 0, left + 20, 20) for left in (0, 20, 40))
LEFT_POINT, MIDDLE_POINT, RIGHT_POINT = (10, 10), (30, 10), (50, 10)


def apply_swaps(masks, *swaps):
    """Return the masks by object id on the last of three frames that all have `masks`."""
    assignments = [
        {key: Assignment(mask, NO_ROW, 1) for key, mask in masks.items()} for _ in range(3)
    ]
    sequence = SimpleNamespace(video=SimpleNamespace(shape=SHAPE), swaps=swaps, absences=[])
    apply_corrections(assignments, sequence)
    first, _, last = ({key: item.mask for key, item in row.items()} for row in assignments)
    assert first == masks
    return last


@pytest.mark.parametrize("object_ids", list(permutations([1, 2, 3])))
def test_result_is_the_same_for_every_assignment(object_ids):
    masks = dict(zip(object_ids, (LEFT, MIDDLE, RIGHT), strict=True))
    swap = Swap((1, 2), 1, (LEFT_POINT, MIDDLE_POINT))
    assert apply_swaps(masks, swap) == {1: LEFT, 2: MIDDLE, 3: RIGHT}
    second_swap = Swap((2, 3), 1, (RIGHT_POINT, MIDDLE_POINT))
    assert apply_swaps(masks, swap, second_swap) == {1: LEFT, 2: RIGHT, 3: MIDDLE}


@pytest.mark.parametrize("holder", [1, 2])
def test_one_point_moves_a_lone_mask(holder):
    assert apply_swaps({holder: LEFT}, Swap((1, 2), 1, (LEFT_POINT, None))) == {1: LEFT}


@pytest.mark.parametrize("object_ids", [(1, 2), (2, 1)])
def test_point_in_two_nested_masks_is_resolved_by_the_other_point(object_ids):
    inner = encode_box(2, 2, 6, 6)
    masks = dict(zip(object_ids, (inner, LEFT), strict=True))
    assert apply_swaps(masks, Swap((1, 2), 1, ((4, 4), LEFT_POINT))) == {1: inner, 2: LEFT}


@pytest.mark.parametrize("holder", [1, 2])
def test_mask_under_both_points_keeps_its_object(holder):
    assert apply_swaps({holder: LEFT}, Swap((1, 2), 1, ((4, 4), LEFT_POINT))) == {holder: LEFT}


def test_point_in_a_hole_selects_only_the_swapped_objects():
    split = rle.merge_masks([encode_box(0, 0, 5, 20), encode_box(15, 0, 20, 20)], SHAPE)
    swap = Swap((1, 2), 1, (LEFT_POINT, None))
    assert apply_swaps({2: split}, swap) == {1: split}
    assert apply_swaps({3: split}, swap) == {3: split}


@pytest.mark.parametrize("prompt_frame", [None, 20, 26])
def test_prompt_that_repairs_the_same_identities_does_not_invert_the_swap(prompt_frame):
    # The user says that the animals bounced: object 1 is animal 2 after the crossing.
    scene = generate_crossing()
    trackers = [scene.simulate_tracker(key, lambda _, key=key: [key]) for key in (1, 2)]
    if prompt_frame:
        trackers.append(
            scene.simulate_tracker(1, lambda _: [2], prompt_frame, range(14, FRAME_COUNT))
        )
    tracks = scene.associate(trackers, swaps=[Swap((1, 2), 22, ((59, 58), (101, 52)))])
    assert scene.compute_ious(tracks, 1, animal=2)[22:].min() == 1
    assert scene.compute_ious(tracks, 2, animal=1)[22:].min() == 1


def test_backward_correction_ends_at_the_point_of_another_object():
    # On frame 24 the swap confirms the automatic assignment, which the prompt on 27 contradicts.
    scene = generate_crossing()
    trackers = [scene.simulate_tracker(key, lambda _, key=key: [key]) for key in (1, 2)]
    trackers.append(scene.simulate_tracker(1, lambda _: [2], 27, range(14, FRAME_COUNT)))
    tracks = scene.associate(trackers, swaps=[Swap((1, 2), 24, ((107, 54), (53, 60)))])
    assert scene.compute_ious(tracks, 1)[19:25].min() == 1
    assert scene.compute_ious(tracks, 1, animal=2)[27:].min() == 1
