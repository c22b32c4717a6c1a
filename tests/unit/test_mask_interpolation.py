"""Masks between two known frames."""

from collections import namedtuple

import numpy as np
import pytest
from support.synthetic_data import generate_texture

from vosflow.evaluation.metrics import compute_region_similarity
from vosflow.propagation.mask_interpolation import interpolate_mask

SHAPE = 240, 320
BACKGROUND = generate_texture(0, SHAPE, (0.2, 0.6, 0.2))
FOREGROUND = generate_texture(1, SHAPE, (1, 0.4, 0.4))
MaskedImage = namedtuple("MaskedImage", "image mask")


def interpolate_midpoint(first, last, midpoint_image, step_count):
    images = {0: first.image, step_count: last.image, step_count // 2: midpoint_image}
    return interpolate_mask(range(step_count + 1), first.mask, last.mask, images.get)


def draw_square(left, top, size=40, background=BACKGROUND):
    mask = np.zeros(SHAPE, bool)
    mask[max(top, 0) : top + size, max(left, 0) : left + size] = True
    foreground = np.roll(FOREGROUND, (top, left), (0, 1))
    return MaskedImage(np.where(mask[..., None], foreground, background), mask)


@pytest.mark.parametrize("seed", range(8))
def test_object_is_found_off_the_linear_path(seed):
    rng = np.random.default_rng(seed)
    start, velocity, offset = (
        rng.integers(70, 130, 2),
        rng.integers(-15, 16, 2),
        rng.choice([-4, 4], 2),
    )
    first, last = draw_square(*start), draw_square(*start + 3 * velocity)
    expected = draw_square(*start + velocity + offset)
    midpoint = interpolate_midpoint(first, last, expected.image, 3)
    assert min(compute_region_similarity(midpoint.mask, expected.mask), midpoint.iou) > 0.8


def test_limb_missing_at_one_end_lowers_the_agreement():
    body = draw_square(100, 40, 100)
    with_limb = body._replace(mask=body.mask.copy())
    with_limb.mask[140:220, 140:146] = True
    consistent, inconsistent = (
        interpolate_midpoint(with_limb, last, body.image, 2) for last in (with_limb, body)
    )
    assert min(consistent.agreement, inconsistent.iou) > 0.95
    assert inconsistent.agreement < 0.85


def test_object_may_cross_the_frame_edge():
    expected = draw_square(-8, 100)
    midpoint = interpolate_midpoint(draw_square(-2, 100), draw_square(-14, 100), expected.image, 2)
    assert compute_region_similarity(midpoint.mask, expected.mask) > 0.85


def test_interpolation_iou_is_low_on_uniform_background():
    background = np.full_like(BACKGROUND, 230)
    first, last, displaced = (
        draw_square(*position, 12, background) for position in ((60, 180), (240, 180), (150, 20))
    )
    assert interpolate_midpoint(first, last, displaced.image, 2).iou < 0.2


@pytest.mark.parametrize("seed", range(40))
def test_any_frame_size_and_masks_give_a_valid_result(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([16, 33, 90, 1500], 2))
    image = rng.integers(0, 255, (*shape, 3), np.uint8)

    def generate_endpoint():
        mask, corner = np.zeros(shape, bool), rng.integers(shape)
        sizes = [rng.choice([1, 9, length]) for length in shape]
        mask[tuple(map(slice, corner, corner + sizes))] = True
        return MaskedImage(image, mask)

    step_count = int(rng.integers(2, 26))
    mask, *measures = interpolate_midpoint(
        generate_endpoint(), generate_endpoint(), image, step_count
    )
    assert (mask.shape, mask.dtype) == (shape, bool)
    assert 0 <= min(measures) <= max(measures) <= 1
