"""Dataset exports, read back with their formats' libraries."""

import json
import zipfile
from unittest.mock import Mock
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis.extra import numpy as strategies
from PIL import ExifTags, Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from support.export_runner import (
    CLICKS,
    compute_iou,
    decode_video,
    get_scene_labels,
    run_exports,
    write_frames,
)
from support.synthetic_data import SHAPE, generate_scene, write_davis, write_video_file

from vosflow.errors import VosflowError
from vosflow.outputs.exporters import dataset_images
from vosflow.outputs.exporters.base import get_class_names
from vosflow.outputs.polygons import join_polygons, trace_polygons
from vosflow.structures import rle
from vosflow.structures.mask_spans import parse_spans

masks = strategies.arrays(bool, strategies.array_shapes(min_dims=2, max_dims=2, max_side=40))
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def rasterize_polygons(polygons, shape):
    coordinates = [np.ravel(polygon).tolist() for polygon in polygons]
    return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(coordinates, *shape))) > 0


@pytest.fixture
def clip(tmp_path):
    return write_video_file(tmp_path / "clip.mp4", [generate_scene(n)[0] for n in range(6)])


@seeded
@given(masks.filter(np.any))
def test_polygons_cover_components_and_exclude_holes(mask):
    mask = mask.repeat(4, axis=0).repeat(4, axis=1)
    polygons = trace_polygons(*parse_spans([rle.encode(mask)], mask.shape).decode_regions())
    assert len(polygons) == cv2.connectedComponents(mask.view(np.uint8))[0] - 1
    assert compute_iou(rasterize_polygons(polygons, mask.shape), mask) > 0.95
    assert compute_iou(rasterize_polygons([join_polygons(polygons)], mask.shape), mask) > 0.95


def test_polygon_of_a_single_pixel_has_area():
    mask = np.zeros((5, 5), bool)
    mask[2, 3] = True
    polygons = trace_polygons(*parse_spans([rle.encode(mask)], mask.shape).decode_regions())
    assert np.array_equal(rasterize_polygons(polygons, mask.shape), mask)


def test_default_class_is_the_name_without_its_number():
    objects = {1: "m1", 2: "m2", 3: "dog", 4: "4", 5: "fish_12", 6: "Rex"}
    classes = get_class_names(objects, {6: "dog"})
    assert list(classes.values()) == ["m", "m", "dog", "object", "fish", "dog"]


@pytest.mark.parametrize(("polygons", "min_iou"), [(False, 1), (True, 0.96)])
def test_coco_has_images_classes_and_tracks(tmp_path, clip, polygons, min_iou):
    clicks = [click | {"class": "mouse"} for click in CLICKS]
    outputs = {"exports": ["coco"], "stride": 2, "polygons": polygons}
    run_exports(clip, tmp_path, outputs, clicks=clicks)
    directory = tmp_path / "default/exports"
    dataset = COCO(directory / "coco.json")
    assert [category["name"] for category in dataset.cats.values()] == ["mouse"]
    assert len(dataset.imgs) == 3
    for frame, image in zip((0, 2, 4), dataset.imgs.values(), strict=True):
        expected_pixels, labels = generate_scene(frame)
        pixels = np.array(Image.open(directory / "images" / image["file_name"]), int)
        assert np.abs(pixels - expected_pixels).mean() < 4
        instances = dataset.imgToAnns[image["id"]]
        assert [(item["track_id"], item["name"]) for item in instances] == [(1, "m1"), (2, "m2")]
        for instance in instances:
            assert isinstance(instance["segmentation"], list) == polygons
            mask = dataset.annToMask(instance)
            assert compute_iou(mask, labels == instance["track_id"]) >= min_iou
    track = json.loads((directory / "youtube-vis.json").read_text())["annotations"][1]
    assert (track["id"], track["bboxes"][2]) == (2, [82, 56, 28, 28])
    assert np.array_equal(coco_mask.decode(track["segmentations"][2]), get_scene_labels(4) == 2)


def test_images_are_copied_unless_exif_rotates_them(tmp_path):
    frames = write_frames(tmp_path / "frames", length=2)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    Image.open(frames / "00001.jpg").rotate(180).save(frames / "00001.jpg", exif=exif, quality=95)
    run_exports(frames, tmp_path, {"exports": ["coco"]})
    images = tmp_path / "default/exports/images/frames"
    assert (images / "00000.jpg").read_bytes() == (frames / "00000.jpg").read_bytes()
    assert np.abs(np.array(Image.open(images / "00001.jpg"), int) - generate_scene(1)[0]).mean() < 4


def test_file_names_that_are_not_utf8_are_escaped(tmp_path):
    frames = write_frames(tmp_path / "caf\udce9/frames", names=["\udce9_0", "\udce9_1"])
    run_exports(frames, tmp_path, {"exports": ["coco", "cvat"]})
    run_exports(frames, tmp_path, {"exports": ["coco"]})
    images = COCO(tmp_path / "default/exports/coco.json").imgs
    assert images[1]["file_name"] == "frames/%E9_0.jpg"
    assert (tmp_path / "default/exports/images/frames/%E9_0.jpg").is_file()


def test_stack_has_an_overlay_and_images(tmp_path):
    np.save(tmp_path / "stack.npy", [generate_scene(frame)[0] for frame in range(5)])
    run_exports(tmp_path / "stack.npy", tmp_path, {"overlay": True, "exports": ["coco"]})
    assert len(decode_video(tmp_path / "default/overlays/stack.mp4")[0]) == 5
    assert len(list((tmp_path / "default/exports/images/stack").glob("*.jpg"))) == 5


@pytest.mark.parametrize("subdirectory", ["", "boxes"])
def test_yolo_loads_in_supervision(tmp_path, clip, subdirectory):
    from supervision import DetectionDataset

    run_exports(
        clip, tmp_path, {"exports": ["yolo"]}, clicks=[CLICKS[0] | {"class": "no"}, CLICKS[1]]
    )
    root = tmp_path / "default/exports/yolo" / subdirectory
    config = yaml.safe_load((root / "data.yaml").read_text())
    for split, frames in {"train": [0, 1, 2, 3], "val": [4, 5]}.items():
        dataset = DetectionDataset.from_yolo(
            str(root / config[split]), str(root / "labels" / split), str(root / "data.yaml")
        )
        assert dataset.classes == ["no", "m"]
        for frame, (_, image, detections) in zip(frames, dataset, strict=True):
            assert image.shape[:2] == SHAPE
            assert detections.class_id.tolist() == [0, 1]
            expected_box = [90 - 2 * frame, 56, 118 - 2 * frame, 84]
            assert detections.xyxy[1] == pytest.approx(expected_box, abs=0.01)
            if not subdirectory:
                assert compute_iou(detections.mask[0], get_scene_labels(frame) == 1) > 0.9


@pytest.mark.parametrize("polygons", [False, True])
def test_cvat_has_images_labels_and_identities(tmp_path, clip, polygons):
    clicks = [CLICKS[0] | {"object": "<a & b>", "class": 'c"d'}, CLICKS[1]]
    outputs = {"exports": ["cvat"], "stride": 3, "polygons": polygons}
    run_exports(clip, tmp_path, outputs, clicks=clicks)
    directory = tmp_path / "default/exports/cvat/clip"
    root = ElementTree.parse(directory / "annotations.xml").getroot()
    labels = [name.text for name in root.findall("meta/task/labels/label/name")]
    definitions = json.loads((directory / "labels.json").read_text())
    assert labels == [definition["name"] for definition in definitions] == ['c"d', "m"]
    for frame, image in zip((0, 3), root.findall("image"), strict=True):
        assert Image.open(directory / "images" / image.get("name")).size == SHAPE[::-1]
        assert [shape.findtext("attribute") for shape in image] == ["<a & b>", "m2"]
        for shape in image:
            expected = get_scene_labels(frame) == int(shape.get("group_id"))
            if polygons:
                points = [point.split(",") for point in shape.get("points").split(";")]
                mask = rasterize_polygons([np.array(points, float)], SHAPE)
                assert compute_iou(mask, expected) > 0.96
                continue
            left, top, width, height = (
                int(shape.get(k)) for k in ("left", "top", "width", "height")
            )
            runs = {"counts": json.loads(f"[{shape.get('rle')}]"), "size": [width, height]}
            crop = coco_mask.decode(coco_mask.frPyObjects(runs, width, height)).T
            assert np.array_equal(crop, expected[top : top + height, left : left + width])
            assert crop.sum() == expected.sum()


@pytest.mark.parametrize(
    ("names", "expected_numbers"),
    [
        (["000001", "000002", "000003", "000004"], [2, 4]),
        (["000000", "000001", "000002", "000003"], [1, 3]),
        (["img10", "img20", "img30", "img40"], [20, 40]),
        (["a", "b", "c", "d"], [2, 4]),
        ([f"163600000{n}" for n in range(4)], [2, 4]),
    ],
)
def test_mots_uses_the_source_frame_numbers(tmp_path, names, expected_numbers):
    frames = write_frames(tmp_path / "frames", names=names)
    clicks = [CLICKS[0], CLICKS[1] | {"class": "pedestrian"}]
    run_exports(
        frames, tmp_path, {"exports": ["mots"]}, clicks=clicks, frames={"start": 1, "stride": 2}
    )
    text = (tmp_path / "default/exports/mots/frames.txt").read_text()
    rows = [line.split(" ") for line in text.splitlines()]
    expected = [[n, *ids, *SHAPE] for n in expected_numbers for ids in ((1001, 1), (2002, 2))]
    assert [list(map(int, row[:5])) for row in rows] == expected
    mask = coco_mask.decode({"size": list(SHAPE), "counts": rows[-1][5]})
    assert np.array_equal(mask, get_scene_labels(3) == 2)


def test_mots_counts_the_frames_of_a_video_file_from_1(tmp_path, clip):
    run_exports(clip, tmp_path, {"exports": ["mots"]}, frames={"stride": 2})
    lines = (tmp_path / "default/exports/mots/clip.txt").read_text().splitlines()
    assert [line.split()[0] for line in lines[::2]] == ["1", "3", "5"]


def test_coco_and_yolo_encode_each_image_once(tmp_path, clip, monkeypatch):
    encode_jpeg = Mock(wraps=dataset_images.encode_jpeg)
    monkeypatch.setattr(dataset_images, "encode_jpeg", encode_jpeg)
    run_exports(clip, tmp_path, {"exports": ["coco", "yolo"]})
    assert encode_jpeg.call_count == 6
    coco_image, yolo_image = (
        tmp_path / "default/exports" / name
        for name in ("images/clip/00005.jpg", "yolo/images/val/clip__00005.jpg")
    )
    assert coco_image.read_bytes() == yolo_image.read_bytes()


def test_davis_submission_holds_every_mask(tmp_path):
    run_exports(write_davis(tmp_path / "davis", "ab", 3), tmp_path, {"exports": ["davis"]})
    with zipfile.ZipFile(tmp_path / "default/exports/davis-submission.zip") as archive:
        assert archive.namelist() == [f"{video}/{n:05d}.png" for video in "ab" for n in range(3)]
        assert np.array_equal(Image.open(archive.open("b/00002.png")), get_scene_labels(2))


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        ({"exports": ["cocoa"]}, {}, "cocoa is not one of coco, yolo"),
        ({"exports": ["davis"]}, {"videos": ["a"]}, "needs every video, and b is not run"),
        ({"exports": ["davis"]}, {"frames": {"end": 2}}, "needs every frame"),
        ({"exports": ["youtube-vos"]}, {}, "in that layout"),
        ({"objects": ["face"]}, {}, "selects no object of a, which has 1, 2"),
        ({"objects": [1, "face"]}, {}, "no object has the name, id or class face"),
    ],
)
def test_invalid_exports_are_refused_before_writing(tmp_path, outputs, options, message):
    with pytest.raises(VosflowError, match=message):
        run_exports(write_davis(tmp_path / "davis", "ab", 3), tmp_path, outputs, **options)
    assert not (tmp_path / "default").exists()
