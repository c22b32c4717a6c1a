"""Generates config.yaml and docs/settings.md from the declarations of the settings."""

import inspect
import json
import textwrap
from typing import Any

from pydantic.fields import FieldInfo

from vosflow.config.base import BaseSettings, iter_fields
from vosflow.config.presets import PRESETS
from vosflow.config.settings import RunSettings

# What config.yaml shows: the input, the preset and each stage's main hyperparameters.
MAIN_SETTINGS = (
    *("input", "split", "mask", "prompts", "out", "name", "preset", "flow.backend"),
    *("detections.backend", "detections.max_step", "detections.sam2.side"),
    *("masks.backend", "masks.sam2.model", "masks.sam2.side", "masks.sam2.steps"),
    *("tracklets.min_iou", "reid.backend", "tracks.similarity_weight", "tracks.min_score"),
    *("outputs.exports", "compute.device"),
)
_BOUND_SIGNS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_TABLE_HEADER = ["| Key | Default | Paper | Bounds | Meaning |", "|---|---|---|---|---|"]


def render_config_file() -> str:
    lines = [
        "# The main settings, at their defaults. docs/settings.md lists all of them.",
        "# A value here overrides the preset's, so those that a preset changes are commented out.",
        "",
    ]
    for key, field in iter_fields(RunSettings):
        *parents, name = key.split(".")
        indent = "  " * len(parents)
        if any(setting.startswith(f"{key}.") for setting in MAIN_SETTINGS):
            lines += [f"{indent}{name}:"] if parents else ["", f"{name}:"]
        elif key in MAIN_SETTINGS:
            comment = f"{indent}# "
            lines += textwrap.wrap(
                field.description or "", 100, initial_indent=comment, subsequent_indent=comment
            )
            prefix = comment if any(key in preset for preset in PRESETS.values()) else indent
            lines.append(f"{prefix}{name}: {_format_value(field.default)}")
    return "\n".join(lines) + "\n"


def render_settings_page() -> str:
    lines = [
        "# Settings",
        "",
        "Give them in `config.yaml`, in a file passed with `--config`, or as `--set key=value`. Later ones",
        "win, and all of them win over the preset. Paths start at the directory that you run in. An unknown",
        "key is an error. A paper value with a source in parentheses is in neither paper. `make docs`",
        "writes this page.",
        "",
        *_TABLE_HEADER,
    ]
    for key, field in iter_fields(RunSettings):
        if not isinstance(field.default, BaseSettings):
            lines.append(_format_row(key, field))
        elif "." not in key:
            summary = inspect.cleandoc(type(field.default).__doc__ or "").replace("\n", " ")
            lines += ["", f"## {key}", "", summary, "", *_TABLE_HEADER]
    lines += ["", "## Presets", "", "| Preset | What it changes |", "|---|---|"]
    for name, preset in PRESETS.items():
        changes = ", ".join(f"`{key}={_format_value(value)}`" for key, value in preset.items())
        lines.append(f"| `{name}` | {changes or 'nothing'} |")
    return "\n".join(lines) + "\n"


def _format_row(key: str, field: FieldInfo) -> str:
    extra: Any = field.json_schema_extra
    paper_value = f"`{_format_value(extra['paper'])}`" if extra else ""
    if extra and extra["source"]:
        paper_value += f" ({extra['source']})"
    bounds = [
        f"{sign} {getattr(constraint, name)}"
        for constraint in field.metadata
        for name, sign in _BOUND_SIGNS.items()
        if hasattr(constraint, name)
    ]
    cells = (
        f"`{key}`",
        f"`{_format_value(field.default)}`",
        paper_value,
        ", ".join(bounds),
        field.description,
    )
    return "| " + " | ".join(map(str, cells)) + " |"


def _format_value(value: Any) -> str:
    text = json.dumps(value, default=str)
    return text.strip('"') if text != '""' else text
