"""Masks, however they were saved, decode to the objects that were drawn."""

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support.synthetic_data import SHAPE, generate_scene, generate_texture, save_image

from vosflow.data.mask_decoding import decode_mask
from vosflow.data.mask_reader import read_mask
from vosflow.errors import VosflowError
from vosflow.structures.palette import PALETTE

IMAGE, LABELS = generate_scene(0)
DISC = np.uint8(LABELS == 1)
SOFT = cv2.GaussianBlur(DISC * 255, (0, 0), 2)
COLORS = np.uint8([[0, 0, 0], [255, 0, 0], [0, 255, 0]])[LABELS]
NOISE = np.random.default_rng(0).integers(0, 20, SHAPE)
GRAY_RAMP = np.repeat(np.arange(256, dtype=np.uint8), 3)


def quantize(pixels):
    return Image.fromarray(pixels).quantize()


def create_indexed(indices, palette):
    image = Image.fromarray(indices)
    image.putpalette(bytes(palette))
    return image


def create_grid(labels, size, pitch, dtype=np.uint16):
    grid = np.zeros((120, 160), dtype)
    for index, label in enumerate(labels):
        top, left = index // 20 * pitch, index % 20 * pitch
        grid[top : top + size, left : left + size] = label
    return grid


def draw_antialiased(discs, background=(0, 0, 0)):
    supersampled = np.full((480, 640, 3), background, np.uint8)
    for x, y, radius, color in discs:
        cv2.circle(supersampled, (4 * x, 4 * y), round(4 * radius), color, cv2.FILLED)
    return cv2.resize(supersampled, (160, 120), interpolation=cv2.INTER_AREA)


# By file name: the stored pixels, the expected ids, and how many pixels may differ.
ENCODINGS = {
    "gray ids.png": (LABELS * 3, LABELS * 3, 0),
    "16-bit ids.png": (np.uint16(LABELS), LABELS, 0),
    "mots.png": (np.uint16([0, 1001, 1002])[LABELS], LABELS, 0),
    "mots with ignore region.png": (np.uint16([0, 2001, 10000])[LABELS], DISC, 0),
    "sparse.tif": (np.uint16([0, 600, 1])[LABELS], np.uint8([0, 2, 1])[LABELS], 0),
    "32-bit.tif": (np.int32([0, 70_000, 70_001])[LABELS], LABELS, 0),
    "ignore label.tif": (np.int32([0, 1, -1])[LABELS], DISC, 0),
    "float labels.tif": (np.float32(LABELS), LABELS, 0),
    "probability.tif": (np.float32(SOFT) / 255, DISC, 12),
    "logits.tif": (np.float32(DISC) * 9.5 - 8.25, DISC, 0),
    "0-255.png": (DISC * 255, DISC, 0),
    "0-65535.tif": (np.uint16(DISC) * 65535, DISC, 0),
    "one bit.bmp": (DISC > 0, DISC, 0),
    "one bit.tif": (DISC > 0, DISC, 0),
    "white on black.png": (np.dstack([DISC * 255] * 3), DISC, 0),
    "gray levels.png": (np.uint8([0, 128, 255])[LABELS], LABELS, 0),
    "gray ids with void.png": (np.uint8([0, 1, 255])[LABELS], DISC, 0),
    "indexed.png": (
        create_indexed(np.uint8([0, 7, 40])[LABELS], PALETTE),
        np.uint8([0, 7, 40])[LABELS],
        0,
    ),
    "indexed with void.png": (create_indexed(np.uint8([0, 7, 255])[LABELS], PALETTE), 7 * DISC, 0),
    "inverted lut.png": (create_indexed(DISC * 255, GRAY_RAMP[::-1]), DISC, 0),
    "inverted lut.tif": (create_indexed(DISC * 255, GRAY_RAMP[::-1]), DISC, 0),
    "inverted lut.bmp": (create_indexed(DISC * 255, GRAY_RAMP[::-1]), DISC, 0),
    "inverted lut labels.png": (create_indexed(LABELS, GRAY_RAMP[::-1]), LABELS, 0),
    "davis colors.png": (PALETTE[LABELS * 3], LABELS * 3, 0),
    "opaque colors.png": (np.dstack([COLORS, np.full(SHAPE, 255, np.uint8)]), LABELS, 0),
    "colors on white.png": (np.where(LABELS[..., None], COLORS, 255), LABELS, 0),
    "colors.tif": (COLORS, LABELS, 0),
    "painted layer.png": (np.dstack([COLORS, np.uint8(LABELS > 0) * 255]), LABELS, 0),
    "black paint.png": (np.dstack([0 * COLORS, DISC * 255]), DISC, 0),
    "cutout.png": (np.dstack([IMAGE, DISC * 255]), DISC, 0),
    "feathered cutout.png": (np.dstack([IMAGE, SOFT]), DISC, 12),
    "soft.png": (SOFT, DISC, 12),
    "soft 16-bit.png": (cv2.GaussianBlur(np.uint16(DISC) * 65535, (0, 0), 2), DISC, 12),
    "noisy probability.png": (np.uint8(SOFT * 0.85 + NOISE), DISC, 20),
    "soft dim.png": (SOFT // 3, DISC, 20),
    "very soft.png": (cv2.GaussianBlur(DISC * 255, (0, 0), 5), DISC, 110),
    "soft colors.png": (cv2.GaussianBlur(COLORS, (0, 0), 1.5), LABELS, 30),
    "soft gray levels.png": (
        cv2.GaussianBlur(np.uint8([0, 240, 100])[LABELS], (0, 0), 1),
        LABELS,
        130,
    ),
    "lossy.jpg": (DISC * 255, DISC, 2),
    "lossy.webp": (DISC * 255, DISC, 2),
    "lossy colors.jpg": (COLORS, LABELS, 40),
    "lossy colors.webp": (COLORS, LABELS, 60),
    "optimized.png": (quantize(DISC * 255), DISC, 0),
    "optimized soft.png": (quantize(SOFT), DISC, 12),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_mask_encodings(tmp_path, name):
    pixels, expected, tolerance = ENCODINGS[name]
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(tmp_path / name)
    labels = read_mask(tmp_path / name)
    assert set(np.unique(labels)) == set(np.unique(expected))
    assert (labels != expected).sum() <= tolerance


@pytest.mark.parametrize("pixels", [DISC * 255, np.uint16(DISC), DISC > 0])
def test_white_is_zero_changes_only_the_display(tmp_path, pixels):
    tifffile.imwrite(tmp_path / "mask.tif", pixels, photometric="miniswhite")
    assert np.array_equal(read_mask(tmp_path / "mask.tif"), DISC)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(("size", "pitch"), [(6, 8), (2, 8), (1, 8), (2, 2), (6, 6)])
def test_many_labels_stay_separate(tmp_path, dtype, size, pitch):
    grid = create_grid(range(1, 151), size, pitch, dtype)
    tifffile.imwrite(tmp_path / "cells.tif", grid, compression="lzw")
    assert np.array_equal(read_mask(tmp_path / "cells.tif"), grid)


def test_too_many_labels_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "cells.tif", create_grid(range(1, 301), 6, 8))
    with pytest.raises(VosflowError, match="300 objects are over the limit of 254"):
        read_mask(tmp_path / "cells.tif")


@pytest.mark.parametrize("background", [(0, 0, 0), (255, 255, 255)])
@pytest.mark.parametrize("x", [46, 130])
@pytest.mark.parametrize("radius", [2, 3, 4, 5])
def test_small_antialiased_object_is_kept(tmp_path, radius, x, background):
    pixels = draw_antialiased([(30, 40, 14, (255, 0, 0)), (x, 40, radius, (0, 255, 0))], background)
    areas = np.bincount(read_mask(save_image(tmp_path / "mask.png", pixels)).ravel())
    assert areas[1:].tolist() == [
        pytest.approx(616, abs=20),
        pytest.approx(np.pi * radius**2, abs=7),
    ]


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_thin_object_is_kept(tmp_path, suffix):
    pixels = draw_antialiased([(30, 40, 14, (255, 0, 0))])
    cv2.line(pixels, (90, 20), (140, 100), (0, 255, 0), 1, cv2.LINE_AA)
    labels = read_mask(save_image(tmp_path / f"mask.{suffix}", pixels, quality=95, subsampling=0))
    assert set(np.unique(labels[:, :60])) == {0, 1}
    assert set(np.unique(labels[:, 60:])) == {0, 2}


@pytest.mark.parametrize("seeds", [(0, 1, 2), (0, 0, 0)])
def test_photograph_is_refused(tmp_path, seeds):
    photograph = np.dstack([generate_texture(seed)[..., 0] for seed in seeds])
    with pytest.raises(VosflowError, match=r"photo\.png: looks like a photograph"):
        read_mask(save_image(tmp_path / "photo.png", photograph))


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    labels=st.lists(
        st.integers(1, 60_000).filter(lambda n: n not in (255, 10_000)),
        min_size=2,
        max_size=254,
        unique=True,
    ),
    size=st.integers(2, 6),
    gap=st.integers(0, 2),
    dtype=st.sampled_from([np.uint16, np.int32, np.int64, np.float32]),
)
def test_distinct_labels_decode_unchanged(labels, size, gap, dtype):
    grid = create_grid(labels, size, size + gap, dtype)
    mask = decode_mask(grid)
    assert mask.kind == "label"
    assert np.array_equal(mask.values, grid)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    colors=st.lists(
        st.tuples(*[st.sampled_from([0, 128, 255])] * 3).filter(lambda color: len(set(color)) > 1),
        min_size=1,
        max_size=4,
        unique=True,
    ),
    radii=st.lists(st.floats(2.5, 12), min_size=4, max_size=4),
)
def test_antialiased_discs_decode_to_one_object_each(colors, radii):
    discs = [(20 + 40 * index, 60, radii[index], color) for index, color in enumerate(colors)]
    values = decode_mask(draw_antialiased(discs)).values
    assert len(np.unique(values)) == len(discs) + 1
    for x, y, radius, _ in discs:
        assert (values == values[y, x]).sum() == pytest.approx(np.pi * radius**2, rel=0.15, abs=8)
