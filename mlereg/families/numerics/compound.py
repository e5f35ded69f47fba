"""The series of a Poisson sum of gamma variables, in bounded time and memory.

A Poisson count j with the mean `rate` gives a gamma variable with the shape j alpha. At any one
outcome the terms peak at some j = m, the `mode`, and by Stirling's formula they fall from there as
exp(-(1 + alpha) D), with D = j log(j / m) - j + m. Only those near the peak are summed. Where it is
wide, a sum over every h-th term, times h, is the same to rounding.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Orders, Values, next_entries, next_value
from mlereg.families.numerics.differences import differences
from mlereg.families.numerics.special import LOG_ROOT_2PI, stirling_error
from mlereg.families.numerics.tails import log_gamma_tails

# Terms this far below the greatest, in logs, are lost in rounding.
_DEPTH = 37.0
# A bell sampled this many times per standard deviation sums to its integral, within `_DEPTH`.
DENSE = 1.5
# The most terms for one row, which binds only for a power within 1e-4 of 1; and for one batch.
_MOST_TERMS, _BATCH = 4000, 50_000
# The most batches that are held in memory at once.
_KEPT = 16
# Nodes for `half_mean_difference`, whose integrand is 1e-12 of its peak at the last; and the most
# that every other one of them may err by.
_NODES, _COARSE_ERROR = np.linspace(-4, 4, 201), 1e-6
# Beyond this, whole numbers are no longer all floats.
_GREATEST_MODE = 1e15


def _deviance(j: Values, mode: Values) -> Any:
    gap = j - mode
    return j * np.log1p(gap / mode) - gap


@dataclass(frozen=True)
class _Terms:
    """The counts `j` that some `rows` sum over, one row after another."""

    rows: slice
    j: Array
    counts: Array
    stride: Array

    def each(self, values: Values) -> Values:
        """Give each term its row's value, out of the values of all rows."""
        return np.repeat(np.asarray(values)[self.rows], self.counts) if np.ndim(values) else values

    def sum(self, terms: Array) -> Array:
        return np.add.reduceat(terms, self.counts.cumsum() - self.counts)

    def log_sum(self, logs: Array) -> tuple[Array, Array]:
        """Return each row's log sum, and each term's share of it."""
        top = np.maximum.reduceat(logs, self.counts.cumsum() - self.counts)
        shares = np.exp(logs - np.repeat(np.nan_to_num(top), self.counts))
        total = self.sum(shares)
        return top + np.log(total * self.stride), shares / np.repeat(total, self.counts)

    def moments(
        self, shares: Array, slopes: Sequence[Values], curvatures: Callable[[], Sequence[Values]]
    ) -> Iterator[Array]:
        """Yield a log sum's two derivatives: its terms' mean ones, plus the slopes' covariance."""
        yield (means := np.array([self.sum(shares * slope) for slope in slopes]))
        centred = [
            slope - np.repeat(mean, self.counts) for slope, mean in zip(slopes, means, strict=True)
        ]
        products = (a * b for i, a in enumerate(centred) for b in centred[: i + 1])
        pairs = zip(products, curvatures(), strict=True)
        yield np.array([self.sum(shares * (product + own)) for product, own in pairs])

    def stirling_errors(self, factor: Values) -> Iterator[Array]:
        """Yield `stirling_error` at j times a factor; from a table, if all rows can share one."""
        if np.ndim(factor) or not (most := self.j.max()) < len(self.j):
            return stirling_error(self.j * factor)
        places = self.j.astype(np.intp) - 1
        return (each.take(places) for each in stirling_error(np.arange(1, most + 1) * factor))


def _batches(mode: Array, alpha: Values, falls: tuple[Values, Values]) -> Iterator[_Terms]:
    """Yield the terms that count, if they fall below and above the mode as `falls` times D."""
    mode = np.where(mode < _GREATEST_MODE, np.maximum(mode, np.finfo(float).tiny), 1.0)
    nearest = np.maximum(np.round(mode), 1.0)
    below, above = (_DEPTH / fall + _deviance(nearest, mode) for fall in falls)
    # Bernstein's bounds on D. It is convex, so Newton's step from a bound is a closer one.
    first = np.clip(np.ceil(mode - np.sqrt(2 * mode * below)), 1.0, nearest)
    last = mode + np.sqrt(2 * mode * above) + 2 * above / 3
    last -= (_deviance(last, mode) - above) / np.log(last / mode)
    # A bell that reaches j = 0 is cut off there, and needs every term.
    stride = np.floor(np.sqrt(mode / (1 + alpha)) / DENSE) * ((1 + alpha) * mode > _DEPTH)
    span = np.nan_to_num(np.maximum(last, nearest) - first, posinf=0.0)
    stride = np.fmax(stride, 1 + span // _MOST_TERMS)
    counts = (span // stride).astype(np.intp) + 1
    cuts = np.flatnonzero(np.diff(counts.cumsum() // _BATCH)) + 1
    for rows in (slice(*ends) for ends in pairwise([0, *cuts, len(mode)])):
        own = counts[rows]
        steps = np.arange(own.sum()) - np.repeat(own.cumsum() - own, own)
        j = np.repeat(np.nan_to_num(first[rows], nan=1.0), own) + steps * np.repeat(
            stride[rows], own
        )
        yield _Terms(rows, j, own, stride[rows])


def _joined(batches: Callable[[], Iterator[Iterator[Array]]], mode: Array) -> Orders:
    """Join each order of derivative over the batches."""

    def join(parts: Iterator[Array]) -> Array:
        return np.where(mode < _GREATEST_MODE, np.concatenate(list(parts), axis=-1), np.nan)

    # A few batches keep their terms for the derivatives. More would take too much memory, and
    # are made again for each order.
    kept = list(islice(batches(), _KEPT + 1))
    if len(kept) > _KEPT:
        kept.clear()
    for order in range(3):
        again = (next(islice(each, order, None)) for each in batches())
        whole = join(map(next, kept) if kept else again)
        yield list(whole) if order else whole


def log_series(log_mode: Array, log_alpha: Values) -> Orders:
    """Yield the log of the sum of exp(-(1 + alpha) D), less Stirling's errors at j and j alpha."""
    mode, alpha = np.exp(log_mode), np.exp(log_alpha)

    def batch(terms: _Terms) -> Iterator[Array]:
        m, a = terms.each(mode), terms.each(alpha)
        deviance, errors = _deviance(terms.j, m), terms.stirling_errors(a)
        logs = -(1 + a) * deviance - next(terms.stirling_errors(1.0)) - next(errors)
        value, shares = terms.log_sum(logs)
        yield value
        shape, gap = terms.j * a, terms.j - m
        by_alpha = -a * deviance - shape * next(errors)
        yield from terms.moments(
            shares,
            ((1 + a) * gap, by_alpha),
            lambda: (-(1 + a) * m, a * gap, by_alpha - shape * shape * next(errors)),
        )

    return _joined(lambda: map(batch, _batches(mode, alpha, (1 + alpha, 1 + alpha))), mode)


def log_outer_tail(
    log_size: Array, log_rate: Values, log_alpha: Values, biased: bool = False
) -> Orders:
    """Yield the log of the tail away from the mean, without the atom at zero.

    The outcome's size is in mean amounts, so that the upper tail is taken where it is above
    the rate. If `biased`, outcomes are weighted by their size, and only the value is right.
    """
    size, rate, alpha = np.exp(log_size), np.exp(log_rate), np.exp(log_alpha)
    mode, high = np.exp((log_rate + alpha * log_size) / (1 + alpha)), log_size > log_rate
    # On one side of the mode these terms fall as fast as the density's, and on the other as
    # fast as the Poisson's.
    falls = np.where(high, 1 + alpha, 1.0), np.where(high, 1.0, 1 + alpha)

    def batch(terms: _Terms) -> Iterator[Array]:
        j, upper, log, mean = terms.j, terms.each(high), terms.each(log_size), terms.each(rate)

        def gamma_tail(log_alpha: Values) -> Array:
            return log_gamma_tails(j * np.exp(log_alpha) + biased, log + log_alpha, upper)

        in_alpha = differences(gamma_tail, [terms.each(log_alpha)], [1.0], adapt=False)
        tail, half_log = next_value(in_alpha), np.log(j) / 2
        poisson = -_deviance(j, mean) - half_log - next(terms.stirling_errors(1.0)) - LOG_ROOT_2PI
        value, shares = terms.log_sum(poisson + tail + 2 * biased * half_log)
        yield value
        # The gamma's density of log x, in Stirling's form, gives all the derivatives in the size.
        a, x = terms.each(alpha), terms.each(size)
        deviance = a * np.where(x > 1, _deviance(j, x), j * (2 * half_log - log) - j + x)
        errors, (by_alpha,) = terms.stirling_errors(a), next_entries(in_alpha)
        density = half_log + np.log(a) / 2 - deviance - next(errors) - LOG_ROOT_2PI
        hazard = np.exp(density - tail) * (1 - 2 * upper)

        def curvatures() -> Sequence[Values]:
            mixed = hazard * (0.5 - deviance - j * a * next(errors) - by_alpha)
            return hazard * (a * (j - x) - hazard), 0.0, -mean, mixed, 0.0, *next_entries(in_alpha)

        yield from terms.moments(shares, (hazard, j - mean, by_alpha), curvatures)

    return _joined(lambda: map(batch, _batches(mode, alpha, falls)), mode)


def half_mean_difference(rate: Values, alpha: Values) -> Array:
    """Return E|X - X'| / 2 in mean amounts; NaN where the rule fails, as it does near a lattice.

    That is the integral of (1 - |c(t)|^2) / (pi t^2) from zero up, for the characteristic function
    c(t) = exp(rate ((1 - i t)^-alpha - 1)). The rule is the trapezoid, in the asinh of log t.
    """
    centre, sums = (1 + alpha * (1 + alpha) * (1 + rate)) ** -0.5, [0.0, 0.0]
    for i, node in enumerate(_NODES):
        t = centre * np.exp(np.sinh(node))
        # The real part of (1 - i t)^-alpha, less 1.
        fall = np.expm1(-alpha / 2 * np.log1p(t * t))
        real = fall - 2 * (1 + fall) * np.sin(alpha / 2 * np.arctan(t)) ** 2
        sums[i % 2] = sums[i % 2] - np.expm1(2 * rate * real) * np.cosh(node) / t
    total = sums[0] + sums[1]
    sound = np.abs(sums[0] - sums[1]) < _COARSE_ERROR * total
    return np.where(sound, total * (_NODES[1] - _NODES[0]) / (np.pi * alpha), np.nan)
