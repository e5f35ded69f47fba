"""Newton's method in a trust region, and the check that it ends at a maximum."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mlereg.derivatives import Array, Derivatives, Objective
from mlereg.linalg.roots import inverse_root
from mlereg.newton.optimum import Optimum, Stop
from mlereg.newton.quadratic import Quadratic

# Decrements, in squared standard errors.
_LOCAL = 0.1  # below this, judge a step by the gradient: the value may be all rounding
_SETTLED = 0.01  # below this, the height of the top is known
_ROUNDING = 1e-4  # below this, a decrement that has stopped falling is rounding
_FLAT = 1e-7  # below this, a curvature that keeps changing marks an asymptote
# Iterations between reviews of a climb; an ordinary one has converged by the first.
_REVIEW = 6
# Steps in a row with a changing curvature that show an asymptote, and without gain, a stall.
_UNSTEADY_STEPS, _IDLE_STEPS = 3, 8
# The share of a value that is rounding, and a radius in standard errors that is no step at all.
_NOISE, _NO_RADIUS = 1e-14, 1e-12
# A step's gain over the predicted one: enough to take it, to shrink the region, and to widen it.
_ENOUGH, _POOR, _GOOD = 0.01, 0.25, 0.7
# An old Hessian serves while the gain is this close to the predicted one, and each step divides
# the decrement by this.
_QUADRATIC, _SHARP_FALL = 0.1, 30


@dataclass(frozen=True)
class Settings:
    """How to search.

    Attributes
    ----------
    tolerance
        The Newton decrement at which to stop.
    trial_order
        The order of derivatives asked for at a trial point. Below 2, Hessians
        count as dear, and each one is reused for as long as it works well.
    longest
        The longest step, in standard errors.
    to_beat
        The height of a known maximum. A climb that settles no higher is given up.
    hopeless
        Asked now and then, while a climb is not converging, whether to give up at a point.
    strides
        Whether to lengthen steps where the function levels off as on an asymptote.
    curved
        Whether to correct poor steps for a curved valley, at the cost of more gradients.
    metric
        From a point to a positive definite matrix that shapes the trust region.
    report
        Called with the iteration, value and decrement.
    """

    maxiter: int = 200
    tolerance: float = 1e-14
    trial_order: int = 2
    longest: float = np.inf
    to_beat: float = -np.inf
    hopeless: Callable[[Array], bool] = lambda point: False
    strides: bool = False
    curved: bool = False
    metric: Callable[[Array], Array | None] | None = None
    report: Callable[[int, float, float], None] | None = None


def newton(
    objective: Objective, start: Array, settings: Settings, information: Array | None = None
) -> Optimum:
    """Maximise `objective` from `start`.

    A maximum needs a negative definite Hessian, a negligible Newton decrement,
    and a curvature that the last Newton step left unchanged. The third
    condition tells a peak from an asymptote, where the first two hold as well.

    `information` is the negative Hessian at a checked maximum of part of the
    data, scaled up to the whole. It stands in for the first Hessian.
    """
    with np.errstate(all="ignore"):
        steps = 0
        if information is not None and settings.trial_order < 2:
            here, most = objective(start, 1), settings.maxiter
            start, steps = _reuse_hessian(
                objective, start, here, information, settings.tolerance, most
            )
        return _iterate(objective, start, settings, information, steps)


def _iterate(
    objective: Objective, point: Array, settings: Settings, earlier: Array | None, iteration: int
) -> Optimum:
    here, step = objective(point, 2), np.zeros_like(point)
    if not here.finite:
        return Optimum(point, here, 0, Stop.NOT_FINITE, step)
    radius, units, last_decrement, unsteady, idle = settings.longest, None, np.inf, 0, 0
    while True:
        model = Quadratic(here, units, settings.metric and partial(settings.metric, point))
        decrement, units = model.decrement, model.units
        stopped = partial(Optimum, point, here, iteration, step=step, decrement=decrement)
        if settings.report:
            settings.report(iteration, here.value, decrement)
        if decrement < max(_ROUNDING, settings.tolerance) and earlier is not None:
            if model.agrees_with(earlier):
                stuck = decrement >= settings.tolerance and decrement > last_decrement / 4
                if stuck or decrement < settings.tolerance:
                    peak = Derivatives(here.value + decrement / 2, here.gradient, here.hessian)
                    point = point + model.newton_step
                    return Optimum(
                        point, peak, iteration, Stop.CRITICAL, step, model.axes, decrement
                    )
                unsteady = 0
            elif decrement < _FLAT:
                unsteady += 1
        if unsteady >= _UNSTEADY_STEPS:
            return stopped(Stop.FLAT)
        if iteration >= settings.maxiter:
            return stopped(Stop.ITERATIONS)
        if decrement < _SETTLED and here.value + decrement / 4 < settings.to_beat:
            return stopped(Stop.BEATEN)
        converging = decrement < min(_LOCAL, last_decrement / 4)
        if iteration % _REVIEW == _REVIEW - 1 and not converging and settings.hopeless(point):
            return stopped(Stop.HOPELESS)
        left = settings.maxiter - iteration - 1
        found = _search(objective, point, here, model, radius, settings, left)
        if found is None or idle >= _IDLE_STEPS:
            return stopped(Stop.STALLED)
        step, there, radius, steps = found
        # Only a whole Newton step tests whether the curvature is steady.
        whole = step is model.newton_step
        earlier = model.information if whole else None
        # On an asymptote, each Newton step divides the decrement by about e.
        if settings.strides and whole and last_decrement / 4 < decrement < last_decrement / 2:
            times, level = _stride(objective, point, step, there.value)
            if times > 1 and (further := objective(point + times * step, 2)).finite:
                if level:
                    return Optimum(point + times * step, further, iteration + 1, Stop.FLAT, step)
                step, there, earlier = times * step, further, None
        last_decrement = decrement
        idle = idle + 1 if there.value - here.value <= _NOISE * abs(here.value) else 0
        point, here, iteration = point + step, there, iteration + steps


def _stride(objective: Objective, point: Array, step: Array, value: float) -> tuple[int, bool]:
    """Return the best of some multiples of a step, and whether the function is level beyond it."""
    for times in (1, 2, 4, 8, 16):
        further = objective(point + 2 * times * step, 0).value
        if not further > value - _NOISE * abs(value):
            return times, False
        gain, value = further - value, further
    return times, gain < _FLAT


def _search(
    objective: Objective,
    point: Array,
    here: Derivatives,
    model: Quadratic,
    radius: float,
    settings: Settings,
    left: int,
) -> tuple[Array, Derivatives, float, int] | None:
    """Find a move that rises; return it, the objective there, the next radius and its steps."""
    local = model.decrement < _LOCAL
    if model.newton_step is None and np.isinf(radius):
        radius = model.natural_radius()
    elif model.newton_step is not None and model.decrement < _ROUNDING:
        radius = np.inf
    order = max(settings.trial_order, int(local))
    for _ in range(60):
        step = planned = model.step_within(radius)
        whole = step is model.newton_step
        there = objective(point + step, order)
        rise = there.value - here.value
        ratio = np.divide(rise, model.gain(step))
        if np.isfinite(rise) and whole and local and there.gradient is not None:
            remaining = np.sum((there.gradient @ np.asarray(model.axes)) ** 2)
            if rise > -_LOCAL and remaining < max(model.decrement / 2, _ROUNDING):
                ratio = 1.0
        if settings.curved and np.isfinite(rise) and ratio < _GOOD:
            step, there = _back_to_valley(objective, point, step, there, model)
            ratio = (there.value - here.value) / model.gain(planned)
            whole = whole and step is planned
        if np.isfinite(rise) and ratio > _ENOUGH:
            more = 0
            if there.hessian is None:
                if whole and settings.trial_order < 2 and abs(ratio - 1) < _QUADRATIC:
                    there = objective(point + step, 1) if there.gradient is None else there
                    end, more = _reuse_hessian(
                        objective, point + step, there, model.information, settings.tolerance, left
                    )
                    step += end - (point + step)
                there = objective(point + step, 2)
            if there.finite:
                if ratio < _POOR:
                    radius = model.length(step) / 2
                elif whole and abs(ratio - 1) < _QUADRATIC:
                    radius = settings.longest
                elif ratio > _GOOD and np.isfinite(radius):
                    radius = min(max(radius, 3 * model.length(step)), settings.longest)
                return step, there, radius, 1 + more
        radius, order = model.length(planned) / 3, 0
        if not radius > _NO_RADIUS:
            break
    return None


def _back_to_valley(
    objective: Objective, point: Array, step: Array, there: Derivatives, model: Quadratic
) -> tuple[Array, Derivatives]:
    """Return a straight step to the floor of a curved valley, so that steps can stay long."""
    expected, radius = model.gradient - model.information @ step, model.length(step) / 4
    for _ in range(4):
        gradient = objective(point + step, 1).gradient
        if not np.isfinite(gradient).all():
            break
        bent = step + model.correction(gradient - expected, radius)
        trial = objective(point + bent, 0)
        if not trial.value > there.value:
            break
        step, there = bent, trial
    return step, there


def _reuse_hessian(
    objective: Objective,
    point: Array,
    here: Derivatives,
    information: Array,
    tolerance: float,
    most: int,
) -> tuple[Array, int]:
    """Step with an old Hessian while each step cuts the decrement sharply; count the steps."""
    axes = inverse_root(information)
    best, last = point, np.inf
    slopes: list[Array] = []
    targets: list[Array] = []
    while axes is not None and here.finite:
        slope = here.gradient @ axes
        decrement = float(slope @ slope)
        if not decrement < last:
            break
        if decrement > last / _SHARP_FALL or len(slopes) == most:
            return point, len(slopes)
        # Anderson's acceleration: mix the earlier steps so as to cancel the old Hessian's error.
        slopes.append(slope)
        targets.append(point + axes @ slope)
        best, point = point, targets[-1]
        if len(slopes) > 1:
            mix = np.linalg.lstsq(np.transpose(slopes[:-1] - slope), -slope, rcond=None)[0]
            point = point + mix @ (targets[:-1] - point)
        # Stop as soon as the next decrement is expected to pass.
        expected, last = decrement * decrement / last if np.isfinite(last) else decrement, decrement
        if expected < tolerance / 2:
            return point, len(slopes)
        value, here = here.value, objective(point, 1)
        if here.value < value - _LOCAL:
            break
    return best, max(len(slopes) - 1, 0)
