"""A regression's residuals and forecast scores."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.new_rows import Needs
from mlereg.errors import DataError
from mlereg.prediction import scoring
from mlereg.prediction.quantities import Quantity
from mlereg.results.predictions import predict
from mlereg.results.regression_record import RegressionFit
from mlereg.results.requests import rows_for, whole_rows


def resid(fit: RegressionFit) -> pd.Series:
    """The response less its mean; NaN where ``Surv`` or ``Interval`` gives only bounds."""
    return scoring.observed(fit.spec.block.outcome) - predict(fit)


def resid_pearson(fit: RegressionFit) -> pd.Series:
    """`resid` over each row's standard deviation."""
    mean = Quantity.of(fit.spec.design)
    sd = replace(Quantity.of(fit.spec.design, "sd"), warn=mean.warn)
    rows = whole_rows(fit.spec)
    with np.errstate(all="ignore"):
        centre, unit = (fit.fitted.values(each, rows.block) for each in (mean, sd))
        # Over an infinite deviation, every residual would look like a perfect fit.
        unit = np.where(np.isinf(unit), np.nan, unit)
        return pd.Series((scoring.observed(rows.block.outcome) - centre) / unit, rows.index)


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
    rows = whole_rows(fit.spec)
    with np.errstate(all="ignore"):
        return pd.Series(scoring.quantile_residuals(fit.fitted, rows.block, seed), rows.index)


def evaluate(fit: RegressionFit, exog: Any = None, alpha: float = 0.05) -> pd.Series:
    """Score the predictive distributions on rows that have a response.

    Parameters
    ----------
    exog : DataFrame, optional
        Held-out rows; by default, the fitted ones.
    alpha : float, default 0.05

    Returns
    -------
    pandas.Series
        The mean ``log_score`` (the log-likelihood; higher is better) and ``crps``
        (lower is better), the ``coverage`` and mean ``width`` of the intervals for
        new observations, and ``nobs``. Where ``Surv`` or ``Interval`` gives only
        bounds, there is no CRPS or coverage.
    """
    needs = Needs(fit.spec.design.every_equation, limits=True, response=True, weights=True)
    block = rows_for(fit.spec, exog, needs).block
    if not len(block):
        raise DataError("There are no complete rows to evaluate.")
    count = block.row_weights.sum() if fit.spec.weighting == "freq_weights" else len(block)
    with np.errstate(all="ignore"):
        return pd.Series(scoring.scores(fit.fitted, block, alpha) | {"nobs": count})
