"""A regression's effects and variances, averaged over rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.new_rows import NewRows
from mlereg.design.random_terms import CONDITIONAL, MARGINAL, with_effects_as
from mlereg.errors import DataError
from mlereg.families.base import prefix_of
from mlereg.frames.columns import Table
from mlereg.inference.wald import critical_value
from mlereg.prediction.effects import Margins, decompose, first_difference, marginal_effects
from mlereg.prediction.quantities import Quantity
from mlereg.prediction.variables import Variable, find_variable, variables_of
from mlereg.results.predictions import fitted_labels, on_rows, per_row, rows_for
from mlereg.results.regression_record import RegressionFit

_STATSMODELS_AT = ("overall", "mean", "median", "zero", "all")


def get_margeff(
    fit: RegressionFit,
    quantity: Any = None,
    /,
    at: Any = None,
    *,
    which: Any = None,
    q: Any = None,
    y: Any = None,
    latent: bool = False,
    effects: str = CONDITIONAL,
) -> Margins:
    """Return each variable's effect on a quantity, through all formulas at once.

    A number gets its derivative, and each level of a factor its change from the reference.

    Parameters
    ----------
    quantity
        `which` by position. Alone, it cannot be a word that statsmodels reads as `at`
        there, such as "mean" or "median".
    which, q, y, latent, effects
        As in `predict`.
    at : {"overall", "mean"} or DataFrame, default "overall"
        Average over the fitted rows; evaluate with numbers at their means and
        factors at their shares; or average over these rows.

    Returns
    -------
    Margins
        Call its ``summary_frame(alpha)``.

    Examples
    --------
    >>> fit.get_margeff(which="sd").summary_frame().iloc[:, :2].round(3)
             dy/dx  Std. Err.
    educate  0.165      0.013
    age      0.000      0.000
    """
    if quantity is not None and which is not None:
        raise TypeError("get_margeff() got which twice: by position and by name.")
    if at is None and isinstance(quantity, str) and quantity.lower() in _STATSMODELS_AT:
        raise DataError(
            f"get_margeff({quantity!r}) is ambiguous: statsmodels reads it as at=, and mlereg "
            "as which=. Name the keyword: which='mean' or 'median' is the quantity affected, "
            "and at='overall' or 'mean' is where the effect is taken."
        )
    which = next(each for each in (quantity, which, "mean") if each is not None)
    at = "overall" if at is None else at
    named = isinstance(at, str)
    if named and at not in ("overall", "mean"):
        raise DataError(f"at must be 'overall', 'mean' or a frame of rows, not {at!r}.")
    quantity, rows, variables = _scene(fit, which, q, y, latent, effects, None if named else at)
    at_mean = named and at == "mean"
    if at_mean and np.ndim(quantity.argument):
        raise DataError("at='mean' is one row, so y= must be one number.")
    seen, wanted = _seen(fit, rows), list(variables.values())
    return marginal_effects(fit.fitted, quantity, rows, wanted, seen, at_mean)


def _scene(
    fit: RegressionFit, which: Any, q: Any, y: Any, latent: bool, effects: str, new: Any
) -> tuple[Quantity, NewRows, dict[str, Variable]]:
    design = fit.spec.design
    quantity = Quantity.of(design, which, q, y, latent, effects)
    needs = replace(quantity.needs, equations=design.every_equation, limits=not latent)
    rows = rows_for(fit.spec, new, replace(needs, weights=True), {})
    quantity = per_row(quantity, fit.spec, new, rows)
    return quantity, rows, variables_of(design, _seen(fit, rows))


def _seen(fit: RegressionFit, rows: NewRows) -> Table:
    """Return the fitted rows' variables, or where those are not at hand, these rows'."""
    return rows.table if fit.spec.sample.table is None else fit.spec.own_rows.table


def contrast(
    fit: RegressionFit,
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    which: Any = "mean",
    *,
    q: Any = None,
    y: Any = None,
    latent: bool = False,
    effects: str = CONDITIONAL,
    at: Any = None,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Average a quantity with some variables set as in `first`, less as in `second`.

    Parameters
    ----------
    first, second : dict
        For each variable a value, or a function of its column, such as
        ``lambda x: x + 1``. Other variables keep each row's own values.
    which, q, y, latent, effects
        As in `predict`.
    at : DataFrame, optional
        The rows to average over; by default, the fitted ones.
    alpha : float, default 0.05

    Returns
    -------
    pandas.DataFrame
        One row, with the columns of `delta`. Its label names any limits that differ
        by row, which ``latent=True`` sets aside.

    Examples
    --------
    >>> fit.contrast({"educate": 16}, {"educate": 12}, "sd").estimate.round(2).item()
    0.73
    """
    quantity, rows, variables = _scene(fit, which, q, y, latent, effects, at)

    def setting(name: str, value: Any) -> tuple[Variable, Any]:
        variable = find_variable(variables, name)
        return variable, on_rows(value, name, fit.spec, at, rows) if np.ndim(value) else value

    scenarios = [[setting(*item) for item in each.items()] for each in (first, second)]
    return first_difference(fit.fitted, quantity, rows, scenarios, alpha)


def decompose_variance(
    fit: RegressionFit, by: Any = None, *, latent: bool = False, alpha: float = 0.05
) -> pd.DataFrame:
    """Split the outcome's variance into that between and within covariate patterns.

    Parameters
    ----------
    by : str or array_like, optional
        Groups of rows, each of which is split on its own.
    latent : bool, default False
    alpha : float, default 0.05

    Returns
    -------
    pandas.DataFrame
        The rows "between" (the variance of the fitted means), "within" (the mean of
        the fitted variances) and "total", under each group. With random effects, "groups" is
        what those add, and "between" is that of means over them. The columns are
        ``variance``, ``share``, ``se``, ``ci_lower`` and ``ci_upper``.
    """
    own_rows = fit.spec.own_rows
    block = own_rows.block
    block = with_effects_as(block, MARGINAL) if fit.spec.design.random else block
    mean = Quantity.of(fit.spec.design, latent=latent)

    def split(rows: Any) -> pd.DataFrame:
        with np.errstate(all="ignore"):
            parts = decompose(fit.fitted, block.take(rows), mean)
            sums = np.array(list(parts.values()))
            variance, se = sums[:, 0], fit.fitted.errors(sums[:, 1:])
            # On the log scale, so that the interval stays positive.
            relative = np.where(variance > 0, se / variance, 0)
            factor = np.exp(critical_value(alpha, fit.covariance.df) * relative)
            columns = {"variance": variance, "share": variance / variance[-1], "se": se}
            columns |= {"ci_lower": variance / factor, "ci_upper": variance * factor}
        return pd.DataFrame(columns, list(parts))

    if by is None:
        return split(slice(None))
    labels = fitted_labels(fit.spec, by, own_rows)
    groups = labels.groupby(labels, observed=True).indices
    tables = {level: split(rows) for level, rows in groups.items()}
    return pd.concat(tables, names=[by if isinstance(by, str) else None, None])


def fixed_effects(fit: RegressionFit) -> dict[str, pd.Series]:
    """Each ``fe()``'s effects by level, under "g" for the location and "scale_g" for the scale."""
    design, found = fit.spec.design, fit.estimate.effects
    named = {}
    for term, span in design.absorbed.spans.items() if found else ():
        grouping = design.groupings[term.grouping]
        name = prefix_of(design.family.equations[term.equation]) + grouping.name
        named[name] = pd.Series(
            found and found.values[span], grouping.named_levels, name=name, copy=True
        )
    return named
