"""The formula interface, and the comparison of fits."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from mlereg.errors import DataError, NotApplicableError
from mlereg.formula.scope import scope_of
from mlereg.models import Regression
from mlereg.presets import LocationModel, ScaleModel
from mlereg.results.base import Results


def regression(formula: str, data: Any, *, eval_env: Any = 0, **keywords: Any) -> Regression:
    """Model a response's location, scale and shape, each by its own formula.

    Parameters
    ----------
    formula : str
        The response and its location, as in ``"income ~ educate + age"``.
    data : DataFrame
        A pandas, polars, Arrow or Dask table, or a dict of columns.
    scale, shape : str, default "~ 1"
        The other parameters' formulas.
    family : str, scipy distribution or Family, default "normal"
    link, scale_link, shape_link : str, optional
        "identity", "log", "logit", "inverse", "sqrt" or "softplus"; by default the family's.
        The families "logit" and "probit" take no ``link``.
    censor, truncate : (left, right), optional
        Each limit is a number, None, or one value per row.
    freq_weights, var_weights, prob_weights : optional
        Counts of repeated rows, inverse variances, or survey weights. Like anything
        per row: a column's name, a Series (aligned by index) or an array.
    subset : optional
        A mask, index labels or a ``DataFrame.query`` string.
    missing : {"drop", "raise"}, default "drop"
    eval_env : int, dict or patsy.EvalEnvironment, default 0
        Where formulas find other names; by default, the caller's scope.

    Returns
    -------
    Regression
        Call its ``fit()``.

    Raises
    ------
    DataError
        If the input cannot be modelled as given.
    """
    return Regression.from_formula(formula, data, eval_env=scope_of(eval_env), **keywords)


def location_model(formula: str, data: Any, *, eval_env: Any = 0, **keywords: Any) -> LocationModel:
    """Model the mean by `formula`, with a constant sigma.

    Parameters
    ----------
    formula, data, eval_env, **keywords
        As in `regression`, without ``scale``.

    Returns
    -------
    LocationModel
        For the normal family, ``scale_Intercept`` is sigma itself.
    """
    return LocationModel.from_formula(formula, data, eval_env=scope_of(eval_env), **keywords)


def scale_model(formula: str, data: Any, *, eval_env: Any = 0, **keywords: Any) -> ScaleModel:
    """Model sigma by `formula`, with a constant mean.

    Parameters
    ----------
    formula, data, eval_env, **keywords
        As in `regression`, without ``scale``.

    Returns
    -------
    ScaleModel
        For the normal family, sigma is linear in the regressors.
    """
    return ScaleModel.from_formula(formula, data, eval_env=scope_of(eval_env), **keywords)


def compare(*fits: Results, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Compare fits of one response on the same rows.

    Parameters
    ----------
    *fits : Results
    names : list of str, optional
        The rows' labels; by default, the models' formulas.

    Returns
    -------
    pandas.DataFrame
        ``llf``, ``df``, ``aic`` and ``bic``; and ``lr_stat``, ``lr_df`` and
        ``lr_pvalue`` against the fit above, where one is nested in the other.
    """
    if not fits or not all(isinstance(fit, Results) for fit in fits):
        raise DataError("compare takes fits, as in compare(model_a.fit(), model_b.fit()).")
    if names is not None and len(names) != len(fits):
        raise DataError(f"names needs {len(fits)} labels, one per fit, but has {len(names)}.")
    tests = [(np.nan,) * 3]
    for above, fit in pairwise(fits):
        if type(above) is not type(fit):
            raise NotApplicableError(
                "A regression cannot be compared with a hand-written likelihood."
            )
        fit._require_likelihood("A comparison of likelihoods")
        found = fit._nesting(above)
        tests.append((np.nan,) * 3 if found is None else fit._likelihood_ratio(*found[:2]))
    statistic, pvalue, df = np.array(tests).T
    columns = {
        "llf": [fit.llf for fit in fits],
        "df": [fit.df_modelwc for fit in fits],
        "aic": [fit.aic for fit in fits],
        "bic": [fit.bic for fit in fits],
    }
    index = names or [f"{i}: {fit._label}" for i, fit in enumerate(fits, 1)]
    return pd.DataFrame(columns | {"lr_stat": statistic, "lr_df": df, "lr_pvalue": pvalue}, index)
