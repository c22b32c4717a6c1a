from typing import Literal

from vosflow.config.base import (
    BaseSettings,
    ModelName,
    declare_checkpoint,
    declare_setting,
)
from vosflow.config.external import ClassPath, PluggableStageSettings


class Dinov2ReidSettings(BaseSettings):
    model: ModelName = declare_setting(
        "facebook/dinov2-small", "A DINOv2 model, on huggingface.co or in a directory."
    )
    patches: int = declare_setting(7, "Side of each crop, in 14-pixel patches.", ge=2, le=37)
    colour_weight: float = declare_setting(
        0.5, "Fraction of the squared distance that comes from color.", ge=0, le=1
    )


class TripletReidSettings(BaseSettings):
    checkpoint: ModelName | None = declare_checkpoint()


class ReidSettings(PluggableStageSettings):
    """An embedding for each mask, near those of the same object."""

    backend: Literal["dinov2", "triplet", "colour"] | ClassPath = declare_setting(
        "dinov2", "The embedder. `colour` is a histogram and needs no network.", paper="triplet"
    )
    dinov2: Dinov2ReidSettings = Dinov2ReidSettings()
    triplet: TripletReidSettings = TripletReidSettings()
