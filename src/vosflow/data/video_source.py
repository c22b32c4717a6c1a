"""Where one video's frames and annotations are."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from vosflow.data.file_names import format_names, sort_names
from vosflow.errors import VosflowError
from vosflow.utils.surrogates import SerializablePath

type Layout = Literal["custom", "davis", "davis-2016", "youtube-vos", "lvos", "vost", "sa-v"]


class VideoSource(BaseModel):
    name: str
    frames: SerializablePath  # a video file, a stack, or a directory of frames
    layout: Layout = "custom"
    annotations: SerializablePath | None = None
    # A directory with only the frames that get a mask file, where `frames` holds more.
    output_frames_directory: SerializablePath | None = None
    categories: dict[int, str | None] = {}  # by object id, for each object that the metadata lists
    seen: list[int] | None = None  # the ids of the objects whose category is in the training split
    # By object id, the first and last frame number of the range that LVOS scores.
    frame_ranges: dict[int, tuple[int, int]] = {}

    @property
    def is_dataset(self) -> bool:
        return self.layout != "custom"


def list_subdirectories(parent: Path) -> list[Path]:
    """List directories in numeric order, without hidden ones and __MACOSX."""
    with os.scandir(parent) as entries:
        names = [entry.name for entry in entries if entry.is_dir()]
    return [parent / name for name in sort_names(names) if not name.startswith((".", "__"))]


def select_name(candidates: Sequence[str], names: Sequence[str], directory: Path, kind: str) -> str:
    """Return the first of `candidates` that is in `names`, or raise an error that lists `names`."""
    for candidate in candidates:
        if candidate in names:
            return candidate
    raise VosflowError(
        f"{directory}: has no {kind} named {candidates[0]} (it has {format_names(names)})"
    )
