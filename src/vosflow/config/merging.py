"""Merges raw configs, and validates them into the settings of one run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vosflow.config import yaml_loader
from vosflow.config.presets import PRESETS
from vosflow.config.settings import RunSettings


def merge_configs(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge so that later layers win. A dotted key means nesting, except in a sweep's lists."""
    raw_config: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            _assign_value(raw_config, str(key), value, is_literal_key=False)
    return raw_config


def _assign_value(section: dict[str, Any], key: str, value: Any, is_literal_key: bool) -> None:
    if not is_literal_key and "." in key:
        key, rest = key.split(".", 1)
        value = {rest: value}
    if isinstance(value, Mapping):
        if not isinstance(section.get(key), dict):
            section[key] = {}
        for inner, item in value.items():
            _assign_value(
                section[key],
                str(inner),
                item,
                is_literal_key=key in ("grid", "variants", "external"),
            )
    elif value is not None or not isinstance(section.get(key), dict):
        section[key] = value


def load_settings(
    raw_config: Mapping[str, Any], base_directory: Path = Path(), origin: str = "config"
) -> RunSettings:
    """Validate `raw_config` over its preset. Relative paths start at `base_directory`."""
    preset = PRESETS.get(str(raw_config.get("preset")), {})
    return yaml_loader.validate_document(
        RunSettings, merge_configs(preset, raw_config), origin, base_directory
    )


def flatten_config(raw_config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in raw_config.items():
        nested = isinstance(value, Mapping) and value
        flat |= flatten_config(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat
