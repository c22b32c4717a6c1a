"""Which cells the segmenter computes, and how the detector separates a distractor."""

import numpy as np
import pytest

from vosflow.backends.detections.distractor_suppression import find_distractor
from vosflow.backends.masks.cropping import (
    compute_crop,
    exceeds_active_region,
    select_boundary_blocks,
)
from vosflow.config.masks import Sam2SegmenterSettings
from vosflow.models.sam2.token_merging import SparseTokenLayout
from vosflow.structures import box_ops

OBJECT_BOX, PREDICTED_BOX = (20, 20, 50, 70), np.array([22, 20, 52, 70])


def draw_boxes(*boxes, shape=(96, 160)):
    return np.any([box_ops.box_to_mask(np.array(box), shape) for box in boxes], axis=0)


@pytest.mark.parametrize("seed", range(20))
def test_layout_keeps_active_cells_and_counts_each_cell_once(seed):
    rng = np.random.default_rng(seed)
    active = rng.random(rng.integers(1, 18, 2)) < rng.random()
    layout = SparseTokenLayout(active)
    selection, cell_indices = layout.select_computed(), np.arange(active.size).reshape(active.shape)
    pixels = np.arange(64 * active.size).reshape(8 * len(active), -1)
    restored = selection.scatter_logits(selection.gather_logits(pixels)[None])[0]
    is_active = active.repeat(8, 0).repeat(8, 1)
    assert np.array_equal(restored[is_active], pixels[is_active])

    computed = cell_indices[layout.rows, layout.columns]
    sources = computed[layout.token_sources[::2, ::2] // 4]
    assert np.array_equal(
        np.array(np.unravel_index(sources, active.shape)) // 2, np.indices(active.shape) // 2
    )
    assert not active.ravel()[sources[~active]].any()
    assert layout.weights.tolist() == [(sources == cell).sum() for cell in computed]

    members, log_weights, window_indices, slot_indices = layout.partition_windows(7)
    assert members[window_indices, slot_indices].tolist() == list(range(len(layout)))
    assert np.exp(log_weights).sum() == pytest.approx(49 * len(members))


def test_only_boundary_cells_are_active():
    mask = draw_boxes((48, 48, 208, 208), shape=(256, 256))
    ring = draw_boxes((1, 1, 7, 7), shape=(8, 8)) & ~draw_boxes((2, 2, 6, 6), shape=(8, 8))
    assert np.array_equal(
        select_boundary_blocks(mask, np.array([0, 0, 256, 256]), (256, 256), 4), ring
    )


def test_prediction_contradicts_the_prior_only_outside_the_active_region():
    prior, active = draw_boxes((20, 20, 60, 60)), draw_boxes((10, 10, 70, 70))
    assert not exceeds_active_region(draw_boxes((15, 15, 65, 65)), prior, active)
    assert exceeds_active_region(prior | draw_boxes((60, 30, 70, 45)), prior, active)
    assert exceeds_active_region(prior | draw_boxes((100, 30, 120, 50)), prior, active)


def test_thin_objects_are_enlarged_more():
    box, settings = np.array([200, 200, 240, 240]), Sam2SegmenterSettings()
    thin, thick = (compute_crop(box, (480, 854), width, True, settings)[1] for width in (2, 20))
    assert np.prod(thin) > 1.5 * np.prod(thick)


@pytest.mark.parametrize("neck", [(), ((50, 40, 70, 42),)])
def test_adjacent_distractor_is_removed(neck):
    mask = draw_boxes(OBJECT_BOX, (70, 20, 100, 70), *neck)
    remaining = mask & ~find_distractor(mask, PREDICTED_BOX, 1500)
    assert remaining[draw_boxes(OBJECT_BOX)].all()
    assert not remaining[:, 62:].any()


def test_growing_or_disoccluded_object_has_no_distractor():
    assert find_distractor(draw_boxes((10, 10, 70, 80)), PREDICTED_BOX, 1500) is None
    assert find_distractor(draw_boxes(OBJECT_BOX, (70, 20, 100, 70)), PREDICTED_BOX, 3000) is None
    assert find_distractor(draw_boxes((70, 10, 120, 70)), PREDICTED_BOX, 1500) is None
