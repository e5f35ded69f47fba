"""The restricted likelihood (REML) of the normal family, as nlme's gls defines it.

It is the log-likelihood plus (p log 2 pi - log det X'WX) / 2, where W holds each
row's 1 / sigma^2 and p counts the location coefficients. The added term is free
of those coefficients, so maximising over all coefficients at once gives REML.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array, Derivatives
from mlereg.families.base import LOCATION, SCALE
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
        i, whole = layout.position(LOCATION), self.likelihood(point, 2)
        location, scale = layout.spans[i], layout.spans[layout.position(SCALE)]
        root = inverse_root(-whole.hessian[location, location]) if whole.finite else None
        if root is None:
            return whole * np.nan
        half_log_det = layout.bases[i].log_volume - np.log(root.diagonal()).sum()
        value = whole.value + len(root) * LOG_ROOT_2PI - half_log_det
        if order == 0:
            return Derivatives(value)
        sums = partial(_leverage_sums, layout, point, root)
        slope, curvature, changes = self.likelihood.total(sums, add_each)
        changes = (root.T @ changes @ root).reshape(len(slope), -1)
        whole.gradient[scale] += slope
        whole.hessian[scale, scale] += curvature + 2 * changes @ changes.T
        return Derivatives(value, whole.gradient, whole.hessian)


def _leverage_sums(layout: Layout, point: Array, root: Array, block: Block) -> list[Array]:
    """With s = log sigma and leverage h, the added term's slope in a row's s is h."""
    linked, i = layout.linked, layout.position(SCALE)
    design, scale_design = block.matrices[layout.position(LOCATION)], block.matrices[i]
    predictors = layout.predictors(point, block)
    log_sigma = linked.natural(predictors, block.outcome.var_weights)[i]
    # Minus half of a row's precision has that precision as its slope in s.
    precision = block.row_weights * np.exp(-2 * log_sigma)
    rows = Derivatives(precision, np.zeros((2, len(block))), np.zeros((2, 2, len(block))))
    rows.gradient[i], rows.hessian[i, i] = precision, -2 * precision
    rows, variances = linked.through_links(rows, predictors), row_variances(design, root)
    return [
        scale_design.sums(variances * rows.gradient[i]),
        scale_design.cross(scale_design, variances * rows.hessian[i, i]),
        np.array([design.cross(design, rows.gradient[i] * z) for z in scale_design.to_array()]),
    ]


def separate_axes(axes: Array, location: slice) -> Array:
    """Return axes under which the location has covariance (X'WX)^-1, as in gls and lm.

    The inverse Hessian's triangular root holds just that in its leading block; the
    rest of its location rows are chance cross terms, whose expectation is zero.
    """
    triangle = linalg.rq(axes, mode="r")
    triangle[location, location.stop :] = 0.0
    return triangle
