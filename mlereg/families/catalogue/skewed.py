"""The gamma and beta families."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import special, stats

from mlereg.derivatives import Array, Values
from mlereg.families.base import POSITIVE, SCALE, Family, Orders, Parameter, Predictors, Support
from mlereg.families.catalogue.location_scale import Exponential
from mlereg.families.links import LOG, LOGIT
from mlereg.families.numerics.jets import Jet
from mlereg.families.numerics.shifted import Shifted
from mlereg.families.numerics.special import LOG_ROOT_2PI, stirling_error
from mlereg.families.numerics.tails import log_beta_tail, log_gamma_tail


def _curvature(x: Any) -> Any:
    """Return x^2 trigamma(x) - x."""
    *_, second = stirling_error(x)
    return x * x * second + 0.5


class Gamma(Family):
    name = "gamma"
    support = POSITIVE
    parameters = (Parameter("mean", LOG), Parameter("coefficient of variation", LOG, role="spread"))
    special_cases: ClassVar = {Exponential: {SCALE: 0.0}}

    def log_density(self, y: Array, u: Predictors) -> Orders:
        shape, log = np.exp(-2 * u[1]), np.log(y)
        errors, log_ratio = stirling_error(shape), log - u[0]
        error, residual = next(errors), np.expm1(log_ratio)
        deviance = shape * (residual - log_ratio)
        yield -deviance - u[1] - log - LOG_ROOT_2PI - error
        error_slope = next(errors)
        slope, spread = shape * residual, deviance + shape * error_slope
        yield slope, 2 * spread - 1
        error_curvature = next(errors)
        yield -slope - shape, -2 * slope, -4 * (spread + shape**2 * error_curvature)

    def information(self, u: Predictors) -> Sequence[Values]:
        shape = np.exp(-2 * u[1])
        return shape, 0.0, 4 * _curvature(shape)

    def log_weight(self, u: Sequence[Jet]) -> Jet:
        return -2.0 * u[1]

    def log_tail_value(self, y: Array, u: Predictors, upper: bool) -> Array:
        shape = np.exp(-2 * u[1])
        return log_gamma_tail(shape, shape * y * np.exp(-u[0]), upper)

    def distribution(self, mean: Array, variation: Array) -> Any:
        return Shifted(stats.gamma, [variation**-2], 0.0, mean * variation**2)

    def size_biased(self, mean: Array, variation: Array) -> Any:
        return Shifted(stats.gamma, [variation**-2 + 1], 0.0, mean * variation**2)

    def units(self, u: Predictors) -> Predictors:
        return [np.minimum(np.exp(u[1]), 1.0), 1.0]

    def rough_scale(self, dispersion: Any) -> Any:
        # The variance of log y is near cv^2 + cv^4 / 2.
        return np.log(2 * dispersion / (1 + np.sqrt(1 + 2 * dispersion))) / 2


class Beta(Family):
    name = "beta"
    support = Support("numbers strictly between 0 and 1", 0.0, 1.0)
    parameters = (Parameter("mean", LOGIT), Parameter("precision", LOG))

    def log_density(self, y: Array, u: Predictors) -> Orders:
        mean, rest, precision = special.expit(u[0]), special.expit(-u[0]), np.exp(u[1])
        a, b = mean * precision, rest * precision
        errors = zip(*map(stirling_error, (a, b, precision)), strict=True)
        error_a, error_b, error_sum = next(errors)
        log_a, log_b = np.log(y / mean), np.log((1 - y) / rest)
        constant = np.log(a * rest) / 2 - np.log(y * (1 - y)) - LOG_ROOT_2PI
        yield a * log_a + b * log_b + constant + error_sum - error_a - error_b
        # Derivatives in log a and log b first; both rise one for one with the log precision.
        first_a, first_b, first_sum = next(errors)
        common = first_sum - 0.5 / precision
        by_a = a * (log_a - first_a + common) + 0.5
        by_b = b * (log_b - first_b + common) + 0.5
        yield rest * by_a - mean * by_b, by_a + by_b
        second_a, second_b, second_sum = next(errors)
        curvature_a, curvature_b = a * a * second_a + 0.5, b * b * second_b + 0.5
        yield (
            (rest - mean) * (rest * by_a - mean * by_b)
            - (a * rest + rest**2 * curvature_a + mean**2 * curvature_b),
            rest * (by_a - curvature_a) - mean * (by_b - curvature_b),
            by_a + by_b - curvature_a - curvature_b + precision**2 * second_sum + 0.5,
        )

    def information(self, u: Predictors) -> Sequence[Values]:
        mean, rest, precision = special.expit(u[0]), special.expit(-u[0]), np.exp(u[1])
        of_a, of_b = _curvature(mean * precision), _curvature(rest * precision)
        in_mean = mean * rest * precision + rest**2 * of_a + mean**2 * of_b
        return in_mean, rest * of_a - mean * of_b, of_a + of_b - _curvature(precision)

    def log_tail_value(self, y: Array, u: Predictors, upper: bool) -> Array:
        precision, logit = np.exp(u[1]), special.logit(y)
        a, b = special.expit(u[0]) * precision, special.expit(-u[0]) * precision
        return log_beta_tail(b, a, -logit) if upper else log_beta_tail(a, b, logit)

    def distribution(self, mean: Array, precision: Array) -> Any:
        return stats.beta(mean * precision, (1 - mean) * precision)

    def size_biased(self, mean: Array, precision: Array) -> Any:
        return stats.beta(mean * precision + 1, (1 - mean) * precision)

    def units(self, u: Predictors) -> Predictors:
        return [np.minimum(2 * np.exp(-u[1] / 2), 1.0), 1.0]

    def rough_location(self, y: Array) -> Array:
        return special.logit(np.clip(y, 0.002, 0.998))

    def rough_dispersion(self, y: Array, location: Any) -> Array:
        mean = special.expit(location)
        return (y - mean) ** 2 / (mean * (1 - mean))

    def rough_scale(self, dispersion: Any) -> Any:
        return np.log(np.maximum(1 / dispersion - 1, 0.5))
