"""Tails and quantiles of a density that is known only through its log."""

from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any

import numpy as np
from scipy.optimize import elementwise

from mlereg.derivatives import Array
from mlereg.families.numerics.axis import Axis
from mlereg.families.numerics.tails import log1mexp

# The steps of a double-exponential rule for (0, inf), which tolerates light and heavy tails
# alike. Halving the step about squares its error.
_STEPS = (0.1, 0.05, 0.025, 0.0125, 0.00625)
_REACH = 4.2  # the outermost node is 4e22 widths from the peak
_TOLERANCE = 1e-6


def distinct_rows(values: Sequence[Any]) -> tuple[Array, Array]:
    """Return the distinct combinations of some per-row values, and each row's place among them."""
    stacked = np.array(np.broadcast_arrays(*values), float)
    distinct, places = np.unique(stacked.reshape(len(values), -1), axis=1, return_inverse=True)
    return distinct, places.reshape(stacked.shape[1:])


class Integrated:
    """A frozen distribution by quadrature. It is NaN on rows where its mass is not found to be 1.

    Attributes
    ----------
    peak, width
        Where each row's density lies on the `axis`.
    failed
        Flags the NaN rows that have finite parameters.
    wrong_masses
        The masses that were found with confidence, and are not 1.
    """

    by_quadrature = True

    def __init__(
        self,
        log_density: Callable[..., Array],
        parameters: Sequence[Any],
        ends: tuple[float, float],
    ) -> None:
        self._function, self.axis = log_density, Axis(*ends)
        self._given = np.array(np.broadcast_arrays(*parameters), float)
        distinct, places = distinct_rows(parameters)
        with np.errstate(all="ignore"):
            peak, width = self._find_peak(distinct)
            mass, settled = self._find_mass(peak, width, distinct)
        proper = np.abs(mass - 1) < _TOLERANCE
        self.peak, self.width = peak[places], np.where(proper, width, np.nan)[places]
        self.failed = np.isnan(self.width) & np.isfinite(self._given).all(axis=0)
        self.wrong_masses = mass[settled & ~proper]

    def _log_density(self, y: Any, parameters: Any) -> Array:
        """Call the user's function on flat arrays, as the fit does."""
        arrays = np.broadcast_arrays(y, *parameters)
        return self._function(*(each.ravel() for each in arrays)).reshape(arrays[0].shape)

    def _log_on_axis(self, t: Any, parameters: Any) -> Array:
        y, log_slope = self.axis.outcome(t)
        value = self._log_density(y, parameters) + log_slope
        return np.where(np.isfinite(value), value, -np.inf)

    def _find_peak(self, parameters: Array) -> tuple[Array, Array]:
        """Bisect for the mode, and note the widest step that stays near its height."""
        peak = np.nan_to_num(self.axis.position(parameters[0]), nan=0.0, posinf=0.0, neginf=0.0)
        height, width = self._log_on_axis(peak, parameters), np.zeros(len(peak))
        # On a log or a logit, all floating-point numbers lie within 2**10.
        for step in 2.0 ** np.arange(9 if np.isfinite(self.axis).any() else 50, -60, -1):
            left, right = self._log_on_axis(peak + [[-step], [step]], parameters)
            level = (np.maximum(left, right) < height + 1) & (np.minimum(left, right) > height - 2)
            width = np.where((width == 0) & level, step, width)
            higher = np.maximum(left, right) > height
            peak = np.where(higher, peak + np.where(left > right, -step, step), peak)
            height = np.maximum(height, np.maximum(left, right))
            if ((width > 8 * step) | np.isinf(height)).all() and step < 1:
                break
        return peak, np.where(width > 0, width, np.nan)

    def _find_mass(self, peak: Array, width: Array, parameters: Array) -> tuple[Array, Array]:
        """Shorten the rule's step until the masses settle, and flag those that do."""
        mass, strides = np.zeros(len(peak)), np.array([-width, width])
        for i, self._step in enumerate(_STEPS):
            self._grid = np.arange(-_REACH, _REACH + self._step / 2, self._step)
            # The longer step has had every other node already.
            grid = self._grid[1::2] if i else self._grid
            added = np.exp(self._log_sum(grid, peak, strides, parameters)).sum(axis=0)
            before, mass = mass, mass / 2 + added
            if not (np.abs(mass - before) > _TOLERANCE * mass).any():
                break
        # Mass is missed where a tail outruns the nodes, or is too near an end to tell from it.
        ends = self.axis.position(np.array(self.axis.within(1e-15, 1e-300, 1e300)))
        last = np.clip(ends[:, None], peak - 1e22 * width, peak + 1e22 * width)
        missed = (np.exp(self._log_on_axis(last, parameters)) * np.abs(last - peak)).sum(axis=0)
        return mass, np.abs(mass - before) + missed < _TOLERANCE * mass

    def _log_sum(self, grid: Array, t: Any, stride: Any, parameters: Any) -> Array:
        """Return the log of the rule's sum from `t` outwards, in the direction of `stride`."""
        log = np.full(np.broadcast(t, stride).shape, -np.inf)
        grid = grid.reshape(-1, *[1] * log.ndim)
        for part in np.array_split(grid, min(len(grid), 1 + len(grid) * log.size // 50_000)):
            log_nodes = np.pi / 2 * np.sinh(part)
            terms = self._log_on_axis(t + stride * np.exp(log_nodes), parameters)
            terms += log_nodes + np.log(self._step * np.pi / 2 * np.cosh(part))
            top = np.maximum(terms.max(axis=0), -1e300)
            log = np.logaddexp(log, top + np.log(np.exp(terms - top).sum(axis=0)))
        return log + np.log(np.abs(stride))

    def _log_tail(self, t: Any, sign: float, peak: Any, width: Any, *parameters: Any) -> Array:
        """Return the log of the mass above t, or for a `sign` of -1, below it."""
        # Integrate away from the peak; the other tail is the complement. A heavy tail
        # falls the more slowly the farther out it is.
        outward = np.where(t > peak, 1.0, -1.0)
        stride = outward * np.maximum(width, np.nan_to_num(np.abs(t - peak)) / 100)
        log = self._log_sum(self._grid, t, stride, parameters)
        log = np.where(np.isnan(t), np.nan, log)
        return np.where(outward == sign, log, log1mexp(log))

    def log_tail(self, y: Any, upper: bool, nearby: Sequence[Any] | None = None) -> Array:
        """Return log P(Y > y) or log P(Y <= y); for `nearby` parameters, from the same nodes."""
        parameters = self._given if nearby is None else nearby
        with np.errstate(all="ignore"):
            t, sign = self.axis.position(y), 1.0 if upper else -1.0
            return self._log_tail(t, sign, self.peak, self.width, *parameters)

    def _invert(self, probability: Any, sign: float) -> Array:
        def gap(z: Any, log: Any, peak: Any, width: Any, *parameters: Any) -> Array:
            tail = self._log_tail(peak + width * np.sinh(z), sign, peak, width, *parameters)
            # The log of minus the log is nearly straight in light tails, which saves steps.
            return np.log(np.clip(tail / log, 1e-300, 1e300))

        with np.errstate(all="ignore"):
            given = np.broadcast_arrays(np.log(probability), self.peak, self.width, *self._given)
            bracket = elementwise.bracket_root(gap, -1.0, 1.0, args=given, maxiter=9).bracket
            z = elementwise.find_root(gap, bracket, args=given, tolerances={"xatol": 1e-14}).x
            z = np.select([probability == 0, probability == 1], [sign * np.inf, -sign * np.inf], z)
            return self.axis.outcome(self.peak + self.width * np.sinh(z))[0]

    def support(self) -> Axis:
        return self.axis

    def logpdf(self, y: Any) -> Array:
        outside = (y <= self.axis.lower) | (y >= self.axis.upper)
        with np.errstate(all="ignore"):
            return np.where(outside, -np.inf, self._log_density(y, self._given))

    logcdf = partialmethod(log_tail, upper=False)
    logsf = partialmethod(log_tail, upper=True)
    ppf = partialmethod(_invert, sign=-1.0)
    isf = partialmethod(_invert, sign=1.0)

    def cdf(self, y: Any) -> Array:
        return np.exp(self.logcdf(y))

    def sf(self, y: Any) -> Array:
        return np.exp(self.logsf(y))
