"""Divides a video into shots."""

import numpy as np

from vosflow.structures.types import Array

# How much a cut's flow residual exceeds the typical one of the 3 frames on each side.
MIN_CUT_PROMINENCE = 0.2


def detect_shots(residuals: Array, threshold: float) -> Array:
    """Returns each frame's shot index. Fast motion raises the residual of adjacent frames too."""
    is_cut = np.zeros(len(residuals), int)
    for frame in np.flatnonzero(residuals > threshold):
        neighbors = np.append(
            residuals[max(frame - 3, 1) : frame], residuals[frame + 1 : frame + 4]
        )
        baseline = np.quantile(neighbors, 0.4) if len(neighbors) else -np.inf
        is_cut[frame] = residuals[frame] - baseline > MIN_CUT_PROMINENCE
    return np.cumsum(is_cut)
