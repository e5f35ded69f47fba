"""The restricted likelihood (REML) of the normal family, as nlme's gls defines it.

It is the log-likelihood plus (p log 2 pi - log det X'WX) / 2, where W holds each
row's 1 / sigma^2 and p counts the location coefficients. The added term is free
of those coefficients, so maximising over all coefficients at once gives REML.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array, Derivatives
from mlereg.families.numerics.special import LOG_ROOT_2PI
from mlereg.likelihood.block import Block, add_each
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.linalg.leverage import row_variances
from mlereg.linalg.roots import inverse_root


@dataclass(frozen=True)
class Restricted:
    """The REML objective."""

    likelihood: Likelihood

    def __call__(self, point: Array, order: int) -> Derivatives:
        layout = self.likelihood.layout
        whole, (location, scale) = self.likelihood(point, 2), layout.spans
        root = inverse_root(-whole.hessian[location, location]) if whole.finite else None
        if root is None:
            return whole * np.nan
        half_log_det = layout.bases[0].log_volume - np.log(root.diagonal()).sum()
        value = whole.value + len(root) * LOG_ROOT_2PI - half_log_det
        if order == 0:
            return Derivatives(value)
        sums = partial(_leverage_sums, layout, point, root)
        slope, bend, changes = self.likelihood.total(sums, add_each)
        changes = (root.T @ changes @ root).reshape(len(slope), -1)
        whole.gradient[scale] += slope
        whole.hessian[scale, scale] += bend + 2 * changes @ changes.T
        return Derivatives(value, whole.gradient, whole.hessian)


def _leverage_sums(layout: Layout, point: Array, root: Array, block: Block) -> list[Any]:
    """With s = log sigma and leverage h, the added term's slope in a row's s is h."""
    design, scale_design = block.matrices
    predictors = block.predictors(layout.split(point))
    log_sigma = layout.linked.natural(predictors, block.outcome.var_weights)[1]
    slope, bend = layout.linked.slopes(1, predictors[1])
    precision = block.row_weights * np.exp(-2 * log_sigma)
    leverage = precision * row_variances(design, root)
    changes = [design.cross(design, precision * slope * z) for z in scale_design.to_array()]
    return [
        scale_design.sums(leverage * slope),
        scale_design.cross(scale_design, leverage * (bend - 2 * slope**2)),
        np.array(changes),
    ]


def separate_axes(axes: Array, location: slice) -> Array:
    """Return axes under which the location has covariance (X'WX)^-1, as in gls and lm.

    The inverse Hessian's triangular root holds just that in its leading block; the
    rest of its location rows are chance cross terms, whose expectation is zero.
    """
    triangle = linalg.rq(axes, mode="r")
    triangle[location, location.stop :] = 0.0
    return triangle
