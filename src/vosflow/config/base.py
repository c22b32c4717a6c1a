"""How a setting is declared."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator
from pydantic.fields import FieldInfo


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Make `path` absolute from the user's directory, which may not be the workflow's."""
    return Path(os.path.abspath(Path((info.context or {}).get("base", ""), path.expanduser())))


def _resolve_model_name(name: str, info: ValidationInfo) -> str:
    path = _resolve_path(Path(name), info)
    return str(path) if os.path.exists(path) else name


UserPath = Annotated[Path, AfterValidator(_resolve_path)]
ModelName = Annotated[str, Field(min_length=1), AfterValidator(_resolve_model_name)]


def declare_setting(
    default: Any, description: str, paper: Any = ..., source: str | None = None, **bounds: Any
) -> Any:
    """`paper` is the value that gives the papers' behavior; `source` names its origin if it is in neither."""
    extra = {} if paper is ... else {"paper": paper, "source": source}
    return Field(default, description=description, json_schema_extra=extra, **bounds)


def declare_checkpoint() -> Any:
    return declare_setting(
        None, "A checkpoint that vosflow trained, by path or URL; null to train one."
    )


class BaseSettings(BaseModel):
    # Every job imports all settings classes and uses one, so their validators are built on first use.
    model_config = ConfigDict(
        defer_build=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _replace_empty_section(cls, value: Any) -> Any:
        return {} if value is None else value


class StageSettings(BaseSettings):
    """A section whose `backend` names one of its subsections."""

    @property
    def backend_name(self) -> str:
        return str(self.__dict__["backend"])

    @property
    def backend_settings(self) -> Any:
        """The selected backend's subsection, or None if it has none."""
        return self.__dict__.get(self.backend_name)

    def get_effective_settings(self) -> dict[str, Any]:
        """Return the settings without the subsections of unselected backends."""
        unused = {
            name
            for name, value in self
            if isinstance(value, BaseSettings) and name != self.__dict__.get("backend", name)
        }
        return self.model_dump(mode="json", exclude=unused)


def iter_fields(section: type[BaseSettings], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield every subsection and setting with its dotted key."""
    for name, field in section.model_fields.items():
        yield prefix + name, field
        if isinstance(field.default, BaseSettings):
            yield from iter_fields(type(field.default), f"{prefix}{name}.")
