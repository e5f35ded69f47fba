"""Each row's log density and log probability of an interval, under a family as it stands."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from mlereg.derivatives import Array, Derivatives, Predictors, collect
from mlereg.families.base import Family, take
from mlereg.families.numerics.tails import log1mexp
from mlereg.families.outcome import Outcome

type RowFunction = Callable[[Outcome, Predictors, int], Derivatives]


class RowModel(Protocol):
    """What a family and all its wrappers give: a value per row, with derivatives up to `order`."""

    def log_likelihood(self, outcome: Outcome, u: Predictors, order: int, /) -> Derivatives:
        """Return the log probability, or density, of what was seen."""

    def log_interval(self, outcome: Outcome, u: Predictors, order: int, /) -> Derivatives:
        """Return log P(outcome.lower < Y <= outcome.upper). Open ends are infinite."""


@dataclass(frozen=True)
class Plain:
    """The innermost `RowModel`, in the natural predictors."""

    family: Family

    def log_likelihood(self, outcome: Outcome, u: Predictors, order: int) -> Derivatives:
        density = self.family.given(outcome.constants, outcome.memory).log_density(outcome.y, u)
        return collect(density, order, outcome.rows)

    def log_interval(self, outcome: Outcome, u: Predictors, order: int) -> Derivatives:
        has_lower, has_upper = outcome.lower > -np.inf, outcome.upper < np.inf
        closed, high = has_lower & has_upper, np.zeros_like(has_lower)
        if closed.any():
            below = by_cases([(closed, partial(self._tail, "lower", False))], outcome, u, 0)
            high = closed & (below.value > np.log(0.5))
        # Subtract within the tail that the interval lies in, where neither term is near 1.
        cases = [
            (has_upper & ~has_lower, partial(self._tail, "upper", False)),
            (has_lower & ~has_upper, partial(self._tail, "lower", True)),
            (closed & ~high, partial(self._between, False)),
            (high, partial(self._between, True)),
        ]
        return by_cases(cases, outcome, u, order)

    def _between(self, above: bool, outcome: Outcome, u: Predictors, order: int) -> Derivatives:
        ends = ("lower", "upper") if above else ("upper", "lower")
        return log_difference(*(self._tail(end, above, outcome, u, order) for end in ends))

    def _tail(
        self, end: str, above: bool, outcome: Outcome, u: Predictors, order: int
    ) -> Derivatives:
        family, y = self.family.given(outcome.constants), getattr(outcome, end)
        if not (family.support.discrete and (y == family.support.lower).all()):
            return collect(family.log_tail(y, u, above), order, len(y))
        # Zero truncation: the lower tail is one probability, whose derivatives are exact.
        first = collect(family.log_density(y, u), order, len(y))
        certain = Derivatives(*map(np.zeros_like, first.parts))
        return log_difference(certain, first) if above else first


def by_cases(
    cases: Iterable[tuple[Array, RowFunction]], outcome: Outcome, u: Predictors, order: int
) -> Derivatives:
    """Compute each mask's rows with its function; rows in no mask are zero."""
    rows = outcome.rows
    parts = [np.zeros((len(u),) * degree + (rows,)) for degree in range(order + 1)]
    for mask, function in cases:
        chosen = np.flatnonzero(mask)
        if len(chosen) and len(chosen) == rows:
            return function(outcome, u, order)
        if len(chosen):
            found = function(outcome.take(chosen), [take(v, chosen) for v in u], order)
            for whole, part in zip(parts, found.parts, strict=True):
                # Row by row, because indexing the last axis of a stack is slow.
                sources = part.reshape(-1, len(chosen))
                for target, source in zip(whole.reshape(-1, rows), sources, strict=True):
                    target[chosen] = source
    return Derivatives(*parts)


def log_difference(larger: Derivatives, smaller: Derivatives) -> Derivatives:
    """Return log(A - B) from log A and log B."""
    log_rest = log1mexp(smaller.value - larger.value)
    value = larger.value + log_rest
    if larger.gradient is None:
        return Derivatives(value)
    odds = np.exp(smaller.value - value)  # B / (A - B)
    # Where B is nothing, its derivatives may be infinite, and do not count.
    gap = np.where(odds > 0, larger.gradient - smaller.gradient, 0.0)
    pull = odds * gap
    if larger.hessian is None:
        return Derivatives(value, larger.gradient + pull)
    curvature_gap = np.where(odds > 0, larger.hessian - smaller.hessian, 0.0)
    hessian = larger.hessian + odds * curvature_gap - pull * (gap + pull)[:, None]
    return Derivatives(value, larger.gradient + pull, hessian)
