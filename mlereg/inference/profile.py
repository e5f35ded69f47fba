"""The profile likelihood of one coefficient, and the interval that it gives."""

import numpy as np

from mlereg.derivatives import Array
from mlereg.errors import FitError
from mlereg.inference.estimate import BOUNDARY, SAME_LLF, Estimate, Problem

# An interval's end is found when the signed root, which is in standard errors, is this close.
_CLOSE = 1e-7
# In standard errors: an end further off is infinite, and a narrower bracket is a point.
_FAR, _NARROW = 1e8, 1e-9
# A profile whose root is below this has not left the limit that its estimate stands in for.
_AT_LIMIT = 1e-2


class Profile:
    """Maxima with one coefficient held at chosen values, each started from the nearest one."""

    def __init__(self, problem: Problem, estimate: Estimate, position: int, name: str) -> None:
        self.problem, self.estimate, self.position, self.name = problem, estimate, position, name
        self.centre = float(estimate.params[position])
        self.solved = {self.centre: estimate.params}
        self.at_boundary = estimate.status[position] == BOUNDARY
        own = estimate.axes[position]
        self.regular = not estimate.irregular[position] and bool(own.any())
        self.unit = float(np.sqrt(own @ own)) if self.regular else 0.05 * (abs(self.centre) or 0.1)
        # How the others follow this coefficient, to first order.
        self.trend: Array = estimate.axes @ own / self.unit**2 * self.regular

    def llf(self, value: float) -> float:
        """Return the highest log-likelihood at `value`; NaN where none is found."""
        nearest = min(self.solved, key=lambda known: abs(known - value))
        fixed = self.estimate.fixed | {self.position: value}
        for follow in (self.trend * (value - nearest), 0.0):
            start = self.solved[nearest] + follow
            start[self.position] = value
            if (found := self.problem.refit(start, fixed)) is not None:
                break
        else:
            return np.nan
        if found.llf > self.estimate.llf + SAME_LLF:
            raise FitError(
                f"Profiling {self.name} found a log-likelihood of {found.llf:.6g}, above the "
                f"fit's {self.estimate.llf:.6g}, so that was a local maximum. "
                "Fit again, starting from this error's .params.",
                found.params,
            )
        self.solved[value] = found.params
        return found.llf

    def distance(self, value: float) -> float:
        """Return the root of the likelihood-ratio statistic."""
        return float(np.sqrt(2 * np.maximum(self.estimate.llf - self.llf(value), 0.0)))

    def grid(self, target: float, count: int) -> Array:
        """Return `count` values on each side of the estimate, out to a distance of `target`."""
        ends = [self.end(sign, target) for sign in (-1, 1)]
        low, high = np.where(np.isfinite(ends), ends, self.centre + np.array([-5, 5]) * self.unit)
        return np.union1d(*(np.linspace(self.centre, end, count + 1) for end in (low, high)))

    def end(self, sign: int, target: float) -> float:
        """Return where the distance reaches `target`, below the estimate or (`sign` 1) above.

        Where it never does, that is the end of the coefficient's range; where the
        profile breaks off first, it is NaN.
        """
        limit = self.problem.bounds(self.position)[sign > 0]
        room = abs(limit - self.centre)
        inner, outer, outer_found = 0.0, np.inf, False
        last, last_distance, trial = 0.0, 0.0, min(target * self.unit, room)
        for _ in range(100):
            if inner >= room or inner > _FAR * self.unit:
                return limit
            distance = self.distance(self.centre + sign * trial)
            if abs(distance - target) < _CLOSE:
                return self.centre + sign * trial
            if distance < target:
                level = inner > 10 * self.unit and abs(distance - last_distance) < _CLOSE < distance
                beyond = self.at_boundary and sign * self.centre > 0 and distance < _AT_LIMIT
                if np.isinf(outer) and (level or beyond):
                    return limit
                inner = trial
            else:
                outer, outer_found = trial, distance > target
            if outer - inner < _NARROW * inner or outer < _NARROW * self.unit:
                at_limit = outer >= room * (1 - 1e-8)
                return self.centre + sign * inner if outer_found else limit if at_limit else np.nan
            # The distance is close to linear, so the secant converges in two or three steps.
            slope = (distance - last_distance) / (trial - last) if trial != last else np.nan
            guess = trial + (target - distance) / slope if slope > 0 else np.inf
            if not np.isnan(distance):
                last, last_distance = trial, distance
            if np.isinf(outer):
                trial = min(guess, 3 * inner, room)
            else:
                trial = guess if inner < guess < outer else (inner + outer) / 2
        return np.nan
