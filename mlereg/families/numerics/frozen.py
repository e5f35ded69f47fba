"""The methods of a frozen scipy distribution, for those that scipy lacks or is slow at."""

from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from mlereg.derivatives import Array
from mlereg.families.numerics.axis import Axis


class Frozen:
    """A distribution for each row, from its `log_tail`.

    A subclass adds ``logpdf`` or ``logpmf``, ``mean`` and ``var``. The quantiles here are those
    of a continuous distribution, found by search; one that has a formula overrides `quantile`.
    """

    def __init__(self, *parameters: Any) -> None:
        self.parameters = parameters

    def log_tail(self, y: Any, upper: bool) -> Array:
        """Return log P(Y > y) if `upper`, and otherwise log P(Y <= y), for any y."""
        raise NotImplementedError

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def bulk(self) -> tuple[Any, Any]:
        """Return a rough centre and width on the support's `Axis`, where `quantile` starts."""
        raise NotImplementedError

    def quantile(self, probability: Any, upper: bool) -> Array:
        """Return the least y whose `log_tail` has reached a probability."""

        def outcome(own: Frozen, z: Any) -> Array:
            centre, width = own.bulk()
            return Axis(*own.support()).outcome(centre + width * z)[0]

        def gap(z: Any, score: Any, *parameters: Any) -> Array:
            own = type(self)(*parameters)
            # Normal scores are nearly straight in z, which saves steps.
            found = special.ndtri_exp(np.minimum(own.log_tail(outcome(own, z), upper), 0.0))
            return np.clip(found, -1e3, 1e3) - score

        given = np.broadcast_arrays(special.ndtri(probability), *self.parameters)
        guess = -given[0] if upper else given[0]
        bracket = elementwise.bracket_root(gap, guess - 0.5, guess + 0.5, args=given).bracket
        z = elementwise.find_root(gap, bracket, args=given, tolerances={"xatol": 1e-14}).x
        return outcome(self, np.where(np.isinf(guess), guess, z))

    def logcdf(self, y: Any) -> Array:
        return self.log_tail(y, False)

    def logsf(self, y: Any) -> Array:
        return self.log_tail(y, True)

    def cdf(self, y: Any) -> Array:
        return np.exp(self.logcdf(y))

    def sf(self, y: Any) -> Array:
        return np.exp(self.logsf(y))

    def ppf(self, q: Any) -> Array:
        return self.quantile(q, False)

    def isf(self, q: Any) -> Array:
        return self.quantile(q, True)
