"""Wald tests and intervals, and the delta method."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special

from mlereg.derivatives import Array
from mlereg.errors import DataError, NotApplicableError
from mlereg.inference.covariance import Covariance
from mlereg.inference.estimate import Estimate
from mlereg.linalg.basis import independent_columns, upper_triangle

# Dependent constraints agree if they miss by this share of their terms: half the digits.
_CONSISTENT = 1e-8
# A smaller ratio of a sandwich's eigenvalues is the rounding of its sums.
_SINGULAR = 1e-10
# In standard errors. It balances rounding against the truncation of a five-point difference.
_STEP = 2e-3


class SingularError(NotApplicableError):
    """The covariance of `df` constraints cannot be inverted."""

    df: int


def critical_value(alpha: float, df: float | None) -> float:
    """Return the two-sided normal quantile, or with `df`, Student's."""
    if not 0 < alpha < 1:
        raise DataError(f"alpha must lie between 0 and 1, as 0.05 does for 95%; got {alpha!r}.")
    return float(-special.ndtri(alpha / 2) if df is None else -special.stdtrit(df, alpha / 2))


def two_sided(statistic: Array, df: float | None) -> Array:
    tail = -np.abs(statistic)
    return 2 * (special.ndtr(tail) if df is None else special.stdtr(df, tail))


def ratio(estimate: Array, se: Array) -> Array:
    """Return estimate / se, or NaN where there is no standard error."""
    return np.divide(estimate, se, out=np.full(np.shape(estimate), np.nan), where=se > 0)


def root(variance: Array) -> Array:
    """Return a standard error; NaN for the negative variance that two-way clusters can give."""
    return np.sqrt(np.where(variance >= 0, variance, np.nan))


def estimate_table(
    estimate: Array, se: Array, index: Sequence[Any], alpha: float, df: float | None
) -> pd.DataFrame:
    """Tabulate estimates with their tests against zero and their intervals."""
    statistic, margin = ratio(estimate, se), critical_value(alpha, df) * se
    tests = {"statistic": statistic, "pvalue": two_sided(statistic, df)}
    ends = {"ci_lower": estimate - margin, "ci_upper": estimate + margin}
    return pd.DataFrame({"estimate": estimate, "se": se} | tests | ends, index=index)


def joint_statistic(
    estimate: Estimate, covariance: Covariance, rows: Array, values: Array
) -> tuple[float, int]:
    """Return the chi-squared statistic of ``rows @ params == values``, and its degrees of freedom.

    Orthogonalising the constraints first frees the test of the coefficients' units. The
    statistic is NaN if the constraints involve a direction that the sandwich cannot estimate.
    """
    if rows[:, estimate.irregular].any():
        raise NotApplicableError(
            "The hypothesis involves a coefficient that is at a boundary or a kink, where a "
            "Wald test is not valid. Use conf_int(method='profile')."
        )
    along, gap = (rows @ covariance.axes).T, rows @ estimate.params - values
    padded = np.vstack([along, np.zeros((len(rows), len(rows)))])
    kept, triangle, aliases = independent_columns(upper_triangle(padded))
    sizes = np.abs(gap[kept]) @ np.abs(aliases) + np.abs(np.delete(values, kept))
    misses = np.abs(gap[kept] @ aliases - np.delete(gap, kept))
    if not len(kept) or (misses > _CONSISTENT * sizes).any():
        raise NotApplicableError(
            "The constraints contradict one another, or concern coefficients that were fixed."
        )
    whitened = linalg.solve_triangular(triangle, gap[kept], trans="T")
    if covariance.core is None:
        return float(whitened @ whitened), len(kept)
    directions = linalg.solve_triangular(triangle, along[:, kept].T, trans="T")
    if covariance.lacks(directions).any():
        return np.nan, len(kept)
    return quadratic_form(whitened, directions @ covariance.core @ directions.T), len(kept)


def quadratic_form(vector: Array, variance: Array) -> float:
    """Return v' V^-1 v for a well-scaled sandwich variance."""
    values, vectors = np.linalg.eigh(variance)
    if not values[0] > _SINGULAR * values[-1]:
        error = SingularError(
            f"The covariance of these {len(vector)} constraints is singular, as happens with "
            "fewer clusters than constraints. Test fewer at a time."
        )
        error.df = len(vector)
        raise error
    return float(((vector @ vectors) ** 2 / values).sum())


def delta_errors(
    function: Callable[[Array], Array], estimate: Estimate, covariance: Covariance
) -> Array:
    """Return the standard error of each value of `function`, by differences along the axes."""
    params = estimate.params

    def across(move: Array) -> Array:
        return function(params + move) - function(params - move)

    steps = _STEP * covariance.axes.T
    slopes = [(8 * across(step) - across(2 * step)) / (12 * _STEP) for step in steps]
    se = root(covariance.variances(np.reshape(slopes, (-1, len(function(params)))).T))
    for position in np.flatnonzero(estimate.irregular):
        nudge = np.eye(len(params))[position] * 1e-3 * (abs(params[position]) or 1.0)
        se[across(nudge) != 0] = np.nan
    return se
