"""Maximise a `Function` without constraints: try each strategy until one ends at a checked maximum."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize

from mlereg.derivatives import Array, Derivatives
from mlereg.optimize.certify import certify
from mlereg.optimize.function import Function
from mlereg.optimize.kinks import climb_kinks
from mlereg.optimize.methods import BFGS, BHHH, NELDER_MEAD, NEWTON, approach
from mlereg.optimize.newton import Settings, newton
from mlereg.optimize.numerical import Differences, first_steps, target_bend
from mlereg.optimize.optimum import Optimum, Stop
from mlereg.optimize.subspace import Subspace

# A numerical Hessian costs k^2 evaluations, so from this many parameters up BFGS goes first.
_MANY = 8


@dataclass(frozen=True)
class Tactics:
    """The user's choices. A `quick` search follows a known maximum, and gives up early."""

    method: str | None = None
    maxiter: int | None = None
    report: Callable[[int, float, float], None] | None = None
    quick: bool = False

    @property
    def settings(self) -> Settings:
        limit = (40 if self.quick else 400) if self.maxiter is None else self.maxiter
        return Settings(limit, tolerance=1e-9, trial_order=0, curved=True, report=self.report)


@dataclass(frozen=True)
class End:
    """Where one strategy ended, with steps that suit the function there."""

    point: Array
    steps: Array
    iterations: int
    method: str
    exhausted: bool = False


def maximum(function: Function, start: Array, tactics: Tactics) -> tuple[Optimum, str]:
    """Return a checked maximum and the method that found it, or else the highest point reached."""
    best, iterations, stop = start, 0, Stop.STALLED
    checker = Function(function.value)
    for end in (
        _ends(function, start, tactics) if len(start) else [End(start, np.eye(0), 0, NEWTON)]
    ):
        iterations += end.iterations
        if function.value(end.point) > function.value(best):
            best = end.point
        if end.exhausted and tactics.maxiter is not None:
            stop = Stop.ITERATIONS
            break
        if (found := certify(checker, end.point, end.steps)) is not None:
            return replace(found, iterations=iterations + found.iterations), end.method
        if end.method.endswith(NEWTON) and not end.exhausted and len(start) < 40:
            rough = climb_kinks(checker, end.point, 200)
            if rough.is_maximum:
                return replace(rough, iterations=iterations + rough.iterations), NELDER_MEAD
            if rough.value > function.value(end.point) + 1e-6:
                resumed = _newton(function, rough.point, first_steps(rough.point), tactics)
                if (found := certify(checker, resumed.point, resumed.steps)) is not None:
                    total = iterations + rough.iterations + resumed.iterations
                    return replace(found, iterations=total), f"{NELDER_MEAD}, finished by {NEWTON}"
                if function.value(resumed.point) > function.value(best):
                    best = resumed.point
    return Optimum(best, Derivatives(function.value(best)), iterations, stop, best - start), NEWTON


def _ends(function: Function, start: Array, tactics: Tactics) -> Iterator[End]:
    def finished(end: End) -> End:
        last = _newton(function, end.point, end.steps, tactics)
        method = f"{end.method}, finished by {NEWTON}"
        return replace(last, iterations=end.iterations + last.iterations, method=method)

    many = len(start) >= _MANY and function.hessian is None
    first = tactics.method or (BFGS if many else NEWTON)
    others = [NEWTON, *[BHHH] * bool(function.terms), BFGS] if not tactics.quick else []
    for method in dict.fromkeys([first, *others]):
        if method == NEWTON:
            end = _newton(function, start, first_steps(start), tactics)
        else:
            end = _approach(method, function, start, tactics)
            yield end
            end = finished(end)
        yield end
        # A long curved valley goes faster in coordinates that are renewed along the way.
        for _ in range(0 if tactics.quick else 3):
            if not end.exhausted:
                break
            yield (end := _along_valley(function, end, tactics))
    # A symmetry of the start, such as two equal components, can trap every method alike.
    generator = np.random.default_rng(0)
    for _ in range(0 if tactics.quick or many else 4):
        nearby = start * np.exp(0.3 * generator.normal(size=len(start)))
        if np.isfinite(function.value(nearby)):
            yield _newton(function, nearby, first_steps(nearby), tactics)


def _newton(function: Function, start: Array, steps: Array, tactics: Tactics) -> End:
    objective = Differences(function, steps)
    end = newton(objective, start, tactics.settings)
    steps = objective.steps if end.axes is None else end.axes * np.sqrt(target_bend(end.value))
    return End(end.point, steps, end.iterations, NEWTON, end.stop is Stop.ITERATIONS)


def _along_valley(function: Function, end: End, tactics: Tactics) -> End:
    space = Subspace(end.point, end.steps)
    local = _newton(function.within(space), space.zero, np.eye(len(end.point)), tactics)
    return replace(local, point=space.point(local.point), steps=end.steps @ local.steps)


def _approach(method: str, function: Function, start: Array, tactics: Tactics) -> End:
    objective, settings = Differences(function, first_steps(start)), tactics.settings
    if method == BFGS:
        return _quasi_newton(objective, start, settings)
    if method == NELDER_MEAD and tactics.maxiter is None:
        settings = replace(settings, maxiter=400 * len(start))
    axes = _standard_axes(objective, start)
    point, iterations = approach(method, objective, start, axes, settings, objective.outer_product)
    return End(point, objective.steps, iterations, method, iterations >= settings.maxiter)


def _standard_axes(objective: Differences, point: Array) -> Array:
    """Return the present steps, each stretched to a standard error given the others."""
    lines, least = objective.lines(point), target_bend(objective.value(point)) / 25
    return np.array([line.step / np.sqrt(np.nanmax([abs(line.bend), least])) for line in lines]).T


def _quasi_newton(objective: Differences, point: Array, settings: Settings) -> End:
    """Run scipy's BFGS, and start it afresh whenever the function has changed its scale."""
    end = End(point, objective.steps, 0, BFGS)
    for _ in range(30):
        end, settled = _bfgs_leg(objective, end, settings)
        if settled or end.exhausted:
            break
    return end


def _bfgs_leg(objective: Differences, start: End, settings: Settings) -> tuple[End, bool]:
    space = Subspace(start.point, _standard_axes(objective, start.point))
    first, counter = objective.value(start.point), itertools.count(start.iterations + 1)

    def watch(intermediate_result: Any) -> None:
        if settings.report:
            settings.report(next(counter), -intermediate_result.fun, np.nan)
        if -intermediate_result.fun - first > 0.75 * abs(first) + 100:
            raise StopIteration

    found = optimize.minimize(
        lambda x: -objective.value(space.point(x)),
        space.zero,
        jac=lambda x: -np.nan_to_num(objective.forward_gradient(space.point(x)) @ space.directions),
        method="BFGS",
        callback=watch,
        options={"gtol": 1e-4, "maxiter": settings.maxiter - start.iterations},
    )
    if not (-found.fun > first and np.isfinite(found.hess_inv).all()):
        return start, True
    variances, vectors = np.linalg.eigh(found.hess_inv)
    steps = space.directions @ vectors * np.sqrt(np.abs(variances) * target_bend(found.fun))
    iterations = start.iterations + found.nit
    end = End(space.point(found.x), steps, iterations, BFGS, iterations >= settings.maxiter)
    return end, bool(np.abs(found.jac).max() < 1e-2)
