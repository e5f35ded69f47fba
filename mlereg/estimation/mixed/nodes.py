"""Choose how many nodes the integral needs, and judge Laplace's where it is all there is."""

from dataclasses import replace

import numpy as np

from mlereg.derivatives import Array
from mlereg.likelihood.block import Block
from mlereg.likelihood.mixed.marginal import Marginal

# Three nodes miss what skewness adds, as one does, and so may agree with it when both are wrong.
LADDER = (1, 5, 7, 11, 17, 27, 41, 65, 101, 161, 255)
# The most nodes for one level, over all its effects.
MOST_POINTS = 11_000
# Enough nodes: the next rule moves the estimates by so many standard errors, and the value so
# much. Past so many levels that grows with their root, as the value's own sampling error does.
_MOVE, _CHANGE, _LEVELS = 0.025, 0.02, 200


def is_adaptive(marginal: Marginal) -> bool:
    """Whether the default is to find enough nodes."""
    structure = marginal.structure
    return not marginal.exact and len(structure.sizes) == 1 and len(structure) <= 2


def enough_nodes(marginal: Marginal, point: Array, axes: Array) -> int | None:
    """Return the first rule, from the present one, that the next confirms at this point."""
    nodes, here = marginal.nodes, marginal(point, 1)
    change = _CHANGE * np.sqrt(max(marginal.structure.sizes[0] / _LEVELS, 1))
    for more in (
        n for n in LADDER if n > marginal.nodes and n ** len(marginal.structure) <= MOST_POINTS
    ):
        there = replace(marginal, nodes=more)(point, 1)
        move = np.linalg.norm((there.gradient - here.gradient) @ axes)
        if move < _MOVE and abs(there.value - here.value) < change:
            return nodes
        nodes, here = more, there
    return None


def laplace_error(marginal: Marginal, point: Array, axes: Array) -> Array:
    """Estimate how far Laplace's estimates are off, along each axis.

    Each block of the thinnest grouping is integrated by quadrature, with all else at its mode.
    """
    structure, width, total = marginal.structure, marginal.layout.width, np.zeros(axes.shape[1])
    leading = len(structure.absorbed.leading)
    chosen = range(leading) if LADDER[1] ** leading <= MOST_POINTS // 10 else range(0)
    singles = [range(a, a + 1) for a in range(leading)]
    for own in [chosen] if chosen else singles:
        rows = marginal.holding(point, [a for a in range(len(structure)) if a not in own])
        block, square = rows.rows, np.ix_(own, own)
        assert isinstance(block, Block)
        part = replace(
            structure,
            groupings=(0,) * len(own),
            equations=tuple(structure.equations[a] for a in own),
            sizes=structure.sizes[:1],
        )
        loadings = marginal.split(point)[1]
        raw = np.linalg.solve(marginal.triangle, loadings)
        # The columns themselves serve as covariates, with the identity for loadings.
        block = replace(block, groups=block.groups[:1], covariates=(raw.T @ block.covariates)[own])
        alone = Marginal.of(replace(rows, rows=block), part, np.eye(len(own)))
        at = np.append(point[:width], np.eye(len(own)))
        gap = replace(alone, nodes=LADDER[1])(at, 1).gradient - alone(at, 1).gradient
        in_loadings = np.zeros_like(loadings)
        in_loadings[square] = np.linalg.pinv(loadings[square]).T @ gap[width:].reshape(len(own), -1)
        total += np.append(gap[:width], in_loadings) @ axes
    return total
