"""Between variance components and loadings, in which the search runs.

Loadings are triangular and of either sign, so that a variance of zero or a correlation of 1 is an
ordinary maximum, at which one of them is zero.
"""

from collections.abc import Mapping

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.errors import NotApplicableError
from mlereg.likelihood.mixed.structure import Structure
from mlereg.linalg.basis import upper_triangle
from mlereg.newton.subspace import Subspace


def components_of(structure: Structure, loadings: Array, moves: Array) -> tuple[Array, Array]:
    """Return the components, and how they follow (directions, effects, effects) `moves`.

    A correlation with an effect that does not vary counts as 0.
    """
    covariance, change = loadings @ loadings.T, moves @ loadings.T
    sd, change = np.sqrt(covariance.diagonal()), change + change.mT
    units = np.where(sd > 0, sd, np.inf)
    relative = np.diagonal(change, axis1=1, axis2=2) / (2 * units**2)
    a, b = np.transpose(structure.components)
    cor = np.clip(covariance[a, b] / (units[a] * units[b]), -1, 1)
    turns = change[:, a, b] / (units[a] * units[b]) - cor * (relative[:, a] + relative[:, b])
    return np.where(a == b, sd[a], cor), np.where(a == b, sd[a] * relative[:, a], turns).T


def _matrices(structure: Structure, components: Array) -> tuple[Array, Array]:
    """Return the standard deviations and the matrix of correlations."""
    (a, b), cor = np.transpose(structure.components), np.zeros((len(structure),) * 2)
    cor[a, b] = cor[b, a] = np.where(a == b, 1.0, np.clip(components, -1, 1))
    return np.abs(components[a == b]), cor


def covariance_slopes(structure: Structure, components: Array) -> Array:
    """Return the (effects squared, components) slopes of the effects' covariance."""
    (sd, cor), count = _matrices(structure, components), len(structure)
    slopes = np.zeros((len(components), count, count))
    for own, (a, b) in zip(slopes, structure.components, strict=True):
        own[a] = cor[a] * sd if a == b else np.eye(count)[b] * sd[a] * sd[b]
    return (slopes + slopes.mT).reshape(len(components), -1).T


def triangular(root: Array) -> Array:
    """Return the lower triangular matrix with a positive diagonal and the same outer product."""
    upper = upper_triangle(root.T)
    return upper.T * np.where(upper.diagonal() < 0, -1, 1)


def loadings_of(structure: Structure, triangle: Array, components: Array) -> Array:
    """Return working loadings; for impossible correlations, those of the nearest possible."""
    (sd, cor), roots = _matrices(structure, components), []
    for block in structure.blocks:
        values, vectors = np.linalg.eigh(cor[(own := np.ix_(block, block))])
        roots.append(
            triangular(triangle[own] @ (sd[block, None] * vectors * np.sqrt(values.clip(0))))
        )
    return linalg.block_diag(*roots)


def free_loadings(
    structure: Structure, triangle: Array, near: Array, fixed: Mapping[int, float]
) -> Subspace:
    """Return the flattened loadings that give the `fixed` components, from an origin `near` some.

    With its effects first in the triangle, a component is held by linear constraints.
    """
    count = len(structure)
    unit, origin, directions = np.eye(count), np.zeros((count, count)), []
    held = {structure.components[i]: value for i, value in fixed.items()}
    for block in structure.blocks:
        own = [(pair, value) for pair, value in held.items() if pair[0] in block]
        if len(own) > 1:
            raise NotApplicableError(
                "Only one variance component of each term can be held. Write the effects as "
                "separate terms, such as (1 | g) + (0 + x | g)."
            )
        if not own:
            # With a small variance first, the later ones could turn about it at almost no cost.
            upper, pivots = linalg.qr(near[np.ix_(block, block)].T, mode="r", pivoting=True)
            origin[np.ix_(order := [block[i] for i in pivots], block)] = upper.T
            directions += [
                np.outer(unit[a], unit[b]) for i, a in enumerate(order) for b in block[: i + 1]
            ]
            continue
        (((first, second), value),) = own
        order = list(dict.fromkeys([first, second, *block]))
        # Entry (i, j) of the raw triangle, as working loadings.
        entries = np.einsum("ai,jb->ijab", triangle[:, order], unit[block])
        start = triangular(linalg.solve_triangular(triangle, near)[np.ix_(order, block)])
        free = np.tri(len(block), dtype=bool)
        if first == second:
            start[0, 0], free[0, 0] = value, False
            free[:, 0] &= value != 0
        else:
            along = np.array([value, np.sqrt(1 - value**2)])
            start[1, :2], free[1] = np.hypot(*start[1, :2]) * along, False
            free[:, 1] &= abs(value) != 1
            directions.append(np.tensordot(along, entries[1, :2], 1))
        origin += np.tensordot(start, entries)
        directions += list(entries[free])
    return Subspace(origin.ravel(), np.reshape(directions, (-1, count**2)).T)
