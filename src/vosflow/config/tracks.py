"""Settings of the `tracklets` and `tracks` stages."""

from typing import Literal

from vosflow.config.base import StageSettings, declare_setting


class TrackletSettings(StageSettings):
    """Masks linked from frame to frame by flow warping and Hungarian matching."""

    min_iou: float = declare_setting(
        0.05, "Minimum IoU of a warped mask and its match.", paper=0.05, gt=0, le=1
    )
    score_weight: float = declare_setting(
        1.0, "Preference for links between masks of similar score.", paper=0.0, ge=0, le=10
    )
    end_at_contact: bool = declare_setting(
        True,
        "End a tracklet where its area jumps, or an overlap with another object begins or ends.",
        paper=False,
    )


class TrackSettings(StageSettings):
    """Tracklets assigned to objects, and overlaps resolved."""

    assignment: Literal["joint", "greedy"] = declare_setting(
        "joint",
        "`joint` lets any object take any tracklet, by appearance, motion and mutual exclusion; "
        "`greedy` selects among each object's own tracklets, by F.",
        paper="greedy",
    )
    recover: bool = declare_setting(
        True,
        "In the joint assignment, find undetected objects by template matching, and split merged "
        "masks.",
        paper=False,
    )
    similarity_weight: float = declare_setting(
        0.8, "Weight of S in F; the rest goes to the interaction score I.", paper=0.8, ge=0, le=1
    )
    confidence_weight: float = declare_setting(
        0.7, "Weight of the detector's confidence against F.", paper=0.0, ge=0, le=1
    )
    min_length: int = declare_setting(1, "Shorter tracklets are dropped.", paper=3, ge=1, le=1000)
    max_overlap: float = declare_setting(
        0.8, "Maximum IoU with another object's selected mask.", paper=0.5, ge=0, le=1
    )
    own_part: float | None = declare_setting(
        0.05,
        "Masks above `max_overlap` are both kept if the smaller is nearly as confident and over "
        "this fraction of the larger lies outside it, not counting thin regions; null for never.",
        paper=None,
        ge=0,
        le=1,
    )
    judge_disputes: bool = declare_setting(
        True,
        "In the joint assignment, favor the object that a tracklet resembles more than any other.",
        paper=False,
    )
    min_score: float = declare_setting(
        0.5, "A mask with a lower detection score is never selected.", paper=0.0, ge=0, le=1
    )
    max_distance: float | None = declare_setting(
        0.62,
        "After a cut, the maximum ReID distance to the object's earlier views; null for no limit.",
        paper=None,
        ge=0,
    )
    conflicts: Literal["trim", "drop"] = declare_setting(
        "trim",
        "In the greedy selection, a conflicting tracklet loses those frames, or is dropped whole.",
        paper="drop",
    )
    shared_pixels: Literal["smaller", "confident"] = declare_setting(
        "smaller", "Where selected masks overlap, which object takes the pixels.", paper="confident"
    )
    shed_strays: bool = declare_setting(
        True, "Drop a separate component that makes a connected object too large.", paper=False
    )
    best_only: bool = declare_setting(
        False,
        "Skip association and take the detector's best candidate, for ablations.",
        paper=False,
    )
