"""Checks that several test files share."""

import numpy as np
import pandas as pd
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


def panel(groups, length, seed=0):
    """Return groups g whose effects follow x, with slopes 0.5 for x and 0.2 for z in the scale."""
    generator, g = np.random.default_rng(seed), np.repeat(np.arange(groups), length)
    effects, n = generator.normal(0, 0.4, groups)[g], len(g)
    x, z, t = generator.normal(effects), generator.normal(size=n), generator.integers(4, size=n)
    mean, spread = 0.5 * x + effects, np.exp(0.2 * z)
    y = mean + spread * generator.standard_t(8, n)
    return pd.DataFrame({"g": g, "t": t, "x": x, "z": z, "y": y}).assign(
        size=generator.gamma(3 / spread**2, np.exp(mean) * spread**2 / 3),
        count=generator.negative_binomial(2, 1 / (1 + np.exp(mean + 1) / 2)),
        yes=(generator.normal(mean, spread) > 0) * 1,
        answer=np.digitize(y, [-1, 0, 1]),
        on=generator.normal(z) > -0.8,
        w=generator.integers(1, 4, n),
    )
