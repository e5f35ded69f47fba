"""Special functions for densities, in forms that keep their digits at extreme arguments."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)

# Bernoulli numbers B2 to B14: from x = 10 up, Stirling's series is exact to rounding.
_BERNOULLI = np.array([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6])
_EVEN = 2.0 * np.arange(1, 8)
_SERIES = _BERNOULLI / (_EVEN * (_EVEN - 1))
_SERIES_FROM = 10
_LOG_FACTORIALS = special.gammaln(np.arange(1, 2049))


def polynomial(coefficients: Any, x: Any) -> Any:
    """Sum a power series, from its constant up; in place, and so faster than NumPy's."""
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    return total + coefficients[0]


def stirling_error(x: Any) -> Iterator[Any]:
    """Yield log Gamma(x) less Stirling's approximation, then its two derivatives.

    Densities written with it do not cancel when a shape parameter is huge.
    """
    small = x < _SERIES_FROM
    inverse, log = 1 / x, np.log(x)
    square = inverse * inverse

    def choose(direct: Callable[[], Any], factor: Any, coefficients: Any) -> Any:
        if np.all(small):
            return direct()
        series = factor * polynomial(coefficients, square)
        return np.where(small, direct(), series) if np.any(small) else series

    yield choose(lambda: special.gammaln(x) - (x - 0.5) * log + x - LOG_ROOT_2PI, inverse, _SERIES)
    yield choose(lambda: special.digamma(x) - log + inverse / 2, square, -_BERNOULLI / _EVEN)
    yield choose(lambda: _trigamma(x) - inverse - square / 2, square * inverse, _BERNOULLI)


def stirling_gap(x: Any, base: Any) -> Iterator[Any]:
    """Yield each order of `stirling_error` at `x`, less the same at `base`."""
    return map(operator.sub, stirling_error(x), stirling_error(base), strict=True)


def stirling_steps(counts: Any, base: Any) -> Iterator[Any]:
    """Yield `stirling_gap` from `base` up by whole `counts`; from a shared base, by looking up."""
    if np.ndim(base) or not 0 < (top := np.max(counts, initial=0)) < np.size(counts) / 4:
        return stirling_gap(base + counts, base)
    places = counts.astype(np.intp)
    return (table.take(places) for table in stirling_gap(base + np.arange(top + 1), base))


def _trigamma(x: Any) -> Any:
    """Recur upwards to the series; ten times as fast as scipy's polygamma."""
    total = sum(1 / (x + shift) ** 2 for shift in range(_SERIES_FROM))
    inverse = 1 / (x + _SERIES_FROM)
    square = inverse * inverse
    return total + inverse + square / 2 + square * inverse * polynomial(_BERNOULLI, square)


def log_factorial(counts: Any) -> Any:
    """Look up small counts, which is several times as fast as the gamma function."""
    if counts.max(initial=0) < len(_LOG_FACTORIALS):
        return _LOG_FACTORIALS.take(counts.astype(np.intp), mode="clip")
    return special.gammaln(counts + 1)


def log_choose(successes: Any, failures: Any, whole: bool) -> Any:
    """Return the log of the binomial coefficient, which for `whole` numbers is looked up."""
    log = log_factorial if whole else lambda x: special.gammaln(x + 1)
    return log(successes + failures) - log(successes) - log(failures)


def log1p_and_excess(x: Any, one_plus_x: Any) -> tuple[Any, Any]:
    """Return log(1 + x) and log(1 + x) - x, given 1 + x computed without cancellation."""
    near = np.abs(x) < 0.01
    series = x * x * polynomial([(-1) ** (k + 1) / k for k in range(2, 9)], x)
    log = np.where(near, x + series, np.log(one_plus_x))
    return log, np.where(near, series, log - x)
