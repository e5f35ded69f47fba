"""The likelihood with its fixed effects maximised out, as a function of the other coefficients."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.likelihood.absorbed import Absorbed
from mlereg.likelihood.block import Block, add_each
from mlereg.likelihood.objective import Layout, Likelihood, sum_gradient
from mlereg.linalg.bordered import Bordered, Elimination, Inverse, dense

# The effects' Newton decrement, per row, at which they have converged. Their last step is added.
_TOLERANCE = 1e-17
# Below this decrement the value may be all rounding, and one that stops falling is.
_ROUNDING = 1e-5
# A climb's trial point may keep this share of its move's squared length in the effects.
_LOOSE = 1e-3
# An effect first moves by at most this many of its predictor's units.
_RADIUS = 2.0
# An effect that is infinite takes about 40 steps to come within the tolerance.
_MOST_STEPS = 100


@dataclass(frozen=True)
class Solution:
    """The best effects at a `point`.

    Attributes
    ----------
    response
        (effects, coefficients): how they follow the point.
    inverse
        Their covariance, were the point known. A start has none, and no derivatives.
    exact
        Whether they met the full tolerance.
    """

    point: Array
    effects: Array
    response: Array
    inverse: Inverse | None = None
    derivatives: Derivatives | None = None
    exact: bool = False

    def distance(self, point: Array) -> float:
        """Return a rough squared distance in standard errors."""
        if self.derivatives is None:
            return np.inf
        return float((point - self.point) ** 2 @ np.abs(self.derivatives.hessian.diagonal()))

    def moved_to(self, point: Array) -> Solution:
        return replace(
            self, point=point, effects=self.effects + self.response @ (point - self.point)
        )


def respond(eliminated: Elimination, inverse: Inverse) -> tuple[Array, Array]:
    """Return how the effects follow the coefficients, and the information that those keep."""
    split, schur = len(inverse.root), eliminated.schur
    further = -inverse.root @ (inverse.root.T @ schur[:split, split:])
    leading = -dense(eliminated.reach[:, split:]) - inverse.reach @ further
    return np.ascontiguousarray(np.vstack([leading, further])), schur[split:, split:] + schur[
        split:, :split
    ] @ further


@dataclass(frozen=True)
class Profiled(Likelihood):
    """An objective whose effects follow each point, by Newton's method from the nearest known ones.

    Attributes
    ----------
    known
        Solutions to start from. It changes with each call, which only saves time.
    starts
        Points that suit the first of those.
    pull
        A slope that is added to each effect's, to correct its bias.
    """

    absorbed: Absorbed = field(default_factory=Absorbed)
    known: list[Solution] = field(default_factory=list)
    starts: tuple[Array, ...] = ()
    pull: Array | None = None

    def __call__(self, point: Array, order: int) -> Derivatives:
        found = self._solve(point, _LOOSE * (order > 1))
        if found is None or found.derivatives is None:
            return Derivatives(np.nan, np.nan * point, np.nan * np.outer(point, point))
        return Derivatives(*map(np.copy, found.derivatives.parts))

    def solution(self, point: Array) -> Solution:
        """Return the effects at a point; where they have no maximum, the nearest that did."""
        nearest = self._nearest(point)
        if nearest.exact and nearest.distance(point) < _ROUNDING**2 * self.size:
            return nearest.moved_to(point)
        return self._solve(point, 0.0) or nearest.moved_to(point)

    def at(self, point: Array) -> Likelihood:
        return self.holding(self.solution(point).effects)

    def holding(self, effects: Array) -> Likelihood:
        rows = self.rows.map(partial(self.absorbed.applied, effects))
        return Likelihood(rows, self.layout, self.count, self.size)

    def metric(self, point: Array) -> Array | None:
        return None

    def _nearest(self, point: Array) -> Solution:
        return min(reversed(self.known), key=lambda each: each.distance(point))

    def _solve(self, point: Array, slack: float) -> Solution | None:
        anchor, absorbed = self._nearest(point), self.absorbed
        move = anchor.distance(point)
        tight, loose = _TOLERANCE * self.size, slack * move if np.isfinite(move) else 0.0
        effects, pull = anchor.moved_to(point).effects, 0.0 if self.pull is None else self.pull
        base, height, last, stepper = anchor.effects, -np.inf, np.inf, None
        for _ in range(_MOST_STEPS):
            sums = partial(_sums, self.layout, absorbed, point, effects)
            value, gradient, slopes, information = self.total(sums, add_each)
            value, slopes = value + np.sum(pull * effects), slopes + pull
            finite = np.isfinite([value, slopes.sum(), information.corner.sum()]).all()
            if not finite or (value < height and last > _ROUNDING):
                if np.allclose(effects, base, 1e-9, 0):
                    return None
                effects = (effects + base) / 2 if np.isfinite(height) else base
                continue
            eliminated = Elimination.of(information, absorbed.free[: absorbed.split])
            inverse, log_det = eliminated.over(absorbed.free[absorbed.split :])
            own, shared = inverse.steps(slopes)
            decrement = slopes @ (own + shared)
            exact = decrement < tight or last / 1.5 < decrement < _ROUNDING
            if np.isfinite(log_det) and (exact or decrement < loose):
                response, kept = respond(eliminated, inverse)
                profile = Derivatives(value + decrement / 2, gradient + slopes @ response, -kept)
                found = Solution(point, effects + own + shared, response, inverse, profile, exact)
                self.known[:] = anchor, found
                return found
            stepper = stepper or _Stepper(absorbed, self._units(point, effects))
            base, height, last = effects, value, decrement
            effects = effects + stepper.limited(own, shared, eliminated.upward)
        return None

    def _units(self, point: Array, effects: Array) -> Array:
        sums = partial(_unit_sums, self.layout, self.absorbed, point, effects)
        total, counts = self.total(sums, add_each)
        return np.nan_to_num(total / counts, nan=1.0)


class _Stepper:
    """Limits each level's own step, so that one poor level holds up no other."""

    def __init__(self, absorbed: Absorbed, units: Array) -> None:
        self.split, self.units = absorbed.split, units
        self.radii, self.last = _RADIUS * units, np.zeros(len(units))

    def limited(self, own: Array, shared: Array, upward: Array) -> Array:
        """Shorten either part of a Newton step. Each rises alone, and so does any mix of them."""
        whole = own + shared
        onward = (whole * self.last > 0) & (np.abs(self.last) > self.radii / 2)
        self.radii = np.where(onward, 2 * self.radii, _RADIUS * self.units)
        levels, radii = (x[: self.split].reshape(upward.shape) for x in (own, self.radii))
        # At a level's minimum its slope gives no lead.
        levels = np.where(
            upward & (np.abs(levels) < radii / 4), np.copysign(radii / 4, levels), levels
        )
        levels = levels / np.abs(levels / radii).max(axis=0, initial=1.0)
        self.last = shared / np.abs(shared / self.radii).max(initial=1.0)
        self.last[: self.split] += levels.ravel()
        return self.last


def _sums(
    layout: Layout, absorbed: Absorbed, point: Array, effects: Array, block: Block
) -> list[Any]:
    """Return the value, the slopes in the coefficients and in the effects, and the information."""
    rows = block.weigh(layout.row_derivatives(point, 2, absorbed.applied(effects, block)))
    weights = np.negative(rows.hessian, out=rows.hessian)
    parts = list(enumerate(block.matrices))
    information: Bordered = absorbed.products(block, parts, lambda a, b: weights[a, b])
    slopes = sum_gradient(block.matrices, rows.gradient), absorbed.sums(block, rows.gradient)
    return [rows.value.sum(), *slopes, information]


def _unit_sums(
    layout: Layout, absorbed: Absorbed, point: Array, effects: Array, block: Block
) -> list[Array]:
    linked, ones = layout.linked, np.ones(len(block))
    predictors = layout.predictors(point, absorbed.applied(effects, block))
    natural = linked.natural(predictors, block.outcome.var_weights)
    units = layout.family_on(block).rough_units(block.outcome.y, natural)
    linear = [
        ones * unit / np.abs(linked.slopes(i, predictors[i])[0]) for i, unit in enumerate(units)
    ]
    return [absorbed.sums(block, linear), absorbed.sums(block, [ones] * len(linear))]
