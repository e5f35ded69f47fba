"""The log probability of an interval, which serves censoring and truncation alike."""

from collections.abc import Callable, Iterable

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.families.base import Family, Predictors, collect, take
from mlereg.families.numerics.special import log1mexp


def log_interval(
    family: Family, lower: Array, upper: Array, u: Predictors, order: int
) -> Derivatives:
    """Return log P(lower < Y <= upper) for each row, with derivatives. Open ends are infinite."""
    has_lower, has_upper = lower > -np.inf, upper < np.inf

    def tail(ends: Array, above: bool) -> Callable[[Array], Derivatives]:
        return lambda rows: _tail(family, ends[rows], [take(v, rows) for v in u], above, order)

    below_upper, below_lower = tail(upper, False), tail(lower, False)
    above_lower, above_upper = tail(lower, True), tail(upper, True)
    closed = has_lower & has_upper
    # Subtract within the tail that the interval lies in, where neither term is near 1.
    high = np.zeros_like(closed)
    if closed.any():
        inside = [take(v, closed) for v in u]
        high[closed] = next(family.log_tail(lower[closed], inside, False)) > np.log(0.5)
    cases = [
        (has_upper & ~has_lower, below_upper),
        (has_lower & ~has_upper, above_lower),
        (closed & ~high, lambda rows: log_difference(below_upper(rows), below_lower(rows))),
        (high, lambda rows: log_difference(above_lower(rows), above_upper(rows))),
    ]
    return by_cases(cases, len(u), len(lower), order)


def by_cases(
    cases: Iterable[tuple[Array, Callable[[Array], Derivatives]]], count: int, rows: int, order: int
) -> Derivatives:
    """Compute each mask's rows with its function; rows in no mask are zero."""
    parts = [np.zeros((count,) * degree + (rows,)) for degree in range(order + 1)]
    for mask, function in cases:
        chosen = np.flatnonzero(mask)
        if len(chosen) == rows:
            return function(chosen)
        if len(chosen):
            for whole, part in zip(parts, function(chosen).parts, strict=True):
                # Row by row, because indexing the last axis of a stack is slow.
                for target, source in zip(
                    whole.reshape(-1, rows), part.reshape(-1, len(chosen)), strict=True
                ):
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


def _tail(family: Family, y: Array, u: Predictors, upper: bool, order: int) -> Derivatives:
    if family.support.discrete and (y == family.support.lower).all():
        # Zero truncation: the lower tail is one probability, whose derivatives are exact.
        first = collect(family.log_density(y, u), order, len(y))
        return (
            log_difference(Derivatives(*map(np.zeros_like, first.parts)), first) if upper else first
        )
    return collect(family.log_tail(y, u, upper), order, len(y))
