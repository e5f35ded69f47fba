"""Find collinear columns, and a basis in which the others are well conditioned.

Normal equations square a design's condition number. Where that would cost
digits, the engine works with Q = X R^-1 and solves for R times the coefficients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.likelihood.block import BLOCK_ROWS, Block, Rows, Summable, sample_step
from mlereg.likelihood.matrix import Matrix
from mlereg.optimize.quadratic import inflation, inverse_root

# Up to this variance inflation, normal equations keep 9 digits of the standard errors.
WELL_CONDITIONED = 1e6
# A column is collinear if the others explain it to within the rounding of that sum.
COLLINEAR = 1e-13


@dataclass(frozen=True)
class Basis:
    """One equation's working basis.

    Attributes
    ----------
    triangle
        R, or None where the columns serve as they are.
    dense_only
        Whether R leaves the dummy columns alone, so that they can stay sparse.
    """

    width: int
    triangle: Array | None = None
    dense_only: bool = False

    @property
    def log_volume(self) -> float:
        """The log of |det R|."""
        return 0.0 if self.triangle is None else np.log(np.abs(self.triangle.diagonal())).sum()

    def apply(self, matrix: Matrix) -> Matrix:
        if self.triangle is None:
            return matrix
        if self.dense_only:
            columns = matrix.dense_columns
            return Matrix(
                _solve(self.triangle[np.ix_(columns, columns)], matrix.dense), matrix.sparse
            )
        return Matrix(_solve(self.triangle, matrix.to_array()))

    def without_first(self) -> "Basis":
        """Return a basis for all columns but the first."""
        if self.triangle is None or self.width == 1:
            return Basis(self.width - 1)
        return Basis(self.width - 1, upper_triangle(self.triangle[:, 1:]))

    def to_working(self, coefficients: Array) -> Array:
        return coefficients if self.triangle is None else self.triangle @ coefficients

    def to_raw(self, coefficients: Array) -> Array:
        if self.triangle is None:
            return coefficients
        return linalg.solve_triangular(self.triangle, coefficients, check_finite=False)


def upper_triangle(matrix: Array) -> Array:
    """Return R of the QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _solve(triangle: Array, columns: Array) -> Array:
    """Return (X R^-1)' by substitution, which unlike a product with the inverse is stable."""
    # The first column, usually the constant, goes alone, so that a mean is subtracted exactly.
    solved = np.multiply(triangle[0, :, None], columns[0] / -triangle[0, 0])
    solved[0] = 0.0
    solved += columns
    for j, row in enumerate(solved):
        if j > 1:
            row -= triangle[1:j, j] @ solved[1:j]
        row *= 1 / triangle[j, j]
    return solved


@dataclass(frozen=True)
class Rank:
    """Which columns stay; each of the others is ``aliases.T @`` the kept ones."""

    kept: Array
    aliases: Array
    basis: Basis

    @classmethod
    def full(cls, basis: Basis) -> "Rank":
        return cls(np.arange(basis.width), np.zeros((basis.width, 0)), basis)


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


def independent_columns(whole: Array) -> tuple[Array, Array, Array]:
    """From a square R, return the kept positions, their own R, and the others in their terms."""
    norms = np.linalg.norm(whole, axis=0)
    kept = np.flatnonzero(norms > 0)
    triangle, checked = upper_triangle(whole[:, kept]), 0
    while checked < len(kept):
        head = triangle[:checked, :checked]
        weights = linalg.solve_triangular(head, triangle[:checked, checked], check_finite=False)
        rounding = norms[kept[checked]] + np.abs(weights) @ norms[kept[:checked]]
        if abs(triangle[checked, checked]) > COLLINEAR * rounding:
            checked += 1
            continue
        kept = np.delete(kept, checked)
        if len(kept):
            triangle = linalg.qr_delete(np.eye(len(triangle)), triangle, checked, which="col")[1]
    dropped = np.setdiff1d(np.arange(len(whole)), kept)
    both = upper_triangle(whole[:, np.concatenate([kept, dropped])])[: len(kept)]
    triangle = both[:, : len(kept)]
    aliases = linalg.solve_triangular(triangle, both[:, len(kept) :])
    # Weights that are mere rounding would blur the test of whether new rows are estimable.
    shares = np.abs(aliases) * norms[kept, None]
    return kept, triangle, np.where(shares > 1e-11 * shares.sum(axis=0), aliases, 0.0)
