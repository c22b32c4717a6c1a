"""The palette that DAVIS and PASCAL VOC use for object ids."""

import numpy as np

from vosflow.structures.types import Array


def _build_palette() -> Array:
    """Return RGB colors of shape (256, 3). Bit 3i + c of an id is bit 7 - i of channel c."""
    object_ids = np.arange(256)[:, None, None]
    bits = (object_ids >> np.arange(9).reshape(3, 3)) & 1
    bit_values = np.array([[128], [64], [32]])
    return np.asarray((bits * bit_values).sum(axis=1), np.uint8)


PALETTE = _build_palette()
