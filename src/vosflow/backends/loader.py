"""Instantiates backends."""

import gc
from typing import Any

from pydantic import BaseModel

from vosflow.backends.registry import BackendSpec, get_backend_spec
from vosflow.config.external import PluggableStageSettings
from vosflow.errors import BackendLoadError, VosflowError
from vosflow.models.runtime import InferenceRuntime


def load_backend(stage: str, settings: PluggableStageSettings, runtime: InferenceRuntime) -> Any:
    """Load the backend that `settings.backend` names, with its own section of `settings`."""
    is_external = settings.is_external
    backend_settings = (
        settings.build_external_settings() if is_external else settings.backend_settings
    )
    return instantiate_backend(get_backend_spec(stage, settings), backend_settings, runtime)


def instantiate_backend(
    spec: BackendSpec, settings: BaseModel | None, runtime: InferenceRuntime
) -> Any:
    # Importing torch creates millions of permanent objects, which the collector would rescan.
    gc.disable()
    try:
        return spec.import_class()(settings, runtime)
    except VosflowError as error:
        raise BackendLoadError(error) from error
    except Exception as error:
        raise BackendLoadError(
            f"the backend {spec.class_path} could not load: {error!r:.300}"
        ) from error
    finally:
        gc.freeze()
        gc.enable()
