"""Heckman's model: a normal outcome that is seen only where a correlated probit succeeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from mlereg.derivatives import Array, Predictors, next_entries, next_value
from mlereg.families.base import RHO, SELECT, Edge, Family, Parameter
from mlereg.families.catalogue.location_scale import Normal
from mlereg.families.leading import Leading
from mlereg.families.links import ATANH, IDENTITY, PROBIT
from mlereg.families.numerics import jets
from mlereg.families.numerics.frozen import Frozen
from mlereg.families.numerics.tails import log1mexp

_NORMAL = Normal()
_PERFECT = (
    "Selection is then decided by the outcome itself, as when it is censored: try censor= or "
    "truncate= without select=. Otherwise the sample may be too small or the errors not normal: "
    "add a term that affects selection alone, or hold the correlation with "
    "fixed={'rho_Intercept': ...}."
)
# The likelihood levels off towards a correlation of 1, with a bump for each row that it passes.
_NEARLY_ONE = np.arctanh(0.999)
# Owen's formula errs by 1e-16, so a smaller joint probability is integrated instead.
_SMALL = 1e-6
# A double-exponential rule for (0, inf), for a tail that falls at least exponentially.
_GRID = np.arange(-36, 21)[:, None] / 10
_LOG_NODES = np.pi / 2 * np.sinh(_GRID)
_LOG_WEIGHTS = _LOG_NODES + np.log(np.pi / 20 * np.cosh(_GRID))
# Past this index, the probability of selection rounds to 1.
_CERTAIN = 8.3


class Selected(Family):
    """The outcome of a row that was selected. The modifier `Selective` adds the chance of that."""

    name, location_is_mean = "heckman", False
    parameters = (
        Parameter("mean before selection", IDENTITY),
        _NORMAL.parameters[1],
        Parameter("probability of selection", PROBIT, SELECT),
        # Given the correlation there is one maximum, but over it there may be more (Olsen, 1982).
        Parameter(
            "correlation",
            ATANH,
            RHO,
            edges=(Edge(-_NEARLY_ONE, -1, _PERFECT), Edge(_NEARLY_ONE, +1, _PERFECT)),
            rivals=(-1.0, 1.0),
        ),
    )

    @property
    def latent(self) -> Family:
        return Leading(_NORMAL, self)

    @jets.differentiated
    def log_density(self, y: Array, u: Sequence[jets.Jet]) -> jets.Jet:
        location, log_scale, index, angle = u
        kernel, z = _NORMAL.kernel, (y - location) * jets.exp(-log_scale)
        # Given z, selection has the index (index + rho z) / sqrt(1 - rho^2); rho = tanh(angle).
        given = index * jets.cosh(angle) + z * jets.sinh(angle)
        chance = jets.through(kernel.log_cdf, given)
        chance -= jets.through(kernel.log_cdf, index + np.zeros(len(y)))
        return jets.through(kernel.log_density, z) - log_scale + chance

    def distribution(self, mean: Array, sd: Array, chance: Array, rho: Array) -> Any:
        return _SelectedFrozen(mean, sd, np.minimum(special.ndtri(chance), _CERTAIN), rho)

    def silent(self, y: Array) -> Array:
        return np.isnan(y)

    def units(self, u: Predictors) -> Predictors:
        return [np.exp(u[1]), 1.0, 1.0, 1.0]


class _SelectedFrozen(Frozen):
    """The extended skew-normal: its parameters are the mean, sd, selection index and rho."""

    def _hazard(self) -> Array:
        return np.sqrt(2 / np.pi) / special.erfcx(-self.parameters[2] / np.sqrt(2))

    def mean(self) -> Array:
        mean, sd, _, rho = self.parameters
        return mean + rho * sd * self._hazard()

    def var(self) -> Array:
        (mean, sd, index, rho), hazard = self.parameters, self._hazard()
        return sd**2 * (1 - rho**2 * hazard * (hazard + index)) + 0 * mean

    def bulk(self) -> tuple[Any, Any]:
        return self.mean(), np.sqrt(self.var())

    def logpdf(self, y: Any) -> Array:
        mean, sd, index, rho = self.parameters
        return _log_density((y - mean) / sd, index, rho) - np.log(sd)

    def log_tail(self, y: Any, upper: bool) -> Array:
        (mean, sd, index, rho), sign = self.parameters, -1 if upper else 1
        z, index, rho = np.broadcast_arrays(
            np.atleast_1d(sign * (y - mean) / sd), index, sign * rho
        )
        joint = _bivariate_cdf(z, index, -rho)
        log = np.minimum(np.log(joint) - special.log_ndtr(index), 0.0)
        if (small := (joint < _SMALL) & np.isfinite(z)).any():
            log[small] = _integrated_log_cdf(z[small], index[small], rho[small])
        return np.select([z == np.inf, z == -np.inf], [0.0, -np.inf], log)

    def rvs(self, size: Any, random_state: np.random.Generator) -> Array:
        mean, sd, index, rho = self.parameters
        error = -special.ndtri_exp(special.log_ndtr(index) - random_state.exponential(size=size))
        return mean + sd * (rho * error + np.sqrt(1 - rho**2) * random_state.normal(size=size))


def _log_density(z: Array, index: Any, rho: Any) -> Array:
    given = special.log_ndtr((index + rho * z) / np.sqrt(1 - rho**2))
    return next_value(_NORMAL.kernel.log_density(z)) + given - special.log_ndtr(index)


def _bivariate_cdf(h: Array, k: Array, rho: Array) -> Array:
    """Return P(X <= h, Y <= k) for standard normals, by Owen's T function."""
    h, k = (np.where(x == 0, np.finfo(float).tiny, x) for x in (h, k))
    root = np.sqrt(1 - rho**2)
    halves = (
        special.ndtr(x) / 2 - special.owens_t(x, (other / x - rho) / root)
        for x, other in ((h, k), (k, h))
    )
    return sum(halves) - ((h < 0) != (k < 0)) / 2


def _integrated_log_cdf(z: Array, index: Array, rho: Array) -> Array:
    """Integrate downhill from z. The log density is concave, so its shape at z sets the width."""
    gain = rho / np.sqrt(1 - rho**2)
    chance = _NORMAL.kernel.log_cdf(index / np.sqrt(1 - rho**2) + gain * z)
    next(chance)
    slope, curvature = gain * next_entries(chance)[0] - z, gain**2 * next_entries(chance)[0] - 1
    width = 1 / np.sqrt(slope**2 + np.abs(curvature))
    nodes = z - np.copysign(width, slope) * np.exp(_LOG_NODES)
    log = special.logsumexp(_log_density(nodes, index, rho) + _LOG_WEIGHTS, axis=0) + np.log(width)
    return np.where(np.signbit(slope), log1mexp(log), log)
