"""Precomputed proposals through the CLI, then a further export of the finished run."""

import json

import numpy as np
from support.cli_runner import (
    ONE_NETWORK,
    build_environment,
    find_computed,
    get_shard_mtimes,
    run_vosflow,
)
from support.export_runner import decode_video, get_scene_labels
from support.synthetic_data import SHAPE, generate_scene, save_image, write_video_file

import vosflow
from vosflow.structures import rle

FRAME_COUNT = 5


def test_proposals_become_tracks_and_a_new_export_imports_no_torch(tmp_path):
    write_video_file(tmp_path / "clip.mp4", [generate_scene(n)[0] for n in range(FRAME_COUNT)])
    save_image(tmp_path / "clip.png", get_scene_labels(0), indexed=True)
    proposals = [
        {"image_id": frame, "segmentation": rle.to_coco(rle.encode(mask), SHAPE)}
        for frame in range(FRAME_COUNT)
        for mask in (get_scene_labels(frame) == 1 + (frame + index) % 2 for index in range(2))
    ]
    (tmp_path / "proposals.json").write_text(json.dumps(proposals))
    detections = {"backend": "precomputed", "precomputed": {"path": "proposals.json"}}
    settings, arguments = ONE_NETWORK | {"detections": detections}, ["clip.mp4", "--mask=clip.png"]
    run_vosflow(tmp_path, *arguments, settings=settings)
    result = vosflow.load(tmp_path / "results/default")
    for frame in range(FRAME_COUNT):
        assert np.array_equal(result.labels(frame), get_scene_labels(frame))

    mtimes = get_shard_mtimes(tmp_path / "results")
    (tmp_path / "blocked").mkdir()
    (tmp_path / "blocked/torch.py").write_text("raise RuntimeError('torch was imported')")
    environment = build_environment()
    environment["PYTHONPATH"] += f":{tmp_path / 'blocked'}"
    arguments += ["--set", "outputs.exports=[blur-video, yolo]"]
    run_vosflow(tmp_path, *arguments, settings=settings, env=environment)
    assert not find_computed(tmp_path / "results", mtimes)
    times, _ = decode_video(tmp_path / "results/default/exports/blur-video/clip.mp4")
    assert len(times) == FRAME_COUNT
