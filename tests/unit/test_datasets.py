"""Datasets and batches are discovered, and each object is prompted with its first mask."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import tifffile
from support.synthetic_data import (
    SHAPE,
    generate_scene,
    save_image,
    write_davis,
    write_frame_directory,
    write_lvos,
    write_sav,
    write_video_file,
    write_vost,
)

from vosflow.config.merging import load_settings
from vosflow.data.dataset_discovery import discover_videos
from vosflow.data.davis_download import fetch_davis
from vosflow.errors import VosflowError
from vosflow.planning.input_index import describe_inputs, read_inputs
from vosflow.structures import rle

IMAGE, LABELS = generate_scene(0)


def read_index(root, **settings):
    return read_inputs(load_settings({"input": root, "out": root.parent / "out", **settings}))


def read_sequence(root, **settings):
    [sequence] = read_index(root, **settings).sequences.values()
    return sequence


def list_prompts(sequence):
    return [(prompt.object, prompt.frame) for prompt in sequence.prompts]


def test_later_masks_change_only_the_ground_truth(tmp_path):
    root = write_davis(tmp_path / "davis")
    (root / "ImageSets/2017/val.txt").write_bytes(b"\xef\xbb\xbffirst \r\n\r\n")
    before = read_sequence(root)
    assert before.file_signature == before.compute_file_signature()
    save_image(root / "Annotations/480p/first/00002.png", LABELS, indexed=True)
    after = read_sequence(root)
    assert (after.prompts, after.video) == (before.prompts, before.video)
    assert after.ground_truth_hash != before.ground_truth_hash
    assert before.file_signature != before.compute_file_signature()
    assert list_prompts(after) == [(1, 0), (2, 0)]


def test_void_is_not_an_object(tmp_path):
    root = write_davis(tmp_path / "davis")
    save_image(
        root / "Annotations/480p/first/00000.png", np.uint8([0, 1, 255])[LABELS], indexed=True
    )
    assert list_prompts(read_sequence(root)) == [(1, 0), (2, 1)]


@pytest.mark.parametrize("write_dataset", [write_davis, write_lvos, write_vost, write_sav])
@pytest.mark.parametrize("is_deleted", [False, True])
def test_objects_may_start_late(tmp_path, write_dataset, is_deleted):
    root = write_dataset(tmp_path / "dataset", length=6)
    for path in root.rglob("*0000.png"):
        path.unlink() if is_deleted else save_image(path, 0 * LABELS)
    index = read_index(root)
    [sequence] = index.sequences.values()
    first_frame = 2 if write_dataset is write_sav else 1
    assert list_prompts(sequence) == [(1, first_frame), (2, first_frame)]
    assert "1 video, 6 frames, 2 objects (2 first annotated after" in describe_inputs(index)


def test_layouts_are_recognized(tmp_path):
    lvos, sav = write_lvos(tmp_path / "lvos"), write_sav(tmp_path / "sav/sav_val")
    for root in lvos, lvos / "val":
        assert read_sequence(root).source.layout == "lvos"
    assert read_sequence(write_vost(tmp_path / "vost")).source.layout == "vost"
    for root in sav, sav.parent:
        sequence = read_sequence(root)
        assert (sequence.source.layout, sequence.objects) == ("sa-v", {1: "000", 2: "001"})
        assert np.array_equal(rle.decode(sequence.prompts[1].mask, SHAPE), LABELS == 2)


def test_davis_2016(tmp_path):
    root = write_davis(tmp_path / "davis")
    (root / "ImageSets/2017").rename(root / "ImageSets/480p")
    lines = [
        f"/JPEGImages/480p/first/{n:05d}.jpg /Annotations/480p/first/{n:05d}.png" for n in range(4)
    ]
    (root / "ImageSets/480p/val.txt").write_text("\n".join(lines))
    save_image(root / "Annotations/480p/first/00000.png", np.uint8(LABELS > 0) * 255)
    [prompt] = read_sequence(root).prompts
    assert prompt.object == 1
    assert np.array_equal(rle.decode(prompt.mask, SHAPE), LABELS > 0)


def test_youtube_vos_and_mose(tmp_path):
    root, names = tmp_path / "vos", [f"{n:05d}" for n in range(110, 121)]
    write_frame_directory(root / "valid_all_frames/JPEGImages/v", tmp_path / "unused", names=names)
    write_frame_directory(root / "valid/JPEGImages/v", tmp_path / "unused", names=names[::5])
    save_image(root / "valid/Annotations/v/00110.png", np.uint8(LABELS == 1), indexed=True)
    save_image(root / "valid/Annotations/v/00115.png", np.uint8(LABELS == 2) * 4, indexed=True)
    objects = {"1": {"category": "ape"}, "4": {"category": "yak"}}
    (root / "valid/meta.json").write_text(json.dumps({"videos": {"v": {"objects": objects}}}))
    (root / "train").mkdir()
    training_videos = {"t": {"objects": {"1": {"category": "ape"}}}}
    (root / "train/meta.json").write_text(json.dumps({"videos": training_videos}))
    sequence = read_sequence(root)
    assert list_prompts(sequence) == [(1, 0), (4, 5)]
    assert (len(sequence.video), sequence.output_frames) == (11, [0, 5, 10])
    assert (sequence.source.seen, sequence.classes) == ([1], {1: "ape", 4: "yak"})
    assert sequence.ground_truth_hash is None
    (root / "valid/meta.json").unlink()
    assert (len(read_sequence(root).video), read_sequence(root).source.layout) == (3, "davis")


def test_invalid_videos_are_listed_and_the_rest_kept(tmp_path):
    root = write_davis(tmp_path / "davis", ("good", "no-masks", "no-frames", "blank"))
    shutil.rmtree(root / "Annotations/480p/no-masks")
    shutil.rmtree(root / "JPEGImages/480p/no-frames")
    for path in root.glob("Annotations/480p/blank/*"):
        save_image(path, 0 * LABELS, indexed=True)
    errors = read_index(root).errors
    assert list(errors) == ["no-masks", "no-frames", "blank"]
    assert "holds no mask for no-masks" in errors["no-masks"]
    assert "no mask of a selected frame holds an object" in errors["blank"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": "test"}, "no split named test .it has train, val"),
        ({"videos": ["c"]}, "no video named c"),
        ({"mask": "m.png"}, "a dataset has its own masks"),
    ],
)
def test_invalid_selection_is_refused(tmp_path, settings, message):
    with pytest.raises(VosflowError, match=message):
        read_index(write_davis(tmp_path / "davis", ("a", "b")), **settings)


def test_batch_takes_any_container_and_reports_other_files(tmp_path):
    codecs = {"a.mp4": "libx264", "b.wmv": "wmv2", "c.MTS": "libx264", "d.h264": "libx264"}
    for name, codec in codecs.items():
        write_video_file(tmp_path / name.lower(), [IMAGE] * 2, codec).rename(tmp_path / name)
    shutil.copy(tmp_path / "a.mp4", tmp_path / "e.unlisted")
    for name in "f.tif", "f_labels.tif":
        tifffile.imwrite(tmp_path / name, np.stack([LABELS] * 5))
    write_frame_directory(tmp_path / "g", tmp_path / "masks")
    for name in "g.prompts.yaml", "notes.txt", "archive.zip":
        (tmp_path / name).write_text("text " * 100)
    notes = []
    assert [source.name for source in discover_videos(tmp_path, notes=notes)] == list("abcdefg")
    assert notes == [f"{tmp_path}: skipped, as not videos: archive.zip, masks"]


def test_images_beside_frame_directories_are_not_a_video(tmp_path):
    for name in "a", "b":
        write_frame_directory(tmp_path / "batch" / name, tmp_path / "unused")
    for name in "a", "b", "cover":
        save_image(tmp_path / f"batch/{name}.png", LABELS)
    assert [source.name for source in discover_videos(tmp_path / "batch")] == ["a", "b"]
    save_image(tmp_path / "batch/a/masks/00000.png", LABELS)
    assert [source.name for source in discover_videos(tmp_path / "batch/a")] == ["a"]


def test_shared_datasets(shared, tmp_path):
    def read_shared(path, **settings):
        return read_sequence(shared / path, out=tmp_path, **settings)

    youtube = read_shared("youtube-vos")
    assert (youtube.video.names[0], len(youtube.objects)) == ("00110", 3)
    late = read_shared(
        "clips/judo-late-objects/frames", mask=shared / "clips/judo-late-objects/masks"
    )
    assert sorted({prompt.frame for prompt in late.prompts}) == [0, 5, 8, 13]
    assert len(late.objects) == 4
    assert len(read_shared("clips/crowd/frames", mask=shared / "clips/crowd/masks").objects) == 44


@pytest.mark.parametrize("fault", [None, "truncated", "damaged"])
def test_only_a_complete_download_is_kept(tmp_path, fault):
    write_davis(tmp_path / "site/DAVIS")
    archive = Path(shutil.make_archive(tmp_path / "davis", "zip", tmp_path / "site")).read_bytes()
    bodies = {"truncated": archive[:999], "damaged": archive[:999] + bytes(9999) + archive[10998:]}

    class ArchiveRequestHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(archive)))
            self.end_headers()
            self.wfile.write(bodies.get(fault, archive))

    with HTTPServer(("127.0.0.1", 0), ArchiveRequestHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url, root = f"http://127.0.0.1:{server.server_port}/d.zip", tmp_path / "data/DAVIS"
        if fault:
            with pytest.raises(VosflowError, match=r"d\.zip"):
                fetch_davis(url, root)
            assert not any(root.parent.iterdir())
        else:
            fetch_davis(url, root)
            assert list(root.parent.iterdir()) == [root]
            assert len(read_sequence(root).video) == 4
