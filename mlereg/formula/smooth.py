"""``s()``: the columns of a penalised smooth, and their penalties."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.errors import DataError, counted, listing
from mlereg.formula.cubic import Cubic
from mlereg.formula.levels import MOST_COLUMNS, Tally, recode
from mlereg.formula.transforms import Transform
from mlereg.frames.columns import Coded, code, convert, is_numeric

# The knots that a default basis starts with and may grow to, for one variable and for each of two.
_FIRST, _MOST = {1: 10, 2: 5}, {1: 320, 2: 20}


class Call(NamedTuple):
    """The checked arguments of ``s()``. `by` is None, numbers or labels."""

    variables: list[Array]
    by: Array | Coded | None
    k: list[int] | None
    period: tuple[float, float] | None
    knots: list[Array] | None

    @classmethod
    def of(
        cls,
        *given: Any,
        k: Any = None,
        by: Any = None,
        period: Any = None,
        knots: Any = None,
        **unknown: Any,
    ) -> Self:
        if unknown or len(given) not in _FIRST:
            raise DataError(
                "s() takes one or two variables, and k=, by=, period= and knots=. It is a cubic "
                "spline that chooses its own flexibility; for a fixed one, write cr(x, df=4)"
            )
        variables = [_column(each) for each in given]
        if any(isinstance(each, Coded) for each in variables):
            raise DataError("s() smooths over numbers. For a curve in each level, write s(x, by=g)")
        if not all(np.isfinite(each).all() for each in variables):
            raise DataError("its variable is infinite or undefined on some rows")
        sizes = None if k is None else list(k) if np.ndim(k) else [k] * len(given)
        if sizes and not (
            len(sizes) == len(given) and all(isinstance(n, Integral) and int(n) >= 3 for n in sizes)
        ):
            raise DataError(f"k must be a whole number from 3 up for each variable, not {k!r}")
        period = (0, period) if isinstance(period, Real) else period
        if period is not None and not (np.shape(period) == (2,) and period[0] < period[1]):
            raise DataError(f"period must be a pair that ascends, such as (0, 365), not {period!r}")
        if knots is not None:
            knots = [np.unique(np.array(each, float)) for each in (knots if given[1:] else [knots])]
            if k is not None or len(knots) != len(given) or min(map(len, knots)) < 3:
                raise DataError("knots= takes 3 or more for each variable, in place of k=")
        return cls(variables, None if by is None else _column(by), sizes, period, knots)

    def distinct(self, i: int) -> Array:
        """Return the places at which one variable can have knots. Only the first can be cyclic."""
        if i or self.period is None:
            return np.unique(self.variables[i])
        start, end = self.period
        return np.union1d(start + (self.variables[i] - start) % (end - start), self.period)


def _column(values: Any) -> Any:
    column = values if isinstance(values, Coded) else convert(values, "s()")[0]
    if isinstance(column, Coded) or column.dtype == bool:
        return code(column)
    if not is_numeric(column):
        raise DataError("s() smooths over numbers. Convert dates, as in (date - first).dt.days")
    return column.astype(float, copy=False)


@dataclass(frozen=True)
class Smooth(Transform):
    """The products of each variable's `Cubic`, centred, and repeated for any `levels`.

    A term with `by` keeps its constant, so that it needs no other term to be whole.

    Attributes
    ----------
    margins
        The fields of each `Cubic`.
    count, sums
        The fitted observations, and their sum of each product.
    """

    margins: list[dict[str, Any]]
    count: float
    sums: Array
    by: bool
    levels: list[Hashable] | None

    @classmethod
    def learn(cls, frequencies: Array | None, /, *args: Any, **kwargs: Any) -> Self:
        return cls.of(Call.of(*args, **kwargs), frequencies)

    @classmethod
    def of(cls, call: Call, frequencies: Array | None) -> Self:
        levels = Tally.of(call.by).settle("by", asked=True) if isinstance(call.by, Coded) else None
        knots = call.knots or [_knots(call, i) for i in range(len(call.variables))]
        if call.period is not None:
            knots = [np.union1d(np.clip(knots[0], *call.period), call.period), *knots[1:]]
        if (width := prod(map(len, knots)) * len(levels or [0])) > MOST_COLUMNS:
            raise DataError(
                f"it needs {width:,} columns, over the limit of {MOST_COLUMNS:,}. Lower k"
            )
        margins = [
            Cubic.through(each, call.period is not None and not i) for i, each in enumerate(knots)
        ]
        weights = np.ones(len(call.variables[0])) if frequencies is None else frequencies
        rest = (
            _products(margins[1:], call.variables[1:])
            if margins[1:]
            else np.ones((len(weights), 1))
        )
        sums = (
            margins[0].table.T
            @ (margins[0].weights(call.variables[0]).T @ (rest * weights[:, None]))
        ).ravel()
        return cls(
            [each._asdict() for each in margins], weights.sum(), sums, call.by is not None, levels
        )

    def __add__(self, other: Self) -> Self:
        pairs, levels = zip(self.cubics, other.cubics, strict=True), self.levels
        if not all(np.array_equal(mine.knots, theirs.knots) for mine, theirs in pairs):
            raise DataError("The knots of s() differ between partitions. Give them as numbers.")
        if levels is not None and levels != other.levels:
            levels = sorted({*levels, *(other.levels or ())}, key=str)
        return replace(
            self, count=self.count + other.count, sums=self.sums + other.sums, levels=levels
        )

    @property
    def cubics(self) -> list[Cubic]:
        return [Cubic(**each) for each in self.margins]

    def curve(self, variables: list[Array]) -> Array:
        """Return one curve's (rows, columns)."""
        products = _products(self.cubics, variables)
        products -= np.append(0.0, self.sums[1:] / self.count)
        return products[:, int(not self.by) :]

    def transform(self, *args: Any, **kwargs: Any) -> Array:
        call = Call.of(*args, **kwargs)
        curve = self.curve(call.variables)
        if self.levels is not None:
            whole = np.zeros((len(curve), len(self.levels), curve.shape[1]))
            whole[np.arange(len(curve)), recode("by", code(call.by), self.levels)] = curve
            return whole.reshape(len(curve), -1)
        return curve if call.by is None else curve * np.asarray(call.by)[:, None]

    @property
    def penalties(self) -> Array:
        """(penalties, columns) diagonals: one for each variable in each level."""
        grids = np.meshgrid(*(each.roughness for each in self.cubics), indexing="ij")
        own = np.reshape(grids, (len(grids), -1))[:, int(not self.by) :]
        return linalg.block_diag(*[own] * len(self.levels or [0]))

    def larger(self, call: Call, binding: list[bool]) -> list[int] | None:
        """Return the next numbers of knots; None where the data or the limit allow no more."""
        now, count = [len(each.knots) for each in self.cubics], len(self.margins)
        more = [
            min((1 + binding[i]) * k, _MOST[count], len(call.distinct(i)))
            for i, k in enumerate(now)
        ]
        return (
            more
            if more != now and prod(more) * len(self.levels or [0]) <= MOST_COLUMNS // 3
            else None
        )


def _knots(call: Call, i: int) -> Array:
    """Return evenly spaced quantiles of the distinct values."""
    distinct = call.distinct(i)
    count = call.k[i] if call.k else min(_FIRST[len(call.variables)], max(len(distinct), 3))
    if len(distinct) < count:
        remedy = "Lower k" if len(distinct) > 2 else "Use it as a plain term"
        raise DataError(
            f"its {count} knots need as many distinct values, and the fitted rows have "
            f"{counted(len(distinct), 'value')}: {listing(distinct, 4)}. {remedy}"
        )
    return np.interp(np.linspace(0, len(distinct) - 1, count), np.arange(len(distinct)), distinct)


def _products(cubics: list[Cubic], variables: list[Array]) -> Array:
    def product(left: Array, right: Array) -> Array:
        return (left[:, :, None] * right[:, None]).reshape(len(left), -1)

    return reduce(
        product,
        (cubic.weights(x) @ cubic.table for cubic, x in zip(cubics, variables, strict=True)),
    )
