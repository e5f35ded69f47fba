"""Ordered answers: P(Y <= j) = F((cut_j - location) / scale)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from mlereg.derivatives import Array, Orders, Predictors, Values, next_entries, next_value
from mlereg.families.base import Family, Parameter, Support
from mlereg.families.catalogue import kernels, location_scale
from mlereg.families.leading import Leading
from mlereg.families.links import IDENTITY, LOG
from mlereg.families.numerics.frozen import Frozen
from mlereg.families.numerics.tails import log1mexp, log_or_far

# Each cutpoint is an equation, so a block's Hessian grows as their square: to 130 MB here.
MOST_CATEGORIES = 30
_ENDLESS = 1e150  # its square is still a number


class Ordered(Family):
    """`values` are the categories as numbers, and `counts` how often each occurs, for starts."""

    errors: location_scale.LocationScale
    cdf: Any
    location_is_mean = False

    def __init__(self, values: Sequence[float] = (0, 1), counts: Sequence[int] = (1, 1)) -> None:
        self.support = Support("the fitted categories", values[0], values[-1], True)
        self.support = self.support._replace(categories=tuple(values))
        starts = self.errors.kernel.scipy.ppf(np.cumsum(counts)[:-1] / np.sum(counts))
        self.parameters = (
            Parameter(
                "latent location", IDENTITY, intercept=False, is_log=self.cdf is special.expit
            ),
            Parameter("latent scale", LOG, intercept=False),
            *(
                Parameter("cutpoint", IDENTITY, f"cut_{j}", starts=(start,), role="cut")
                for j, start in enumerate(starts, 1)
            ),
        )

    @property
    def identity(self) -> Any:
        return self.support.categories

    @property
    def latent(self) -> Family:
        return Leading(self.errors, self)

    def log_density(self, y: Array, u: Predictors) -> Orders:
        category = _count_up_to(self.support.categories, y) - 1
        return self._log_between(category, category + 1, u)

    def log_tail(self, y: Array, u: Predictors, upper: bool) -> Orders:
        cut = _count_up_to(self.support.categories, y)
        ends = (cut, np.full_like(cut, len(u) - 1)) if upper else (np.zeros_like(cut), cut)
        return self._log_between(*ends, u)

    def _log_between(self, low: Array, high: Array, u: Predictors) -> Orders:
        """Yield the log probability between two cutpoints, of which the outermost are infinite.

        They are next to each other, or one is infinite.
        """
        kernel, (location, log_scale, *cuts) = self.errors.kernel, u
        rate, table = np.exp(-log_scale), _cut_table(cuts)
        a, b = ((_pick(table, end) - location) * rate for end in (low, high))
        value = _log_mass(self, a, b)
        yield value
        # An infinite end has no density, and is made finite so that no product is NaN.
        a, b = np.maximum(a, -_ENDLESS), np.minimum(b, _ENDLESS)
        at_a, at_b = kernel.log_density(a), kernel.log_density(b)
        by_a, by_b = -np.exp(next_value(at_a) - value), np.exp(next_value(at_b) - value)
        count = len(low)
        places = [np.arange(count) + end.astype(np.intp) * count for end in (low, high)]

        def by_cut(as_low: Values, as_high: Values) -> Array:
            entries = np.zeros(len(table) * count)
            entries[places[0]], entries[places[1]] = as_low, as_high
            return entries.reshape(len(table), count)[1:-1]

        fall = -rate
        yield (by_a + by_b) * fall, -(a * by_a + b * by_b), *by_cut(by_a * rate, by_b * rate)
        aa, bb = by_a * (next_entries(at_a)[0] - by_a), by_b * (next_entries(at_b)[0] - by_b)
        ab, square = -by_a * by_b, rate * rate
        # How each end's slope changes as both ends shift, and as both stretch.
        shift_a, shift_b = (aa + ab) * -square, (bb + ab) * -square
        stretch_a, stretch_b = a * aa + b * ab + by_a, a * ab + b * bb + by_b
        triangle: list[Values] = [-(shift_a + shift_b), (stretch_a + stretch_b) * rate]
        triangle.append(a * stretch_a + b * stretch_b)
        rows = by_cut(shift_a, shift_b), by_cut(stretch_a * fall, stretch_b * fall)
        own, both = by_cut(aa * square, bb * square), by_cut(0.0, ab * square)
        for j, (with_location, with_scale) in enumerate(zip(*rows, strict=True)):
            with_cuts: list[Values] = [*[0.0] * (j - 1), both[j]] if j else []
            triangle += [with_location, with_scale, *with_cuts, own[j]]
        yield triangle

    def distribution(self, *parameters: Any, **named: Any) -> Any:
        return _OrderedFrozen(self, *parameters)

    def units(self, u: Predictors) -> Predictors:
        scale, gaps = np.exp(u[1]), np.diff(_cut_table(u[2:]), axis=0)
        return [scale, 1.0, *(np.minimum(scale, gap) for gap in np.minimum(gaps[:-1], gaps[1:]))]

    def rough_units(self, y: Array, u: Predictors) -> Predictors:
        scale = np.exp(u[1])
        return [scale, 1.0, *[scale] * (len(u) - 2)]

    def rough_location(self, y: Array) -> Array:
        return np.zeros(len(y))

    def rough_scale(self, dispersion: Any) -> Any:
        return 0.0


class OrderedProbit(Ordered):
    name, errors, cdf = "ordered_probit", location_scale.Normal(), special.ndtr


class OrderedLogit(Ordered):
    name, errors, cdf = "ordered_logit", location_scale.Logistic(), special.expit


def _count_up_to(categories: Sequence[float], y: Any) -> Array:
    """Return how many categories are at or below y; for so few, faster than a search."""
    count = np.zeros(np.shape(y), np.int8)
    for category in categories:
        count += y >= category
    return count


def _cut_table(cuts: Predictors) -> Array:
    return np.array(np.broadcast_arrays(-np.inf, *cuts, np.inf))


def _pick(table: Array, places: Array) -> Array:
    return table.take(places) if table.ndim == 1 else np.choose(places, table)


def _log_mass(family: Ordered, a: Array, b: Array) -> Array:
    """Return log(F(b) - F(a)), from the tail in which it keeps its digits."""
    kernel: kernels.Kernel = family.errors.kernel

    def far(low: Array, high: Array) -> Array:
        below, above = (next_value(kernel.log_cdf(z)) for z in (low, high))
        return np.where(low == high, -np.inf, above + log1mexp(below - above))

    # By symmetry, an interval in the upper tail may be mirrored into the lower.
    low, high = np.minimum(a, -b), np.minimum(b, -a)
    return log_or_far(np.atleast_1d(family.cdf(high) - family.cdf(low)), far, low, high)


class _OrderedFrozen(Frozen):
    def __init__(self, family: Ordered, location: Any, scale: Any, *cuts: Any) -> None:
        self.family, self.categories = family, np.array(family.support.categories)
        # Drawn cutpoints may cross, which leaves the category between them empty.
        table = np.maximum.accumulate(_cut_table(cuts))
        self.z = (table.reshape(len(table), -1) - location) / scale

    def support(self) -> tuple[Any, Any]:
        return self.categories[0], self.categories[-1]

    def _z(self, y: Any, shift: int = 0) -> Array:
        places = np.maximum(_count_up_to(self.family.support.categories, y) + shift, 0)
        return np.where(np.isnan(y + 0 * self.z[1]), np.nan, np.choose(places, self.z))

    def log_tail(self, y: Any, upper: bool) -> Array:
        z = self._z(y)
        return next_value(self.family.errors.kernel.log_cdf(-z if upper else z))

    def logpmf(self, y: Any) -> Array:
        log = _log_mass(self.family, self._z(y, -1), self._z(y))
        return np.where(np.isin(y, self.categories) | np.isnan(y), log, -np.inf)

    def quantile(self, probability: Any, upper: bool) -> Array:
        z = self.family.errors.kernel.scipy.ppf(probability) * (-1 if upper else 1)
        found = self.categories[sum(cut < z for cut in self.z[1:-1])]
        return np.where(np.isnan(z + self.z[1]), np.nan, found)

    def _expect(self, values: Array) -> Array:
        steps = np.diff(values, axis=0).reshape(len(values) - 1, -1)
        return values[0] + (steps * self.family.cdf(-self.z[1:-1])).sum(axis=0)

    def mean(self) -> Array:
        return self._expect(self.categories)

    def var(self) -> Array:
        return self._expect((self.categories[:, None] - self.mean()) ** 2)
