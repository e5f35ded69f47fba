"""patsy's splines, with what they learn kept as patsy's own public arguments.

Each places its knots as patsy does, and leaves the basis and the checks to patsy.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
import patsy

from mlereg.derivatives import Array
from mlereg.formula.transforms import Transform, repeats_of


class Spline(Transform):
    """A basis whose fields are the call's options, with the open ones filled in by `learn`."""

    _basis: ClassVar[Callable[..., Any]]

    @classmethod
    def called(cls, x: Any, *options: Any, **named: Any) -> tuple[Self, tuple[Any, ...]]:
        """Split the formula's arguments into the options and the data."""
        return cls(*options, **named), (x,)

    @classmethod
    def learn(cls, frequencies: Array | None, /, *args: Any, **kwargs: Any) -> Self:
        spline, data = cls.called(*args, **kwargs)
        return spline._fitted(repeats_of(frequencies), *(np.asarray(x, float) for x in data))

    def learnt(self) -> dict[str, object]:
        return {k: v for k, v in vars(self).items() if k not in ("df", "include_intercept")}

    def transform(self, *args: Any, **kwargs: Any) -> Any:
        spline, data = self.called(*args, **kwargs)
        return self._basis(*data, **vars(spline) | self.learnt())

    def width(self, *data: Any) -> int:
        """Count the columns without computing them."""
        raise NotImplementedError

    def _fitted(self, repeats: Array | None, *data: Array) -> Self:
        raise NotImplementedError


@dataclass(frozen=True)
class BSpline(Spline):
    """``bs``, with knots at quantiles of the values."""

    df: int | None = None
    knots: Any = None
    degree: int = 3
    include_intercept: bool = False
    lower_bound: float | None = None
    upper_bound: float | None = None
    _basis = staticmethod(patsy.bs)

    def width(self, *data: Any) -> int:
        return int(self.df or len(self.knots) + self.degree + self.include_intercept)

    def _fitted(self, repeats: Array | None, *data: Array) -> Self:
        x, spare = data[0].ravel(), self.degree + bool(self.include_intercept)
        return replace(self, **_bounds(self, x), knots=_knots(self, spare, x, repeats))


@dataclass(frozen=True)
class NaturalSpline(Spline):
    """``cr``, with knots at quantiles of the distinct values."""

    df: int | None = None
    knots: Any = None
    lower_bound: float | None = None
    upper_bound: float | None = None
    constraints: Any = None
    _basis = staticmethod(patsy.cr)
    _end_columns = 2

    @property
    def _spare(self) -> int:
        return self._end_columns - _count(self.constraints)

    def width(self, *data: Any) -> int:
        return int(self.df or len(np.unique(self.knots)) + self._spare)

    def _fitted(self, repeats: Array | None, *data: Array) -> Self:
        x, bounds = data[0], _bounds(self, data[0])
        inside = np.unique(x[(bounds["lower_bound"] <= x) & (x <= bounds["upper_bound"])])
        free = replace(self, **bounds, knots=_knots(self, self._spare, inside), constraints=None)
        return replace(free, constraints=_constraints(free, self.constraints, repeats, x))


class CyclicSpline(NaturalSpline):
    """``cc``, whose two ends share a column."""

    _basis = staticmethod(patsy.cc)
    _end_columns = 1


@dataclass(frozen=True)
class TensorProduct(Spline):
    """``te``."""

    constraints: Any = None
    _basis = staticmethod(patsy.te)

    @classmethod
    def called(cls, *bases: Any, **named: Any) -> tuple[Self, tuple[Any, ...]]:
        return cls(**named), bases

    def width(self, *data: Any) -> int:
        return prod(prod(np.shape(basis)[1:]) for basis in data) - _count(self.constraints)

    def _fitted(self, repeats: Array | None, *data: Array) -> Self:
        return type(self)(_constraints(type(self)(), self.constraints, repeats, *data))


def _bounds(spline: BSpline | NaturalSpline, x: Array) -> dict[str, Any]:
    return {
        "lower_bound": x.min() if spline.lower_bound is None else spline.lower_bound,
        "upper_bound": x.max() if spline.upper_bound is None else spline.upper_bound,
    }


def _knots(
    spline: BSpline | NaturalSpline, spare: int, x: Array, repeats: Array | None = None
) -> Array | None:
    """Return the inner knots, of which there are `spare` fewer than columns."""
    if spline.knots is not None or spline.df is None:
        return None if spline.knots is None else np.array(spline.knots, float)
    percents = np.linspace(0, 100, max(spline.df - spare, 0) + 2)[1:-1]
    if repeats is None:
        return np.percentile(x, percents)
    # The same of np.repeat(x, repeats), which may be too long to make.
    order = np.argsort(x)
    ends = np.cumsum(repeats[order])
    ranks, fractions = np.divmod(percents / 100 * (ends[-1] - 1), 1)
    low, high = (x[order[np.searchsorted(ends[:-1], ranks + i, "right")]] for i in (0, 1))
    return low + fractions * (high - low)


def _count(constraints: Any) -> int:
    return 0 if constraints is None else len(np.atleast_2d(constraints))


def _constraints(free: Spline, given: Any, repeats: Array | None, *data: Array) -> Array | None:
    """Return the constraints as a matrix. Centring holds the mean of the `free` basis at zero."""
    if isinstance(given, str) and given == "center":
        return np.average(free.transform(*data), axis=0, weights=repeats)[None]
    return None if given is None else np.array(given, float, ndmin=2)
