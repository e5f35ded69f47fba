"""A regression's predictions for single rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.errors import DataError
from mlereg.families.predictive.distribution import Distribution
from mlereg.keywords import spelt_out
from mlereg.prediction import spread
from mlereg.prediction.quantities import Quantity
from mlereg.prediction.uncertainty import Prediction
from mlereg.results.regression_record import RegressionFit
from mlereg.results.requests import MATRICES, per_row, predict_with, whole_rows


class _WithoutWeights(Prediction):
    """A quantity that needs no var_weights, on rows that lack them."""

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the quantity; a new observation's interval is unknown."""
        return super().summary_frame(alpha).assign(obs_ci_lower=np.nan, obs_ci_upper=np.nan)


@spelt_out(MATRICES)
def predict(
    fit: RegressionFit,
    exog: Any = None,
    which: Any = "mean",
    *,
    q: Any = None,
    y: Any = None,
    latent: bool = False,
    **arrays: Any,
) -> Any:
    """Predict a quantity.

    Parameters
    ----------
    exog : DataFrame, optional
        New rows; by default, the fitted ones. A Dask frame gives a lazy Series.
    which : str or callable, default "mean"
        "mean", "sd", "var", "median", "quantile", "cdf", "sf", an equation such as "scale",
        or a function of the predictive `Distribution`.
    q : float or list of float, optional
        For "quantile". A list gives a frame with one column each.
    y : float, list, str or array_like, optional
        For "cdf" and "sf". A list gives a frame with one column each; an array,
        a Series or a column's name gives each row its own value.
    latent : bool, default False
        Whether to describe the outcome before censoring and truncation.
    exog_scale, exog_shape, exog_tail : array_like, optional
        For a model made from arrays.

    Returns
    -------
    pandas.Series
        One value per input row, in order; NaN where a needed value is missing.

    Examples
    --------
    >>> fit.predict({"educate": [8, 16], "age": [40, 40]}, "quantile", q=[0.1, 0.9]).round(2)
        0.1   0.9
    0  0.31  5.02
    1  1.04  9.08
    """
    return predict_with(fit.spec, fit.fitted, exog, which, q, y, latent, arrays)


@spelt_out(MATRICES)
def get_distribution(
    fit: RegressionFit, exog: Any = None, latent: bool = False, **arrays: Any
) -> Distribution:
    """Return the rows' predictive distributions, at the estimates.

    Parameters
    ----------
    exog, latent, exog_scale, exog_shape, exog_tail
        As in `predict`.

    Returns
    -------
    Distribution
        With scipy's ``pdf``, ``cdf``, ``sf``, ``ppf``, ``isf``, ``rvs``, ``mean``,
        ``var``, ``std``, ``median``, ``interval`` and ``expect``.
    """
    fitted, rows = fit.fitted, whole_rows(fit.spec, exog, latent, arrays)

    def whole(values: Any) -> Any:
        return rows.spread(np.broadcast_to(values, len(rows.block)))

    with np.errstate(all="ignore"):
        fitted.warn_out_of_range(rows.block, fitted.design.every_equation)
        u, limits = fitted.natural(rows.block), rows.block.outcome
    if rows.positions is not None:
        u, limits = list(map(whole, u)), limits.map(whole)
    return fitted.distribution(u, limits, len(rows.index), latent)


@spelt_out(MATRICES)
def get_prediction(
    fit: RegressionFit,
    exog: Any = None,
    which: Any = "mean",
    *,
    q: Any = None,
    y: Any = None,
    latent: bool = False,
    **arrays: Any,
) -> Prediction:
    """Predict a quantity with its interval, and an interval for a new observation.

    Parameters
    ----------
    exog, which, q, y, latent, exog_scale, exog_shape, exog_tail
        As in `predict`.

    Returns
    -------
    Prediction
        Call its ``summary_frame(alpha)``.

    Examples
    --------
    >>> table = fit.get_prediction({"educate": [12], "age": [40]}).summary_frame()
    >>> table[["mean", "mean_se", "obs_ci_lower", "obs_ci_upper"]].round(2)
       mean  mean_se  obs_ci_lower  obs_ci_upper
    0  3.86     0.06         -0.86          8.58
    """
    quantity = Quantity.of(fit.spec.design, which, q, y, latent)
    rows = whole_rows(fit.spec, exog, latent, arrays)
    quantity, outcome = per_row(quantity, fit.spec, exog, rows), rows.block.outcome
    unknown = outcome.var_weights is not None and np.isnan(outcome.var_weights).any()
    if unknown and not quantity.needs.var_weights:
        block = replace(rows.block, outcome=replace(outcome, var_weights=None))
        return _WithoutWeights(fit.fitted, quantity, replace(rows, block=block))
    return Prediction(fit.fitted, quantity, rows)


@spelt_out(MATRICES)
def simulate(
    fit: RegressionFit,
    exog: Any = None,
    nsim: int = 1000,
    seed: Any = None,
    *,
    uncertainty: bool = True,
    latent: bool = False,
    **arrays: Any,
) -> pd.DataFrame:
    """Draw outcomes.

    Parameters
    ----------
    exog, latent, exog_scale, exog_shape, exog_tail
        As in `predict`.
    nsim : int, default 1000
    seed : int or numpy.random.Generator, optional
    uncertainty : bool, default True
        Whether each simulation first draws the coefficients, as Zelig does.

    Returns
    -------
    pandas.DataFrame
        One row per input row, and one column per simulation.
    """
    if not (isinstance(nsim, int | np.integer) and nsim > 0):
        raise DataError(f"nsim must be a whole number from 1 up, not {nsim!r}.")
    rows = whole_rows(fit.spec, exog, latent, arrays)
    with np.errstate(all="ignore"):
        fit.fitted.warn_out_of_range(rows.block, fit.spec.design.every_equation)
        draws = spread.simulate(fit.fitted, rows.block, nsim, seed, uncertainty, latent)
    return pd.DataFrame(rows.spread(draws).T, rows.index, copy=False)
