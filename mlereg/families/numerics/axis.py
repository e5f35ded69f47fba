"""A change of variable that stretches a distribution's support over all numbers."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special


class Axis(NamedTuple):
    """The identity, a log or a logit, as none, one or both of a row's ends are finite."""

    lower: Any
    upper: Any

    def within(self, relative: float, least: float, most: float) -> tuple[Any, Any]:
        """Return outcomes just inside the ends, and no larger than `most`."""
        lower, upper = (np.clip(end, -most, most) for end in self)
        gaps = [np.maximum(relative * np.abs(end), least) for end in (lower, upper)]
        return lower + gaps[0], upper - gaps[1]

    def position(self, y: Any) -> Any:
        """Return the place of `y` on the axis."""
        has_lower, has_upper = np.isfinite(self.lower), np.isfinite(self.upper)
        y = np.clip(y, *self)
        rise = np.where(has_lower, np.log(y - self.lower), 0.0)
        fall = np.where(has_upper, np.log(self.upper - y), 0.0)
        return np.where(has_lower | has_upper, rise - fall, y)

    def outcome(self, t: Any) -> tuple[Any, Any]:
        """Return the y at `t`, and the log of dy/dt."""
        lower, upper = self
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        y, log_slope = t, np.zeros(())
        for sign, end, rows in ((1, lower, has_lower), (-1, upper, has_upper)):
            if rows.any():
                y = np.where(rows, end + sign * np.exp(sign * t), y)
                log_slope = np.where(rows, sign * t, log_slope)
        if (rows := has_lower & has_upper).any():
            y = np.where(rows, lower + (upper - lower) * special.expit(t), y)
            in_logit = np.log(upper - lower) + special.log_expit(t) + special.log_expit(-t)
            log_slope = np.where(rows, in_logit, log_slope)
        return y, log_slope
