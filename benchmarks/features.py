"""Time each feature as a user calls it, through the CLI and Python, on a generated video.

    python benchmarks/features.py DIRECTORY --size 3840x2160 --frames 2000 [--only run blur-video]

No backend has a network: the true masks are the precomputed proposals. `run` comes first, and the
other steps use its results. A step's CPU time includes every process's start-up; its memory is that
of the largest process. A second call with the same DIRECTORY reuses the video and the run.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from pathlib import Path

from generated_video import generate_video, parse_shape
from timing import VOSFLOW_COMMAND, read_rule_costs, repeat_option

from vosflow.outputs.exporters.registry import EXPORTERS
from vosflow.structures import rle
from vosflow.structures.types import Shape

EXTERNAL_BACKEND = """
import numpy as np

class MeanColor:
    uses_network = False

    def __init__(self, settings, runtime):
        pass

    def embed(self, image, masks):
        vectors = np.array([image[::4, ::4][mask[::4, ::4]].mean(0) + 1 for mask in masks])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
"""
SEGMENT_ARRAYS = """
import av, json
settings = json.load(open("settings.json"))
frames = (frame.to_ndarray(format="rgb24") for frame in av.open("clip.mp4").decode(video=0))
labels = vosflow.load("results/default").labels(0)
del settings["input"], settings["mask"]
vosflow.segment(frames, mask=labels, settings=settings, name="arrays", cores=1)
"""
RUN_COMMAND = [*VOSFLOW_COMMAND, "run", "--config", "settings.json", "--cores", "1"]
INSPECT_COMMAND = [*VOSFLOW_COMMAND, "inspect", "results/default"]


def build_python_command(code: str) -> list[str]:
    return [sys.executable, "-c", f"import vosflow\n{code}"]


STEPS = {
    "run": RUN_COMMAND,
    "nothing to do": RUN_COMMAND,
    **{
        name: [*RUN_COMMAND, "--set", f"outputs.exports=[{name}]"]
        for name in EXPORTERS
        if name not in ("davis", "youtube-vos")
    },
    "sweep.external": [*RUN_COMMAND, "--set", "sweep.external={other: other}"],
    "inspect flow": [*INSPECT_COMMAND, "flow"],
    "inspect tracklets": [*INSPECT_COMMAND, "tracklets"],
    "inspect --frame": [*INSPECT_COMMAND, "masks", "--frame", "20"],
    "load_stage": build_python_command("vosflow.load_stage('results/default', 'selection')"),
    "to_dataframe": build_python_command("vosflow.load('results/default').to_dataframe()"),
    "render_frame": build_python_command("vosflow.load('results/default').render_frame(-1)"),
    "external backend": [*RUN_COMMAND, "--name", "own", "--set", "reid.backend=own:MeanColor"],
    "arrays in": build_python_command(SEGMENT_ARRAYS),
}


def write_inputs(shape: Shape, frame_count: int, object_count: int, pan_speed: int) -> None:
    """Write the video, its proposals and prompt, another method's masks and the settings."""
    from vosflow.outputs.png_encoder import encode_labels
    from vosflow.structures.result import Result

    tracks = generate_video(Path("clip.mp4"), shape, frame_count, object_count, pan_speed)
    proposals = [
        {"image_id": frame, "segmentation": rle.to_coco(counts, shape)}
        for frame, counts in zip(tracks.frame.tolist(), tracks.mask, strict=True)
    ]
    Path("proposals.json").write_text(json.dumps(proposals))
    result = Result("clip", shape, [""] * frame_count, [], {}, tracks)
    Path("other/clip").mkdir(parents=True)
    for frame in range(frame_count):
        # The other method lags by one frame.
        content = encode_labels(result.labels(max(frame - 1, 0)))
        Path(f"other/clip/{frame:05d}.png").write_bytes(content)
    shutil.copyfile("other/clip/00000.png", "clip.png")
    Path("own.py").write_text(EXTERNAL_BACKEND)
    settings = {
        "input": "clip.mp4",
        "mask": "clip.png",
        "detections": {"backend": "precomputed", "precomputed": {"path": "proposals.json"}},
        "masks": {"backend": "coarse"},
        "reid": {"backend": "colour"},
    }
    Path("settings.json").write_text(json.dumps(settings))


def measure_command(command: list[str]) -> tuple[float, float]:
    """Return the CPU seconds of a command's processes, and the largest one's peak memory in MB."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--size", type=parse_shape, default="854x480")
    parser.add_argument("--frames", type=int, default=50)
    parser.add_argument("--objects", type=int, choices=(1, 2, 3), default=3)
    parser.add_argument("--pan", type=int, default=2, help="the background's pixels a frame")
    parser.add_argument("--only", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--set", action="append", default=[], help="a setting for every run")
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    os.chdir(options.directory)
    if not Path("settings.json").exists():
        # A child inherits its parent's peak memory, so the parent generates no frames.
        arguments = options.size, options.frames, options.objects, options.pan
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(write_inputs, arguments)
    print(f"{'step':<20}{'CPU s':>8}{'peak MB':>9}")
    for name in options.only:
        command = STEPS[name]
        if command[: len(RUN_COMMAND)] == RUN_COMMAND:
            command = [*command, *repeat_option("--set", options.set)]
        seconds, megabytes = measure_command(command)
        print(f"{name:<20}{seconds:>8.1f}{megabytes:>9.0f}", flush=True)
        if name == "run":
            for rule, cost in read_rule_costs(Path("results")).items():
                print(f"  {rule:<26}{cost.peak_memory_mb:>9.0f}", flush=True)


if __name__ == "__main__":
    main()
