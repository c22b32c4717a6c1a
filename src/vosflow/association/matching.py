"""Hungarian matching of masks between adjacent frames."""

from vosflow.structures.types import Array
from vosflow.utils.assignment import maximize_assignment


def match_masks(ious: Array, min_iou: float, bonus: Array | float = 0.0) -> list[tuple[int, int]]:
    """Return the (row, column) pairs of at least `min_iou` that maximize total `ious + bonus`."""
    is_allowed = ious >= min_iou
    rows, columns = maximize_assignment((ious + bonus) * is_allowed)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return [pair for pair in pairs if is_allowed[pair]]
