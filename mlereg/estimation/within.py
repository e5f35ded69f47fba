"""Starting values for a model with fixed effects, from least squares within their levels."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.estimation.starts import WIDER, Starts, row_dispersion
from mlereg.families.base import LOCATION, SCALE
from mlereg.likelihood.absorbed import Absorbed
from mlereg.likelihood.block import Block, add_each
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.likelihood.profiled import Profiled, Solution
from mlereg.linalg.bordered import Elimination


def with_effects(likelihood: Likelihood, absorbed: Absorbed) -> Profiled:
    """Return the likelihood with these effects maximised out, and with its starts."""
    layout, linked = likelihood.layout, likelihood.layout.linked
    family, at = linked.family, layout.position(LOCATION)
    profiled = Profiled(likelihood.rows, layout, likelihood.count, likelihood.size, absorbed)
    with np.errstate(all="ignore"):
        location, effects = _least_squares(likelihood, absorbed)
        naturals = [parameter.starts for parameter in family.parameters]
        if SCALE in family.equations:
            squares, size = profiled.holding(effects).total(partial(_dispersion, layout, location))
            spare = max(size - absorbed.only(at).free.sum() - len(location), size / 4)
            level = family.rough_scale(squares / spare)
            naturals[family.position(SCALE)] = tuple(level + wider for wider in (0.0, *WIDER))
        constants, starts = _Constants(likelihood, absorbed), []
        for i in set(absorbed.equations) - {at}:
            effects[absorbed.first(i)] = linked.linear(i, np.float64(naturals[i][0]))
        naturals[at] = (0.0,)
        for chosen in product(*naturals):
            parts = [location if i == at else constants.of(i, u) for i, u in enumerate(chosen)]
            starts.append(np.concatenate(parts))
    first = Solution(starts[0], effects, np.zeros((len(effects), layout.width)))
    return replace(profiled, known=[first], starts=tuple(starts))


class _Constants:
    """Coefficients that give one natural predictor; zeros where effects carry that."""

    def __init__(self, likelihood: Likelihood, absorbed: Absorbed) -> None:
        self.layout, self.absorbed = likelihood.layout, absorbed
        self.starts = Starts(likelihood)

    def of(self, equation: int, natural: float) -> Array:
        if equation in self.absorbed.equations:
            return np.zeros(self.layout.bases[equation].width)
        return self.starts.constant(equation, natural)


def _least_squares(likelihood: Likelihood, absorbed: Absorbed) -> tuple[Array, Array]:
    """Regress the rows' own guesses on the location's columns and effects."""
    at = likelihood.layout.position(LOCATION)
    own = absorbed.only(at)
    gram, sums = likelihood.total(partial(_normal_equations, likelihood.layout, own), add_each)
    free = np.append(own.free[own.split :], np.ones(likelihood.layout.bases[at].width, bool))
    solved = Elimination.of(gram, own.free[: own.split]).over(free)[0].solve(sums)
    effects = np.zeros(len(absorbed.free))
    for term, span in own.spans.items():
        effects[absorbed.spans[term]] = solved[span]
    return solved[len(own.free) :], effects


def _normal_equations(layout: Layout, own: Absorbed, block: Block) -> list[Any]:
    at, family, y = layout.position(LOCATION), layout.family_on(block), block.outcome.y
    design, offset, guess = block.matrices[at], block.offsets[at], family.rough_location(y)
    if at in layout.linked.relinked:
        # Another link can make the rows' own guesses wild.
        guess = np.full(len(y), guess[np.isfinite(guess)].mean())
    target = layout.linked.linear(at, guess) - (0.0 if offset is None else offset)
    weights = block.row_weights * ~family.silent(y)
    target = np.where(weights > 0, weights * target, 0.0)
    sums = np.append(own.sums(block, [target] * len(block.matrices)), design.sums(target))
    return [own.products(block, [(at, design)], lambda *_: weights), sums]


def _dispersion(layout: Layout, location: Array, block: Block) -> Array:
    weights = block.row_weights * ~layout.linked.family.silent(block.outcome.y)
    return np.array([weights @ row_dispersion(layout, location, block, 0.0), weights.sum()])
