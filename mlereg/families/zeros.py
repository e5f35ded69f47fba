"""Zero-inflated, hurdle and two-part models: any family from zero up, and a logit for zeros."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Predictors
from mlereg.families.base import ZERO, Family, Limit, Parameter
from mlereg.families.leading import on_leading
from mlereg.families.links import LOGIT
from mlereg.families.numerics import jets
from mlereg.families.numerics.frozen import Frozen
from mlereg.families.numerics.shifted import probability_between

# What a wrapper passes on from the family inside.
_INHERITED = ("numerical", "resists_outliers", "widened_by", "columns")


class WithZeros(Family):
    """A zero with the last parameter's probability, and otherwise a draw from `inner`.

    Past a `hurdle` that draw is above zero. Where `inner` has no zeros, the two are one model.
    """

    location_is_mean = False

    def __init__(self, inner: Family, hurdle: bool) -> None:
        own_zeros = inner.support.weighs_lower and inner.support.lower == 0
        self.inner, self.hurdle = inner, hurdle and own_zeros
        self.inflated = own_zeros and not hurdle
        vars(self).update({name: getattr(inner, name) for name in _INHERITED})
        kind = "zero-inflated" if self.inflated else "hurdle" if self.hurdle else "two-part"
        self.name = f"{kind} {inner.name}"
        zero = Parameter("probability of zero", LOGIT, ZERO)
        if self.inflated:
            limit = Limit(f"plain {inner.name}", -1)
            zero = Parameter("probability of an extra zero", LOGIT, ZERO, limit, starts=(-1.0,))
        self.parameters = (*inner.parameters, zero)
        words = inner.support.description + ", and 0" * (not own_zeros)
        self.support = inner.support._replace(
            description=words, lower=0.0, holds_lower=True, atom=not inner.support.discrete
        )

    @property
    def identity(self) -> Any:
        return self.inner, self.hurdle

    @property
    def _inner(self) -> Family:
        return self.inner.given(self.constants)

    def reduces_to(self, other: Family) -> dict[str, float] | None:
        alike = isinstance(other, WithZeros) and other.hurdle == self.hurdle
        return (
            self.inner.reduces_to(other.inner) if alike and isinstance(other, WithZeros) else None
        )

    @jets.differentiated
    def log_density(self, y: Array, u: Sequence[jets.Jet]) -> jets.Jet:
        logit, zero = u[-1], y == 0
        if self.inflated:
            density = on_leading(self._inner.log_density, y, u[:-1])
            return jets.logaddexp(density, logit + np.where(zero, 0, -np.inf)) - jets.softplus(
                logit
            )
        return self._above_zero("log_density", ~zero, y, u) - jets.softplus(
            logit * (1 - 2.0 * zero)
        )

    @jets.differentiated
    def log_tail(self, y: Array, u: Sequence[jets.Jet], upper: bool) -> jets.Jet:
        above = self._above_zero("log_tail", (y > 0) | self.inflated, y, u, True)
        above = above - jets.softplus(u[-1])
        if upper:
            return above
        # Where nothing lies above, as past the trials, the tail's slopes are not numbers.
        return jets.choose(
            above.value == -np.inf, lambda: jets.constant(0.0), lambda: jets.log1mexp(above)
        )

    def _above_zero(
        self, method: str, chosen: Array, y: Array, u: Sequence[jets.Jet], *rest: Any
    ) -> jets.Jet:
        """Apply a method of the family past any hurdle to the `chosen` rows; the others get 0."""
        inner = self._inner.on(chosen)

        def past(*own: jets.Jet) -> jets.Jet:
            found = on_leading(getattr(inner, method), y[chosen], own, *rest)
            if not self.hurdle:
                return found
            return found - jets.log1mexp(on_leading(inner.log_density, np.zeros(chosen.sum()), own))

        return jets.on_rows(chosen, past, *u[:-1])

    def distribution(self, *parameters: Any, **named: Any) -> Any:
        return _Mixture(self._inner.distribution(*parameters[:-1]), parameters[-1], self.hurdle)

    def units(self, u: Predictors) -> Predictors:
        return [*self._inner.units(u[:-1]), 1.0]

    def rough_units(self, y: Array, u: Predictors) -> Predictors:
        return [*self._inner.rough_units(y, u[:-1]), 2.0]

    def silent(self, y: Array) -> Array:
        return y == 0

    def rough_location(self, y: Array) -> Array:
        return self._inner.rough_location(y)

    def rough_dispersion(self, y: Array, location: Any) -> Array:
        return self._inner.rough_dispersion(y, location)

    def rough_scale(self, dispersion: Any) -> Any:
        return self.inner.rough_scale(dispersion)

    def rough_centre(self, scale: float) -> float:
        return self.inner.rough_centre(scale)


class _Mixture(Frozen):
    """Above zero, every probability is `weight` times that of the `base` distribution."""

    def __init__(self, base: Any, zero: Any, hurdle: bool) -> None:
        self.base, self.zero, self.cut = base, zero, 0.0 if hurdle else -np.inf
        self.weight = (1 - zero) / (base.sf(0.0) if hurdle else 1.0)
        self.by_quadrature = getattr(base, "by_quadrature", False)

    def support(self) -> tuple[Any, Any]:
        lower, upper = self.base.support()
        return 0 * lower, upper

    def logpdf(self, y: Any) -> Array:
        return np.where(y == 0, self.logcdf(0.0), np.log(self.weight) + self.base.logpdf(y))

    def logpmf(self, y: Any) -> Array:
        return np.where(y == 0, self.logcdf(0.0), np.log(self.weight) + self.base.logpmf(y))

    def log_tail(self, y: Any, upper: bool) -> Array:
        if upper:
            return np.where(y < 0, 0 * self.weight, np.log(self.weight) + self.base.logsf(y))
        inside = probability_between(self.base, self.cut, y)
        return np.log(np.where(y < 0, 0 * self.weight, self.zero + self.weight * inside))

    def quantile(self, probability: Any, upper: bool) -> Array:
        below, above = (1 - probability, probability) if upper else (probability, 1 - probability)
        is_zero = below <= self.cdf(0.0)
        below, above = (
            self.base.cdf(self.cut) + (below - self.zero) / self.weight,
            above / self.weight,
        )
        # Invert from the smaller tail, which has its digits. scipy skips a NaN.
        low = below <= above
        found = np.where(
            low,
            self.base.ppf(np.where(low & ~is_zero, below, np.nan)),
            self.base.isf(np.where(low | is_zero, np.nan, above)),
        )
        return np.where(is_zero, 0.0, found)

    def mean(self) -> Array:
        return self.weight * self.base.mean()

    def var(self) -> Array:
        return self.weight * (self.base.var() + (1 - self.weight) * self.base.mean() ** 2)
