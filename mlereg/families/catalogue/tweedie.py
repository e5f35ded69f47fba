"""Tweedie's family with 1 < p < 2: a Poisson number of gamma amounts, and so an atom at zero.

The count's mean is mu^(2 - p) / (phi (2 - p)). An amount has the shape alpha = (2 - p) / (p - 1),
whose log is minus the shape's predictor, and the scale phi (p - 1) mu^(p - 1).
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from mlereg.derivatives import Array, Predictors, Values
from mlereg.families.base import Edge, Parameter, Support, take
from mlereg.families.catalogue.standalone import Standalone
from mlereg.families.links import LOG, LOGIT, Link, softplus
from mlereg.families.numerics import compound, jets
from mlereg.families.numerics.inversion import invert
from mlereg.families.numerics.jets import Jet
from mlereg.families.numerics.special import LOG_ROOT_2PI
from mlereg.families.numerics.tails import log1mexp

LOGIT_ABOVE_ONE = Link(
    "logit(p - 1)",
    lambda power: special.logit(power - 1),
    lambda eta: 1 + special.expit(eta),
    LOGIT.slopes,
)
# Where p is within a thousandth of either end.
_NEAR_END = special.logit(0.999)
_EDGES = (
    Edge(
        -_NEAR_END,
        -1,
        "The density then has a spike at each multiple of the scale, and is unbounded for "
        "counts or rounded values. For counts, use family='poisson' or 'negbin'; otherwise hold "
        "the power, as with fixed={'shape_Intercept': 0} for 1.5.",
    ),
    Edge(
        _NEAR_END,
        +1,
        "That is the gamma distribution, which has no zeros. Use family='gamma', or "
        "'inverse_gaussian' for a longer tail; or hold the power with fixed=.",
    ),
)
# With the dispersion phi y^(p - 2) below this, the saddlepoint's first correction leaves an error
# of its square, and the series' derivatives begin to cancel.
_SADDLEPOINT = 1e-5
# NumPy draws no Poisson count with a much greater mean.
_GREATEST_RATE = 1e18


def _log_rate(log_mean: Any, log_phi: Any, logit: Any) -> Any:
    """Return the log of the count's mean."""
    return special.expit(-logit) * log_mean - log_phi + softplus(logit)


def _log_rate_jet(log_mean: Jet | Array, log_phi: Jet, logit: Jet) -> Jet:
    log_inverse = jets.softplus(logit)
    return jets.exp(-log_inverse) * log_mean - log_phi + log_inverse


def _log_series(log_mode: Jet, log_alpha: Jet) -> Jet:
    log_sum = jets.softplus(log_alpha)  # of 1 + alpha
    log_variance = log_mode - log_sum
    narrow = np.less(log_variance.value, 2 * np.log(compound.DENSE))
    summed = narrow | (log_variance.value + log_alpha.value < -np.log(_SADDLEPOINT))

    def saddlepoint() -> Jet:
        correction = jets.exp(-log_sum) * 0.5 + jets.exp(-log_alpha) + 1.0
        return log_variance * 0.5 + LOG_ROOT_2PI - correction * jets.exp(-log_mode) * (1 / 12)

    def series() -> Jet:
        return jets.on_rows(summed, jets.operation(compound.log_series), log_mode, log_alpha)

    return jets.choose(summed, series, saddlepoint)


def _log_density_of_log(log: Jet, log_mean: Jet, log_phi: Jet, logit: Jet) -> Jet:
    """Return the density of log y, above zero, as a deviance and a series that do not cancel."""
    log_mode, log_ratio = _log_rate_jet(log, log_phi, logit), log - log_mean
    rest = jets.exp(-jets.softplus(logit))  # 2 - p
    in_count = jets.expm1(-rest * log_ratio)
    in_amount = jets.exp(-logit) * jets.expm1((1.0 - rest) * log_ratio)
    deviance = jets.exp(log_mode) * (in_count + in_amount)
    return _log_series(log_mode, -logit) - deviance - (logit * 0.5 + 2 * LOG_ROOT_2PI)


def _log_positive_tail(log: Array, u: Sequence[Jet], upper: bool, biased: bool = False) -> Jet:
    """Return a tail at log y without the atom; if `biased`, its share of the mean instead."""
    log_rate = _log_rate_jet(*u)
    log_size = log_rate - u[0] + log
    outer = jets.through(partial(compound.log_outer_tail, biased=biased), log_size, log_rate, -u[2])
    outer, whole = (
        (outer - log_rate, jets.constant(0.0))
        if biased
        else (outer, jets.log1mexp(-jets.exp(log_rate)))
    )
    # So far out that the series cannot be summed, the tail is nothing.
    beyond = np.isnan(outer.value) & (log_size.value > log_rate.value + 1)
    outer.value = np.where(beyond, -np.inf, np.minimum(outer.value, whole.value))
    return jets.choose(
        np.greater(log_size.value, log_rate.value) == upper,
        lambda: outer,
        lambda: whole + jets.log1mexp(outer - whole),
    )


class Tweedie(Standalone):
    name = "tweedie"
    least_group = 4
    support = Support("numbers from 0 up", 0.0, holds_lower=True, atom=True)
    parameters = (
        Parameter("mean", LOG),
        Parameter("dispersion phi", LOG),
        Parameter("power p", LOGIT_ABOVE_ONE, edges=_EDGES),
    )

    @jets.differentiated
    def log_density(self, y: Array, u: Sequence[Jet]) -> Jet:
        log = np.log(np.where(y > 0, y, 1.0))
        above = jets.on_rows(y > 0, _log_density_of_log, jets.constant(log), *u)
        return jets.choose(y > 0, lambda: above - log, lambda: -jets.exp(_log_rate_jet(*u)))

    @jets.differentiated
    def log_tail(self, y: Array, u: Sequence[Jet], upper: bool) -> Jet:
        def above_zero(*u: Jet) -> Jet:
            tail = _log_positive_tail(np.log(y[y > 0]), u, upper)
            return tail if upper else jets.logaddexp(tail, -jets.exp(_log_rate_jet(*u)))

        def at_zero() -> Jet:
            log = -jets.exp(_log_rate_jet(*u))
            return jets.log1mexp(log) if upper else log

        return jets.choose(y > 0, lambda: jets.on_rows(y > 0, above_zero, *u), at_zero)

    def _mean_above(self, y: Values, u: Predictors) -> Array:
        """Return E[Y; Y > y]."""
        y = y + 0.0 * sum(u) + np.zeros(1)
        share, rows = np.select([y <= 0, y > 0], [1.0, 0.0], np.nan), (y > 0) & (y < np.inf)
        if rows.any():
            own = jets.variables([take(v, rows) for v in u])
            share[rows] = np.exp(_log_positive_tail(np.log(y[rows]), own, True, biased=True).value)
        return np.exp(u[0]) * share

    def partial_mean(self, parameters: Sequence[Any], lower: Any, upper: Any) -> Array:
        u = self.natural_predictors(parameters)
        return self._mean_above(lower, u) - self._mean_above(upper, u)

    def crps(self, y: Array, u: Predictors, integrate: Callable[..., Array]) -> Array:
        # E|Y - y| - E|Y - Y'| / 2 needs two series, where each of many quantiles would need five.
        with np.errstate(all="ignore"):
            mean, rate = np.exp(u[0]), np.exp(_log_rate(*u))
            above = self.distribution(*self.natural_parameters(u)).sf(y)
            distance = y - mean + 2 * (self._mean_above(y, u) - y * above)
            score = distance - mean / rate * compound.half_mean_difference(rate, np.exp(-u[2]))
        if (rest := np.isnan(score) & ~np.isnan(distance)).any():
            score[rest] = integrate(y[rest], [take(v, rest) for v in u])
        return score

    def log_weight(self, u: Sequence[Jet]) -> Jet:
        return jets.exp(-jets.softplus(u[2])) * u[0] - u[1]  # mean^(2 - p) / phi

    def mean(self, u: Predictors) -> Values:
        return np.exp(u[0])

    def variance(self, u: Predictors) -> Values:
        return np.exp(u[1] + LOGIT_ABOVE_ONE.inverse(u[2]) * u[0])

    def quantile(self, score: Array, u: Predictors) -> Array:
        # The search is among the outcomes above zero, whose tails run all the way from 0 to 1.
        def log_above_zero(*u: Values) -> Array:
            return log1mexp(-np.exp(_log_rate(*u)))

        def log_tail(log: Array, *arguments: Any) -> Array:
            *u, upper = arguments
            return _log_positive_tail(log, jets.variables(u), upper).value - log_above_zero(*u)

        def log_density(log: Array, *u: Values) -> Array:
            return _log_density_of_log(*jets.variables([log, *u])).value - log_above_zero(*u)

        rate, log_share = np.exp(_log_rate(*u)), log_above_zero(*u)
        below, above = special.log_ndtr(score), special.log_ndtr(-score) - log_share
        below = below + log1mexp(np.minimum(-rate - below, 0.0)) - log_share
        own = np.where(
            score < 0, special.ndtri_exp(below), -special.ndtri_exp(np.minimum(above, 0))
        )
        own = np.where(np.isneginf(score), score, own)
        # Start from the gamma distribution with the same mean and variance, above zero.
        square = np.exp(log_share) * (1 + (1 + np.exp(u[2])) / rate) - 1
        square = np.maximum(square, np.exp(u[2]) / (1 + rate))
        start = u[0] - log_share + _rough_log_gamma_quantile(own, square)
        return np.exp(invert(log_tail, log_density, own, start, np.sqrt(square) + square, *u))

    def draw(self, u: Predictors, size: Any, generator: np.random.Generator) -> Array:
        rate, alpha = np.exp(_log_rate(*u)), np.exp(-u[2])
        counts = generator.poisson(np.minimum(rate, _GREATEST_RATE), size)
        amounts = generator.gamma(counts * alpha) / (np.minimum(rate, _GREATEST_RATE) * alpha)
        # A tiny amount must not underflow into the atom.
        return np.where(counts > 0, np.maximum(np.exp(u[0]) * amounts, np.finfo(float).tiny), 0.0)

    def units(self, u: Predictors) -> Predictors:
        # p moves the log variance by log mu.
        variation = np.exp((u[1] - special.expit(-u[2]) * u[0]) / 2)
        return [np.minimum(variation, 1.0), 1.0, 1 / np.maximum(1.0, np.abs(u[0]) / 4)]

    def rough_location(self, y: Array) -> Array:
        # Adding the mean, by the share of zeros, roughly undoes the bias of taking logs.
        return np.log(y + (np.mean(y == 0) * y.mean() if y.any() else 1.0))

    def rough_dispersion(self, y: Array, location: Any) -> Array:
        # The deviance at p = 1.5.
        root = np.exp(location / 2)
        return 4 * (np.sqrt(y) - root) ** 2 / root

    def rough_scale(self, dispersion: Any) -> Any:
        return np.log(dispersion)


def _rough_log_gamma_quantile(score: Array, variance: Array) -> Array:
    """Return about the log of a quantile of the gamma distribution with a mean of 1."""
    # Wilson and Hilferty's cube, and the power law near zero, which is a lower bound.
    cube = 3 * np.log1p(np.maximum(score * np.sqrt(variance) / 3 - variance / 9, -1.0))
    power = np.log(variance) + variance * (
        special.log_ndtr(score) + special.gammaln(1 + 1 / variance)
    )
    return np.maximum(cube, power)
