"""The distribution of the observed outcome, with its moments and other expectations."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mlereg.derivatives import Array
from mlereg.errors import NotApplicableError, warn
from mlereg.families.base import SCALE
from mlereg.families.numerics.adaptive import ACCURACY, Integral
from mlereg.families.numerics.axis import Axis
from mlereg.families.numerics.integrated import Integrated
from mlereg.families.predictive.limited import Limited, quietly

type Function = Callable[[Array], Array]

# The tanh-sinh rule on (0, 1). It is exact to about 1e-10 for a quantile function,
# although that is infinite at the ends.
_GRID = np.arange(-24, 25) * 0.175
_SHARES = special.expit(np.pi * np.sinh(_GRID))
_WEIGHTS = 0.175 * np.pi * np.cosh(_GRID) * _SHARES * _SHARES[::-1]
_MOST_COUNTS = 2_000_000
# Where a tail's slope is measured. The farthest place that does not overflow decides.
_PROBES = np.array([1e40, 1e50, 1e140, 1e150, 1e290, 1e300])[:, None]
# A tail whose log falls by less than this between two probes is level, but for rounding.
_LEVEL = 1e-6
# A further round of counts that adds less than this share is the last one needed.
_NOTHING = 1e-12


class Nodes(NamedTuple):
    """Outcomes, their probabilities, and the cdf at the middle of each: (nodes, rows) arrays."""

    y: Array
    weight: Array
    rank: Array


class Once:
    """Passes on only the first warning, for a call that evaluates many distributions."""

    spent = False

    def __call__(self, message: str) -> None:
        if not self.spent:
            self.spent = True
            warn(message)


class Distribution(Limited):
    """One predictive distribution per row, with the methods of a frozen scipy distribution.

    Arguments broadcast against the rows. At a censoring limit, `pdf` gives the
    probability of being censored there.

    Attributes
    ----------
    parameters : list of ndarray
        The location, scale, shape and tail, as far as the family has them.
    """

    def _explained(self, what: str, value: Array) -> Array:
        """Warn of rows that have their parameters, and yet no finite value."""
        if np.isfinite(value).all():
            return value
        # Rows that could not be integrated at all have had their warning.
        known = np.isfinite(np.array(self.parameters)).all(axis=0) & ~getattr(
            self._base, "failed", np.False_
        )
        if (known & ~np.isfinite(value)).any():
            self.warn(
                f"The {what} is inf or NaN on some rows: it does not exist, or barely exists, "
                "because the tails are too heavy, or else it cannot be integrated to 6 digits. "
                "Use a quantile or a probability instead."
            )
        return value

    def _at_any_scale(self, quantity: Callable[[Distribution], Array]) -> Array:
        """Return a quantity, also where var_weights are unknown if the scale leaves it alone."""
        family, u, weights = self._family, self._u, self._limits.var_weights
        if weights is None or not np.isnan(weights).any():
            return quantity(self)
        scale = u[family.position(SCALE)]
        trials = [np.where(np.isnan(weights), log, scale) for log in (0.0, 50.0)]
        moved = [family.replacing(u, SCALE, trial) for trial in trials]
        first, second = (quantity(Distribution(family, v, self._limits, self._rows)) for v in moved)
        return np.where(first == second, first, np.nan)

    def median(self) -> Array:
        """Return the median."""
        return self._at_any_scale(lambda each: each.ppf(0.5))

    @quietly
    def mean(self) -> Array:
        """Return the mean; inf or NaN, with a warning, where there is none."""
        if self._family.location_is_mean and not self._limits.limited:
            return self._location
        return self._explained("mean", self._at_any_scale(Distribution._mean))

    @quietly
    def var(self) -> Array:
        """Return the variance; inf or NaN, with a warning, where there is none."""

        def squares() -> Function:
            centre = self._mean()
            return lambda y: (y - centre) ** 2

        return self._explained("variance", self._moment("var", squares, 2))

    @quietly
    def std(self) -> Array:
        """Return the standard deviation."""
        return np.sqrt(self.var())

    @quietly
    def rmst(self, y: Any) -> Array:
        """Return the restricted mean: that of the outcome or `y`, whichever is less."""
        y = np.asarray(y, float)
        if self.discrete:
            return self.expect(lambda x: np.minimum(x, y))
        left, right = (np.minimum(limit, y) for limit in self._clip)
        stopped = replace(self._limits, censor_left=left, censor_right=right)
        return np.minimum(Distribution(self._family, self._u, stopped, self._rows)._mean(), y)

    @quietly
    def expect(self, func: Callable[[Array], Array]) -> Array:
        """Return the mean of ``func(y)`` to 6 digits, or else NaN with a warning.

        `func` gets arrays whose last axis is the rows, and may have kinks and jumps. Write a
        narrow window with comparisons, as in ``(y > 3) & (y < 3.001)``, so that it is seen.
        """
        return self._explained("expectation", self._expect(func))

    def _mean(self) -> Array:
        ends = (np.clip(limit, *self._window) for limit in self._clip)
        inner = self._family.partial_mean(self._given, *ends) if self._limits.limited else None
        if (
            inner is None
            or (np.isnan(inner) & ~np.isnan(np.array(self.parameters)).any(axis=0)).any()
        ):
            return self._moment("mean", lambda: np.positive, 1)
        total = inner / self._outside[2]
        for limit, upper in zip(self._clip, (False, True), strict=True):
            if np.isfinite(limit).any():
                total += np.where(np.isinf(limit), 0.0, limit * self._uncensored_tail(limit, upper))
        return total

    def _moment(self, name: str, integrand: Callable[[], Function], power: int) -> Array:
        """Take a moment from scipy's method `name` if that serves, and else integrate."""
        integrated = getattr(self._base, "by_quadrature", False)
        closed = not (self._limits.limited or integrated)
        if closed and not self._family.numerical:
            return getattr(self._base, name)()
        # Quadrature gives a number for a moment that does not exist, and so do some of scipy's
        # formulas, such as invweibull's.
        below, above = self._too_heavy(power)
        endless = np.where(below, (-np.inf) ** power, 0.0) + np.where(above, np.inf, 0.0)
        if (below | above).all():
            return endless
        rule = self._expect if integrated else self._smooth_mean
        value = getattr(self._base, name)() if closed else rule(integrand())
        return np.where(below | above, endless, value)

    def _too_heavy(self, power: float) -> list[Array]:
        """Flag the lower and the upper tails that fall no faster than ``|y| ** -power``."""
        flags = []
        for sign, end in zip((-1, 1), self.support(), strict=True):
            heavy = np.zeros(self._rows, bool)
            if np.isinf(end).any():
                log = self._base.logpmf if self.discrete else self._base.logpdf
                heights = log(sign * _PROBES) + (power + 1) * np.log(_PROBES)
                for rise in heights[1::2] - heights[::2]:
                    heavy = np.where(np.isfinite(rise), rise > -_LEVEL, heavy)
            flags.append(heavy & np.isinf(end))
        return flags

    def _smooth_mean(self, function: Function) -> Array:
        """Use the short rule, unless a part worth counting lies beyond its outermost nodes."""
        terms = (np.where(at.weight == 0, 0.0, at.weight * function(at.y)) for at in self.nodes())
        value = sum((term.sum(axis=0) for term in terms), np.zeros(self._rows))
        if self.discrete:
            return value
        beyond = np.abs([function(self.ppf(_SHARES[0])), function(self.isf(_SHARES[0]))])
        typical = sum(np.abs(function(self._base.ppf(q))) for q in (0.25, 0.75))
        lost = _SHARES[0] * np.where(np.isfinite(beyond), beyond, 0.0).sum(axis=0)
        outrun = lost > ACCURACY * (np.abs(value) + typical)
        return np.where(outrun, self._expect(function), value) if outrun.any() else value

    def _expect(self, function: Function) -> Array:
        """Return the mean of any function; NaN where it cannot be had to `ACCURACY`."""
        if self._family.support.categories:
            return self._smooth_mean(function)
        value, size, error = (self._sum if self.discrete else self._integrate)(function)
        return np.where(error <= ACCURACY * size, value, np.nan)

    def _integrate(self, function: Function) -> tuple[Array, Array, Array]:
        base, log_inside = self._base, np.log(self._outside[2])
        axis = Axis(*base.support())
        if isinstance(base, Integrated):
            centre, width = base.peak, base.width
        else:
            rest = base.sf(axis.lower) if self._family.support.atom else 1.0
            low, high = (axis.position(base.isf(q * rest)) for q in (0.75, 0.25))
            centre, width = (low + high) / 2, high - low
        # The density is integrated as near to the support's ends as numbers can tell from them.
        reach = axis.within(1e-11, 1e-250, 1e150)
        lower, upper = (np.clip(end, *reach) for end in self.support())
        integral = Integral(function, lambda y: base.logpdf(y) - log_inside, axis, centre, width)
        value, size, mass, error = integral.between(lower, upper)
        # What lies beyond, such as the censored share, counts as lying at the end.
        for end, last, above in zip(self.support(), (lower, upper), (False, True), strict=True):
            if np.isfinite(end).any():
                share = np.where(np.isfinite(end), self._uncensored_tail(last, above), 0.0)
                y = np.array([last, end + (last - end) / 16])
                y = np.where((end == self._clip[0]) | (end == self._clip[1]), end, y)
                terms = np.where(share > 0, share * function(y), np.zeros_like(y))
                value, size, mass = value + terms[0], size + np.abs(terms[0]), mass + share
                error = error + np.abs(terms[1] - terms[0])
        return value, size, np.where(np.abs(mass - 1) < 5 * ACCURACY, error, np.nan)

    def _sum(self, function: Function) -> tuple[Array, Array, Array]:
        """Sum over the likely counts, and then outwards until the terms add nothing."""
        first, span = self._likely_counts()

        def add(start: Array, count: int) -> Array:
            total = np.zeros((3, self._rows))
            for y, weight, _ in self._count_nodes(start, count):
                terms = np.where(weight == 0, 0.0, weight * function(y))
                total += [terms.sum(axis=0), np.abs(terms).sum(axis=0), weight.sum(axis=0)]
            return total

        # Below the likely counts, probabilities fall at least as fast as the normal's.
        start = np.maximum(first - 2 * span, self.support()[0])
        count = span + int(np.nanmax(first - start, initial=0))
        total, done = add(start, count), count
        while True:
            total += (added := add(start + done, count))
            done, count = done + count, done
            # A function that has been zero so far may begin farther out.
            unfinished = (added[1] > _NOTHING * total[1]) | ((total[1] == 0) & (added[2] > 0))
            if done > _MOST_COUNTS or not unfinished.any():
                # Terms that rise until the probabilities underflow have no sum.
                sound = np.isfinite(total[1]) & (added[1] <= ACCURACY * total[1])
                return total[0], total[1], np.where(sound, 0.0, np.nan)

    @quietly
    def crps(self, y: Array) -> Array:
        """Return the continuous ranked probability score of each row's outcome `y`."""
        # E|X - y| - E|X - X'| / 2 is twice the mean pinball loss over all quantiles.
        y = np.broadcast_to(np.asarray(y, float), np.shape(self.support()[0]))
        total = np.zeros(len(y))
        for x, weight, rank in self.nodes(split=y):
            total += np.where(weight == 0, 0.0, weight * ((x > y) - rank) * (x - y)).sum(axis=0)
        # It integrates the squared tail, so it exists for a power above 1/2. Ranks within 1e-16
        # of 1 are lost, and with them a share of 1e-16 ** (2 - 1 / power).
        if (unsure := np.any(self._too_heavy(0.65), axis=0)).any():
            endless = np.any(self._too_heavy(0.5), axis=0) & ~np.isnan(y)
            total = np.select([endless, unsure], [np.inf, np.nan], total)
        self._explained("CRPS", np.where(np.isnan(y), 0.0, total))
        return 2 * total

    def nodes(self, split: Array | None = None) -> Iterator[Nodes]:
        """Yield a quadrature rule for each row; an integrand may have a kink at `split`."""
        if categories := self._family.support.categories:
            yield self._discrete_nodes(np.array(categories)[:, None] + np.zeros(self._rows), 0.0)
            return
        if self.discrete:
            yield from self._count_nodes(*self._likely_counts())
            return
        left, right = (np.broadcast_to(limit, self._rows) for limit in self._clip)
        cuts = [left, right] if split is None else [left, np.clip(split, left, right), right]
        below = [self._uncensored_tail(cut, False) for cut in cuts]
        above = [self._uncensored_tail(cut, True) for cut in cuts]
        if self._censored:
            ranks = np.stack([below[0] / 2, 1 - above[-1] / 2])
            yield Nodes(np.stack([left, right]), np.stack([below[0], above[-1]]), ranks)
        batches = np.array_split(np.arange(len(_GRID)), min(len(_GRID), 1 + self._rows // 2000))
        for i in range(len(cuts) - 1):
            mass = np.where(below[i] < 0.5, below[i + 1] - below[i], above[i] - above[i + 1])
            for batch in batches:
                rank = below[i] + mass * _SHARES[batch, None]
                y = self._quantile(rank, above[i + 1] + mass * _SHARES[::-1][batch, None])
                yield Nodes(y, np.where(np.isinf(y), 0.0, mass * _WEIGHTS[batch, None]), rank)

    def _likely_counts(self) -> tuple[Array, int]:
        """Return each row's first count worth summing, and how many follow at most."""
        first, last = self.ppf(1e-15), self.isf(1e-15)
        span = int(np.max(last - first, where=np.isfinite(last - first), initial=0)) + 1
        if span > _MOST_COUNTS:
            raise NotApplicableError(
                f"This needs a sum over {span:,} possible counts per row, and the limit is "
                f"{_MOST_COUNTS:,}. Model counts this large with family='gamma'."
            )
        return first, span

    def _count_nodes(self, first: Array, span: int) -> Iterator[Nodes]:
        batch, below = max(1, 250_000 // max(self._rows, 1)), np.zeros(self._rows)
        for start in range(0, span, batch):
            y = first + np.arange(start, min(start + batch, span))[:, None]
            yield (nodes := self._discrete_nodes(y, below))
            below = below + nodes.weight.sum(axis=0)

    def _discrete_nodes(self, y: Array, below: Array | float) -> Nodes:
        weight = self.pmf(y)
        return Nodes(y, weight, below + weight.cumsum(axis=0) - weight / 2)
