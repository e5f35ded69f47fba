"""Scores widened by their rows' leverage, for HC2 and HC3."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mlereg.derivatives import Array
from mlereg.inference.row_scores import RowScores
from mlereg.likelihood.block import Block, Rows, add_each
from mlereg.linalg.bordered import Bordered, Elimination, Inverse

# A row with less of its residual left than this is fitted exactly, and its score is rounding.
_EXACT = 1e-10


@dataclass(frozen=True)
class Widening:
    """Each equation's leverage is that of weighted least squares, with its expected information.

    `sampled` weights count towards it, as frequencies do not.
    """

    at: RowScores
    inverses: list[Inverse]
    power: float
    sampled: bool

    @classmethod
    def of(
        cls, at: RowScores, rows: Rows, free: Array, penalty: Array, power: float, sampled: bool
    ) -> Widening:
        """`free` flags the coefficients that were estimated."""
        inverses = []
        for i, gram in enumerate(rows.total(partial(_grams, at), add_each)):
            own, span = at.absorbed.only(i), at.layout.spans[i]
            further = own.free[own.split :]
            gram = replace(
                gram, corner=gram.corner + np.diag(np.append(0.0 * further, penalty[span]))
            )
            inverses.append(
                Elimination.of(gram, own.free[: own.split]).over(np.append(further, free[span]))[0]
            )
        return cls(at, inverses, power, sampled)

    def __call__(self, block: Block) -> Array:
        """Return the (equations, rows) factors, for a block in the basis."""
        weights, absorbed = _weights(self.at, block), self.at.absorbed
        variances = [
            absorbed.only(i).row_covariances(inverse, block, [(i, block.matrices[i])], [i])[0, 0]
            for i, inverse in enumerate(self.inverses)
        ]
        rest = 1 - (block.weigh(weights) if self.sampled else weights) * variances
        return np.where(rest > _EXACT, rest, np.inf) ** -self.power


def _weights(at: RowScores, block: Block) -> Array:
    linked, predictors = at.layout.linked, at.layout.predictors(at.point, block)
    # Under select=, a row that was not selected has no outcome to guess its information from.
    return np.nan_to_num(linked.information(block.outcome, predictors).diagonal().T)


def _grams(at: RowScores, rows: Block) -> list[Bordered]:
    block = at.prepared(rows)
    weights = block.weigh(_weights(at, block))
    return [
        at.absorbed.only(i).products(block, [(i, matrix)], lambda a, _: weights[a])
        for i, matrix in enumerate(block.matrices)
    ]
