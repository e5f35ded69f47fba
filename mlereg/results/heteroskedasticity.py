"""Four tests of a constant scale, from a fit and its refit without the scale's regressors."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.errors import NotApplicableError
from mlereg.families.base import SCALE
from mlereg.inference.covariance import SANDWICHES, Choice
from mlereg.inference.nesting import embed
from mlereg.inference.score import ChiSquared, studentized_statistic
from mlereg.results.hypotheses import wald_tests
from mlereg.results.regression_record import RegressionFit


def test_heteroskedasticity(fit: RegressionFit) -> pd.DataFrame:
    """Test that the scale is constant.

    Returns
    -------
    pandas.DataFrame
        ``statistic``, ``df`` and ``pvalue`` of four chi-squared tests. "LR" and
        "Score" (Breusch-Pagan) trust the family's shape, and are NaN with
        ``prob_weights``. "Wald" uses this fit's covariance, and under ``use_t`` the F
        distribution; it is NaN at a boundary. "Robust score"
        (Koenker's, for the normal family) holds under any kurtosis.
    """
    design, width = fit.spec.design, len(fit.index)
    problem, placed = replace(fit.problem, reml=False), None
    if SCALE in design.family.equations:
        # The score tests are always made at the maximum-likelihood fit.
        null = fit.constant_in([SCALE])
        _refuse_limit(null)
        if null.estimate.df < fit.estimate.df:
            placed = embed(null.span(width), fit.span(width))
    if placed is None:
        raise NotApplicableError(
            "The test needs a scale formula with an intercept and free regressors, as in "
            "scale='~ educate'."
        )
    (point, directions), df = placed, fit.estimate.df - null.estimate.df
    score = partial(problem.score_test_at, point, directions, fit.estimate.fixed)
    independent = (
        fit.covariance.kind not in ("cluster", "HAC") and design.weighting != "prob_weights"
    )
    plain_normal = design.family.least_squares and not (
        design.limited or design.response.gives_bounds
    )
    if plain_normal and independent and not fit.estimate.fixed:
        robust = studentized_statistic(problem.likelihood, point, df)
    else:
        robust = score(fit.score_choice() if fit.covariance.kind in SANDWICHES else Choice("HC0"))
    wald = ratio = classical = ChiSquared(np.nan, np.nan, df)
    if not fit.estimate.irregular[fit.spec.spans[SCALE]].any():
        (test,) = wald_tests(fit, [("the scale", _scale_slopes(fit, directions))])
        wald = ChiSquared(float(test.statistic) * (df if fit.use_t else 1), float(test.pvalue), df)
    if design.weighting != "prob_weights":
        ratio = fit.likelihood_ratio(
            fit.constant_in([SCALE], reml=True) if fit.estimate.reml else null
        )
        classical = score(None)
    tests = [ratio, wald, classical, robust]
    table = pd.DataFrame(tests, ["LR", "Wald", "Score", "Robust score"])
    return table[["statistic", "df", "pvalue"]]


def _refuse_limit(null: RegressionFit) -> None:
    """Refuse where the constant scale is at the family's limit, so that slopes have no effect."""
    scale = null.spec.design.family.parameter(SCALE)
    if scale.limit and null.estimate.irregular[null.spec.spans[SCALE]].any():
        raise NotApplicableError(
            f"A constant {scale.meaning} runs to its boundary, the "
            f"{scale.limit.model} limit. The scale's slopes have no effect there, so no test of "
            f"them is chi-squared. Fit the {scale.limit.model} model, and compare the AIC with "
            "mlereg.compare."
        )


def _scale_slopes(fit: RegressionFit, constant: Array) -> Array:
    """Return constraints that leave the scale only the `constant` fit's working directions."""
    span, free = fit.spec.spans[SCALE], np.asarray(fit.estimate.axes.any(axis=1))
    identity = np.eye(len(fit.index))[span]
    if not fit.spec.design.family.parameter(SCALE).intercept:
        return identity[free[span]]
    if fit.index[span.start] == "scale_Intercept":
        return identity[1:][free[span][1:]]
    level = fit.problem.likelihood.layout.to_raw(constant)[span]
    return linalg.null_space(level.T, rcond=1e-8).T @ identity
