"""Maximise a `Function` without constraints, by each strategy until one passes the check."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize

from mlereg.derivatives import Array, Derivatives
from mlereg.handwritten.search.certify import certify
from mlereg.handwritten.search.kinks import climb_kinks
from mlereg.handwritten.search.numerical import Differences, Function, first_steps, target_curvature
from mlereg.newton.ascent import Settings, newton
from mlereg.newton.methods import BFGS, BHHH, NELDER_MEAD, NEWTON, approach, describe_method
from mlereg.newton.optimum import Optimum, Stop
from mlereg.newton.subspace import Subspace

# A numerical Hessian costs k^2 evaluations, so from this many parameters up BFGS goes first.
_MANY = 8
_MOST_FOR_KINKS = 30
# A climb this long has crossed rough ground, and may have passed a higher maximum.
_HARD_CLIMB = 30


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
    """Where one strategy ended, with steps that suit the function there, or a confirmed kink."""

    point: Array
    steps: Array
    iterations: int
    method: str
    exhausted: bool = False
    kink: Optimum | None = None


def maximum(function: Function, start: Array, tactics: Tactics) -> tuple[Optimum, str]:
    """Return a checked maximum and the method that found it, or else the highest point reached."""
    best, iterations, stop = start, 0, Stop.STALLED
    ends = _ends(function, start, tactics) if len(start) else [End(start, np.eye(0), 0, NEWTON)]
    for end in ends:
        iterations += end.iterations
        best = max(best, end.point, key=function.value)
        if end.exhausted and tactics.maxiter is not None:
            stop = Stop.ITERATIONS
            break
        if found := end.kink or certify(function, end.point, end.steps):
            method, hard = end.method, end.iterations == iterations >= _HARD_CLIMB
            if hard and method == NEWTON and not tactics.quick:
                found, method = _second_opinion(function, start, found)
            return replace(found, iterations=iterations), method
    return Optimum(best, Derivatives(function.value(best)), iterations, stop, best - start), NEWTON


def _second_opinion(function: Function, start: Array, found: Optimum) -> tuple[Optimum, str]:
    """Return the maximum that BFGS reaches from the same start, if that is higher than Newton's."""
    tactics = Tactics(maxiter=100)
    end = _finished(function, _approach(BFGS, function, start, tactics), tactics)
    higher = function.value(end.point) > found.value + 1e-6
    other = certify(function, end.point, end.steps) if higher else None
    return (found, NEWTON) if other is None else (other, end.method)


def _ends(function: Function, start: Array, tactics: Tactics) -> Iterator[End]:
    """Yield each strategy's end, the cheapest and likeliest first."""
    many = len(start) >= _MANY and function.hessian is None
    first = tactics.method or (BFGS if many else NEWTON)
    others = [] if tactics.quick else [NEWTON, *[BHHH] * bool(function.terms), BFGS]
    stalled = []
    for method in dict.fromkeys([first, *others]):
        if method == NEWTON:
            end = _newton(function, start, first_steps(start), tactics)
        else:
            yield (end := _approach(method, function, start, tactics))
            end = _finished(function, end, tactics)
        yield end
        # A long curved valley goes faster in coordinates that are renewed as it goes.
        for _ in range(0 if tactics.quick else 3):
            if end.exhausted:
                yield (end := _along_valley(function, end, tactics))
        stalled += [] if end.exhausted else [end.point]
    stalled.sort(key=function.value, reverse=True)
    for point in stalled[:2] if len(start) <= _MOST_FOR_KINKS else ():
        rough = climb_kinks(function, point)
        end = End(rough.point, first_steps(rough.point), rough.iterations, NELDER_MEAD)
        yield replace(end, kink=rough) if rough.is_maximum else end
        if rough.value > function.value(point) + 1e-6:
            yield _finished(function, end, tactics)
    # A symmetry of the start, such as two equal components, can trap every method alike.
    generator = np.random.default_rng(0)
    for _ in range(0 if tactics.quick or many else 6):
        nearby = start * np.exp(0.3 * generator.normal(size=len(start)))
        if np.isfinite(function.value(nearby)):
            yield _newton(function, nearby, first_steps(nearby), tactics)
    # A start on a plateau gives no lead. Seek better ground over orders of magnitude.
    for _ in range(0 if tactics.quick or many else 4):
        draws = start * np.exp(2 * generator.normal(size=(100, len(start))))
        if function.value(best := max(draws, key=function.value)) > function.value(start):
            yield _finished(function, _approach(BFGS, function, best, tactics), tactics)


def _finished(function: Function, end: End, tactics: Tactics) -> End:
    finish = _newton(function, end.point, end.steps, tactics)
    return replace(finish, method=describe_method(end.method))


def _newton(function: Function, start: Array, steps: Array, tactics: Tactics) -> End:
    objective = Differences(function, steps)
    end = newton(objective, start, tactics.settings)
    steps = objective.steps if end.axes is None else end.axes * np.sqrt(target_curvature(end.value))
    return End(end.point, steps, end.iterations, NEWTON, end.stop is Stop.ITERATIONS)


def _along_valley(function: Function, end: End, tactics: Tactics) -> End:
    space = Subspace(end.point, end.steps)
    local = _newton(function.within(space), space.zero, np.eye(len(end.point)), tactics)
    return replace(local, point=space.point(local.point), steps=end.steps @ local.steps)


def _approach(method: str, function: Function, start: Array, tactics: Tactics) -> End:
    objective, settings = Differences(function, first_steps(start)), tactics.settings
    if method == BFGS:
        # scipy's BFGS starts afresh whenever the function has changed its scale.
        end = End(start, objective.steps, 0, BFGS)
        for _ in range(30):
            end, settled = _bfgs_leg(objective, end, settings)
            if settled or end.exhausted:
                break
        return end
    if method == NELDER_MEAD and tactics.maxiter is None:
        settings = replace(settings, maxiter=400 * len(start))
    if method != tactics.method:
        # As a fallback, BHHH only has to find another basin; Newton's method is faster within it.
        settings = replace(settings, maxiter=min(settings.maxiter, 40))
    axes = _standard_axes(objective, start)
    point, iterations = approach(method, objective, start, axes, settings, objective.outer_product)
    return End(point, objective.steps, iterations, method, iterations >= tactics.settings.maxiter)


def _standard_axes(objective: Differences, point: Array) -> Array:
    """Return the present steps, each stretched to a standard error given the others."""
    lines, least = objective.lines(point), target_curvature(objective.value(point)) / 25
    axes = [line.step / np.sqrt(np.nanmax([abs(line.curvature), least])) for line in lines]
    return np.array(axes).T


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
    steps = space.directions @ vectors * np.sqrt(np.abs(variances) * target_curvature(found.fun))
    iterations = start.iterations + found.nit
    end = End(space.point(found.x), steps, iterations, BFGS, iterations >= settings.maxiter)
    return end, bool(np.abs(found.jac).max() < 1e-2)
