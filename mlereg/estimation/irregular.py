"""Kinks and edges of a user's density, at which curvature gives no standard errors."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mlereg.derivatives import Array, next_value
from mlereg.families.base import Family, Predictors, take
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Layout, Likelihood

# A move of this share of a row's own uncertainty, which a smooth density barely feels.
_NUDGE = 0.03
# At a kink, that move changes the curvature by more than this share.
_UNSTEADY = 0.4
# A smooth density's curvature is near its squared slope; between kinks it is below this share.
_STRAIGHT = 1e-4
# Where a density merely underflows, its log is below this.
_UNDERFLOW = -300


class Irregularity(NamedTuple):
    edge: bool
    kink: bool


def irregularity(likelihood: Likelihood, point: Array, free: list[int]) -> Irregularity:
    """Return whether an edge or a kink moves with any of the `free` equations."""
    if not (likelihood.layout.linked.family.numerical and free):
        return Irregularity(False, False)
    sums = likelihood.total(partial(_nudged, likelihood.layout, point, free))
    edges, change, curvature, squares = sums
    rough = (change > _UNSTEADY * curvature) | (curvature < _STRAIGHT * squares)
    return Irregularity(edges.any(), rough.any())


def _nudged(layout: Layout, point: Array, free: list[int], block: Block) -> Array:
    linked, outcome, predictors = layout.linked, block.outcome, layout.predictors(point, block)
    here, sums = linked.log_likelihood(outcome, predictors, 2), np.zeros((4, len(predictors)))
    family = layout.family_on(block)
    edges = _steep_edges(family, outcome.y, linked.natural(predictors, outcome.var_weights))
    for i in free:
        squares, curvature = here.gradient[i] ** 2, np.nan_to_num(here.hessian[i, i])
        nudge = _NUDGE / np.sqrt(np.abs(curvature) + np.nanmean(squares))
        for by in np.nan_to_num([-nudge, nudge], posinf=0.0, neginf=0.0):
            moved = [*predictors[:i], predictors[i] + by, *predictors[i + 1 :]]
            there = linked.log_likelihood(outcome, moved, 2)
            u = linked.natural(moved, outcome.var_weights)
            values = [there.value, *(_density(family, y, u, rows) for y, rows in edges)]
            lost = np.count_nonzero(~np.isfinite(np.concatenate(values)))
            change = np.nansum(np.abs(there.hessian[i, i] - curvature))
            sums[:, i] += lost, change, np.abs(curvature).sum(), np.nansum(squares)
    return sums[:, free]


def _density(family: Family, y: Array, u: Predictors, rows: Array | slice) -> Array:
    return next_value(family.on(rows).log_density(y, [take(each, rows) for each in u]))


def _steep_edges(family: Family, y: Array, u: Predictors) -> list[tuple[Array, Array]]:
    """Return values just inside any steep edge of the support near the data, with their rows.

    Near an edge, a density goes as a power of the distance. Up to a power of 1 the
    information about the edge is infinite, and the maximum is not regular (Smith, 1985).
    """
    found = []
    for reach in () if family.support.discrete else np.ptp(y) * np.array([-1, 1]):
        rows = np.flatnonzero(~np.isfinite(_density(family, y + reach, u, slice(None))))
        if not len(rows := rows[:: 1 + len(rows) // 20]):
            continue
        inside, outside = y[rows], y[rows] + reach
        for _ in range(40):
            middle = (inside + outside) / 2
            finite = np.isfinite(_density(family, middle, u, rows))
            inside, outside = np.where(finite, middle, inside), np.where(finite, outside, middle)
        near, far = (_density(family, inside - share * reach, u, rows) for share in (1e-9, 1e-7))
        steep = (far - near <= np.log(1e-7 / 1e-9)) & (near > _UNDERFLOW)
        found += [(inside[steep] - 1e-9 * reach, rows[steep])] * bool(steep.any())
    return found
