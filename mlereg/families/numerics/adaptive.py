"""The integral of any function against each row's density, by adaptive quadrature.

Arrays have the rows on their last axis, so the function may use per-row values of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from mlereg.derivatives import Array
from mlereg.families.numerics.axis import Axis

# The error that an answer may have, relative to the mean of the function's size.
ACCURACY = 2e-7
# Each panel aims far lower, because standard errors take second differences of the answer.
_AIM = 1e-12
# Clenshaw and Curtis's rule on (0, 1). Its nodes include the ends, so no jump hides between
# two panels, and the last Chebyshev coefficients measure its error.
_NODES = (chebyshev.chebpts2(17) + 1) / 2
_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(2 * _NODES - 1, 16))
_WEIGHTS = (1 / (1 - np.arange(0, 17, 2) ** 2.0)) @ _COEFFICIENTS[::2]
# The first panels, in the asinh of the distance from the centre.
_HALF = np.array([0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 7, 11, 20, 50, 150, np.inf])
_EDGES = np.concatenate([-_HALF[::-1], [0.0], _HALF])[:, None]
_QUARTERS = np.arange(4)[:, None, None] / 4
_LEVELS = 22  # by then, a quartered panel is as narrow as rounding allows
# An integral that still gains where numbers are about to overflow or underflow may diverge.
_FAR_OUTCOME, _FAR_LOG_DENSITY = 1e100, -600.0

_COMPARISONS: set[Any] = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal}
_COMPARISONS |= {np.not_equal, np.minimum, np.maximum, np.fmin, np.fmax}
_TURNS_AT_ZERO = {np.absolute, np.fabs, np.sign, np.heaviside, np.square, np.power}


def watch(function: Callable[[Array], Any], y: Array) -> tuple[Array, list[Array]]:
    """Return ``function(y)``, and the result of each comparison that it made on the sign.

    A window such as ``(y > 3) & (y < 3.001)`` falls between any nodes, but each of its
    comparisons changes from one node to the next, which shows where to look.
    """
    sides = []

    class Watched(np.ndarray):
        def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:  # type: ignore[override]
            def plain(each: Any) -> Any:
                return np.asarray(each) if isinstance(each, Watched) else each

            first, *others = map(plain, inputs)
            if "out" in options:
                options["out"] = tuple(map(plain, options["out"]))
            if method == "__call__" and ufunc in _COMPARISONS | _TURNS_AT_ZERO:
                sides.append(np.greater(first, others[0] if ufunc in _COMPARISONS else 0))
            result = getattr(ufunc, method)(first, *others, **options)
            return result.view(Watched) if type(result) is np.ndarray else result

        def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
            if func in (np.digitize, np.interp, np.searchsorted) and len(args) > 1:
                x, knots = args[1::-1] if func is np.searchsorted else args[:2]
                sides.append(np.searchsorted(np.sort(knots), np.asarray(x)))
            return super().__array_function__(func, types, args, kwargs)

    values = np.asarray(function(y.copy().view(Watched)), float)
    return np.broadcast_to(values, y.shape), [side for side in sides if side.shape == y.shape]


@dataclass(frozen=True)
class Integral:
    """A function and a density, whose bulk lies about `width` around `centre` on the `axis`."""

    function: Callable[[Array], Any]
    log_density: Callable[[Array], Array]
    axis: Axis
    centre: Any
    width: Any

    def between(self, lower: Array, upper: Array) -> Array:
        """Return the integrals of the function, of its size and of 1, and a bound on the error."""
        ends = np.arcsinh((self.axis.position([lower, upper]) - self.centre) / self.width)
        edges, rows = np.clip(_EDGES, *ends), len(lower)
        starts, lengths, total = edges[:-1], np.diff(edges, axis=0), np.zeros((4, rows))
        most, batch = max(64, 20_000 // max(rows, 1)), max(1, 10_000 // max(rows, 1))
        for level in range(_LEVELS):
            cuts = range(batch, len(starts), batch)
            batches = map(
                self._panels, np.split(starts, cuts), np.split(lengths, cuts), strict=True
            )
            value, size, mass, error, mass_error, far, turns = np.concatenate(list(batches), axis=1)
            scale = total[1] + size.sum(axis=0)
            rough = (error > _AIM * scale) | (mass_error > _AIM)
            rough |= (turns > 0) & (mass > _AIM * np.minimum(scale, 1))
            # A row with too many rough panels stops here, and its error tells whether it may.
            rough &= (rough.sum(axis=0) <= most) & (level < _LEVELS - 1)
            total += np.where(rough, 0.0, [value, size, mass, error + far]).sum(axis=1)
            if not rough.any():
                break
            # Rows with fewer rough panels than others are padded with panels of no length.
            order = np.argsort(~rough, axis=0)[: rough.sum(axis=0).max()]
            starts, lengths = (np.take_along_axis(x, order, 0) for x in (starts, lengths * rough))
            starts = (starts + _QUARTERS * lengths).reshape(-1, rows)
            lengths = np.tile(lengths / 4, (4, 1))
        # Zero at every node proves nothing of a function whose comparisons cannot be seen.
        if not watch(self.function, np.array([lower]))[1]:
            total[3] = np.where(total[1] == 0, np.nan, total[3])
        return total

    def _panels(self, starts: Array, lengths: Array) -> Array:
        shape = len(_NODES), *starts.shape
        s = (starts + _NODES[:, None, None] * lengths).reshape(shape[0] * shape[1], shape[2])
        y, log_slope = self.axis.outcome(self.centre + self.width * np.sinh(s))
        log = self.log_density(y)
        density = np.exp(log + log_slope) * self.width * np.cosh(s)
        density = np.where(np.isfinite(density), density, 0.0).reshape(shape) * lengths
        values, sides = watch(self.function, y)
        terms = np.where(density > 0, values.reshape(shape) * density, 0.0)
        far = ((np.abs(y) > _FAR_OUTCOME) | (log < _FAR_LOG_DENSITY)).reshape(shape)
        integrands = terms, np.abs(terms), density, np.abs(terms) * far
        value, size, mass, in_far = (np.tensordot(_WEIGHTS, each, 1) for each in integrands)
        errors = (np.abs(np.tensordot(_COEFFICIENTS[-3:], x, 1)).sum(0) for x in (terms, density))
        turns = sum((np.diff(side.reshape(shape), axis=0).any(0) for side in sides), 0 * lengths)
        return np.array([value, size, mass, *errors, in_far, turns])
