"""Tell the edge of a function's domain from a wall that rounding puts up.

Where a probability rounds to 0 or 1, its log is infinite, and the function stops short of
its true maximum. From the values alone, that looks like a maximum at the domain's edge.
"""

from collections.abc import Callable

import numpy as np

from mlereg.derivatives import Array
from mlereg.handwritten.search.kinks import edge_of_top, reach, signals
from mlereg.handwritten.search.numerical import Function

# The last floats before zero are 1, 2 and 3 units, so that the log jumps by 0.69 and 0.41.
_JUMP = 0.2


def rounding_wall(
    function: Function, terms: Callable[[Array], Array], point: Array, directions: Array
) -> Array | None:
    """Return the terms just beyond a rounding wall that holds `point` back, if one does."""
    for direction in directions.T:
        step = direction * (np.abs(point[direction != 0]).max() or 1.0)
        lengths = [reach(function, point, sign * step) for sign in (-1, 1)]
        width = max((each for each in lengths if np.isfinite(each)), default=0.0)
        for move in (-width * step, width * step) if width else ():
            line = Function(lambda x, move=move: function.value(point + x[0] * move))  # type: ignore[misc]
            if (ends := _wall_behind_drop(line)) is None:
                continue
            # Bounds end the function too, but no log of zero is taken beyond them.
            if not signals(line, ends[1:], divide="raise"):
                continue
            # NaN is 0 log 0. An impossible value gives -inf as well, but not by a staircase.
            beyond = terms(point + ends[1] * move)
            if np.isnan(beyond).any() or _has_staircase(line, ends[0]):
                return beyond
    return None


def _wall_behind_drop(line: Function) -> Array | None:
    """If the function drops abruptly from its top, bracket where it then stops being finite."""
    on, off = edge_of_top(line, np.ones(1), 1e-3)
    if not line.value(np.array([on])) - line.value(np.array([off])) > 0.01:
        return None
    outside = (x for x in off + np.r_[0, 4.0 ** np.arange(-3, 6)] if np.isinf(line.value(x[None])))
    if (outer := next(outside, None)) is None:
        return None
    for _ in range(60):
        middle = np.array([(on + outer) / 2])
        on, outer = (on, middle[0]) if np.isinf(line.value(middle)) else (middle[0], outer)
    return np.array([on, outer + 1e-6 * abs(outer)])


def _has_staircase(line: Function, wall: float) -> bool:
    """Whether the function jumps before the wall: a rise that no closer look smooths out."""
    for length in (2.0, 30.0, 500.0):
        low, high = wall - length, wall
        for _ in range(6):
            places = np.linspace(low, high, 24)
            values = [line.value(x[None]) for x in places]
            jumps = np.nan_to_num(np.abs(np.diff(values, 2)), posinf=0)
            low, high = places[jumps.argmax()], places[jumps.argmax() + 2]
        if jumps.max() > _JUMP:
            return True
    return False
