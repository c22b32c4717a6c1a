"""Builds the raw config that a command line specifies."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vosflow.config import yaml_loader
from vosflow.config.merging import merge_configs
from vosflow.errors import VosflowError

_PROMPT_PATTERN = re.compile(
    r"(?:(?P<object>.+)=)?(?P<numbers>[^=@]+)(?:@(?P<frame>.+))?", re.DOTALL
)
_GRID_PREFIX = "sweep.grid."


def build_raw_config(
    config_file: Path | None = None,
    assignments: Sequence[str] | None = None,
    options: Mapping[str, object] | None = None,
    boxes: Sequence[str] | None = None,
    points: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Merge the layers of a command line into an unvalidated config. Later arguments win.

    `assignments` are the KEY=VALUE texts of --set. `options` holds values by setting name; None
    or an empty list means that the flag was not given. `boxes` and `points` are
    [NAME=]NUMBERS[@FRAME] texts.
    """
    layers = [yaml_loader.read_yaml(config_file) if config_file else {}]
    layers += [_parse_assignment(assignment) for assignment in assignments or ()]
    layers.append(
        {key: value for key, value in (options or {}).items() if value not in (None, [], ())}
    )
    clicks = [_parse_prompt(text, "box", "--box") for text in boxes or ()]
    clicks += [_parse_prompt(text, "points", "--point") for text in points or ()]
    return merge_configs(*layers, {"clicks": clicks} if clicks else {})


def _parse_assignment(assignment: str) -> dict[str, Any]:
    key, separator, text = assignment.partition("=")
    if not separator:
        raise VosflowError(f"--set {assignment}: expected KEY=VALUE")
    key = key.strip()
    value = yaml_loader.parse_yaml(text, f"--set {key}")
    # The keys of a grid contain dots that do not mean nesting.
    if key.startswith(_GRID_PREFIX):
        return {"sweep": {"grid": {key.removeprefix(_GRID_PREFIX): value}}}
    return {key: value}


def _parse_prompt(text: str, key: str, flag: str) -> dict[str, str | None]:
    match = _PROMPT_PATTERN.fullmatch(text)
    if match is None:
        raise VosflowError(f"{flag} {text}: expected [NAME=]NUMBERS[@FRAME]")
    return {"object": match["object"], "frame": match["frame"], key: match["numbers"]}
