"""The inverse Gaussian family, with variance s^2 mu^3."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from mlereg.derivatives import Array, Orders, Predictors, Values, next_value
from mlereg.families.base import POSITIVE, Parameter
from mlereg.families.catalogue.standalone import Standalone
from mlereg.families.links import LOG
from mlereg.families.numerics import jets
from mlereg.families.numerics.inversion import invert
from mlereg.families.numerics.special import LOG_ROOT_2PI
from mlereg.families.numerics.tails import log1mexp

# Mills' ratios at two places this close, relatively, are subtracted by the slope between them.
# Either way 10 digits are left.
_CLOSE = 1e-5
# From here up, the slope of Mills' ratio is better had from two terms of its series.
_SERIES_FROM = 500.0


def _mills(x: Array) -> Array:
    """Return the normal's upper tail over its density."""
    return np.sqrt(np.pi / 2) * special.erfcx(x / np.sqrt(2))


def _mills_drop(x: Array, gap: Array) -> Array:
    """Return Mills' ratio at `x` less that at ``x + gap``."""
    drop, close = _mills(x) - _mills(x + gap), gap < _CLOSE * np.maximum(x, 1)
    if close.any():
        middle = x + gap / 2
        series = (1 - 3 / middle**2) / middle**2
        fall = np.where(middle < _SERIES_FROM, 1 - middle * _mills(middle), series)
        return np.where(close, gap * fall, drop)
    return drop


class InverseGaussian(Standalone):
    name = "inverse_gaussian"
    support = POSITIVE
    parameters = (Parameter("mean", LOG), Parameter("scale s", LOG, role="spread"))

    def log_density(self, y: Array, u: Predictors) -> Orders:
        ratio, precision = y * np.exp(-u[0]), np.exp(-2 * u[1]) / y
        pull = precision * (ratio - 1)
        deviance = pull * (ratio - 1)
        yield -deviance / 2 - u[1] - 1.5 * np.log(y) - LOG_ROOT_2PI
        slope = pull * ratio
        yield slope, deviance - 1
        yield -slope - precision * ratio * ratio, -2 * slope, -2 * deviance

    def log_tail(self, y: Array, u: Predictors, upper: bool) -> Orders:
        # With r = 1 / (s sqrt(y)), a = r (y / mu - 1), b = a + 2 r and k = 2 / (s^2 mu), the cdf is
        # Phi(a) + T, where T = exp(k) Phi(-b) = phi(a) Mills(b).
        ratio, r = y * np.exp(-u[0]), np.exp(-u[1]) / np.sqrt(y)
        a, b = r * (ratio - 1), r * (ratio + 1)
        log_phi, mills, high = -a * a / 2 - LOG_ROOT_2PI, _mills(b), a > 0
        outer = np.where(high, _mills_drop(a, 2 * r), _mills(-a) + mills)
        log_outer = log_phi + np.log(outer)
        value = np.where(high == upper, log_outer, log1mexp(log_outer))
        yield value
        # phi(a) and k T as shares of the tail, with its sign; dT = T dk - phi(a) db.
        phi = np.where(high == upper, 1 / outer, np.exp(log_phi - value)) * (1 - 2 * upper)
        k = 2 * r * r * ratio
        term = k * phi * mills
        by_mean, by_scale = -term, 2 * (r * phi - term)
        yield by_mean, by_scale
        mixed = 2 * (1 + k) * term - k * phi * b
        yield (
            (1 + k) * term - k * phi * r * ratio - by_mean**2,
            mixed - by_mean * by_scale,
            2 * (r * phi * (a * a - 1) + mixed) - by_scale**2,
        )

    def information(self, u: Predictors) -> Sequence[Values]:
        return np.exp(-u[0] - 2 * u[1]), 0.0, 2.0

    def log_weight(self, u: Sequence[jets.Jet]) -> jets.Jet:
        return -u[0] - 2.0 * u[1]

    def mean(self, u: Predictors) -> Values:
        return np.exp(u[0])

    def variance(self, u: Predictors) -> Values:
        return np.exp(3 * u[0] + 2 * u[1])

    def quantile(self, score: Array, u: Predictors) -> Array:
        # y / mu has a mean of 1, and the coefficient of variation as its scale.
        def log_tail(x: Array, log_variation: Values, upper: bool) -> Array:
            return self.log_tail_value(np.exp(x), [0.0, log_variation], upper)

        def log_density(x: Array, log_variation: Values) -> Array:
            return x + next_value(self.log_density(np.exp(x), [0.0, log_variation]))

        log_variation = u[1] + u[0] / 2
        width = np.sqrt(np.log1p(np.exp(2 * log_variation)))
        # This solves a = score, which neglects T, and then moves down to the median.
        start = 2 * np.arcsinh(score * np.exp(log_variation) / 2) - width**2 / 2
        return np.exp(u[0] + invert(log_tail, log_density, score, start, width, log_variation))

    def draw(self, u: Predictors, size: Any, generator: np.random.Generator) -> Array:
        # a^2 is chi-squared. Its two roots are chosen as by Michael, Schucany and Haas (1976).
        log = 2 * np.arcsinh(np.abs(generator.standard_normal(size)) * np.exp(u[1] + u[0] / 2) / 2)
        return np.exp(u[0] + np.where(generator.random(size) < special.expit(log), -log, log))

    def units(self, u: Predictors) -> Predictors:
        return [np.minimum(np.exp(u[1] + u[0] / 2), 1.0), 1.0]

    def rough_dispersion(self, y: Array, location: Any) -> Array:
        return (y * np.exp(-location) - 1) ** 2 / y
