"""Outlines, brush strokes and random access to frames."""

import numpy as np
import pytest
from support.synthetic_data import generate_scene, write_video_file

from vosflow.annotator.mask_geometry import rasterize_stroke, trace_outline
from vosflow.data.frame_source import FrameSource
from vosflow.data.video_reader import open_video


def fill_outline(outline, shape):
    """Fill an axis-aligned SVG path by the even-odd rule."""
    mask = np.zeros(shape, bool)
    for polygon in outline.replace("M", "").split("Z")[:-1]:
        corners = np.array(polygon.split(), int).reshape(-1, 2)
        for (x, y), (next_x, next_y) in zip(corners, np.roll(corners, -1, axis=0), strict=True):
            assert x == next_x or y == next_y
            mask[min(y, next_y) : max(y, next_y), x:] ^= True
    return mask


@pytest.mark.parametrize("seed", range(10))
def test_outline_encloses_exactly_the_mask(seed):
    mask = np.random.default_rng(seed).random((9, 13)) < 0.1 + seed / 11
    assert np.array_equal(fill_outline(trace_outline(mask), mask.shape), mask)


def test_stroke_covers_pixels_within_radius():
    stroke = rasterize_stroke([(10, 10), (30, 10), (30, 99)], 2, (20, 40))
    assert np.flatnonzero(stroke[:, 20]).tolist() == [8, 9, 10, 11]
    assert np.flatnonzero(stroke[19]).tolist() == [28, 29, 30, 31]
    assert np.argwhere(rasterize_stroke([(5.4, 7.6)], 0.01, (20, 40))).tolist() == [[7, 5]]


def test_random_access_matches_sequential_decoding(tmp_path):
    images = [generate_scene(frame)[0] for frame in range(40)]
    video = open_video(write_video_file(tmp_path / "clip.mp4", images))
    expected = list(video.read(range(len(video))))
    source = FrameSource(video, 5 * images[0].nbytes)
    random_frames = np.random.default_rng(0).integers(40, size=20).tolist()
    for frame in [0, 1, 2, 39, 38, 37, 30, *random_frames]:
        assert np.array_equal(source.read_frame(frame), expected[frame])
