"""Crops and refinement, with a fake network."""

import numpy as np
import pytest
from support.annotator_fakes import (
    BLUE,
    DOT,
    HEIGHT,
    RED,
    SHADOW,
    WIDTH,
    FakeColorPredictor,
    get_center,
    get_mask,
    render_frame,
)

from vosflow.backends.prompts.interactive import Hypotheses
from vosflow.data.prompts import Prompt
from vosflow.structures import rle


class ConstantPredictor(FakeColorPredictor):
    """Ignores the clicks, and returns everything or nothing."""

    def __init__(self, logit):
        super().__init__()
        self.logit = logit

    def _decode(self, embedding, clicks, prior_logits):
        return Hypotheses(np.full((2, 8, 8), self.logit, np.float32), np.ones(2))


def predict_mask(predictor, image, prior=None, **clicks):
    prompt = Prompt(object=1, frame=0, mask=None if prior is None else rle.encode(prior), **clicks)
    return predictor.predict_mask(predictor.encode(image), prompt)


@pytest.mark.parametrize(
    "clicks",
    [
        {"box": (2001, 1001, 2007, 1007)},
        {"points": [(2004, 1004)]},
        {"points": [(2004, 1004)], "crop": (1950, 970, 2050, 1030)},
    ],
)
def test_tiny_object_is_exact_only_on_a_crop(clicks):
    image = np.zeros((2160, 3840, 3), np.uint8)
    image[1001:1007, 2001:2007] = 255
    predictor = FakeColorPredictor()
    mask = predict_mask(predictor, image, **clicks)
    # A whole-frame input blurs the object away, so an unzoomed click selects the background.
    is_findable = "box" in clicks or "crop" in clicks
    assert np.array_equal(mask, image.any(axis=2)) == is_findable


def test_speck_is_dropped_unless_it_is_clicked():
    image, speck = render_frame(0), get_mask((5, 110, 7, 112))
    image[speck] = image[get_mask(BLUE)][0]
    mask = predict_mask(FakeColorPredictor(), image, points=[get_center(BLUE)])
    assert np.array_equal(mask, get_mask(BLUE))
    mask = predict_mask(FakeColorPredictor(), image, points=[get_center(BLUE), (6, 111)])
    assert np.array_equal(mask, get_mask(BLUE) | speck)


def test_further_clicks_on_small_object_reuse_crop_embedding():
    predictor = FakeColorPredictor()
    features = predictor.encode(render_frame(0))
    for points in [get_center(DOT)], [get_center(DOT), (22, 92)]:
        mask = predictor.predict_mask(features, Prompt(object=1, frame=0, points=points))
        assert np.array_equal(mask, get_mask(DOT))
    assert predictor.encoded_sizes == [predictor.input_size, predictor.parameters.crop_input_size]


def test_further_click_on_a_mask_decodes_only_its_own_step(monkeypatch):
    predictor, decode_calls = FakeColorPredictor(), []
    features, decode = predictor.encode(render_frame(0)), predictor._decode
    monkeypatch.setattr(predictor, "_decode", lambda *args: decode_calls.append(1) or decode(*args))
    prior = rle.encode(get_mask(RED) | get_mask(SHADOW))
    for points in [], [get_center(BLUE)]:
        prompt = Prompt(object=1, frame=0, mask=prior, points=points, exclude=[get_center(SHADOW)])
        mask = predictor.predict_mask(features, prompt)
    assert np.array_equal(mask, get_mask(RED) | get_mask(BLUE))
    assert len(decode_calls) == 2


def test_refinement_changes_only_clicked_regions():
    gap, other_gap = get_mask((10, 20, 20, 28)), get_mask((10, 42, 20, 50))
    unclicked_spill = get_mask((20, 5, 35, 20))
    expected = get_mask(RED) & ~other_gap | unclicked_spill
    prior = expected & ~gap | get_mask(SHADOW) | get_mask((70, 5, 72, 7))
    clicks = {"points": [(12, 22), get_center(RED)], "exclude": [get_center(SHADOW)]}
    mask = predict_mask(FakeColorPredictor(), render_frame(0), prior, **clicks)
    assert np.array_equal(mask, expected)


@pytest.mark.parametrize("logit", [-1, 1])
def test_refinement_obeys_clicks_that_network_ignores(logit):
    clicks = {"points": [get_center(DOT)], "exclude": [get_center(BLUE)]}
    mask = predict_mask(ConstantPredictor(logit), render_frame(0), get_mask(BLUE), **clicks)
    assert (mask[94, 24], mask[80, 110]) == (True, False)


def test_points_on_far_frame_edges_are_accepted():
    clicks = {"points": [(WIDTH, HEIGHT)], "exclude": [(0, HEIGHT)]}
    assert predict_mask(FakeColorPredictor(), render_frame(0), get_mask(BLUE), **clicks)[-1, -1]
