"""A fitted model as a function of rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlereg.derivatives import Array, Derivatives, Predictors, Values, collect
from mlereg.design.design import Design
from mlereg.errors import NotApplicableError, counted, warn
from mlereg.families.base import LOCATION, Family
from mlereg.families.linked import LinkedFamily
from mlereg.families.links import IDENTITY, LOG
from mlereg.families.numerics.differences import STEP, differences
from mlereg.families.outcome import Outcome
from mlereg.families.predictive.averaged import Averaged
from mlereg.families.predictive.distribution import Distribution
from mlereg.families.predictive.mixture import Mixed
from mlereg.inference.covariance import Covariance
from mlereg.inference.wald import root
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import slices_of
from mlereg.prediction.levels import FittedLevels
from mlereg.prediction.quantities import QUANTILES, Quantity
from mlereg.prediction.random_levels import RandomLevels


@dataclass(frozen=True)
class Fitted:
    """Coefficients with their design, and what intervals need."""

    design: Design
    linked: LinkedFamily
    params: Array
    covariance: Covariance
    # The factor by which fitting the coefficients biases the squared scale down.
    shrinkage: float = 1.0
    levels: FittedLevels | RandomLevels | None = None

    @property
    def width(self) -> int:
        """The length of a gradient: in the coefficients, and then any effects."""
        return len(self.params) + (self.levels.size if self.levels else 0)

    def with_effects(self, block: Block) -> Block:
        """Return the block with any known effects in its offsets."""
        return block if self.levels is None else self.levels.applied(block)

    @cached_property
    def spans(self) -> list[slice]:
        return slices_of([len(equation.kept) for equation in self.design.equations])

    def chunks(self, count: int) -> Iterator[slice]:
        """Cut rows so that a chunk's temporaries stay small, and scipy's overhead is shared."""
        size = int(np.clip(4_000_000 // (len(self.params) + 1), 512, 32_768))
        return (slice(start, start + size) for start in range(0, max(count, 1), size))

    def predictors(self, block: Block) -> list[Values]:
        """Return the linear predictors, 0 for equations that were not built, and any `spreads`."""
        pairs = zip(self.spans, block.matrices, strict=True)
        own = [self.params[span][: matrix.width] for span, matrix in pairs]
        return [*self.with_effects(block).predictors(own), *self.spreads(block)]

    def spreads(self, block: Block) -> list[Array]:
        """Return the deviations that new levels' random effects add to their equations."""
        return self.levels.spreads(block) if self.levels else []

    @property
    def _varied(self) -> list[int]:
        return self.design.random.structure.varied if self.design.random else []

    def is_mixed(self, u: Predictors) -> bool:
        return len(u) > len(self.spans)

    def natural(self, block: Block) -> Predictors:
        return self.linked.natural(self.predictors(block), block.outcome.var_weights)

    def family(self, latent: bool) -> Family:
        return self.design.family.latent if latent else self.design.family

    def distribution(
        self, u: Predictors, limits: Outcome, count: int, latent: bool
    ) -> Distribution:
        family, limits, own = (
            self.family(latent),
            limits.unlimited if latent else limits,
            u[: len(self.spans)],
        )
        pairs = zip(self._varied, u[len(own) :], strict=False)
        if spreads := {i: np.abs(sd) + np.zeros(count) for i, sd in pairs if np.any(sd)}:
            return Mixed.of(Averaged(self.linked, family, own, spreads, limits, count))
        return Distribution(family, own, limits, count)

    def log_likelihood(self, block: Block) -> Array:
        found = self.distribution(self.natural(block), block.outcome, len(block), False)
        if isinstance(found, Mixed):
            return found.log_likelihood()
        return self.linked.log_likelihood(
            block.outcome, self.predictors(block)[: len(self.spans)], 0
        ).value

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
            parts.append(self.at(quantity.on(span), self.natural(rows), rows))
        return np.concatenate(parts)

    def at(self, quantity: Quantity, u: Predictors, block: Block) -> Array:
        return quantity(self.distribution(u, block.outcome, len(block), quantity.latent))

    def require_smooth(self, quantity: Quantity, u: Predictors, block: Block) -> None:
        """Refuse a quantity that moves in jumps, whose derivative says nothing."""
        if not self.family(quantity.latent).support.discrete:
            return
        whole = callable(quantity.which) and not (self.at(quantity, u, block) % 1).any()
        if whole or quantity.which in QUANTILES:
            raise NotApplicableError(
                f"Quantiles of the {self.design.family.name} family move in whole steps, so they "
                "have no slope or standard error. Use which='cdf' or 'sf' with y=, or simulate()."
            )

    def natural_derivatives(
        self, quantity: Quantity, u: Predictors, block: Block, order: int, steps: Predictors = ()
    ) -> Derivatives:
        """Differentiate the quantity in the natural predictors.

        `steps` asks for longer differences than the default, up to a quarter of a unit.
        """
        self.require_smooth(quantity, u, block)
        family = self.family(quantity.latent).given(block.outcome.constants)
        i, alone = quantity.needs.equations[0], len(quantity.needs.equations) < len(self.spans)
        averaged = self.is_mixed(u) and i in self._varied and self.linked.links[i] is not IDENTITY
        if alone and not averaged:
            # The quantity is one parameter, and the other equations may not have been built.
            value = self.at(quantity, u, block)
            (first, second), shape = family.parameters[i].link.slopes(u[i]), (len(u), len(block))
            gradient, hessian = np.zeros(shape), np.zeros((len(u), *shape))
            # Adding the value's zero carries its NaN along.
            gradient[i], hessian[i, i] = first + 0 * value, second + 0 * value
            return Derivatives(value, gradient, hessian if order > 1 else None)
        units = list(family.units(u[: len(self.spans)]))
        for j in self._varied if self.is_mixed(u) else ():
            slope = np.abs(self.linked.slopes(j, self.linked.linear(j, u[j]))[0])
            units[j] = slope if alone else units[j]
            units.append(units[j] / slope)
        if steps:
            pairs = zip(steps, units, strict=True)
            units = [np.clip(4 * step / STEP, unit, 250 * unit) for step, unit in pairs]
        quarters = [unit / 4 for unit in units]
        orders = differences(lambda *v: self.at(quantity, v, block), u, quarters, adapt=False)
        rows = collect(orders, order, len(block))
        return _relative_to_cuts(rows, family) if family.cuts and not quantity.latent else rows

    def derivatives(
        self, quantity: Quantity, predictors: Predictors, block: Block, order: int
    ) -> Derivatives:
        """Differentiate the quantity in the linear predictors."""
        u = self.linked.natural(predictors, block.outcome.var_weights)
        kinked = order > 1 and quantity.has_kinks(self.design.family, block.outcome)
        rows = self.natural_derivatives(quantity, u, block, 1 if kinked else order)
        if kinked:
            # Rows that cross a limit curve the average effect. At 2.5 standard errors, the
            # differences weigh rows about as their chance of crossing does.
            moves = self.natural_moves(block, self.covariance.root)
            steps = [2.5 * np.linalg.norm(move, axis=0) for move in moves]
            wide = self.natural_derivatives(quantity, u, block, 2, steps)
            rows = Derivatives(rows.value, rows.gradient, wide.hessian)
        if quantity.logged:
            slopes = rows.gradient / np.where(rows.value > 0, rows.value, np.nan)
            bends = rows.hessian / rows.value - slopes * slopes[:, None] if order > 1 else None
            rows = Derivatives(np.log(rows.value), slopes, bends)
        return self.linked.through_links(rows, predictors, quantity.needs.equations)

    def gradient(self, block: Block, weights: Array, places: Sequence[Array | slice] = ()) -> Array:
        """Sum (equations, rows) weights into the coefficients, or into those at `places`."""
        total = np.zeros(self.width)
        if self.levels and block.groups:
            total[len(self.params) :] = self.levels.sums(block, weights)
        places = places or self.spans
        for place, matrix, row in zip(places, block.matrices, weights, strict=False):
            if matrix.width:
                total[place] = matrix.sums(row)
        return total

    def errors(self, gradients: Array) -> Array:
        """Return the standard errors of functions with these gradients."""
        gradients, own = (gradients, 0.0) if self.levels is None else self.levels.folded(gradients)
        return root(self.covariance.variances(gradients @ self.covariance.axes) + own)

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

    def natural_slopes(self, block: Block) -> list[Values]:
        """Return each natural predictor's slope in its linear one."""
        linked, pairs = self.linked, enumerate(self.predictors(block))
        return [linked.slopes(i, each)[0] if i in linked.relinked else 1.0 for i, each in pairs]

    def natural_moves(self, block: Block, moves: Array) -> list[Array]:
        """Return how each column of coefficient `moves` shifts each row's natural predictors."""
        shifts = [
            matrix.dot(moves[span].T)
            for span, matrix in zip(self.spans, block.matrices, strict=True)
        ]
        for i, own in self.levels.following(block, moves).items() if self.levels else ():
            shifts[i : i + 1] = [sum(shifts[i : i + 1], own)]
        return list(map(np.multiply, shifts, self.natural_slopes(block), strict=True))


def _relative_to_cuts(rows: Derivatives, family: Family) -> Derivatives:
    """Make a shift of the location exactly undo one of all cutpoints, which may be far from 0."""
    at, cuts = family.position(LOCATION), family.cuts
    rows.gradient[at] = -rows.gradient[cuts].sum(axis=0)
    if rows.hessian is not None:
        rows.hessian[at] = -rows.hessian[cuts].sum(axis=0)
        rows.hessian[:, at] = -rows.hessian[:, cuts].sum(axis=1)
    return rows
