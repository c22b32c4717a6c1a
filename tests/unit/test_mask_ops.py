import numpy as np
import pytest

from vosflow.structures.mask_ops import compute_thickness, subtract_mask


@pytest.mark.parametrize(("height", "expected"), [(3, 3), (40, 20)])
def test_thickness_is_twice_the_area_over_the_perimeter(height, expected):
    mask = np.zeros((480, 640), bool)
    mask[20 : 20 + height, 20:60] = True
    assert compute_thickness(mask) == pytest.approx(expected, abs=0.6)


def test_subtraction_removes_the_border_but_keeps_thin_and_thick_parts():
    pack, legs, rope, border = (np.zeros((480, 640), bool) for _ in range(4))
    pack[100:200, 100:200], border[98:202, 98:202], legs[200:260, 120:180] = True, True, True
    rope[150:152, 202:300] = True
    difference = subtract_mask(border | legs | rope, pack)
    assert difference[legs | rope].all()
    assert not difference[:199, :202].any()
