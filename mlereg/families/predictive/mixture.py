"""The distribution of an outcome in a level whose random effects are unknown."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.families.base import LOCATION, SCALE
from mlereg.families.modifiers import modified
from mlereg.families.predictive.averaged import Averaged
from mlereg.families.predictive.distribution import Distribution
from mlereg.families.predictive.limited import as_generator, quietly


class Mixed(Distribution):
    """A distribution over the effects. Its `parameters` are their means over those."""

    def __init__(self, whole: Averaged, *parts: Any) -> None:
        self.whole = whole
        super().__init__(whole.family, *parts, whole.rows)

    @staticmethod
    def of(whole: Averaged) -> Mixed:
        family, limits = whole.family, whole.limits
        at = family.position(LOCATION)
        linear = set(whole.spreads) <= {at} - set(whole.linked.relinked)
        if not (family.least_squares and linear and limits.truncate_left is None):
            return _Mixture(
                whole, whole.u, replace(limits, truncate_left=None, truncate_right=None)
            )
        total = np.log(np.hypot(np.exp(whole.u[family.position(SCALE)]), whole.spreads[at]))
        return Mixed(whole, family.replacing(whole.u, SCALE, total), limits)

    @cached_property
    @quietly
    def parameters(self) -> list[Array]:  # type: ignore[override]
        return [self.whole.parameter(i) for i in range(len(self._u))]

    @quietly
    def var_within(self) -> Array:
        """Return the variance given the effects, averaged over them."""
        return self._explained("variance", self.whole.average(Distribution.var))

    def log_likelihood(self) -> Array:
        """Return that of the outcome which the limits hold."""
        total, unweighted = (
            np.full(self._rows, -np.inf),
            replace(self.whole.limits, var_weights=None),
        )
        model = modified(self._family, unweighted)
        for x, weights in self.whole.batches():
            u, outcome = self.whole.at(x)
            logs = model.log_likelihood(outcome, u, 0).value.reshape(len(weights), -1)
            logs = np.fmax(logs + np.log(weights)[:, None], -np.inf)
            total = np.logaddexp(total, np.logaddexp.reduce(logs))
        return total


class _Mixture(Mixed):
    """Each level's rows are truncated on their own. Censoring applies to the average."""

    @cached_property
    def _base(self) -> Averaged:
        return replace(self.whole, limits=self.whole.limits.uncensored)

    def _at_any_scale(self, quantity: Callable[[Distribution], Array]) -> Array:
        return quantity(self)

    @quietly
    def mean(self) -> Array:
        if self._family.location_is_mean and not self.whole.limits.limited:
            return self.whole.parameter(self._family.position(LOCATION))
        return self._explained("mean", self.whole.average(Distribution.mean))

    @quietly
    def var(self) -> Array:
        def squares(each: Distribution, centre: Array) -> Array:
            return each.var() + (each.mean() - centre) ** 2

        return self._explained("variance", self.whole.average(squares, self.mean()))

    @quietly
    def rmst(self, y: Any) -> Array:
        return self.whole.average(Distribution.rmst, y)

    def _expect(self, function: Callable[[Array], Array]) -> Array:
        def on_nodes(y: Array) -> Array:
            by_node = y.reshape(*y.shape[:-1], -1, self._rows)
            return np.broadcast_to(function(by_node), by_node.shape).reshape(y.shape)

        return self.whole.average(lambda each: each.expect(on_nodes))

    @quietly
    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        generator = as_generator(random_state, "random_state")
        shape = np.broadcast_shapes(() if size is None else size, self._rows)
        x = generator.standard_normal((len(self.whole.spreads), *shape))
        given = self.whole.given(x.reshape(len(x), -1, self._rows))
        return given.rvs(random_state=generator).reshape(shape)
