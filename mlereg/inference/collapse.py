"""Find the directions of the coefficients in which a sandwich has nothing to go on.

At a maximum the scores sum to zero. Where only one cluster, or one row, informs a
direction, its own sum is therefore zero whatever the data, and the sandwich leaves out
that direction's variance. Every function that moves along it gets too small an error.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from mlereg.derivatives import Array
from mlereg.inference.estimate import RowSlopes
from mlereg.likelihood.block import Block, add_each

# A sum of products is zero if it is this small beside its terms.
ROUNDING = 1e-12
# A smaller share of a function's variance is the noise of its numerical slopes.
_SHARE = 1e-8


def loads(part: Array, whole: Array) -> Array:
    """Flag the functions that owe `part` of their `whole` variance to some directions."""
    return part > _SHARE * whole


def squares(rows: Array) -> Array:
    return np.einsum("...k,...k->...", rows, rows)


def null_directions(matrix: Array, tolerance: float) -> Array:
    """Return orthonormal columns along which a symmetric matrix is below `tolerance`."""
    if exceeds(matrix, tolerance):
        return matrix[:, :0]
    values, vectors = np.linalg.eigh(matrix)
    return vectors[:, values <= tolerance]


def exceeds(matrix: Array, tolerance: float) -> bool:
    """Whether every eigenvalue is above `tolerance`, at a tenth of the cost of finding them."""
    return not len(matrix) or not lapack.dpotrf(matrix - tolerance * np.eye(len(matrix)))[1]


def marked_products(at: RowSlopes, rows: Block, marks: Array | None = None) -> list[Array]:
    """Sum each equation's score products; with `marks`, times their powers 0, 1 and 2."""

    def products(span: slice) -> list[Array]:
        block, slopes = at(rows.take(span))
        powers = [1.0] if marks is None else [1.0, marks[span], marks[span] ** 2]
        return [
            np.array([matrix.cross(matrix, power * weights) for power in powers])
            for matrix, weights in zip(block.matrices, block.weigh(slopes**2), strict=True)
        ]

    with np.errstate(all="ignore"):
        return reduce(add_each, map(products, rows.spans))


def _between_clusters(products: Array) -> Array:
    """Return a matrix that vanishes along the directions that a single cluster informs.

    Give each cluster a random mark r. If the row scores S v are zero outside one cluster,
    r S v is a multiple of S v; otherwise it almost surely leaves the span of S. So these
    are the residual products of r S on S, which need no matrix for each cluster.
    """
    if len(products) == 1 or not products.size:
        return products[0]
    plain, marked, twice = products
    units = np.sqrt(np.where(plain.diagonal() > 0, plain.diagonal(), 1.0))
    root, order, rank, _ = lapack.dpstrf(plain / units / units[:, None], ROUNDING / 100)
    kept = order[:rank] - 1
    scaled = marked[kept] / units[kept, None]
    explained = linalg.solve_triangular(root[:rank, :rank], scaled, trans="T")
    return twice - explained.T @ explained


def blind_directions(
    axes: Array, meat: Array, core: Array, unit: float, products: Callable[[], list[Array]]
) -> Array:
    """Return the collapsed directions, as orthonormal combinations of the working `axes`.

    `core` is `meat` along those axes, and `unit` its usual size. A singular core is not
    proof, since any with fewer clusters than coefficients is singular. Only then are
    `products` taken, by equation: a two-valued outcome ties one's scores to another's.
    """

    def tolerance(terms: Array) -> float:
        return ROUNDING * (terms @ axes**2).max(initial=unit)

    if exceeds(core, tolerance(meat.diagonal())):
        return core[:, :0]
    found = products()
    terms = meat.diagonal() + np.concatenate([each[0].diagonal() for each in found])
    between = linalg.block_diag(*map(_between_clusters, found))
    return null_directions(core + axes.T @ between @ axes, tolerance(terms))
