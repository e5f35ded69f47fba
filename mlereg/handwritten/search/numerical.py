"""A function to maximise, and its differences, whose steps adapt so that units do not matter."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.newton.subspace import Subspace


@dataclass(frozen=True)
class Function:
    """A total, which is -inf outside its domain; and optionally its terms and derivatives."""

    value: Callable[[Array], float]
    terms: Callable[[Array], Array] | None = None
    gradient: Callable[[Array], Array] | None = None
    hessian: Callable[[Array], Array] | None = None

    def within(self, space: Subspace) -> Function:
        """Return the function of a subspace's coordinates."""
        at, along = space.point, space.directions
        terms, gradient, hessian = self.terms, self.gradient, self.hessian
        return Function(
            lambda x: self.value(at(x)),
            terms and (lambda x: terms(at(x))),
            gradient and (lambda x: gradient(at(x)) @ along),
            hessian and (lambda x: along.T @ hessian(at(x)) @ along),
        )


class Line(NamedTuple):
    """How much the function rises one `step` ahead of a point, and one behind."""

    step: Array
    ahead: float
    behind: float

    @classmethod
    def through(cls, function: Function, point: Array, value: float, step: Array) -> Line:
        step = (point + step) - point  # exactly representable
        return cls(step, function.value(point + step) - value, function.value(point - step) - value)

    @property
    def slope(self) -> float:
        return (self.ahead - self.behind) / 2

    @property
    def curvature(self) -> float:
        return self.ahead + self.behind


def target_curvature(value: float) -> float:
    """Return the second difference to aim for: far above rounding, far below the value."""
    return 1e-7 * (abs(value) + 10)


def magnitudes(point: Array) -> Array:
    """Return each coordinate's size, or 1 for a zero, which has none."""
    return np.where(point == 0, 1.0, np.abs(point))


def first_steps(point: Array) -> Array:
    return np.diag(np.where(point == 0, 1e-4, 3e-4 * np.abs(point)))


def fit_line(function: Function, point: Array, value: float, step: Array, growths: int = 4) -> Line:
    """Rescale `step` until its second difference is near the target, staying inside the domain."""
    target, shrunk = target_curvature(value), False
    for _ in range(60):
        line = Line.through(function, point, value, step)
        size = max(np.sqrt(abs(line.curvature) / target), abs(line.slope) / (1e4 * target))
        if not np.isfinite(line.curvature):
            step, shrunk = step / 10, True
        elif size > 5:
            step, shrunk = step / min(size, 1e2), True
        elif size < 0.2 and growths and not shrunk:
            step, growths = step / max(size, 1e-3), growths - 1
        else:
            break
    return line


def second_differences(function: Function, point: Array, value: float, lines: list[Line]) -> Array:
    """Return second differences along each pair of the lines' steps."""
    matrix = np.diag([line.curvature for line in lines])
    for i, line in enumerate(lines):
        for j, other in enumerate(lines[:i]):
            joint = Line.through(function, point, value, line.step + other.step)
            matrix[i, j] = matrix[j, i] = (joint.curvature - line.curvature - other.curvature) / 2
    return matrix


def invert_steps(steps: Array) -> Array:
    """Invert a matrix whose rows differ wildly in size; NaN if it is singular."""
    sizes = np.abs(steps).max(axis=1, initial=0.0)
    try:
        return np.linalg.inv(steps / sizes[:, None]) / sizes
    except np.linalg.LinAlgError:
        return np.full_like(steps, np.nan)


def term_slopes(function: Function, point: Array, steps: Array) -> Array:
    """Return each term's central difference along each column of `steps`, as (steps, terms)."""
    terms = function.terms
    assert terms is not None
    return np.array([(terms(point + step) - terms(point - step)) / 2 for step in steps.T])


class Differences:
    """An objective made from a `Function`. It remembers its steps from one point to the next."""

    def __init__(self, function: Function, steps: Array) -> None:
        self.function, self.steps = function, steps
        self._point, self._value, self._growths = np.full(len(steps), np.nan), np.nan, 4
        self._lines: list[Line] | None = None

    def value(self, point: Array) -> float:
        if not np.array_equal(point, self._point):
            self._point, self._value, self._lines = point.copy(), self.function.value(point), None
        return self._value

    def lines(self, point: Array) -> list[Line]:
        value = self.value(point)
        if self._lines is None:
            fit = partial(fit_line, self.function, point, value, growths=self._growths)
            self._lines = [fit(step) for step in self.steps.T]
            steps, self._growths = np.array([line.step for line in self._lines]).T, 1
            self._inverse = invert_steps(steps)
            self.steps = steps if np.isfinite(self._inverse).all() else first_steps(point)
        return self._lines

    def gradient(self, point: Array) -> Array:
        if self.function.gradient:
            return self.function.gradient(point)
        return np.array([line.slope for line in self.lines(point)]) @ self._inverse

    def forward_gradient(self, point: Array) -> Array:
        """Return the gradient at half the cost, from one-sided steps much shorter than the last."""
        if self.function.gradient:
            return self.function.gradient(point)
        value, steps = self.value(point), (point[:, None] + self.steps / 3000) - point[:, None]
        rises = np.array([self.function.value(point + step) - value for step in steps.T])
        gradient = rises @ invert_steps(steps)
        return gradient if np.isfinite(gradient).all() else self.gradient(point)

    def hessian(self, point: Array) -> Array:
        function = self.function
        if function.hessian:
            return function.hessian(point)
        lines = self.lines(point)
        if gradient := function.gradient:
            changes = [gradient(point + each.step) - gradient(point - each.step) for each in lines]
            hessian = np.array(changes).T / 2 @ self._inverse
        else:
            along = second_differences(function, point, self._value, lines)
            hessian = self._inverse.T @ along @ self._inverse
        return (hessian + hessian.T) / 2

    def __call__(self, point: Array, order: int) -> Derivatives:
        value = self.value(point)
        if order == 0:
            return Derivatives(value)
        if not np.isfinite(value):
            shapes = [(len(point),) * degree for degree in range(order + 1)]
            return Derivatives(*(np.full(shape, np.nan) for shape in shapes))
        gradient = self.gradient(point)
        if order == 1:
            return Derivatives(value, gradient)
        hessian = self.hessian(point)
        self._align(hessian, value)
        return Derivatives(value, gradient, hessian)

    def term_gradients(self, point: Array) -> Array:
        """Return each term's gradient, as (terms, parameters)."""
        self.lines(point)
        steps = self.steps / 30
        return term_slopes(self.function, point, steps).T @ invert_steps(steps)

    def outer_product(self, point: Array) -> Derivatives:
        """Return the objective with the terms' scores in place of the Hessian, as BHHH has it."""
        self.lines(point)
        scores = self._inverse.T @ term_slopes(self.function, point, self.steps)
        return Derivatives(self._value, scores.sum(axis=1), -scores @ scores.T)

    def _align(self, hessian: Array, value: float) -> None:
        """Turn the steps along the Hessian's axes, where correlation costs no digits."""
        units = np.sqrt(np.abs(hessian.diagonal()))
        if not (np.isfinite(hessian).all() and units.all()):
            self.steps = np.diag(np.abs(self.steps).max(axis=1))
            return
        curvatures, vectors = np.linalg.eigh(-hessian / units / units[:, None])
        lengths = np.sqrt(target_curvature(value) / np.maximum(np.abs(curvatures), 1e-4))
        self.steps = vectors * lengths / units[:, None]
