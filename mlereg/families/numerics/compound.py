"""The series of a Poisson sum of gamma variables, in bounded time and memory.

A Poisson count j with the mean `rate` gives a gamma variable with the shape j alpha. At any one
outcome the terms peak at some j = m, the `mode`, and by Stirling's formula they fall from there as
exp(-(1 + alpha) D), with D = j log(j / m) - j + m. Only those near the peak are summed. Where it is
wide, a sum over every h-th term, times h, is the same to rounding.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from mlereg.derivatives import Array, Orders, Values
from mlereg.families.numerics.special import LOG_ROOT_2PI, stirling_error
from mlereg.families.numerics.tails import log1mexp, log_gamma_tail

# Terms this far below the greatest, in logs, are lost in rounding.
_DEPTH = 37.0
# A bell sampled this many times per standard deviation sums to its integral, within `_DEPTH`.
DENSE = 1.5
# The most terms for one row, which binds only for a power within 1e-4 of 1; and for one batch.
_MOST_TERMS, _BATCH = 4000, 200_000
# Beyond this, whole numbers are no longer all floats.
_GREATEST_MODE = 1e15
# Below this log of x, the lower incomplete gamma function goes as a power of x.
_TINY = -40.0


def _deviance(j: Values, mode: Values) -> Array:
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


def _series(terms: _Terms, mode: Array, alpha: Values) -> Iterator[Array]:
    """Yield `log_series` for one batch. Its derivatives are the cumulants of its terms' slopes."""
    m, a = terms.each(mode), terms.each(alpha)
    deviance, errors = _deviance(terms.j, m), terms.stirling_errors(a)
    value, shares = terms.log_sum(
        -(1 + a) * deviance - next(terms.stirling_errors(1.0)) - next(errors)
    )
    yield value
    shape, own = terms.j * a, np.asarray(alpha)[terms.rows] if np.ndim(alpha) else alpha
    gap, in_alpha = terms.j - m, -a * deviance - shape * next(errors)
    mean_gap, by_alpha = terms.sum(shares * gap), terms.sum(shares * in_alpha)
    yield np.array([(1 + own) * mean_gap, by_alpha])
    gap, in_alpha = (
        gap - np.repeat(mean_gap, terms.counts),
        in_alpha - np.repeat(by_alpha, terms.counts),
    )
    weighted = shares * gap
    yield np.array(
        [
            (1 + own) * ((1 + own) * terms.sum(weighted * gap) - mode[terms.rows]),
            own * mean_gap + (1 + own) * terms.sum(weighted * in_alpha),
            by_alpha + terms.sum(shares * (in_alpha * in_alpha - shape * shape * next(errors))),
        ]
    )


def log_series(log_mode: Array, log_alpha: Values) -> Orders:
    """Yield the log of the sum of exp(-(1 + alpha) D), less Stirling's errors at j and j alpha."""
    mode, alpha = np.exp(log_mode), np.exp(log_alpha)

    def batches() -> Iterator[Iterator[Array]]:
        return (_series(terms, mode, alpha) for terms in _batches(mode, alpha, (1 + alpha,) * 2))

    def joined(parts: Iterator[Array]) -> Array:
        return np.where(mode < _GREATEST_MODE, np.concatenate(list(parts), axis=-1), np.nan)

    # A block of the likelihood keeps its terms for the derivatives. More rows would take too
    # much memory, and theirs are made again if they are wanted.
    kept = list(batches()) if len(mode) < _BATCH // 10 else None
    yield joined(map(next, kept or batches()))
    for order in (1, 2):
        again = (next(islice(each, order, None)) for each in batches())
        yield list(joined(map(next, kept) if kept else again))


def log_positive_tail(
    log_x: Array, log_rate: Values, alpha: Values, upper: bool, extra: int = 0
) -> Array:
    """Return log P(X > x) if `upper`, and else log P(0 < X <= x), for gammas with a scale of 1.

    With an `extra` of 1, each term is weighted by X, which gives the partial mean.
    """
    log_x, log_rate = np.broadcast_arrays(log_x, log_rate)
    rate, mode = (
        np.exp(log_rate),
        np.exp((log_rate + alpha * (log_x - np.log(alpha))) / (1 + alpha)),
    )
    # The tail away from the mean has its terms near the mode: on one side as near as the
    # density's, and on the other as near as the Poisson's.
    high, outer = mode > rate, np.empty(len(mode))
    falls = np.where(high, 1 + alpha, 1.0), np.where(high, 1.0, 1 + alpha)
    for terms in _batches(mode, alpha, falls):
        j, shape = terms.j, terms.j * terms.each(alpha)
        logs = -_deviance(j, terms.each(rate)) - np.log(j) / 2 - next(terms.stirling_errors(1.0))
        logs += _gamma_tails(shape + extra, terms.each(log_x), terms.each(high))
        outer[terms.rows] = terms.log_sum(logs + np.log(shape) if extra else logs)[0] - LOG_ROOT_2PI
    whole = log_rate + np.log(alpha) if extra else log1mexp(-rate)
    outer = np.where(
        mode < _GREATEST_MODE, np.minimum(outer, whole), np.where(high, -np.inf, np.nan)
    )
    return np.where(high == upper, outer, whole + log1mexp(outer - whole))


def _gamma_tails(shape: Array, log_x: Values, upper: Values) -> Array:
    x, upper = np.exp(np.maximum(log_x, _TINY)), np.asarray(upper)
    result = shape * np.minimum(log_x - _TINY, 0.0)
    result[~upper] += log_gamma_tail(shape[~upper], x[~upper], False)
    result[upper] = log_gamma_tail(shape[upper], x[upper], True)
    return result
