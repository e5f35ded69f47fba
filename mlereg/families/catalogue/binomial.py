"""Families for one yes or no, and for successes out of several trials."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special, stats

from mlereg.derivatives import Array, Orders, Predictors, Values, next_value
from mlereg.families import links
from mlereg.families.base import TRIALS, Edge, Family, Limit, Parameter, Support
from mlereg.families.catalogue import kernels
from mlereg.families.catalogue.location_scale import LocationScale, Logistic, Normal, unstandardize
from mlereg.families.numerics import jets
from mlereg.families.numerics.beta_binomial import BetaBinomialFrozen, log_rising
from mlereg.families.numerics.special import log_choose
from mlereg.families.numerics.tails import log_beta_tail

# The links that are a distribution's quantile function. Through its tails, a probability keeps
# its digits where it rounds to 1, as it does under cloglog from a predictor of 3.6.
KERNELS: dict[str, kernels.Kernel] = {
    "logit": kernels.Logistic(),
    "probit": kernels.Normal(),
    "cloglog": kernels.ExtremeValue(),
    "cauchit": kernels.Cauchy(),
}
# By whether there are trials, and whether the response may be a fraction.
_SUPPORTS = {
    (False, False): Support("0 and 1", 0.0, 1.0, discrete=True),
    (False, True): Support("numbers from 0 to 1", 0.0, 1.0, discrete=True, whole=False),
    (True, False): Support("whole numbers from 0 to trials=", 0.0, discrete=True),
    (True, True): Support("numbers from 0 to trials=", 0.0, discrete=True, whole=False),
}
# Imagined successes, and as many failures. With one trial the start is then 10% or 90%.
_IMAGINED = 0.125
_ALL_OR_NONE = Edge(
    np.log(1e-6),
    -1,
    "There, a row's trials all succeed or all fail, and so count as one. Model whether they "
    "succeed, with family='logit' and no trials=.",
)


class Successes(Family):
    """Each trial succeeds with the kernel's probability below an `index`."""

    kernel: kernels.Kernel
    location_is_mean = False

    def __init__(self, trials: bool = False, quasi: bool = False) -> None:
        self.columns, self.quasi = (TRIALS,) * trials, quasi
        self.support = _SUPPORTS[trials, quasi]

    @property
    def trials(self) -> Values:
        return self.constants[TRIALS] if self.columns else 1.0

    def index(self, u: Predictors) -> Values:
        return u[0]

    def _in_index(self, y: Array, index: Values) -> Orders:
        failures = self.trials - y
        orders = self.kernel.log_trials(np.broadcast_to(index, y.shape), y, failures)
        value = next_value(orders)
        if not self.support.binary:
            value = value + self.remembered(lambda: log_choose(y, failures, not self.quasi))
        yield value
        yield from orders

    def _frozen(self, probability: Array) -> Any:
        if not self.columns:
            return stats.bernoulli(probability)
        # NumPy draws only from integers. A row without trials has no probability either.
        return stats.binom(np.nan_to_num(self.trials).astype(np.int64), probability)

    def _weight(self, index: Values) -> Array:
        """Return the expected information about the index."""
        z, kernel = np.atleast_1d(index), self.kernel
        tails = next_value(kernel.log_cdf(z)) + next_value(kernel.log_sf(z))
        return self.trials * np.exp(2 * next_value(kernel.log_density(z)) - tails)

    def log_tail_value(self, y: Array, u: Predictors, upper: bool) -> Array:
        z, left = np.broadcast_to(self.index(u), y.shape), self.trials - y
        logit = next_value(self.kernel.log_cdf(z)) - next_value(self.kernel.log_sf(z))
        a, b = y + 1, np.maximum(left, 1.0)
        tail = log_beta_tail(a, b, logit) if upper else log_beta_tail(b, a, -logit)
        return np.where(left > 0, tail, -np.inf if upper else 0.0)

    def rough_location(self, y: Array) -> Array:
        link = links.get_link(next(k for k, each in KERNELS.items() if each is self.kernel))
        return link.forward((y + _IMAGINED) / (self.trials + 2 * _IMAGINED))


class Binomial(Successes):
    name = "binomial"
    _others: tuple[Parameter, ...] = ()

    def __init__(self, trials: bool = False, quasi: bool = False, link: str = "logit") -> None:
        super().__init__(trials, quasi)
        self.kernel, self.location_is_mean = KERNELS[link], not trials
        self.parameters = (Parameter("probability", links.get_link(link)), *self._others)
        # The Cauchy's tails alone are not log-concave.
        self.resists_outliers = link == "cauchit"

    def log_density(self, y: Array, u: Predictors) -> Orders:
        return self._in_index(y, u[0])

    def information(self, u: Predictors) -> Sequence[Values] | None:
        return (self._weight(u[0]),)

    def distribution(self, *parameters: Any, **named: Any) -> Any:
        return self._frozen(*parameters)


class BetaBinomial(Binomial):
    name = "betabinomial"
    _others = (
        Parameter("precision", links.LOG, limit=Limit("binomial", +1), edges=(_ALL_OR_NONE,)),
    )
    log_tail_value, information = Family.log_tail_value, Family.information

    @jets.differentiated
    def log_density(self, y: Array, u: Sequence[jets.Jet]) -> jets.Jet:
        # The binomial's, and three terms that vanish as the precision grows.
        z, precision = u[0] + np.zeros(y.shape), u[1]
        a = jets.through(self.kernel.log_cdf, z) + precision
        b = jets.through(self.kernel.log_sf, z) + precision
        extra = (
            log_rising(y, a) + log_rising(self.trials - y, b) - log_rising(self.trials, precision)
        )
        return jets.through(lambda index: self._in_index(y, index), z) + extra

    def distribution(self, *parameters: Any, **named: Any) -> Any:
        mean, precision = parameters
        return BetaBinomialFrozen(self.trials, mean * precision, (1 - mean) * precision)

    def rough_dispersion(self, y: Array, location: Any) -> Array:
        # The variance is the binomial's times 1 + (trials - 1) / (1 + precision).
        mean = np.clip(self.parameters[0].link.inverse(location), 0.02, 0.98)
        ratio = (y - self.trials * mean) ** 2 / (self.trials * mean * (1 - mean))
        return (ratio - 1) / np.maximum(self.trials - 1, 1)

    def rough_scale(self, dispersion: Any) -> Any:
        return -special.logit(np.clip(dispersion, 0.01, 0.5))


class Latent(Successes):
    """A trial succeeds where location + scale * z is positive, for a symmetric kernel."""

    latent: LocationScale
    parameters = (
        Parameter("latent mean", links.IDENTITY),
        Parameter("latent scale", links.LOG, intercept=False),
    )

    def index(self, u: Predictors) -> Values:
        return u[0] * np.exp(-u[1])

    def log_density(self, y: Array, u: Predictors) -> Orders:
        # One trial's outcome is a lower tail at 0, with the axis reversed for y = 1.
        rate = ((1 - 2 * y) if self.support.binary else -1.0) * np.exp(-u[1])
        z = -u[0] * rate
        orders = self.kernel.log_cdf(z) if self.support.binary else self._in_index(y, z)
        return unstandardize(orders, z, rate)

    def distribution(self, location: Array, scale: Array) -> Any:
        return self._frozen(self.kernel.scipy.cdf(location / scale))

    def information(self, u: Predictors) -> Sequence[Values]:
        rate, z = np.exp(-u[1]), self.index(u)
        weight = self._weight(z)
        return weight * rate * rate, -weight * rate * z, weight * z * z

    def units(self, u: Predictors) -> Predictors:
        return [np.exp(u[1]), 1.0]

    def rough_scale(self, dispersion: Any) -> Any:
        return 0.0


class Probit(Latent):
    name, kernel, latent = "probit", KERNELS["probit"], Normal()


class Logit(Latent):
    name, kernel, latent = "logit", KERNELS["logit"], Logistic()
    parameters = (Latent.parameters[0]._replace(is_log=True), Latent.parameters[1])
