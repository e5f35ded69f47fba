"""Score (Lagrange multiplier) tests, which need only the restricted fit."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg, special

from mlereg.derivatives import Array
from mlereg.errors import NotApplicableError
from mlereg.families.base import SCALE
from mlereg.inference.covariance import Choice
from mlereg.inference.estimate import Estimate, Problem
from mlereg.inference.wald import quadratic_form
from mlereg.likelihood.block import Block, add_each
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.linalg.roots import inverse_root


class ChiSquared(NamedTuple):
    """A test's result, in the order of statsmodels' ``compare_lr_test``."""

    statistic: float
    pvalue: float
    df: int

    @classmethod
    def of(cls, statistic: float, df: float) -> ChiSquared:
        return cls(float(statistic), float(special.chdtrc(df, statistic)), int(df))


class Testable(Problem, Protocol):
    """A `Problem` with a score test."""

    def score_test(
        self, restricted: Estimate, kept: Mapping[int, float], choice: Choice | None
    ) -> ChiSquared:
        """Test the coefficients that `restricted` fixes, apart from those `kept` fixed.

        `choice` is the sandwich of a robust test.
        """


def score_statistic(
    gradient: Array, information: Array, free: Array, null: Array, meat: Array | None
) -> ChiSquared:
    """Test a restricted maximum, at which the other arguments are evaluated.

    The columns of `free` and `null` span the directions in which the full and the
    restricted model can move. With `meat`, the test is Boos's (1992) robust one.
    """
    root = inverse_root(free.T @ information @ free)
    if root is None:
        raise NotApplicableError(
            "The information is not positive definite at the restricted fit, so there is no "
            "score test. Use compare_lr_test or wald_test."
        )
    axes = free @ root
    rotation = linalg.qr(axes.T @ information @ null)[0]
    tested = axes @ rotation[:, null.shape[1] :]
    score = gradient @ tested
    statistic = score @ score if meat is None else quadratic_form(score, tested.T @ meat @ tested)
    return ChiSquared.of(statistic, tested.shape[1])


def studentized_statistic(likelihood: Likelihood, point: Array, df: int) -> ChiSquared:
    """Return Koenker's test: n R^2 of the rows' scale scores on the scale's regressors."""
    sums = partial(_scale_score_sums, likelihood.layout, point)
    gram, products, total, squares = likelihood.total(sums, add_each)
    size = likelihood.size
    explained = np.sum((products @ inverse_root(gram)) ** 2)
    return ChiSquared.of(size * (explained - total**2 / size) / (squares - total**2 / size), df)


def _scale_score_sums(layout: Layout, point: Array, block: Block) -> list[Array]:
    scale = layout.linked.family.position(SCALE)
    slopes, design = layout.row_derivatives(point, 1, block).gradient[scale], block.matrices[scale]
    weighted = block.weigh(slopes)
    gram = design.cross(design, block.weights)
    return [gram, design.sums(weighted), weighted.sum(), weighted @ slopes]
