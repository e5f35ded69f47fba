"""The first-order bias that many estimated effects give the other coefficients' score.

With V the covariance that the effects lend a row's predictors, and l its log-likelihood, the row's
slope in predictor c falls short on average by

    t_c = sum over a and b of V_ab E[l_c (l_ab + l_a l_b)] / 2

(Firth, 1993, with the effects' variance alone). The effects stay at their maximum, so what they
can take up of t is projected out, and the rest is added to the score.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.likelihood.absorbed import Absorbed
from mlereg.likelihood.block import BLOCK_ROWS, Block, add_each
from mlereg.likelihood.expected import Integrand, expectation, row_information
from mlereg.likelihood.objective import Layout, Likelihood, sum_gradient
from mlereg.linalg.bordered import Bordered, Elimination, Inverse


@dataclass(frozen=True)
class ScoreBias:
    """The bias at a `point`, on rows that hold their effects as offsets.

    Attributes
    ----------
    dummies
        Flags for the coefficients that are effects too, as those of a plain factor are.
    observed
        Whether the model cannot draw its rows, so that each outcome stands for its distribution.
    sampled
        Whether the weights are for sampling, and so enter a variance squared.
    """

    layout: Layout
    absorbed: Absorbed
    point: Array
    dummies: Array
    observed: bool
    sampled: bool

    def shortfall(self, likelihood: Likelihood) -> Array:
        """Return what to add to the score."""
        absorbed, information = self.absorbed, likelihood.total(self._information)
        eliminated = Elimination.of(information, absorbed.free[: absorbed.split])
        inverse = eliminated.over(np.append(absorbed.free[absorbed.split :], self.dummies))[0]
        on_effects, own = likelihood.total(partial(self._sums, inverse), add_each)
        levels, border = np.split(inverse.solve(np.append(on_effects, own)), [absorbed.split])
        taken = information.cross.T @ levels + information.corner @ border
        return own - taken[len(taken) - len(own) :]

    def _information(self, block: Block) -> Bordered:
        def rows(piece: Block) -> Array:
            if self.observed:
                return -self.layout.row_derivatives(self.point, 2, piece).hessian
            return row_information(self.layout, self.point, piece)

        weights = block.weigh(np.concatenate(list(map(rows, _pieces(block))), axis=-1))
        parts = list(enumerate(block.matrices))
        return self.absorbed.products(block, parts, lambda a, b: weights[a, b])

    def _sums(self, inverse: Inverse, block: Block) -> list[Array]:
        slopes = np.concatenate([self._slopes(inverse, piece) for piece in _pieces(block)], axis=-1)
        slopes = block.weigh(block.weigh(slopes) if self.sampled else slopes)
        return [self.absorbed.sums(block, slopes), sum_gradient(block.matrices, slopes)]

    def _slopes(self, inverse: Inverse, block: Block) -> Array:
        with_dummies = [i for i, span in enumerate(self.layout.spans) if self.dummies[span].any()]
        own = sorted({*self.absorbed.equations, *with_dummies})
        covariance = self.absorbed.row_covariances(
            inverse, block, list(enumerate(block.matrices)), own
        )

        def integrand(rows: Derivatives, row: Any) -> Array:
            bent = rows.hessian[np.ix_(own, own)] + rows.gradient[own] * rows.gradient[own, None]
            return rows.gradient * (covariance[..., row] * bent).sum(axis=(0, 1)) / 2

        return self._mean(integrand, block)

    def _mean(self, integrand: Integrand, block: Block) -> Array:
        if self.observed:
            return integrand(
                self.layout.row_derivatives(self.point, 2, block), np.arange(len(block))
            )
        return expectation(self.layout, self.point, block, 2, integrand)


def _pieces(block: Block) -> list[Block]:
    """Cut a block that has grown to match its levels, since each row here has many outcomes."""
    return [
        block.take(slice(start, start + BLOCK_ROWS)) for start in range(0, len(block), BLOCK_ROWS)
    ]
