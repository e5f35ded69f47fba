"""Bounds and linear constraints, by an active set.

The search runs on one face of the feasible region at a time. It moves onto a
constraint when a step that crosses it finds a higher value there, and off it
when the function rises inwards.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize

from mlereg.derivatives import Array, Derivatives
from mlereg.handwritten.search.kinks import reach
from mlereg.handwritten.search.numerical import Function, magnitudes
from mlereg.handwritten.search.strategies import Tactics, maximum
from mlereg.newton.optimum import Optimum, Stop
from mlereg.newton.subspace import Subspace

# A point, and the inequality that it has reached or left.
_Move = tuple[Array, int]


@dataclass(frozen=True)
class Region:
    """The points within bounds with ``rows @ x <= limits`` and ``equal_rows @ x == equal_to``."""

    lower: Array
    upper: Array
    rows: Array
    limits: Array
    equal_rows: Array
    equal_to: Array

    def inequalities(self) -> tuple[Array, Array]:
        """Return the finite bounds and the other inequalities, as one system."""
        identity = np.eye(len(self.lower))
        rows = np.vstack([-identity, identity, self.rows])
        limits = np.concatenate([-self.lower, self.upper, self.limits])
        return rows[np.isfinite(limits)], limits[np.isfinite(limits)]

    def face(self, active: list[int], near: Array) -> Subspace:
        """Return the points that meet the equalities and the `active` inequalities exactly."""
        rows, limits = self.inequalities()
        values = np.append(self.equal_to, limits[active])
        rows = np.vstack([self.equal_rows, rows[active]])
        if not len(rows):
            return Subspace(near, np.eye(len(near)))
        space = Subspace.solving(rows, values, near, np.ones(len(near)))
        for row, value in zip(rows, values, strict=True):
            if np.count_nonzero(row) == 1:  # put a bound exactly, not to within rounding
                space.origin[row != 0], space.directions[row != 0] = value / row.sum(), 0.0
        return space

    def movable(self) -> Array:
        """Flag the parameters that the equalities leave free to move."""
        return np.asarray(self.face([], np.zeros(len(self.lower))).directions.any(axis=1))

    def slack(self, point: Array) -> Array:
        """Return each inequality's room to spare. Mere rounding counts as none."""
        rows, limits = self.inequalities()
        slack = limits - rows @ point
        rounding = 1e-14 * (np.abs(rows) @ np.abs(point)) * (np.count_nonzero(rows, axis=1) > 1)
        return np.where(np.abs(slack) <= rounding, 0.0, slack)

    def active(self, point: Array) -> list[int]:
        return np.flatnonzero(self.slack(point) == 0).tolist()

    def confine(self, value: Callable[[Array], float]) -> Function:
        """Return a function that is -inf outside the region."""
        return Function(lambda x: value(x) if (self.slack(x) >= 0).all() else -np.inf)

    def enter(self, start: Array) -> Array | None:
        """Return a feasible point near `start`, or None if there is none."""
        point = self.face([], start).origin
        gaps = np.abs(self.equal_rows @ point - self.equal_to)
        if (gaps > 1e-9 * (np.abs(self.equal_rows) @ np.abs(point) + np.abs(self.equal_to))).any():
            return None
        if (self.slack(point) >= 0).all():
            return point
        # Minimise the relative distance, keeping a little inside where the region allows.
        (rows, limits), sizes = self.inequalities(), magnitudes(start)
        for margin in (1e-2, 1e-5, 0.0):
            found = optimize.linprog(
                np.ones(2 * len(start)),
                A_ub=np.hstack([rows * sizes, -rows * sizes]),
                b_ub=limits - rows @ start - margin * (np.abs(rows) @ sizes),
                A_eq=np.hstack([self.equal_rows * sizes, -self.equal_rows * sizes]),
                b_eq=self.equal_to - self.equal_rows @ start,
            )
            if found.success:
                up, down = np.split(found.x, 2)
                return np.clip(start + sizes * (up - down), self.lower, self.upper)
        return None


@dataclass(frozen=True)
class Constrained:
    """A search's end, the method behind it, and the inequalities that hold it back."""

    optimum: Optimum
    method: str
    binding: Array


class _Blocked(Exception):  # noqa: N818
    """A step crossed a constraint, on which the function is higher than anywhere so far."""

    def __init__(self, point: Array, constraint: int) -> None:
        self.point, self.constraint = point, constraint


class _Search:
    """One search. With `interior`, a step that crosses a constraint is only shortened."""

    def __init__(self, function: Function, region: Region, interior: bool = False) -> None:
        self.function, self.region, self.interior = function, region, interior
        self.rows, self.limits = region.inequalities()
        self.iterations = 0

    def value(self, point: Array) -> float:
        """Return the function; where it is undefined on a bound, as 0 log 0 is, its limit there."""
        value, lower, upper = self.function.value(point), self.region.lower, self.region.upper
        inward = (point == lower).astype(float) - (point == upper)
        if np.isfinite(value) or not inward.any():
            return value
        hair = inward * np.maximum(np.spacing(np.abs(point)), 1e-150)
        near, further = self.function.value(point + hair), self.function.value(point + 1000 * hair)
        return near if abs(near - further) < 1e-7 else -np.inf

    def on_face(self, point: Array, active: list[int], tactics: Tactics) -> tuple[Optimum, str]:
        face = self.region.face(active, point)
        free = np.setdiff1d(np.arange(len(self.rows)), active)
        # Coordinates are the free parameters themselves, whose sizes guide the first steps.
        own = [
            int(np.flatnonzero((face.directions == column).all(axis=1))[0])
            for column in np.eye(len(face.zero))
        ]
        start = face.origin[own]
        space = Subspace(face.origin - face.directions @ start, face.directions)
        best: list[Any] = [face.origin, self.value(face.origin)]

        def guarded(trial: Array) -> float:
            room = self.region.slack(trial)[free]
            if (room >= 0).all():
                if (value := self.value(trial)) > best[1]:
                    best[:] = trial, value
                return value
            before = self.region.slack(best[0])[free]
            shares = np.where(room < 0, before / (before - room), np.inf)
            if np.isfinite(shares.min()) and not self.interior:
                hit = int(free[shares.argmin()])
                crossing = best[0] + shares.min() * (trial - best[0])
                edge = self.region.face([*active, hit], crossing).origin
                if (self.region.slack(edge) >= 0).all() and self.value(edge) > best[1]:
                    raise _Blocked(edge, hit)
            return -np.inf

        function = replace(self.function, value=guarded) if len(self.rows) else self.function
        whole = len(start) == len(point)
        found, method = maximum(function if whole else function.within(space), start, tactics)
        self.iterations += found.iterations
        return space.lift(found), method

    def inward(self, point: Array, value: float, active: list[int]) -> _Move | None:
        """Return a higher point just off one active constraint, if there is one."""
        for constraint in active:
            direction, best = self._inward(point, active, constraint), None
            highest = value + 1e-12 * (abs(value) + 1)
            for length in 10.0 ** np.arange(-24 if (point == 0).any() else -14, 13):
                trial = point + length * direction
                if (self.region.slack(trial) < 0).any() or (there := self.value(trial)) < value - 1:
                    break
                if there > highest:
                    best, highest = trial, there
                elif best is not None:
                    break
            if best is not None:
                return best, constraint
        return None

    def level_inwards(self, found: Optimum, active: list[int]) -> Array | None:
        """Return a point off an active constraint that is as high, so that the top is a ridge."""
        for constraint in active:
            direction = self._inward(found.point, active, constraint)
            inside = self.region.confine(self.value)
            length = reach(inside, found.point, direction) if direction.any() else 0.0
            step = direction * (1.0 if np.isinf(length) else length / 2)
            # A fall in proportion to the step is a real slope, which no other parameter can undo.
            if not step.any() or found.value - inside.value(found.point + step / 1000) > 1e-5:
                continue
            point = found.point + step
            if found.axes is not None and found.axes.size:
                along = inside.within(Subspace(point, found.axes))
                top = maximum(along, np.zeros(found.axes.shape[1]), Tactics(quick=True))[0]
                point = point + found.axes @ top.point
            if inside.value(point) > found.value - 1e-9:
                return point
        return None

    def _inward(self, point: Array, active: list[int], constraint: int) -> Array:
        """Return a direction off one constraint that keeps the others, sized like the point."""
        others = self.region.face([each for each in active if each != constraint], point).directions
        sizes = magnitudes(point)
        others = others / np.abs(others / sizes[:, None]).max(axis=0)
        direction = -others @ (self.rows[constraint] @ others)
        return direction / (np.abs(direction / sizes).max() or 1.0)

    def climb(self, point: Array, tactics: Tactics) -> Constrained:
        active, method = self.region.active(point), ""
        for _ in range(20 + 10 * len(self.rows)):
            try:
                found, used = self.on_face(point, active, tactics)
            except _Blocked as blocked:
                point, active = blocked.point, [*active, blocked.constraint]
                self.iterations += 1
                continue
            point, method = found.point, used if found.iterations or not method else method
            if (release := self.inward(point, found.value, active)) is not None:
                point, active = release[0], [each for each in active if each != release[1]]
            elif not found.is_maximum and (nearby := self.onto_nearby(point, found.value, active)):
                point, active = nearby[0], [*active, nearby[1]]
            elif found.is_maximum and (level := self.level_inwards(found, active)) is not None:
                ridge = replace(found, point=level, stop=Stop.STALLED)
                return Constrained(ridge, method, self.rows[:0])
            else:
                stop = Stop.BOUND if active and found.stop is Stop.CRITICAL else found.stop
                return Constrained(replace(found, stop=stop), method, self.rows[active])
        stalled = Optimum(point, Derivatives(self.value(point)), 0, Stop.STALLED, point * 0)
        return Constrained(stalled, method, self.rows[active])

    def edges(self, point: Array, active: list[int]) -> Iterator[_Move]:
        """Yield the point moved onto each other inequality, where that is feasible."""
        for constraint in np.setdiff1d(np.arange(len(self.rows)), active).tolist():
            for held in ([*active, constraint], [constraint]):
                edge = self.region.face(held, point).origin
                slack = self.region.slack(edge)
                if (slack >= 0).all() and slack[constraint] == 0:
                    yield edge, constraint
                    break

    def onto_nearby(self, point: Array, value: float, active: list[int]) -> _Move | None:
        """Find a constraint that a failed search was creeping towards."""
        level, edges = value - 1e-11 * (abs(value) + 1), self.edges(point, active)
        return next((edge for edge in edges if self.value(edge[0]) >= level), None)


def constrained_maximum(
    function: Function, start: Array, region: Region, tactics: Tactics
) -> Constrained:
    """Maximise from a feasible start, and compare the maximum with the region's ends."""
    search = _Search(function, region)
    best = search.climb(start, tactics)
    if best.optimum.stop is Stop.STALLED and len(search.rows) and not tactics.quick:
        # An early leap onto a bound can end in a trap, such as a mixture's weight of zero.
        retry = _Search(function, region, interior=True).climb(start, tactics)
        best = retry if retry.optimum.stop is Stop.CRITICAL else best
    for _ in range(0 if tactics.quick else len(search.rows)):
        if not best.optimum.is_maximum:
            break
        top, point = best.optimum.value + 1e-9, best.optimum.point
        higher, quietly = None, replace(tactics, quick=True, report=None)
        for edge, constraint in search.edges(point, region.active(point)):
            value = search.value(edge)
            if top - 50 < value <= top and 1 < len(point) <= 6:
                # The other parameters may make up the difference.
                try:
                    edge = search.on_face(edge, [constraint], quietly)[0].point
                except _Blocked as blocked:
                    edge = blocked.point
                value = search.value(edge)
            if value > top:
                higher, top = edge, value
        if higher is None:
            break
        best = search.climb(higher, tactics)
    return replace(best, optimum=replace(best.optimum, iterations=search.iterations))


def value_at(function: Function, point: Array, region: Region) -> float:
    """Return the function at a feasible point, or its limit if the point is on a bound."""
    return _Search(function, region).value(point)
