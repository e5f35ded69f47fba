"""A regression's predictions, effects and variances, averaged over rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.arguments import LIMITS
from mlereg.design.random_terms import CONDITIONAL, MARGINAL, with_effects_as
from mlereg.errors import DataError, listing
from mlereg.families.base import prefix_of
from mlereg.inference.wald import critical_value
from mlereg.prediction.effects import METHODS, decompose, levels_under, marginal_effects, rows_under
from mlereg.prediction.quantities import Quantity
from mlereg.prediction.tables import EstimateFrame, Estimates, Margins
from mlereg.prediction.variables import find_variable, with_dummies
from mlereg.results.predictions import fitted_labels
from mlereg.results.regression_record import RegressionFit
from mlereg.results.scenes import Scene

_STATSMODELS_AT = ("overall", "mean", "median", "zero", "all")


def margins(
    fit: RegressionFit,
    which: Any = "mean",
    at: Any = None,
    by: Any = None,
    *,
    q: Any = None,
    y: Any = None,
    latent: bool = False,
    effects: str = CONDITIONAL,
    pooled: bool = False,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Average a predicted quantity over rows, as Stata's ``margins`` does.

    Parameters
    ----------
    which, q, y, latent, effects
        As in `predict`. A list for `q` or `y` gives a row for each value.
    at : dict or DataFrame, optional
        For some variables, a value or a list of them to which all rows are set, in every
        combination; or other rows to average over than the fitted ones.
    by : str, list of str or array_like, optional
        Groups of rows, each of which is averaged on its own.
    pooled : bool, default False
        Whether to take the quantity of all rows' distributions mixed, and not the mean of each
        row's own.
    alpha : float, default 0.05

    Returns
    -------
    pandas.DataFrame
        One row per combination, with the columns of `delta`.

    Examples
    --------
    >>> fit.margins("sd", at={"educate": [8, 16]}).estimate.round(2).to_dict()
    {8: 1.84, 16: 3.14}
    """
    scene, cells = Scene.of(fit, which, q, y, latent, effects, at), []
    for cell, quantity, rows, _, scenario in scene.cells(by):
        (found,) = levels_under(fit.fitted, quantity, rows, [scenario], pooled)
        cells.append((cell or ((None, quantity.label),), found))
    return EstimateFrame.of(_estimates(scene, cells, "pooled " * pooled), alpha)


def _estimates(scene: Scene, cells: list[Any], kind: str, logs: bool = False) -> Estimates:
    quantity = scene.quantity
    if undefined := [
        ", ".join(str(x) for _, x in key) for key, each in cells if not np.isfinite(each[0])
    ]:
        quantity.warn(
            f"The estimate is NaN for {', '.join(undefined)}. The causes are a term that jumps "
            "(use contrast()), a column left out as collinear or absorbed, a link that puts a "
            "parameter out of range on some row, a moment that does not exist, and an elasticity "
            "or a ratio of a factor or of what is not positive."
        )
    label = quantity.label if len(scene.quantities) == 1 else quantity.which
    return Estimates.of(
        scene.fit.fitted, cells, f"{kind}{label} of {scene.fit.spec.response}", scene.nobs, logs
    )


def get_margeff(
    fit: RegressionFit,
    quantity: Any = None,
    /,
    at: Any = None,
    *,
    which: Any = None,
    by: Any = None,
    variables: str | Sequence[str] | None = None,
    method: str = "dydx",
    dummy: bool = False,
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
    which, q, y, latent, effects, by
        As in `margins`.
    at : {"overall", "mean"}, dict or DataFrame, default "overall"
        Average over the fitted rows; evaluate with numbers at their means and
        factors at their shares; or as in `margins`.
    variables : str or list of str, optional
        By default, all.
    method : {"dydx", "eyex", "dyex", "eydx"}, default "dydx"
        An e takes the log of the quantity (y) or of the variable (x), so "eyex" is the elasticity.
    dummy : bool, default False
        Whether a number that is only 0 or 1 gets its change between those, as a factor does.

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
    if method not in METHODS:
        raise DataError(f"method must be one of {listing(METHODS)}, not {method!r}.")
    which, named = (
        next(each for each in (quantity, which, "mean") if each is not None),
        isinstance(at, str),
    )
    if named and at not in ("overall", "mean"):
        raise DataError(
            f"at must be 'overall', 'mean', a dict of values or a frame of rows, not {at!r}."
        )
    scene, at_mean = (
        Scene.of(fit, which, q, y, latent, effects, None if named else at),
        named and at == "mean",
    )
    if at_mean and np.ndim(scene.quantity.argument):
        raise DataError("at='mean' is one row, so y= must be one number.")
    every = with_dummies(scene.variables, scene.seen) if dummy else scene.variables
    names = [name for name, each in every.items() if not each.only_in_offsets]
    wanted = [
        find_variable(every, name)
        for name in (names if variables is None else np.atleast_1d(variables).tolist())
    ]
    cells = []
    for cell, own, rows, _, scenario in scene.cells(by):
        rows = rows_under(
            fit.fitted, own, rows, scenario, list(scene.variables.values()) if at_mean else None
        )
        found = marginal_effects(fit.fitted, own, rows, wanted, scene.seen, at_mean, method)
        cells += [((*cell, (None, name)), each) for name, each in found.items()]
    return Margins(_estimates(scene, cells, f"{METHODS[method]}, "), METHODS[method])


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
    by: Any = None,
    ratio: bool = False,
    pooled: bool = False,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Average a quantity with some variables set as in `first`, less as in `second`.

    Parameters
    ----------
    first, second : dict
        For each variable a value, or a function of its column, such as
        ``lambda x: x + 1``. Other variables keep each row's own values.
    which, q, y, latent, effects, at, by, pooled, alpha
        As in `margins`.
    ratio : bool, default False
        Whether to divide the two averages. The test is against 1, and the interval from the log.

    Returns
    -------
    pandas.DataFrame
        With the columns of `delta`. The label of a lone row names any limits that differ
        by row, which ``latent=True`` sets aside.

    Examples
    --------
    >>> fit.contrast({"educate": 16}, {"educate": 12}, "sd").estimate.round(2).item()
    0.73
    """
    scene, cells = Scene.of(fit, which, q, y, latent, effects, at), []
    if twice := scene.settings.keys() & {*first, *second}:
        raise DataError(f"{listing(twice)} is set both by at= and by the contrast. Set it once.")
    limits = [
        f"{key} limit" + (f" ({source})" if source else "")
        for key, source in fit.spec.design.arguments.items()
        if scene.quantity.needs.limits and key in LIMITS and not isinstance(source, float)
    ]
    given, both = (
        f", given each row's {' and '.join(limits)}" if limits else "",
        list(map(scene.scenario, (first, second))),
    )
    for cell, quantity, rows, places, scenario in scene.cells(by):
        scenarios = [
            [*scenario, *((v, x.iloc[places] if np.ndim(x) else x) for v, x in each)]
            for each in both
        ]
        one, other = levels_under(fit.fitted, quantity, rows, scenarios, pooled)
        with np.errstate(all="ignore"):
            found = (
                np.append(np.log(one[0] / other[0]), (one / one[0] - other / other[0])[1:])
                if ratio
                else one - other
            )
        cells.append((cell or ((None, quantity.label + given),), found))
    kind = f"{'ratio of' if ratio else 'change in'} {'pooled ' * pooled}"
    return EstimateFrame.of(_estimates(scene, cells, kind, ratio), alpha)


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
