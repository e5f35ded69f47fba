"""Families that give their own moments and quantiles, where scipy has none or is too slow."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from mlereg.derivatives import Array, Predictors, Values, next_value
from mlereg.families.base import Family
from mlereg.families.numerics.frozen import Frozen


class Standalone(Family):
    """A family whose distribution comes from its own `log_density` and `log_tail`.

    Those two see only values inside `ends`, in one dimension. The methods below broadcast.
    """

    def mean(self, u: Predictors) -> Values:
        """Return the mean, which is infinite where it does not exist."""
        raise NotImplementedError

    def variance(self, u: Predictors) -> Values:
        raise NotImplementedError

    def quantile(self, score: Array, u: Predictors) -> Array:
        """Return the quantile at a normal score. Unlike a probability, that suits both tails."""
        raise NotImplementedError

    def ends(self, u: Predictors) -> tuple[Values, Values]:
        """Return the least and the greatest outcome."""
        return self.support.lower, self.support.upper

    def draw(self, u: Predictors, size: Any, generator: np.random.Generator) -> Array:
        return self.quantile(generator.standard_normal(size), u)

    def log_tail_value(self, y: Array, u: Predictors, upper: bool) -> Array:
        return next_value(self.log_tail(y, u, upper))

    def natural_predictors(self, parameters: Sequence[Any]) -> Predictors:
        """Invert `natural_parameters`."""
        pairs = zip(self.parameters, parameters, strict=True)
        return [each.link.forward(value) for each, value in pairs]

    def distribution(self, *parameters: Any, **named: Any) -> Any:
        return _Distribution(self, self.natural_predictors(parameters))


class _Distribution(Frozen):
    def __init__(self, family: Standalone, u: Predictors) -> None:
        self.family, self.u = family, u
        # Zero on each row, or NaN where a parameter is missing.
        self._blank = 0.0 * sum(u)

    def _inside(
        self, function: Callable[..., Array], y: Any, closed: bool, below: float, above: float
    ) -> Array:
        """Apply a function between the ends, and at the lower if `closed`; fill in the rest."""
        y, (lower, upper) = y + self._blank, self.family.ends(self.u)
        result = np.select([y <= lower, y >= upper], [below, above], np.nan)
        inside = (y >= lower if closed else y > lower) & (y < upper)
        if inside.any():
            u = [np.broadcast_to(v, inside.shape)[inside] if np.ndim(v) else v for v in self.u]
            result[inside] = function(np.asarray(y)[inside], u)
        return result

    def logpdf(self, y: Any) -> Array:
        def density(y: Array, u: Predictors) -> Array:
            return next_value(self.family.log_density(y, u))

        return self._inside(density, y, self.family.support.holds_lower, -np.inf, -np.inf)

    def log_tail(self, y: Any, upper: bool) -> Array:
        def tail(y: Array, u: Predictors) -> Array:
            return np.minimum(self.family.log_tail_value(y, u, upper), 0.0)

        beyond = (0.0, -np.inf) if upper else (-np.inf, 0.0)
        return self._inside(tail, y, self.family.support.atom, *beyond)

    def quantile(self, probability: Any, upper: bool) -> Array:
        score = special.ndtri(probability)
        return self.family.quantile(-score if upper else score, self.u) + self._blank

    def rvs(self, size: Any, random_state: np.random.Generator) -> Array:
        return self.family.draw(self.u, size, random_state)

    def support(self) -> tuple[Any, Any]:
        lower, upper = self.family.ends(self.u)
        return lower + self._blank, upper + self._blank

    def mean(self) -> Array:
        return np.add(self.family.mean(self.u), self._blank)

    def var(self) -> Array:
        return np.add(self.family.variance(self.u), self._blank)
