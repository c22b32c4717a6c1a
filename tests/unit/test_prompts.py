"""Masks, command-line prompts and prompts files resolve to the right objects and frames."""

import base64
import json
import os

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.synthetic_data import (
    SHAPE,
    generate_scene,
    save_image,
    write_frame_directory,
    write_video_file,
)

from vosflow.cli.config_overrides import build_raw_config
from vosflow.config.merging import load_settings
from vosflow.data.prompts_file import PromptsFile, read_prompts_file, write_prompts_file
from vosflow.data.sequences import VideoSequence
from vosflow.errors import VosflowError
from vosflow.planning.input_index import describe_inputs, read_inputs
from vosflow.propagation.prompt_masks import convert_prompts_to_masks
from vosflow.structures import rle

IMAGES, LABEL_STACK = map(np.stack, zip(*map(generate_scene, range(4)), strict=True))
LABELS = LABEL_STACK[0]
DISC, SQUARE = np.uint8(LABELS == 1), np.uint8(LABELS == 2)
COLORS = np.uint8([[0, 0, 0], [255, 0, 0], [0, 255, 0]])


@pytest.fixture(autouse=True)
def _enter_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_frame_directory(tmp_path / "frames", tmp_path / "truth")


def read_index(*masks, boxes=(), points=(), **options):
    options = {"input": "frames", "mask": list(masks)} | options
    return read_inputs(load_settings(build_raw_config(None, (), options, boxes, points)))


def read_sequence(*masks, **options):
    [sequence] = read_index(*masks, **options).sequences.values()
    return sequence


def list_prompts(sequence):
    return [(prompt.object, prompt.frame) for prompt in sequence.prompts]


def paint_frame(sequence, frame_index=0):
    labels = np.zeros(SHAPE, np.uint8)
    for prompt in sequence.prompts:
        if prompt.frame == frame_index:
            labels[rle.decode(prompt.mask, SHAPE)] = prompt.object
    return labels


def write_sidecar(tmp_path, *items, **sections):
    (tmp_path / "frames.prompts.yaml").write_text(json.dumps({"prompts": items, **sections}))


def test_mask_frame_is_an_index_among_selected_frames():
    assert list_prompts(read_sequence("truth/00002.png", frames={"stride": 2})) == [(1, 1), (2, 1)]


def test_mask_named_after_a_numbered_video_is_on_the_first_frame(tmp_path):
    (tmp_path / "videos").mkdir()
    for name in "a", "003":
        write_video_file(tmp_path / f"videos/{name}.mp4", IMAGES)
        save_image(tmp_path / f"masks/{name}.png", DISC * 255)
    sequences = read_index("masks", input="videos").sequences.values()
    assert [list_prompts(sequence) for sequence in sequences] == [[(1, 0)]] * 2
    for mask in "masks", "masks/003.png":
        assert list_prompts(read_sequence(mask, input="videos/003.mp4")) == [(1, 0)]
    save_image(tmp_path / "by_video/003/003.png", DISC * 255)
    assert list_prompts(read_sequence("by_video", input="videos/003.mp4")) == [(1, 3)]


@pytest.mark.parametrize("name", ["00001.png", "mask.png"])
def test_mask_among_the_frames_is_not_a_frame(tmp_path, name):
    sequence = read_sequence(save_image(tmp_path / "frames" / name, DISC * 255))
    assert (len(sequence.video), sequence.prompts[0].frame) == (4, int(name != "mask.png"))


def test_mask_with_the_same_aspect_ratio_is_resized(tmp_path):
    enlarged = np.kron(DISC, np.ones((2, 2), np.uint8))
    assert np.array_equal(
        paint_frame(read_sequence(save_image(tmp_path / "m.png", enlarged))), DISC
    )
    assert read_sequence(save_image(tmp_path / "m.png", DISC[:, 1:])).prompts


@pytest.mark.parametrize("encoding", ["rgb", "jpeg", "optimized", "gray", "16-bit", "layer"])
def test_one_color_or_label_has_one_id_in_all_files(tmp_path, encoding):
    (tmp_path / "masks").mkdir()
    for name, labels in ("00000", LABELS), ("00002", 2 * SQUARE):
        image = {
            "gray": Image.fromarray(np.uint8([0, 128, 255])[labels]),
            "16-bit": Image.fromarray(np.uint16([0, 1001, 1002])[labels]),
            "layer": Image.fromarray(np.dstack([COLORS[labels], np.uint8(labels > 0) * 255])),
        }.get(encoding, Image.fromarray(COLORS[labels]))
        if encoding == "optimized":
            used, indices = np.unique(labels, return_inverse=True)
            image = Image.fromarray(np.uint8(indices))
            image.putpalette(COLORS[used].tobytes())
        is_jpeg = encoding == "jpeg" and name == "00002"
        image.save(tmp_path / "masks" / f"{name}.{'jpg' if is_jpeg else 'png'}")
    sequence = read_sequence("masks")
    assert list_prompts(sequence) == [(1, 0), (2, 0), (2, 2)]
    assert np.array_equal(paint_frame(sequence), LABELS)


@pytest.mark.parametrize("level", [1, 255])
@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["first", "second"], [(1, 0), (2, 0)]),
        (["mask_1", "mask_2"], [(1, 0), (2, 0)]),
        (["cell01", "cell02"], [(1, 0), (2, 0)]),
        (["dog/00000", "cat/00000"], [(1, 0), (2, 0)]),
        (["00000", "00003"], [(1, 0), (1, 3)]),
    ],
)
def test_repeated_masks_are_all_used(tmp_path, names, expected, level):
    paths = [
        save_image(tmp_path / f"{name}.png", mask * level)
        for name, mask in zip(names, [DISC, SQUARE], strict=True)
    ]
    assert list_prompts(read_sequence(*paths)) == expected


def test_numbered_masks_that_overlap_are_frames(tmp_path):
    for index in range(3):
        save_image(tmp_path / f"masks/mask_{index}.png", np.uint8(LABEL_STACK[index] == 1) * 255)
    assert list_prompts(read_sequence("masks")) == [(1, 0), (1, 1), (1, 2)]


@pytest.mark.parametrize("name", ["00000.npy", "labels.tif"])
def test_array_masks_and_label_stacks(tmp_path, name):
    write = (
        np.save
        if name.endswith("npy")
        else lambda *a: tifffile.imwrite(*a, photometric="minisblack")
    )
    write(tmp_path / name, LABELS.astype(np.int64))
    assert np.array_equal(paint_frame(read_sequence(name)), LABELS)
    write(tmp_path / name, np.stack([DISC, SQUARE]))
    assert np.array_equal(paint_frame(read_sequence(name)), LABELS)
    write(tmp_path / name, LABEL_STACK * np.uint8([0, 1, 1, 0])[:, None, None])
    assert list_prompts(read_sequence(name)) == [(1, 1), (1, 2), (2, 1), (2, 2)]
    assert np.array_equal(paint_frame(read_sequence(name, frames={"start": 2})), LABEL_STACK[2])
    write(tmp_path / name, LABEL_STACK[:3])
    with pytest.raises(VosflowError, match=r"has 3 pages, but .* has 4 frames"):
        read_sequence(name)


def test_labelme_shapes(tmp_path):
    patch = save_image(tmp_path / "patch.png", np.ones((3, 5), np.uint8)).read_bytes()
    shapes = [
        {"label": "disc", "points": [[16, 40], [30, 26], [44, 40], [30, 54]]},
        {"label": "cell", "points": [[69, 19], [60, 10]], "shape_type": "rectangle"},
        {"label": "cell", "points": [[100, 20], [103, 24]], "shape_type": "circle"},
        {"label": "bar", "group_id": 4, "points": [[0, 80], [9, 80]], "shape_type": "rectangle"},
        {"label": "bar", "group_id": 4, "points": [[50, 80], [54, 82]], "shape_type": "mask"},
    ]
    shapes[-1]["mask"] = base64.b64encode(patch).decode()
    document = {"shapes": shapes, "imagePath": "..\\frames\\00002.jpg"}
    (tmp_path / "frames/00002.json").write_text(json.dumps(document))
    for path in "frames/00002.json", "frames":
        sequence = read_sequence(path)
        assert sequence.objects == {1: "disc", 2: "cell 2", 3: "cell 3", 4: "bar"}
        assert sequence.classes == {1: "disc", 2: "cell", 3: "cell", 4: "bar"}
        areas = np.bincount(paint_frame(sequence, 2).ravel())[1:].tolist()
        assert areas == [421, 100, pytest.approx(90, abs=10), 25]


def test_coco_segmentations_and_tracks(tmp_path):
    images = [
        {"id": n, "file_name": f"frames/{n:05d}.jpg", "height": 96, "width": 128} for n in (0, 3)
    ]
    annotations = [
        {"image_id": 0, "segmentation": rle.to_coco(rle.encode(DISC), SHAPE)},
        {"image_id": 0, "segmentation": [[90, 56, 118, 56, 118, 84, 90, 84]]},
        {"image_id": 3, "segmentation": {"size": SHAPE, "counts": [0, 7, 96 * 128 - 7]}},
    ]

    def read_coco(annotations):
        annotations = [item | {"category_id": 1} for item in annotations]
        categories = [{"id": 1, "name": "toy"}]
        document = {"images": images, "annotations": annotations, "categories": categories}
        (tmp_path / "instances_2017.json").write_text(json.dumps(document))
        return read_sequence("instances_2017.json")

    assert np.array_equal(paint_frame(read_coco(annotations[:2])), LABELS)
    tracked = read_coco([a | {"track_id": n} for a, n in zip(annotations, [5, 0, 5], strict=True)])
    assert list_prompts(tracked) == [(1, 0), (5, 0), (5, 3)]
    assert (tracked.classes, paint_frame(tracked, 3).sum()) == ({1: "toy", 5: "toy"}, 5 * 7)
    with pytest.raises(VosflowError, match="needs a track_id"):
        read_coco(annotations)
    for counts in "abc", "0", "\N{SNOWMAN}", [1, 2]:
        with pytest.raises(VosflowError, match="RLE"):
            read_coco([{"image_id": 0, "segmentation": {"size": SHAPE, "counts": counts}}])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_prompts_file_equals_the_command_line(tmp_path, encoding):
    expected = read_sequence(boxes=["no=1,2,30,40"], points=["é=1=5,6@2", "é=1=7,8@00002"])
    text = "prompts:\r\n- object: no\r\n  box: 1, 2, 30, 40\r\n"
    text += "- {object: é=1, frame: 02, points: [5, 6]}\r\n"
    text += "- {object: e\N{COMBINING ACUTE ACCENT}=1, frame: 2, points: [[7, 8]]}\r\n"
    (tmp_path / "frames.prompts.yaml").write_bytes(text.encode(encoding))
    assert read_sequence().prompts == expected.prompts
    assert read_sequence().objects == expected.objects == {1: "no", 2: "é=1"}
    assert expected.prompts[1].points == [(5, 6), (7, 8)]


def test_points_correct_or_add_to_the_objects_of_a_mask():
    sequence = read_sequence("truth/00000.png", points=["2=9,9@3", "9,9"])
    assert list_prompts(sequence) == [(1, 0), (2, 0), (2, 3), (3, 0)]


def test_saved_corrections_apply_beside_the_command_line(tmp_path):
    write_sidecar(tmp_path, {"object": 1, "frame": 3, "points": [9, 9]})
    assert list_prompts(read_sequence("truth/00000.png")) == [(1, 0), (1, 3), (2, 0)]
    sequence = read_sequence(points=["30,30"])
    assert (list_prompts(sequence), sequence.command_line_prompts) == ([(1, 0), (1, 3)], [(1, 0)])


def test_saved_copy_of_the_command_line_adds_no_object(tmp_path):
    write_sidecar(tmp_path, {"id": 4, "object": "dog", "points": [[30, 30], [31, 31]]})
    for point in "30,30", "dog=30,30":
        [prompt] = read_sequence(points=[point]).prompts
        assert (prompt.object, prompt.points) == (4, [(30, 30), (31, 31)])
    assert read_sequence(points=["100,70"]).objects == {1: "1", 4: "dog"}


def test_saved_mask_replaces_the_command_line_mask(tmp_path):
    edited = np.roll(DISC, 9, axis=1)
    write_sidecar(tmp_path, {"id": 1, "object": "dog", "rle": rle.encode(edited)})
    sequence = read_sequence("truth/00000.png")
    assert np.array_equal(paint_frame(sequence), edited + 2 * SQUARE)
    assert sequence.objects == {1: "dog", 2: "2"}


def test_ids_classes_absences_and_swaps_round_trip(tmp_path):
    items = [
        {"id": 9, "object": "007", "class": "null", "mask": save_image(tmp_path / "m/a.png", DISC)},
        {"id": 2, "mask": tmp_path / "truth/00001.png"},
        {"object": "007", "frame": "2", "absent": True},
    ]
    swaps = [
        {"objects": ["007", 2], "frame": 3},
        {"objects": [2, "007"], "frame": 2, "points": [None, [4.5, 6]]},
    ]
    document = PromptsFile(prompts=items, swaps=swaps)
    write_prompts_file(tmp_path / "frames.prompts.yaml", document)
    assert read_prompts_file(tmp_path / "frames.prompts.yaml") == document
    sequence = read_sequence()
    assert (sequence.objects, sequence.classes) == ({2: "2", 9: "007"}, {9: "null"})
    assert sequence.absences == [(9, 2)]
    assert sequence.swaps == [((9, 2), 3, None), ((2, 9), 2, (None, (4.5, 6)))]
    assert np.array_equal(paint_frame(sequence, 1) == 2, LABEL_STACK[1] == 2)


def test_description_lists_objects_areas_and_remapped_ids(tmp_path):
    mask = save_image(tmp_path / "mots.png", np.uint16([0, 1001, 1002])[LABELS])
    assert describe_inputs(read_index(mask, boxes=["a\x1b=0,0,10,5@2"])).splitlines() == [
        "frames: 4 frames of 128×96, 3 objects",
        "  object 1 (1001), frame 00000: mask of 797 pixels (6.5%)",
        "  object 2 (1002), frame 00000: mask of 784 pixels (6.4%)",
        "  object 3 (a\\x1b), frame 00002: box 0,0,10,5 of 50 pixels",
        "  Note: mask labels are remapped to ids: 1001 → 1, 1002 → 2",
    ]


def test_file_names_need_not_be_utf_8(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    write_frame_directory(
        tmp_path / "batch" / name, tmp_path / "truth", names=[f"{name}0", f"{name}1"]
    )
    (tmp_path / f"batch/{name}.prompts.yaml").write_text("prompts: [{points: [5, 5]}]")
    sequence = read_sequence(input="batch")
    assert (sequence.name, sequence.video.names) == ("caf%E9", ["caf%E90", "caf%E91"])
    restored = VideoSequence.model_validate_json(sequence.model_dump_json())
    assert restored == sequence
    assert restored.video.read_frame(1).shape == (*SHAPE, 3)
    for masks in [name], [name, "other.png"]:
        settings = load_settings({"input": name, "mask": masks})
        loaded = load_settings(json.loads(settings.model_dump_json()))
        assert (loaded.input, loaded.mask) == (settings.input, settings.mask)


def test_two_points_that_select_one_region_are_refused():
    class ConstantPredictor:
        def encode(self, image):
            return image

        def predict_mask(self, features, prompt):
            return DISC > 0

    assert len(convert_prompts_to_masks(read_sequence(points=["30,30"]), ConstantPredictor)) == 1
    with pytest.raises(VosflowError, match="objects a and b on frame 00000 select the same region"):
        convert_prompts_to_masks(read_sequence(points=["a=30,30", "b=31,31"]), ConstantPredictor)


@pytest.mark.parametrize(
    ("masks", "options", "message"),
    [
        ([], {}, "has no mask or other prompt"),
        (["none.png"], {}, "none.png: no such mask"),
        (["empty.png"], {}, "empty.png: the mask is empty"),
        (["tall.png"], {}, "tall.png: the mask is 96×128, but the frames are 128×96"),
        (["pickle.npy"], {}, "pickle.npy: cannot be read"),
        (["truth/00001.png"], {"frames": {"stride": 2}}, "no selected frame is named 00001"),
        ([], {"points": ["129,5"]}, r"\(129, 5\) is outside the 128×96 frame"),
        ([], {"points": ["1,5@9"]}, "no selected frame is named 9"),
        ([], {"points": ["a=5,5", "b=5,5"]}, "objects a and b on frame 00000 select the same"),
        ([], {"points": ["5,5", "5,5"]}, "objects 1 and 2 on frame 00000 select the same"),
        ([], {"boxes": ["30,5,10,9"]}, "left, top, right, bottom"),
        ([], {"boxes": ["1,2,3"]}, "box"),
        (["truth/00000.png"], {"boxes": ["1=1,2,3,4"]}, "two masks or boxes for object 1"),
    ],
)
def test_invalid_command_line_is_refused(tmp_path, masks, options, message):
    save_image(tmp_path / "empty.png", 0 * DISC)
    save_image(tmp_path / "tall.png", DISC.T)
    np.save(tmp_path / "pickle.npy", np.array([[{}]]))
    with pytest.raises(VosflowError, match=message):
        read_sequence(*masks, **options)


@pytest.mark.parametrize(
    ("item", "swap", "message"),
    [
        ({"mask": "00003.png"}, None, "no selected frame is named 00003"),
        ({"mask": "truth/00000.png"}, None, "holds several objects"),
        ({"id": 2, "object": "dog", "points": [1, 1]}, None, "dog has two ids, 1 and 2"),
        ({"id": 1, "object": "cat", "points": [1, 1]}, None, "both dog and cat"),
        ({"object": "dog", "frame": 0, "absent": True}, None, "both prompted and absent"),
        ({"object": "cat", "frame": 0, "absent": True}, None, "cat has no mask, box or point"),
        ({"object": "dog", "absent": True}, None, "needs `frame`"),
        ({"object": "a\0", "points": [1, 1]}, None, "prompts.1.object"),
        ({"points": [1, 1]}, ["dog", "cat"], "no object is named cat"),
        ({"points": [1, 1]}, ["dog", 1], "listed twice"),
    ],
)
def test_invalid_prompts_file_is_refused(tmp_path, item, swap, message):
    save_image(tmp_path / "00003.png", DISC)
    swaps = [{"objects": swap, "frame": 2}] if swap else []
    write_sidecar(tmp_path, {"id": 1, "object": "dog", "points": [5, 5]}, item, swaps=swaps)
    with pytest.raises(VosflowError, match=message):
        read_sequence(frames={"stride": 2})


@pytest.mark.parametrize(
    ("points", "message"),
    [([None, None], "two different points"), ([[1, 1], [9999, 1]], "swaps: .9999, 1. is outside")],
)
def test_invalid_swap_points_are_refused(tmp_path, points, message):
    items = [{"id": key, "points": [key, 5]} for key in (1, 2)]
    write_sidecar(tmp_path, *items, swaps=[{"objects": [1, 2], "frame": 2, "points": points}])
    with pytest.raises(VosflowError, match=message):
        read_sequence()
