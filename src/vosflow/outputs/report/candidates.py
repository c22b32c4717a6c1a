"""The candidate masks of each frame, with their scores and outcomes, as the page shows them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vosflow.outputs.report.glossary import SCORE_DESCRIPTIONS
from vosflow.structures.schemas import Detections, SelectionResults
from vosflow.structures.types import Array


@dataclass(frozen=True)
class CandidateTables:
    """The `masks` stage's table and the `tracks` stage's outcome for each of its rows."""

    masks: Detections
    selection: SelectionResults

    def get_frame_rows(self, frame: int) -> Array:
        """Return the frame's row indices, in the order in which the page numbers them."""
        return np.flatnonzero(self.selection.frame == frame)


def encode_series(values: Array, decimals: int) -> list[float | None]:
    """Round for JSON, which has no NaN or infinity: those become None."""
    rounded = np.round(values.astype(float), decimals).astype(object)
    rounded[~np.isfinite(values)] = None
    return list(rounded)


def encode_candidates(candidates: CandidateTables) -> dict[str, Any]:
    """Return the columns for the page, with the rows ordered by frame."""
    selection = candidates.selection
    order = np.argsort(selection.frame, kind="stable")
    columns = candidates.masks.columns() | selection.columns()
    columns["margin"] = np.where(selection.assigned, selection.margin, np.nan)
    verdicts, verdict_indices = np.unique(selection.verdict.astype(str), return_inverse=True)
    return {
        "frame": selection.frame[order].tolist(),
        "object": selection.object[order].tolist(),
        "assigned": selection.assigned[order].tolist(),
        "box": selection.box[order].round().astype(int).ravel().tolist(),
        "verdicts": verdicts.tolist(),
        "verdict": verdict_indices[order].tolist(),
        "scores": {name: encode_series(columns[name][order], 2) for name in SCORE_DESCRIPTIONS},
    }
