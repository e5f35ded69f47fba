"""The distribution of the observed outcome, as users get it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.errors import warn
from mlereg.families.base import SCALE, take
from mlereg.families.predictive.expectations import Expectations
from mlereg.families.predictive.limited import quietly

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


class Once:
    """Passes on only the first warning, for a call that evaluates many distributions."""

    spent = False

    def __call__(self, message: str) -> None:
        if not self.spent:
            self.spent = True
            warn(message)


class Distribution(Expectations):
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
        known = np.isfinite(self.parameters).all(axis=0) & ~getattr(self._base, "failed", np.False_)
        if (known & ~np.isfinite(value)).any():
            self.warn(
                f"The {what} is inf or NaN on some rows: it does not exist, or barely exists, "
                "because the tails are too heavy, or else it cannot be integrated to 6 digits. "
                "Use a quantile or a probability instead."
            )
        return value

    def _at_any_scale(self, quantity: Callable[["Distribution"], Array]) -> Array:
        """Return a quantity, also where var_weights are unknown if the scale leaves it alone."""
        family, u, weights = self._family, self._u, self._limits.var_weights
        if weights is None or not np.isnan(weights).any():
            return quantity(self)
        scale = u[family.position(SCALE)]
        trials = [np.where(np.isnan(weights), log, scale) for log in (0.0, 50.0)]
        first, second = (
            quantity(Distribution(family, family.replacing(u, SCALE, v), self._limits, len(v)))
            for v in trials
        )
        return np.where(first == second, first, np.nan)

    def median(self) -> Array:
        """Return the median."""
        return self._at_any_scale(lambda each: each.ppf(0.5))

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
                rest = Distribution(self._family, u, limits, len(kept))
                draws[..., kept] = rest.rvs((*shape[:-1], len(kept)), generator)
            return draws
        if self._truncated or not hasattr(self._base, "rvs"):
            draws = self.ppf(generator.uniform(np.finfo(float).tiny, 1.0, shape))
        else:
            draws = self._base.rvs(size=shape, random_state=generator)
        return np.where(np.isinf(draws), np.nan, np.clip(draws, *self._clip))

    def _drawable(self) -> Array:
        usable = np.isfinite(self.parameters).all(axis=0) & ~np.isnan(self._base.support()[0])
        if self.discrete and np.isinf(self._family.support.upper):
            # A heavy tail has no moments to judge by, so the location is judged too.
            reach = np.nan_to_num([self._base.mean(), 40 * self._base.var() ** 0.5], posinf=0)
            usable &= np.maximum(reach.sum(axis=0), self._location) < _GREATEST_COUNT
        return usable

    @quietly
    def mean(self) -> Array:
        """Return the mean; inf or NaN, with a warning, where there is none."""
        if self._family.location_is_mean and not self._limits.limited:
            return self._location
        return self._explained("mean", self._at_any_scale(Distribution._mean))

    @quietly
    def var(self) -> Array:
        """Return the variance; inf or NaN, with a warning, where there is none."""
        return self._explained("variance", self._variance())

    @quietly
    def std(self) -> Array:
        """Return the standard deviation."""
        return np.sqrt(self.var())

    @quietly
    def expect(self, func: Callable[[Array], Array]) -> Array:
        """Return the mean of ``func(y)`` to 6 digits, or else NaN with a warning.

        `func` gets arrays whose last axis is the rows, and may have kinks and jumps. Write a
        narrow window with comparisons, as in ``(y > 3) & (y < 3.001)``, so that it is seen.
        """
        return self._explained("expectation", self._expect(func))

    @quietly
    def crps(self, y: Array) -> Array:
        """Return the continuous ranked probability score of each row's outcome `y`."""
        score = self._crps(y)
        self._explained("CRPS", np.where(np.isnan(y), 0.0, score))
        return score
