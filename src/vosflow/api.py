"""The Python interface."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vosflow import array_inputs
from vosflow.array_inputs import AnyPath, FramesLike, ImageLike
from vosflow.cli.launcher import launch_workflow
from vosflow.config.merging import merge_configs
from vosflow.errors import VosflowError
from vosflow.outputs.run_result import Result, read_run_result
from vosflow.outputs.summary import resolve_video_name
from vosflow.stage_tables import load_stage
from vosflow.utils.paths import ARRAY_DIRECTORY

__all__ = ["Result", "load", "load_stage", "segment"]

type PromptsLike = Iterable[Mapping[str, Any]] | Mapping[str, Any] | ArrayLike


def segment(
    video: AnyPath | FramesLike,
    *,
    mask: AnyPath | Sequence[AnyPath] | ImageLike | None = None,
    prompts: AnyPath | PromptsLike | None = None,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    name: str = "default",
    out: AnyPath = "results",
    cores: int | None = None,
) -> Result:
    """Run the workflow on one video, as `vosflow run` does.

    Args:
        video: A path; an RGB array or tensor of shape (frames, height, width, 3) or
            (frames, 3, height, width); or any iterable of images.
        mask: A path; or the first frame's object IDs, of shape (height, width); or its binary
            masks, of shape (objects, height, width).
        prompts: A prompts file; a list of its items, whose values may be arrays; or boxes on the
            first frame, of shape (objects, 4): left, top, right and bottom, in pixels.
        preset: The starting values of the settings.
        settings: Changed settings, with dotted or nested keys.
        name: The run's directory in `out`.
        out: The directory of the cache and the runs.
        cores: The maximum number of CPU cores; None for all.

    Raises:
        VosflowError: An input or a setting is invalid.
    """
    overrides = array_inputs.convert_to_builtin(settings or {}, "settings")
    array_directory = Path(overrides.get("out", out)).expanduser() / ARRAY_DIRECTORY
    options = {
        "preset": preset,
        "name": name,
        "out": Path(out),
        "mask": _convert_mask(mask, array_directory, "mask"),
        **_convert_prompts(prompts, array_directory),
    }
    if isinstance(video, str | PathLike):
        options["input"] = Path(video)
    elif mask is None and prompts is None and not overrides.keys() & {"mask", "prompts", "clicks"}:
        raise VosflowError("video: no object is marked; pass `mask` or `prompts`")
    else:
        options["input"] = array_inputs.store_frames(video, array_directory)
    run = launch_workflow(merge_configs(options, overrides), cores)[0]
    return load(run.out / run.name)


def load(run: AnyPath, video: str | None = None) -> Result:
    """Open a video's result in a run's directory.

    `video` may be omitted if the run's last input was a single video.
    """
    return read_run_result(Path(run), resolve_video_name(Path(run), video))


def _convert_mask(mask: Any, directory: Path, parameter: str) -> Path | list[Path] | None:
    if mask is None or isinstance(mask, str | PathLike):
        return Path(mask) if mask else None
    if isinstance(mask, list | tuple) and all(isinstance(item, str | PathLike) for item in mask):
        return [Path(item) for item in mask]
    return array_inputs.store_mask(mask, directory, parameter)


def _convert_prompts(prompts: Any, directory: Path) -> dict[str, Any]:
    """Return the setting `prompts` or `clicks`."""
    if isinstance(prompts, str | PathLike):
        return {"prompts": Path(prompts)}
    if hasattr(prompts, "__array__"):
        prompts = np.atleast_2d(array_inputs.convert_to_array(prompts, "prompts"))
    elif prompts is None or isinstance(prompts, Mapping):
        prompts = [prompts] if prompts else []
    elif not isinstance(prompts, Iterable):
        raise VosflowError(f"prompts: expected a path or a list, but got {type(prompts).__name__}")
    return {
        "clicks": [
            _convert_prompt(item, directory, f"prompts[{index}]")
            for index, item in enumerate(prompts)
        ]
    }


def _convert_prompt(item: Any, directory: Path, parameter: str) -> dict[str, Any]:
    values = dict(item) if isinstance(item, Mapping) else {"box": item}
    if values.get("mask") is not None:
        values["mask"] = _convert_mask(values["mask"], directory, f"{parameter}.mask")
    values = array_inputs.convert_to_builtin(values, parameter)
    if isinstance(box := values.get("box"), list):
        array = np.array(box, object)
        if array.size != 4:
            raise VosflowError(
                f"{parameter}.box: has shape {array.shape}; expected left, top, right and bottom. "
                "Give each box an item of its own."
            )
        values["box"] = array.ravel().tolist()
    return values
