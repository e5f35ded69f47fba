"""The distributions that scipy lacks, from their definitions and in its terms."""

import numpy as np
from scipy import integrate, special, stats


class SinhArcsinh(stats.rv_continuous):
    def _argcheck(self, nu, tau):
        return tau > 0

    def _logpdf(self, z, nu, tau):
        angle = tau * np.arcsinh(z) - nu
        return stats.norm._logpdf(np.sinh(angle)) + np.log(tau * np.cosh(angle) / np.hypot(1, z))

    def _pdf(self, z, nu, tau):
        return np.exp(self._logpdf(z, nu, tau))

    def _cdf(self, z, nu, tau):
        return special.ndtr(np.sinh(tau * np.arcsinh(z) - nu))

    def _ppf(self, q, nu, tau):
        return np.sinh((np.arcsinh(special.ndtri(q)) + nu) / tau)


class BoxCox(stats.rv_continuous):
    """With a median of 1, and the normal for an infinite df."""

    def _argcheck(self, sigma, nu, df):
        return (sigma > 0) & (df > 0)

    def _ends(self, sigma, nu, df):
        """Return the kernel's probability below y = 0, and between there and infinity."""
        lost = self._kernel("cdf", -1 / np.abs(sigma * nu), df)
        return np.where(nu > 0, lost, 0), 1 - lost

    def _kernel(self, method, x, df):
        kernel, shapes = (stats.norm, ()) if np.isinf(df).all() else (stats.t, (df,))
        return getattr(kernel, f"_{method}")(x, *shapes)

    def _logpdf(self, y, sigma, nu, df):
        slope = y ** (nu - 1) / sigma / self._ends(sigma, nu, df)[1]
        return self._kernel("logpdf", special.boxcox(y, nu) / sigma, df) + np.log(slope)

    def _pdf(self, y, sigma, nu, df):
        return np.exp(self._logpdf(y, sigma, nu, df))

    def _cdf(self, y, sigma, nu, df):
        below, kept = self._ends(sigma, nu, df)
        return (self._kernel("cdf", special.boxcox(y, nu) / sigma, df) - below) / kept

    def _ppf(self, q, sigma, nu, df):
        below, kept = self._ends(sigma, nu, df)
        return special.inv_boxcox(sigma * self._kernel("ppf", below + q * kept, df), nu)


class Tweedie:
    """A Poisson mixture of gammas, summed plainly. At zero, `pdf` is the probability."""

    dist = None

    def __init__(self, mean, phi, power):
        self.rate = mean ** (2 - power) / (phi * (2 - power))
        self.shape, self.scale = (2 - power) / (power - 1), phi * (power - 1) * mean ** (power - 1)

    def _terms(self, y, spare=25):
        """Return the counts, on a new first axis, and the logs of their probabilities."""
        most = np.max(self.rate)
        counts = np.arange(1, min(most + 12 * np.sqrt(most), 3000) + spare)
        counts = counts.reshape(-1, *[1] * np.broadcast(y, self.rate).ndim)
        return counts, counts * np.log(self.rate) - self.rate - special.gammaln(counts + 1)

    def logpdf(self, y, spare=25):
        (counts, logs), y = self._terms(y, spare), np.asarray(y)
        x = np.where(y == 0, 1.0, y / self.scale)
        terms = logs + stats.gamma._logpdf(x, counts * self.shape)
        return np.where(y == 0, -self.rate, np.logaddexp.reduce(terms) - np.log(self.scale))

    def pdf(self, y):
        return np.exp(self.logpdf(y))

    def cdf(self, y):
        (counts, logs), y = self._terms(y), np.asarray(y)
        tails = special.gammainc(counts * self.shape, np.maximum(y, 0) / self.scale)
        return (y >= 0) * (np.exp(-self.rate) + (np.exp(logs) * tails).sum(axis=0))

    def rvs(self, random_state, size=None):
        return random_state.gamma(random_state.poisson(self.rate, size) * self.shape, self.scale)

    def support(self):
        return -np.inf, np.inf  # so that an expectation from there takes in the atom

    def expect(self, function, lb=-np.inf, ub=np.inf):
        atom = (lb < 0) * np.exp(-self.rate) * function(0.0)
        return atom + integrate.quad(lambda y: function(y) * self.pdf(y), max(lb, 0), ub)[0]


SHASH, BOX_COX = SinhArcsinh(), BoxCox(a=0)


def shash(location, scale, nu, tau):
    return SHASH(nu, tau, location, scale)


def box_cox(median, sigma, nu, df=np.inf):
    return BOX_COX(sigma, nu, df, scale=median)


def gengamma(mu, sigma, q):
    """Return Stacy's form, which scipy has, of Prentice's."""
    return stats.gengamma(q**-2.0, q / sigma, scale=np.exp(mu) * (q * q) ** (sigma / q))


def gengamma_logpdf(y, mu, log_sigma, q):
    """Go by the log of a gamma variable; for a small Q, where that cancels, by Stirling."""
    k, scaled = q**-2.0, q * (np.log(y) - mu) / np.exp(log_sigma)
    direct = stats.loggamma.logpdf(scaled + np.log(k), k) + np.log(np.abs(q))
    series = k * (scaled - np.expm1(scaled)) - np.log(2 * np.pi) / 2 - 1 / (12 * k)
    return np.where(k > 1e4, series, direct) - np.log(y) - log_sigma


def negbin_logpmf(y, log_mean, log_alpha):
    """Go term by term, since scipy's nbinom loses its digits near the Poisson."""
    alpha, steps = np.exp(log_alpha), np.arange(y.max())[:, None]
    rising = np.log1p(alpha * steps * (steps < y)).sum(axis=0)
    falling = (y + 1 / alpha) * np.log1p(np.exp(log_alpha + log_mean))
    return rising + y * log_mean - falling - special.gammaln(y + 1)


def inverse_gaussian(mean, s):
    return stats.invgauss(mean * s**2, scale=s**-2.0)
