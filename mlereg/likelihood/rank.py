"""Find collinear columns, and choose a basis in which the others are well conditioned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.likelihood.block import BLOCK_ROWS, Block, Rows, Summable, sample_step
from mlereg.linalg.basis import Basis, independent_columns, upper_triangle
from mlereg.linalg.matrix import Matrix
from mlereg.linalg.roots import inflation, inverse_root

# Up to this variance inflation, normal equations keep 9 digits of the standard errors.
WELL_CONDITIONED = 1e6


@dataclass(frozen=True)
class Rank:
    """Which columns stay; each of the others is ``aliases.T @`` the kept ones."""

    kept: Array
    aliases: Array
    basis: Basis

    @classmethod
    def full(cls, basis: Basis) -> Rank:
        return cls(np.arange(basis.width), np.zeros((basis.width, 0)), basis)

    def among(self, places: Array, width: int) -> Rank:
        """Return the rank of `width` columns, of which all but these `places` stay as they are."""
        if len(places) == width:
            return self
        kept = np.setdiff1d(np.arange(width), np.delete(places, self.kept))
        own, aliases = (
            np.searchsorted(kept, places[self.kept]),
            np.zeros((len(kept), width - len(kept))),
        )
        aliases[own], triangle = self.aliases, None
        if self.basis.triangle is not None:
            triangle = np.eye(len(kept))
            triangle[np.ix_(own, own)] = self.basis.triangle
        return Rank(kept, aliases, Basis(len(kept), triangle, self.basis.dense_only))


def analyse(rows: Rows, count: int, layouts: Sequence[tuple[int, Array]]) -> list[Rank]:
    """Leave out each column that earlier ones explain, and choose a basis for the rest.

    `layouts` holds each equation's width and the positions of its ordinary columns.
    """
    step = sample_step(count, sum(width for width, _ in layouts))
    # Columns that are independent in a sample are so in the whole, and its basis serves.
    rough = rows.on_sample(partial(_ranks, layouts), step) if step > 1 else [None] * len(layouts)
    return [
        rank if rank and len(rank.kept) == width else _analyse(rows, i, width, dense)
        for i, (rank, (width, dense)) in enumerate(zip(rough, layouts, strict=True))
    ]


def _ranks(layouts: Sequence[tuple[int, Array]], sample: Block) -> list[Rank]:
    return [_analyse(sample, i, *layout) for i, layout in enumerate(layouts)]


def grams(block: Block) -> list[Array]:
    """Return each equation's weighted cross-product."""
    return [matrix.cross(matrix, block.weights) for matrix in block.matrices]


def _analyse(rows: Summable, equation: int, width: int, dense_columns: Array) -> Rank:
    def gram_in(basis: Basis) -> Array:
        def gram(block: Block) -> Array:
            matrix = basis.apply(block.matrices[equation])
            return matrix.cross(matrix, block.weights)

        return rows.total(gram)

    gram = gram_in(Basis(width))
    if _well_conditioned(gram):
        return Rank.full(Basis(width))
    if 0 < len(dense_columns) < width:
        part = triangular_factor(rows, lambda b: (Matrix(b.matrices[equation].dense), b.weights))
        kept, part, _ = independent_columns(part)
        if len(kept) == len(dense_columns):
            triangle = np.eye(width)
            triangle[np.ix_(dense_columns, dense_columns)] = part
            if _well_conditioned(gram_in(basis := Basis(width, triangle, dense_only=True))):
                return Rank.full(basis)
    whole = triangular_factor(rows, lambda block: (block.matrices[equation], block.weights))
    kept, triangle, aliases = independent_columns(whole)
    plain = _well_conditioned(gram[np.ix_(kept, kept)])
    return Rank(kept, aliases, Basis(len(kept), None if plain else triangle))


def _well_conditioned(gram: Array) -> bool:
    root = inverse_root(gram)
    return root is not None and inflation(gram, root) < WELL_CONDITIONED


def triangular_factor(rows: Summable, select: Callable[[Block], tuple[Matrix, Any]]) -> Array:
    """Return R from the QR decomposition of a weighted matrix, a block at a time."""

    def stack(upper: Array, lower: Array) -> Array:
        return upper_triangle(np.vstack([upper, lower]))

    def factor(block: Block) -> Array:
        matrix, weights = select(block)
        triangle = np.zeros((matrix.width, matrix.width))
        for start in range(0, matrix.rows, BLOCK_ROWS):
            span = slice(start, start + BLOCK_ROWS)
            columns = matrix.take(span).to_array()
            columns = columns if weights is None else columns * np.sqrt(weights[span])
            triangle = stack(columns.T, triangle)
        return triangle

    return rows.total(factor, stack)


def spans_constant(rows: Summable, equation: int) -> bool:
    """Whether some sum of an equation's columns is constant."""

    def with_ones(block: Block) -> tuple[Matrix, None]:
        return Matrix(np.vstack([block.matrices[equation].to_array(), np.ones(len(block))])), None

    whole = triangular_factor(rows, with_ones)
    return bool(abs(whole[-1, -1]) < 1e-7 * np.linalg.norm(whole[:, -1]))
