"""Measure the speed and orientation error of the tracks CSV on isolated, elongated animals.

    python benchmarks/measurements.py DATASET RUN_DIRECTORY

DATASET has the DAVIS layout and exact masks. The reference is independent of vosflow's code:
scikit-image's centroid and major axis of the true masks, and a cubic spline's derivative.
A row counts if the true animal touches no other on that frame and on both neighbors, and, for
tracked masks, if the track is on that animal (IoU above 0.5) on all three.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.interpolate import CubicSpline
from skimage.measure import regionprops

from vosflow.outputs.measurements import compute_track_columns
from vosflow.storage.result_file import read_result
from vosflow.structures import rle
from vosflow.structures.result import Result
from vosflow.structures.schemas import Tracks
from vosflow.structures.types import Array


def compute_errors(result: Result, true_labels: list[Array]) -> list[tuple[float, float]]:
    """Return the relative speed error and the orientation error in degrees of each valid row."""
    columns = compute_track_columns(result)
    errors = []
    for object_id in result.objects:
        masks = [labels == object_id for labels in true_labels]
        is_valid = [
            mask.any()
            and set(labels[ndimage.binary_dilation(mask, iterations=2)]) <= {0, object_id}
            and (mask & (tracked := result.mask(frame, object_id))).sum()
            > (mask | tracked).sum() / 2
            for frame, (labels, mask) in enumerate(zip(true_labels, masks, strict=True))
        ]
        rows = columns["object"] == object_id
        for (run,) in ndimage.find_objects(ndimage.label(is_valid)[0]):
            if run.stop - run.start < 3:
                continue
            regions = [regionprops(mask.view(np.uint8))[0] for mask in masks[run]]
            times = result.times[run]
            velocity = CubicSpline(times, [region.centroid for region in regions])(times, 1)
            speed_errors = np.abs(columns["speed"][rows][run] / np.hypot(*velocity.T) - 1)
            # scikit-image measures from the row axis toward the column axis.
            angles = 90 - np.degrees([region.orientation for region in regions])
            angle_errors = np.abs((columns["orientation"][rows][run] - angles + 90) % 180 - 90)
            errors += zip(speed_errors[1:-1], angle_errors[1:-1], strict=True)
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("run_directory", type=Path)
    options = parser.parse_args()
    errors: dict[str, list[tuple[float, float]]] = {"true masks": [], "tracked masks": []}
    for path in sorted(options.run_directory.glob("tracks/*.h5")):
        result = read_result(path)
        directory = options.dataset / "Annotations/480p" / result.video
        labels = [np.array(Image.open(directory / f"{name}.png")) for name in result.frame_names]
        true_tracks = Tracks.from_rows(
            {"object": object_id, "frame": frame, "confidence": 1, "mask": rle.encode(mask)}
            for frame, frame_labels in enumerate(labels)
            for object_id in result.objects
            if (mask := frame_labels == object_id).any()
        )
        errors["true masks"] += compute_errors(replace(result, tracks=true_tracks), labels)
        errors["tracked masks"] += compute_errors(result, labels)
    for name, rows in errors.items():
        median, high = np.percentile(rows, [50, 95], axis=0)
        print(
            f"{name}: {len(rows)} rows; speed error median {median[0]:.1%}, 95th percentile "
            f"{high[0]:.1%}; orientation error median {median[1]:.2f}°, 95th percentile {high[1]:.2f}°"
        )


if __name__ == "__main__":
    main()
