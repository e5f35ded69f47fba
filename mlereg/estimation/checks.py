"""Row-level signs that a stationary point is no estimate, or lies at a family's limit."""

from functools import partial
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Objective, next_value
from mlereg.estimation.starts import Starts
from mlereg.families.base import Family, Predictors, take
from mlereg.likelihood.block import Block, add_each
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.likelihood.rank import grams, triangular_factor
from mlereg.linalg.basis import independent_columns
from mlereg.linalg.matrix import Matrix
from mlereg.newton.optimum import Optimum

KINK, EDGE, SPIKE = "kink", "edge", "spike"


def spike_rows(layout: Layout, point: Array, block: Block) -> Array:
    """Flag rows whose spread has shrunk to the rounding error of their location."""
    curvature = np.abs(layout.row_derivatives(point, 2, block).hessian[0, 0])
    magnitude = block.matrices[0].absolute().dot(np.abs(layout.split(point)[0]))
    if block.offsets[0] is not None:
        magnitude = magnitude + np.abs(block.offsets[0])
    return np.sqrt(curvature) * magnitude > 2e13


def flaw(likelihood: Likelihood, point: Array, hessian: Array, free: list[int]) -> str | None:
    """Return why a point that passed Newton's test is still no estimate."""
    layout = likelihood.layout
    # Any spike makes some coefficient this precise, so that a good fit skips the pass.
    precision = np.abs(point) * np.sqrt(np.abs(hessian.diagonal()))
    if precision.max(initial=0.0) > 1e9 and likelihood.total(
        lambda block: spike_rows(layout, point, block).sum()
    ):
        return SPIKE
    return irregularity(likelihood, point, free)


def level_direction(likelihood: Likelihood, objective: Objective, end: Optimum) -> Array | None:
    """Return an axis along which the values do not fall as the Hessian says they should.

    Far out on an asymptote the derivatives are all rounding, which can mimic a peak.
    The axes tried are those that move each predictor the most.
    """
    assert end.axes is not None
    axes, top = end.axes, objective(end.point, 0).value
    moves = (
        (axes[span] * (gram @ axes[span])).sum(axis=0)
        for span, gram in zip(
            likelihood.layout.spans, likelihood.total(grams, add_each), strict=True
        )
    )
    for axis in axes.T[np.unique([np.argsort(move)[-4:] for move in moves])]:
        falls = {}
        # A true peak is a parabola at some distance: near enough for shape, far enough for digits.
        for reach in (0.1, 0.01, 1e-3, 1e-4, 1.0):
            values = [objective(end.point + way * axis, 0).value for way in (-reach, reach)]
            falls[reach] = np.nan_to_num((top - np.array(values)) / (reach**2 / 2), nan=np.inf)
            if (np.abs(falls[reach] - 1) < 0.4).all():
                break
        else:
            outward = falls[0.1].argmin() if np.ptp(falls[0.1]) > 0.1 else axis @ end.point > 0
            return axis * (1 if outward else -1) / np.abs(axis).max()
    return None


def departs_from_parabola(
    likelihood: Likelihood, objective: Objective, end: Optimum, equations: list[int]
) -> bool:
    """Whether the values a few standard errors from a peak are not what its curvature predicts."""
    assert end.axes is not None
    for i in equations:
        # The axes in which this equation is least certain, with the others following it.
        own = end.axes[likelihood.layout.spans[i]]
        sizes = np.linalg.norm(own, axis=1, keepdims=True)
        _, lengths, turns = np.linalg.svd(own / np.where(sizes > 0, sizes, 1), full_matrices=False)
        for axis in (turns[lengths > 1e-9] @ end.axes.T)[:3]:
            for way in (-4, 4):
                if not 0.6 < (end.value - objective(end.point + way * axis, 0).value) / 8 < 1.6:
                    return True
    return False


def irregularity(likelihood: Likelihood, point: Array, free: list[int]) -> str | None:
    """For a user's density, return whether a kink or an edge moves with a `free` equation."""
    if not likelihood.layout.linked.family.numerical or not free:
        return None
    edges, change, curvature, squares = likelihood.total(
        partial(_nudge, likelihood.layout, point, free)
    )
    if edges.any():
        return EDGE
    # A smooth density's curvature is near its squared slope; between kinks there may be none.
    return KINK if ((change > 0.4 * curvature) | (curvature < 1e-4 * squares)).any() else None


def _nudge(layout: Layout, point: Array, free: list[int], block: Block) -> Array:
    """Move each predictor by 3% of a row's own uncertainty, which a smooth density barely feels."""
    predictors = block.predictors(layout.split(point))
    here = layout.linked.log_likelihood(block.outcome, predictors, 2)

    sums = np.zeros((4, len(predictors)))
    for i in free:
        slopes, bend = here.gradient[i], np.nan_to_num(here.hessian[i, i])
        nudge = np.nan_to_num(0.03 / np.sqrt(np.abs(bend) + np.nanmean(slopes**2)), posinf=0.0)
        for way in (-1, 1):
            moved = [*predictors[:i], predictors[i] + way * nudge, *predictors[i + 1 :]]
            there = layout.linked.log_likelihood(block.outcome, moved, 2)
            change = np.nansum(np.abs(there.hessian[i, i] - bend))
            lost = np.count_nonzero(~np.isfinite(there.value))
            u, v = (
                layout.linked.natural(at, block.outcome.var_weights) for at in (predictors, moved)
            )
            lost += _loses_steep_edge(layout.linked.family, block.outcome.y, u, v)
            sums[:, i] += lost, change, np.abs(bend).sum(), np.nansum(slopes**2)
    return sums[:, free]


def _loses_steep_edge(family: Family, y: Array, u: Predictors, moved: Predictors) -> bool:
    """Whether the support has a steep edge near the data, which the `moved` predictors cut off.

    Near an edge, a density goes as a power of the distance. Up to a power of 1 the
    information about the edge is infinite, and the maximum is not regular (Smith, 1985).
    """

    def density(at: Array, predictors: Predictors, rows: Any) -> Array:
        return next_value(family.log_density(at, [take(each, rows) for each in predictors]))

    for reach in () if family.support.discrete else np.ptp(y) * np.array([-1, 1]):
        rows = np.flatnonzero(~np.isfinite(density(y + reach, u, slice(None))))
        rows = rows[:: 1 + len(rows) // 20]
        inside, outside = y[rows], y[rows] + reach
        for _ in range(45 if len(rows) else 0):
            middle = (inside + outside) / 2
            finite = np.isfinite(density(middle, u, rows))
            inside, outside = np.where(finite, middle, inside), np.where(finite, outside, middle)
        near, far = inside - 1e-9 * reach, inside - 1e-7 * reach
        # Where a density merely underflows, its log is hundreds below zero.
        height, rise = density(near, u, rows), density(far, u, rows) - density(near, u, rows)
        if (
            (rise <= np.log(100)) & (height > -300) & ~np.isfinite(density(near, moved, rows))
        ).any():
            return True
    return False


def limit_directions(likelihood: Likelihood, point: Array, step: Array) -> Array:
    """Return working directions that move only rows bound for the family's limiting model."""
    layout, limit = likelihood.layout, likelihood.layout.linked.family.limit
    if limit is None:
        return np.zeros((len(point), 0))
    span = layout.spans[limit.equation]

    def staying(block: Block) -> tuple[Matrix, Array]:
        now, then = (
            layout.linked.natural(block.predictors(layout.split(at)))[limit.equation]
            for at in (point, point + step)
        )
        leaving = (limit.sign * now > 7) & (limit.sign * (then - now) > 0.02)
        # Rows that have already arrived have no say in the step.
        leaving = leaving | (limit.sign * now > 18)
        return block.matrices[limit.equation], np.broadcast_to(~leaving, len(block)).astype(float)

    kept, _, aliases = independent_columns(triangular_factor(likelihood, staying))
    loose = np.setdiff1d(np.arange(span.stop - span.start), kept)
    directions = np.zeros((len(point), len(loose)))
    directions[span.start + kept] = -aliases
    directions[span.start + loose] = np.eye(len(loose))
    return directions


def least_progress(likelihood: Likelihood, point: Array) -> float:
    """Return how far every row's natural predictor has gone towards the family's limit."""
    layout, limit = likelihood.layout, likelihood.layout.linked.family.limit
    assert limit is not None

    def least(block: Block) -> float:
        natural = layout.linked.natural(block.predictors(layout.split(point)))
        return np.min(limit.sign * natural[limit.equation])

    return likelihood.total(least, min)


def limit_is_beaten(likelihood: Likelihood, end: Optimum) -> bool:
    """Whether a fit at the limit loses to a constant, or sends rows to the opposite extreme."""
    layout, limit = likelihood.layout, likelihood.layout.linked.family.limit
    assert limit is not None
    span = layout.spans[limit.equation]
    if span.stop - span.start == 1:
        return False

    starts, trial = Starts(likelihood), end.point.copy()
    for distance in range(1, 11):
        trial[span] = starts.constant(limit.equation, limit.sign * distance)
        if likelihood(trial, 0).value > end.value + 1e-6:
            return True
    return least_progress(likelihood, end.point) < -10


def pulls_from_limit(starts: Starts, point: Array) -> bool:
    """With all rows at the limit, whether their pull away from it has a positive fitted value."""
    likelihood, layout, limit = starts.likelihood, starts.layout, starts.linked.family.limit
    assert limit is not None
    span, equation = layout.spans[limit.equation], limit.equation
    # Close enough to the limit to share its signs, and far enough to have digits.
    near, further = point.copy(), starts.constant(equation, limit.sign * 13.0)
    near[span] = starts.constant(equation, limit.sign * 12.0)
    away = np.sign((near[span] - further) @ starts.ones[equation])
    pull = starts.regress(equation, away * likelihood(near, 1).gradient[span])
    return likelihood.total(lambda block: np.max(block.matrices[equation].dot(pull)), max) > 0
