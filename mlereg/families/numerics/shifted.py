"""A scipy distribution with a location and scale for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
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

    def _z(self, y: Any) -> Array:
        return (y - self.location) / self.scale

    def _y(self, z: Any) -> Array:
        return self.location + self.scale * z

    def logpdf(self, y: Any) -> Array:
        return self.standard.logpdf(self._z(y), *self.shapes) - np.log(self.scale)

    def cdf(self, y: Any) -> Array:
        return self.standard.cdf(self._z(y), *self.shapes)

    def sf(self, y: Any) -> Array:
        return self.standard.sf(self._z(y), *self.shapes)

    def logcdf(self, y: Any) -> Array:
        return self.standard.logcdf(self._z(y), *self.shapes)

    def logsf(self, y: Any) -> Array:
        return self.standard.logsf(self._z(y), *self.shapes)

    def ppf(self, q: Any) -> Array:
        return self._y(self.standard.ppf(q, *self.shapes))

    def isf(self, q: Any) -> Array:
        return self._y(self.standard.isf(q, *self.shapes))

    def rvs(self, size: Any, random_state: Any) -> Array:
        return self._y(self.standard.rvs(*self.shapes, size=size, random_state=random_state))

    def mean(self) -> Array:
        return self._y(self.standard.mean(*self.shapes))

    def var(self) -> Array:
        # Adding the location's zero gives one value per row, and NaN where it is missing.
        return self.scale**2 * self.standard.var(*self.shapes) + 0 * self.location

    def support(self) -> tuple[Array, ...]:
        return tuple(map(self._y, self.standard.support(*self.shapes)))
