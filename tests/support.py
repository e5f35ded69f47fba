"""Checks that several test files share."""

import numpy as np
from numpy.testing import assert_allclose


def assert_same_fit(got, want, tolerance=1e-7):
    """Compare coefficients in standard errors, and standard errors relatively."""
    se = np.asarray(want.bse)
    assert_allclose((np.asarray(got.params) - np.asarray(want.params)) / se, 0, atol=tolerance)
    assert_allclose(np.asarray(got.bse), se, rtol=tolerance)
    assert_allclose(got.llf, want.llf, rtol=1e-10)


def slopes(function, point, step=1e-3):
    """Differentiate by fourth-order central differences; the parameters come last."""
    point = np.asarray(point, float)
    steps = np.broadcast_to(step, point.shape)

    def across(move):
        return np.asarray(function(point + move)) - np.asarray(function(point - move))

    columns = [(8 * across(move) - across(2 * move)) / (12 * move.sum()) for move in np.diag(steps)]
    return np.moveaxis(np.array(columns), 0, -1)
