"""The posteriors, adaptation targets and figure of an OnAVOS run."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import h5py
import numpy as np

from vosflow.storage import hdf5
from vosflow.storage.frame_arrays import FrameArray, require_frame_array
from vosflow.storage.shard_reader import VideoGroup
from vosflow.structures.types import DONT_CARE, Array

# Posteriors are stored as -log(1 - p), whose resolution grows toward p = 1, where objects compete.
# This step puts p = 0.5 on the edge between two values, so rounding moves no pixel across it.
LOG_PROBABILITY_STEP = math.log(2) / 88.5
MAX_PROBABILITY = np.nextafter(1.0, 0.0)
FIGURE_DATASET = "adaptation_figure"


class PosteriorArray(FrameArray):
    """One object's (height, width) float64 probabilities, by frame."""

    def __getitem__(self, frame_index: Any) -> Any:
        return -np.expm1(-super().__getitem__(frame_index), dtype=np.float64)


class AdaptationArrays(NamedTuple):
    """One object's OnAVOS run."""

    posteriors: PosteriorArray
    targets: FrameArray


def write_adaptation_step(
    file: h5py.File,
    object_id: int,
    frame_index: int,
    frame_count: int,
    posteriors: Array,
    targets: Array,
) -> None:
    """Stores (height, width) `posteriors`, and `targets` at half that resolution."""
    log_background = np.log1p(-np.minimum(posteriors, MAX_PROBABILITY, dtype=np.float64))
    quantized = np.round(-log_background / LOG_PROBABILITY_STEP).astype(np.uint16)
    for name, values, fill_value, description in (
        ("posteriors", quantized, 0, f"-log(1 - p), in steps of {LOG_PROBABILITY_STEP}."),
        ("targets", targets[::2, ::2], DONT_CARE, "0 is negative, 1 positive and 255 ignored."),
    ):
        dataset = require_frame_array(
            file, f"{name}/{object_id}", frame_count, values, fill_value, description
        )
        dataset[frame_index] = values


def add_adaptation_figure(file: h5py.File, png: bytes) -> None:
    dataset = file.create_dataset(
        FIGURE_DATASET, data=np.frombuffer(png, np.uint8), fletcher32=True
    )
    hdf5.describe_dataset(dataset, "A PNG file of the adaptation targets.", None)


@contextmanager
def open_adaptation_arrays(source: VideoGroup) -> Iterator[dict[int, AdaptationArrays]]:
    with source.open() as group:
        yield {
            object_id: AdaptationArrays(
                PosteriorArray(group, f"posteriors/{object_id}", LOG_PROBABILITY_STEP),
                FrameArray(group, f"targets/{object_id}", 1),
            )
            for object_id in sorted(map(int, group.get("posteriors", ())))
        }
