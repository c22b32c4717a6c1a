"""Names for the arrays that pass between modules."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Image = Array  # height × width × RGB, uint8
type Mask = Array  # height × width, bool
type Labels = Array  # height × width, uint8 object ids, 0 for background
type Box = Array  # left, top, right, bottom, on pixel edges
type Shape = tuple[int, int]  # height, width

DONT_CARE = 255  # a training target that is neither object nor background
