"""Tails, moments and quantiles of a density that is known only through its log."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from mlereg.derivatives import Array
from mlereg.errors import NotApplicableError
from mlereg.families.base import Support
from mlereg.families.special import log1mexp

# A double-exponential rule for (0, inf), which tolerates light and heavy tails alike.
_GRID = np.arange(-3.8, 3.81, 0.05)
_NODES = np.exp(np.pi / 2 * np.sinh(_GRID))
_LOG_WEIGHTS = np.log(0.05 * np.pi / 2 * np.cosh(_GRID) * _NODES)


class Integrated:
    """A frozen distribution by quadrature, on an axis t that maps the support to all numbers."""

    def __init__(
        self,
        log_density: Callable[..., Array],
        parameters: Sequence[Any],
        support: Support,
        name: str,
    ) -> None:
        self._log_density, self._ends = log_density, (support.lower, support.upper)
        given = np.broadcast_arrays(*(np.asarray(each, float) for each in parameters))
        with np.errstate(all="ignore"):
            self._rows = (*self._find_peak(given), *given)
            mass = self._expect(np.ones_like)
        wrong = ~(np.abs(mass - 1) < 1e-6) & np.isfinite(given).all(axis=0)
        if wrong.any():
            raise NotApplicableError(
                f"The density {name!r} integrates to {np.asarray(mass)[wrong].flat[0]:.6g}, not 1, "
                "so its tails, moments and quantiles are unknown. Include every constant, and "
                "give support=, discrete= or distribution= to Family.from_logpdf."
            )

    def _from_axis(self, t: Any) -> tuple[Any, Any]:
        """Return y and the log of dy/dt."""
        lower, upper = self._ends
        if np.isfinite(lower) and np.isfinite(upper):
            log_slope = np.log(upper - lower) + special.log_expit(t) + special.log_expit(-t)
            return lower + (upper - lower) * special.expit(t), log_slope
        if np.isfinite(lower):
            return lower + np.exp(t), t
        return (upper - np.exp(-t), -t) if np.isfinite(upper) else (t, 0.0)

    def _to_axis(self, y: Any) -> Any:
        lower, upper = self._ends
        if np.isinf(lower) and np.isinf(upper):
            return y
        y = np.clip(y, lower, upper)
        return (np.log(y - lower) if np.isfinite(lower) else 0.0) - (
            np.log(upper - y) if np.isfinite(upper) else 0.0
        )

    def _log_on_axis(self, t: Any, parameters: Sequence[Any]) -> Array:
        y, log_slope = self._from_axis(t)
        value = self._log_density(y, *parameters) + log_slope
        return np.where(np.isfinite(value), value, -np.inf)

    def _find_peak(self, parameters: Sequence[Array]) -> tuple[Array, Array]:
        """Bisect for the mode, and note the widest step that stays near its height."""
        peak = np.nan_to_num(self._to_axis(parameters[0]), nan=0.0, posinf=0.0, neginf=0.0)
        height, width = self._log_on_axis(peak, parameters), np.zeros(np.shape(peak))
        for step in 2.0 ** np.arange(50, -60, -1):
            left, right = (self._log_on_axis(peak + way * step, parameters) for way in (-1, 1))
            level = (np.maximum(left, right) < height + 1) & (np.minimum(left, right) > height - 2)
            width = np.where((width == 0) & level, step, width)
            higher = np.maximum(left, right) > height
            peak = np.where(higher, peak + np.where(left > right, -step, step), peak)
            height = np.maximum(height, np.maximum(left, right))
            if ((width > 8 * step) | np.isinf(height)).all() and step < 1:
                break
        return peak, width

    def _expect(self, function: Callable[[Any], Any]) -> Array:
        peak, width, *parameters = self._rows
        total = np.zeros(np.shape(peak))
        with np.errstate(all="ignore"):
            for node, log_weight in zip([*_NODES, *-_NODES], [*_LOG_WEIGHTS] * 2, strict=True):
                t = peak + width * node
                weight = width * np.exp(self._log_on_axis(t, parameters) + log_weight)
                total = total + np.where(weight > 0, weight * function(self._from_axis(t)[0]), 0)
        return np.where(width > 0, total, np.nan)

    def _log_tail(self, t: Any, way: Any, peak: Any, width: Any, *parameters: Any) -> Array:
        """Return the log of the mass above t, or for a `way` of -1, below it."""
        # Integrate away from the peak; the other tail is the complement.
        outward = np.where(t > peak, 1.0, -1.0)
        log = np.full(np.shape(outward), -np.inf)
        with np.errstate(all="ignore"):
            for node, log_weight in zip(_NODES, _LOG_WEIGHTS, strict=True):
                term = self._log_on_axis(t + outward * width * node, parameters) + log_weight
                log = np.logaddexp(log, term)
            log = np.where(width > 0, log + np.log(width), np.nan)
            return np.where(outward == way, log, log1mexp(log))

    def _invert(self, probability: Any, way: float) -> Array:
        def gap(z: Any, log: Any, peak: Any, width: Any, *parameters: Any) -> Array:
            return (
                np.maximum(self._log_tail(peak + width * z, way, peak, width, *parameters), -1e300)
                - log
            )

        with np.errstate(all="ignore"):
            arguments = np.broadcast_arrays(np.log(probability), *self._rows)
            bracket = elementwise.bracket_root(gap, -1.0, 1.0, args=arguments, factor=4).bracket
            z = elementwise.find_root(gap, bracket, args=arguments, tolerances={"xatol": 1e-14}).x
            z = np.where(
                probability == 0, way * np.inf, np.where(probability == 1, -way * np.inf, z)
            )
            return self._from_axis(self._rows[0] + self._rows[1] * z)[0]

    def support(self) -> tuple[float, float]:
        return self._ends

    def logpdf(self, y: Any) -> Array:
        inside = (y > self._ends[0]) & (y < self._ends[1])
        with np.errstate(all="ignore"):
            return np.where(inside, self._log_density(np.asarray(y), *self._rows[2:]), -np.inf)

    def logcdf(self, y: Any) -> Array:
        with np.errstate(all="ignore"):
            return self._log_tail(self._to_axis(y), -1.0, *self._rows)

    def logsf(self, y: Any) -> Array:
        with np.errstate(all="ignore"):
            return self._log_tail(self._to_axis(y), 1.0, *self._rows)

    def cdf(self, y: Any) -> Array:
        return np.exp(self.logcdf(y))

    def sf(self, y: Any) -> Array:
        return np.exp(self.logsf(y))

    def ppf(self, q: Any) -> Array:
        return self._invert(q, -1.0)

    def isf(self, q: Any) -> Array:
        return self._invert(q, 1.0)

    def _moment(self, centre: Any, power: int) -> Array:
        """Return a moment, or NaN where the outermost nodes show that it diverges."""
        reach = 1e12 * self._rows[1] if np.isinf(self._ends).all() else np.inf
        whole = self._expect(lambda y: np.abs(y - centre) ** power)
        far = self._expect(lambda y: np.abs(y - centre) ** power * (np.abs(y - centre) > reach))
        return np.where(far <= 1e-4 * whole, self._expect(lambda y: (y - centre) ** power), np.nan)

    def mean(self) -> Array:
        centre = self._from_axis(self._rows[0])[0]
        return centre + self._moment(centre, 1)

    def var(self) -> Array:
        return self._moment(self.mean(), 2)
