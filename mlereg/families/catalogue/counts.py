"""Families for counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special, stats

from mlereg.derivatives import Array, Values
from mlereg.families.base import Family, Limit, Orders, Parameter, Predictors, Support
from mlereg.families.links import LOG, LOG_ABOVE_ONE, softplus
from mlereg.families.numerics import jets
from mlereg.families.numerics.special import log1p_and_excess, log_factorial, stirling_steps
from mlereg.families.numerics.tails import log1mexp, log_beta_tail, log_gamma_tail


class Counts(Family):
    support = Support("whole numbers from 0 up", 0.0, discrete=True)

    def rough_location(self, y: Array) -> Array:
        counts = y - self.support.lower
        # Adding the mean's share keeps rare counts from being read as a half each.
        return np.log(counts + min(0.5, max(counts.mean(), 1e-6)))


class Poisson(Counts):
    name = "poisson"
    parameters = (Parameter("mean", LOG),)

    def log_density(self, y: Array, u: Predictors) -> Orders:
        mean = np.exp(u[0])
        constant = self.remembered(
            lambda: special.gammaln(y + 1) if self.quasi else log_factorial(y)
        )
        yield y * u[0] - mean - constant
        yield (y - mean,)
        yield (-mean,)

    def information(self, u: Predictors) -> Sequence[Values]:
        return (np.exp(u[0]),)

    def log_weight(self, u: Sequence[jets.Jet]) -> jets.Jet:
        return u[0]

    def log_tail_value(self, y: Array, u: Predictors, upper: bool) -> Array:
        return log_gamma_tail(y + 1, np.exp(u[0]), not upper)

    def distribution(self, mean: Array) -> Any:
        return stats.poisson(mean)


class QuasiPoisson(Poisson):
    quasi = True
    support = Support("numbers from 0 up", 0.0, discrete=True, whole=False)

    def rough_location(self, y: Array) -> Array:
        # The response has units, so that half a count means nothing.
        return np.log(y + (y.mean() or 1.0) / 3)


class NegativeBinomial(Counts):
    name = "negbin"
    parameters = (
        Parameter("mean", LOG),
        Parameter("overdispersion alpha", LOG, limit=Limit("Poisson", -1)),
    )

    def log_density(self, y: Array, u: Predictors) -> Orders:
        # Written so that nothing cancels as size = 1 / alpha grows towards the Poisson limit.
        mean, size = np.exp(u[0]), np.exp(-u[1])
        total, inverse = y + size, 1 / (size + mean)
        residual = (y - mean) * inverse
        log, excess = log1p_and_excess(residual, total * inverse)
        gaps = stirling_steps(y, size)
        gap, poisson_part = next(gaps), y * u[0] - y - log_factorial(y)
        yield total * log - np.log1p(y / size) / 2 + poisson_part + gap
        gap_slope = next(gaps)
        by_size = size * (excess + gap_slope) + y / (2 * total)
        slope = size * residual
        yield slope, -by_size
        gap_curvature, share = next(gaps), mean * inverse
        in_size = residual**2 / total + gap_curvature
        yield (
            -share * size * total * inverse,
            -share * slope,
            by_size + size**2 * in_size - y * (total + size) / (2 * total**2),
        )

    def log_weight(self, u: Sequence[jets.Jet]) -> jets.Jet:
        return u[0] - jets.softplus(u[0] + u[1])

    def log_tail_value(self, y: Array, u: Predictors, upper: bool) -> Array:
        size, logit = np.exp(-u[1]), u[0] + u[1]
        return log_beta_tail(y + 1, size, logit) if upper else log_beta_tail(size, y + 1, -logit)

    def distribution(self, mean: Array, alpha: Array) -> Any:
        # This near the limit, scipy's negative binomial is too noisy to differentiate.
        if not np.any(alpha * np.maximum(mean, 100) > 1e-5):
            return stats.poisson(mean + 0 * alpha)
        # scipy takes a probability, which rounds to 1 in the Poisson limit.
        size = 1 / np.maximum(alpha, 1e-8 / mean)
        probability = size / (size + mean)
        return stats.nbinom(mean * probability / (1 - probability), probability)

    def rough_dispersion(self, y: Array, location: Any) -> Array:
        mean = np.exp(location)
        return ((y - mean) ** 2 - y) / (mean + 0.5) ** 2

    def rough_scale(self, dispersion: Any) -> Any:
        return np.log(np.clip(dispersion, 0.05, 3.0))


class Geometric(Counts):
    name = "geometric"
    support = Support("whole numbers from 1 up", 1.0, discrete=True)
    parameters = (Parameter("mean", LOG_ABOVE_ONE),)

    def log_density(self, y: Array, u: Predictors) -> Orders:
        yield -(y - 1) * softplus(-u[0]) - softplus(u[0])
        success, failure = special.expit(-u[0]), special.expit(u[0])
        yield ((y - 1) * success - failure,)
        yield (-y * success * failure,)

    def information(self, u: Predictors) -> Sequence[Values]:
        return (special.expit(u[0]),)

    def log_tail_value(self, y: Array, u: Predictors, upper: bool) -> Array:
        all_fail = -y * softplus(-u[0])
        return all_fail if upper else log1mexp(all_fail)

    def distribution(self, mean: Array) -> Any:
        return stats.geom(1 / mean)
