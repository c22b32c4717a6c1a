"""Times whole processes, from an empty cache to masks on disk, beside stock SAM 2.1 tiny.

DATA holds `davis-24fps` (DAVIS 2017 layout) and `clips/crowd/{frames,masks}`. Weights are downloaded
first and not timed. The baseline runs in bf16 where that is native, and otherwise in fp32.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from timing import print_rule_costs

from vosflow.config.settings import RunSettings
from vosflow.evaluation.scoring import evaluate_masks
from vosflow.models import hub

REPOSITORY = Path(__file__).resolve().parents[1]
FRAMES, ANNOTATIONS = "JPEGImages/480p", "Annotations/480p"
SIZE_480P = 854, 480


class Workload(NamedTuple):
    inputs: Path  # a dataset whose `val` split is timed
    ground_truth: Path | None  # a dataset to score the masks against


class Measurement(NamedTuple):
    seconds: float
    score: float | None  # J&F, in percent


def build_clip(
    root: Path,
    frames: Sequence[Path],
    masks: Sequence[Path],
    frame_count: int,
    object_count: int = 1,
    size: tuple[int, int] = SIZE_480P,
) -> Workload:
    """Writes a one-video dataset that plays `frames` forward and backward, prompted on the first."""
    resized_frames = [root / f"{index}.jpg" for index in range(min(len(frames), frame_count))]
    resized_masks = [path.with_suffix(".png") for path in resized_frames[: len(masks)]]
    for source, target in zip(frames, resized_frames, strict=False):
        Image.open(source).resize(size).save(target, quality=95)
    for source, target in zip(masks, resized_masks, strict=False):
        labels = Image.open(source).resize(size, Image.Resampling.NEAREST)
        labels.point(lambda label: label * (label <= object_count)).save(target)
    indices = range(len(resized_frames))
    order = list(islice(cycle([*indices, *indices[-2:0:-1]]), frame_count))
    has_ground_truth = len(masks) > 1
    for name, mask_count in ("inputs", 1), ("truth", frame_count if has_ground_truth else 0):
        for directory in f"{FRAMES}/clip", f"{ANNOTATIONS}/clip", "ImageSets/2017":
            (root / name / directory).mkdir(parents=True)
        (root / name / "ImageSets/2017/val.txt").write_text("clip\n")
        for position, index in enumerate(order):
            (root / name / FRAMES / f"clip/{position:05}.jpg").hardlink_to(resized_frames[index])
        for position, index in enumerate(order[:mask_count]):
            (root / name / ANNOTATIONS / f"clip/{position:05}.png").hardlink_to(
                resized_masks[index]
            )
    return Workload(root / "inputs", root / "truth" if has_ground_truth else None)


def build_car_clip(frame_count: int, size: tuple[int, int], data: Path, root: Path) -> Workload:
    frames, masks = (
        sorted((data / "davis-24fps" / directory / "car-shadow").iterdir())
        for directory in (FRAMES, ANNOTATIONS)
    )
    return build_clip(root, frames, masks, frame_count, size=size)


def build_crowd_clip(data: Path, root: Path) -> Workload:
    frames, masks = (
        sorted((data / "clips/crowd" / name).iterdir()) for name in ("frames", "masks")
    )
    return build_clip(root, frames, masks, 2000, object_count=10)


def get_davis(data: Path, _: Path) -> Workload:
    return Workload(data / "davis-24fps", data / "davis-24fps")


WORKLOADS: dict[str, Callable[[Path, Path], Workload]] = {
    "fixed-cost": partial(build_car_clip, 8, (128, 72)),
    "one-object": partial(build_car_clip, 48, SIZE_480P),
    "davis": get_davis,
    "long-1": partial(build_car_clip, 2000, SIZE_480P),
    "long-10": build_crowd_clip,
}
# Each suite's workloads, presets, and the workloads on which the baseline runs.
SUITES = {
    "cpu": (["fixed-cost", "one-object", "davis"], ["default", "fast"], ["one-object"]),
    "gpu": (["davis", "long-1", "long-10"], ["default"], ["davis", "long-1", "long-10"]),
}


def measure_process(
    arguments: Sequence[object], checkout: Path, workload: Workload, mask_directory: Path
) -> Measurement:
    command = [sys.executable, *map(str, arguments)]
    search_path = [str(checkout.resolve() / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(search_path)}
    start_time = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)
    seconds = time.perf_counter() - start_time
    if workload.ground_truth is None:
        return Measurement(seconds, None)
    metrics = evaluate_masks(workload.ground_truth, mask_directory, "val")
    return Measurement(seconds, 100 * float(np.mean([item.jf for item in metrics])))


def measure_vosflow(workload: Workload, checkout: Path, preset: str, output: Path) -> Measurement:
    arguments = ["-m", "vosflow", "run", workload.inputs, "--split", "val", "--preset", preset]
    arguments += ["--out", output, "--name", "default"]
    measurement = measure_process(arguments, checkout, workload, output / "default/masks")
    if checkout == REPOSITORY:
        print_rule_costs(output, measurement.seconds)
    return measurement


def print_measurement(label: str, measurement: Measurement, reference: Measurement | None) -> None:
    score = "" if measurement.score is None else f", J&F {measurement.score:.1f}"
    ratio = f", {reference.seconds / measurement.seconds:.2f}× the baseline" if reference else ""
    print(f"  {label}: {measurement.seconds:.1f} s{score}{ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "--workload", action="append", choices=WORKLOADS, help="replaces the suite's"
    )
    parser.add_argument("--preset", action="append", help="replaces the suite's")
    parser.add_argument("--checkout", type=Path, help="also time this checkout of vosflow")
    parser.add_argument("--baseline", action=argparse.BooleanOptionalAction, help="on all, or none")
    options = parser.parse_args()
    workload_names, presets, baseline_names = SUITES[options.suite]
    for model in RunSettings().detections.sam2.model, RunSettings().reid.dinov2.model:
        hub.fetch_model(model)
    for name in options.workload or workload_names:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as directory:
            root, baseline = Path(directory), None
            workload = WORKLOADS[name](options.data.resolve(), root)
            if name in baseline_names if options.baseline is None else options.baseline:
                script, masks = REPOSITORY / "benchmarks/sam2_baseline.py", root / "baseline"
                baseline = measure_process(
                    [script, workload.inputs, masks], REPOSITORY, workload, masks
                )
                print_measurement("baseline", baseline, None)
            for preset in options.preset or presets:
                for index, checkout in enumerate(filter(None, [REPOSITORY, options.checkout])):
                    measurement = measure_vosflow(
                        workload, checkout, preset, root / f"{preset}-{index}"
                    )
                    print_measurement(f"{preset} in {checkout}", measurement, baseline)


if __name__ == "__main__":
    main()
