"""Maxima at which the function has no derivative: a kink, a jump, or the end of its domain."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import optimize

from mlereg.derivatives import Array, Derivatives
from mlereg.handwritten.search.numerical import Function, magnitudes
from mlereg.newton.optimum import Optimum, Stop
from mlereg.newton.subspace import Subspace

# The last floats before zero are 1, 2 and 3 units, so that the log jumps by 0.69 and 0.41.
_JUMP = 0.2
_GRAINS = 4 * np.finfo(float).eps
# A fall this deep is a penalty that stands for -inf.
_CLIFF = 1e6


def reach(function: Function, point: Array, step: Array) -> float:
    """Return the multiple of `step` at which the function has fallen by a half.

    That is infinite if it never does, and 0 if its domain ends at once.
    """
    floor, inner, outer = function.value(point) - 0.5, 0.0, 1.0
    while function.value(point + outer * step) > floor:
        inner, outer = outer, outer * 8
        if outer > 1e20:
            return np.inf
    for _ in range(45):
        middle = np.sqrt(inner * outer) if inner else outer / 8
        high = function.value(point + middle * step) > floor
        inner, outer = (middle, outer) if high else (inner, middle)
        if outer < 1.3 * inner:
            break
    return inner


def reaches(function: Function, point: Array) -> Array:
    """Return each coordinate's `reach` downwards and upwards, in multiples of its size."""
    steps = np.diag(magnitudes(point))
    found = [reach(function, point, sign * step) for step in steps for sign in (-1, 1)]
    return np.reshape(found, (-1, 2))


def widths(function: Function, point: Array) -> Array:
    """Return how far each coordinate can move before the function falls by a half."""
    return magnitudes(point) * reaches(function, point).max(axis=1, initial=0.0)


def simplex(function: Function, point: Array, sizes: Array, maxiter: int) -> tuple[Array, int]:
    """Run Nelder and Mead's method down to a ten-billionth of `sizes`."""
    start = np.vstack([np.zeros(len(point)), np.eye(len(point))])
    limits = {"xatol": 1e-10, "fatol": np.inf, "maxiter": maxiter}
    options = {"initial_simplex": start, "adaptive": len(point) > 2, **limits}

    def loss(move: Array) -> float:
        return -function.value(point + sizes * move)

    found = optimize.minimize(loss, start[0], method="Nelder-Mead", options=options)
    return point + sizes * found.x, int(found.nit)


def climb_kinks(function: Function, point: Array) -> Optimum:
    """Maximise without assuming derivatives. The stop is `Stop.KINK` only at a confirmed one."""
    count, iterations, stop, start = len(point), 0, Stop.STALLED, point
    generator = np.random.default_rng(0)
    for _ in range(8):
        value, sizes = function.value(point), widths(function, point)
        if not (np.isfinite(sizes) & (sizes > 1e-13 * np.abs(point)) & (sizes > 1e-100)).all():
            break
        point, used = simplex(function, point, sizes, min(200 * count, 2000))
        local = function.within(Subspace(point, np.diag(sizes)))
        move, stationary = _sample_gradients(local, count, generator)
        point, iterations = point + sizes * move, iterations + used
        if stationary and function.value(point) - value < 1e-7:
            stop = Stop.KINK if _is_true_kink(function, point, sizes) else stop
            break
    return Optimum(point, Derivatives(function.value(point)), iterations, stop, point - start)


def _is_true_kink(function: Function, point: Array, sizes: Array) -> bool:
    """Whether a top is a single kink of the model, and no artefact of floating point."""
    local, count = function.within(Subspace(point, np.diag(sizes))), len(point)
    return (
        _is_plain_nearby(local, count)
        and not len(level_directions(local, count))
        and _has_kink(local, np.spacing(np.abs(point) + sizes) / sizes)
        and not _is_rounding_jump(local, -point / sizes)
        and not _ends_by_overflow(local, count)
    )


def _gradients(
    function: Function, point: Array, radius: float, count: int, generator: Generator
) -> Array:
    """Return gradients at random points near `point`; not finite for those outside the domain."""
    step, gradients = max(radius * 1e-3, 1e-8), []
    for near in point + radius * generator.uniform(-1, 1, (count, len(point))):
        value = function.value(near)
        rises = [function.value(near + step * axis) - value for axis in np.eye(len(point))]
        gradients.append(rises)
    return np.array(gradients) / step


def _sample_gradients(function: Function, count: int, generator: Generator) -> tuple[Array, bool]:
    """Climb by gradient sampling (Burke, Lewis and Overton, 2005), from the origin.

    A point is stationary when zero lies in the convex hull of the gradients around it.
    A simplex alone can stall on a ridge that still rises.
    """
    point, stationary = np.zeros(count), False
    for radius in (1e-2, 1e-3, 1e-4, 1e-5):
        gradients, stationary = np.empty((0, count)), False
        for _ in range(40):
            sampled = _gradients(function, point, radius, 2 * count + 2, generator)
            inside = np.isfinite(sampled).all(axis=1) & (np.abs(sampled).max(axis=1) < 1e5)
            gradients = np.vstack([gradients, sampled[inside]])
            ascent = _nearest_to_zero(gradients)
            size = np.linalg.norm(ascent)
            if size < 3e-3:
                stationary = True
                break
            # Where the domain ends, the gradient points out of it; try other directions too.
            others = generator.normal(size=(0 if inside.all() else 10 * count, count))
            steps = [direction * radius / 8 for direction in (ascent / size, *others)]
            moves = (_line_search(function, point, step) for step in steps)
            if (move := next((each for each in moves if each is not None), None)) is not None:
                point, gradients = point + move, gradients[:0]
            elif not inside.all():
                stationary = True
                break
    return point, stationary


def _nearest_to_zero(gradients: Array) -> Array:
    if not len(gradients):
        return np.ones(gradients.shape[1])
    size = np.abs(gradients).max() or 1.0
    target = np.append(np.zeros(gradients.shape[1]), 1.0)
    system = np.vstack([gradients.T / size, np.ones(len(gradients))])
    weights = optimize.nnls(system, target, maxiter=50 * len(gradients))[0]
    return weights @ gradients / weights.sum()


def _line_search(function: Function, point: Array, step: Array) -> Array | None:
    best, move = function.value(point) + 1e-11, None
    for _ in range(40):
        if not (value := function.value(point + step)) > best:
            break
        best, move, step = value, step, 2 * step
    return move


def _is_plain_nearby(function: Function, count: int) -> bool:
    """Whether the function is neither all rounding noise, nor level as far as its domain goes."""
    top = function.value(np.zeros(count))
    for axis in np.eye(count):
        values = np.array([function.value(share * axis) for share in (-0.9, -0.4, 0.4, 0.9)])
        if (values[np.isfinite(values)] == top).all():
            return False
        shares = [s for s in np.linspace(-0.9, 0.9, 10) if np.isfinite(function.value(s * axis))]
        jitter = [abs(function.value((s + 1e-7) * axis) - function.value(s * axis)) for s in shares]
        if not np.median(jitter) < 1e-5:
            return False
    return True


def _edge_of_top(function: Function, direction: Array, depth: float) -> tuple[float, float]:
    """Bracket the distance from the origin at which the function has fallen by `depth`."""
    floor, inner, outer = function.value(0 * direction) - depth, 0.0, 2.0
    for _ in range(45):
        middle = (inner + outer) / 2
        high = function.value(middle * direction) >= floor
        inner, outer = (middle, outer) if high else (inner, middle)
    return inner, outer


def _is_rounding_jump(function: Function, zero: Array) -> bool:
    """Whether the top is a jump, and one of many such as cancellation makes.

    Between jumps it can be smooth for as far as the parameter is large. So
    each parameter is followed over orders of magnitude; `zero` is where they all vanish.
    """
    axes = np.eye(len(zero))
    edges = [np.outer(_edge_of_top(function, axis, 1e-3), axis) for axis in (*axes, *-axes)]
    if not any(0.01 < function.value(on) - function.value(off) < np.inf for on, off in edges):
        return False
    for axis, place in zip(axes, zero, strict=True):
        near = np.geomspace(0.5, max(abs(place) / 2, 0.5), 40)
        places = np.unique([*near, *-near, *place * (1 - np.geomspace(1e-3, 1e2, 80))])
        values = np.array([function.value(each * axis) for each in places])
        changes = np.diff(values[np.isfinite(values)])
        if np.count_nonzero(np.diff(np.sign(changes[np.abs(changes) > 0.01]))) >= 20:
            return True
    return False


def _ends_by_overflow(function: Function, count: int) -> bool:
    """Whether the domain ends nearby only because the numbers grow too large."""
    return any(
        np.isinf(function.value(2 * direction))
        and _signals(function.value, 2 * direction, over="raise")
        for direction in (*np.eye(count), *-np.eye(count))
    )


def _signals(function: Callable[[Array], object], point: Array, **events: Any) -> bool:
    """Whether evaluating the function meets one of NumPy's floating-point `events`."""
    try:
        with np.errstate(**events):
            function(point)
    except FloatingPointError:
        return True
    return False


def _has_kink(function: Function, grains: Array) -> bool:
    """Whether the fall from the top is linear or abrupt along some axis, and not quadratic.

    `grains` are the gaps between floats. Steps of whole grains are equal on both sides.
    """
    count = len(grains)
    rounding = 1e-13 * (abs(function.value(np.zeros(count))) + 1)

    def curvature(point: Array, step: Array) -> float:
        return 2 * function.value(point) - sum(map(function.value, (point + step, point - step)))

    for axis, step in zip(np.eye(count), np.diag(np.ceil(1e-5 / grains) * grains), strict=True):
        # The top may be a level stretch, as for the median of an even sample; go to its end.
        end = _edge_of_top(function, axis, rounding)[0] * axis
        wide, narrow = curvature(end, 10 * step), curvature(end, step)
        if np.isinf(narrow):
            return True
        # Rounding error curves the function everywhere alike; a kink stands out.
        others = np.abs([curvature(share * axis, step) for share in np.linspace(-0.9, 0.9, 16)])
        noise = max(rounding, np.quantile([0, *others[np.isfinite(others)]], 0.75))
        if narrow > max(0.05 * wide, 30 * noise):
            return True
    return False


def level_directions(function: Function, count: int) -> Array:
    """Return a ridge's directions as rows: those in which no gradient near the origin points."""
    gradients = _gradients(function, np.zeros(count), 0.5, 8 * count, np.random.default_rng(0))
    if not np.isfinite(gradients).all():
        return np.zeros((0, count))
    # A difference that straddles a kink is no gradient; such strays are the furthest off the ridge.
    strays = np.abs(gradients @ np.linalg.svd(gradients)[2][-1])
    gradients = gradients[np.argsort(strays)[:-count]]
    _, spread, directions = np.linalg.svd(gradients)
    candidates, top = directions[spread <= 1e-4 * spread[0]], function.value(np.zeros(count))
    level = [min(function.value(each), function.value(-each)) > top - 1e-2 for each in candidates]
    return candidates[np.array(level, bool)]


def rounding_wall(
    function: Function, terms: Callable[[Array], Array], point: Array, directions: Array
) -> Array | None:
    """Return the positions of the terms lost at a rounding wall that holds `point` back, if any.

    Where a probability rounds to 0 or 1, its log is infinite, and the function stops short of
    its true maximum. From the total alone, that looks like a maximum at the domain's edge.
    """
    for direction in directions.T:
        step = direction * (np.abs(point[direction != 0]).max() or 1.0)
        lengths = [reach(function, point, sign * step) for sign in (-1, 1)]
        width = max((each for each in lengths if np.isfinite(each)), default=0.0)
        for move in (-width * step, width * step) if width else ():
            line = function.within(Subspace(point, move[:, None]))
            if (ends := _wall_behind_drop(line)) is None:
                continue
            inner, outer = (point + end * move for end in ends)
            inside, beyond = terms(inner).ravel(), terms(outer).ravel()
            lost, nan = ~(beyond > inside - _CLIFF), np.isnan(beyond).any()
            steep = _has_staircase(line, ends[0])
            # A term that is the log of 1 less a few roundings, or of a few roundings.
            last = lost & (
                ((inside < 0) & (inside > -_GRAINS)) | (steep & (inside < np.log(_GRAINS)))
            )
            if len(inside) > 1 and last.any():
                return np.flatnonzero(last)
            # NaN is 0 log 0. An impossible value gives -inf as well, but not by a staircase.
            divides = _signals(terms, outer, divide="raise")
            unexplained = nan and len(inside) == 1 < len(point)
            if (
                (nan or steep)
                if divides
                else unexplained and not _signals(terms, outer, all="raise")
            ):
                return np.flatnonzero(lost & (len(inside) > 1))
    return None


def _wall_behind_drop(line: Function) -> tuple[float, float] | None:
    """If the function drops abruptly from its top, bracket where it then ends."""
    on, off = _edge_of_top(line, np.ones(1), 1e-3)
    if not (top := line.value(np.array([on]))) - line.value(np.array([off])) > 0.01:
        return None

    def ended(place: float) -> bool:
        return not line.value(np.array([place])) > top - _CLIFF

    if (outer := next(filter(ended, off + np.r_[0, 4.0 ** np.arange(-3, 6)]), None)) is None:
        return None
    for _ in range(60):
        middle = (on + outer) / 2
        on, outer = (on, middle) if ended(middle) else (middle, outer)
    return on, outer + 1e-6 * abs(outer)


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
