"""Linear sum assignment. Importing SciPy's solver takes half a second, so only a conflict does."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def maximize_assignment(utilities: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the rows, ascending, and the columns of the matching of greatest total utility."""
    if not utilities.size:
        return np.empty(0, int), np.empty(0, int)
    best_columns, best_rows = utilities.argmax(1), utilities.argmax(0)
    if len(set(best_columns)) == len(best_columns):
        return np.arange(len(best_columns)), best_columns
    if len(set(best_rows)) == len(best_rows):
        return np.sort(best_rows), best_rows.argsort()
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(utilities, maximize=True)
