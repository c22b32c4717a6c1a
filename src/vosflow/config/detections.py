from typing import Literal, Self

from pydantic import model_validator

from vosflow.config.base import (
    BaseSettings,
    ModelName,
    UserPath,
    declare_checkpoint,
    declare_setting,
)
from vosflow.config.external import ClassPath, PluggableStageSettings

SAM2_TINY = "facebook/sam2.1-hiera-tiny"
RCNN_SOURCE = "Siam R-CNN configuration"


class Sam2ModelSettings(BaseSettings):
    model: ModelName = declare_setting(
        SAM2_TINY, "A SAM 2.1 model of any size, on huggingface.co or in a directory."
    )


class Sam2DetectorSettings(Sam2ModelSettings):
    side: int = declare_setting(
        640, "Frames are resized to about this many pixels squared.", ge=128, le=1440
    )
    memories: int = declare_setting(6, "Recent frames that memory attention reads.", ge=0, le=6)
    margin: int = declare_setting(
        12, "Minimum margin of the search window, in 16-pixel tokens.", ge=1, le=256
    )
    drop_twins: bool = declare_setting(
        True, "Remove a distractor from a mask that suddenly covers both it and the object."
    )


class RcnnDetectorSettings(BaseSettings):
    checkpoint: ModelName | None = declare_checkpoint()
    side: int = declare_setting(
        800, "The frames' short side.", paper=800, source=RCNN_SOURCE, ge=64, le=1600
    )
    proposals: int = declare_setting(
        1000, "Regions from the RPN.", paper=1000, source=RCNN_SOURCE, ge=1, le=5000
    )
    score_floor: float = declare_setting(
        0.005, "Minimum score of a detection.", paper=0.005, source=RCNN_SOURCE, ge=0, le=1
    )
    nms_iou: float = declare_setting(
        0.5,
        "A box that overlaps a better one more is dropped.",
        paper=0.5,
        source=RCNN_SOURCE,
        gt=0,
        le=1,
    )
    max_detections: int = declare_setting(
        100, "For each object and frame.", paper=100, source=RCNN_SOURCE, ge=1, le=1000
    )


class PrecomputedSettings(BaseSettings):
    path: UserPath | None = declare_setting(
        None, "A COCO JSON file of proposals, or a directory of `<video>.json`."
    )
    min_score: float = declare_setting(
        0.05, "Proposals with a lower score are ignored.", ge=0, le=1
    )
    appearance_weight: float = declare_setting(
        0.6,
        "Weight of color in a proposal's affinity to an object; the rest is box IoU after flow.",
        ge=0,
        le=1,
    )


class DetectionSettings(PluggableStageSettings):
    """Scored candidates for each object and frame, conditioned on its prompt mask."""

    backend: Literal["sam2", "rcnn", "precomputed"] | ClassPath = declare_setting(
        "sam2", "The detector.", paper="rcnn"
    )
    max_step: int = declare_setting(
        8, "Detect at least this often; flow fills the frames between.", paper=1, ge=1, le=25
    )
    max_change: float = declare_setting(
        0.18,
        "Detect sooner once the root sum of squares of the flow residuals reaches this.",
        ge=0,
        le=25,
    )
    min_agreement: float = declare_setting(
        0.6,
        "Detect halfway too, if the masks warped there from both ends have a lower IoU than "
        "this (adjusted for a thin object). A step over one frame is exempt.",
        ge=0,
        le=1,
    )
    look_back: int = declare_setting(
        4,
        "Up to this many low-confidence keyframes are detected again, backward from a more confident one.",
        paper=0,
        ge=0,
        le=25,
    )
    focus_margin: int | None = declare_setting(
        None,
        "Farther than this from every object's expected box, in pixels at 480p, the `sam2` detector "
        "encodes a quarter of the frame's cells; null encodes all.",
        ge=0,
        le=480,
    )
    sam2: Sam2DetectorSettings = Sam2DetectorSettings()
    rcnn: RcnnDetectorSettings = RcnnDetectorSettings()
    precomputed: PrecomputedSettings = PrecomputedSettings()

    @model_validator(mode="after")
    def _check_proposals_exist(self) -> Self:
        path = self.precomputed.path
        if self.backend == "precomputed" and not (path and path.exists()):
            raise ValueError(
                f"precomputed.path must name an existing file or directory, not {path}"
            )
        return self
