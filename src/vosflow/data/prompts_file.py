"""The schema of a prompts file, and its reader and writer."""

import os
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from vosflow.config import yaml_loader
from vosflow.data.limits import MAX_OBJECT_ID
from vosflow.utils.atomic_write import write_text_atomically

type Point = tuple[float, float]
# macOS stores an accent as a separate character, which must not make a second object.
ObjectName = Annotated[
    str,
    Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$"),
    AfterValidator(lambda name: unicodedata.normalize("NFC", name)),
]

_MODEL_CONFIG = ConfigDict(
    extra="forbid",
    allow_inf_nan=False,
    coerce_numbers_to_str=True,
    validate_by_name=True,
    serialize_by_alias=True,
)
_KEY_ORDER = (
    "id",
    "object",
    "class",
    "frame",
    "absent",
    "mask",
    "box",
    "points",
    "exclude",
    "crop",
    "rle",
)


class SparsePrompt(BaseModel):
    """A box (left, top, right, bottom) and (x, y) points, in pixels from the top left corner."""

    model_config = _MODEL_CONFIG

    box: tuple[float, float, float, float] | None = None
    points: list[Point] = []
    exclude: list[Point] = []
    crop: tuple[float, float, float, float] | None = None  # the region that the predictor sees

    @property
    def has_clicks(self) -> bool:
        """Whether there is a box or any point, so that the image predictor must run."""
        return self.box is not None or bool(self.points or self.exclude)

    @field_validator("box", "crop", mode="before")
    @classmethod
    def _split_numbers(cls, value: Any) -> Any:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("points", "exclude", mode="before")
    @classmethod
    def _wrap_single_point(cls, value: Any) -> Any:
        value = cls._split_numbers(value) or []
        is_flat = isinstance(value, list | tuple) and value
        return [value] if is_flat and isinstance(value[0], str | int | float) else value


class PromptSpec(SparsePrompt):
    """One item of a prompts file.

    Clicks refine the mask of the same item, if it has one. An item with no location only names or
    classifies an object.
    """

    id: int | None = Field(None, ge=1, le=MAX_OBJECT_ID)
    object: ObjectName | None = None
    class_name: ObjectName | None = Field(None, alias="class")
    frame: str | None = None
    mask: Path | None = None
    rle: str | None = Field(None, min_length=1)  # COCO counts at the frame's size
    absent: bool = False

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        has_location = any((self.mask, self.rle, self.box, self.points))
        identity = [self.id, self.object, self.class_name]
        is_declaration = identity.count(None) <= 1 and self.frame is None and not self.exclude
        is_valid = has_location != self.absent or (is_declaration and not has_location)
        if not is_valid or (self.mask and self.rle):
            raise ValueError("give either a mask, or a box and/or points, or `absent: true`")
        if self.absent and (self.frame is None or (self.id is None and self.object is None)):
            raise ValueError("`absent: true` needs `frame`, and `object` or `id`")
        return self


class SwapSpec(BaseModel):
    """Two objects, by name or id, whose identities are exchanged from `frame` on.

    `points` anchors the swap: each object gets the track under its point on `frame`, whichever
    object that track was assigned to. The entry of an object without a mask there is None.
    """

    model_config = _MODEL_CONFIG

    objects: tuple[ObjectName, ObjectName]
    frame: str
    points: tuple[Point | None, Point | None] | None = None

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        if self.points and self.points[0] == self.points[1]:
            raise ValueError("`points` needs two different points, or one point and null")
        return self


class PromptsFile(BaseModel):
    model_config = _MODEL_CONFIG

    prompts: list[PromptSpec] = []
    swaps: list[SwapSpec] = []

    @field_validator("prompts", "swaps", mode="before")
    @classmethod
    def _replace_null(cls, value: Any) -> Any:
        return [] if value is None else value


def get_sidecar_path(video_path: Path) -> Path:
    """Return the prompts file that `annotate` writes, and that `run` reads without --prompts."""
    stem = video_path.name if video_path.is_dir() else video_path.stem
    return video_path.with_name(f"{stem}.prompts.yaml")


def read_prompts_file(path: Path) -> PromptsFile:
    """Read and validate `path`. Mask paths, which are relative to it, are joined to its directory."""
    document = yaml_loader.validate_document(PromptsFile, yaml_loader.read_yaml(path), path)
    for item in document.prompts:
        if item.mask is not None:
            item.mask = path.parent / str(item.mask).replace("\\", "/")
    return document


def format_prompts_file(document: PromptsFile, directory: Path) -> str:
    """Serialize `document` as YAML, with mask paths relative to `directory`."""
    items = []
    for item in document.prompts:
        values = item.model_dump(mode="json", exclude_defaults=True, exclude={"mask"})
        if item.mask is not None:
            values["mask"] = os.path.relpath(item.mask, directory)
        items.append({key: values[key] for key in _KEY_ORDER if key in values})
    sections: dict[str, object] = {"prompts": items}
    if document.swaps:
        sections["swaps"] = [
            swap.model_dump(mode="json", exclude_defaults=True) for swap in document.swaps
        ]
    return yaml.safe_dump(sections, sort_keys=False, default_flow_style=None, allow_unicode=True)


def write_prompts_file(path: Path, document: PromptsFile) -> None:
    write_text_atomically(path, format_prompts_file(document, path.parent))
