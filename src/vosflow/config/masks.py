from typing import Literal

from vosflow.config.base import (
    BaseSettings,
    ModelName,
    declare_checkpoint,
    declare_setting,
)
from vosflow.config.detections import Sam2ModelSettings
from vosflow.config.external import ClassPath, PluggableStageSettings


class Sam2SegmenterSettings(Sam2ModelSettings):
    side: int = declare_setting(
        544, "Crops are resized to about this many pixels squared.", ge=96, le=1024
    )
    context: float = declare_setting(
        0.25, "Margin around the box, as a fraction of its size.", ge=0, le=2
    )
    min_zoom: float = declare_setting(
        1.5,
        "Large crops of a 480p frame are enlarged at least this much; a little less between keyframes.",
        ge=0,
        le=4,
    )
    least_width: float = declare_setting(
        10, "Crops of thin objects grow, up to a limit, until they are this wide.", ge=0, le=100
    )
    max_zoom: float = declare_setting(
        3.2,
        "Maximum zoom of a crop of a 480p frame, unless its object is thin.",
        ge=0.5,
        le=8,
    )
    between: float = declare_setting(
        0.55, "Between keyframes, a crop has this fraction of the pixels.", ge=0.1, le=1
    )
    band: int | None = declare_setting(
        8,
        "Farther than this from the expected boundary, in crop pixels, a quarter of the cells is "
        "encoded; null encodes all.",
        ge=0,
        le=256,
    )
    memories: int = declare_setting(2, "Recent crops that memory attention reads.", ge=0, le=6)
    steps: int = declare_setting(30, "Fine-tuning steps for each object.", ge=0, le=10_000)
    learning_rate: float = declare_setting(
        4e-4, "Adam's initial learning rate in fine-tuning; it decays to 0.", gt=0, le=1
    )


class DeeplabSettings(BaseSettings):
    checkpoint: ModelName | None = declare_checkpoint()
    steps: int = declare_setting(
        300, "Fine-tuning steps for each object.", paper=300, ge=0, le=10_000
    )
    learning_rate: float = declare_setting(
        1e-5,
        "Adam's learning rate in fine-tuning.",
        paper=1e-5,
        source="PReMVOS configuration",
        gt=0,
        le=1,
    )
    decay: bool = declare_setting(
        False, "Warm that rate up and then decay it to zero.", False, "PReMVOS configuration"
    )
    mirror: bool = declare_setting(
        False, "Average each crop's logits with those of its mirror image.", paper=False
    )
    bank: int | None = declare_setting(
        None, "Reuse this many crops and their frozen features; null for new ones.", ge=1, le=256
    )


class MaskSettings(PluggableStageSettings):
    """Box2Seg: a network fine-tuned on each object's prompt mask turns detections into masks."""

    backend: Literal["sam2", "deeplab", "coarse"] | ClassPath = declare_setting(
        "sam2",
        "The segmenter. `coarse` keeps the detector's own mask, or fills its box.",
        paper="deeplab",
    )
    fill_iou: float = declare_setting(
        0.8,
        "A frame that the detector skipped is filled by flow if the masks warped from its two "
        "ends agree more than this. Agreement is their IoU (raised, for a thin object) times the "
        "F-measure of their boundaries.",
        paper=1.0,
        ge=0,
        le=1,
    )
    sam2: Sam2SegmenterSettings = Sam2SegmenterSettings()
    deeplab: DeeplabSettings = DeeplabSettings()
