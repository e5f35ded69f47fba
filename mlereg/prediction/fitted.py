"""A fitted model as a function of rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlereg.derivatives import Array, Derivatives, Values
from mlereg.design.design import Design
from mlereg.errors import counted, warn
from mlereg.families.base import Family, Predictors, collect
from mlereg.families.linked import LinkedFamily
from mlereg.families.links import IDENTITY, LOG
from mlereg.families.numerics.differences import STEP, differences
from mlereg.families.outcome import Outcome
from mlereg.families.predictive.distribution import Distribution
from mlereg.inference.covariance import Covariance
from mlereg.inference.wald import root
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import slices_of
from mlereg.prediction.quantities import Quantity


@dataclass(frozen=True)
class Fitted:
    """Coefficients with their design, and what intervals need.

    Attributes
    ----------
    df
        Degrees of freedom for Student's t, or None for the normal.
    shrinkage
        The factor by which fitting the coefficients biases the squared scale down.
    """

    design: Design
    linked: LinkedFamily
    params: Array
    covariance: Covariance
    df: float | None = None
    shrinkage: float = 1.0

    @cached_property
    def spans(self) -> list[slice]:
        return slices_of([len(equation.kept) for equation in self.design.equations])

    def chunks(self, count: int) -> Iterator[slice]:
        """Cut rows so that a chunk's temporaries stay small, and scipy's overhead is shared."""
        size = int(np.clip(4_000_000 // (len(self.params) + 1), 512, 32_768))
        return (slice(start, start + size) for start in range(0, max(count, 1), size))

    def predictors(self, block: Block) -> list[Values]:
        """Return the linear predictors; 0 for an equation that was not built."""
        pairs = zip(self.spans, block.matrices, strict=True)
        return block.predictors([self.params[span][: matrix.width] for span, matrix in pairs])

    def natural(self, block: Block) -> Predictors:
        return self.linked.natural(self.predictors(block), block.outcome.var_weights)

    def family(self, latent: bool) -> Family:
        return self.design.family.latent if latent else self.design.family

    def distribution(
        self, u: Predictors, limits: Outcome, count: int, latent: bool
    ) -> Distribution:
        return Distribution(self.family(latent), u, limits.unlimited if latent else limits, count)

    def warn_out_of_range(self, block: Block, equations: Collection[int]) -> None:
        """Count the rows where a link has put a parameter outside its range."""
        relinked = [i for i in self.linked.relinked if i in equations]
        u = self.linked.natural(self.predictors(block)) if relinked else []
        for i in relinked:
            if count := np.broadcast_to(np.isnan(u[i]), len(block)).sum():
                warn(
                    f"The prediction is NaN for {counted(count)} where the "
                    f"{self.linked.links[i].name} link makes the "
                    f"{self.design.family.parameters[i].meaning} not positive, or out of its range."
                )

    def values(self, quantity: Quantity, block: Block) -> Array:
        """Return the quantity for each row."""
        self.warn_out_of_range(block, quantity.needs.equations)
        parts = []
        for span in self.chunks(len(block)):
            rows = block.take(span)
            parts.append(self.at(quantity.on(span), self.natural(rows), rows.outcome, len(rows)))
        return np.concatenate(parts)

    def at(self, quantity: Quantity, u: Predictors, limits: Outcome, count: int) -> Array:
        return quantity(self.distribution(u, limits, count, quantity.latent))

    def natural_derivatives(
        self,
        quantity: Quantity,
        u: Predictors,
        limits: Outcome,
        count: int,
        order: int,
        steps: Predictors | None = None,
    ) -> Derivatives:
        """Differentiate the quantity in the natural predictors that it depends on.

        `steps` asks for longer differences than the default, up to a quarter of a unit.
        """
        quantity.require_smooth(self.design, self.distribution(u, limits, count, quantity.latent))
        needed = list(quantity.needs.equations)
        family = self.family(quantity.latent).given(limits.constants)

        def at(*moved: Values) -> Array:
            v = [moved[needed.index(i)] if i in needed else each for i, each in enumerate(u)]
            return self.at(quantity, v, limits, count)

        if len(needed) == len(u):
            units = family.units(u)
        else:
            # A parameter alone is differentiated without the others, which were not built.
            (i,) = needed
            units = [np.abs(u[i]) + 1.0 if family.parameters[i].link is IDENTITY else 1.0]
        if steps is not None:
            pairs = zip(steps, units, strict=True)
            units = [np.clip(4 * step / STEP, unit, 250 * unit) for step, unit in pairs]
        orders = differences(at, [u[i] for i in needed], [unit / 4 for unit in units], adapt=False)
        some = collect(orders, order, count)
        if len(needed) == len(u):
            return some
        parts: list[Array] = [
            np.zeros((len(u),) * degree + (count,)) for degree in range(order + 1)
        ]
        for degree, part in enumerate(some.parts):
            parts[degree][(needed[0],) * degree] = part[(0,) * degree]
        return Derivatives(*parts)

    def derivatives(
        self, quantity: Quantity, predictors: Predictors, block: Block, order: int
    ) -> Derivatives:
        """Differentiate the quantity in the linear predictors."""
        u = self.linked.natural(predictors, block.outcome.var_weights)
        kinked = order > 1 and quantity.has_kinks(block.outcome)
        rows = self.natural_derivatives(
            quantity, u, block.outcome, len(block), 1 if kinked else order
        )
        if kinked:
            # Rows that cross a limit curve the average effect. At 2.5 standard errors, the
            # differences weigh rows about as their chance of crossing does.
            moves = self.natural_moves(block, self.covariance.root)
            steps = [2.5 * np.linalg.norm(move, axis=0) for move in moves]
            wide = self.natural_derivatives(quantity, u, block.outcome, len(block), 2, steps)
            rows = Derivatives(rows.value, rows.gradient, wide.hessian)
        return self.linked.through_links(rows, predictors, quantity.needs.equations)

    def gradient(self, block: Block, weights: Array, places: Sequence[Array | slice] = ()) -> Array:
        """Sum (equations, rows) weights into the coefficients, or into those at `places`."""
        total = np.zeros(len(self.params))
        places = places or self.spans
        for place, matrix, row in zip(places, block.matrices, weights, strict=True):
            if matrix.width:
                total[place] = matrix.sums(row)
        return total

    def errors(self, gradients: Array) -> Array:
        """Return the standard errors of functions with these gradients."""
        return root(self.covariance.variances(gradients @ self.covariance.axes))

    def displaced(self, u: Predictors, moves: Predictors, fold: bool = False) -> list[Values]:
        """Add first-order `moves` to the natural predictors, on a scale where they stay sensible.

        Near its limit, a log alpha or log df has an enormous standard error, while alpha
        and 1 / df have small ones. So these move linearly. With `fold`, as for random
        draws, so does any positive parameter under another link, and all reflect at zero.
        """
        family, moved = self.design.family, []
        for i, (value, move) in enumerate(zip(u, moves, strict=True)):
            sign = -family.limits[i].sign if i in family.limits else 0
            if fold and i in self.linked.relinked and family.parameters[i].link is LOG:
                sign = sign or 1
            factor = np.abs(1 + sign * move) if fold else 1 + sign * move
            moved.append(value + (sign * np.log(np.maximum(factor, 1e-8)) if sign else move))
        return moved

    def natural_moves(self, block: Block, moves: Array) -> list[Array]:
        """Return how each column of coefficient `moves` shifts each row's natural predictors."""
        parts = zip(self.spans, block.matrices, self.predictors(block), strict=True)
        return [
            matrix.dot(moves[span].T) * self.linked.slopes(i, predictor)[0]
            for i, (span, matrix, predictor) in enumerate(parts)
        ]
