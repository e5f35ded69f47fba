"""The generalised gamma family, in Prentice's parameters: log y = mu + sigma w."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from mlereg.derivatives import Array, Orders, Predictors, Values, next_entries, next_value
from mlereg.families.base import POSITIVE, SCALE, SHAPE, Edge, Parameter
from mlereg.families.catalogue.location_scale import Exponential, LogNormal, Weibull
from mlereg.families.catalogue.standalone import Standalone
from mlereg.families.links import IDENTITY, LOG
from mlereg.families.numerics import jets, log_gamma
from mlereg.families.numerics.differences import differences
from mlereg.families.numerics.jets import Jet

# Here the short side of the density is a wall: it falls within 1 / Q^2 of the long side's scale.
_WALL = 12.0
_REMEDY = (
    "The data then have a sharp {} end, as a {} distribution has. Use more rows, simpler formulas, "
    "or a fixed shape: family='weibull' is Q = 1, and family='lognormal' is Q = 0."
)
_EDGES = (
    Edge(_WALL, +1, _REMEDY.format("upper", "power-function")),
    Edge(-_WALL, -1, _REMEDY.format("lower", "Pareto")),
)
# From here up, a gamma variable with the shape 1 / Q^2 is drawn with all the digits that count.
_DRAWN_FROM = 1e-4


def _log_tail(w: Array, q: Values, upper: bool) -> Orders:
    """Yield a tail of w. Only its derivatives in Q alone have no closed form."""
    # A tail depends on exp(Q w); and on the long side, where that vanishes, on Q itself.
    unit = np.maximum(1 / np.maximum(1, np.abs(w) / 2), np.abs(q) / 4 * (q * w < 0))
    in_q = differences(lambda q: log_gamma.log_tail(w, q, upper), [q], [unit], adapt=False)
    value = next_value(in_q)
    yield value
    density = log_gamma.log_density(*jets.variables([w, q]))
    hazard, (by_q,) = np.exp(density.value - value) * (1 - 2 * upper), next_entries(in_q)
    yield hazard, by_q
    # Where the density underflows, its slopes may overflow.
    pairs = zip((density.gradient[0], density.gradient[1]), (hazard, by_q), strict=True)
    yield *(np.where(hazard == 0, 0.0, hazard * (a - b)) for a, b in pairs), *next_entries(in_q)


class GeneralisedGamma(Standalone):
    name = "gengamma"
    support = POSITIVE
    parameters = (
        Parameter("log-scale location", IDENTITY, is_log=True),
        Parameter("log-scale spread", LOG),
        Parameter("shape Q", IDENTITY, starts=(0.0, 0.8, -0.8), edges=_EDGES),
    )
    location_is_mean = False
    special_cases: ClassVar = {
        LogNormal: {SHAPE: 0.0},
        Weibull: {SHAPE: 1.0},
        Exponential: {SCALE: 0.0, SHAPE: 1.0},
    }

    @jets.differentiated
    def log_density(self, y: Array, u: Sequence[Jet]) -> Jet:
        (location, log_scale, q), log = u, np.log(y)
        return log_gamma.log_density(jets.exp(-log_scale) * (log - location), q) - (log_scale + log)

    @jets.differentiated
    def log_tail(self, y: Array, u: Sequence[Jet], upper: bool) -> Jet:
        location, log_scale, q = u
        w = (np.log(y) - location) * jets.exp(-log_scale)
        return jets.through(lambda w, q: _log_tail(w, q, upper), w, q)

    def mean(self, u: Predictors) -> Values:
        return np.exp(u[0] + log_gamma.cumulant_function(np.exp(u[1]), u[2]))

    def variance(self, u: Predictors) -> Values:
        first, second = (log_gamma.cumulant_function(k * np.exp(u[1]), u[2]) for k in (1, 2))
        finite = np.exp(2 * (u[0] + first)) * np.expm1(second - 2 * first)
        return np.where(np.isinf(second), np.inf, finite)

    def quantile(self, score: Array, u: Predictors) -> Array:
        return np.exp(u[0] + np.exp(u[1]) * log_gamma.quantile(score, u[2]))

    def draw(self, u: Predictors, size: Any, generator: np.random.Generator) -> Array:
        if np.any(np.abs(u[2]) < _DRAWN_FROM):
            return super().draw(u, size, generator)
        # G(a) is G(a + 1) times a uniform variable to the power 1 / a, whose log cannot underflow.
        shape = 1 / np.square(u[2])
        log = np.log(generator.gamma(shape + 1, size=size) / shape)
        log -= generator.standard_exponential(size) / shape
        return np.exp(u[0] + np.exp(u[1]) * log / u[2])

    def units(self, u: Predictors) -> Predictors:
        return [np.minimum(np.exp(u[1]), 1.0), 1.0, 1.0]

    def rough_location(self, y: Array) -> Array:
        return np.log(y)
