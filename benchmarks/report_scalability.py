"""Time to write and to open the report, for many videos and for one long video.

Usage: python benchmarks/report_scalability.py OUTPUT_DIRECTORY

The results are synthetic: four objects circle over the demo's first frame, with two candidates
each and an event every 40 frames. There is no overlay video. Opening needs Chromium on PATH.
"""

import shutil
import sys
import time
from dataclasses import fields
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright
from skimage import data

from vosflow.data.dataset_discovery import VideoSource
from vosflow.data.prompts_file import PromptSpec
from vosflow.data.sequences import SequenceSpec, VideoSequence, read_sequence
from vosflow.outputs.manifest import OutputManifest
from vosflow.outputs.measurements import compute_track_columns
from vosflow.outputs.report.candidates import CandidateTables
from vosflow.outputs.report.page import render_report
from vosflow.outputs.report.video_data import VideoReportInputs, write_video_report
from vosflow.structures import rle
from vosflow.structures.schemas import Detections, SelectionResults, Tracks

SHAPE = 480, 854
OBJECT_COUNT, PERIOD, EVENT_INTERVAL = 4, 120, 40
STEP_COUNT = 20
CASES = {"many": (500, 70), "long": (1, 20_000)}  # videos, and frames of each


def build_sequence(directory: Path, frame_count: int) -> VideoSequence:
    """Return a sequence that repeats one image file."""
    directory.mkdir(parents=True, exist_ok=True)
    Image.fromarray(data.coffee()).resize(SHAPE[::-1]).save(directory / "00000.jpg")
    clicks = [PromptSpec(points=[(9.0 * index, 9.0)]) for index in range(OBJECT_COUNT)]
    source = VideoSource(name="video", frames=directory)
    sequence = read_sequence(SequenceSpec(source=source, entries=clicks))
    numbers = list(range(frame_count))
    frames = {
        "names": [f"{number:05d}" for number in numbers],
        "numbers": numbers,
        "times": [number / 24 for number in numbers],
        "files": ["00000.jpg"] * frame_count,
    }
    return sequence.model_copy(update={"video": sequence.video.model_copy(update=frames)})


def build_tables(frame_count: int) -> tuple[Tracks, CandidateTables]:
    angles = np.linspace(0, 2 * np.pi, PERIOD, endpoint=False)
    centers = (np.column_stack([np.cos(angles), np.sin(angles)]) * 180 + (427, 240)).astype(int)
    circles = [
        rle.encode(cv2.circle(np.zeros(SHAPE, np.uint8), center, 30, [1], -1).view(bool))
        for center in centers.tolist()
    ]
    frame, index, rank = np.indices((frame_count, OBJECT_COUNT, 2)).reshape(3, -1)
    position = (frame + index * PERIOD // OBJECT_COUNT + 2 * rank) % PERIOD
    is_occluded = (frame // EVENT_INTERVAL % OBJECT_COUNT == index) & (frame % EVENT_INTERVAL > 34)
    is_selected = (rank == 0) & ~is_occluded
    columns = {
        "object": index + 1,
        "assigned": (index + 1) * is_selected,
        "frame": frame,
        "box": np.hstack([centers[position] - 30, centers[position] + 30]),
        "mask": np.array(circles, object)[position],
        "verdict": np.where(is_selected, "chosen", "score too low"),
    }
    random = np.random.default_rng(0)
    masks, selection = (
        table_type(
            **{
                column.name: columns.get(column.name, random.uniform(0.6, 1, len(frame)))
                for column in fields(table_type)
            }
        )
        for table_type in (Detections, SelectionResults)
    )
    tracks = Tracks(masks.object, masks.frame, masks.score, masks.mask)[is_selected]
    return tracks, CandidateTables(masks, selection)


def write_report(directory: Path, video_count: int, frame_count: int) -> None:
    """Write one video's files, copy them for the other videos, and assemble the page."""
    sequence = build_sequence(directory / "frames", frame_count)
    tracks, candidates = build_tables(frame_count)
    result = sequence.build_result(tracks)
    inputs = VideoReportInputs(
        result, sequence, compute_track_columns(result), candidates=candidates
    )
    start_time = time.process_time()
    write_video_report(inputs, OutputManifest(directory, "video"))
    print(f"  one video's files: {time.process_time() - start_time:.2f} CPU-s")
    names = [f"video-{index}" for index in range(video_count)]
    for name in names:
        for suffix in ".js", ".json":
            shutil.copy(directory / f"report/video{suffix}", directory / f"report/{name}{suffix}")
    start_time = time.process_time()
    page = render_report(directory, "benchmark", {"videos": names, "failed": {}, "seconds": {}}, [])
    (directory / "report.html").write_text(page, "utf-8")
    print(f"  report.html: {time.process_time() - start_time:.2f} CPU-s, {len(page) / 1e6:.1f} MB")


def measure_opening(path: Path) -> None:
    """Print the wall time, and the CPU time of the page's main thread."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")

        def get_thread_time() -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(item["value"] for item in metrics if item["name"] == "ThreadTime")

        start_time = time.perf_counter()
        page.goto(path.absolute().as_uri())
        page.wait_for_selector("#events .card")
        wall_time, thread_time = time.perf_counter() - start_time, get_thread_time()
        print(f"  open: {wall_time:.2f} s, {thread_time:.2f} CPU-s")
        for _ in range(STEP_COUNT):
            page.keyboard.press("ArrowRight")
            page.evaluate("new Promise(requestAnimationFrame)")
        step_time = (get_thread_time() - thread_time) / STEP_COUNT
        print(f"  step one frame: {1000 * step_time:.0f} CPU-ms")


if __name__ == "__main__":
    for case, (videos, frames) in CASES.items():
        print(f"{videos} videos of {frames} frames")
        write_report(Path(sys.argv[1], case), videos, frames)
        measure_opening(Path(sys.argv[1], case, "report.html"))
