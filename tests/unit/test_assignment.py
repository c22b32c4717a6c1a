"""Linear sum assignment, against SciPy's solver."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from vosflow.utils.assignment import maximize_assignment


def test_assignment_has_the_greatest_total_utility():
    rng = np.random.default_rng(0)
    for _ in range(500):
        # Few distinct values make ties common.
        utilities = rng.integers(-1, 6, rng.integers(0, 5, 2))
        rows, columns = maximize_assignment(utilities)
        expected = utilities[linear_sum_assignment(utilities, maximize=True)].sum()
        assert utilities[rows, columns].sum() == expected
        assert len(set(columns)) == len(rows) == min(utilities.shape)
        assert (np.diff(rows) > 0).all()
