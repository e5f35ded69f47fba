"""From linear predictors to each row's log-likelihood."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.families.base import Family, Predictors, collect, symmetric, take
from mlereg.families.links import Link
from mlereg.families.probability import by_cases, log_interval


@dataclass(frozen=True)
class Outcome:
    """What was seen of the response on some rows. Absent parts are None.

    Attributes
    ----------
    y
        The value; on a censored row, a finite stand-in.
    lower, upper
        The interval that holds the value. They are equal where it was seen exactly.
    censor_left, censor_right, truncate_left, truncate_right
        Limits, per row or shared. Only values in (truncate_left, truncate_right] are sampled.
    var_weights
        Divisors of the variance.
    """

    y: Any = None
    lower: Any = None
    upper: Any = None
    censor_left: Any = None
    censor_right: Any = None
    truncate_left: Any = None
    truncate_right: Any = None
    var_weights: Any = None

    @property
    def parts(self) -> list[Any]:
        return [getattr(self, name) for name in self.__match_args__]

    def take(self, rows: Any) -> "Outcome":
        return Outcome(*(take(part, rows) for part in self.parts))

    def seeing(self, y: Array) -> "Outcome":
        """Return what these limits would let one see of the values `y`."""
        if self.censor_left is None:
            return replace(self, y=y, lower=None, upper=None)
        y = np.clip(y, self.censor_left, self.censor_right)
        lower = np.where(y == self.censor_left, -np.inf, y)
        return replace(self, y=y).between(lower, np.where(y == self.censor_right, np.inf, y))

    def between(self, lower: Any, upper: Any) -> "Outcome":
        """Return these rows as known to lie in (lower, upper], and in the truncation window."""
        if self.truncate_left is not None:
            lower, upper = (
                np.maximum(lower, self.truncate_left),
                np.minimum(upper, self.truncate_right),
            )
        lower, upper = np.broadcast_arrays(lower, upper)
        return replace(self, lower=lower, upper=upper)

    @cached_property
    def exact(self) -> Array:
        return np.ones(len(self.y), bool) if self.lower is None else self.lower == self.upper


@dataclass(frozen=True)
class LinkedFamily:
    """A family with a link for each of its parameters."""

    family: Family
    links: tuple[Link, ...]

    @cached_property
    def relinked(self) -> list[int]:
        """The equations whose link is not the family's default."""
        pairs = zip(self.links, self.family.parameters, strict=True)
        return [i for i, (link, parameter) in enumerate(pairs) if link != parameter.link]

    def natural(self, predictors: Predictors, var_weights: Any = None) -> list[Any]:
        """Return the natural predictors; NaN where a parameter is out of its range."""
        u = [self.natural_one(i, predictor) for i, predictor in enumerate(predictors)]
        if var_weights is not None:
            u[1] = u[1] - np.log(var_weights) / 2
        return u

    def natural_one(self, equation: int, predictor: Any) -> Any:
        if equation not in self.relinked:
            return predictor
        u = self.family.parameters[equation].link.forward(self.links[equation].inverse(predictor))
        return np.where(np.isfinite(u), u, np.nan)[()]

    def linear(self, equation: int, natural: Any) -> Any:
        """Invert `natural_one`."""
        if equation not in self.relinked:
            return natural
        return self.links[equation].forward(self.family.parameters[equation].link.inverse(natural))

    def slopes(self, equation: int, predictor: Any) -> tuple[Any, Any]:
        """Return the first two derivatives of a natural predictor in its linear predictor."""
        link, default = self.links[equation], self.family.parameters[equation].link
        if link == default:
            return 1.0, 0.0
        own_first, own_second = link.slopes(predictor)
        first, second = default.slopes(default.forward(link.inverse(predictor)))
        slope = own_first / first
        return slope, (own_second - second * slope**2) / first

    def through_links(
        self, rows: Derivatives, predictors: Predictors, equations: Collection[int] | None = None
    ) -> Derivatives:
        """Turn derivatives in the natural predictors into those in the linear ones, in place."""
        if rows.gradient is not None:
            for i in (i for i in self.relinked if equations is None or i in equations):
                slope, curvature = self.slopes(i, predictors[i])
                if rows.hessian is not None:
                    rows.hessian[i] *= slope
                    rows.hessian[:, i] *= slope
                    rows.hessian[i, i] += curvature * rows.gradient[i]
                rows.gradient[i] *= slope
        return rows

    def information(self, outcome: Outcome, predictors: Predictors) -> Array:
        """Return each row's (equations, equations) expected information in the linear predictors.

        It ignores censoring and truncation. Without `Family.has_information`, it is only
        a positive diagonal of about the right size.
        """
        u, rows = self.natural(predictors, outcome.var_weights), len(outcome.y)
        triangle = self.family.information(u)
        if triangle is None:
            units = enumerate(self.family.rough_units(outcome.y, u))
            triangle = [entry for i, unit in units for entry in (*[0.0] * i, unit**-2.0)]
        # The expected score is zero, so the links' curvature drops out.
        expected = np.zeros(rows), np.zeros((len(u), rows)), symmetric(triangle, len(u), rows)
        return self.through_links(Derivatives(*expected), predictors).hessian

    def log_likelihood(self, outcome: Outcome, predictors: Predictors, order: int) -> Derivatives:
        """Return each row's log-likelihood, with derivatives in the linear predictors."""
        family, y, count = self.family, outcome.y, len(outcome.y)
        u = self.natural(predictors, outcome.var_weights)

        def density(rows: Array) -> Derivatives:
            return collect(
                family.log_density(y[rows], [take(v, rows) for v in u]), order, len(rows)
            )

        def censored(rows: Array) -> Derivatives:
            ends = outcome.lower[rows], outcome.upper[rows]
            return log_interval(family, *ends, [take(v, rows) for v in u], order)

        if outcome.lower is None:
            rows = collect(family.log_density(y, u), order, count)
        else:
            cases = [(outcome.exact, density), (~outcome.exact, censored)]
            rows = by_cases(cases, len(u), count, order)
        if outcome.truncate_left is not None:
            left = np.broadcast_to(outcome.truncate_left, count)
            right = np.broadcast_to(outcome.truncate_right, count)
            rows = rows - log_interval(family, left, right, u, order)
        return self.through_links(rows, predictors)
