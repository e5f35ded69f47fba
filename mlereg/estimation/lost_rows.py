"""Rows that have lost their information about a predictor, and the directions that this frees.

Each kind of loss is a function from a block to flags, so that it runs wherever the rows are.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mlereg.derivatives import Array
from mlereg.families.base import LOCATION, SCALE, Edge
from mlereg.likelihood.block import Block, add_each
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.linalg.roots import null_directions

Flags = Callable[[Block], Array]

# A row has reached an end when it is within a millionth of it: of certainty, of a limiting
# model, of the edge of a range, or of no spread. What is left shows in no printed digit.
NEGLIGIBLE = 1e-6
FAR = -float(np.log(NEGLIGIBLE))
# A spread below 200 roundings of the location is rounding error.
_ROUNDING = 5e-14
# Rows whose spreads are within this many log units of the least share its spike.
_SPIKE_DEPTH = 2.0


def count_of(likelihood: Likelihood, flags: Flags) -> int:
    return int(likelihood.total(lambda block: flags(block).sum()))


def freed_by(likelihood: Likelihood, equation: int, lost: Flags) -> Array:
    """Return working directions in one equation that move none but the `lost` rows."""

    def grams(block: Block) -> list[Array]:
        design = block.matrices[equation]
        return [design.cross(design, 1.0 * ~lost(block)), design.cross(design).diagonal()]

    own = null_directions(*likelihood.total(grams, add_each))
    directions = np.zeros((likelihood.layout.width, own.shape[1]))
    directions[likelihood.layout.spans[equation]] = own
    return directions


def progress(layout: Layout, point: Array, equation: int, block: Block) -> Array:
    """Return how far each row's natural predictor has gone towards its limiting model."""
    natural = layout.linked.natural(layout.predictors(point, block))[equation]
    return np.broadcast_to(layout.linked.family.limits[equation].sign * natural, len(block))


def least_progress(likelihood: Likelihood, point: Array, equation: int) -> float:
    rows = partial(progress, likelihood.layout, point, equation)
    return likelihood.total(lambda block: rows(block).min(), min)


def at_limit(layout: Layout, point: Array, equation: int, block: Block) -> Array:
    return progress(layout, point, equation, block) > FAR


def past(layout: Layout, point: Array, equation: int, edge: Edge, block: Block) -> Array:
    natural = layout.linked.natural(layout.predictors(point, block))[equation]
    return np.broadcast_to(edge.sign * (natural - edge.at) >= 0, len(block))


def _has_probability(layout: Layout, block: Block) -> Array:
    """Flag the rows whose likelihood is a probability, and not a density."""
    return layout.linked.family.support.has_mass(block.outcome.y) | ~block.outcome.exact


def certain(layout: Layout, point: Array, step: Array, block: Block) -> Array:
    """Flag rows whose outcome has probability 1, and was still gaining on it."""
    now, before = (layout.row_derivatives(at, 0, block).value for at in (point, point - step))
    probability = _has_probability(layout, block)
    return probability & (now > -NEGLIGIBLE) & (~(before >= now) | (now == 0))


def indifferent(layout: Layout, point: Array, equation: int, block: Block) -> Array:
    """Flag rows whose likelihood does not change with one predictor, or no longer does."""
    rows = layout.row_derivatives(point, 2, block)
    slope, curvature = rows.gradient[equation], rows.hessian[equation, equation]
    unit = layout.family_on(block).rough_units(
        block.outcome.y, layout.linked.natural(layout.predictors(point, block))
    )[equation]
    return np.abs(slope * unit) + np.abs(curvature * unit**2) < NEGLIGIBLE


def moved_by(layout: Layout, direction: Array, equation: int, block: Block) -> Array:
    """Flag rows whose predictor moves along a direction by more than rounding."""
    design, own = block.matrices[equation], direction[layout.spans[equation]]
    moves, sizes = np.abs(design.dot(own)), design.absolute().dot(np.abs(own))
    return np.broadcast_to(moves > NEGLIGIBLE * np.max(sizes, initial=0.0), len(block))


def at_edge(layout: Layout, point: Array, equation: int, block: Block) -> Array:
    """Flag rows that a tiny change of the linear predictor would put out of range."""
    linear = np.broadcast_to(layout.predictors(point, block)[equation], len(block))
    # A predictor that all rows share has no other rows to be small beside.
    nudge = 10 * NEGLIGIBLE * np.abs(linear).mean() + NEGLIGIBLE**1.5 * (np.ptp(linear) == 0)
    below, above = (layout.linked.natural_one(equation, linear + by) for by in (-nudge, nudge))
    return (np.isnan(below) | np.isnan(above)) & ~np.isnan(block.outcome.y)


def _grain(layout: Layout, point: Array, block: Block) -> Array:
    """Return the rounding error of each row's location."""
    i = layout.position(LOCATION)
    size, offset = (
        block.matrices[i].absolute().dot(np.abs(layout.split(point)[i])),
        block.offsets[i],
    )
    return _ROUNDING * (size if offset is None else size + np.abs(offset))


def unresolved(layout: Layout, point: Array, block: Block) -> Array:
    """Flag rows whose spread has shrunk to the rounding error of their location."""
    i = layout.position(LOCATION)
    curvature = np.abs(layout.row_derivatives(point, 2, block).hessian[i, i])
    return np.sqrt(curvature) * _grain(layout, point, block) > 1


def any_unresolved(likelihood: Likelihood, point: Array, hessian: Array) -> bool:
    # Any such row makes some coefficient nearly as precise, so that a good fit skips the pass.
    precision = (np.abs(point) * np.sqrt(np.abs(hessian.diagonal()))).max(initial=0.0)
    rows = partial(unresolved, likelihood.layout, point)
    return bool(precision > _ROUNDING ** (-2 / 3) and count_of(likelihood, rows))


class Spike(NamedTuple):
    """Rows whose spread is on its way to zero, and whether nothing can stop that."""

    rows: Flags
    final: bool


def spike(likelihood: Likelihood, point: Array) -> Spike | None:
    """Return the rows of the least spread, if any less would gain without bound."""
    family = likelihood.layout.linked.family
    if SCALE not in family.equations or family.support.discrete:
        return None
    sharpness = partial(_sharpness, likelihood.layout, point)
    sharpest = likelihood.total(lambda block: sharpness(block).max(initial=-np.inf), max)

    def tight(block: Block) -> Array:
        return sharpness(block) > sharpest - _SPIKE_DEPTH

    def sums(block: Block) -> list[Array]:
        gaps = sharpest - sharpness(block)
        others = gaps[(gaps >= _SPIKE_DEPTH) & np.isfinite(gaps)]
        own = block.take(np.flatnonzero(gaps < _SPIKE_DEPTH))
        design = own.matrices[family.position(LOCATION)]
        missed = _missed(likelihood.layout, point, own).sum()
        return [np.array([len(own), missed, (others - FAR).sum()]), design.cross(design)]

    (count, missed, beyond), gram = likelihood.total(sums, add_each)
    if not count or (missed and count > len(gram)):
        return None
    # The location must be able to pass through them all.
    rank = len(gram) - null_directions(gram, gram.diagonal()).shape[1]
    if missed and count > rank:
        return None
    # With a location and a scale of their own, these rows gain whatever the others do.
    apart = bool(freed_by(likelihood, family.position(SCALE), tight).size) and (
        freed_by(likelihood, family.position(LOCATION), tight).shape[1] == rank
    )
    return Spike(tight, apart) if apart or beyond >= 0 else None


def _missed(layout: Layout, point: Array, block: Block) -> Array:
    """Flag rows that the location misses by more than rounding."""
    i, rows = layout.position(LOCATION), layout.row_derivatives(point, 2, block)
    return np.abs(rows.gradient[i]) > np.abs(rows.hessian[i, i]) * _grain(layout, point, block)


def _sharpness(layout: Layout, point: Array, block: Block) -> Array:
    """Return how closely each exact row pins its location, as minus the log of a spread."""
    i, rows = layout.position(LOCATION), layout.row_derivatives(point, 2, block)
    return np.where(
        _has_probability(layout, block), -np.inf, np.log(np.abs(rows.hessian[i, i])) / 2
    )
