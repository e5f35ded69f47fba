"""From linear predictors to each row's log-likelihood."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlereg.derivatives import Array, Derivatives, Predictors, Values, symmetric
from mlereg.families.base import SELECT, Family
from mlereg.families.links import Link
from mlereg.families.modifiers import modified
from mlereg.families.outcome import Outcome


@dataclass(frozen=True)
class LinkedFamily:
    """A family with a link for each of its parameters.

    A quasi-likelihood is divided by a `dispersion`, which frees a search of the response's units.
    """

    family: Family
    links: tuple[Link, ...]
    dispersion: float = 1.0

    @cached_property
    def relinked(self) -> list[int]:
        """The equations whose link is not the family's default."""
        pairs = zip(self.links, self.family.parameters, strict=True)
        return [i for i, (link, parameter) in enumerate(pairs) if link != parameter.link]

    def natural(self, predictors: Predictors, var_weights: Values | None = None) -> Predictors:
        """Return the natural predictors; NaN where a parameter is out of its range."""
        u = [self.natural_one(i, predictor) for i, predictor in enumerate(predictors)]
        return u if var_weights is None else self.family.weighted(u, var_weights)

    def natural_one(self, equation: int, predictor: Values) -> Values:
        if equation not in self.relinked:
            return predictor
        u = self.family.parameters[equation].link.forward(self.links[equation].inverse(predictor))
        return np.where(np.isfinite(u), u, np.nan)[()]

    def linear[V: Values](self, equation: int, natural: V) -> V | Array:
        """Invert `natural_one`."""
        if equation not in self.relinked:
            return natural
        return self.links[equation].forward(self.family.parameters[equation].link.inverse(natural))

    def slopes(self, equation: int, predictor: Values) -> tuple[Values, Values]:
        """Return the first two derivatives of a natural predictor in its linear predictor."""
        link, default = self.links[equation], self.family.parameters[equation].link
        if link == default:
            return 1.0, 0.0
        own_first, own_second = link.slopes(predictor)
        first, second = default.slopes(default.forward(link.inverse(predictor)))
        slope = own_first / first
        return slope, (own_second - second * slope**2) / first

    def through_links(
        self, rows: Derivatives, predictors: Predictors, equations: Collection[int] | None = None
    ) -> Derivatives:
        """Turn derivatives in the natural predictors into those in the linear ones, in place."""
        if rows.gradient is not None:
            for i in (i for i in self.relinked if equations is None or i in equations):
                slope, curvature = self.slopes(i, predictors[i])
                if rows.hessian is not None:
                    rows.hessian[i] *= slope
                    rows.hessian[:, i] *= slope
                    rows.hessian[i, i] += curvature * rows.gradient[i]
                rows.gradient[i] *= slope
        return rows

    def information(self, outcome: Outcome, predictors: Predictors) -> Array:
        """Return each row's (equations, equations) expected information in the linear predictors.

        It ignores censoring and truncation. Without `Family.has_information`, it is only
        a positive diagonal of about the right size.
        """
        u, rows = self.natural(predictors, outcome.var_weights), outcome.rows
        family = self.family.given(outcome.constants)
        triangle = family.information(u)
        if triangle is None:
            units = enumerate(family.rough_units(outcome.y, u))
            triangle = [entry for i, unit in units for entry in (*[0.0] * i, unit**-2.0)]
        # The expected score is zero, so the links' curvature drops out.
        expected = np.zeros(rows), np.zeros((len(u), rows)), symmetric(triangle, len(u), rows)
        return self._scaled(self.through_links(Derivatives(*expected), predictors)).hessian

    def log_likelihood(self, outcome: Outcome, predictors: Predictors, order: int) -> Derivatives:
        """Return each row's log-likelihood, with derivatives in the linear predictors."""
        if self.relinked and SELECT in self.family.equations:
            # A row that was not selected has no design for the outcome. Every link takes a 1.
            unseen = [np.isnan(outcome.y) & (i in self.relinked) for i in range(len(predictors))]
            predictors = [
                np.where(rows, 1.0, x) for rows, x in zip(unseen, predictors, strict=True)
            ]
        model, u = modified(self.family, outcome), self.natural(predictors)
        return self._scaled(self.through_links(model.log_likelihood(outcome, u, order), predictors))

    def _scaled(self, rows: Derivatives) -> Derivatives:
        return rows if self.dispersion == 1 else rows * (1 / self.dispersion)
