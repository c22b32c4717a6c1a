"""File names resolve to the frames that they name, and frame files sort by their numbers."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vosflow.data.file_names import compute_frame_offsets, find_auxiliary_files, sort_file_names
from vosflow.data.frame_resolution import MaskFrameResolver, resolve_frame
from vosflow.data.video_reader import VideoReader
from vosflow.errors import VosflowError

PADDED = [f"{number:05d}" for number in range(12)]


def create_video(path, names=PADDED, selection=slice(None)):
    numbers = list(range(len(names))[selection])
    return VideoReader(
        path=Path(path),
        shape=(1, 1),
        names=names[selection],
        numbers=numbers,
        times=numbers,
        content_hash="",
        files=[] if Path(path).suffix else names[selection],
        excluded_frames=[name for name in names if name not in names[selection]],
    )


def resolve_mask(stem, video, notes=None):
    resolver = MaskFrameResolver(video)
    name = resolver.parse_name(stem, stem)
    return resolver.resolve_mask_frame(name, stem, [] if notes is None else notes)


@pytest.mark.parametrize(
    ("video_file", "stem", "expected"),
    [
        *(
            ("clip.mp4", stem, 5)
            for stem in ["5", "00005", "frame_000005", "Frame5", "t5", "5_mask"]
        ),
        *(("clip.mp4", stem, 5) for stem in ["mask_005", "mask-5", "00005.jpg", "obj2_frame5"]),
        *(("clip.mp4", stem, 5) for stem in ["cam02_00005", "00005_obj01", "00005 (2)"]),
        *(("clip.mp4", stem, 0) for stem in ["mask", "clip", "mask_v2", "obj3", "sam2_mask"]),
        *(("clip.mp4", stem, 0) for stem in ["mask1", "mask_1080p", "mask_640x480", "1st_mask"]),
        *(("003.mp4", stem, 0) for stem in ["003", "003_mask", "mask_003", "003.mp4"]),
        ("003.mp4", "00003", 3),
        ("003.mp4", "003_00007", 7),
        ("IMG_0004.MOV", "img_0004_mask", 0),
        ("take 2.mp4", "take 2 frame 9", 9),
    ],
)
def test_mask_name_resolves_to_its_frame(video_file, stem, expected):
    assert resolve_mask(stem, create_video(video_file)) == expected


@pytest.mark.parametrize(
    ("names", "stem", "expected"),
    [
        (["img_0001", "img_0002", "img_0003"], "mask_0003", 2),
        (["t000", "t001", "t002"], "man_seg001", 1),
        (["t_0.0", "t_0.25", "t_0.5"], "t_0.25_mask", 1),
        (["left", "right"], "right_mask", 1),
        (["cam1_007", "cam1_008"], "cam1_008_mask", 1),
    ],
)
def test_mask_name_resolves_among_named_frames(names, stem, expected):
    assert resolve_mask(stem, create_video("frames", names)) == expected


@pytest.mark.parametrize(
    ("stem", "message"),
    [
        ("3", "no selected frame is named 00003; they run from 00000 to 00010"),
        ("frame_3", "no selected frame is named 00003"),
        ("mask_0500", "no selected frame is named 500"),
        ("dog4", "4 may or may not be a frame number"),
        ("a_02_b_04", "several numbers"),
    ],
)
def test_unresolvable_mask_name_is_refused(stem, message):
    with pytest.raises(VosflowError, match=message):
        resolve_mask(stem, create_video("clip.mp4", selection=slice(0, None, 2)))


def test_ignored_number_is_reported():
    notes = []
    assert resolve_mask("mask_2024", create_video("clip.mp4"), notes) == 0
    assert "2024 is not taken for a frame number" in notes[0]


def test_prompt_frame_is_a_name_or_a_source_position():
    video = create_video("frames", ["a", "b", "c", "d"], slice(1, None))
    assert [resolve_frame(text, video, "") for text in (None, "C", "3")] == [0, 1, 2]


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    frame_format=st.sampled_from(["{}", "{:05d}", "img_{:04d}", "cam2_t{:03d}"]),
    mask_format=st.sampled_from(["{}", "{:08d}", "frame_{}", "mask_{:06d}", "{:03d}_mask", "t{}"]),
    numbers=st.lists(st.integers(0, 400), min_size=2, max_size=12, unique=True).map(sorted),
    stride=st.integers(1, 3),
    data=st.data(),
)
def test_mask_resolves_to_its_number_or_is_refused(
    frame_format, mask_format, numbers, stride, data
):
    names = [frame_format.format(number) for number in numbers]
    video = create_video("frames", names, slice(None, None, stride))
    number = data.draw(st.sampled_from(numbers) | st.integers(0, 400))
    if number in numbers[::stride]:
        assert resolve_mask(mask_format.format(number), video) == numbers[::stride].index(number)
    else:
        with pytest.raises(VosflowError, match="no selected frame"):
            resolve_mask(mask_format.format(number), video)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    values=st.lists(st.integers(-4000, 4000), unique=True).map(sorted),
    divisor=st.sampled_from([1, 4, 8, 1000]),
    template=st.sampled_from(["t_{}.png", "{}.png", "cam1 {:g}s.jpg", "x={:.3f}.tif"]),
)
def test_files_sort_by_numeric_value(values, divisor, template):
    names = [template.format(value / divisor) for value in values]
    assert sort_file_names(reversed(names)) == names


@pytest.mark.parametrize(
    "stems",
    [
        ["shot_1.8", "shot_1.9", "shot_1.10", "shot_1.11"],
        ["img-1", "img-2", "img-10"],
        ["9.59.58", "9.59.59", "10.00.00"],
        ["img.2", "img.10", "img.11"],
        ["t_5e-05", "t_0.0001", "t_0.01"],
    ],
)
def test_dots_and_hyphens_in_counters(stems):
    names = [f"{stem}.png" for stem in stems]
    assert sort_file_names(reversed(names)) == names


@pytest.mark.parametrize(
    ("stems", "expected"),
    [
        (["f3", "f4", "f7"], [0, 1, 4]),
        (["00110", "00115", "00130"], [0, 1, 4]),
        (["t_0.0", "t_0.25", "t_1.0"], [0, 1, 2]),
        (["20240130", "20240131", "20240201"], [0, 1, 2]),
        (["a", "b"], [0, 1]),
    ],
)
def test_gaps_in_frame_numbers_count_as_time(stems, expected):
    assert compute_frame_offsets(stems) == expected


@pytest.mark.parametrize(
    ("frames", "others"),
    [
        (["0.jpg", "1.jpg"], ["mask.png", "preview.jpg", "1 copy.jpg"]),
        (["0.jpg", "1.jpg"], ["0_mask.png", "1_mask.png"]),
        (["a.jpg", "b.jpg"], ["Mask.png"]),
        (["mask_0.png", "mask_1.png"], []),
        (["img.png", "img (1).png", "img (2).png"], []),
        (["IMG_9998.jpg", "IMG_9999.jpg", "DSC_0001.jpg"], []),
    ],
)
def test_auxiliary_images_are_not_frames(frames, others):
    assert find_auxiliary_files(frames + others) == set(others)
