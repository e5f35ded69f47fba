"""Tails, densities, quantiles and draws of a distribution, truncated and then censored."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.errors import warn
from mlereg.families.base import LOCATION, Family, Predictors, take
from mlereg.families.numerics.integrated import Integrated
from mlereg.families.numerics.shifted import probability_between
from mlereg.families.outcome import Outcome

# NumPy draws counts as 64-bit integers.
_GREATEST_COUNT = 2.0**62


def as_generator(seed: Any, name: str = "seed") -> np.random.Generator:
    """Refuse what is no seed: NumPy would take a table of whole numbers for one."""
    random = np.random
    sources = random.Generator, random.BitGenerator, random.SeedSequence, random.RandomState
    if seed is not None and not isinstance(seed, (int, np.integer, *sources)):
        raise TypeError(
            f"{name} must be a whole number or a numpy.random.Generator, not a "
            f"{type(seed).__name__}. Check the arguments' order, or pass them by name."
        )
    return random.default_rng(seed)


def quietly(method: Callable[..., Any]) -> Callable[..., Any]:
    """Silence NumPy: rows with missing or invalid parameters are meant to give NaN."""

    @wraps(method)
    def quiet(*args: Any, **kwargs: Any) -> Any:
        with np.errstate(all="ignore"):
            return method(*args, **kwargs)

    return quiet


class Limited:
    """All of a `Distribution` that needs no expectation."""

    @quietly
    def __init__(self, family: Family, u: Predictors, limits: Outcome, rows: int) -> None:
        family = family.given(limits.constants)
        # Parameters that all rows share stay scalars, which spares scipy most of its work.
        given = family.natural_parameters(u)
        self._location = np.broadcast_to(given[family.position(LOCATION)], rows)
        self._u, self._limits = u, limits
        self.warn: Callable[[str], None] = warn
        self._given = family.replacing(given, LOCATION, self._location)
        self._family, self._rows, self.discrete = family, rows, family.support.discrete
        self._truncated = limits.truncate_left is not None
        self._censored = limits.censor_left is not None
        whole = (-np.inf, np.inf)
        self._window = (limits.truncate_left, limits.truncate_right) if self._truncated else whole
        self._clip = (limits.censor_left, limits.censor_right) if self._censored else whole
        if family.support.atom:
            # An atom is like a censoring limit: a value on which a share of the rows pile up.
            left = np.maximum(self._clip[0], family.support.lower)
            self._censored, self._clip = True, (left, self._clip[1])

    @property
    def parameters(self) -> list[Array]:
        return [np.broadcast_to(each, self._rows) for each in self._given]

    @cached_property
    def _base(self) -> Any:
        base = self._family.distribution(*self._given)
        if isinstance(base, Integrated) and base.failed.any():
            self.warn(
                f"The density {self._family.name!r} cannot be integrated to 6 digits on some "
                "rows, which are NaN. Give distribution= to Family.from_logpdf."
            )
        return base

    @cached_property
    def _outside(self) -> tuple[Any, Any, Any]:
        """The probabilities below, above and inside the truncation window."""
        if not self._truncated:
            return 0.0, 0.0, 1.0
        left, right = self._window
        inside = probability_between(self._base, left, right)
        return self._base.cdf(left), self._base.sf(right), inside

    def _uncensored_tail(self, y: Any, upper: bool) -> Array:
        if not self._truncated:
            return self._base.sf(y) if upper else self._base.cdf(y)
        left, right = self._window
        y = np.clip(y, left, right)
        ends = (y, right) if upper else (left, y)
        return probability_between(self._base, *ends) / self._outside[2]

    def _tail(self, y: Any, upper: bool) -> Array:
        y = np.asarray(y)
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
        return np.clip(y, *self.support()) if self._limits.limited else y

    @quietly
    def support(self) -> tuple[Array, ...]:
        """Return the least and the greatest possible outcome."""
        lower, upper = self._base.support()
        lower = np.clip(np.maximum(lower, self._window[0] + self.discrete), *self._clip)
        upper = np.clip(np.minimum(upper, self._window[1]), *self._clip)
        return np.broadcast_to(lower, self._rows), np.broadcast_to(upper, self._rows)

    @quietly
    def cdf(self, y: Any) -> Array:
        """Return P(Y <= y)."""
        return self._tail(y, upper=False)

    @quietly
    def sf(self, y: Any) -> Array:
        """Return P(Y > y)."""
        return self._tail(y, upper=True)

    @quietly
    def logcdf(self, y: Any) -> Array:
        """Return log P(Y <= y)."""
        return np.log(self.cdf(y)) if self._limits.limited else self._base.logcdf(y)

    @quietly
    def logsf(self, y: Any) -> Array:
        """Return log P(Y > y)."""
        return np.log(self.sf(y)) if self._limits.limited else self._base.logsf(y)

    @quietly
    def logpdf(self, y: Any) -> Array:
        """Return the log density, or for counts the log probability."""
        y = np.asarray(y)
        log = self._base.logpmf(y) if self.discrete else self._base.logpdf(y)
        if not self._limits.limited:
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

    @quietly
    def mass(self, y: Any) -> Array:
        """Return P(Y = y), which for a continuous outcome is 0 except where it piles up."""
        piles = self.discrete | (y == self._clip[0]) | (y == self._clip[1])
        return np.where(piles, self.pdf(y), 0 * self.cdf(y))

    @quietly
    def hazard(self, y: Any) -> Array:
        """Return the rate of events at `y` among those left; for counts, P(Y = y | Y >= y)."""
        return np.exp(self.logpdf(y) - self.logsf(np.asarray(y) - self.discrete / 2))

    @quietly
    def cumhaz(self, y: Any) -> Array:
        """Return minus the log of P(Y > y)."""
        return 0.0 - self.logsf(y)

    @quietly
    def ppf(self, q: Any) -> Array:
        """Return the quantile with probability `q` at or below it."""
        return self._quantile(np.asarray(q), 1 - np.asarray(q))

    @quietly
    def isf(self, q: Any) -> Array:
        """Return the quantile with probability `q` above it."""
        return self._quantile(1 - np.asarray(q), np.asarray(q))

    def interval(self, confidence: float) -> tuple[Array, Array]:
        """Return the ends of the central interval, with the coefficients taken as known."""
        return self.ppf((1 - confidence) / 2), self.isf((1 - confidence) / 2)

    @quietly
    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        """Draw outcomes. `size` defaults to one per row; its last axis is the rows.

        A row whose outcomes are too large to hold is NaN.
        """
        generator = as_generator(random_state, "random_state")
        shape = np.broadcast_shapes(() if size is None else size, self._rows)
        if not (usable := self._drawable()).all():
            draws, kept = np.full(shape, np.nan), np.flatnonzero(usable)
            if len(kept):
                u, limits = [take(v, kept) for v in self._u], self._limits.take(kept)
                rest = Limited(self._family, u, limits, len(kept))
                draws[..., kept] = rest.rvs((*shape[:-1], len(kept)), generator)
            return draws
        if self._truncated or not hasattr(self._base, "rvs"):
            draws = self.ppf(generator.uniform(np.finfo(float).tiny, 1.0, shape))
        else:
            draws = self._base.rvs(size=shape, random_state=generator)
        return np.where(np.isinf(draws), np.nan, np.clip(draws, *self._clip))

    def _drawable(self) -> Array:
        usable = np.isfinite(np.array(self.parameters)).all(axis=0) & ~np.isnan(
            self._base.support()[0]
        )
        if self.discrete and np.isinf(self._family.support.upper):
            # A heavy tail has no moments to judge by, so the location is judged too.
            reach = np.nan_to_num([self._base.mean(), 40 * self._base.var() ** 0.5], posinf=0)
            usable &= np.maximum(reach.sum(axis=0), self._location) < _GREATEST_COUNT
        return usable
