"""Where a search for random effects starts, and a sample on which it may do so."""

from dataclasses import replace

import numpy as np

from mlereg.derivatives import Array
from mlereg.estimation.climb import Request
from mlereg.estimation.search import search
from mlereg.estimation.starts import Starts
from mlereg.families.base import LOCATION, SCALE
from mlereg.likelihood.block import Block, sample_step
from mlereg.likelihood.mixed.marginal import Marginal
from mlereg.likelihood.mixed.modes import Given
from mlereg.likelihood.mixed.structure import units_of

# A sample has this many independent units, so that its information is within a tenth or so.
_LEAST_UNITS = 300
# A first variance is at least this share of the noise through which one level shows its effect.
_LEAST_SHARE = 0.1


def first_point(marginal: Marginal, request: Request) -> tuple[Array, float]:
    """Return a start from the fit without effects, and that fit's height."""
    likelihood, layout = marginal.likelihood, marginal.layout
    start = None if request.start is None else request.start[: layout.width]
    plain = search(likelihood, Request(start, request.fixed, refit=True))
    point = layout.to_working(plain.params) if plain.found else next(iter(Starts(likelihood)))
    for i in plain.freed if plain.found else ():
        point = Starts(likelihood).with_constant(
            point, i, layout.linked.family.parameters[i].starts[0]
        )
    return with_loadings(marginal, point), plain.value if plain.found else -np.inf


def with_loadings(marginal: Marginal, coefficients: Array) -> Array:
    """Complete coefficients that suit the rows without effects."""
    likelihood, layout, point = marginal.likelihood, marginal.layout, coefficients.copy()
    variances, explained = _moments(marginal, point)
    family = layout.linked.family
    if family.has_role("spread") and (i := family.position(SCALE)) not in layout.linked.relinked:
        # The plain scale takes in the location's effects.
        point[layout.spans[i]] += (
            np.nan_to_num(Starts(likelihood).ones[i]) * np.log1p(-explained) / 2
        )
    return np.append(point, np.diag(np.sqrt(variances)))


def _moments(marginal: Marginal, point: Array) -> tuple[Array, float]:
    """Estimate each variance from how much more the scores vary between levels than by chance.

    Also return the share of the location's scores' variance that this accounts for.
    """
    structure, sums = marginal.structure, np.zeros((5, len(marginal.structure)))
    for piece in marginal.pieces:
        given = Given(piece, marginal.layout, point, np.eye(len(structure)))
        rows = given.rows(given.fixed)
        for a, (f, i) in enumerate(zip(structure.groupings, structure.equations, strict=True)):
            group, z = piece.block.groups[f], given.columns[a]
            scores, weights = z * rows.gradient[i], z * z * np.abs(rows.hessian[i, i])
            total, precision = group.sums(scores), group.sums(weights)
            chance = scores @ (scores / piece.block.row_weights)
            pairs = precision @ precision - weights @ (weights / piece.block.row_weights)
            sums[:, a] += total @ total - chance, pairs, precision.sum(), len(total), weights.sum()
    excess, pairs, precision, levels, weights = sums
    noise = levels / precision
    variances = np.fmax(
        np.where(pairs > 1e-6 * precision / noise, excess / pairs, noise), _LEAST_SHARE * noise
    )
    own = np.equal(structure.equations, marginal.layout.position(LOCATION))
    return variances, min((variances * weights)[own].sum() / marginal.likelihood.size, 0.9)


def thinned(marginal: Marginal) -> tuple[Marginal, float]:
    """Return the likelihood of some of the independent units, and their share of the rows."""
    block = marginal.likelihood.rows
    assert isinstance(block, Block)
    count = sum(len(piece.units.columns) for piece in marginal.pieces)
    step = min(sample_step(len(block), marginal.layout.width), count // _LEAST_UNITS)
    if step < 3:
        return marginal, 1.0
    units = units_of(block)[0]
    chosen = np.random.default_rng(0).random(units.max() + 1) < 1 / step
    sample = marginal.on(block.take(np.flatnonzero(chosen[units][block.groups[0].codes])))
    share = sample.likelihood.size / marginal.likelihood.size
    return replace(
        sample, penalty=None if marginal.penalty is None else share * marginal.penalty
    ), share
