"""The Box-Cox normal (Cole and Green) and Box-Cox t families.

z = ((y / median)^nu - 1) / (nu sigma) follows a kernel. Since y is positive, z stops at
-1 / (nu sigma), and the kernel is renormalised for the share that is cut off there.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import special

from mlereg.derivatives import Array, Predictors, Values, next_value
from mlereg.families.base import POSITIVE, SHAPE, Edge, Limit, Parameter
from mlereg.families.catalogue import kernels
from mlereg.families.catalogue.location_scale import LogNormal, StudentT
from mlereg.families.catalogue.standalone import Standalone
from mlereg.families.links import IDENTITY, LOG
from mlereg.families.numerics import jets
from mlereg.families.numerics.jets import Jet
from mlereg.families.numerics.ratios import box_cox_log, exprel

# A share whose log is below this is lost in rounding.
_NOTHING = -40.0
# Between places whose log tails are this close, subtraction keeps fewer digits than Gauss's rule
# on these two nodes, which keeps 13.
_NARROW, _NODES = 3e-3, 0.5 + np.array([-1, 1]) / np.sqrt(12)
# A quantile whose tail is this small a part of the share cut off is found from the density there.
_BY_THE_CUT = 1e-5
# The trapezoid rule for moments, in the asinh of log y: its longest step, and the most steps each
# way. The step shortens as sigma |nu| grows to `_STEEP`, since the kernel then ends more abruptly.
_STEP, _MOST_STEPS, _STEEP = 0.1, 600, 2.0
# Nodes are taken together until they make about this many values, to spread the overhead.
_BATCH = 8000
# That rule's error is about the square of the error at twice the step, which must be below this.
_COARSE_ERROR = 1e-3
# If a moment's integrand falls as a lower power of z than this, it overflows before it has ended.
_BARELY = 0.06
# The cut is then at the kernel's centre, to four digits.
_HALVED = Edge(
    np.log(1e4),
    +1,
    "Half of the kernel is then cut off, and the median cannot be told from the scale. Try "
    "family='gengamma', a simpler scale formula, or a power held by fixed=.",
)


class BoxCox(Standalone):
    kernel: kernels.Kernel
    support = POSITIVE
    location_is_mean = False

    def _log_kept(self, log_scale: Jet, nu: Jet, *shape: Jet) -> Jet:
        """Return the log of the kernel's share that gives a positive y."""

        def kept(log_scale: Jet, nu: Jet, *shape: Jet) -> Jet:
            cut = -jets.exp(-_log_steepness(log_scale, nu))
            return jets.log1mexp(jets.through(self.kernel.log_cdf, cut, *shape))

        # Far out, the share cut off is below the density times the distance, more or less.
        distance = np.atleast_1d(np.exp(-log_scale.value) / np.abs(nu.value))
        density = next_value(self.kernel.log_density(distance, *(each.value for each in shape)))
        matters = density + np.log1p(distance) > _NOTHING
        return jets.on_rows(matters, kept, log_scale + np.zeros(matters.shape), nu, *shape)

    def _log_density_of_log(self, log_ratio: Jet, log_scale: Jet, nu: Jet, *shape: Jet) -> Jet:
        """Return the log density of log(y / median), before it is renormalised."""
        power = nu * log_ratio
        z = log_ratio * jets.through(exprel, power) * jets.exp(-log_scale)
        return jets.through(self.kernel.log_density, z, *shape) + (power - log_scale)

    @jets.differentiated
    def log_density(self, y: Array, u: Sequence[Jet]) -> Jet:
        log = np.log(y)
        return self._log_density_of_log(-u[0] + log, *u[1:]) - log - self._log_kept(*u[1:])

    @jets.differentiated
    def log_tail(self, y: Array, u: Sequence[Jet], upper: bool) -> Jet:
        log_median, log_scale, nu, *shape = u
        log_ratio = np.log(y) - log_median
        z = log_ratio * jets.through(exprel, nu * log_ratio) * jets.exp(-log_scale)
        # The kernel is symmetric, so either tail is a lower one.
        whole = jets.through(self.kernel.log_cdf, -z if upper else z, *shape)

        def from_the_cut() -> Jet:
            log_distance = np.zeros(y.shape) - _log_steepness(log_scale, nu)
            cut = -jets.exp(log_distance)
            ratio = jets.through(self.kernel.log_cdf, cut, *shape) - whole

            def narrow() -> Jet:
                log_width = log_distance + nu * log_ratio
                places = (cut + node * jets.exp(log_width) for node in _NODES)
                heights = (jets.through(self.kernel.log_density, at, *shape) for at in places)
                return jets.logaddexp(*heights) + log_width - np.log(2)

            return jets.choose(ratio.value > -_NARROW, narrow, lambda: whole + jets.log1mexp(ratio))

        holds_cut = np.less(nu.value, 0) if upper else np.greater(nu.value, 0)
        return jets.choose(holds_cut, from_the_cut, lambda: whole) - self._log_kept(*u[1:])

    def quantile(self, score: Array, u: Predictors) -> Array:
        scale, nu, shapes = np.exp(u[1]), u[2], [np.exp(each) for each in u[3:]]
        standard, distance = self.kernel.scipy, 1 / np.abs(scale * nu)
        lost, side = standard.sf(distance, *shapes), np.where(score > 0, -1.0, 1.0)
        share, holds_cut = special.ndtr(-np.abs(score)) * (1 - lost), side * nu > 0
        z = side * standard.ppf(share + holds_cut * lost, *shapes)
        log_ratio = box_cox_log(scale * z, nu)
        if (close := holds_cut & (share < _BY_THE_CUT * lost)).any():
            width = share / standard.pdf(distance, *shapes)
            width = share / standard.pdf(distance - width / 2, *shapes)
            log_ratio = np.where(close, np.log(width / distance) / nu, log_ratio)
        return np.exp(u[0] + np.where(np.isinf(score), score, log_ratio))

    def _moment(self, power: int, u: Predictors) -> Array:
        """Return E (y / median - 1)^power, by the trapezoid rule."""
        nu, scale, df = u[2], np.exp(u[1]), np.exp(u[3]) if u[3:] else np.inf
        # A negative nu puts a pole at the cut, and else y grows as z^(1 / nu).
        margin = np.where(np.isinf(df), np.inf, df - np.divide(power, np.abs(nu)))
        endless = np.where(nu < 0, nu >= -power, margin <= 0)
        skipped = endless | ((nu > 0) & (margin < _BARELY))
        width = np.where(skipped, np.nan, scale / (1 + scale * np.abs(nu)))
        step = _STEP / (1 + np.minimum(scale * np.abs(nu), _STEEP))
        others, shape = jets.variables(u[1:]), np.shape(width + sum(u[1:]))
        # Sums of the density, the integrand and its size; over the even and the odd nodes.
        sums, pairs = np.zeros((2, 3, *shape)), int(np.clip(_BATCH // (1 + np.prod(shape)), 1, 16))
        for side in (-1, 1):
            for first in range(0, _MOST_STEPS, 2 * pairs):
                nodes = step * (first + np.arange(2 * pairs)).reshape(-1, 2, *[1] * len(shape))
                log = side * width * np.sinh(nodes)
                density = self._log_density_of_log(jets.constant(log), *others).value
                # Both sides hold the node at zero, where each takes half.
                weight = np.cosh(nodes) / (1 + (nodes == 0))
                # This is the log of |expm1(log)|, which itself could overflow.
                size = np.maximum(log, 0) + np.log(-np.expm1(-np.abs(log)))
                mass, term = np.fmax(np.exp([density, density + power * size]), 0.0) * weight
                sums += np.stack([mass, side**power * term, term], axis=2).sum(axis=0)
                last = np.array([mass[-1, 1], term[-1, 1]])
                if not (last > np.exp(_NOTHING) * sums.sum(axis=0)[::2]).any():
                    break
        (mass, total, size), coarse_error = sums.sum(axis=0), np.abs(sums[0] - sums[1])
        sound = (coarse_error[0] < _COARSE_ERROR * mass) & (coarse_error[1] < _COARSE_ERROR * size)
        return np.select([endless, sound], [np.inf, total / mass], np.nan)

    def mean(self, u: Predictors) -> Values:
        return np.exp(u[0]) * (1 + self._moment(1, u))

    def variance(self, u: Predictors) -> Values:
        second = self._moment(2, u)
        finite = np.exp(2 * u[0]) * (second - self._moment(1, u) ** 2)
        return np.where(np.isinf(second), np.inf, finite)

    def units(self, u: Predictors) -> Predictors:
        # The skewness goes as sigma nu.
        narrow = np.minimum(np.exp(u[1]), 1.0)
        return [narrow, 1.0, 1 / narrow, *[1.0] * len(u[3:])]

    def rough_scale(self, dispersion: Any) -> Any:
        return np.log(dispersion / self.kernel.sd**2) / 2


def _log_steepness(log_scale: Jet, nu: Jet) -> Jet:
    """Return log(sigma |nu|), which is minus the log of the distance to the cut."""
    return log_scale + jets.log(nu * np.sign(nu.value))


class BoxCoxNormal(BoxCox):
    name = "bccg"
    kernel = kernels.Normal()
    parameters = (
        Parameter("median", LOG),
        Parameter("relative scale", LOG, edges=(_HALVED,)),
        Parameter("Box-Cox power nu", IDENTITY, starts=(0.0, 1.0)),
    )
    special_cases: ClassVar = {LogNormal: {SHAPE: 0.0}}


class BoxCoxT(BoxCox):
    name = "bct"
    kernel = kernels.StudentT()
    parameters = (
        *BoxCoxNormal.parameters[:2],
        # Heavy tails with one of them cut off can mimic a skew, at a power far from the first.
        BoxCoxNormal().parameter(SHAPE)._replace(rivals=(-4.0, 4.0)),
        StudentT().parameter(SHAPE)._replace(limit=Limit("bccg", +1)),
    )
    resists_outliers = True
