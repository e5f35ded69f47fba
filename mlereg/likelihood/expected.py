"""Averages of each row's derivatives over its own distribution."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.families.base import take
from mlereg.families.predictive.distribution import Distribution
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Layout, Likelihood, sum_hessian

# Nodes that round onto the edge of the support carry no weight to speak of.
_NO_WEIGHT = 1e-30
# From derivatives at some outcomes, and the row of each, to values with the outcomes last.
Integrand = Callable[[Derivatives, Array], Array]


def expectation(layout: Layout, point: Array, block: Block, order: int, of: Integrand) -> Array:
    """Return each row's mean of a function of its derivatives in the linear predictors."""
    linked, limits, count = layout.linked, block.outcome, len(block)
    family, predictors, total = linked.family, layout.predictors(point, block), np.zeros(())
    u = linked.natural(predictors, limits.var_weights)
    for nodes in Distribution(family, u, limits, count).nodes():
        node, row = np.nonzero((nodes.weight > _NO_WEIGHT) & family.support.holds(nodes.y))
        seen = limits.take(row).seeing(nodes.y[node, row])
        rows = linked.log_likelihood(seen, [take(each, row) for each in predictors], order)
        terms = np.nan_to_num(of(rows, row), posinf=0, neginf=0) * nodes.weight[node, row]
        flat = terms.reshape(int(np.prod(terms.shape[:-1])), len(row))
        total = total + np.reshape(
            [np.bincount(row, each, count) for each in flat], (*terms.shape[:-1], count)
        )
    return total


def row_information(layout: Layout, point: Array, block: Block) -> Array:
    """Return each row's (equations, equations) expected information."""
    linked, outcome = layout.linked, block.outcome
    if linked.family.has_information and not outcome.limited:
        return linked.information(outcome, layout.predictors(point, block))
    return expectation(
        layout, point, block, 1, lambda rows, _: rows.gradient * rows.gradient[:, None]
    )


def expected_information(likelihood: Likelihood, point: Array) -> Array:
    """Return the Fisher information: rows' score products, averaged over their distributions."""
    return likelihood.total(partial(_block_information, likelihood.layout, point))


def _block_information(layout: Layout, point: Array, block: Block) -> Array:
    return sum_hessian(block.matrices, block.weigh(row_information(layout, point, block)))
