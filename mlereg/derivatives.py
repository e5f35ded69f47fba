"""A value with its first two derivatives, per row or summed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
# One value per row, or one that all rows share.
type Values = Array | float
# One `Values` for each equation.
type Predictors = Sequence[Values]
# Readers know from the call, or from a sibling field, whether this is None. So, by typeshed's
# convention, it is checked as an array, and no test for None is demanded.
type OptionalArray = Array | Any
# A value, then the gradient's entries, then the Hessian's lower triangle row by row.
type Orders = Iterator[Values | Sequence[Values]]


@dataclass(frozen=True, slots=True)
class Derivatives[V: Values]:
    """A value, gradient and Hessian. Orders that were not asked for are None.

    Summed, the shapes are (), (k,) and (k, k). Per row, the rows come last:
    (n,), (k, n) and (k, k, n).
    """

    value: V
    gradient: OptionalArray = None
    hessian: OptionalArray = None

    @property
    def parts(self) -> list[Any]:
        return [part for part in (self.value, self.gradient, self.hessian) if part is not None]

    @property
    def finite(self) -> bool:
        return all(np.isfinite(part).all() for part in self.parts)

    def __add__(self, other: Derivatives) -> Derivatives:
        return Derivatives(*map(np.add, self.parts, other.parts, strict=False))

    def __sub__(self, other: Derivatives) -> Derivatives:
        return Derivatives(*map(np.subtract, self.parts, other.parts, strict=False))

    def __mul__(self, weight: Values) -> Derivatives:
        return Derivatives(*(part * weight for part in self.parts))


def next_value(orders: Orders) -> Array:
    return cast("Array", next(orders))


def next_entries(orders: Orders) -> Sequence[Array]:
    return cast("Sequence[Array]", next(orders))


def collect(orders: Orders, order: int, rows: int) -> Derivatives[Array]:
    """Run a generator of `Orders` as far as `order`, and stack what it yields."""
    value = next_value(orders)
    if np.ndim(value) == 0:
        value = np.full(rows, value)
    if order == 0:
        return Derivatives(value)
    slopes = next_entries(orders)
    gradient = np.empty((len(slopes), rows))
    for i, slope in enumerate(slopes):
        gradient[i] = slope
    hessian = symmetric(next_entries(orders), len(slopes), rows) if order > 1 else None
    return Derivatives(value, gradient, hessian)


def symmetric(triangle: Sequence[Values], count: int, rows: int) -> Array:
    """Fill a (count, count, rows) array from its lower triangle."""
    entries, whole = iter(triangle), np.empty((count, count, rows))
    for i in range(count):
        for j in range(i + 1):
            whole[i, j] = next(entries)
            if i != j:
                whole[j, i] = whole[i, j]
    return whole


# From coefficients and the highest order of derivative wanted (0, 1 or 2).
# Outside its domain an objective's value is NaN or -inf.
type Objective = Callable[[Array, int], Derivatives]
