"""Tell whether a smooth's basis is too small for the data."""

from functools import partial
from math import prod

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.smooths import SmoothTerm
from mlereg.formula.cubic import Cubic
from mlereg.formula.levels import recode
from mlereg.formula.smooth import Call
from mlereg.frames.columns import code

# A curve is held back by its basis if it uses this share of the roughest fifth of its columns.
_FULL = 0.2
# A pattern in the residuals counts from this normal score up, which chance passes once in 2,000.
_PATTERN = 3.3
_LEAST_ROWS = 3  # in a bin


def full_margins(term: SmoothTerm, edf: Array) -> list[bool]:
    """Flag the variables whose roughest columns some curve uses, given all the `edf`."""
    smooth, own = term.smooth, np.zeros(term.smooth.penalties.shape[1])
    own[term.columns] = edf[term.positions]
    grid = np.append([0.0] * (not smooth.by), own).reshape(
        -1, *(len(x.roughness) for x in smooth.cubics)
    )
    ends = (np.moveaxis(grid, i, 0)[-(size // 5 or 1) :] for i, size in enumerate(grid.shape) if i)
    return [bool(each.mean(axis=0).max() > _FULL) for each in ends]


def leaves_pattern(term: SmoothTerm, call: Call, slopes: Array, weights: Array) -> bool:
    """Whether the rows' scores agree with their neighbours', at scales finer than the knots.

    A curve far beyond the basis is smoothed flat, and so uses few of its columns.
    """
    smooth, first = term.smooth, np.zeros(len(slopes), np.intp)
    if smooth.levels is not None:
        first = recode("by", code(call.by), smooth.levels)
    elif call.by is not None:
        slopes = slopes * np.asarray(call.by)
    places = [_places(cubic, x) for cubic, x in zip(smooth.cubics, call.variables, strict=True)]

    def cells(times: int) -> Array:
        found = first
        for cubic, along in zip(smooth.cubics, places, strict=True):
            found = found * times * len(cubic.knots) + (times * along).astype(np.intp)
        return found

    powers = [weights * slopes, weights * slopes**2, weights * (slopes**2) ** 2]
    for times in (2, 4, 8, 16, 32) if len(places) == 1 else (2, 4):
        if (
            prod(times * len(each.knots) for each in smooth.cubics) * _LEAST_ROWS > len(slopes)
            and times > 2
        ):
            break
        # Products of different rows' scores have a mean of zero, however skewed those are.
        sums, squares, fourths = map(partial(np.bincount, cells(times)), powers)
        df = squares.sum() ** 2 / np.sum(squares**2 - fourths)
        # Wilson and Hilferty's normal score of a chi-squared variable.
        if (np.cbrt(sums @ sums / squares.sum()) - 1) * np.sqrt(4.5 * df) > _PATTERN:
            return True
    return False


def _places(cubic: Cubic, x: Array) -> Array:
    """Map values to a scale on which the knots are even, from 0 to just under their number."""
    return np.interp(
        cubic.wrapped(x), cubic.knots, np.linspace(0, len(cubic.knots) - 1e-9, len(cubic.knots))
    )
