"""A regression's row scores, with what fixed effects and their correction add to them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlereg.derivatives import Array
from mlereg.families.outcome import Outcome
from mlereg.inference.sandwich import dense_scores
from mlereg.likelihood.absorbed import Absorbed
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Layout
from mlereg.linalg.matrix import Matrix


@dataclass(frozen=True)
class RowScores:
    """A `RowSlopes` at a working `point`.

    Attributes
    ----------
    effects, response
        The working effects, and how they follow the point. A coefficient's score includes the
        scores of the effects that it moves, so that they need no place in a sandwich.
    share
        Each row's share of a restricted likelihood's slopes, with which the scores sum to zero.
    widening
        Factors for each row's slopes.
    """

    layout: Layout
    point: Array
    absorbed: Absorbed
    effects: Array
    response: Array
    share: Callable[[Block], Array] | None = None
    widening: Callable[[Block], Array] | None = None

    def prepared(self, rows: Block) -> Block:
        return self.absorbed.applied(self.effects, self.layout.in_basis(rows))

    def __call__(self, rows: Block) -> tuple[Block, Array]:
        block = self.prepared(rows)
        slopes = self.layout.row_derivatives(self.point, 1, block).gradient
        slopes = slopes if self.share is None else slopes + self.share(block)
        slopes = slopes if self.widening is None else slopes * self.widening(block)
        if not self.absorbed.terms:
            return block, slopes
        scores = dense_scores(block, slopes)
        for i in self.absorbed.equations:
            scores += self.absorbed.lookup(self.response, block, i).T * slopes[i]
        return Block(Outcome(), (Matrix(scores),), (None,), block.weights), np.ones((1, len(block)))
