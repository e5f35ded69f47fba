"""Frozen scipy distributions with parameters for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np

from mlereg.derivatives import Array


@dataclass(frozen=True)
class Shifted:
    """Stands in for ``standard(*shapes, loc=location, scale=scale)``.

    A frozen scipy distribution takes half a millisecond to make, and then finds
    the same standard quantile or moment once per row. This finds it once.
    """

    standard: Any
    shapes: Sequence[Any]
    location: Any
    scale: Any

    def _y(self, z: Any) -> Array:
        return self.location + self.scale * z

    def _at(self, method: str, y: Any) -> Array:
        return getattr(self.standard, method)((y - self.location) / self.scale, *self.shapes)

    def _quantile(self, method: str, q: Any) -> Array:
        return self._y(getattr(self.standard, method)(q, *self.shapes))

    cdf = partialmethod(_at, "cdf")
    sf = partialmethod(_at, "sf")
    logcdf = partialmethod(_at, "logcdf")
    logsf = partialmethod(_at, "logsf")
    ppf = partialmethod(_quantile, "ppf")
    isf = partialmethod(_quantile, "isf")

    def logpdf(self, y: Any) -> Array:
        return self._at("logpdf", y) - np.log(self.scale)

    def rvs(self, size: Any, random_state: Any) -> Array:
        return self._y(self.standard.rvs(*self.shapes, size=size, random_state=random_state))

    def mean(self) -> Array:
        return self._y(self.standard.mean(*self.shapes))

    def var(self) -> Array:
        # Adding the location's zero gives one value per row, and NaN where it is missing.
        return self.scale**2 * self.standard.var(*self.shapes) + 0 * self.location

    def support(self) -> tuple[Array, ...]:
        return tuple(map(self._y, self.standard.support(*self.shapes)))


def probability_between(frozen: Any, lower: Any, upper: Any) -> Array:
    """Return P(lower < Y <= upper), from the tail in which it keeps its digits."""
    if np.all(upper == np.inf):
        return frozen.sf(lower)
    below = 0.0 if np.all(lower == -np.inf) else frozen.cdf(lower)
    if np.all(below < 0.5):
        return frozen.cdf(upper) - below
    return np.where(below < 0.5, frozen.cdf(upper) - below, frozen.sf(lower) - frozen.sf(upper))
