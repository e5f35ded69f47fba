"""The generalised extreme value and generalised Pareto families.

Both are written in the reduced variate log(1 + xi z) / xi, which is standard Gumbel for the
first and standard exponential for the second.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import special

from mlereg.derivatives import Array, Predictors, Values
from mlereg.families.base import LOCATION, SCALE, SHAPE, Edge, Parameter
from mlereg.families.catalogue import kernels
from mlereg.families.catalogue.location_scale import Exponential
from mlereg.families.catalogue.standalone import Standalone
from mlereg.families.links import IDENTITY, LOG
from mlereg.families.numerics import jets
from mlereg.families.numerics.jets import Jet
from mlereg.families.numerics.ratios import box_cox, logrel
from mlereg.families.numerics.special import polynomial

# From here down, the information about the upper end is infinite (Smith, 1985).
_IRREGULAR = -0.5
_SHORT_TAIL = Edge(
    _IRREGULAR,
    -1,
    "From there down the data press against an upper end, so standard errors from the curvature "
    "would be wrong, and below -1 the likelihood is unbounded. Look for a cap on the response, "
    "which censor= describes; or use more rows, a simpler shape formula, or fixed=.",
    strict=True,
)
# No data are this heavy: the 99th percentile would be 1e18 times the median.
_LONG_TAIL = Edge(
    10.0,
    +1,
    "The density then piles up on the least values, and the likelihood is unbounded. Look for "
    "ties among those, and give rounded values as Interval(lower, upper); or use more rows, "
    "simpler formulas, or a shape held by fixed=.",
)
# At xi = 0 the support holds every row. The other starts suit heavy tails, and other links.
_XI = Parameter(
    "tail index xi", IDENTITY, SHAPE, starts=(0.0, 0.1, 0.5), edges=(_SHORT_TAIL, _LONG_TAIL)
)

# The power series of `_log_gamma_excess`, which is exact to rounding this near to zero.
_POWERS, _NEAR = np.arange(2, 19), 0.1
_LOG_GAMMA_SERIES = special.zeta(_POWERS) / _POWERS
# The negative of a Gumbel variable is the log of an exponential one.
_MINIMUM = kernels.ExtremeValue()


def _reduced(z: Jet, xi: Jet) -> Jet:
    return z * jets.through(logrel, xi * z)


def _tail(z: Jet, xi: Jet, upper: bool, of_reduced: Callable[[Jet], Jet]) -> Jet:
    """Return a log tail, which is certain or impossible beyond an end of the support."""
    return jets.choose(
        np.less_equal(xi.value * z.value, -1),
        lambda: jets.constant(np.where((z.value > 0) == upper, -np.inf, 0.0)),
        lambda: of_reduced(_reduced(z, xi)),
    )


def _log_gamma_excess(xi: Values) -> Array:
    """Return (log Gamma(1 - xi) - Euler's constant * xi) / xi^2."""
    direct = (special.gammaln(1 - xi) - np.euler_gamma * xi) / np.square(xi)
    return np.where(np.abs(xi) < _NEAR, polynomial(_LOG_GAMMA_SERIES, xi), direct)


class GeneralisedExtremeValue(Standalone):
    name = "gev"
    parameters = (Parameter("location", IDENTITY), Parameter("scale", LOG, role="spread"), _XI)
    location_is_mean = False
    resists_outliers = True
    widened_by = SCALE

    @jets.differentiated
    def log_density(self, y: Array, u: Sequence[Jet]) -> Jet:
        location, log_scale, xi = u
        reduced = _reduced(jets.exp(-log_scale) * (y - location), xi)
        return (-1.0 - xi) * reduced - jets.exp(-reduced) - log_scale

    @jets.differentiated
    def log_tail(self, y: Array, u: Sequence[Jet], upper: bool) -> Jet:
        location, log_scale, xi = u
        mirrored = _MINIMUM.log_cdf if upper else _MINIMUM.log_sf
        z = jets.exp(-log_scale) * (y - location)
        return _tail(z, xi, upper, lambda reduced: jets.through(mirrored, -reduced))

    def ends(self, u: Predictors) -> tuple[Values, Values]:
        lower, upper = (u[0] + np.exp(u[1]) * box_cox(end, u[2]) for end in (-np.inf, np.inf))
        return lower, upper

    def mean(self, u: Predictors) -> Values:
        # (Gamma(1 - xi) - 1) / xi
        standard = box_cox(np.euler_gamma + u[2] * _log_gamma_excess(u[2]), u[2])
        return u[0] + np.exp(u[1]) * np.where(u[2] < 1, standard, np.inf)

    def variance(self, u: Predictors) -> Values:
        # (Gamma(1 - 2 xi) - Gamma(1 - xi)^2) / xi^2
        xi = u[2]
        excess = box_cox(4 * _log_gamma_excess(2 * xi) - 2 * _log_gamma_excess(xi), xi * xi)
        return np.where(xi < 0.5, np.exp(2 * (u[1] + special.gammaln(1 - xi))) * excess, np.inf)

    def quantile(self, score: Array, u: Predictors) -> Array:
        return u[0] + np.exp(u[1]) * box_cox(-np.log(-special.log_ndtr(score)), u[2])

    def units(self, u: Predictors) -> Predictors:
        return [np.exp(u[1]), 1.0, 1.0]

    def rough_scale(self, dispersion: Any) -> Any:
        return np.log(dispersion / _MINIMUM.sd**2) / 2

    def rough_centre(self, scale: float) -> float:
        return -_MINIMUM.mean * np.exp(scale)


class GeneralisedPareto(Standalone):
    """For excesses over a threshold."""

    name = "gpd"
    support = Exponential.support
    parameters = (Parameter("sigma", LOG), _XI)
    location_is_mean = False
    widened_by = LOCATION
    special_cases: ClassVar = {Exponential: {SHAPE: 0.0}}

    @jets.differentiated
    def log_density(self, y: Array, u: Sequence[Jet]) -> Jet:
        log_sigma, xi = u
        return (-1.0 - xi) * _reduced(jets.exp(-log_sigma) * y, xi) - log_sigma

    @jets.differentiated
    def log_tail(self, y: Array, u: Sequence[Jet], upper: bool) -> Jet:
        log_sigma, xi = u
        z = jets.exp(-log_sigma) * y
        return _tail(z, xi, upper, lambda reduced: -reduced if upper else jets.log1mexp(-reduced))

    def ends(self, u: Predictors) -> tuple[Values, Values]:
        return 0.0, np.exp(u[0]) * box_cox(np.inf, u[1])

    def mean(self, u: Predictors) -> Values:
        return np.exp(u[0]) / np.maximum(1 - u[1], 0.0)

    def variance(self, u: Predictors) -> Values:
        return self.mean(u) ** 2 / np.maximum(1 - 2 * u[1], 0.0)

    def quantile(self, score: Array, u: Predictors) -> Array:
        return np.exp(u[0]) * box_cox(-special.log_ndtr(-score), u[1])

    def rough_location(self, y: Array) -> Array:
        # The mean log of an exponential variable is Euler's constant below the log of its mean.
        positive = y[y > 0]
        least = positive.min() / 2 if len(positive) else 1.0
        return np.log(np.maximum(y, least)) + np.euler_gamma
