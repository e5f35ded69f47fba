"""The distribution of the observed outcome: a family's, truncated and then censored."""

from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mlereg.derivatives import Array
from mlereg.errors import NotApplicableError, warn
from mlereg.families.base import Family, Predictors, probability_between
from mlereg.families.linked import Outcome

# The tanh-sinh rule on (0, 1). It is exact to about 1e-10 for a quantile function,
# although that is infinite at the ends.
_GRID = np.arange(-24, 25) * 0.175
_SHARES = special.expit(np.pi * np.sinh(_GRID))
_WEIGHTS = 0.175 * np.pi * np.cosh(_GRID) * _SHARES * _SHARES[::-1]
_MOST_COUNTS = 2_000_000


class Nodes(NamedTuple):
    """Outcomes, their probabilities, and the cdf at the middle of each: (nodes, rows) arrays."""

    y: Array
    weight: Array
    rank: Array


def _quietly(method: Callable[..., Any]) -> Callable[..., Any]:
    """Silence NumPy: rows with missing or invalid parameters are meant to give NaN."""

    @wraps(method)
    def quiet(*args: Any, **kwargs: Any) -> Any:
        with np.errstate(all="ignore"):
            return method(*args, **kwargs)

    return quiet


class Distribution:
    """One predictive distribution per row, with the methods of a frozen scipy distribution.

    Arguments broadcast against the rows. At a censoring limit, `pdf` gives the
    probability of being censored there.

    Attributes
    ----------
    parameters : list of ndarray
        The location, scale and shape, as far as the family has them.
    """

    @_quietly
    def __init__(self, family: Family, u: Predictors, limits: Outcome, rows: int) -> None:
        # Parameters that all rows share stay scalars, which spares scipy most of its work.
        location, *others = family.natural_parameters(u)
        self._given = [np.broadcast_to(location, rows), *others]
        self._family, self._rows, self.discrete = family, rows, family.support.discrete
        self._truncated = limits.truncate_left is not None
        self._censored = limits.censor_left is not None
        whole = (-np.inf, np.inf)
        self._window = (limits.truncate_left, limits.truncate_right) if self._truncated else whole
        self._clip = (limits.censor_left, limits.censor_right) if self._censored else whole

    @property
    def parameters(self) -> list[Array]:
        return [np.broadcast_to(each, self._rows) for each in self._given]

    @cached_property
    def _base(self) -> Any:
        return self._family.distribution(*self._given)

    @cached_property
    def _outside(self) -> tuple[Any, Any, Any]:
        """The probabilities below, above and inside the truncation window."""
        if not self._truncated:
            return 0.0, 0.0, 1.0
        left, right = self._window
        return self._base.cdf(left), self._base.sf(right), self._between(left, right)

    def _between(self, lower: Any, upper: Any) -> Array:
        return probability_between(self._base, lower, upper)

    def _uncensored_tail(self, y: Any, upper: bool) -> Array:
        if not self._truncated:
            return self._base.sf(y) if upper else self._base.cdf(y)
        left, right = self._window
        y = np.clip(y, left, right)
        return (self._between(y, right) if upper else self._between(left, y)) / self._outside[2]

    def _tail(self, y: Any, upper: bool) -> Array:
        if self._censored:
            y = np.where(y < self._clip[0], -np.inf, np.where(y >= self._clip[1], np.inf, y))
        return self._uncensored_tail(y, upper)

    def _quantile(self, below: Any, above: Any) -> Array:
        """Invert from whichever tail is smaller, since that one has its digits."""
        cut_below, cut_above, inside = self._outside
        below, above = cut_below + below * inside, cut_above + above * inside
        low = below <= above
        if np.all(low) or not np.any(low):
            y = self._base.ppf(below) if np.all(low) else self._base.isf(above)
        else:
            # scipy skips a NaN, so each row is inverted once.
            below, above = np.where(low, below, np.nan), np.where(low, np.nan, above)
            y = np.where(low, self._base.ppf(below), self._base.isf(above))
        return np.clip(y, *self.support()) if self._truncated or self._censored else y

    @_quietly
    def support(self) -> tuple[Array, ...]:
        """Return the least and the greatest possible outcome."""
        lower, upper = self._base.support()
        lower = np.maximum(lower, self._window[0] + self.discrete)
        upper = np.minimum(upper, self._window[1])
        return tuple(
            np.broadcast_to(np.clip(end, *self._clip), self._rows) for end in (lower, upper)
        )

    @_quietly
    def cdf(self, y: Any) -> Array:
        """Return P(Y <= y)."""
        return self._tail(np.asarray(y), upper=False)

    @_quietly
    def sf(self, y: Any) -> Array:
        """Return P(Y > y)."""
        return self._tail(np.asarray(y), upper=True)

    @_quietly
    def logcdf(self, y: Any) -> Array:
        """Return log P(Y <= y)."""
        return np.log(self.cdf(y)) if self._truncated or self._censored else self._base.logcdf(y)

    @_quietly
    def logsf(self, y: Any) -> Array:
        """Return log P(Y > y)."""
        return np.log(self.sf(y)) if self._truncated or self._censored else self._base.logsf(y)

    @_quietly
    def logpdf(self, y: Any) -> Array:
        """Return the log density, or for counts the log probability."""
        y = np.asarray(y)
        log = self._base.logpmf(y) if self.discrete else self._base.logpdf(y)
        if not (self._truncated or self._censored):
            return log
        log = log - np.log(self._outside[2])
        for limit, upper in zip(self._clip, (False, True), strict=True):
            log = np.where(y == limit, np.log(self._uncensored_tail(limit, upper)), log)
        lower, upper = self.support()
        return np.where((y < lower) | (y > upper), -np.inf, log)

    def pdf(self, y: Any) -> Array:
        """Return the density, or for counts the probability."""
        return np.exp(self.logpdf(y))

    logpmf, pmf = logpdf, pdf

    @_quietly
    def ppf(self, q: Any) -> Array:
        """Return the quantile with probability `q` at or below it."""
        return self._quantile(np.asarray(q), 1 - np.asarray(q))

    @_quietly
    def isf(self, q: Any) -> Array:
        """Return the quantile with probability `q` above it."""
        return self._quantile(1 - np.asarray(q), np.asarray(q))

    def median(self) -> Array:
        """Return the median."""
        return self.ppf(0.5)

    def interval(self, confidence: float) -> tuple[Array, Array]:
        """Return the ends of the central interval, with the coefficients taken as known."""
        return self.ppf((1 - confidence) / 2), self.isf((1 - confidence) / 2)

    @_quietly
    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        """Draw outcomes. `size` defaults to one per row; its last axis is the rows."""
        generator = np.random.default_rng(random_state)
        shape = np.broadcast_shapes(() if size is None else size, self._rows)
        if self._truncated or not hasattr(self._base, "rvs") or np.isnan(self.parameters).any():
            return self.ppf(generator.uniform(np.finfo(float).tiny, 1.0, shape))
        return np.clip(self._base.rvs(size=shape, random_state=generator), *self._clip)

    @_quietly
    def mean(self) -> Array:
        """Return the mean."""
        if self._truncated or self._censored:
            return self._limited_mean()
        return self.parameters[0] if self._family.location_is_mean else self._base.mean()

    @_quietly
    def var(self) -> Array:
        """Return the variance."""
        if self._truncated or self._censored:
            mean = self.mean()
            return self._limited_moment(lambda y: (y - mean) ** 2, self._base.var())
        return self._base.var()

    @_quietly
    def std(self) -> Array:
        """Return the standard deviation."""
        return np.sqrt(self.var())

    @_quietly
    def expect(self, func: Callable[[Array], Array]) -> Array:
        """Return the mean of ``func(y)``, for a smooth function."""
        terms = (np.where(at.weight == 0, 0.0, at.weight * func(at.y)) for at in self.nodes())
        return sum((term.sum(axis=0) for term in terms), np.zeros(self._rows))

    def _limited_mean(self) -> Array:
        left, right = (np.clip(limit, *self._window) for limit in self._clip)
        inner = self._family.partial_mean(self._given, left, right)
        if inner is None or (np.isnan(inner) & ~np.isnan(self.parameters).any(axis=0)).any():
            return self._limited_moment(lambda y: y, self._base.mean())
        mean = inner / self._outside[2]
        for limit, upper in zip(self._clip, (False, True), strict=True):
            if np.isfinite(limit).any():
                mean = mean + np.where(
                    np.isinf(limit), 0.0, limit * self._uncensored_tail(limit, upper)
                )
        return mean

    def _limited_moment(self, function: Callable[[Array], Array], unlimited: Array) -> Array:
        # Quadrature would give a finite number for a tail too heavy to have the moment.
        lower, upper = self.support()
        exists = np.isfinite(unlimited) | (np.isfinite(lower) & np.isfinite(upper))
        value = self.expect(function)
        if not self.discrete and (unsure := exists & self._outruns_nodes(function, value)).any():
            warn(
                "A censored or truncated moment is NaN where the tail is so heavy that the "
                "moment barely exists. Use a quantile instead."
            )
            value = np.where(unsure, np.nan, value)
        endless = np.where(np.isfinite(upper), function(lower), unlimited)
        return np.where(exists, value, endless)

    def _outruns_nodes(self, function: Callable[[Array], Array], value: Array) -> Array:
        """Flag rows with a part of the integral worth counting beyond the outermost nodes."""
        beyond = np.abs([function(self.ppf(_SHARES[0])), function(self.isf(_SHARES[0]))])
        typical = sum(np.abs(function(self._base.ppf(q))) for q in (0.25, 0.75))
        lost = _SHARES[0] * np.where(np.isfinite(beyond), beyond, 0.0).sum(axis=0)
        return lost > 1e-6 * (np.abs(value) + typical)

    def nodes(self, split: Array | None = None) -> Iterator[Nodes]:
        """Yield a quadrature rule for each row; an integrand may have a kink at `split`."""
        if self.discrete:
            yield from self._count_nodes()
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

    def _count_nodes(self) -> Iterator[Nodes]:
        first, last = self.ppf(1e-15), self.isf(1e-15)
        span = int(np.max(last - first, where=np.isfinite(last - first), initial=0)) + 1
        if span > _MOST_COUNTS:
            raise NotApplicableError(
                f"This needs a sum over {span:,} possible counts per row, and the limit is "
                f"{_MOST_COUNTS:,}. Model counts this large with family='gamma'."
            )
        batch, below = max(1, 250_000 // max(self._rows, 1)), np.zeros(self._rows)
        for start in range(0, span, batch):
            y = first + np.arange(start, min(start + batch, span))[:, None]
            weight = self.pmf(y)
            cumulative = below + weight.cumsum(axis=0)
            below = cumulative[-1]
            yield Nodes(y, weight, cumulative - weight / 2)
