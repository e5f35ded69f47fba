"""The sinh-arcsinh family of Jones and Pewsey: sinh(tau asinh(z) - nu) is standard normal."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy import special

from mlereg.derivatives import Array, Orders, Predictors, Values
from mlereg.families.base import SHAPE, TAIL, Edge, Parameter
from mlereg.families.catalogue import kernels
from mlereg.families.catalogue.location_scale import Normal
from mlereg.families.catalogue.standalone import Standalone
from mlereg.families.links import IDENTITY, LOG
from mlereg.families.numerics import jets
from mlereg.families.numerics.jets import Jet
from mlereg.families.numerics.special import LOG_ROOT_2PI

_NORMAL = kernels.Normal()
# The density is within 1 / tau^2 of its limit, so no sample tells a greater tau from this one.
_LIGHTEST = Edge(
    np.log(200.0),
    +1,
    "The scale grows with it, as the tails are lighter than any that this family has. Hold the "
    "tail, as with fixed={'tail_Intercept': 0}, or use more rows or a simpler family.",
)
# The location then lies sinh(nu), or 11,000, normal scores from the median.
_ONE_SIDED = 10.0
_SKEWED = (
    "The location then acts as a threshold, with all the data on one side of it. Try a family with "
    "an end, such as 'gev', 'gengamma' or 'bccg'; or hold the shape or the tail with fixed=."
)
_SKEW_EDGES = (Edge(_ONE_SIDED, +1, _SKEWED), Edge(-_ONE_SIDED, -1, _SKEWED))


@jets.operation
def _asinh(z: Values) -> Orders:
    yield np.arcsinh(z)
    yield (slope := 1 / np.sqrt(1 + z * z),)
    yield (-z * slope * slope * slope,)


@jets.operation
def _log_cosh(x: Values) -> Orders:
    size = np.abs(x)
    yield size + np.log1p(np.exp(-2 * size)) - np.log(2)
    yield (slope := np.tanh(x),)
    yield (1 - slope * slope,)


@jets.operation
def _log_angle_density(x: Values) -> Orders:
    """Return the log density of the asinh of a standard normal variable."""
    sinh = np.sinh(x)
    square = sinh * sinh
    yield np.where(np.isinf(square), -np.inf, (np.log1p(square) - square) / 2 - LOG_ROOT_2PI)
    yield (-square * np.tanh(x),)
    yield (-square * (2 + 1 / (1 + square)),)


def _mean_cosh(power: Values) -> Array:
    """Return E cosh(power asinh Z) for a standard normal Z."""
    bessels = special.kve((power + 1) / 2, 0.25) + special.kve((power - 1) / 2, 0.25)
    return bessels / np.sqrt(8 * np.pi)


class SinhArcsinh(Standalone):
    name = "shash"
    parameters = (
        Parameter("location", IDENTITY),
        Parameter("scale", LOG, role="spread"),
        Parameter("skewness nu", IDENTITY, starts=(0.0, 0.5, -0.5), edges=_SKEW_EDGES),
        Parameter("tail lightness tau", LOG, starts=(0.0, -1.0), edges=(_LIGHTEST,)),
    )
    location_is_mean = False
    resists_outliers = True
    special_cases: ClassVar = {Normal: {SHAPE: 0.0, TAIL: 0.0}}

    @jets.differentiated
    def log_density(self, y: Array, u: Sequence[Jet]) -> Jet:
        location, log_scale, nu, log_tau = u
        angle = _asinh((y - location) * jets.exp(-log_scale))
        log_jacobian = log_tau - log_scale - _log_cosh(angle)
        return _log_angle_density(jets.exp(log_tau) * angle - nu) + log_jacobian

    @jets.differentiated
    def log_tail(self, y: Array, u: Sequence[Jet], upper: bool) -> Jet:
        location, log_scale, nu, log_tau = u
        score = jets.sinh(jets.exp(log_tau) * _asinh((y - location) * jets.exp(-log_scale)) - nu)
        return jets.through(_NORMAL.log_sf if upper else _NORMAL.log_cdf, score)

    def mean(self, u: Predictors) -> Values:
        # z = sinh((asinh Z + nu) / tau), of which the part that is odd in Z averages to zero.
        power = np.exp(-u[3])
        return u[0] + np.exp(u[1]) * np.sinh(u[2] * power) * _mean_cosh(power)

    def variance(self, u: Predictors) -> Values:
        power = np.exp(-u[3])
        once, twice = _mean_cosh(power), _mean_cosh(2 * power)
        standard = (twice - 1) / 2 + np.sinh(u[2] * power) ** 2 * (twice - once * once)
        return np.exp(2 * u[1]) * standard

    def quantile(self, score: Array, u: Predictors) -> Array:
        return u[0] + np.exp(u[1]) * np.sinh((np.arcsinh(score) + u[2]) * np.exp(-u[3]))

    def units(self, u: Predictors) -> Predictors:
        return [np.exp(u[1] - u[3]), 1.0, 1.0, 1.0]
