"""All the settings of one run."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, field_validator

from vosflow.config.base import BaseSettings, UserPath, declare_setting
from vosflow.config.detections import DetectionSettings
from vosflow.config.flow import FlowSettings
from vosflow.config.frames import FrameSettings
from vosflow.config.general import ComputeSettings, DavisSettings, SweepSettings
from vosflow.config.masks import MaskSettings
from vosflow.config.onavos import OnavosSettings
from vosflow.config.outputs import OutputSettings
from vosflow.config.presets import PRESETS
from vosflow.config.reid import ReidSettings
from vosflow.config.tracks import TrackletSettings, TrackSettings
from vosflow.config.training import TrainingSettings
from vosflow.utils.surrogates import SURROGATE_DECODER, SURROGATE_ENCODER

# An input's name need not be UTF-8.
InputPath = Annotated[UserPath, SURROGATE_DECODER, SURROGATE_ENCODER]


def _validate_run_name(name: str) -> str:
    is_valid = name.isprintable() and not set(name) & set("/\\") and 0 < len(name.encode()) < 200
    if not is_valid or name[0] == "." or name.casefold() == "cache":
        raise ValueError("must be a plain directory name other than `cache`")
    return name


class RunSettings(BaseSettings):
    input: InputPath | None = declare_setting(
        None, "A dataset's root, a video, or a directory of frames or videos; null for the demo."
    )
    split: str | None = declare_setting(
        None, "A dataset's split; null for val (YouTube-VOS: valid)."
    )
    year: int | None = declare_setting(
        None, "The DAVIS edition; null for the newest there.", ge=2016, le=2017
    )
    videos: list[str] = declare_setting([], "Only these videos; empty for all.")
    mask: InputPath | list[InputPath] | None = declare_setting(
        None, "A mask file or a directory of masks named after frames, or a list of those."
    )
    prompts: InputPath | None = declare_setting(None, "A prompts file.")
    clicks: list[dict[str, Any]] = declare_setting([], "Items like those of a prompts file.")
    out: UserPath = declare_setting(
        Path("results"), "The directory for the cache and the runs.", validate_default=True
    )
    name: Annotated[str, AfterValidator(_validate_run_name)] = declare_setting(
        "default", "The run's directory in `out`."
    )
    preset: str = declare_setting(
        "default", f"Starting values for all below: {', '.join(PRESETS)}."
    )
    method: Literal["pipeline", "onavos"] = declare_setting(
        "pipeline", "The six stages, or the OnAVOS baseline."
    )
    baseline: bool = declare_setting(
        False, "Also run OnAVOS, as `<name>-onavos`, and compare the two."
    )
    frames: FrameSettings = FrameSettings()
    flow: FlowSettings = FlowSettings()
    detections: DetectionSettings = DetectionSettings()
    masks: MaskSettings = MaskSettings()
    tracklets: TrackletSettings = TrackletSettings()
    reid: ReidSettings = ReidSettings()
    tracks: TrackSettings = TrackSettings()
    onavos: OnavosSettings = OnavosSettings()
    training: TrainingSettings = TrainingSettings()
    outputs: OutputSettings = OutputSettings()
    compute: ComputeSettings = ComputeSettings()
    davis: DavisSettings = DavisSettings()
    sweep: SweepSettings = SweepSettings()

    @property
    def mask_paths(self) -> list[Path]:
        return [self.mask] if isinstance(self.mask, Path) else self.mask or []

    @field_validator("mask")
    @classmethod
    def _unwrap_single_mask(cls, mask: Path | list[Path] | None) -> Path | list[Path] | None:
        return next(iter(mask), None) if isinstance(mask, list) and len(mask) < 2 else mask

    @field_validator("preset")
    @classmethod
    def _validate_preset(cls, name: str) -> str:
        if name not in PRESETS:
            raise ValueError(f"must be one of {', '.join(PRESETS)}")
        return name
