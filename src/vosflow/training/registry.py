"""Every training recipe's class and conda environment. Imports no torch."""

from typing import TYPE_CHECKING, Any

from vosflow.backends.registry import BackendSpec, get_backend_spec
from vosflow.config.recipes import ObjectnessRecipeSettings, RecipeSettings

if TYPE_CHECKING:
    from vosflow.models.runtime import InferenceRuntime
    from vosflow.training.recipes.base import TrainingRecipe
    from vosflow.training.sampler import TrainingSampler


def _declare_recipe(class_path: str, environment: str = "default") -> BackendSpec:
    return BackendSpec(f"vosflow.training.recipes.{class_path}", environment)


RECIPES = {
    "rpn": _declare_recipe("rpn:RpnRecipe", "openmmlab"),
    "detector": _declare_recipe("detector:DetectorRecipe", "openmmlab"),
    "box2seg": _declare_recipe("box2seg:Box2SegRecipe", "openmmlab"),
    "reid": _declare_recipe("reid:ReidRecipe"),
    "objectness": _declare_recipe("objectness:ObjectnessRecipe"),
}


def get_recipe_dependencies(settings: RecipeSettings) -> tuple[str, list[str]]:
    """Returns the conda environment, and the modules that are imported by name."""
    recipe = RECIPES[settings.recipe]
    if isinstance(settings, ObjectnessRecipeSettings):
        backend = get_backend_spec("onavos", settings.onavos)
        return backend.environment, [recipe.module_name, backend.module_name]
    return recipe.environment, [recipe.module_name]


def create_recipe(
    settings: RecipeSettings, sampler: "TrainingSampler", runtime: "InferenceRuntime"
) -> "TrainingRecipe[Any]":
    return RECIPES[settings.recipe].import_class()(settings, sampler, runtime)
