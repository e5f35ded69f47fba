"""Quantiles by Newton's method, for distributions whose tails have no inverse in closed form."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from mlereg.derivatives import Array, Values
from mlereg.families.numerics.special import LOG_ROOT_2PI

# Newton's step from a score this close leaves the square of it, which is rounding.
_CLOSE = 1e-8
# Enough to double out to the largest float's log, and then halve down to rounding.
_MOST_STEPS = 150


def invert(
    log_tail: Callable[..., Array],
    log_density: Callable[..., Values],
    score: Values,
    start: Values,
    width: Values,
    *parameters: Values,
) -> Array:
    """Return the x, on the whole line, below which lies the normal probability of `score`.

    The functions are ``log_tail(x, *parameters, upper)`` and ``log_density(x, *parameters)``.
    `width` is a rough standard deviation of x.
    """
    shape = np.broadcast(score, start, width, *parameters).shape
    score, start, width = (np.broadcast_to(each, shape).ravel() for each in (score, start, width))
    given = [np.broadcast_to(each, shape).ravel() if np.ndim(each) else each for each in parameters]
    found = np.where(np.isinf(score), score, np.nan)
    usable = np.isfinite(score + start + width + sum(given))
    for upper in (False, True):
        rows = np.flatnonzero(usable & ((score > 0) == upper))
        x, reach = start[rows], 2 * width[rows]
        low, high, last = (np.full(len(rows), end) for end in (-np.inf, np.inf, np.inf))
        for _ in range(_MOST_STEPS):
            if not len(rows):
                break
            own: list[Any] = [np.take(each, rows) if np.ndim(each) else each for each in given]
            # Normal scores are nearly straight in x, so that few steps are needed.
            here = special.ndtri_exp(np.minimum(log_tail(x, *own, upper), 0.0)) * (1 - 2 * upper)
            gap = score[rows] - here
            step = gap * np.exp(-here * here / 2 - LOG_ROOT_2PI - log_density(x, *own))
            low, high = np.where(gap > 0, x, low), np.where(gap < 0, x, high)
            close, bracketed = np.abs(gap) < _CLOSE, np.isfinite(high - low)
            # A step that leaves the bracket or gains too little gives way to halving; or,
            # while there is no bracket, to doubling.
            sound = (low < x + step) & (x + step < high) & (np.abs(step) < reach)
            sound &= (np.abs(gap) < last / 2) | close
            safe = np.where(bracketed, (low + high) / 2, x + np.sign(gap) * reach)
            moved = np.where(sound, x + step, np.where(close, x, safe))
            done = close | (moved == x) | np.isnan(moved)
            found[rows[done]] = moved[done]
            reach = np.where(sound | bracketed, reach, 2 * reach)
            state = rows, moved, reach, low, high, np.abs(gap)
            rows, x, reach, low, high, last = (each[~done] for each in state)
    return found.reshape(shape)
