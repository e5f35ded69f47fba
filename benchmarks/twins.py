"""The judge's distributions, from scipy and their definitions. They share no code with the package.

Each has `logpdf` (the log mass, where there is an atom), `logcdf`, `logsf` and `rvs`, which take
the parameters in the order of their equations. Probabilities come as log odds, which keep the
digits of both p and 1 - p.
"""

import numpy as np
from scipy import special, stats

LAGUERRE = special.roots_laguerre(24)


def log_difference(big, small):
    return big + np.log(-np.expm1(np.where(small == -np.inf, small, small - big)))


def stirling_error(a):
    direct = special.gammaln(a) - (a - 0.5) * np.log(a) + a - np.log(2 * np.pi) / 2
    return np.where(a < 50, direct, (1 / 12 - (1 / 360 - a**-2 / 1260) / a**2) / a)


def log_rising(a, k):
    """Return log(a (a + 1) ... (a + k - 1) / a^k), which goes to 0 as `a` grows."""
    return (a + k - 0.5) * np.log1p(k / a) - k + stirling_error(a + k) - stirling_error(a)


def log_gamma_tail(shape, log_x, side):
    """Return the standard gamma's log probability above (`side` 1) or below (-1) a value."""
    shape, log_x = np.broadcast_arrays(shape, log_x)
    x = np.exp(log_x)
    value = np.log((special.gammaincc if side > 0 else special.gammainc)(shape, x))
    # scipy's far tails underflow. In log x they fall nearly exponentially, as Laguerre's rule asks.
    far = (value < -11) & np.isfinite(log_x) & ((x > shape + 10) | (side < 0))
    a, x, log_x = shape[far], x[far], log_x[far]
    rate = side * (x - a)
    steps = side * LAGUERRE[0][:, None] / rate
    integral = LAGUERRE[1] @ np.exp(-x * (np.expm1(steps) - steps)) / rate
    value[far] = a * log_x - x - special.gammaln(a) + np.log(integral)
    return value


class Scipy:
    """A scipy distribution, and the function that turns the parameters into its arguments."""

    def __init__(self, twin, arguments=lambda *same: same):
        self.twin, self.arguments = twin, arguments

    def logpdf(self, y, *parameters):
        density = getattr(self.twin, "logpmf", None) or self.twin.logpdf
        return density(y, *self.arguments(*parameters))

    def logcdf(self, y, *parameters):
        return self.twin.logcdf(y, *self.arguments(*parameters))

    def logsf(self, y, *parameters):
        return self.twin.logsf(y, *self.arguments(*parameters))

    def rvs(self, *parameters, random_state):
        return self.twin.rvs(*self.arguments(*parameters), random_state=random_state)


class Sided:
    """A distribution that writes both tails as `tail(side, ...)`, where 1 is the upper."""

    def logcdf(self, *arguments):
        return self.tail(-1, *arguments)

    def logsf(self, *arguments):
        return self.tail(1, *arguments)


class OfLog(Sided):
    """A distribution of log y, whose tails keep digits that those of y lose."""

    def __init__(self, of_log):
        self.of_log = of_log

    def logpdf(self, y, *parameters):
        return self.of_log.logpdf(np.log(y), *parameters) - np.log(y)

    def tail(self, side, y, *parameters):
        method = self.of_log.logsf if side > 0 else self.of_log.logcdf
        return method(np.log(np.maximum(y, 0)), *parameters)

    def rvs(self, *parameters, random_state):
        return np.exp(self.of_log.rvs(*parameters, random_state=random_state))


class Gamma(Sided):
    def logpdf(self, y, mean, cv):
        return stats.gamma.logpdf(y, cv**-2, 0, mean * cv**2)

    def tail(self, side, y, mean, cv):
        return log_gamma_tail(cv**-2, np.log(np.maximum(y, 0) / (mean * cv**2)), side)

    def rvs(self, mean, cv, random_state):
        return random_state.gamma(cv**-2, mean * cv**2)


class Beta(Sided):
    def logpdf(self, y, mean, precision):
        return stats.beta.logpdf(y, mean * precision, (1 - mean) * precision)

    def tail(self, side, y, mean, precision):
        a, b, y = mean * precision, (1 - mean) * precision, np.clip(y, 0, 1)
        return np.log(special.betainc(b, a, 1 - y) if side > 0 else special.betainc(a, b, y))

    def rvs(self, mean, precision, random_state):
        return random_state.beta(mean * precision, (1 - mean) * precision)


class LogGamma(Sided):
    """Prentice's: with w = (y - location) / scale, exp(q w) / q^2 is gamma with shape 1 / q^2."""

    def logpdf(self, y, location, scale, q):
        w = (y - location) / scale
        qw = q * w
        series = 1 / 2 + qw / 6 + qw**2 / 24 + qw**3 / 120
        ratio = np.where(np.abs(qw) < 1e-3, series, (np.expm1(qw) - qw) / qw**2)
        return -(w**2) * ratio - stirling_error(q**-2) - np.log(scale * np.sqrt(2 * np.pi))

    def tail(self, side, y, location, scale, q):
        w, q = np.broadcast_arrays((y - location) / scale, q)
        # Near q = 0 the gamma's argument loses its digits, and the first order in q is closer.
        value = special.log_ndtr(-side * np.where(np.isinf(w), w, w + q * (w**2 + 2) / 6))
        for sign in (-1, 1):
            rows = sign * q > 1e-5
            shape = q[rows] ** -2
            value[rows] = log_gamma_tail(shape, np.log(shape) + (q * w)[rows], side * sign)
        return value

    def rvs(self, location, scale, q, random_state):
        return location + scale * np.log(q**2 * random_state.gamma(q**-2)) / q


class SinhArcsinh(Sided):
    def logpdf(self, y, location, scale, nu, tau):
        z = (y - location) / scale
        angle = tau * np.arcsinh(z) - nu
        slope = tau * np.cosh(angle) / (scale * np.hypot(1, z))
        return stats.norm.logpdf(np.sinh(angle)) + np.log(slope)

    def tail(self, side, y, location, scale, nu, tau):
        return special.log_ndtr(-side * np.sinh(tau * np.arcsinh((y - location) / scale) - nu))

    def rvs(self, location, scale, nu, tau, random_state):
        angle = np.arcsinh(random_state.normal(size=len(location)))
        return location + scale * np.sinh((angle + nu) / tau)


class BoxCox(Sided):
    """((y / median)^nu - 1) / (nu scale) has a symmetric `kernel`, cut to where y is positive."""

    def __init__(self, kernel):
        self.kernel = kernel

    def logpdf(self, y, median, scale, nu, *df):
        density = self.kernel.logpdf(special.boxcox(y / median, nu) / scale, *df)
        kept = self.kernel.logcdf(1 / (scale * np.abs(nu)), *df)
        return density + nu * np.log(y / median) - np.log(y * scale) - kept

    def tail(self, side, y, median, scale, nu, *df):
        z = special.boxcox(np.maximum(y, 0) / median, nu) / scale
        cut = self.kernel.logsf(1 / (scale * np.abs(nu)), *df)
        beyond = self.kernel.logsf(side * z, *df)
        inside = log_difference(beyond, np.where(side * nu < 0, np.minimum(cut, beyond), -np.inf))
        return inside - np.log1p(-np.exp(cut))

    def rvs(self, median, scale, nu, *df, random_state):
        kept = self.kernel.cdf(1 / (scale * np.abs(nu)), *df)
        z = -np.sign(nu) * self.kernel.ppf(kept * random_state.uniform(size=len(nu)), *df)
        return median * special.inv_boxcox(scale * z, nu)


class Tweedie(Sided):
    """A Poisson number of gamma amounts. The power comes as logit(p - 1)."""

    def _parts(self, mean, phi, odds):
        """Return the expected number of amounts, and each one's shape and scale."""
        number = mean ** special.expit(-odds) / (phi * special.expit(-odds))
        return number, np.exp(-odds), mean / (number * np.exp(-odds))

    def _terms(self, centre, number, shape):
        """Return the numbers of amounts about `centre` that matter, and their log weights."""
        # A smooth bell is summed to rounding by two and a half points per standard deviation.
        stride = np.maximum(1, 2 * np.floor(np.sqrt(centre / (1 + shape)) / 5))
        first = np.maximum(1, np.round(centre) - 40 * stride)
        n = first + np.multiply.outer(np.arange(81), stride)
        weights = n * np.log(number) - number - special.gammaln(n + 1) + np.log(stride)
        # Past this, the terms cancel to fewer digits than differences need.
        return n, np.where(centre * (1 + shape) < 1e7, weights, np.nan)

    def logpdf(self, y, mean, phi, odds):
        number, shape, scale = self._parts(mean, phi, odds)
        n, weights = self._terms(self._parts(y, phi, odds)[0], number, shape)
        terms = weights + n * shape * np.log(y / scale) - special.gammaln(n * shape)
        return np.where(y == 0, -number, special.logsumexp(terms, axis=0) - y / scale - np.log(y))

    def tail(self, side, y, mean, phi, odds):
        number, shape, scale = self._parts(mean, phi, odds)
        likeliest = self._parts(np.maximum(y, 0), phi, odds)[0]
        centre = side * np.maximum(side * likeliest, side * number)
        n, weights = self._terms(centre, number, shape)
        tails = log_gamma_tail(n * shape, np.log(y / scale), side)
        value = special.logsumexp(weights + tails, axis=0)
        return value if side > 0 else np.logaddexp(value, -number)

    def rvs(self, *parameters, random_state):
        number, shape, scale = self._parts(*parameters)
        return random_state.gamma(shape * random_state.poisson(number), scale)


class NegativeBinomial(Sided):
    def logpdf(self, y, mean, alpha):
        poisson_part = special.xlogy(y, mean) - special.gammaln(y + 1)
        return poisson_part + log_rising(1 / alpha, y) - (y + 1 / alpha) * np.log1p(alpha * mean)

    def tail(self, side, y, mean, alpha):
        # In this order of its arguments, the incomplete beta keeps its digits near the Poisson.
        method = special.betainc if side > 0 else special.betaincc
        return np.log(method(y + 1, 1 / alpha, alpha * mean / (1 + alpha * mean)))

    def rvs(self, mean, alpha, random_state):
        return random_state.poisson(random_state.gamma(1 / alpha, alpha * mean))


class Binomial(Sided):
    """`odds` gives the log odds from the parameters. The trials come last."""

    def __init__(self, odds=lambda same: same):
        self.odds = odds

    def logpdf(self, y, *parameters):
        odds, trials = self.odds(*parameters[:-1]), parameters[-1]
        ways = -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)
        return ways + y * special.log_expit(odds) + (trials - y) * special.log_expit(-odds)

    def tail(self, side, y, *parameters):
        odds, trials = self.odds(*parameters[:-1]), parameters[-1]
        return stats.binom.logsf(
            y if side > 0 else trials - y - 1, trials, special.expit(side * odds)
        )

    def rvs(self, *parameters, random_state):
        chance = special.expit(self.odds(*parameters[:-1]))
        return random_state.binomial(parameters[-1].astype(int), chance)


class BetaBinomial(Sided):
    def logpdf(self, y, odds, precision, trials):
        a, b = precision * special.expit(odds), precision * special.expit(-odds)
        excess = log_rising(a, y) + log_rising(b, trials - y) - log_rising(precision, trials)
        return Binomial().logpdf(y, odds, trials) + excess

    def tail(self, side, y, odds, precision, trials):
        value = np.full(odds.shape, -np.inf)
        for k in range(int(trials.max()) + 1):
            rows = ((k > y) == (side > 0)) & (k <= trials)
            term = self.logpdf(k, odds[..., rows], precision[..., rows], trials[rows])
            value[..., rows] = np.logaddexp(value[..., rows], term)
        return value

    def rvs(self, odds, precision, trials, random_state):
        chance = random_state.beta(*(precision * special.expit(s * odds) for s in (1, -1)))
        return random_state.binomial(trials.astype(int), chance)
