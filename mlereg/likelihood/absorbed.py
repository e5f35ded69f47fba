"""Fixed effects: where each stands among all of them, and sums over their levels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mlereg.derivatives import Array
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import slices_of
from mlereg.linalg.bordered import Bordered, Cross, Inverse
from mlereg.linalg.matrix import Indicators, Matrix

# Designs, each with the position of its equation.
Parts = Sequence[tuple[int, Matrix]]
# From two equations to each row's weight in their product.
Weights = Callable[[int, int], Array]
# Levels and further dummies are crossed densely while there are this few cells per row.
_DENSE_CELLS = 8
_MOST_MOVES = 4_000_000  # held at once


class Term(NamedTuple):
    """The effects of one of a block's `groups` in one equation."""

    grouping: int
    equation: int
    size: int


@dataclass(frozen=True)
class Absorbed:
    """All effects, as one vector.

    The terms of grouping 0, the largest, come first, and are the blocks of a `Bordered` matrix.
    The further ones lead its border. Effects that are not `free` are zero, since others span them.
    """

    terms: tuple[Term, ...] = ()
    free: Array = field(default_factory=lambda: np.zeros(0, bool))

    @cached_property
    def spans(self) -> dict[Term, slice]:
        return dict(zip(self.terms, slices_of([term.size for term in self.terms]), strict=True))

    @cached_property
    def leading(self) -> list[Term]:
        return [term for term in self.terms if term.grouping == 0]

    @cached_property
    def split(self) -> int:
        """Where the further effects begin."""
        return sum(term.size for term in self.leading)

    @cached_property
    def equations(self) -> list[int]:
        return sorted({term.equation for term in self.terms})

    def first(self, equation: int) -> slice:
        """Return the effects that carry an equation's constant."""
        return next(span for term, span in self.spans.items() if term.equation == equation)

    def only(self, equation: int) -> Absorbed:
        own = {term: span for term, span in self.spans.items() if term.equation == equation}
        return Absorbed(
            tuple(own), np.concatenate([self.free[:0], *(self.free[s] for s in own.values())])
        )

    def lookup(self, values: Array, block: Block, equation: int) -> Array:
        """Add up each row's effects in one equation, of `values` that have effects first."""
        total = np.zeros(())
        for term, span in self.spans.items():
            if term.equation == equation:
                total = total + values[span].take(block.groups[term.grouping].codes, 0, mode="clip")
        return total

    def applied(self, values: Array, block: Block) -> Block:
        """Return the block with these effects in its offsets."""
        return block.shifted({i: self.lookup(values, block, i) for i in self.equations})

    def sums(self, block: Block, slopes: Array | Sequence[Array]) -> Array:
        """Sum each equation's row values into its effects."""
        parts = (block.groups[term.grouping].sums(slopes[term.equation]) for term in self.terms)
        return np.concatenate([np.zeros(0), *parts])

    def _border(self, block: Block, parts: Parts) -> Parts:
        further = self.terms[len(self.leading) :]
        own = (Matrix.of_groups(block.groups[t.grouping].codes, t.size) for t in further)
        return [*zip((term.equation for term in further), own, strict=True), *parts]

    def products(self, block: Block, parts: Parts, weights: Weights) -> Bordered:
        """Return the weighted cross-product of the effects' dummies and the `parts`."""
        border, leading = self._border(block, parts), [term.equation for term in self.leading]
        spans = slices_of([matrix.width for _, matrix in border])
        corner = np.zeros((sum(matrix.width for _, matrix in border),) * 2)
        for i, (a, left) in enumerate(border):
            for j, (b, right) in enumerate(border[: i + 1]):
                corner[spans[i], spans[j]] = left.cross(right, weights(a, b))
                corner[spans[j], spans[i]] = corner[spans[i], spans[j]].T
        if not leading:
            return Bordered(np.zeros((0, 0, 0)), corner[:0], corner)
        levels = block.groups[0]
        blocks = np.array([[levels.sums(weights(a, b)) for b in leading] for a in leading])
        dummies = sum(matrix.width - len(matrix.dense) for _, matrix in border)
        thin = dummies > _DENSE_CELLS * max(len(block) / len(levels.columns), 4)
        if thin:
            crosses = [[_thin_cross(levels, m, weights(a, b)) for a in leading] for b, m in border]
            return Bordered(blocks, sparse.block_array(crosses).T.tocsr(), corner)
        cross = np.empty((len(corner), len(leading), len(levels.columns)))
        for (b, matrix), span in zip(border, spans, strict=True):
            for i, a in enumerate(leading):
                own = cross[span, i]
                own[matrix.dense_columns] = levels.cross_dense(matrix.dense, weights(a, b))
                for group in matrix.sparse:
                    own[group.columns] = group.cross(levels, weights(a, b))
        return Bordered(blocks, cross.reshape(len(corner), self.split).T, corner)

    def row_moves(self, inverse: Inverse, block: Block, parts: Parts, equation: int) -> Array:
        """Return how each of the root's columns moves each row's predictor, levels following."""
        moves, start = np.zeros((inverse.root.shape[1], len(block))), 0
        for own, matrix in self._border(block, parts):
            if own == equation:
                moves += matrix.dot(inverse.root[start : start + matrix.width].T)
            start += matrix.width
        for term in self.leading:
            if term.equation == equation:
                rows = np.minimum(block.groups[0].codes, term.size - 1) + self.spans[term].start
                moves -= inverse.root.T @ inverse.by_level[rows].T
        return moves

    def row_covariances(
        self, inverse: Inverse, block: Block, parts: Parts, equations: Sequence[int]
    ) -> Array:
        """Return the (equations, equations, rows) covariance that `inverse` gives predictors."""
        found = np.zeros((len(equations), len(equations), len(block)))
        for span in _chunks(len(block), inverse.root.shape[1]):
            rows, own = block.take(span), [(i, matrix.take(span)) for i, matrix in parts]
            moves = [self.row_moves(inverse, rows, own, i) for i in equations]
            found[..., span] = [[np.einsum("kn,kn->n", a, b) for a in moves] for b in moves]
        places = [
            (a, equations.index(t.equation))
            for a, t in enumerate(self.leading)
            if t.equation in equations
        ]
        for a, i in places:
            for b, j in places:
                found[i, j] += inverse.blocks[a, b].take(block.groups[0].codes, mode="clip")
        return found


def _chunks(rows: int, width: int) -> Iterator[slice]:
    size = int(np.clip(_MOST_MOVES // max(width, 1), 1, 8192))
    return (slice(start, start + size) for start in range(0, rows, size))


def _thin_cross(levels: Indicators, matrix: Matrix, weights: Array) -> Cross:
    """Return the matrix's columns summed by level, as sparse (columns, levels)."""
    ordinary, shape = levels.cross_dense(matrix.dense, weights), (matrix.width, len(levels.columns))
    rows, columns = np.nonzero(ordinary)
    whole = sparse.csr_array(
        (ordinary[rows, columns], (matrix.dense_columns[rows], columns)), shape
    )
    for group in matrix.sparse:
        filled = group.codes < len(group.columns)
        cells = group.columns[group.codes[filled]], levels.codes[filled]
        whole = whole + sparse.csr_array((group.weighted(weights)[filled], cells), shape)
    return whole
