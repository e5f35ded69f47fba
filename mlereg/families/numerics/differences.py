"""Numerical derivatives of a row-wise function of a few predictors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Orders, Values

# In units of the predictor. Fourth-order formulas then err by about 1e-10, from
# truncation and from rounding alike.
STEP = 4e-3
# A step may be this many times its ideal length, since the error is then still below 1e-7.
_SLACK = 4
# What a step that leaves the domain is divided by, and the most that any is in one round.
_RETREAT, _MOST_SHRINK, _ROUNDS = 30.0, 1e4, 12


def differences(
    function: Callable[..., Any], u: Sequence[Any], units: Sequence[Any], adapt: bool = True
) -> Orders:
    """Yield ``function(*u)``, its gradient and the lower triangle of its Hessian.

    The cost depends on the number of predictors alone. With `adapt`, `function`
    is a log probability, and a row's step shrinks until that changes little.
    """
    centre = function(*u)
    yield centre

    def moved(times: int, steps: dict[int, Any]) -> Any:
        return function(*(v + times * steps[i] if i in steps else v for i, v in enumerate(u)))

    steps, lines = [], []
    for i, unit in enumerate(units):
        step = STEP * unit
        for _ in range(_ROUNDS):
            step = (u[i] + step) - u[i]  # exactly representable
            low, high = moved(-2, {i: step}), moved(2, {i: step})
            if not adapt:
                break
            change = np.sqrt(np.abs(high + low - 2 * centre)) + np.abs(high - low) / 20
            excess = np.where(np.isfinite(change), change / (2 * STEP), _RETREAT)
            too_long = (excess > _SLACK) & np.isfinite(centre)
            if not too_long.any():
                break
            step = step / np.where(too_long, np.minimum(excess, _MOST_SHRINK), 1.0)
        steps.append(step)
        lines.append([low, moved(-1, {i: step}), moved(1, {i: step}), high])
    yield [
        (8 * (line[2] - line[1]) - (line[3] - line[0])) / (12 * step)
        for line, step in zip(lines, steps, strict=True)
    ]

    curvatures, triangle = [_second_difference(centre, line) for line in lines], []
    for i, step in enumerate(steps):
        for j in range(i):
            diagonal = [moved(times, {i: step, j: steps[j]}) for times in (-2, -1, 1, 2)]
            joint = _second_difference(centre, diagonal)
            triangle.append((joint - curvatures[i] - curvatures[j]) / (2 * step * steps[j]))
        triangle.append(curvatures[i] / step**2)
    yield triangle


def secant(function: Callable[[Values], Array], low: Values, high: Values) -> Array:
    """Return the slope between two places, of a costly function whose rows come first."""
    return ((function(high) - function(low)).T / (high - low)).T


def _second_difference(centre: Any, line: Sequence[Any]) -> Any:
    """Return the second derivative times the squared step, from values at -2, -1, 1 and 2 steps."""
    far_low, low, high, far_high = (value - centre for value in line)
    return (16 * (low + high) - (far_low + far_high)) / 12
