"""The distribution of all rows mixed, and the gradient of any function of it.

Each method rests on averages over rows, whose gradients are known. A function of several of those
is differentiated by running it again with one at a time nudged.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from mlereg.derivatives import Array
from mlereg.design.new_rows import NewRows
from mlereg.errors import DataError
from mlereg.families.predictive.limited import Limited
from mlereg.prediction.averaging import average
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import Quantity, Which

# A result is nudged by this share of its standard error.
_NUDGE = 1e-3
# A cdf that misses its target by more than this at the root has jumped over it.
_JUMP = 1e-7


class Pooled:
    """One distribution, with the methods of a frozen one of scipy's."""

    def __init__(self, fitted: Fitted, quantity: Quantity, rows: NewRows) -> None:
        self._fitted, self._rows, self._quantity = fitted, rows, quantity
        self.discrete = fitted.family(quantity.latent).support.discrete
        self._known: dict[tuple[str, float], Array] = {}
        self._results: list[Array] = []
        self._nudge: tuple[int, float] | None = None

    def _of_rows(self, which: Which, argument: Any = None) -> Quantity:
        return replace(self._quantity, which=which, argument=argument)

    def _average(self, quantity: Quantity) -> Array:
        """Return the value and its gradient; while nudging, the value alone will do."""
        if self._nudge is not None:
            return np.array([self._value(quantity)])
        return average(self._fitted, quantity, self._rows, False, [lambda chunk, _: chunk.total()])[
            0
        ]

    def _value(self, quantity: Quantity) -> float:
        block = self._rows.block
        return float(np.average(self._fitted.values(quantity, block), weights=block.weights))

    def _noted(self, result: Array) -> float:
        self._results.append(result)
        place, size = self._nudge or (-1, 0.0)
        return float(result[0] + size * (place == len(self._results) - 1))

    def _each(self, name: str, arguments: Any, compute: Callable[[float], Array]) -> Array:
        def one(argument: float) -> float:
            if (name, argument) not in self._known:
                self._known[name, argument] = compute(argument)
            return self._noted(self._known[name, argument])

        return np.reshape(list(map(one, np.ravel(arguments).tolist())), np.shape(arguments) or 1)

    def _averaged(self, method: str, y: Any) -> Array:
        return self._each(
            method, y, lambda x: self._average(self._of_rows(lambda d: getattr(d, method)(x)))
        )

    def cdf(self, y: Any) -> Array:
        return self._averaged("cdf", y)

    def sf(self, y: Any) -> Array:
        return self._averaged("sf", y)

    def pdf(self, y: Any) -> Array:
        return self._averaged("pdf", y)

    def mass(self, y: Any) -> Array:
        return self._averaged("mass", y)

    def rmst(self, y: Any) -> Array:
        return self._averaged("rmst", y)

    def logcdf(self, y: Any) -> Array:
        return np.log(self.cdf(y))

    def logsf(self, y: Any) -> Array:
        return np.log(self.sf(y))

    def logpdf(self, y: Any) -> Array:
        return np.log(self.pdf(y))

    def expect(self, func: Callable[[Array], Array]) -> Array:
        return np.array([self._noted(self._average(self._of_rows(lambda d: d.expect(func))))])

    def mean(self) -> Array:
        return self._each("mean", 0, lambda _: self._average(self._of_rows("mean")))

    def var(self) -> Array:
        def squares(_: float) -> Array:
            # The centre's own movement drops out, because deviations from it sum to zero.
            centre = self._value(self._of_rows("mean"))
            return self._average(self._of_rows(lambda d: d.var() + (d.mean() - centre) ** 2))

        return self._each("var", 0, squares)

    def std(self) -> Array:
        return np.sqrt(self.var())

    def ppf(self, q: Any) -> Array:
        return self._each("ppf", q, self._quantile)

    def isf(self, q: Any) -> Array:
        return self.ppf(1 - np.asarray(q))

    def median(self) -> Array:
        return self.ppf(0.5)

    pmf, interval, hazard, cumhaz = pdf, Limited.interval, Limited.hazard, Limited.cumhaz

    def _quantile(self, q: float) -> Array:
        """It lies between the rows' own, and moves so that the cdf there stays the same."""
        own, block = self._of_rows("quantile", q), self._rows.block
        self._fitted.require_smooth(own, self._fitted.natural(block), block)
        ends = self._fitted.values(own, block)
        low, high = ends.min(), ends.max()
        if not high > low or not np.isfinite(high - low):
            return self._average(own)

        def excess(y: float) -> float:
            return self._value(self._of_rows("cdf", y)) - q

        y = (
            low
            if excess(low) >= 0
            else optimize.brentq(excess, low, high, xtol=1e-14 * (high - low))
        )
        found = self._average(self._of_rows("cdf", y))
        density = self._value(self._of_rows(lambda d: d.pdf(y)))
        return np.append(y, -found[1:] / density * (abs(found[0] - q) < _JUMP))

    def _run(self, nudge: tuple[int, float] | None) -> float:
        self._nudge, self._results = nudge, []
        value = np.asarray(self._quantity.of_distribution(self), float)
        if value.size != 1:
            raise DataError(
                f"With pooled=True, which= must give one number, not shape {value.shape}."
            )
        return float(value.item())

    def differentiated(self) -> Array:
        """Return the quantity, followed by its gradient."""
        with np.errstate(all="ignore"):
            value, gradient, results = self._run(None), np.zeros(self._fitted.width), self._results
            errors = self._fitted.errors(np.reshape(results, (-1, len(gradient) + 1))[:, 1:])
            for i, (result, se) in enumerate(zip(results, errors, strict=True)):
                step = _NUDGE * se if se > 0 else _NUDGE**2 * (abs(result[0]) or 1.0)
                gradient += (self._run((i, step)) - self._run((i, -step))) / (2 * step) * result[1:]
        return np.append(value, gradient)
