"""Runs the export and report stages in-process, on true masks in place of tracked ones."""

import csv

import av
import numpy as np

from support.synthetic_data import generate_scene, write_frame_directory
from vosflow.config.settings import RunSettings
from vosflow.data.dataset_discovery import discover_videos
from vosflow.errors import VosflowError
from vosflow.outputs.exporters.registry import check_exports
from vosflow.outputs.run_outputs import write_run_outputs
from vosflow.outputs.source_check import check_sources
from vosflow.outputs.video_outputs import export_video
from vosflow.planning.input_index import read_inputs
from vosflow.structures import rle
from vosflow.structures.result import Result
from vosflow.structures.schemas import FrameMetrics, Tracks

CLICKS = [{"object": "m1", "box": [14, 14, 47, 47]}, {"object": "m2", "box": [90, 56, 118, 84]}]


def build_tracks(label_images):
    return Tracks.from_rows(
        {"object": object_id, "frame": frame, "confidence": 0.9, "mask": rle.encode(mask)}
        for frame, labels in enumerate(label_images)
        for object_id in range(1, int(labels.max()) + 1)
        if (mask := labels == object_id).any()
    )


def build_result(label_images, times=None):
    tracks = build_tracks(label_images)
    names = [f"{frame:05d}" for frame in range(len(label_images))]
    times = list(times) if times is not None else [frame / 24 for frame in range(len(names))]
    objects = {object_id: str(object_id) for object_id in sorted(set(tracks.object.tolist()))}
    return Result("clip", label_images[0].shape, names, times, objects, tracks)


def get_scene_labels(frame_number):
    return generate_scene(frame_number)[1]


def write_frames(directory, length=4, seed=0, names=None):
    write_frame_directory(directory, directory.with_name("truth"), length, seed, names=names)
    return directory


def run_exports(source, out, outputs=None, get_labels=get_scene_labels, input_key="", **options):
    """Return the summary of a run in `out`/default. A dataset's objects get J = F = 0.75."""
    is_dataset = discover_videos(source)[0].is_dataset
    defaults = {"clicks": [] if is_dataset else CLICKS}
    outputs = {"overlay": False} | (outputs or {})
    options = defaults | options | {"input": source, "out": out}
    settings, inputs = RunSettings(outputs=outputs, **options), read_inputs(RunSettings(**options))
    sequences, errors = list(inputs.sequences.values()), dict(inputs.errors)
    check_exports(settings, sequences, errors)
    check_sources(settings, sequences)
    metrics = FrameMetrics([1, 2], [1, 1], [0.75] * 2, [0.75] * 2) if is_dataset else None
    for sequence in sequences:
        tracks = build_tracks([get_labels(number) for number in sequence.video.numbers])
        result = sequence.build_result(tracks)
        try:
            export_video(
                sequence, result, settings.outputs, out / "default", metrics, input_key=input_key
            )
        except VosflowError as error:
            errors[sequence.name] = str(error)
    return write_run_outputs(settings, [sequence.name for sequence in sequences], errors, {})


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def decode_video(path, pixel_format="rgb24"):
    """Return the frames' times and pixels."""
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    images = [frame.to_ndarray(format=pixel_format) for frame in frames]
    return [frame.time for frame in frames], np.array(images)


def compute_iou(first, second):
    return np.logical_and(first, second).sum() / np.logical_or(first, second).sum()
