"""Checks of a regression: residuals, forecast scores, a constant scale, and least squares."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
lazy from statsmodels.regression.linear_model import WLS

from mlereg.derivatives import Array
from mlereg.design.new_rows import Needs
from mlereg.errors import DataError, NotApplicableError
from mlereg.estimation.correction import ANALYTIC
from mlereg.families.base import LOCATION, SCALE
from mlereg.inference.covariance import Choice
from mlereg.inference.nesting import embed
from mlereg.inference.score import ChiSquared, studentized_statistic
from mlereg.prediction import scoring
from mlereg.prediction.quantities import Quantity, require_distribution
from mlereg.results.hypotheses import wald_tests
from mlereg.results.predictions import rows_for
from mlereg.results.regression_record import RegressionFit


def resid(fit: RegressionFit) -> pd.Series:
    """The response less its mean; NaN where ``Surv`` or ``Interval`` gives only bounds."""
    block = fit.spec.block
    with np.errstate(all="ignore"):
        mean = fit.fitted.values(Quantity.of(fit.spec.design), block)
    return pd.Series(scoring.observed(block.outcome) - mean, fit.spec.table.index)


def resid_pearson(fit: RegressionFit) -> pd.Series:
    """`resid` over each row's standard deviation."""
    mean = Quantity.of(fit.spec.design)
    sd = replace(Quantity.of(fit.spec.design, "sd"), warn=mean.warn)
    block, index = fit.spec.block, fit.spec.table.index
    with np.errstate(all="ignore"):
        centre, unit = (fit.fitted.values(each, block) for each in (mean, sd))
        # Over an infinite deviation, every residual would look like a perfect fit.
        unit = np.where(np.isinf(unit), np.nan, unit)
        return pd.Series((scoring.observed(block.outcome) - centre) / unit, index)


def quantile_residuals(fit: RegressionFit, seed: Any = 0) -> pd.Series:
    """Return residuals that are standard normal if the model is right.

    Parameters
    ----------
    seed : int or numpy.random.Generator, default 0
        Discrete and censored rows get a random place within their probability.

    Returns
    -------
    pandas.Series
    """
    require_distribution(fit.spec.design, "A quantile residual")
    block, index = fit.spec.block, fit.spec.table.index
    with np.errstate(all="ignore"):
        return pd.Series(scoring.quantile_residuals(fit.fitted, block, seed), index)


def zscores(fit: RegressionFit, exog: Any = None) -> pd.Series:
    """Return the normal score of each row's response in its own predictive distribution.

    Parameters
    ----------
    exog : DataFrame, optional
        Rows with a response; by default, the fitted ones.

    Returns
    -------
    pandas.Series
        One value per input row. A discrete or censored value is scored at the middle of its
        probability.
    """
    require_distribution(fit.spec.design, "zscores")
    rows = rows_for(fit.spec, exog, Needs(fit.spec.design.every_equation, True, True), {})
    with np.errstate(all="ignore"):
        return pd.Series(
            rows.spread(scoring.normal_scores(fit.fitted, rows.block, 0.5)), rows.index
        )


def evaluate(
    fit: RegressionFit, exog: Any = None, alpha: float = 0.05, *, per_row: bool = False
) -> Any:
    """Score the predictive distributions on rows that have a response.

    Parameters
    ----------
    exog : DataFrame, optional
        Held-out rows; by default, the fitted ones.
    alpha : float, default 0.05
    per_row : bool, default False
        Whether to return a frame of each input row's scores, in place of their means.

    Returns
    -------
    pandas.Series
        The mean ``log_score`` (the log-likelihood; higher is better) and ``crps``
        (lower is better), the ``coverage`` and mean ``width`` of the intervals for
        new observations, and ``nobs``. Where ``Surv`` or ``Interval`` gives only
        bounds, there is no CRPS or coverage.
    """
    require_distribution(fit.spec.design, "evaluate")
    needs = Needs(fit.spec.design.every_equation, limits=True, response=True, weights=True)
    block = (rows := rows_for(fit.spec, exog, needs, {})).block
    if not len(block):
        raise DataError("There are no complete rows to evaluate.")
    count = block.row_weights.sum() if fit.spec.weighting == "freq_weights" else len(block)
    with np.errstate(all="ignore"):
        scores = scoring.scores(fit.fitted, block, alpha)
        if per_row:
            return pd.DataFrame({name: rows.spread(x) for name, x in scores.items()}, rows.index)
        weights, seen = block.row_weights, ~np.isnan(block.outcome.y)
        counted = {name: seen | (name == "log_score") for name in scores}
        means = {k: weights[x] @ scores[k][x] / weights[x].sum() for k, x in counted.items()}
    return pd.Series(means | {"nobs": count})


def test_heteroskedasticity(fit: RegressionFit) -> pd.DataFrame:
    """Test that the scale is constant.

    Returns
    -------
    pandas.DataFrame
        ``statistic``, ``df`` and ``pvalue`` of four chi-squared tests. "LR" and
        "Score" (Breusch-Pagan) trust the family's shape, and are NaN with
        ``prob_weights``. "Wald" uses this fit's covariance, and under ``use_t`` the F
        distribution; it is NaN at a boundary. "Robust score"
        (Koenker's, for the normal family) holds under any kurtosis. With group effects the score
        tests are NaN, and after an analytic correction so is "LR".
    """
    design, width = fit.spec.design, len(fit.index)
    problem, placed = replace(fit.problem, correction=None), None
    if fit.estimate.smoothing:
        raise NotApplicableError(
            "With smooths, test the scale's terms by smooth_terms and wald_test_terms()."
        )
    # The score tests are made at the maximum-likelihood fit, which short groups bias.
    grouped = bool(design.all_groupings or (fit.corrected and fit.spec.sample.short_groups))
    if SCALE in design.family.equations and not fit.spec.effects_in(SCALE):
        null = fit.constant_in([SCALE], reml=grouped and fit.corrected)
        _refuse_limit(null)
        if null.estimate.df < fit.estimate.df:
            placed = embed(null.sketch(width), fit.sketch(width))
    if placed is None:
        raise NotApplicableError(
            "The test needs a scale formula with an intercept and free regressors, as in "
            "scale='~ educate'."
        )
    (point, directions), df = placed, int(fit.estimate.df - null.estimate.df)
    score = partial(problem.score_test_at, point, directions, fit.estimate.fixed)
    sampled, bounded = design.pseudo is not None, design.response.gives_bounds
    independent = (
        fit.covariance.kind not in ("cluster", "jackknife", "survey", "HAC") and not sampled
    )
    plain_normal = design.family.least_squares and not (design.limited or bounded)
    if grouped or fit.covariance.kind == "jackknife":
        robust = ChiSquared(np.nan, np.nan, df)
    elif plain_normal and independent and not fit.estimate.fixed:
        robust = studentized_statistic(problem.likelihood, point, df)
    else:
        robust = score(
            Choice("HC0")
            if fit.covariance.kind in ("HC2", "HC3")
            else fit.score_choice() or Choice("HC0")
        )
    wald = ratio = classical = ChiSquared(np.nan, np.nan, df)
    if not fit.estimate.irregular[fit.spec.spans[SCALE]].any():
        (test,) = wald_tests(fit, [("the scale", _scale_slopes(fit, directions)[:, fit.places])])
        wald = ChiSquared(float(test.statistic) * (df if fit.use_t else 1), float(test.pvalue), df)
    if not (sampled or fit.estimate.correction == ANALYTIC):
        again = fit.estimate.reml and not grouped
        ratio = fit.likelihood_ratio(fit.constant_in([SCALE], reml=True) if again else null)
        classical = classical if grouped else score(None)
    table = pd.DataFrame([ratio, wald, classical, robust], ["LR", "Wald", "Score", "Robust score"])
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


def compare_ols(fit: RegressionFit) -> pd.DataFrame:
    """Set the location's coefficients beside those of statsmodels' least squares.

    Least squares gets the same (selected) rows, offset and weights, and no scale equation.

    Returns
    -------
    pandas.DataFrame
        ``coef``, ``ols_coef``, ``se`` and ``ols_se``.
    """
    spec, family = fit.spec, fit.spec.design.family
    block = spec.block.take(np.flatnonzero(~np.isnan(spec.block.outcome.y)))
    location, span = family.position(LOCATION), spec.spans[LOCATION]
    link, basis = spec.linked.links[location], spec.sample.bases[location]
    offset = block.offsets[location]
    if link.name != "identity" or np.isfinite(family.support.lower):
        raise NotApplicableError(
            f"The location of the {family.name} family under the {link.name} link is not "
            "on the scale of least squares, so their coefficients cannot be compared."
        )
    if spec.design.smooths:
        raise NotApplicableError("Least squares has no penalty for a smooth. Write bs(x, df=5).")
    if spec.design.groupings:
        raise NotApplicableError(
            "Least squares cannot absorb fe(). A normal fit without scale= equals it already."
        )
    if any(i in spec.positions(LOCATION) for i in fit.estimate.fixed):
        raise NotApplicableError(
            "Least squares cannot hold a coefficient at its value in fixed=. "
            "Write that term as an offset()."
        )
    y = block.outcome.y - (0.0 if offset is None else offset)
    weights = block.weigh(1.0 if block.outcome.var_weights is None else block.outcome.var_weights)
    # Fitting in the working basis keeps statsmodels' pseudo-inverse from dropping digits.
    design = basis.apply(block.matrices[location]).to_array().T
    least = WLS(y, design, weights * np.ones(len(y)), hasconst=False)
    least.df_resid = spec.nobs - spec.sample.apart - basis.width
    cov_type = "HC0" if spec.weighting == "prob_weights" else "nonrobust"
    ols = least.fit(method="qr", cov_type=cov_type)
    back = basis.to_raw(np.eye(basis.width))
    columns = {
        "coef": fit.estimate.params[span],
        "ols_coef": basis.to_raw(ols.params),
        "se": fit.errors[span],
        "ols_se": np.sqrt((back @ ols.cov_params() * back).sum(axis=1)),
    }
    return pd.DataFrame(columns, fit.index[span])
