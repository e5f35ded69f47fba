"""Ratios that are 0 / 0 at zero, as generators of `Orders` that keep their digits through it.

Each is f(x) = (g(x) - g(0)) / x. Differentiating x f = g - g(0) gives f' = (g' - f) / x and
f'' = (g'' - 2 f') / x. Those cancel near zero, where the power series takes over.
"""

from collections.abc import Iterable, Iterator
from itertools import repeat

import numpy as np
from numpy.polynomial.polynomial import polyder
from scipy import special

from mlereg.derivatives import Array, Orders, Values
from mlereg.families.numerics.special import polynomial

# Within these distances of zero, this many terms are exact to rounding. Beyond them, the
# recurrence keeps 12 digits of the second derivative.
_EXP_NEAR, _LOG_NEAR, _TERMS = 0.3, 0.04, np.arange(14)


def _with_derivatives(coefficients: Array) -> list[Array]:
    return [polyder(coefficients, order) for order in range(3)]


_EXPREL = _with_derivatives(1 / special.factorial(_TERMS + 1))
_EXPREL2 = _with_derivatives(1 / special.factorial(_TERMS + 2))
_LOGREL = _with_derivatives((-1.0) ** _TERMS / (_TERMS + 1))


def _divided(x: Values, numerators: Iterable[Values]) -> Iterator[Values]:
    """Yield f and its derivatives, from g - g(0) and its own."""
    inverse = np.divide(1.0, x)
    ratio: Values = 0.0
    for order, numerator in enumerate(numerators):
        ratio = (numerator - order * ratio if order else numerator) * inverse
        yield ratio


def _mended(x: Values, far: Iterator[Values], series: list[Array], reach: float) -> Orders:
    near = np.abs(x) < reach
    everywhere, places = near.all(), np.flatnonzero(near)
    small = x if everywhere else np.take(x, places)
    for order, coefficients in enumerate(series):
        value = polynomial(coefficients, small)
        if not everywhere:
            value, own = np.array(next(far)), value
            value.put(places, own)
        yield (value,) if order else value


def _expm1(x: Values) -> Iterator[Values]:
    yield np.expm1(x)
    yield from repeat(np.exp(x), 2)


def _log1p(x: Values) -> Iterator[Values]:
    yield np.log1p(x)
    yield (slope := 1 / (1 + x))
    yield -slope * slope


def exprel(x: Values) -> Orders:
    """Yield (exp(x) - 1) / x."""
    return _mended(x, _divided(x, _expm1(x)), _EXPREL, _EXP_NEAR)


def exprel2(x: Values) -> Orders:
    """Yield (exp(x) - 1 - x) / x^2."""
    once = (each - (order == 0) for order, each in enumerate(_divided(x, _expm1(x))))
    return _mended(x, _divided(x, once), _EXPREL2, _EXP_NEAR)


def logrel(x: Values) -> Orders:
    """Yield log(1 + x) / x."""
    return _mended(x, _divided(x, _log1p(x)), _LOGREL, _LOG_NEAR)


def box_cox(log: Values, power: Values) -> Array:
    """Return (x^power - 1) / power from log x, which may be infinite."""
    return np.where(power == 0, log, np.expm1(power * log) / power)


def box_cox_log(z: Values, power: Values) -> Array:
    """Invert `box_cox`."""
    return np.where(power == 0, z, np.log1p(np.maximum(power * z, -1.0)) / power)
