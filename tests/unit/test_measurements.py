"""Velocity, speed and orientation in the tracks CSV."""

import cv2
import numpy as np
import pytest
from support.export_runner import build_result, read_csv, run_exports
from support.synthetic_data import generate_scene, write_video_file

from vosflow.outputs.measurements import compute_track_columns, compute_velocity


def draw_ellipse(center, degrees):
    rows, columns = np.mgrid[:200, :200]
    offset = (columns - center[0] + 1j * (rows - center[1])) * np.exp(-1j * np.radians(degrees))
    return ((offset.real / 18) ** 2 + (offset.imag / 7) ** 2 <= 1).astype(np.uint8)


def test_speed_and_orientation_of_an_ellipse_on_a_circle():
    times = np.cumsum(np.random.default_rng(0).uniform(0.03, 0.08, 60))
    angles, radius = 1.5 * times, 60
    headings = np.degrees(angles) + 90
    centers = 100 + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    labels = [draw_ellipse(*pose) for pose in zip(centers, headings, strict=True)]
    columns = compute_track_columns(build_result(labels, times), units_per_pixel=0.5)
    assert np.median(np.abs(columns["speed"] / (0.5 * 1.5 * radius) - 1)) < 0.02
    directions = np.degrees(np.arctan2(columns["velocity_y"], columns["velocity_x"]))
    assert np.abs((directions - headings + 180) % 360 - 180).max() < 8
    assert np.abs((columns["orientation"] - headings + 90) % 180 - 90).max() < 2


@pytest.mark.parametrize("seed", range(5))
def test_velocity_is_exact_for_constant_acceleration(seed):
    random = np.random.default_rng(seed)
    times = np.cumsum(random.uniform(0.01, 1, 12))
    velocity, acceleration = random.normal(size=(2, 3, 2))
    t = times[:, None, None]
    estimate = compute_velocity(velocity * t + acceleration * t**2 / 2, times)
    assert np.allclose(estimate[1:-1], (velocity + acceleration * t)[1:-1])


def test_velocity_does_not_span_an_absence():
    labels = [np.zeros((20, 100), np.uint8) for _ in range(6)]
    for frame, left in {0: 0, 1: 2, 3: 80, 5: 30}.items():
        cv2.rectangle(labels[frame], (left, 5), (left + 9, 8), 1, cv2.FILLED)
    columns = compute_track_columns(build_result(labels, times=range(6)))
    assert np.array_equal(columns["velocity_x"], [2, 2, *[np.nan] * 4], equal_nan=True)
    assert columns["status"].tolist()[1:4] == ["tracked", "occluded", "tracked"]


def test_csv_uses_true_timestamps_and_real_units(tmp_path):
    frames = [generate_scene(n)[0] for n in range(4)]
    clip = write_video_file(tmp_path / "clip.mp4", frames, "libx264", 25, [0, 1, 2, 6])

    def get_labels(frame):
        labels = generate_scene(frame)[1]
        return labels * (labels != 1) if frame == 3 else labels

    run_exports(clip, tmp_path, {"units_per_pixel": 1e-9, "length_unit": "m"}, get_labels)
    path = tmp_path / "default/tracks/clip.csv"
    lines = path.read_text().splitlines()
    assert lines[0] == (
        "frame,time,object,name,visible,area,centroid_x,centroid_y,left,top,right,bottom,"
        "confidence,status,velocity_x,velocity_y,speed,orientation"
    )
    assert lines[2] == "00000,0.0,2,m2,1,784,103.5,69.5,90,56,118,84,0.9,tracked,-5e-08,0,5e-08,0.0"
    assert lines[7] == "00003,0.24,1,m1,0,0,,,,,,,,lost,,,,"
    assert float(read_csv(path)[-1]["speed"]) * 1e9 == pytest.approx(2 / 0.16)
