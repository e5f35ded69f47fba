"""A regression's predictions for single rows, and the reading of the rows asked for."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.arrays import EXOG, new_frame
from mlereg.design.new_rows import Needs, NewRows, read_new
from mlereg.design.random_terms import CONDITIONAL, check_effects, with_effects_as
from mlereg.design.selection import OF_OUTCOME
from mlereg.errors import DataError, NotApplicableError, counted, nearest
from mlereg.families.base import LOCATION
from mlereg.families.predictive.distribution import Distribution
from mlereg.frames.alignment import Alignment
from mlereg.frames.reading import as_frame, is_dask
from mlereg.keywords import spelt_out
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.profile import profile_ends
from mlereg.prediction.quantities import Quantity, require_distribution
from mlereg.prediction.uncertainty import Prediction, Profiler, draw_outcomes
from mlereg.results.regression_record import RegressionFit
from mlereg.results.regression_specification import RegressionSpecification
lazy from mlereg.partitioned.predict import predict_lazily

_Arrays = Mapping[str, Any]
# The keywords that give new rows' further matrices, with their defaults.
MATRICES = dict.fromkeys(key for name, key in EXOG.items() if name != LOCATION)


@spelt_out(MATRICES)
def predict(
    fit: RegressionFit,
    exog: Any = None,
    which: Any = "mean",
    *,
    q: Any = None,
    y: Any = None,
    latent: bool = False,
    effects: str = CONDITIONAL,
    **arrays: Any,
) -> Any:
    """Predict a quantity.

    Parameters
    ----------
    exog : DataFrame, optional
        New rows; by default, the fitted ones. A Dask frame gives a lazy Series.
    which : str or callable, default "mean"
        "mean", "sd", "var", "median", "quantile", "cdf", "sf", "pmf", "hazard", "cumhaz",
        "rmst", an equation such as "scale" or "zero", or a function of the `Distribution`.
    q : float or list of float, optional
        For "quantile". A list gives a frame with one column each.
    y : float, list, str or array_like, optional
        For "cdf" to "rmst": a number, or one of the response's labels. A list gives a
        frame with one column each, as "pmf" alone does for a response in categories. An array,
        a Series or a column's name gives each row its own value.
    latent : bool, default False
        Whether to describe the outcome before censoring, truncation or selection.
    effects : {"conditional", "marginal", "zero"}, default "conditional"
        Random effects at each level's own estimates, and for a new level integrated over;
        integrated over for all rows; or at zero.
    exog_scale, exog_shape, exog_tail, exog_zero : array_like, optional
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
    return predict_with(fit.spec, fit.fitted, exog, which, q, y, latent, arrays, effects)


@spelt_out(MATRICES)
def get_distribution(
    fit: RegressionFit,
    exog: Any = None,
    latent: bool = False,
    *,
    effects: str = CONDITIONAL,
    **arrays: Any,
) -> Distribution:
    """Return the rows' predictive distributions, at the estimates.

    Parameters
    ----------
    exog, latent, effects, exog_scale, exog_shape, exog_tail, exog_zero
        As in `predict`.

    Returns
    -------
    Distribution
        With scipy's ``pdf``, ``cdf``, ``sf``, ``ppf``, ``isf``, ``rvs``, ``mean``,
        ``var``, ``std``, ``median``, ``interval`` and ``expect``.
    """
    require_distribution(fit.spec.design, "get_distribution")
    fitted, rows = fit.fitted, whole_rows(fit.spec, exog, latent, arrays, effects)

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
    effects: str = CONDITIONAL,
    method: str = "wald",
    **arrays: Any,
) -> Prediction:
    """Predict a quantity with its interval, and an interval for a new observation.

    Parameters
    ----------
    exog, which, q, y, latent, effects, exog_scale, exog_shape, exog_tail, exog_zero
        As in `predict`.
    method : {"wald", "profile"}, default "wald"
        A profile interval holds the values that a likelihood-ratio test accepts. It suits far
        quantiles such as return levels, and costs some hundred passes over the data for each row.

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
    quantities = Quantity.listed(fit.spec.design, which, q, y, latent, effects)
    rows = whole_rows(fit.spec, exog, latent, arrays, effects)
    quantities = {key: per_row(each, fit.spec, exog, rows) for key, each in quantities.items()}
    if method not in ("wald", "profile"):
        raise DataError(f"method must be 'wald' or 'profile', not {method!r}.")
    return Prediction(fit.fitted, quantities, rows, _profiler(fit) if method == "profile" else None)


def _profiler(fit: RegressionFit) -> Profiler:
    fit.require_likelihood("A profile")
    if fit.spec.design.all_groupings or fit.corrected:
        raise NotApplicableError(
            "A profile of a prediction needs a plain likelihood, without group effects or REML. "
            "Use method='wald'."
        )
    return partial(profile_ends, fit.spec.likelihood, fit.estimate, fit.fitted)


@spelt_out(MATRICES)
def simulate(
    fit: RegressionFit,
    exog: Any = None,
    nsim: int = 1000,
    seed: Any = None,
    *,
    uncertainty: bool = True,
    latent: bool = False,
    effects: str = CONDITIONAL,
    **arrays: Any,
) -> pd.DataFrame:
    """Draw outcomes.

    Parameters
    ----------
    exog, latent, effects, exog_scale, exog_shape, exog_tail, exog_zero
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
    require_distribution(fit.spec.design, "Simulation")
    if not (isinstance(nsim, int | np.integer) and nsim > 0):
        raise DataError(f"nsim must be a whole number from 1 up, not {nsim!r}.")
    rows = whole_rows(fit.spec, exog, latent, arrays, effects)
    with np.errstate(all="ignore"):
        fit.fitted.warn_out_of_range(rows.block, fit.spec.design.every_equation)
        draws = draw_outcomes(fit.fitted, rows.block, nsim, seed, uncertainty, latent)
    return pd.DataFrame(rows.spread(draws).T, rows.index, copy=False)


def rows_for(spec: RegressionSpecification, new: Any, needs: Needs, arrays: _Arrays) -> NewRows:
    """Read new rows, or for None take the fitted ones."""
    design, arrays = spec.design, {**arrays, EXOG[LOCATION]: new}
    for name in arrays.keys() - EXOG.values():
        known = ["which", "q", "y", "latent", "effects", *EXOG.values()]
        raise TypeError(f"Unknown keyword {name!r}. {nearest(name, known)}")
    given = {name: arrays[key] for name, key in EXOG.items() if arrays.get(key) is not None}
    if np.isscalar(new):
        raise DataError(
            f"The first argument, exog, is a table of new rows, not {new!r}. Pass other "
            "arguments by name, such as which=, nsim=, seed= or alpha=."
        )
    if not given:
        # The likelihood's own rows lack only the outcome's regressors, where it is not seen.
        outcome = any(design.family.equations[i] in OF_OUTCOME for i in needs.equations)
        own = (
            spec.own_rows
            if outcome and not needs.response
            else NewRows(spec.table, spec.block, spec.table.index)
        )
        return replace(own, block=with_effects_as(own.block, needs.effects))
    if not design.from_arrays:
        if given.keys() - {LOCATION}:
            raise DataError("A formula model takes all its variables from one frame.")
        return read_new(design, as_frame(new), needs)
    if needs.response:
        raise NotApplicableError("Scoring new rows needs a model made from formulas.")
    if spec.exog_equation not in {LOCATION, *given}:
        given[spec.exog_equation] = given.pop(LOCATION, None)
    return read_new(design, new_frame(design, given, needs.equations), needs)


def whole_rows(
    spec: RegressionSpecification, new: Any, latent: bool, arrays: _Arrays, effects: str
) -> NewRows:
    """Read all that the rows' distributions need."""
    check_effects(spec.design.random, effects)
    return rows_for(
        spec, new, Needs(spec.design.every_equation, not latent, effects=effects), arrays
    )


def on_rows(values: Any, name: str, spec: RegressionSpecification, new: Any, rows: NewRows) -> Any:
    """Align a column's name, a Series or an array with the usable rows."""
    if new is None:
        whole = spec.sample.alignment.series(values, name)
        return whole if rows.positions is None else whole.iloc[rows.positions]
    frame = as_frame(new) if isinstance(values, str) else pd.DataFrame(index=rows.index)
    return Alignment(frame, rows.positions).series(values, name)


def fitted_labels(spec: RegressionSpecification, by: Any, rows: NewRows | None = None) -> pd.Series:
    """Return ``by=`` on the fitted rows, or those of them in `rows`, by position."""
    rows = rows or NewRows(spec.table, spec.block, spec.table.index)
    own = isinstance(by, str) and by in rows.table.columns
    labels = pd.Series(
        (rows.table.series(by) if own else on_rows(by, "by", spec, None, rows)).array
    )
    if missing := labels.isna().sum():
        raise DataError(f"by is missing in {counted(missing)} of the fit.")
    return labels


def per_row(quantity: Quantity, spec: RegressionSpecification, new: Any, rows: NewRows) -> Quantity:
    """Resolve a ``y=`` that has one value per row."""
    y = quantity.argument
    if y is None or (np.ndim(y) == 0 and not isinstance(y, str)):
        return quantity
    values = on_rows(y, "y", spec, new, rows)
    return quantity.per_row(spec.design, values)


def predict_with(
    spec: RegressionSpecification,
    fitted: Fitted,
    new: Any,
    which: Any,
    q: Any,
    y: Any,
    latent: bool,
    arrays: _Arrays,
    effects: str = CONDITIONAL,
) -> Any:
    """Return one labelled value per row; see ``RegressionResults.predict``."""
    listed = Quantity.listed(fitted.design, which, q, y, latent, effects)
    quantities, values, several = (
        list(listed.values()),
        [x for key in listed for _, x in key],
        () not in listed,
    )
    if is_dask(new):
        lazy = predict_lazily(fitted, quantities, new)
        labels = dict(enumerate(map(str, values)))
        return lazy.rename(columns=labels) if several else lazy[0].rename(None)
    rows = rows_for(spec, new, quantities[0].needs, arrays)
    quantities = [per_row(each, spec, new, rows) for each in quantities]
    with np.errstate(all="ignore"):
        columns = [rows.spread(fitted.values(each, rows.block)) for each in quantities]
    if several:
        return pd.DataFrame(np.transpose(columns), rows.index, values)
    return pd.Series(columns[0], rows.index, copy=False)
