"""Spans parsed from RLE, against pycocotools and OpenCV."""

import cv2
import numpy as np
import pytest
from support.export_runner import build_result

from vosflow.outputs import measurements
from vosflow.structures import box_ops, rle
from vosflow.structures.mask_spans import parse_spans


def generate_masks(seed):
    """Return masks from empty to full. Repetition makes runs need several characters each."""
    random = np.random.default_rng(seed)
    shape = random.integers(1, 12, 2)
    masks = random.random((8, *shape)) < random.choice([0, 0.05, 0.5, 0.95, 1], (8, 1, 1))
    return masks.repeat(random.choice([1, 9, 40]), 1).repeat(random.choice([1, 7]), 2)


@pytest.mark.parametrize("seed", range(30))
def test_regions_match_the_encoded_masks(seed):
    masks = generate_masks(seed)
    spans = parse_spans([rle.encode(mask) for mask in masks], masks.shape[1:])
    assert spans.mask_indices.tolist() == np.flatnonzero(masks.any(axis=(1, 2))).tolist()
    for mask, region in zip(masks[spans.mask_indices], spans.decode_regions(), strict=True):
        assert region.box.tolist() == box_ops.mask_to_box(mask).tolist()
        assert np.array_equal(region.pixels, mask[region.slices])


def test_batch_without_a_pixel_has_no_region():
    for masks in [], [rle.encode(np.zeros((4, 5), bool))]:
        assert parse_spans(masks, (4, 5)).decode_regions() == []


@pytest.mark.parametrize("seed", range(10))
def test_measurements_match_image_moments(seed, monkeypatch):
    monkeypatch.setattr(measurements, "BATCH_CHARACTER_COUNT", 40)
    masks = generate_masks(seed).astype(np.uint8)
    columns = measurements.compute_track_columns(build_result(list(masks)))
    assert columns["area"].tolist() == masks.sum(axis=(1, 2)).tolist()
    for frame in np.flatnonzero(columns["area"]):
        moments = cv2.moments(masks[frame])
        centroid = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        assert [columns[f"centroid_{axis}"][frame] for axis in "xy"] == pytest.approx(
            centroid, abs=0.006
        )
        axis = complex(moments["nu20"] - moments["nu02"], 2 * moments["nu11"])
        direction = np.exp(2j * np.radians(columns["orientation"][frame]))
        assert abs(axis) * direction == pytest.approx(axis, rel=1e-3, abs=1e-8)
