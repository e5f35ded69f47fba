"""Families made from a kernel: for the response, for its log, or for a latent variable."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from mlereg.derivatives import Array, Orders, Values, next_entries, next_value
from mlereg.families.base import POSITIVE, SCALE, Family, Limit, Parameter, Predictors, Support
from mlereg.families.catalogue import kernels
from mlereg.families.links import IDENTITY, LOG
from mlereg.families.numerics import jets
from mlereg.families.numerics.shifted import Shifted, probability_between

_MEAN = Parameter("mean", IDENTITY, role="centre")
_LOG_DF_STARTS = tuple(np.log([6, 2, 30]))


def unstandardize(orders: Orders, z: Any, rate: Any, log_jacobian: Any = None) -> Orders:
    """Apply the chain rule through z = (y - location) * rate, with rate = exp(-log scale).

    A density passes its `log_jacobian`, which falls one for one with the log scale.
    """
    value = next_value(orders)
    yield value if log_jacobian is None else value + log_jacobian
    slope, *in_shape = next_entries(orders)
    fall, stretch = -rate, slope * z
    yield slope * fall, (0.0 if log_jacobian is None else -1.0) - stretch, *in_shape
    curvature, *in_shape = next_entries(orders)
    mixed = curvature * z + slope
    with_shape = (in_shape[0] * fall, -in_shape[0] * z, in_shape[1]) if in_shape else ()
    yield curvature * (rate * rate), mixed * rate, mixed * z, *with_shape


class LocationScale(Family):
    """y = location + scale * z."""

    kernel: kernels.Kernel

    def log_density(self, y: Array, u: Predictors) -> Orders:
        log_rate = -u[1]
        rate = np.exp(log_rate)
        z = (y - u[0]) * rate
        return unstandardize(self.kernel.log_density(z, *u[2:]), z, rate, log_rate)

    def log_tail(self, y: Array, u: Predictors, upper: bool) -> Orders:
        rate = np.exp(-u[1])
        z = (y - u[0]) * rate
        tail = self.kernel.log_sf if upper else self.kernel.log_cdf
        return unstandardize(tail(z, *u[2:]), z, rate)

    def distribution(self, *parameters: Any, **named: Any) -> Any:
        location, scale, *shape = parameters
        return Shifted(self.kernel.scipy, shape, location, scale)

    def partial_mean(self, parameters: Sequence[Any], lower: Any, upper: Any) -> Array | None:
        (location, scale, *shape), moments = parameters, []
        for end in (lower, upper):
            moment = self.kernel.tail_moment((end - location) / scale, *shape)
            if moment is None:
                return None
            moments.append(np.where(np.isinf(end), 0.0, moment))
        share = probability_between(self.distribution(*parameters), lower, upper)
        return location * share + scale * (moments[0] - moments[1])

    def crps(self, y: Array, u: Predictors, integrate: Callable[..., Array]) -> Array:
        if not self.has_role("centre") or any(map(np.ndim, u[2:])):
            return integrate(y, u)
        # All rows share one standard shape, so a single integral serves: only E|Z - z| differs.
        location, scale, *shape = self.natural_parameters(u)
        z = np.append((y - location) / scale, 0.0)
        tail = self.kernel.tail_moment(z, *shape)
        if not np.isfinite(tail[-1]):
            return integrate(y, u)
        distance = z * (2 * self.kernel.scipy.cdf(z, *shape) - 1) + 2 * tail
        return scale * (distance[:-1] - distance[-1] + integrate(z[-1:], [0.0, 0.0, *u[2:]]))

    def information(self, u: Predictors) -> Sequence[Values] | None:
        standard = self.kernel.information(*u[2:])
        if standard is None:
            return None
        rate = np.exp(-u[1])
        factors = (rate * rate, rate, 1.0, rate, 1.0, 1.0)
        return [entry * factor for entry, factor in zip(standard, factors, strict=False)]

    def units(self, u: Predictors) -> Predictors:
        return [np.exp(u[1]), *[1.0] * (len(u) - 1)]

    def rough_scale(self, dispersion: Any) -> Any:
        return np.log(dispersion / self.kernel.sd**2) / 2

    def rough_centre(self, scale: float) -> float:
        return self.kernel.mean * np.exp(scale)


class Normal(LocationScale):
    name = "normal"
    least_squares = True
    kernel = kernels.Normal()
    parameters = (_MEAN, Parameter("standard deviation", LOG, role="spread"))

    def log_weight(self, u: Sequence[jets.Jet]) -> jets.Jet:
        return -2.0 * u[1]


class Logistic(LocationScale):
    name = "logistic"
    sounds_binary = True
    kernel = kernels.Logistic()
    parameters = (_MEAN, Parameter("logistic scale", LOG, role="spread"))


class StudentT(LocationScale):
    name = "t"
    kernel = kernels.StudentT()
    parameters = (
        Parameter("location", IDENTITY, role="centre"),
        Parameter("scale", LOG, role="spread"),
        Parameter("degrees of freedom", LOG, limit=Limit("normal", +1), starts=_LOG_DF_STARTS),
    )
    resists_outliers = True
    location_is_mean = False


class LogLocationScale(LocationScale):
    """log y = location + scale * z."""

    support = POSITIVE
    parameters = (
        Parameter("log-scale location", IDENTITY, is_log=True),
        Parameter("log-scale spread", LOG),
    )
    location_is_mean = False
    partial_mean = Family.partial_mean

    def log_density(self, y: Array, u: Predictors) -> Orders:
        log = np.log(y)
        orders = super().log_density(log, u)
        yield next_value(orders) - log
        yield from orders

    def log_tail(self, y: Array, u: Predictors, upper: bool) -> Orders:
        return super().log_tail(np.log(y), u, upper)

    def units(self, u: Predictors) -> Predictors:
        return [np.minimum(np.exp(u[1]), 1.0), 1.0]

    def rough_location(self, y: Array) -> Array:
        return np.log(y)


class LogNormal(LogLocationScale):
    name = "lognormal"
    kernel = kernels.Normal()

    def log_weight(self, u: Sequence[jets.Jet]) -> jets.Jet:
        return -2.0 * u[1]

    def distribution(self, location: Array, scale: Array) -> Any:
        return Shifted(stats.lognorm, [scale], 0.0, np.exp(location))

    def size_biased(self, location: Array, scale: Array) -> Any:
        return self.distribution(location + scale**2, scale)


class LogLogistic(LogLocationScale):
    name = "loglogistic"
    kernel = kernels.Logistic()

    def distribution(self, location: Array, scale: Array) -> Any:
        return Shifted(stats.fisk, [1 / scale], 0.0, np.exp(location))


class Exponential(Family):
    """The Weibull with a scale of 1."""

    name = "exponential"
    support = Support("numbers from 0 up", 0.0, holds_lower=True)
    parameters = (Parameter("mean", LOG),)

    def log_density(self, y: Array, u: Predictors) -> Orders:
        ratio = y * np.exp(-u[0])
        yield -u[0] - ratio
        yield (ratio - 1,)
        yield (-ratio,)

    def log_tail(self, y: Array, u: Predictors, upper: bool) -> Orders:
        orders = Weibull().log_tail(y, [u[0], 0.0], upper)
        yield next(orders)
        yield next_entries(orders)[:1]
        yield next_entries(orders)[:1]

    def information(self, u: Predictors) -> Sequence[Values]:
        return (1.0,)

    def log_weight(self, u: Sequence[jets.Jet]) -> jets.Jet:
        return 0.0 * u[0]

    def distribution(self, mean: Array) -> Any:
        return Shifted(stats.expon, [], 0.0, mean)

    def size_biased(self, mean: Array) -> Any:
        return Shifted(stats.gamma, [2.0], 0.0, mean)

    def rough_location(self, y: Array) -> Array:
        return np.log(y + 0.1 * y.mean()) + 0.3


class Weibull(LogLocationScale):
    name = "weibull"
    least_group = 4
    kernel = kernels.ExtremeValue()
    special_cases: ClassVar = {Exponential: {SCALE: 0.0}}

    def log_weight(self, u: Sequence[jets.Jet]) -> jets.Jet:
        return -2.0 * u[1]

    def distribution(self, location: Array, scale: Array) -> Any:
        return Shifted(stats.weibull_min, [1 / scale], 0.0, np.exp(location))

    def size_biased(self, location: Array, scale: Array) -> Any:
        return Shifted(stats.gengamma, [1 + scale, 1 / scale], 0.0, np.exp(location))
