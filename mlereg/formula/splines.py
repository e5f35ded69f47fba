"""patsy's splines, with what they learn kept as patsy's own public arguments.

Each places its knots as patsy does, and leaves the basis and the checks to patsy.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy


class _Transform:
    """A stateful transform that learns from a single chunk."""

    def memorize_finish(self) -> None:
        pass


@dataclass
class _Spline(_Transform):
    knots: Any = None
    lower_bound: Any = None
    upper_bound: Any = None

    def _bound(self, x: Any, lower: Any, upper: Any) -> list[Any]:
        self.lower_bound = np.min(x) if lower is None else lower
        self.upper_bound = np.max(x) if upper is None else upper
        return [self.lower_bound, self.upper_bound]

    def _place(self, x: Any, knots: Any, count: int | None) -> None:
        if knots is None and count is not None:
            knots = np.percentile(x, np.linspace(0, 100, max(count, 0) + 2)[1:-1])
        self.knots = None if knots is None else np.array(knots, float)


@dataclass
class BSpline(_Spline):
    """``bs``, with knots at quantiles of the values."""

    degree: int = 3

    def memorize_chunk(
        self,
        x: Any,
        df: Any = None,
        knots: Any = None,
        degree: int = 3,
        include_intercept: bool = False,
        lower_bound: Any = None,
        upper_bound: Any = None,
    ) -> None:
        x, self.degree = np.asarray(x, float), degree
        ends = self._bound(x, lower_bound, upper_bound)
        self._place(x, knots, None if df is None else df - degree - bool(include_intercept))
        patsy.bs(ends, df, self.knots, degree, include_intercept)  # checks df against the rest

    def transform(
        self,
        x: Any,
        df: Any = None,
        knots: Any = None,
        degree: Any = None,
        include_intercept: bool = False,
        *bounds: Any,
        **named_bounds: Any,
    ) -> Any:
        return patsy.bs(x, include_intercept=include_intercept, **vars(self))


@dataclass
class NaturalSpline(_Spline):
    """``cr``, with knots at quantiles of the distinct values."""

    constraints: Any = None
    _basis = staticmethod(patsy.cr)
    _end_columns = 2

    def memorize_chunk(
        self,
        x: Any,
        df: Any = None,
        knots: Any = None,
        lower_bound: Any = None,
        upper_bound: Any = None,
        constraints: Any = None,
    ) -> None:
        x = np.asarray(x, float)
        lower, upper = ends = self._bound(x, lower_bound, upper_bound)
        lost = 0 if constraints is None else len(np.atleast_2d(constraints))
        inside = np.unique(x[(lower <= x) & (x <= upper)])
        self._place(inside, knots, None if df is None else df + lost - self._end_columns)
        self._basis(ends, df, self.knots, lower, upper, constraints)  # checks df against the rest
        self.constraints = _constraints(self, constraints, x)

    def transform(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return self._basis(x, **vars(self))


class CyclicSpline(NaturalSpline):
    """``cc``, whose two ends share a column."""

    _basis = staticmethod(patsy.cc)
    _end_columns = 1


@dataclass
class TensorProduct(_Transform):
    """``te``."""

    constraints: Any = None

    def memorize_chunk(self, *bases: Any, constraints: Any = None) -> None:
        self.constraints = _constraints(self, constraints, *bases)

    def transform(self, *bases: Any, constraints: Any = None) -> Any:
        return patsy.te(*bases, constraints=self.constraints)


def _constraints(free: Any, given: Any, *args: Any) -> Any:
    """Return the constraints as a matrix. Centring holds the mean of the `free` basis at zero."""
    if isinstance(given, str) and given == "center":
        return free.transform(*args).mean(axis=0)[None]
    return None if given is None else np.array(given, float, ndmin=2)
