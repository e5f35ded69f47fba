"""Confirm a smooth maximum from the function's values alone, and measure its curvature."""

from typing import NamedTuple

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.handwritten.search import numerical
from mlereg.handwritten.search.numerical import Function, Line, second_differences
from mlereg.linalg.roots import inflation, inverse_root
from mlereg.newton.optimum import Optimum, Stop

# Relative errors of a second difference.
_EXACT, _TOLERABLE = 3e-6, 1e-3
# The most squared standard errors to the top, and the most relative change of curvature on the way.
_SETTLED, _SETTLED_IN_NOISE = (1e-7, 5e-6), (1e-4, 1e-2)


class Ladder(NamedTuple):
    """Lines of one step and of two, with the error left in the curvature that they give."""

    near: Line
    far: Line
    error: float = np.inf

    @property
    def curvature(self) -> float:
        """The second difference, extrapolated to a step of zero."""
        return (16 * self.near.curvature - self.far.curvature) / 12

    @property
    def slope(self) -> float:
        return (8 * self.near.slope - self.far.slope) / 6

    @property
    def roughness(self) -> float:
        """The relative change of the curvature per standard error, from the higher derivatives."""
        third = abs(self.far.slope - 2 * self.near.slope) / abs(self.curvature) ** 1.5
        fourth = np.sqrt(abs(self.far.curvature - 4 * self.near.curvature)) / abs(self.curvature)
        return max(third, fourth)


def _mismatch(curvature: float, doubled: float) -> float:
    """Compare second differences at one step and at two, which are as 1 to 4 where smooth."""
    peaked = curvature < 0 and np.isfinite(curvature + doubled)
    return abs(doubled / (4 * curvature) - 1) if peaked else np.inf


def best_ladder(function: Function, point: Array, value: float, step: Array) -> Ladder:
    """Halve the step while truncation dominates, or lengthen it while noise does."""
    lines = {0: numerical.fit_line(function, point, value, step, growths=2)}

    def line(rung: int) -> Line:
        if rung not in lines:
            lines[rung] = Line.through(function, point, value, lines[0].step * 2.0**rung)
        return lines[rung]

    def ladder(rung: int) -> Ladder:
        short, long = (Ladder(line(i), line(i + 1)) for i in (rung, rung + 1))
        return short._replace(error=_mismatch(short.curvature, long.curvature))

    if (error := _mismatch(line(0).curvature, line(1).curvature)) < _EXACT:
        return Ladder(line(0), line(1), error)
    best, failures = ladder(0), 0
    for rung in range(-1, -40, -1):
        if best.error < _EXACT or failures >= 3:
            break
        if abs(line(rung).curvature) < 1e-11 * (abs(value) + 1):
            break
        shorter = ladder(rung)
        improved = shorter.error < best.error / 1.5
        best, failures = (shorter, 0) if improved else (best, failures + (best.error < 0.1))
    for rung in range(1, 13):
        if best.error < 10 * _EXACT or not abs(line(rung + 1).curvature) < 0.2:
            break
        # Noise agrees by chance now and then, but hardly twice running.
        if (error := max(ladder(rung - 1).error, ladder(rung).error)) < best.error:
            best = ladder(rung)._replace(error=error)
    return best


def certify(function: Function, point: Array, steps: Array) -> Optimum | None:
    """Polish a nearby critical point and return it, if it is a maximum with a steady curvature."""
    if not len(point):
        top = Derivatives(function.value(point))
        return Optimum(point, top, 0, Stop.CRITICAL, point, steps, 0.0)
    for attempt in range(8):
        value = function.value(point)
        if not np.isfinite(value):
            return None
        ladders = [best_ladder(function, point, value, step) for step in steps.T]
        error = max(ladder.error for ladder in ladders)
        steps = np.array([ladder.near.step for ladder in ladders]).T
        if not np.isfinite(error):
            return None
        near, far = [ladder.near for ladder in ladders], [ladder.far for ladder in ladders]
        information = -second_differences(function, point, value, near)
        mismatch = max(_mismatch(each.near.curvature, each.far.curvature) for each in ladders)
        if len(point) <= 6 or mismatch > 10 * _EXACT:
            information = (16 * information + second_differences(function, point, value, far)) / 12
        root = inverse_root(information) if np.isfinite(information).all() else None
        if root is None:
            return None
        axes, whitened = steps @ root, np.array([ladder.slope for ladder in ladders]) @ root
        decrement, move = float(whitened @ whitened), axes @ whitened
        drift = np.sqrt(decrement) * max(ladder.roughness for ladder in ladders)
        # Noise may keep the decrement from falling; the curvature must hold steady all the same.
        most_decrement, most_drift = _SETTLED if attempt < 3 else _SETTLED_IN_NOISE
        if inflation(information, root) < 30:
            if error > _TOLERABLE or decrement > 1:
                return None
            if decrement < most_decrement and drift < most_drift:
                inverse = numerical.invert_steps(steps)
                peak = Derivatives(value + decrement / 2, None, -inverse.T @ information @ inverse)
                point = point + move * np.isfinite(function.value(point + move))
                return Optimum(point, peak, attempt, Stop.CRITICAL, move, axes, decrement)
        if decrement < 1 and function.value(point + move) > value - 1e-6:
            point = point + move
        steps = axes * np.sqrt(numerical.target_curvature(value))
    return None
