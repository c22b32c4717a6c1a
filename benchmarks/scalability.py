"""How cost grows with frames, frame size, objects, videos and sweep points."""

import argparse
import json
import tempfile
from collections.abc import Iterable
from io import BytesIO
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from timing import (
    BASELINE_COMMAND,
    VOSFLOW_COMMAND,
    print_rule_costs,
    read_rule_costs,
    repeat_option,
    time_command,
)

from vosflow.data.image_reader import list_files, read_image
from vosflow.outputs.video_encoder import write_video


def _loop_frames(frames: list[Path], count: int) -> Iterable[Path]:
    return islice(cycle(frames + frames[-2:0:-1]), count)


def _write_test_video(
    data_directory: Path, path: Path, count: int, shape: tuple[int, int]
) -> list[object]:
    frames = _loop_frames(
        list_files(data_directory / "davis-24fps/JPEGImages/480p/car-shadow"), count
    )
    write_video(
        path,
        (cv2.resize(read_image(frame), shape[::-1]) for frame in frames),
        np.arange(count) / 24,
        shape,
    )
    return [path, "--mask", data_directory / "davis-24fps/Annotations/480p/car-shadow/00000.png"]


def measure_length(data_directory: Path, work_directory: Path, options: list[str]) -> None:
    costs = []
    for count in 200, 2000:
        output_directory, video = (
            work_directory / str(count),
            _write_test_video(data_directory, work_directory / f"{count}.mp4", count, (480, 854)),
        )
        total_seconds = time_command(
            *VOSFLOW_COMMAND,
            "run",
            *video,
            "--out",
            output_directory,
            "--set",
            "outputs.exports=[coco, mots]",
            *options,
        )
        cache_bytes = sum(path.stat().st_size for path in (output_directory / "cache").rglob("*"))
        print(
            f"{count} frames: {total_seconds:.0f} s, {cache_bytes / count / 1000:.0f} KB of cache a frame"
        )
        costs.append(read_rule_costs(output_directory))
    for rule, (seconds, megabytes) in costs[0].items():
        long_costs = costs[1][rule]
        print(
            f"  {rule:<12} time ×{long_costs[0] / seconds:.1f}, memory ×{long_costs[1] / megabytes:.2f}"
        )


def measure_frame_size(data_directory: Path, work_directory: Path, options: list[str]) -> None:
    for shape in (480, 854), (1080, 1920), (2160, 3840):
        output_directory, video = (
            work_directory / str(shape[0]),
            _write_test_video(data_directory, work_directory / f"{shape[0]}.mp4", 40, shape),
        )
        total_seconds = time_command(
            *VOSFLOW_COMMAND, "run", *video, "--out", output_directory, *options
        )
        print(f"{shape[0]}p: {total_seconds:.1f} s for 40 frames")
        print_rule_costs(output_directory, total_seconds)


def _write_first_objects(mask: Path, count: int, directory: Path) -> Path:
    labels = Image.open(mask)
    mask_path = Image.fromarray(
        np.asarray(labels) * np.isin(labels, np.unique(labels)[1 : count + 1])
    )
    mask_path.putpalette(labels.getpalette())
    mask_path.save(directory / mask.name)
    return directory / mask.name


def measure_object_count(data_directory: Path, work_directory: Path, options: list[str]) -> None:
    frames, [mask] = (
        data_directory / "clips/crowd/frames",
        list_files(data_directory / "clips/crowd/masks"),
    )
    for count in 1, 4, 16:
        output_directory, mask_path = (
            work_directory / str(count),
            _write_first_objects(mask, count, work_directory),
        )
        total_seconds = time_command(
            *VOSFLOW_COMMAND,
            "run",
            frames,
            "--mask",
            mask_path,
            "--out",
            output_directory,
            *options,
        )
        print(f"{count} of the crowd: {total_seconds:.1f} s")
        print_rule_costs(output_directory, total_seconds)


def measure_crowd(data_directory: Path, work_directory: Path, options: list[str]) -> None:
    """SAM 2.1 runs on one object and on two, and its time is extrapolated linearly."""
    frames, [mask] = (
        data_directory / "clips/crowd/frames",
        list_files(data_directory / "clips/crowd/masks"),
    )
    vosflow_seconds = time_command(
        *VOSFLOW_COMMAND, "run", frames, "--mask", mask, "--out", work_directory / "out", *options
    )
    print_rule_costs(work_directory / "out", vosflow_seconds)
    ids, baseline_seconds = np.unique(Image.open(mask))[1:], []
    (work_directory / "JPEGImages/480p").mkdir(parents=True)
    (work_directory / "JPEGImages/480p/crowd").symlink_to(frames.resolve())
    (work_directory / "Annotations/480p/crowd").mkdir(parents=True)
    for count in 1, 2:
        _write_first_objects(mask, count, work_directory / "Annotations/480p/crowd")
        baseline_seconds.append(
            time_command(
                *BASELINE_COMMAND, work_directory, work_directory / "baseline", "--video", "crowd"
            )
        )
    extrapolated_seconds = baseline_seconds[0] + (len(ids) - 1) * (
        baseline_seconds[1] - baseline_seconds[0]
    )
    print(
        f"{len(ids)} objects: {vosflow_seconds:.0f} s; SAM 2.1 {baseline_seconds[0]:.0f} s for 1, "
        f"{baseline_seconds[1]:.0f} s for 2, "
        f"so {extrapolated_seconds:.0f} s: ×{extrapolated_seconds / vosflow_seconds:.1f}"
    )


def measure_video_count(data_directory: Path, work_directory: Path, options: list[str]) -> None:
    """YouTube-VOS 2018 valid's real list of videos, objects and frames, with tiny frames."""
    meta, root = (
        (data_directory / "youtube-vos/valid_2018_meta.json").read_text(),
        work_directory / "vos/valid",
    )
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (32, 32, 3), np.uint8)).save(
        jpeg := BytesIO(), "JPEG"
    )
    for name, video in json.loads(meta)["videos"].items():
        for directory in "JPEGImages", "Annotations":
            (root / directory / name).mkdir(parents=True)
        masks: dict[str, np.ndarray] = {}
        for label, metadata in video["objects"].items():
            masks.setdefault(metadata["frames"][0], np.zeros((32, 32), np.uint8))[4 * int(label) :][
                :4, 8:24
            ] = int(label)
            for frame in metadata["frames"]:
                (root / "JPEGImages" / name / f"{frame}.jpg").write_bytes(jpeg.getvalue())
        for frame, labels in masks.items():
            Image.fromarray(labels).save(root / "Annotations" / name / f"{frame}.png")
    (root / "meta.json").write_text(meta)
    minimal_settings = [
        "detections.sam2.side=128",
        "detections.max_step=25",
        "detections.max_change=25",
        "masks.backend=coarse",
        "reid.backend=colour",
    ]
    arguments = [
        root.parent,
        "--out",
        work_directory / "out",
        *repeat_option("--set", minimal_settings),
        *options,
    ]
    print(f"first planning: {time_command(*VOSFLOW_COMMAND, 'plan', *arguments):.1f} s", flush=True)
    print(f"the run: {time_command(*VOSFLOW_COMMAND, 'run', *arguments):.0f} s")
    print(f"jobs: {len(list(work_directory.glob('out/cache/workflow/logs/**/*.log')))}")
    print(f"a run with nothing to do: {time_command(*VOSFLOW_COMMAND, 'run', *arguments):.1f} s")


def measure_sweep(data_directory: Path, work_directory: Path, options: list[str]) -> None:
    """Give `--out` a directory with a finished run on davis-6fps val, to skip the first run."""
    run = [
        *VOSFLOW_COMMAND,
        "run",
        data_directory / "davis-6fps",
        "--out",
        work_directory / "out",
        *options,
    ]
    time_command(*run)
    print(
        f"one changed tracks setting: {time_command(*run, '--set', 'tracks.similarity_weight=0.75'):.1f} s"
    )
    grid = [
        "sweep.grid.tracklets.min_iou=[0.02, 0.1, 0.2, 0.3]",
        "sweep.grid.tracks.similarity_weight=[0.5, 0.6, 0.7, 0.9, 1]",
    ]
    print(f"20 points: {time_command(*run, *repeat_option('--set', grid)):.1f} s")


def main() -> None:
    benchmarks = {
        "length": measure_length,
        "size": measure_frame_size,
        "objects": measure_object_count,
        "crowd": measure_crowd,
        "videos": measure_video_count,
        "sweep": measure_sweep,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `vosflow run`."
    )
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument(
        "data", type=Path, help="holds davis-6fps, davis-24fps, clips and youtube-vos"
    )
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as work_directory:
        benchmarks[args.benchmark](args.data, Path(work_directory), options)


if __name__ == "__main__":
    main()
