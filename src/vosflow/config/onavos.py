from typing import Literal

from vosflow.config.base import (
    BaseSettings,
    ModelName,
    StageSettings,
    declare_checkpoint,
    declare_setting,
)

ONAVOS_CONFIG = "OnAVOS configuration"
RANDOM_WEIGHTS = "random"


class Dinov2OnavosSettings(BaseSettings):
    model: ModelName = declare_setting(
        "facebook/dinov2-small", "The frozen backbone, a DINOv2 model."
    )
    layers: int = declare_setting(
        3,
        "Number of its layers to read: the last, and others a quarter of its depth apart.",
        ge=1,
        le=4,
    )
    detail_model: ModelName = declare_setting(
        "timm/resnet18.a1_in1k", "A frozen ResNet-18 for the skip connections."
    )
    width: int = declare_setting(
        48, "Channels of the head; each upsampling layer halves them.", ge=8, le=512
    )


class DilatedResNetSettings(BaseSettings):
    model: ModelName = declare_setting(
        "facebook/detr-resnet-50",
        "The base network: timm's or DETR's ResNet-50, on huggingface.co or in a directory.",
    )


class WideResNetSettings(BaseSettings):
    weights: ModelName | None = declare_setting(
        None,
        "The base network: a published MXNet `.params` file of model A1, by path or URL; "
        f"or `{RANDOM_WEIGHTS}` to pretrain from scratch.",
    )


class OnavosModelSettings(StageSettings):
    backend: Literal["light", "resnet50", "wide_resnet"] = declare_setting(
        "light",
        "The network. `light` trains a head on frozen features; the others train every layer.",
        paper="wide_resnet",
    )
    side: int = declare_setting(
        304,
        "The input size: a window has the area of a square with this side, and a whole frame has "
        "this short side.",
        480,
        ONAVOS_CONFIG,
        ge=32,
        le=1080,
    )
    upsampling: bool = declare_setting(True, "Use the three upsampling layers.", paper=True)
    light: Dinov2OnavosSettings = Dinov2OnavosSettings()
    resnet50: DilatedResNetSettings = DilatedResNetSettings()
    wide_resnet: WideResNetSettings = WideResNetSettings()

    @property
    def starts_from_random_weights(self) -> bool:
        return self.backend == "wide_resnet" and self.wide_resnet.weights == RANDOM_WEIGHTS


class OnavosSettings(OnavosModelSettings):
    """The baseline. Distances are in pixels at 480p, and scale with the frame."""

    checkpoint: ModelName | None = declare_checkpoint()
    pretrain: bool = declare_setting(
        False, "Pretrain for objectness on the `training` data.", paper=True
    )
    crop: bool = declare_setting(
        True,
        "Run the network on a window around the last mask, and then around the new one.",
        False,
    )
    first_steps: int = declare_setting(
        150, "Fine-tuning steps on the prompt frame.", paper=500, ge=1, le=100_000
    )
    first_rate: float = declare_setting(
        4e-3, "Adam's learning rate for those steps.", 3e-6, ONAVOS_CONFIG, gt=0, le=1
    )
    online_steps: int = declare_setting(
        15, "Steps on each later frame; 0 disables adaptation.", paper=15, ge=0, le=1000
    )
    current_steps: int = declare_setting(
        3, "Number of online steps that use the current frame.", paper=3, ge=0, le=1000
    )
    online_rate: float = declare_setting(
        1e-3, "Adam's learning rate for the online steps.", 3e-5, ONAVOS_CONFIG, gt=0, le=1
    )
    current_weight: float = declare_setting(
        0.5, "Loss weight of the current frame (β).", paper=0.05, ge=0, le=10
    )
    positive_threshold: float = declare_setting(
        0.9, "Pixels with a higher probability are positive examples (α).", paper=0.99, ge=0, le=1
    )
    negative_threshold: float = declare_setting(
        0.05,
        "Pixels with a lower probability are also negative examples, which limits mask growth.",
        paper=0.0,
        ge=0,
        le=1,
    )
    negative_distance: float = declare_setting(
        170, "Pixels further from the last mask are negative examples (d).", paper=190, ge=0
    )
    erosion: int = declare_setting(
        3, "Size of the square kernel that erodes the last mask.", 15, ONAVOS_CONFIG, ge=1, le=200
    )
    hardest: float = declare_setting(
        0.25, "Fraction of the hardest pixels that the loss covers.", paper=0.25, gt=0, le=1
    )
    balance: float = declare_setting(
        0.6,
        "Class balancing for small objects, from none (0) to full (1).",
        paper=0.0,
        ge=0,
        le=1,
    )
    lucid: bool = declare_setting(
        False, "Use a lucid dreaming sample in every second step on the prompt frame.", paper=True
    )
    lucid_weight: float = declare_setting(
        0.5, "Loss weight of a lucid sample.", paper=0.1, ge=0, le=10
    )
    lucid_online: bool = declare_setting(
        True, "Also use lucid samples in the online steps.", paper=False
    )
    lucid_zoom: float = declare_setting(
        3.0, "Maximum scale of the object in a lucid sample.", 1.15, "vosflow's choice", ge=1, le=8
    )
    bank: int | None = declare_setting(
        8,
        "Reuse this many augmented frames, and as many lucid samples; null for new ones each step.",
        paper=None,
        ge=1,
        le=64,
    )
    test_views: int = declare_setting(
        1, "Augmented views that each prediction averages.", paper=10, ge=1, le=100
    )
    members: int = declare_setting(
        1, "Runs in the ensemble, each cached separately.", paper=4, ge=1, le=64
    )
    seed: int = declare_setting(
        0, "Seed of the first run; the ensemble's others use the following ones.", ge=0, lt=2**30
    )
