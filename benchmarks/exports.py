"""Time each output against encoding its content alone, and measure its peak memory.

    python benchmarks/exports.py --size 3840x2160 --frames 2000 [--only blur-video yolo]

Each output is written in a forked process, without its imports. Times are CPU milliseconds for
each frame. `encode` is the same encoder and settings, given pixels in its own format or finished
text cells, and the writing of the files: it includes no decoding, color conversion or scaling.
`decode` is FFmpeg's decoding of the source alone, for the outputs that need it. `videos` is the
overlay and the three finished videos in one pass.
"""

import argparse
import csv
import io
import json
import math
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import av
import cv2
import numpy as np
from generated_video import generate_video, parse_shape
from PIL import Image

from vosflow.config.outputs import OutputSettings
from vosflow.config.settings import RunSettings
from vosflow.data.sequences import VideoSequence
from vosflow.outputs import csv_writer, video_outputs
from vosflow.outputs.exporters.base import (
    RenderedVideo,
    RenderedVideoExporter,
    RunExport,
    VideoExport,
    VideoExporter,
)
from vosflow.outputs.exporters.dataset_images import JPEG_QUALITY
from vosflow.outputs.exporters.registry import EXPORTERS, get_exporters
from vosflow.outputs.manifest import OutputManifest
from vosflow.outputs.measurements import compute_track_columns
from vosflow.outputs.overlay import describe_overlay
from vosflow.outputs.png_encoder import encode_labels, encode_png
from vosflow.outputs.rendered_videos import write_rendered_videos
from vosflow.outputs.video_encoder import open_video_writer
from vosflow.outputs.video_record import build_record, get_result_path
from vosflow.outputs.visualization import encode_jpeg
from vosflow.outputs.yuv_frames import read_source_frames
from vosflow.planning.input_index import read_inputs
from vosflow.storage.result_file import read_result, write_result
from vosflow.structures.types import Shape

VIDEOS = {"overlay": describe_overlay} | {
    name: exporter.describe
    for name, exporter in get_exporters(EXPORTERS, RenderedVideoExporter).items()
}
OUTPUTS_WITHOUT_FRAMES = ("masks", "csv", "mots", "binary")
OUTPUTS = (*OUTPUTS_WITHOUT_FRAMES, "coco", "yolo", "cvat", "cutouts", *VIDEOS, "videos")


def generate_source(directory: Path, shape: Shape, frame_count: int) -> VideoSequence:
    """Write the video and, as its result, its true masks."""
    path = directory / "clip.mp4"
    tracks = generate_video(path, shape, frame_count)
    clicks = [{"object": f"m{key}", "box": [20 * key, 0, 20 * key + 9, 9]} for key in (1, 2, 3)]
    settings = RunSettings(input=path, out=directory, clicks=clicks)
    [sequence] = read_inputs(settings).sequences.values()
    write_result(get_result_path(directory, "clip"), sequence.build_result(tracks))
    return sequence


def measure_cpu_seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def describe_videos(name: str, export: VideoExport) -> list[RenderedVideo]:
    return [describe(export) for key, describe in VIDEOS.items() if name in (key, "videos")]


def write_output(name: str, export: VideoExport) -> None:
    manifest = export.manifest
    if videos := describe_videos(name, export):
        write_rendered_videos(export, dict.fromkeys(videos, ""))
    elif name == "masks":
        with manifest.open_transaction():
            video_outputs.write_masks(export)
    elif name == "csv":
        with manifest.open_output("tracks/clip.csv") as path:
            csv_writer.write_tracks(path, compute_track_columns(export.result))
    elif isinstance(exporter := EXPORTERS[name], VideoExporter):
        with manifest.open_transaction():
            exporter.write(export)
    else:
        record = build_record(export.sequence, export.settings, manifest.directory, [])
        exporter.write(RunExport([record], export.settings, manifest))


def measure_video_encoding(video: RenderedVideo, export: VideoExport) -> float:
    """Return the CPU seconds to encode the same frames again, on the calling thread."""
    source, path = export.sequence.video, export.manifest.directory / "copy"
    seconds = 0.0
    with open_video_writer(path, source.times, video.shape, video.video_format) as write_frame:
        for index, source_frame in enumerate(read_source_frames(source)):
            frame, start = video.render_frame(index, source_frame), time.thread_time()
            write_frame(frame)
            seconds += time.thread_time() - start
        start = time.thread_time()
    return seconds + time.thread_time() - start


def measure_file_encoding(path: Path) -> float:
    """Return the CPU seconds to serialize the content of the file at `path` and to write it."""
    content = path.read_bytes()
    copy = path.with_name("copy")
    seconds = measure_cpu_seconds(copy.write_bytes, content)
    copy.unlink()
    if path.suffix in (".png", ".jpg"):
        with Image.open(path) as image:
            pixels, is_indexed = np.array(image), image.mode == "P"
        if path.suffix == ".png":
            return seconds + measure_cpu_seconds(
                encode_labels if is_indexed else encode_png, pixels
            )
        return seconds + measure_cpu_seconds(encode_jpeg, pixels, JPEG_QUALITY)
    if path.suffix == ".json":
        return seconds + measure_cpu_seconds(json.dumps, json.loads(content))
    if path.suffix == ".xml":
        return seconds + measure_cpu_seconds(ElementTree.tostring, ElementTree.fromstring(content))
    rows = list(csv.reader(content.decode().splitlines()))
    return seconds + measure_cpu_seconds(csv.writer(io.StringIO()).writerows, rows)


def measure_output(
    name: str, sequence: VideoSequence, directory: Path, with_reference: bool
) -> tuple[float, float, float]:
    """Return the CPU seconds to export and to encode alone, and the export's peak memory in MB."""
    result = read_result(get_result_path(directory, "clip"))
    export = VideoExport(sequence, result, OutputSettings(), OutputManifest(directory, name))
    encode_png(np.zeros((1, 1), np.uint8))
    encode_labels(np.zeros((1, 1), np.uint8))
    export_seconds = measure_cpu_seconds(write_output, name, export)
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    paths = export.manifest.close()
    if not with_reference:
        encoding_seconds = math.nan
    elif videos := describe_videos(name, export):
        encoding_seconds = sum(measure_video_encoding(video, export) for video in videos)
    else:
        distinct_files = {path.stat().st_ino: path for path in paths}
        encoding_seconds = sum(map(measure_file_encoding, distinct_files.values()))
    for path in paths:
        path.unlink()
    return export_seconds, encoding_seconds, peak_megabytes


def measure_decoding(path: Path) -> float:
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        return measure_cpu_seconds(sum, (1 for _ in container.decode(video=0)))


def run_in_process[T](function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=parse_shape, default="1280x720")
    parser.add_argument("--frames", type=int, default=60)
    parser.add_argument("--only", nargs="+", choices=OUTPUTS, default=OUTPUTS)
    parser.add_argument("--no-reference", action="store_true", help="do not time `encode`")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    scale = 1000 / options.frames
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        sequence = run_in_process(generate_source, directory, options.size, options.frames)
        source_seconds = run_in_process(measure_decoding, sequence.video.path)
        print("output        export  encode  decode  /encode  /(encode+decode)  peak MB")
        for name in options.only:
            total, encoding, megabytes = run_in_process(
                measure_output, name, sequence, directory, not options.no_reference
            )
            decoding = 0 if name in OUTPUTS_WITHOUT_FRAMES else source_seconds
            print(
                f"{name:<12}{total * scale:8.2f}{encoding * scale:8.2f}{decoding * scale:8.2f}"
                f"{total / encoding:9.2f}{total / (encoding + decoding):18.2f}{megabytes:9.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
