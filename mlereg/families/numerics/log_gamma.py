"""Prentice's standardised log-gamma distribution, which is the normal at Q = 0.

It is that of w = log(G / a) / Q, where G is a gamma variable with the shape a = 1 / Q^2.
"""

import numpy as np
from scipy import special

from mlereg.derivatives import Array, Orders, Values, next_value
from mlereg.families.numerics import jets
from mlereg.families.numerics.inversion import invert
from mlereg.families.numerics.ratios import exprel2
from mlereg.families.numerics.special import (
    LOG_ROOT_2PI,
    log1p_and_excess,
    polynomial,
    stirling_error,
    stirling_gap,
)
from mlereg.families.numerics.tails import log_gamma_tails

# This Q differs from zero by less than rounding, and the powers of its inverse are still floats.
_LEAST_Q = 1e-20
# Below this Q, and this Q w, so many terms of the uniform expansion are exact to rounding.
# The incomplete gamma function loses digits there, since its argument a exp(Q w) has lost them.
_SMALL_Q, _SMALL_PRODUCT, _TERMS = 0.1, 0.8, 26


def _jacobian_series() -> Array:
    """Return the series in eta of eta / m, where eta^2 / 2 = m - log(1 + m)."""
    m = np.zeros(_TERMS + 2)
    m[1] = 1.0
    for n in range(2, len(m)):  # from m dm/deta = eta (1 + m)
        m[n] = m[n - 1] / (n + 1) - m[2:n] @ m[n - 1 : 1 : -1] / 2
    series = np.ones(_TERMS + 1)
    for n in range(1, len(series)):
        series[n] = -m[2 : n + 2] @ series[n - 1 :: -1]
    return series


_JACOBIAN = _jacobian_series()


def _nonzero(q: Values) -> Array:
    return np.where(np.abs(q) < _LEAST_Q, _LEAST_Q, q)


@jets.operation
def _log_constant(q: Values) -> Orders:
    """Return minus the log density at w = 0."""
    q = _nonzero(q)
    shape = 1 / (q * q)
    errors, rise = stirling_error(shape), -2 * shape / q
    yield LOG_ROOT_2PI + next(errors)
    yield (slope := next(errors) * rise,)
    yield (next(errors) * rise * rise - 3 * slope / q,)


def log_density(w: jets.Jet, q: jets.Jet) -> jets.Jet:
    return -(w * w * jets.through(exprel2, q * w)) - _log_constant(q)


def _expanded_tail(w: Array, q: Values, upper: bool) -> Array:
    """Use Temme's uniform expansion.

    The signed root r of the deviance has the density phi(r) f(Q r), up to Stirling's error, with f
    the `_JACOBIAN`. Integrating its powers by parts leaves the normal's tail, and phi(r) times a
    series whose coefficients follow b[n] = f[n + 1] + (n + 2) Q^2 b[n + 2].
    """
    root, square = w * np.sqrt(2 * next_value(exprel2(q * w))), q * q
    series: list[Values] = [0.0] * (_TERMS + 2)
    for n in reversed(range(_TERMS)):
        series[n] = _JACOBIAN[n + 1] + (n + 2) * square * series[n + 2]
    sign = 1 if upper else -1
    normal = special.log_ndtr(-sign * root)
    hazard = np.sqrt(2 / np.pi) / special.erfcx(sign * root / np.sqrt(2))
    # The same integration of the whole density gives Stirling's factor.
    rest = q * polynomial(series[:_TERMS], q * root) / (1 + square * series[1])
    return normal + np.log1p(sign * hazard * rest)


def _gamma_tail(w: Array, q: Values, upper: bool) -> Array:
    return log_gamma_tails(1 / (q * q), q * w - np.log(q * q), (q > 0) == upper)


def log_tail(w: Array, q: Values, upper: bool) -> Array:
    """Return log P(W > w) if `upper`, and otherwise log P(W <= w)."""
    near, result = (np.abs(q) < _SMALL_Q) & (np.abs(q * w) < _SMALL_PRODUCT), np.empty(w.shape)
    for rows, method in ((near, _expanded_tail), (~near, _gamma_tail)):
        if rows.any():
            result[rows] = method(w[rows], np.asarray(q)[rows] if np.ndim(q) else q, upper)
    return result


def quantile(score: Array, q: Values) -> Array:
    """Return the quantile at a normal score."""

    def density(w: Array, q: Values) -> Values:
        return log_density(*jets.variables([w, q])).value

    # This roughly inverts the root of the deviance, whose mean is near -Q / 3.
    q = _nonzero(q)
    eta = q * (score - q / 3)
    start = np.where(eta > 0, np.log1p(eta + eta * eta / 3), eta - eta * eta / 6) / q
    return invert(log_tail, density, score, start, 1 + np.abs(q), q)


def cumulant_function(s: Values, q: Values) -> Array:
    """Return log E exp(s W), which is log Gamma(a + s / Q) - log Gamma(a) - s log(a) / Q."""
    q = _nonzero(q)
    shape, x = 1 / (q * q), s * q
    log, excess = log1p_and_excess(x, 1 + x)
    value = shape * (excess + x * log) - log / 2 + next(stirling_gap(shape * (1 + x), shape))
    return np.where(x <= -1, np.inf, value)
