from typing import Literal

from vosflow.config.base import BaseSettings, ModelName, declare_setting
from vosflow.config.external import ClassPath, PluggableStageSettings


class DisSettings(BaseSettings):
    side: int = declare_setting(
        240, "The frame's short side while flow is estimated.", ge=64, le=1080
    )


class PatchMatchingSettings(DisSettings):
    model: ModelName = declare_setting(
        "facebook/dinov2-small", "A DINOv2 model, on huggingface.co or in a directory."
    )
    patches: int = declare_setting(20, "Patches along the frame's short side.", ge=4, le=60)


class PtlflowSettings(BaseSettings):
    architecture: str = declare_setting(
        "pwcnet", "ptlflow's name for the network, such as raft.", paper="pwcnet"
    )
    checkpoint: ModelName = declare_setting(
        "https://github.com/hmorimitsu/ptlflow/releases/download/weights1/pwcdcnet-sintel-c7d08a46.ckpt",
        "Its published weights, by URL or path.",
    )
    side: int = declare_setting(
        480, "The frame's short side while flow is estimated.", ge=64, le=1080
    )


class FlowSettings(PluggableStageSettings):
    """Optical flow between adjacent frames, and the cuts that it reveals."""

    backend: Literal["dis", "matching", "ptlflow"] | ClassPath = declare_setting(
        "dis",
        "The estimator. `matching` adds DINOv2 patch matches to DIS, for large displacements.",
        paper="ptlflow",
    )
    cut_threshold: float = declare_setting(
        0.7, "A frame whose flow residual exceeds this starts a new shot.", paper=1.0, ge=0, le=1
    )
    dis: DisSettings = DisSettings()
    matching: PatchMatchingSettings = PatchMatchingSettings()
    ptlflow: PtlflowSettings = PtlflowSettings()
