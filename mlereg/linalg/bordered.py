"""Symmetric matrices with a small block for each of many levels, and a dense border.

The blocks are eliminated exactly, so that nothing grows as the square of the levels.
A vector has the k entries of all G levels first, as (k, G) flattened, and then the border's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mlereg.derivatives import Array
from mlereg.linalg.roots import inverse_root

# An array, or where most of it is zero, one of scipy's sparse arrays.
type Cross = Any
# A pivot or an eigenvalue this small, beside its diagonal, is rounding error.
_NULL = 1e-12
# Entries of an inverse that are held at once.
_MOST_ENTRIES = 4_000_000


@dataclass(frozen=True)
class Bordered:
    """The (k, k, G) `blocks`, their (k G, m) `cross` with the border, and its (m, m) `corner`."""

    blocks: Array
    cross: Cross
    corner: Array

    def __add__(self, other: Bordered) -> Bordered:
        parts = self.blocks + other.blocks, self.cross + other.cross, self.corner + other.corner
        return Bordered(*parts)


@dataclass(frozen=True)
class Inverse:
    """The inverse of a `Bordered` matrix, in which whatever is held has rows of zero.

    Attributes
    ----------
    blocks
        The blocks' own inverses.
    reach
        Those times the cross: how the levels follow the border.
    root
        Columns whose products invert the border's Schur complement.
    """

    blocks: Array
    reach: Cross
    root: Array

    @cached_property
    def by_level(self) -> Cross:
        """`reach`, laid out so that one read from memory brings a level's row."""
        return self.reach if sparse.issparse(self.reach) else np.ascontiguousarray(self.reach)

    def steps(self, vector: Array) -> tuple[Array, Array]:
        """Return two vectors that add up to the product: the levels' own, and the border's."""
        levels, border = np.split(vector, [self.reach.shape[0]])
        shared = self.root @ (self.root.T @ (border - self.reach.T @ levels))
        own = np.concatenate([times_blocks(self.blocks, levels), 0 * border])
        return own, np.concatenate([-(self.reach @ shared), shared])

    def solve(self, vector: Array) -> Array:
        return np.add(*self.steps(vector))


@dataclass(frozen=True)
class Elimination:
    """A `Bordered` matrix with its blocks eliminated, which leaves the border's `schur` complement.

    A block that is not positive definite counts with the sizes of its pivots, and is `upward`.
    """

    blocks: Array
    reach: Cross
    schur: Array
    sizes: Array
    log_det: float
    upward: Array

    @classmethod
    def of(cls, matrix: Bordered, free: Array) -> Elimination:
        """Eliminate the levels' entries that are `free`, and hold the others."""
        inverse, pivots = _invert_blocks(matrix.blocks, free.reshape(matrix.blocks.shape[1:]))
        reach = times_blocks(inverse, matrix.cross)
        schur = matrix.corner - dense(matrix.cross.T @ reach)
        log_det = np.log(np.abs(pivots[pivots != 0])).sum()
        return cls(inverse, reach, schur, np.abs(matrix.corner.diagonal()), log_det, pivots < 0)

    def over(self, free: Array) -> tuple[Inverse, float]:
        """Invert with the border's first columns, where `free`; and give the log determinant.

        That is NaN unless the matrix is positive semidefinite. Eigenvalues count by their sizes.
        """
        kept = np.flatnonzero(free)
        schur, log_det = self.schur[np.ix_(kept, kept)], np.nan
        own = inverse_root(schur)
        if own is not None:
            log_det = -2 * np.log(own.diagonal()).sum()
        else:
            units = np.sqrt(np.where(self.sizes[kept] > 0, self.sizes[kept], 1.0))
            values, vectors = np.linalg.eigh(np.nan_to_num(schur) / units / units[:, None])
            solid = np.abs(values) > _NULL
            own = vectors[:, solid] / np.sqrt(np.abs(values[solid])) / units[:, None]
            log_det = np.log(values[solid]).sum() + 2 * np.log(units).sum()
        root = np.zeros((len(free), own.shape[1]))
        root[kept] = own
        inverse = Inverse(self.blocks, self.reach[:, : len(free)], root)
        return inverse, np.nan if self.upward.any() else self.log_det + log_det


def dense(matrix: Cross) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def times_blocks(blocks: Array, right: Cross) -> Cross:
    """Multiply a vector or a matrix by the block-diagonal matrix."""
    if not blocks.size:
        return right
    if sparse.issparse(right):
        whole = sparse.block_array([[sparse.diags_array(each) for each in row] for row in blocks])
        return whole.tocsr() @ right
    parts = right.T.reshape(*right.shape[1:], *blocks.shape[1:])
    return np.einsum("abg,...bg->...ag", blocks, parts).reshape(right.T.shape).T


def _invert_blocks(blocks: Array, free: Array) -> tuple[Array, Array]:
    """Return the inverses and the pivots, from L D L' on all levels at once."""
    count, left = len(blocks), blocks.copy()
    rows = np.eye(count)[:, :, None] * np.ones(blocks.shape[2])  # those of the inverse of L
    inverse, pivots = np.zeros_like(blocks), np.zeros(blocks.shape[1:])
    for a in range(count):
        solid = free[a] & (np.abs(left[a, a]) > _NULL * np.abs(blocks[a, a]) + np.finfo(float).tiny)
        pivots[a] = np.where(solid, left[a, a], 0.0)
        reciprocal = solid / np.where(solid, pivots[a], 1.0)
        inverse += rows[a] * rows[a][:, None] * np.abs(reciprocal)
        for b in range(a + 1, count):
            share = left[b, a] * reciprocal
            left[b], rows[b] = left[b] - share * left[a], rows[b] - share * rows[a]
    return inverse, pivots


def entries_on_rows(inverse: Inverse, levels: Array, further: list[Array]) -> list[list[Array]]:
    """Return the inverse's entries among each row's effects: its level's, and then the border's.

    The rows' `levels` ascend, and `further` holds their places in the border.
    """
    count, size = inverse.blocks.shape[1:]
    if not further:
        return [list(each) for each in inverse.blocks.take(levels, axis=2)]
    corner, blocks = inverse.root @ inverse.root.T, inverse.blocks.copy()
    cross, step = np.empty((count, len(further), len(levels))), 1 + _MOST_ENTRIES // len(corner)
    for first in range(0, size, step):
        last = min(first + step, size)
        rows = slice(*np.searchsorted(levels, [first, last]))
        reach = [inverse.reach[a * size + first : a * size + last] for a in range(count)]
        for a, own in enumerate(reach):
            following = own @ corner
            blocks[a, :, first:last] += [(each * following).sum(axis=1) for each in reach]
            cross[a, :, rows] = [-following[levels[rows] - first, each[rows]] for each in further]
    top = [[*blocks[a].take(levels, axis=1), *cross[a]] for a in range(count)]
    return top + [
        [*cross[:, c], *(corner[own, each] for each in further)] for c, own in enumerate(further)
    ]


def trace_products(inverse: Inverse, matrices: list[Bordered]) -> Array:
    """Return tr(H^-1 A H^-1 B) for each pair of `matrices`, whose blocks are single numbers."""
    own, reach, root = inverse.blocks.ravel(), inverse.reach, inverse.root
    # In coordinates where the levels no longer follow the border, H is block diagonal.
    diagonals, crosses, corners = [], [], []
    for each in matrices:
        cross = each.cross - times_blocks(each.blocks, reach)
        corner = each.corner - dense(reach.T @ each.cross) - dense(cross.T @ reach)
        diagonals.append(each.blocks.ravel() * own)
        crosses.append(times_blocks(np.sqrt(inverse.blocks), cross))
        corners.append((root.T @ corner @ root).ravel())
    total = np.inner(diagonals, diagonals) + np.inner(corners, corners)
    if len(own):
        covariance = root @ root.T
        total += 2 * np.array(
            [[(dense(a.T @ b) * covariance).sum() for a in crosses] for b in crosses]
        )
    return total
