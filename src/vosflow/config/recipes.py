"""The settings of one training job. A checkpoint stores its recipe's."""

from typing import Annotated, Literal

from pydantic import Field

from vosflow.config.base import BaseSettings
from vosflow.config.onavos import OnavosModelSettings
from vosflow.config.training import (
    Box2SegTrainingSettings,
    DetectorTrainingSettings,
    ObjectnessTrainingSettings,
    ReidTrainingSettings,
    RpnTrainingSettings,
    TrainingDataSettings,
)


class RpnRecipeSettings(BaseSettings):
    recipe: Literal["rpn"] = "rpn"
    schedule: RpnTrainingSettings


class DetectorRecipeSettings(BaseSettings):
    recipe: Literal["detector"] = "detector"
    schedule: DetectorTrainingSettings
    rpn: RpnTrainingSettings


class Box2SegRecipeSettings(BaseSettings):
    recipe: Literal["box2seg"] = "box2seg"
    schedule: Box2SegTrainingSettings


class ReidRecipeSettings(BaseSettings):
    recipe: Literal["reid"] = "reid"
    schedule: ReidTrainingSettings


class ObjectnessRecipeSettings(BaseSettings):
    recipe: Literal["objectness"] = "objectness"
    schedule: ObjectnessTrainingSettings
    onavos: OnavosModelSettings


type RecipeSettings = Annotated[
    RpnRecipeSettings
    | DetectorRecipeSettings
    | Box2SegRecipeSettings
    | ReidRecipeSettings
    | ObjectnessRecipeSettings,
    Field(discriminator="recipe"),
]


class TrainingJobSettings(BaseSettings):
    network: RecipeSettings
    data: TrainingDataSettings
