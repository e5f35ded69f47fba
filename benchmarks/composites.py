"""The judge's distributions that are built on another: zeros, ordered answers and selection."""

import numpy as np
from scipy import special, stats
from twins import Sided, log_difference

# The tanh-sinh rule on (0, 1), whose nodes crowd towards both ends.
_GRID = np.arange(-48, 49) / 16
NODES = special.expit(np.pi * np.sinh(_GRID))
LOG_WEIGHTS = np.log(np.pi / 16 * np.cosh(_GRID) * NODES * NODES[::-1])


class WithZeros(Sided):
    """A zero, or else a draw from `inner`, which past a `hurdle` is above zero.

    The log odds of that zero follow the `count` parameters of `inner`, before any trials.
    """

    def __init__(self, inner, count, own_zeros, hurdle):
        self.inner, self.count, self.own_zeros, self.hurdle = inner, count, own_zeros, hurdle

    def _split(self, parameters):
        return parameters[self.count], parameters[: self.count] + parameters[self.count + 1 :]

    def _parts(self, y, parameters):
        """Return the inner parameters, log P(0), and the log factor on what `inner` has above 0."""
        odds, own = self._split(parameters)
        zero, factor = special.log_expit(odds), special.log_expit(-odds)
        if not self.own_zeros:
            return own, zero, factor
        inner_zero = self.inner.logpdf(np.zeros_like(y), *own)
        if self.hurdle:
            return own, zero, factor - log_difference(0, inner_zero)
        return own, np.logaddexp(zero, factor + inner_zero), factor

    def logpdf(self, y, *parameters):
        own, zero, factor = self._parts(y, parameters)
        return np.where(y == 0, zero, factor + self.inner.logpdf(y, *own))

    def tail(self, side, y, *parameters):
        own, zero, factor = self._parts(y, parameters)
        above = factor + self.inner.logsf(y, *own)
        if side > 0:
            return above
        below = self.inner.logcdf(y, *own)
        if self.own_zeros:
            inner_zero = self.inner.logpdf(np.zeros_like(y), *own)
            below = log_difference(below, np.minimum(inner_zero, below))
        return np.where(above < -0.7, np.log1p(-np.exp(above)), np.logaddexp(zero, factor + below))

    def rvs(self, *parameters, random_state):
        odds, own = self._split(parameters)
        y = self.inner.rvs(*own, random_state=random_state)
        if self.hurdle and self.own_zeros:
            for _ in range(100):
                y = np.where(y > 0, y, self.inner.rvs(*own, random_state=random_state))
            y = np.maximum(y, 1)
        return np.where(random_state.logistic(size=len(y)) < odds, 0, y)


class Ordered:
    """The number of cutpoints below a symmetric latent variable."""

    def __init__(self, latent):
        self.latent = latent

    def logpdf(self, y, location, scale, *cuts):
        cuts = np.broadcast_arrays(-np.inf, *cuts, np.inf)
        low, high = ((np.choose(y.astype(int) + i, cuts) - location) / scale for i in (0, 1))
        low, high = np.where(low > 0, [-high, -low], [low, high])
        return log_difference(self.latent.logcdf(high), self.latent.logcdf(low))

    def rvs(self, location, scale, *cuts, random_state):
        return (self.latent.rvs(location, scale, random_state=random_state) > cuts).sum(axis=0)


class Selected(Sided):
    """Heckman's model, where an unselected y is NaN. The correlation comes as its atanh.

    Densities and tails are joint with being selected.
    """

    def logpdf(self, y, mean, sd, index, angle):
        given = (index + np.tanh(angle) * (y - mean) / sd) * np.cosh(angle)
        seen = stats.norm.logpdf(y, mean, sd) + special.log_ndtr(given)
        return np.where(np.isnan(y), special.log_ndtr(-index), seen)

    def tail(self, side, y, mean, sd, index, angle):
        return _log_bivariate_cdf(side * (mean - y) / sd, index, np.tanh(side * angle))

    def rvs(self, mean, sd, index, angle, random_state):
        choice, own = random_state.normal(size=(2, len(mean)))
        y = mean + sd * (np.tanh(angle) * choice + own / np.cosh(angle))
        return np.where(index + choice > 0, y, np.nan)


def _log_bivariate_cdf(h, k, rho):
    """Integrate the density, which is the cdf's slope in rho, from -1: then nothing cancels."""
    # With the correlation at -cos(t), the density times d(rho) is exp(exponent) dt / (2 pi).
    span = np.arccos(-rho)
    squares = np.tan(np.multiply.outer(NODES, span / 2)) ** 2
    exponents = -((h + k) ** 2 * (1 + 1 / squares) + (h - k) ** 2 * (1 + squares)) / 8
    integral = special.logsumexp(exponents.T + LOG_WEIGHTS, axis=-1).T + np.log(span / (2 * np.pi))
    ends = special.log_ndtr(np.minimum(h, k)), special.log_ndtr(-np.maximum(h, k))
    return np.logaddexp(integral, np.where(h + k > 0, log_difference(*ends), -np.inf))
