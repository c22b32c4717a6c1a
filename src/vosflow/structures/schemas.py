"""The tables that stages exchange. Frames are indices among the selected frames; masks are RLE."""

# The _declare_* helpers return dataclasses.field objects, which are not shared defaults.
# ruff: noqa: RUF009

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from vosflow.structures.table import Table, declare_column
from vosflow.structures.types import Array

# A row with a lower `confidence` is flagged for review.
LOW_CONFIDENCE = 0.5


class TrackState(StrEnum):
    """The state of one object on one frame."""

    # The frame has a mask: these are the values of `Tracks.status`.
    TRACKED = "tracked"
    CONTACT = "contact"  # touches or overlaps another object
    LOW_CONFIDENCE = "low confidence"
    INTERPOLATED = "interpolated"  # no usable detection: recovered by template matching
    # The frame has no mask.
    OCCLUDED = "occluded"  # the object has a mask on both an earlier and a later frame
    LOST = "lost"  # after the object's last mask
    UNSEEN = "not yet seen"  # before the object's first mask
    # Only where the caller of `compute_track_states` passes the prompt frames.
    GIVEN = "given"
    # Only where it passes the absences: a range without masks in which the user marked one.
    ABSENT = "absent"


def _declare_object() -> Any:
    return declare_column(np.int32, description="Object ID")


def _declare_frame() -> Any:
    return declare_column(np.int32, description="Index among the selected frames", unit="frame")


def _declare_box() -> Any:
    return declare_column(np.float32, 4, description="Left, top, right and bottom", unit="pixel")


def _declare_mask() -> Any:
    return declare_column("O", description="COCO compressed RLE")


def _declare_score(description: str) -> Any:
    return declare_column(np.float32, description=description, unit="1")


@dataclass(frozen=True, eq=False)
class PromptMasks(Table):
    """The prompts, as masks."""

    object: Array = _declare_object()
    frame: Array = _declare_frame()
    mask: Array = _declare_mask()


@dataclass(frozen=True, eq=False)
class Detections(Table):
    """Detections or refined masks. An object's candidates on a frame are listed best first."""

    object: Array = _declare_object()
    frame: Array = _declare_frame()
    box: Array = _declare_box()
    score: Array = _declare_score("Probability that the detection is the object")
    quality: Array = _declare_score("Predicted IoU of the mask")
    mask: Array = declare_column("O", description="COCO compressed RLE; empty for a box alone")
    given: Array = declare_column(bool, description="The row is a prompt")
    interpolated: Array = declare_column(bool, description="The detector skipped the frame")
    prompt_frame: Array = declare_column(
        np.int32,
        description="Frame of the prompt that the row was tracked from; -1 if not recorded",
        unit="frame",
        optional=True,
    )

    def __post_init__(self) -> None:
        if self.prompt_frame is None:
            vars(self)["prompt_frame"] = np.where(self.given, self.frame, -1)
        super().__post_init__()


@dataclass(frozen=True, eq=False)
class FrameStatistics(Table):
    """How each frame differs from the previous one."""

    change: Array = _declare_score("Photometric residual after flow warping, 0 to 1")
    shot: Array = declare_column(np.int32, description="Shot index; increases at each cut")


@dataclass(frozen=True)
class OpticalFlow:
    """Downsampled flow fields of shape (rows, columns, 2): (x, y) offsets in grid cells."""

    motion: FrameStatistics
    to_previous: Sequence[Array]  # item t is defined on frame t + 1
    to_next: Sequence[Array]  # item t is defined on frame t

    def field(self, source: int, target: int) -> Array:
        """Return the field that backward-warps frame `source` onto the adjacent frame `target`."""
        return self.to_previous[source] if target > source else self.to_next[target]


@dataclass(frozen=True, eq=False)
class Tracklets(Table):
    """One row for each refined mask."""

    tracklet: Array = declare_column(np.int32, description="Tracklet index")


@dataclass(frozen=True, eq=False)
class Embeddings(Table):
    """One row for each refined mask."""

    vector: Array = declare_column(np.float16, 0, description="ReID embedding", unit="1")


@dataclass(frozen=True, eq=False)
class SelectionResults(Table):
    """One row for each refined mask: its tracklet's scores, and the outcome of the selection.

    `object` is the object whose tracker produced the mask. The scores are for `assigned`, if set.
    """

    object: Array = _declare_object()
    frame: Array = _declare_frame()
    box: Array = _declare_box()
    tracklet: Array = declare_column(np.int32, description="Tracklet index")
    similarity: Array = _declare_score("S: similarity to the object's prompted tracklet")
    interaction: Array = _declare_score("I: 1 minus the greatest similarity to another object")
    confidence: Array = _declare_score("Detection score times predicted IoU")
    distance: Array = _declare_score("Embedding distance to the object after a cut or an absence")
    final: Array = _declare_score("F: the score that ranks the tracklet")
    verdict: Array = declare_column("O", description="Why the mask was selected or rejected")
    assigned: Array = declare_column(np.int32, description="The object that got the mask, or 0")
    margin: Array = _declare_score("Lead of the assigned object over any other, from -1 to 1")


@dataclass(frozen=True, eq=False)
class Tracks(Table):
    """The result: one row for each object on each frame where it is visible. Masks are disjoint.

    If `status` is omitted, it is derived from `confidence`.
    """

    object: Array = _declare_object()
    frame: Array = _declare_frame()
    confidence: Array = _declare_score("Confidence in the mask and its identity, 0 to 1")
    mask: Array = _declare_mask()
    status: Array = declare_column(
        "O", description="tracked, contact, low confidence or interpolated", optional=True
    )

    def __post_init__(self) -> None:
        if self.status is None:
            is_low = np.less(self.confidence, LOW_CONFIDENCE)
            status = np.where(is_low, TrackState.LOW_CONFIDENCE.value, TrackState.TRACKED.value)
            vars(self)["status"] = status.tolist()
        super().__post_init__()


@dataclass(frozen=True, eq=False)
class FrameMetrics(Table):
    """One row for each object on each frame that has ground truth."""

    object: Array = _declare_object()
    frame: Array = _declare_frame()
    j: Array = declare_column(np.float64, description="Region similarity (IoU)", unit="1")
    f: Array = declare_column(np.float64, description="Boundary F-measure", unit="1")
