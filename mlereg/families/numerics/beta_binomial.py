"""The beta-binomial distribution, in forms that keep their digits near the binomial."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from mlereg.derivatives import Array, Orders, Values, next_value
from mlereg.families.numerics import jets
from mlereg.families.numerics.frozen import Frozen
from mlereg.families.numerics.special import log1p_and_excess, log_choose, stirling_steps

_BATCH = 250_000  # probabilities held at once


def _log_rising(count: Values, log_base: Values) -> Orders:
    """Yield log(a (a + 1) ... (a + count - 1) / a^count), with derivatives in log a."""
    base = np.exp(log_base)
    total, gaps = base + count, stirling_steps(count, base)
    log, excess = log1p_and_excess(count / base, total / base)
    yield (total - 0.5) * log - count + next(gaps)
    share = count / total
    slope = base * (excess + next(gaps)) + share / 2
    yield (slope,)
    yield (slope + share * (count - 1 + share / 2) + base * base * next(gaps),)


def log_rising(count: Values, log_base: jets.Jet) -> jets.Jet:
    return jets.through(partial(_log_rising, count), log_base)


class BetaBinomialFrozen(Frozen):
    """Its parameters are the trials and the beta's two shapes. Tails are sums over the counts."""

    def support(self) -> tuple[Any, Any]:
        return 0.0, self.parameters[0]

    def mean(self) -> Array:
        trials, a, b = self.parameters
        return trials * a / (a + b)

    def var(self) -> Array:
        trials, a, b = self.parameters
        return trials * a * b * (a + b + trials) / ((a + b) ** 2 * (a + b + 1))

    def rvs(self, size: Any, random_state: np.random.Generator) -> Array:
        trials, a, b = self.parameters
        return random_state.binomial(np.asarray(trials, int), random_state.beta(a, b, size))

    def logpmf(self, y: Any) -> Array:
        trials, a, b = self.parameters
        possible = (y >= 0) & (y <= trials) & (y == np.floor(y))
        wins = np.where(possible, y, 0.0)
        log = log_choose(wins, trials - wins, whole=False)
        log = log - next_value(_log_rising(trials, np.log(a + b)))
        for count, shape in ((wins, a), (trials - wins, b)):
            rising = np.where(count > 0, next_value(_log_rising(count, np.log(shape))), 0.0)
            log = log + rising + special.xlogy(count, shape / (a + b))
        return np.where(possible | np.isnan(y), log + 0 * y, -np.inf)

    def _reflected(self) -> BetaBinomialFrozen:
        trials, a, b = self.parameters
        return BetaBinomialFrozen(trials, b, a)

    def log_tail(self, y: Any, upper: bool) -> Array:
        trials = self.parameters[0]
        if upper:
            return self._reflected().log_tail(trials - np.floor(y) - 1, False)
        total = self._scan(y, lambda y, k, mass, _: mass * (k <= y))
        return np.where(y >= trials, 0 * total, np.log(total))

    def quantile(self, probability: Any, upper: bool) -> Array:
        trials = self.parameters[0]
        if upper:
            passed = self._reflected()._scan(probability, lambda q, k, mass, below: below <= q)
            return np.maximum(trials - passed, 0.0)
        return np.minimum(self._scan(probability, lambda q, k, mass, below: below < q), trials)

    def _scan(self, given: Any, term: Callable[..., Array]) -> Array:
        """Sum ``term(given, k, P(Y = k), P(Y <= k))`` over each row's possible counts k."""
        arrays = np.broadcast_arrays(given, self.logpmf(0.0), *self.parameters)
        given, log_next, trials, a, b = (np.array(each, float).ravel() for each in arrays)
        total, below, first = 0 * log_next + np.where(np.isnan(given), np.nan, 0), 0 * log_next, 0
        while len(rows := np.flatnonzero((trials >= first) & ~np.isnan(total))):
            last = min(first + max(1, _BATCH // len(rows)), int(trials[rows].max()) + 1)
            k = np.arange(first, last)[:, None]
            left = trials[rows] - k
            ratios = np.where(left > 0, left * (k + a[rows]) / ((k + 1) * (left - 1 + b[rows])), 0)
            logs = np.cumsum([log_next[rows], *np.log(ratios)], axis=0)
            mass = np.exp(logs[:-1])
            sums = below[rows] + mass.cumsum(axis=0)
            total[rows] += (term(given[rows], k, mass, sums) * (left >= 0)).sum(axis=0)
            log_next[rows], below[rows], first = logs[-1], sums[-1], last
        return total.reshape(arrays[0].shape)
