"""YAML or JSON that people type, read into validated models."""

import difflib
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from vosflow.errors import VosflowError

MAX_BYTES = 1 << 20


class _StrictYamlLoader(yaml.SafeLoader):
    """Leaves scalars as text for pydantic to convert: `no` is then a name, and `010` is ten."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [resolver for resolver in resolvers if resolver[0].endswith(":null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_node(self, parent: Any, index: Any) -> Any:
        # A few aliases can expand to more than any memory holds.
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not supported")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1}: {key.value} is given twice")
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)


def parse_yaml(text: str | bytes, origin: object) -> Any:
    try:
        return yaml.load(text, _StrictYamlLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise VosflowError(f"{origin}: not valid YAML: {' '.join(str(error).split())}") from error


def read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise VosflowError(f"{path}: no such file")
    if path.stat().st_size > MAX_BYTES:
        raise VosflowError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB")
    document = parse_yaml(path.read_bytes(), path) or {}
    if not isinstance(document, dict):
        raise VosflowError(f"{path}: expected lines of `key: value`")
    return document


def validate_document[Model: BaseModel](
    model: type[Model], document: object, origin: object, base: Path = Path()
) -> Model:
    try:
        return model.model_validate(document, context={"base": base})
    except ValidationError as error:
        # A misspelled backend name needs the list of names, not the pattern of a class path.
        errors = [
            item for item in error.errors() if "constrained-str" not in item["loc"]
        ] or error.errors()
        messages = [_format_error(model, details) for details in errors[:5]]
        raise VosflowError(f"{origin}: {'; '.join(messages)}") from error


def _format_error(model: Any, details: Any) -> str:
    # The location of a union's error ends with the name of the member that was tried.
    key = ".".join(str(part) for part in details["loc"] if not str(part).startswith("literal["))
    if details["type"] == "extra_forbidden":
        *parents, last = details["loc"]
        for parent in parents:
            model = getattr(getattr(model, "model_fields", {}).get(parent), "annotation", None)
        suggestions = difflib.get_close_matches(last, getattr(model, "model_fields", ()), n=1)
        return f"unknown key {key}" + (f" (did you mean {suggestions[0]}?)" if suggestions else "")
    cause = details["msg"].removeprefix("Value error, ")
    value = "" if isinstance(details["input"], dict) else f", not {details['input']!r:.60}"
    return f"{key}: {cause}{value}" if key else cause
