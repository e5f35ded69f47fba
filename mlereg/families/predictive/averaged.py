"""A distribution averaged over normal noise in some of its linear predictors."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import special

from mlereg.derivatives import Array, Predictors
from mlereg.families.base import Family, take
from mlereg.families.linked import LinkedFamily
from mlereg.families.links import IDENTITY
from mlereg.families.numerics.axis import Axis
from mlereg.families.numerics.inversion import invert
from mlereg.families.outcome import Outcome
from mlereg.families.predictive.distribution import Distribution

# Standard normal nodes, as (equations, nodes), and their weights.
type Rule = tuple[Array, Array]
# Rows times nodes that are held at once.
_BATCH = 200_000
# A rule is used once the one before it is this close, which leaves it several more digits.
_AGREE = 1e-5
# A node of less weight may lie outside a link's domain.
_SLIGHT = 1e-7
# Gauss-Hermite's rules come first. Even steps do better where the outcome is sharp.
_GAUSS, _STEPS = (6, 12, 24), 0.4 / 2 ** np.arange(9)


@cache
def _gauss(count: int) -> Rule:
    x, weights = special.roots_hermitenorm(count)
    return x[None], weights / weights.sum()


def _even(step: float, reach: float) -> Rule:
    x = step * np.arange(-(count := np.ceil(reach / step)), count + 1)
    return x[None], special.softmax(-(x**2) / 2)


@dataclass(frozen=True)
class Averaged:
    """Like a frozen scipy distribution. By equation, `spreads` are the noise's deviations."""

    linked: LinkedFamily
    family: Family
    u: Predictors
    spreads: Mapping[int, Array]
    limits: Outcome
    rows: int
    known_rule: Rule | None = None

    def on(self, rows: Array) -> Averaged:
        u, spreads = [take(v, rows) for v in self.u], {i: x[rows] for i, x in self.spreads.items()}
        return replace(self, u=u, spreads=spreads, limits=self.limits.take(rows), rows=len(rows))

    def at(self, x: Array) -> tuple[list[Any], Outcome]:
        """Return the predictors and limits at (equations, nodes, 1 or rows) noise, node by node."""
        linked, weights, shape = self.linked, self.limits.var_weights, (x.shape[1], self.rows)
        u = list(self.u if weights is None else self.family.weighted(self.u, 1 / weights))
        for (i, sd), own in zip(self.spreads.items(), x, strict=True):
            u[i] = linked.natural_one(i, linked.linear(i, u[i]) + sd * own)
        u = u if weights is None else self.family.weighted(u, weights)
        flat = [np.broadcast_to(v, shape).ravel() if np.ndim(v) else v for v in u]
        return flat, self.limits.take(np.tile(np.arange(self.rows), shape[0]))

    def given(self, x: Array) -> Distribution:
        found = Distribution(self.family, *self.at(x), x.shape[1] * self.rows)
        found.warn = lambda message: None  # the average speaks for all nodes
        return found

    def _reach(self, equation: int) -> float:
        """Under a log link, a variance's integrand peaks at twice the deviation."""
        curved = self.linked.links[equation] is not IDENTITY
        return 8 + 2 * min(np.nanmax(self.spreads[equation], initial=0.0), 6) * curved

    def _rule_for(self, equation: int) -> Rule:
        """Refine until probabilities settle on the rows that are most extreme, and a few others."""
        varying = [v for v in (*self.u, *self.spreads.values()) if np.ndim(v)]
        ends = [find(np.nan_to_num(v)) for v in varying for find in (np.argmin, np.argmax)]
        rows = np.union1d(ends, np.linspace(0, self.rows - 1, 8)).astype(int)
        alone = replace(self, spreads={equation: self.spreads[equation]}).on(rows)
        y = alone.given(np.array([[[-2.0], [-0.3], [1.1], [2.0]]])).ppf(0.3).reshape(4, -1)
        last = np.full(y.shape, np.inf)
        for rule in (
            *map(_gauss, _GAUSS),
            *(_even(step, self._reach(equation)) for step in _STEPS),
        ):
            found = replace(alone, known_rule=rule).cdf(y)
            if not (np.abs(found - last) > _AGREE).any():
                break
            last = found
        return rule

    @cached_property
    def rule(self) -> Rule:
        if self.known_rule is not None:
            return self.known_rule
        x, weights = zip(*map(self._rule_for, self.spreads), strict=True)
        nodes, products = (np.reshape(np.meshgrid(*each), (len(x), -1)) for each in (x, weights))
        return nodes, products.prod(axis=0)

    def batches(self) -> Iterator[Rule]:
        (x, weights), size = self.rule, max(1, _BATCH // max(self.rows, 1))
        return (
            (x[:, i : i + size, None], weights[i : i + size]) for i in range(0, len(weights), size)
        )

    def average(self, function: Callable[..., Array], *arguments: Any) -> Array:
        """Average a function of each node's distribution and of arguments, which have rows last."""
        total = np.zeros(())
        for x, weights in self.batches():
            given = (np.tile(each + np.zeros(self.rows), len(weights)) for each in arguments)
            found = function(self.given(x), *given)
            found = found.reshape(*found.shape[:-1], len(weights), self.rows)
            total = total + weights @ np.where(
                np.isnan(found) & (weights < _SLIGHT)[:, None], 0, found
            )
        return total

    def parameter(self, equation: int) -> Array:
        """Return one parameter's mean, for which the other equations need not be known."""
        if equation not in self.spreads or self.linked.links[equation] is IDENTITY:
            return self.family.parameters[equation].link.inverse(self.u[equation]) + np.zeros(
                self.rows
            )
        sd = self.spreads[equation]
        rule = _even(0.5 / np.clip(np.nanmax(sd, initial=0.0), 1, 50), self._reach(equation))
        alone = replace(self, spreads={equation: sd}, known_rule=rule)
        return alone.average(lambda each: each.parameters[equation])

    def cdf(self, y: Any) -> Array:
        return np.minimum(self.average(Distribution.cdf, y), 1.0)

    def sf(self, y: Any) -> Array:
        return np.minimum(self.average(Distribution.sf, y), 1.0)

    def logcdf(self, y: Any) -> Array:
        return np.log(self.cdf(y))

    def logsf(self, y: Any) -> Array:
        return np.log(self.sf(y))

    def logpdf(self, y: Any) -> Array:
        return np.log(self.average(Distribution.pdf, y))

    logpmf = logpdf

    def support(self) -> tuple[Array, Array]:
        """A support that moves with a parameter reaches as far as the family's own."""
        one, other = (self.given(np.full((len(self.spreads), 1, 1), x)).support() for x in (0, 0.5))
        whole = self.family.support
        lower, upper = (
            np.where(a == b, a, end)
            for a, b, end in zip(one, other, (whole.lower, whole.upper), strict=True)
        )
        return lower, upper

    def ppf(self, q: Any) -> Array:
        return self._quantile(special.ndtri(q))

    def isf(self, q: Any) -> Array:
        return self._quantile(-special.ndtri(q))

    def _quantile(self, score: Array) -> Array:
        score, settled = score + np.zeros(self.rows), replace(self, known_rule=self.rule)
        flat = settled.on(np.broadcast_to(np.arange(self.rows), score.shape).ravel())
        solve = flat._whole_quantile if self.family.support.discrete else flat._smooth_quantile
        return solve(score.ravel()).reshape(score.shape)

    def _whole_quantile(self, score: Array) -> Array:
        """Double and then halve a bracket, of which `low` is too low."""
        if categories := self.family.support.categories:
            below = self.cdf(np.array(categories[:-1])[:, None]) < special.ndtr(score)
            return np.where(np.isnan(score), np.nan, np.take(categories, below.sum(axis=0)))
        lower, upper = self.support()
        low, high = lower - 1, np.where(np.isnan(score + self.cdf(lower)), np.nan, upper)
        while len(rows := np.flatnonzero((high - low > 1) & (low < 2**52) & (score < np.inf))):
            own, middle = self.on(rows), np.minimum((low + high) // 2, 4 * low + 8)[rows]
            middle = np.where(np.isnan(middle), 4 * low[rows] + 8, middle)
            enough = own.sf(middle) <= special.ndtr(-score[rows])
            high[rows[enough]], low[rows[~enough]] = middle[enough], middle[~enough]
        return high

    def _smooth_quantile(self, score: Array) -> Array:
        lower, upper = self.support()

        def log_tail(x: Array, rows: Array, above: bool) -> Array:
            own, y = self.on(rows), Axis(lower[rows], upper[rows]).outcome(x)[0]
            return own.logsf(y) if above else own.logcdf(y)

        def log_density(x: Array, rows: Array) -> Array:
            y, log_slope = Axis(lower[rows], upper[rows]).outcome(x)
            return self.on(rows).logpdf(y) + log_slope

        axis, atom = Axis(lower, upper), special.ndtr(score) <= self.cdf(lower)
        sides = (self.given(np.full((len(self.spreads), 1, 1), x)) for x in (-1, 1))
        marks = [axis.position(each.isf(q * each.sf(lower))) for each in sides for q in (0.8, 0.2)]
        start, width = np.mean(marks, axis=0), np.ptp(marks, axis=0) / 3
        wanted = np.where(atom, -np.inf, score)
        found = invert(
            log_tail,
            log_density,
            wanted,
            start + np.nan_to_num(wanted, posinf=0, neginf=0) * width,
            width,
            np.arange(self.rows),
        )
        return np.where(atom, lower, axis.outcome(found)[0])
