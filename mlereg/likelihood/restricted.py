"""The restricted likelihood (REML), and Cox and Reid's (1987) for other families like the normal.

It is the log-likelihood plus (p log 2 pi - log det X'WX) / 2, where X holds the location's p
columns and effects, and W each row's `Family.log_weight`: for the normal family 1 / sigma^2, as
in nlme's gls. The added term counts as free of the location, so that one climb does for all.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array, Derivatives, Predictors, collect
from mlereg.families.base import LOCATION
from mlereg.families.numerics import jets
from mlereg.families.numerics.special import LOG_ROOT_2PI
from mlereg.likelihood.absorbed import Absorbed
from mlereg.likelihood.block import Block, add_each
from mlereg.likelihood.objective import Layout, Likelihood, sum_gradient, sum_hessian
from mlereg.linalg.bordered import Bordered, Elimination, Inverse, trace_products
from mlereg.linalg.matrix import Matrix

_ROUNDING = 1e-10


@dataclass(frozen=True)
class Leverage:
    """The location's design, with the weights that it has at a `point`.

    `free` flags the location's further effects and then its columns, where they are estimated.
    """

    layout: Layout
    absorbed: Absorbed
    free: Array
    point: Array

    @cached_property
    def at(self) -> int:
        return self.layout.position(LOCATION)

    def log_weights(
        self, predictors: Predictors, var_weights: Any, rows: int, order: int
    ) -> Derivatives:
        """Return the rows' log weights, with derivatives in the other linear predictors."""
        linked = self.layout.linked
        u = jets.variables(linked.natural(predictors, var_weights))
        u[self.at].gradient = {}
        log = linked.family.log_weight(u)
        assert log is not None
        return linked.through_links(collect(log.orders(len(u)), order, rows), predictors)

    def _weights(self, block: Block, order: int) -> Derivatives:
        predictors = self.layout.predictors(self.point, block)
        log = self.log_weights(predictors, block.outcome.var_weights, len(block), order)
        if order > 1:
            log.hessian[...] += log.gradient * log.gradient[:, None]
        weight = np.exp(log.value)
        return Derivatives(weight, *(weight * part for part in log.parts[1:]))

    def _gram(self, block: Block, weights: Array) -> Bordered:
        return self.absorbed.products(
            block, [(self.at, block.matrices[self.at])], lambda *_: weights
        )

    def inverse(self, likelihood: Likelihood) -> tuple[Inverse, float]:
        """Return the inverse of X'WX, and the term that is added to the log-likelihood."""
        gram = likelihood.total(lambda b: self._gram(b, b.weigh(self._weights(b, 0).value)))
        inverse, log_det = Elimination.of(gram, self.absorbed.free[: self.absorbed.split]).over(
            self.free
        )
        return inverse, self.rank * LOG_ROOT_2PI - log_det / 2 - self.layout.bases[
            self.at
        ].log_volume

    @property
    def rank(self) -> int:
        return int(self.absorbed.free[: self.absorbed.split].sum() + self.free.sum())

    def _variances(self, inverse: Inverse, block: Block) -> Array:
        parts = [(self.at, block.matrices[self.at])]
        return self.absorbed.row_covariances(inverse, block, parts, [self.at])[0, 0]

    def slopes(self, inverse: Inverse, block: Block) -> Array:
        """Return the added term's slopes in each row's predictors; for the normal, its leverage."""
        return self._weights(block, 1).gradient * self._variances(inverse, block) / -2

    def sums(self, inverse: Inverse, block: Block) -> list[Any]:
        """Return the slopes, the rows' own curvature, and how each coefficient changes X'WX."""
        rows, factor = block.weigh(self._weights(block, 2)), self._variances(inverse, block) / -2
        matrices = list(block.matrices)
        matrices[self.at] = Matrix(np.zeros((0, len(block))))
        changes = (
            self._gram(block, slope * column)
            for matrix, slope in zip(matrices, rows.gradient, strict=True)
            for column in matrix.to_array()
        )
        own = (
            sum_gradient(matrices, rows.gradient * factor),
            sum_hessian(matrices, rows.hessian * factor),
        )
        return [*own, *changes]


@dataclass(frozen=True)
class Restricted:
    """The objective.

    Attributes
    ----------
    frozen, location
        Rows, and the location's raw coefficients, that give the means on which a weight depends.
    shared
        Whether all rows share their other parameters, and so every weight changes alike.
    """

    likelihood: Likelihood
    frozen: Likelihood
    location: Array
    absorbed: Absorbed
    free: Array
    shared: bool
    _level: list[float] = field(default_factory=list)

    def leverage(self, point: Array) -> Leverage:
        layout, held = self.likelihood.layout, point.copy()
        i = layout.position(LOCATION)
        held[layout.spans[i]] = layout.bases[i].to_working(self.location)
        return Leverage(layout, self.absorbed, self.free, held)

    def __call__(self, point: Array, order: int) -> Derivatives:
        whole, leverage = self.likelihood(point, 2 * bool(order)), self.leverage(point)
        if not whole.finite:
            return whole
        added = self._in_common(leverage) if self.shared else self._by_rows(leverage, order)
        if order == 0:
            return Derivatives(whole.value + added.value)
        others = np.delete(np.arange(len(point)), leverage.layout.spans[leverage.at])
        whole.gradient[others] += added.gradient
        whole.hessian[np.ix_(others, others)] += added.hessian
        return Derivatives(whole.value + added.value, whole.gradient, whole.hessian)

    def _by_rows(self, leverage: Leverage, order: int) -> Derivatives:
        inverse, value = leverage.inverse(self.frozen)
        if order == 0:
            return Derivatives(value)
        slopes, own, *changes = self.frozen.total(partial(leverage.sums, inverse), add_each)
        return Derivatives(value, slopes, own + trace_products(inverse, changes) / 2)

    def _in_common(self, leverage: Leverage) -> Derivatives:
        """The determinant is a power of the common weight, times what one pass finds."""
        predictors = [each.sum() for each in leverage.layout.split(leverage.point)]
        log = leverage.log_weights(predictors, None, 1, 2) * (-leverage.rank / 2)
        if not self._level:
            self._level.append(leverage.inverse(self.frozen)[1] - log.value[0])
        others = np.delete(np.arange(len(predictors)), leverage.at)
        hessian = log.hessian[..., 0][np.ix_(others, others)]
        return Derivatives(self._level[0] + log.value[0], log.gradient[others, 0], hessian)


def separate_axes(axes: Array, location: slice) -> Array:
    """Return axes under which the location has covariance (X'WX)^-1, as in gls and lm.

    That is its covariance given the other coefficients. What they add to it are chance cross
    terms, whose expectation is zero.
    """
    others = np.delete(axes, location, axis=0)
    sizes = np.linalg.norm(others, axis=1)
    if not sizes.any():
        return axes
    _, values, turns = linalg.svd(others[sizes > 0] / sizes[sizes > 0, None])
    turned = axes @ turns.T
    turned[location, : (values > _ROUNDING).sum()] = 0.0
    return turned
