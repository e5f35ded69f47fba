"""Profile intervals of a predicted quantity: its extremes on a contour of the likelihood."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import optimize

from mlereg.derivatives import Array, Objective
from mlereg.inference.estimate import Estimate
from mlereg.inference.wald import critical_value
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Likelihood
from mlereg.newton.subspace import Subspace
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import Quantity

# In standard errors: a contour further off than this is taken to be open.
_FAR = 1e3
# An end is accepted when turning its direction gains at most this share of its distance.
_LEVEL = 1e-3


def profile_ends(
    likelihood: Likelihood,
    estimate: Estimate,
    fitted: Fitted,
    quantity: Quantity,
    rows: Block,
    alpha: float,
) -> Array:
    """Return (2, rows) ends; NaN for one that is not found."""
    layout, axes = likelihood.layout, estimate.axes
    objective = Subspace(layout.to_working(estimate.params), layout.to_working(axes)).restrict(
        likelihood
    )
    floor, ends = estimate.llf - critical_value(alpha, None) ** 2 / 2, np.empty((2, len(rows)))
    for i in range(len(rows)):
        row, own = rows.take(slice(i, i + 1)), quantity.on(slice(i, i + 1))

        def at(z: Array, row: Block = row, own: Quantity = own) -> tuple[float, Array]:
            moved = replace(fitted, params=estimate.params + axes @ z)
            value, slopes = moved.derivatives(own, moved.predictors(row), row, 1).parts
            return float(value[0]), moved.gradient(row, slopes) @ axes

        ends[:, i] = [_extreme(objective, floor, at, sign, axes.shape[1]) for sign in (-1, 1)]
    return ends


def _radius(objective: Objective, floor: float, direction: Array) -> float:
    """Return how far a ray goes before the likelihood falls to the floor, or ends."""

    def height(radius: float) -> float:
        return float(
            np.nan_to_num(objective(radius * direction, 0).value - floor, nan=-1e3, neginf=-1e3)
        )

    inner, outer = 0.0, 2.0
    while height(outer) > 0:
        if (inner := outer) > _FAR:
            return np.nan
        outer *= 2
    return float(optimize.brentq(height, inner, outer, xtol=1e-9))


def _extreme(
    objective: Objective,
    floor: float,
    quantity: Callable[[Array], tuple[float, Array]],
    sign: int,
    count: int,
) -> float:
    """Turn a ray from the estimate until the quantity, where that meets the contour, is extreme."""
    centre, slopes = quantity(np.zeros(count))
    if not (se := float(np.linalg.norm(slopes))) > 0:
        return centre if se == 0 else np.nan

    def loss(direction: Array) -> tuple[float, Array]:
        length = np.linalg.norm(direction)
        z = direction * (radius := _radius(objective, floor, direction / length) / length)
        if np.isnan(radius):
            return np.nan, 0 * direction
        (value, rise), fall = quantity(z), objective(z, 1).gradient
        # The log of the distance keeps a far quantile's steep growth in hand.
        gap = sign * (value - centre)
        return -np.log(gap / se), -sign * radius * (rise - fall * (rise @ z) / (fall @ z)) / gap

    found = optimize.minimize(
        loss, sign * slopes / se, jac=True, method="BFGS", options={"gtol": _LEVEL / 10}
    )
    return centre + sign * se * np.exp(-found.fun) if np.abs(found.jac).max() < _LEVEL else np.nan
