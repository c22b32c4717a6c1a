"""Settings of a stage whose backend may be a class outside vosflow."""

import os
import pkgutil
import sys
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationInfo, model_validator

from vosflow.config.base import BaseSettings, StageSettings, declare_setting
from vosflow.config.yaml_loader import validate_document
from vosflow.errors import VosflowError

ClassPath = Annotated[str, Field(pattern=r"^\w+(\.\w+)*:\w+$")]


class PluggableStageSettings(StageSettings):
    options: dict[str, Any] = declare_setting(
        {}, "The settings of a `backend` of the form `package.module:Class`."
    )

    @property
    def is_external(self) -> bool:
        return ":" in self.backend_name

    def build_external_settings(self) -> BaseModel:
        """Return `options` as an instance of the backend's `Settings` class."""
        return _get_settings_type(pkgutil.resolve_name(self.backend_name)).model_validate(
            self.options
        )

    def get_effective_settings(self) -> dict[str, Any]:
        settings = super().get_effective_settings()
        return (
            settings if self.is_external else {k: v for k, v in settings.items() if k != "options"}
        )

    @model_validator(mode="before")
    @classmethod
    def _validate_options(cls, values: Any, info: ValidationInfo) -> Any:
        """Complete `options` with defaults and absolute paths. Jobs, which pass no context, skip this."""
        class_path = str(values.get("backend", "")) if isinstance(values, dict) else ""
        if ":" not in class_path or not info.context:
            return values
        base_directory = Path(info.context["base"]).absolute()
        settings_type = _get_settings_type(_import_class(class_path, base_directory))
        options = values.get("options") or {}
        validated = validate_document(
            settings_type, options, f"the options of {class_path}", base_directory
        )
        if unknown := [key for key in options if key not in validated.model_fields_set]:
            raise VosflowError(f"the options of {class_path}: unknown key {unknown[0]}")
        paths = {
            name: str(base_directory / value.expanduser())
            for name, value in validated
            if isinstance(value, Path)
        }
        return values | {"options": validated.model_dump(mode="json") | paths}


def _get_settings_type(backend_class: type) -> type[BaseModel]:
    return getattr(backend_class, "Settings", BaseSettings)


def _import_class(class_path: str, base_directory: Path) -> type:
    """Import from the module search path or `base_directory`, and let child processes do so too."""
    if str(base_directory) not in sys.path:
        sys.path.append(str(base_directory))
    try:
        backend_class: type = pkgutil.resolve_name(class_path)
    except Exception as error:  # The module's own code may raise anything.
        raise VosflowError(
            f"the backend {class_path} could not be imported: {error!r:.300}"
        ) from error
    package = sys.modules[class_path.partition(":")[0].partition(".")[0]]
    root = str(Path(next(iter(getattr(package, "__path__", ())), str(package.__file__))).parent)
    entries = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    # An installed package is found anyway, and its neighbors must stay out of conda environments.
    if root not in entries and not root.endswith("-packages"):
        os.environ["PYTHONPATH"] = os.pathsep.join([*entries, root])
    return backend_class
