"""Four tests of a constant scale, from a fit and its refit without the scale's regressors."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.errors import NotApplicableError
from mlereg.families import FAMILIES
from mlereg.inference.covariance import SANDWICHES, Choice
from mlereg.inference.nesting import embed
from mlereg.inference.score import ChiSquared, studentized_statistic


def heteroskedasticity_tests(fit: Any) -> pd.DataFrame:
    """See ``RegressionResults.test_heteroskedasticity``."""
    design, width = fit.model._design, len(fit.params)
    problem, placed = replace(fit._problem, reml=False), None
    if len(design.equations) > 1:
        # The score tests are always made at the maximum-likelihood fit.
        null = fit._constant_in([1])
        _refuse_limit(null)
        if null.df_modelwc < fit.df_modelwc:
            placed = embed(
                null._problem.span(null._estimate, width), problem.span(fit._estimate, width)
            )
    if placed is None:
        raise NotApplicableError(
            "The test needs a scale formula with an intercept and free regressors, as in "
            "scale='~ educate'."
        )
    (point, directions), df = placed, fit.df_modelwc - null.df_modelwc
    score = partial(problem.score_test_at, point, directions, fit._estimate.fixed)
    independent = fit.cov_type not in ("cluster", "HAC") and design.weighting != "prob_weights"
    plain_normal = design.family == FAMILIES["normal"] and not (
        design.limited or design.response.gives_bounds
    )
    if plain_normal and independent and not fit._estimate.fixed:
        robust = studentized_statistic(problem.likelihood, point, df)
    else:
        robust = score(fit._score_choice() if fit.cov_type in SANDWICHES else Choice("HC0"))
    wald = ratio = classical = ChiSquared(np.nan, np.nan, df)
    if not fit._estimate.irregular[fit._fitted.spans[1]].any():
        (test,) = fit._wald_tests([("the scale", _scale_slopes(fit, directions))])
        wald = ChiSquared(float(test.statistic) * (df if fit.use_t else 1), float(test.pvalue), df)
    if design.weighting != "prob_weights":
        ratio = fit._likelihood_ratio(fit, fit._constant_in([1], reml=True) if fit.reml else null)
        classical = score(None)
    tests = [ratio, wald, classical, robust]
    return pd.DataFrame(tests, ["LR", "Wald", "Score", "Robust score"])[
        ["statistic", "df", "pvalue"]
    ]


def _refuse_limit(null: Any) -> None:
    """Refuse where the constant scale is at the family's limit, so that slopes have no effect."""
    family = null.model.family
    if null._estimate.irregular[null._fitted.spans[1]].any():
        raise NotApplicableError(
            f"A constant {family.parameters[1].meaning} runs to its boundary, the "
            f"{family.limit.model} limit. The scale's slopes have no effect there, so no test of "
            f"them is chi-squared. Fit the {family.limit.model} model, and compare the AIC with "
            "mlereg.compare."
        )


def _scale_slopes(fit: Any, constant: Array) -> Array:
    """Return constraints that leave the scale only the `constant` fit's working directions."""
    span, free = fit._fitted.spans[1], fit._estimate.axes.any(axis=1)
    identity = np.eye(len(fit.params))[span]
    if fit.model.family.latent_scale:
        return identity[free[span]]
    if fit.params.index[span.start] == "scale_Intercept":
        return identity[1:][free[span][1:]]
    level = fit._problem.likelihood.layout.to_raw(constant)[span]
    return linalg.null_space(level.T, rcond=1e-8).T @ identity
