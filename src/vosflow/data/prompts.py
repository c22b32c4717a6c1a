"""Prompts that are resolved to object ids and frame indices."""

from typing import NamedTuple

from vosflow.data.prompts_file import Point, SparsePrompt


class Prompt(SparsePrompt):
    """An RLE mask, clicks, or a mask that clicks refine. `frame` indexes the selected frames."""

    object: int
    frame: int
    mask: str | None = None


class Absence(NamedTuple):
    """The object is not visible on this frame, an index among the selected frames."""

    object: int
    frame: int


class Swap(NamedTuple):
    """The objects' identities are exchanged from `frame` on, an index among the selected frames."""

    objects: tuple[int, int]
    frame: int
    points: tuple[Point | None, Point | None] | None = None  # see `SwapSpec`
