"""One piece's log integral over its effects, and the exact slopes of that.

With the mode m, its information H and a root S of H^-1, a level's integral is |S| times a weighted
sum of its density f at m + S x, for Gauss-Hermite nodes x. One node is Laplace's approximation.
The slopes have three parts: the mean slope of log f at the nodes; that of S, which is -<M, dH> / 2
for a matrix M that is H^-1 under Laplace; and that of m, for which one solve with H serves all
coefficients.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mlereg.derivatives import Array
from mlereg.likelihood.mixed.modes import Mode
from mlereg.likelihood.third import curvature_slopes
from mlereg.linalg.bordered import entries_on_rows

# Rows times nodes that are evaluated at once.
_BATCH = 24_000


class Slopes(NamedTuple):
    """Each row's share of the slopes: in its predictors, and in the columns of its effects."""

    predictors: Array
    columns: Array


class _Means(NamedTuple):
    """The nodes' mean `rows` and slopes in the `effects`, and M's entries on each row."""

    rows: Slopes
    effects: Array
    spread: list[list[Array]]


@cache
def _rule(nodes: int, count: int) -> tuple[Array, Array]:
    """Return (count, points) nodes, and the logs of their weights over the normal density."""
    x, weights = special.roots_hermitenorm(nodes)
    logs = np.log(weights / weights.sum()) + x**2 / 2
    chosen = np.array(list(product(range(nodes), repeat=count))).T
    return x[chosen], logs[chosen].sum(axis=0)


def integrate(
    mode: Mode, nodes: int, order: int, noisy: bool, restricted: Array | None = None
) -> tuple[float, Slopes | None]:
    """Return the log integral, and for `order` 1 its slopes.

    Under REML, `restricted` is a root of the covariance of the location's coefficients.
    """
    value = float(mode.heights.sum() - mode.log_det / 2)
    if nodes > 1:
        gain, means = _by_quadrature(mode, nodes, order)
        value += gain
    else:
        means = _at_mode(mode) if order else None
    return value, means and _with_movement(mode, means, noisy, restricted)


def _at_mode(mode: Mode) -> _Means:
    structure, slopes = mode.given.structure, mode.rows.gradient
    columns = np.array(
        [slopes[i] * u for i, u in zip(structure.equations, mode.on_rows, strict=True)]
    )
    places = [
        mode.given.block.groups[f].codes + (span.start - structure.absorbed.split) * bool(f)
        for f, span in zip(structure.groupings, structure.spans, strict=True)
    ]
    further = places[len(mode.inverse.blocks) :]
    return _Means(
        Slopes(slopes, columns), mode.slopes, entries_on_rows(mode.inverse, places[0], further)
    )


def _batches(nodes: int, count: int, rows: int) -> Iterator[tuple[Array, Array]]:
    (x, logs), size = _rule(nodes, count), max(1, _BATCH // rows)
    return ((x[:, i : i + size], logs[i : i + size]) for i in range(0, len(logs), size))


def _by_quadrature(mode: Mode, nodes: int, order: int) -> tuple[float, _Means | None]:
    """Return the gain over Laplace's approximation, for a piece of one grouping."""
    given, block, levels = mode.given, mode.given.block, mode.given.piece.units
    equations, count, rows = list(given.structure.equations), len(given.structure), len(block)
    root = np.linalg.cholesky(mode.inverse.blocks.T).transpose(1, 2, 0)
    centre = mode.effects.reshape(count, 1, -1)
    total, slopes, columns, first, second = np.zeros((5, 1))
    for x, logs in _batches(nodes, count, rows):
        u, shape = centre + x.T @ root, (len(logs), rows)
        on_rows = u.take(levels.codes, axis=2)
        flat = [
            np.broadcast_to(each, shape).ravel() if np.ndim(each) else each
            for each in given.shifted(given.fixed, on_rows)
        ]
        found = given.linked.log_likelihood(given.piece.repeated(len(logs)), flat, order)
        heights = levels.sums(block.weigh(found.value.reshape(shape))) - (u * u).sum(axis=0) / 2
        # Outside a link's domain or the support there is no density.
        shares = np.fmax(np.exp(heights - mode.heights + logs[:, None]), 0.0)
        total = total + shares.sum(axis=0)
        if order:
            weights = block.weigh(shares.take(levels.codes, axis=1))
            weighted = found.gradient.reshape(-1, *shape) * weights
            weighted = weighted if shares.all() else np.where(weights > 0, weighted, 0.0)
            own = weighted[equations]
            in_effects = levels.sums(own * given.columns[:, None]) - u * shares
            slopes, columns = slopes + weighted.sum(axis=1), columns + (own * on_rows).sum(axis=1)
            first, second = first + in_effects.sum(axis=1), second + x @ in_effects
    if not order:
        return np.log(total).sum(), None
    # dS = -S P(S' dH S), where P keeps the lower triangle and halves the diagonal.
    turned = np.eye(count)[:, :, None] + np.einsum("cag,cbg->abg", root, second / total)
    half = turned * (np.tri(count) - np.eye(count) / 2)[:, :, None]
    spread = np.einsum("acg,cdg,bdg->abg", root, half + half.transpose(1, 0, 2), root)
    each_row = total.take(levels.codes)
    means = Slopes(slopes / each_row, columns / each_row), (first / total).ravel()
    return np.log(total).sum(), _Means(
        *means, [list(each) for each in spread.take(levels.codes, 2)]
    )


def _with_movement(mode: Mode, means: _Means, noisy: bool, restricted: Array | None) -> Slopes:
    """Add the slopes that come from the movement of the mode and of its information."""
    given, hessian, columns = mode.given, mode.rows.hessian, means.rows.columns
    equations, block = given.structure.equations, given.block
    variances: dict[tuple[int, int], Any] = dict.fromkeys(product(equations, equations), 0.0)
    for a, i in enumerate(equations):
        for j in set(equations):
            reach = sum(
                given.columns[b] * means.spread[a][b] for b, e in enumerate(equations) if e == j
            )
            columns[a] += hessian[i, j] * reach
            variances[i, j] = variances[i, j] + given.columns[a] * reach
    if restricted is not None:
        # The information is least squares' minimum over the effects, so those may be held.
        i, design = equations[0], block.matrices[equations[0]]
        following = given.structure.on_rows(mode.profile[0] @ restricted, block)
        span = np.flatnonzero(restricted.any(axis=1))
        own = np.zeros((restricted.shape[1], len(block))) + design.dot(restricted[span].T)
        residuals = own + sum(z * each.T for z, each in zip(given.columns, following, strict=True))
        variances[i, i] = variances[i, i] + np.einsum("pn,pn->n", residuals, residuals)
        columns += [hessian[i, i] * np.einsum("pn,np->n", residuals, each) for each in following]
    bends = curvature_slopes(given.rows, mode.predictors, variances, noisy)
    adjoint = given.structure.on_rows(mode.inverse.solve(means.effects + given.sums(bends)), block)
    moves = given.shifted([0.0] * len(bends), adjoint)
    for j in set(equations):
        bends += hessian[j] * moves[j]
    for a, i in enumerate(equations):
        columns[a] += bends[i] * mode.on_rows[a] + mode.rows.gradient[i] * adjoint[a]
    return Slopes(means.rows.predictors + bends, columns)
