"""The expected information, by averaging each row's score products over its own distribution."""

from functools import partial

import numpy as np

from mlereg.derivatives import Array
from mlereg.families.predictive.distribution import Distribution
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Layout, Likelihood, sum_hessian


def expected_information(likelihood: Likelihood, point: Array) -> Array:
    """Return the Fisher information at working coefficients."""
    return likelihood.total(partial(_block_information, likelihood.layout, point))


def _block_information(layout: Layout, point: Array, block: Block) -> Array:
    linked, limits, count = layout.linked, block.outcome, len(block)
    family, predictors = linked.family, block.predictors(layout.split(point))
    u = linked.natural(predictors, limits.var_weights)
    if family.has_information and limits.censor_left is None and limits.truncate_left is None:
        return layout.plain_information(point, block)
    total = np.zeros((len(u), len(u), count))
    for nodes in Distribution(family, u, limits, count).nodes():
        # Nodes that round onto the edge of the support carry no weight to speak of.
        node, row = np.nonzero((nodes.weight > 1e-30) & family.support.holds(nodes.y))
        seen = limits.take(row).seeing(nodes.y[node, row])
        at = [each[row] if np.ndim(each) else each for each in predictors]
        slopes = np.nan_to_num(linked.log_likelihood(seen, at, 1).gradient, posinf=0, neginf=0)
        for i, j in np.ndindex(len(u), len(u)):
            total[i, j] += np.bincount(row, nodes.weight[node, row] * slopes[i] * slopes[j], count)
    return sum_hessian(block.matrices, block.weigh(total))
