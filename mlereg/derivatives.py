"""A value with its first two derivatives, per row or summed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# One value per row, or one that all rows share.
Values: TypeAlias = Array | float


@dataclass(frozen=True, slots=True)
class Derivatives:
    """A value, gradient and Hessian. Orders that were not asked for are None.

    Summed, the shapes are (), (k,) and (k, k). Per row, the rows come last:
    (n,), (k, n) and (k, k, n).
    """

    value: Any
    gradient: Any = None
    hessian: Any = None

    @property
    def parts(self) -> list[Any]:
        return [part for part in (self.value, self.gradient, self.hessian) if part is not None]

    @property
    def finite(self) -> bool:
        return all(np.isfinite(part).all() for part in self.parts)

    def __add__(self, other: "Derivatives") -> "Derivatives":
        return Derivatives(*map(np.add, self.parts, other.parts))

    def __sub__(self, other: "Derivatives") -> "Derivatives":
        return Derivatives(*map(np.subtract, self.parts, other.parts))

    def __mul__(self, weight: Any) -> "Derivatives":
        return Derivatives(*(part * weight for part in self.parts))


# From coefficients and the highest order of derivative wanted (0, 1 or 2).
# Outside its domain an objective's value is NaN or -inf.
Objective: TypeAlias = Callable[[Array, int], Derivatives]
