"""Families that wrap a family. Each changes one thing, and leaves the rest to the one inside."""

from dataclasses import dataclass, replace

import numpy as np

from mlereg.derivatives import Derivatives, collect
from mlereg.families.base import SELECT, Family, Predictors
from mlereg.families.catalogue.kernels import Normal
from mlereg.families.numerics import jets
from mlereg.families.outcome import Outcome
from mlereg.families.probability import Plain, RowFunction, RowModel, by_cases


@dataclass(frozen=True)
class Modifier:
    """A `RowModel` around another, whose two methods both pass through `adjust`."""

    inner: RowModel

    def adjust(self, part: RowFunction, outcome: Outcome, u: Predictors, order: int) -> Derivatives:
        return part(outcome, u, order)

    def log_likelihood(self, outcome: Outcome, u: Predictors, order: int) -> Derivatives:
        return self.adjust(self.inner.log_likelihood, outcome, u, order)

    def log_interval(self, outcome: Outcome, u: Predictors, order: int) -> Derivatives:
        return self.adjust(self.inner.log_interval, outcome, u, order)


class Censored(Modifier):
    """A row that is known only to lie in an interval counts with the probability of that."""

    def log_likelihood(self, outcome: Outcome, u: Predictors, order: int) -> Derivatives:
        cases = [(outcome.exact, self.inner.log_likelihood), (~outcome.exact, self.log_interval)]
        return by_cases(cases, outcome, u, order)


class Truncated(Modifier):
    """Every probability is a share of the truncation window's."""

    def adjust(self, part: RowFunction, outcome: Outcome, u: Predictors, order: int) -> Derivatives:
        left = np.broadcast_to(outcome.truncate_left, outcome.rows)
        right = np.broadcast_to(outcome.truncate_right, outcome.rows)
        window = replace(outcome, lower=left, upper=right)
        return part(outcome, u, order) - self.inner.log_interval(window, u, order)


@dataclass(frozen=True)
class VarianceWeighted(Modifier):
    """Each row's variance is divided by its weight. That shifts the log scale, and no slope."""

    family: Family

    def adjust(self, part: RowFunction, outcome: Outcome, u: Predictors, order: int) -> Derivatives:
        return part(outcome, self.family.weighted(u, outcome.var_weights), order)


@dataclass(frozen=True)
class Selective(Modifier):
    """Every row counts with the chance of being selected or not; only the former have a y."""

    position: int

    def log_likelihood(self, outcome: Outcome, u: Predictors, order: int) -> Derivatives:
        seen = ~np.isnan(outcome.y)
        index = jets.variables(u)[self.position] * (2.0 * seen - 1)
        chance = collect(jets.through(Normal().log_cdf, index).orders(len(u)), order, len(seen))
        return chance + by_cases([(seen, self.inner.log_likelihood)], outcome, u, order)


def modified(family: Family, outcome: Outcome) -> RowModel:
    """Wrap a family in what the outcome calls for."""
    model: RowModel = Plain(family)
    if outcome.lower is not None:
        model = Censored(model)
    if outcome.truncate_left is not None:
        model = Truncated(model)
    if outcome.var_weights is not None:
        model = VarianceWeighted(model, family)
    return Selective(model, family.position(SELECT)) if SELECT in family.equations else model
