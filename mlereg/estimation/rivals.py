"""Starts for other peaks than the first, and the signs that there may be some."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from mlereg.derivatives import Array, Objective
from mlereg.estimation.ends import End
from mlereg.estimation.lost_rows import FAR
from mlereg.estimation.resistant import resistant_fits, rows_needed
from mlereg.estimation.starts import Starts
from mlereg.families.base import LOCATION, SCALE
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Layout
from mlereg.linalg.roots import inverse_root

# Locations less than half a residual apart, on average, lead to the same peak.
_SAME_LOCATION = 0.5**2
# Distances towards a limit: for the t, 0.6 and 4.5 degrees of freedom.
_FAR_FROM_LIMIT, _HALFWAY = -0.5, 1.5
# Very heavy tails go with a core that is this much narrower, in log units.
_NARROW_CORE = 3.0
# A scale or a shape is scattered by no more than this, however little the rows say of it.
_WIDEST_SCATTER = 1.5
# Standard deviations, over the rows, of a latent log scale: a strong effect and an extreme one.
_LATENT_SPREADS = (1.0, -1.0, 2.5, -2.5)
# A lone peak falls within this factor of its parabola, this many standard errors away.
_PARABOLA, _PROBE = 1.6, 4.0


def resistant(starts: Starts, known: list[Array]) -> Iterator[Array]:
    """Yield points that outliers have not moved, if their locations differ from those `known`."""
    likelihood, i = starts.likelihood, starts.layout.position(LOCATION)
    anchor, gram = np.nan_to_num(starts.regressed), starts.grams[i]
    step = max(1, likelihood.count // rows_needed(len(anchor)))
    seen = [point[starts.layout.spans[i]] for point in known]
    fits = likelihood.rows.on_sample(partial(resistant_fits, starts.layout, gram, anchor), step)
    for location, dispersion in fits or ():
        gap = min(((location - each) @ gram @ (location - each) for each in seen), default=np.inf)
        if i in starts.linked.relinked or gap > _SAME_LOCATION * dispersion:
            seen.append(location)
            yield from starts.best_first(starts.completed(location, dispersion))[:1]


def off_limit(starts: Starts, point: Array, equation: int) -> Iterator[Array]:
    """Yield a point that is at a limit, moved far from it and then less far."""
    family = starts.linked.family
    far = starts.with_constant(point, equation, family.limits[equation].sign * _FAR_FROM_LIMIT)
    if family.resists_outliers:
        i = family.position(SCALE)
        level = starts.linked.natural_one(i, starts.mean_predictor(point, i))
        far = starts.with_constant(far, i, float(level) - _NARROW_CORE)
    yield far
    yield starts.with_constant(point, equation, family.limits[equation].sign * _HALFWAY)


def on_limit(starts: Starts, point: Array, equation: int) -> Array:
    """Return a point with all its rows at a limit."""
    sign = starts.linked.family.limits[equation].sign
    return starts.with_constant(point, equation, sign * 1.5 * FAR)


def pulls_from_limit(starts: Starts, point: Array, equation: int) -> bool:
    """With all rows at a limit, whether their pull away from it has a positive fitted value."""
    likelihood, span = starts.likelihood, starts.layout.spans[equation]
    sign = starts.linked.family.limits[equation].sign
    # Close enough to the limit to share its signs, and far enough to have digits.
    near, further = (starts.with_constant(point, equation, sign * u) for u in (FAR - 2, FAR))
    away = np.sign((near - further)[span] @ starts.ones[equation])
    pull = starts.regress(equation, away * likelihood(near, 1).gradient[span])
    return likelihood.total(lambda block: np.max(block.matrices[equation].dot(pull)), max) > 0


def scattered(starts: Starts, centre: Array) -> Iterator[Array]:
    """Yield seeded points at which each predictor is off by about one row's uncertainty.

    They come in opposite pairs, so that each slope is tried with either sign.
    """
    likelihood, generator = starts.likelihood, np.random.default_rng(0)

    def squared_slopes(block: Block) -> Array:
        return block.weigh(starts.layout.row_derivatives(centre, 1, block).gradient ** 2).sum(1)

    spreads = np.sqrt(likelihood.size / likelihood.total(squared_slopes))
    for i in set(range(len(spreads))) - {starts.layout.position(LOCATION)}:
        slope = starts.linked.slopes(i, starts.mean_predictor(centre, i))[0]
        spreads[i] = np.fmin(spreads[i], _WIDEST_SCATTER / np.abs(slope))
    for _ in range(50):
        moves = [starts.random_move(i, generator) * spread for i, spread in enumerate(spreads)]
        move = np.concatenate(moves) * generator.uniform(0.3, 1.5)
        for sign in (1, -1):
            points = (centre + sign * move / 1.5**shrinks for shrinks in range(8))
            yield from islice((each for each in points if likelihood(each, 0).finite), 1)


def neighbours(peak: End) -> Iterator[Array]:
    """Yield raw coefficients around a peak. Very heavy tails split one into several, close by."""
    axes, generator = np.asarray(peak.optimum.axes), np.random.default_rng(0)
    while True:
        move = axes @ generator.normal(0, _PROBE / 2, len(axes.T))
        for point in (peak.optimum.point + move, peak.optimum.point - move):
            yield peak.likelihood.layout.to_raw(point)


def latent_scales(starts: Starts) -> Iterator[tuple[Array, float]]:
    """Yield a latent scale's slopes with either sign, and the location and height that suit them.

    The likelihood is concave in the location and any cutpoints, so one Newton step comes close.
    """
    layout, generator = starts.layout, np.random.default_rng(0)
    i = layout.position(SCALE)
    location = np.delete(np.arange(layout.width), layout.spans[i])
    while True:
        move = starts.random_move(i, generator)
        for spread in _LATENT_SPREADS:
            point = starts.neutral.copy()
            point[layout.spans[i]] = spread * move / np.sqrt(move @ starts.grams[i] @ move)
            here = starts.likelihood(point, 2)
            axes, slopes = (
                inverse_root(-here.hessian[np.ix_(location, location)]),
                here.gradient[location],
            )
            step = 0 * slopes if axes is None else axes @ (slopes @ axes)
            point[location] += step
            yield point, here.value + slopes @ step / 2


def uneven_equations(layout: Layout) -> list[int]:
    """Return the equations with slopes in which the likelihood need not be concave."""
    family, location = layout.linked.family, layout.position(LOCATION)
    concave = {location} if not family.resists_outliers else set()
    pairs = enumerate(zip(layout.bases, family.parameters, strict=True))
    sloped = {i for i, (basis, parameter) in pairs if basis.width > parameter.intercept}
    return sorted(sloped - (concave - set(layout.linked.relinked)))


def departs_from_parabola(end: End, objective: Objective) -> bool:
    """Whether the values a few standard errors from a peak are not what its curvature predicts."""
    layout, axes = end.likelihood.layout, np.asarray(end.optimum.axes)
    for i in uneven_equations(layout):
        # The axes in which this equation is least certain, with the others following it.
        own = axes[layout.spans[i]]
        own = own[own.any(axis=1)]
        turns = np.linalg.svd(own / np.linalg.norm(own, axis=1)[:, None], full_matrices=False)[2]
        for move in _PROBE * turns[:3] @ axes.T:
            for point in (end.optimum.point - move, end.optimum.point + move):
                share = (end.value - objective(point, 0).value) / (_PROBE**2 / 2)
                if not 1 / _PARABOLA < share < _PARABOLA:
                    return True
    return False
